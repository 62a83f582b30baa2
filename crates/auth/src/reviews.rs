//! The resources that are answered and never stored.

use std::sync::Arc;

use pintle_request::{Notes, User};
use pintle_value::{FieldErrors, Path, Status, Str, Value, names, value};

use crate::Auth;
use crate::authz::rbac::Rule;
use crate::authz::review_spec::{Selectors, user_of};

impl Auth {
    /// Answers a TokenReview, a SelfSubjectReview, or one of the access and rules reviews that `user`
    /// sent to `namespace`, and returns the reply.
    pub async fn review(
        &self,
        user: &User,
        namespace: &str,
        mut review: Value,
        notes: &Notes,
    ) -> Result<Value, Status> {
        let status = match review.kind() {
            "TokenReview" => self.review_token(&review["spec"], notes).await?,
            "SelfSubjectReview" => {
                review.set(
                    "metadata",
                    value!({"creationTimestamp": pintle_value::time::Time::now().to_rfc3339()}),
                );
                value!({"userInfo": user.to_value()})
            }
            "SelfSubjectRulesReview" => {
                let status = self.review_rules(user, review["spec"]["namespace"].text())?;
                review.set("metadata", Value::object());
                review.set("spec", Value::object());
                status
            }
            _ => self.review_access(user, namespace, &review).await?,
        };
        review.set("status", status);
        Ok(review)
    }

    async fn review_token(&self, spec: &Value, notes: &Notes) -> Result<Value, Status> {
        let (tokens, token) = (&self.authenticator.tokens, spec["token"].text());
        if token.is_empty() {
            return Err(Status::bad_request(
                "token is required for TokenReview in authentication",
            ));
        }
        let named: Arc<[Str]> = spec["audiences"].texts().map(Str::from).collect();
        let wanted = if named.is_empty() {
            tokens.audiences()
        } else {
            &named
        };
        Ok(match tokens.identify(token, wanted, notes).await {
            Ok(found) => {
                let mut status = value!({"authenticated": true, "user": found.user.to_value()});
                status.set_or_remove("audiences", Value::from_iter(&*found.audiences));
                status
            }
            Err(error) => value!({"user": {}, "error": error}),
        })
    }

    fn review_rules(&self, user: &User, namespace: &str) -> Result<Value, Status> {
        if namespace.is_empty() {
            return Err(Status::bad_request("spec.namespace is required"));
        }
        let listed = self.authorization.rules(user, namespace);
        let about_resources = listed
            .rules
            .iter()
            .filter(|rule| !rule.resources.is_empty())
            .map(|rule| Rule {
                paths: Vec::new(),
                ..rule.clone()
            });
        let about_paths = listed
            .rules
            .iter()
            .filter(|rule| !rule.paths.is_empty())
            .map(|rule| Rule {
                verbs: rule.verbs.clone(),
                paths: rule.paths.clone(),
                ..Rule::default()
            });
        let mut status = value!({
            "resourceRules": about_resources.map(|rule| rule.to_value()).collect::<Value>(),
            "nonResourceRules": about_paths.map(|rule| rule.to_value()).collect::<Value>(),
            "incomplete": listed.is_incomplete,
        });
        status.set_or_remove("evaluationError", listed.errors.join(", "));
        Ok(status)
    }

    async fn review_access(
        &self,
        requester: &User,
        namespace: &str,
        review: &Value,
    ) -> Result<Value, Status> {
        let (spec, kind) = (&review["spec"], review.kind());
        let errors = validate_access_review(review, namespace);
        if !errors.is_empty() {
            let mut status = Status::invalid("authorization.k8s.io", kind, "", &errors);
            // kube-apiserver names no kind here.
            status.details_mut().kind.clear();
            return Err(status);
        }
        let user = if kind == "SelfSubjectAccessReview" {
            requester
        } else {
            &user_of(spec)
        };
        let selectors = Selectors::of(spec);
        let decision = self
            .authorization
            .decide(user, selectors.access(spec))
            .await;
        let mut status = value!({"allowed": decision.allowed});
        status.set_or_remove("denied", decision.denied);
        status.set_or_remove("reason", decision.reason);
        status.set_or_remove(
            "evaluationError",
            decision.error.or_else(|| selectors.problem()),
        );
        Ok(status)
    }
}

fn validate_access_review(review: &Value, namespace: &str) -> FieldErrors {
    let spec = &review["spec"];
    let mut errors = FieldErrors::new();
    let (resource, other) = (&spec["resourceAttributes"], &spec["nonResourceAttributes"]);
    match (resource.is_null(), other.is_null()) {
        (false, false) => errors.invalid(
            "spec.nonResourceAttributes",
            other.clone(),
            "cannot be given together with resourceAttributes",
        ),
        (true, true) => errors.invalid(
            "spec.resourceAttributes",
            Value::Null,
            "either this or nonResourceAttributes must be given",
        ),
        _ => {}
    }
    if review.kind() != "SelfSubjectAccessReview"
        && spec["user"].is_zero()
        && spec["groups"].is_zero()
    {
        errors.invalid(
            "spec.user",
            "",
            "a user or at least one group must be given",
        );
    }
    for field in ["fieldSelector", "labelSelector"] {
        validate_selector(
            &resource[field],
            &Path::from("spec.resourceAttributes").child(field),
            &mut errors,
        );
    }
    let is_local = review.kind() == "LocalSubjectAccessReview";
    let is_stray = |(field, given): (&str, &Value)| {
        !given.is_zero() && field != "managedFields" && !(is_local && field == "namespace")
    };
    if review.metadata().fields().iter().any(is_stray) {
        errors.invalid(
            "metadata",
            review.metadata().clone(),
            if is_local {
                "must be empty but for the namespace"
            } else {
                "must be empty"
            },
        );
    }
    if is_local && !resource.is_null() && resource["namespace"].text() != namespace {
        errors.invalid(
            "spec.resourceAttributes.namespace",
            resource["namespace"].text(),
            "must match metadata.namespace",
        );
    }
    if is_local && !other.is_null() {
        errors.invalid(
            "spec.nonResourceAttributes",
            other.clone(),
            "cannot be given in a review of a namespace",
        );
    }
    errors
}

fn validate_selector(selector: &Value, at: &Path, errors: &mut FieldErrors) {
    match (
        selector["rawSelector"].text(),
        selector["requirements"].items(),
    ) {
        _ if selector.is_null() => {}
        ("", []) => errors.required(
            at.child("requirements"),
            "either this or rawSelector must be given",
        ),
        ("", _) | (_, []) => {}
        (raw, _) => errors.invalid(
            at.child("rawSelector"),
            raw,
            "cannot be given together with requirements",
        ),
    }
    for (position, requirement) in selector["requirements"].items().iter().enumerate() {
        let at = at.child("requirements").index(position);
        let key = requirement["key"].text();
        match (
            requirement["operator"].text(),
            requirement["values"].is_zero(),
        ) {
            ("In" | "NotIn", true) => {
                errors.required(at.child("values"), "the operators In and NotIn need values")
            }
            ("Exists" | "DoesNotExist", false) => errors.forbidden(
                at.child("values"),
                "the operators Exists and DoesNotExist take no values",
            ),
            _ => {}
        }
        if at.as_str().contains("labelSelector") {
            if let Err(why) = names::qualified_name(key) {
                errors.invalid(at.child("key"), key, why);
            }
            for (position, text) in requirement["values"].texts().enumerate() {
                if let Err(why) = names::label_value(text) {
                    errors.invalid(at.child("values").index(position), text, why);
                }
            }
        } else if key.is_empty() {
            errors.required(at.child("key"), "");
        }
    }
}
