//! The ValidatingAdmissionPolicy plugin.

mod compiled;
mod params;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use pintle_admission::{Attributes, Plugin};
use pintle_registry::{Derived, Table};
use pintle_value::{Status, Value, value};

pub(crate) use self::compiled::{Failure, Inputs, Policy};
use crate::Plugins;
use crate::conditions::with_decisions;
use crate::matching::{Criteria, REGISTRATION, is_namespace};
use crate::review::Subject;

pub(crate) struct Policies {
    plugins: Plugins,
    /// Those that have a binding, in the order of their names.
    /// While a policy or a binding cannot be read, its error refuses every write.
    bound: Derived<Result<Vec<Bound>, Status>>,
}

struct Bound {
    policy: Arc<Policy>,
    bindings: Vec<Binding>,
}

struct Binding {
    object: Value,
    criteria: Criteria,
}

impl Policies {
    pub fn new(plugins: Plugins, policies: Table, bindings: Table) -> Self {
        let tables = [policies.clone(), bindings.clone()];
        let bound = Derived::new(tables, move |last: Option<&Result<Vec<Bound>, Status>>| {
            let last = last.and_then(|last| last.as_deref().ok());
            bind(&policies, &bindings, last.unwrap_or_default())
        });
        Self { plugins, bound }
    }

    /// Runs every policy, so that all warnings and audit annotations are made, and returns the first denial.
    async fn run(&self, request: &Attributes<'_>, object: &Value) -> Result<(), Status> {
        let mut first_denial = None;
        let all = self.bound.get();
        for bound in all.as_deref().map_err(Status::clone)? {
            if let Some(problem) = self.misconfiguration(&bound.policy, request, object) {
                let failure = Failure::error(format!("failed to configure policy: {problem}"));
                first_denial
                    .get_or_insert_with(|| refusal(&bound.policy, None, &failure, request, object));
                continue;
            }
            let mut annotations = BTreeMap::new();
            for binding in &bound.bindings {
                let denial = match self
                    .judge(&bound.policy, binding, request, object, &mut annotations)
                    .await
                {
                    Ok(denial) => denial,
                    Err(_) if bound.policy.fails_open() => None,
                    Err(problem) => Some(Failure::error(format!(
                        "failed to configure binding: {}",
                        problem.message
                    ))),
                };
                first_denial = first_denial.or_else(|| {
                    denial.map(|failure| {
                        refusal(&bound.policy, Some(binding), &failure, request, object)
                    })
                });
            }
            for (key, values) in annotations {
                request.notes.annotate(
                    &format!("{}/{key}", bound.policy.object.name()),
                    Vec::from_iter(values).join(", "),
                );
            }
        }
        first_denial.map_or(Ok(()), Err)
    }

    /// Why a policy that fails closed refuses all that it matches, whatever its bindings match.
    fn misconfiguration(
        &self,
        policy: &Policy,
        request: &Attributes<'_>,
        object: &Value,
    ) -> Option<String> {
        let kind = policy.object["spec"]
            .get("paramKind")
            .filter(|_| !policy.fails_open())?;
        let is_broken = self
            .plugins
            .directory
            .find_kind(kind.api_version(), kind.kind())
            .is_none()
            && !matches!(
                policy.criteria.matches(&self.plugins, request, object),
                Ok(None)
            );
        is_broken.then(|| {
            format!(
                "failed to find resource referenced by paramKind: '{}, Kind={}'",
                kind.api_version(),
                kind.kind()
            )
        })
    }

    /// Acts on one binding, and returns the failure for which it denies the request.
    async fn judge(
        &self,
        policy: &Policy,
        binding: &Binding,
        request: &Attributes<'_>,
        object: &Value,
        annotations: &mut BTreeMap<String, BTreeSet<String>>,
    ) -> Result<Option<Failure>, Status> {
        let plugins = &self.plugins;
        let Some(matched) = policy.criteria.matches(plugins, request, object)? else {
            return Ok(None);
        };
        if binding
            .criteria
            .matches(plugins, request, object)?
            .is_none()
        {
            return Ok(None);
        }
        let subject = Subject::new(plugins, request, object, &matched).await?;
        let namespace = if request.namespace.is_empty() || is_namespace(request) {
            Value::Null
        } else {
            plugins.namespace(request.namespace)?
        };
        let actions = &binding.object["spec"]["validationActions"];
        let mut denial = None;
        for params in params::collect(
            plugins,
            &policy.object["spec"]["paramKind"],
            &binding.object["spec"]["paramRef"],
            request.namespace,
        )
        .await?
        {
            let inputs = Inputs {
                subject: &subject,
                params: &params,
                namespace: &namespace,
            };
            let verdict = with_decisions(&*plugins.authorizer, request.user, |decisions| {
                policy.evaluate(&inputs, decisions)
            })
            .await;
            for (key, text) in verdict.annotations {
                annotations.entry(key).or_default().insert(text);
            }
            for failure in verdict.failures {
                report(policy, binding, &failure, request);
                denial = denial.or((failure.always_denies
                    || actions.texts().any(|action| action == "Deny"))
                .then_some(failure));
            }
        }
        Ok(denial)
    }
}

/// Pairs the policies with their bindings. Those in `last` that are unchanged are not compiled again.
fn bind(policies: &Table, bindings: &Table, last: &[Bound]) -> Result<Vec<Bound>, Status> {
    let mut by_policy = BTreeMap::<_, Vec<_>>::new();
    for object in bindings.consult_all("")? {
        let mut criteria = Criteria::new(&object["spec"]["matchResources"]);
        criteria.matches_by_default = true;
        by_policy
            .entry(object["spec"]["policyName"].text().to_owned())
            .or_default()
            .push(Binding { object, criteria });
    }
    let pair = |object: Value| {
        let bindings = by_policy.remove(object.name())?;
        let kept = last.iter().map(|bound| &bound.policy).find(|policy| {
            policy.object.name() == object.name() && policy.object["spec"] == object["spec"]
        });
        let policy = kept
            .cloned()
            .unwrap_or_else(|| Policy::compile(object).into());
        Some(Bound { policy, bindings })
    };
    Ok(policies
        .consult_all("")?
        .into_iter()
        .filter_map(pair)
        .collect())
}

/// Carries out a binding's `Warn` and `Audit` actions.
fn report(policy: &Policy, binding: &Binding, failure: &Failure, request: &Attributes<'_>) {
    let actions = &binding.object["spec"]["validationActions"];
    let policy = policy.object.name();
    let binding = binding.object.name();
    for action in actions.texts() {
        if action == "Warn" {
            request.notes.warn(format!(
                "Validation failed for ValidatingAdmissionPolicy '{policy}' \
                 with binding '{binding}': {}",
                failure.message
            ));
        } else if action == "Audit" && request.notes.is_audited() {
            let entry = value!({
                "message": (failure.message.as_str()),
                "policy": policy,
                "binding": binding,
                "expressionIndex": (failure.index as i64),
                "validationActions": (actions.clone()),
            });
            request.notes.annotate(
                "validation.policy.admission.k8s.io/validation_failure",
                value!([entry]),
            );
        }
    }
}

fn refusal(
    policy: &Policy,
    binding: Option<&Binding>,
    failure: &Failure,
    request: &Attributes<'_>,
    object: &Value,
) -> Status {
    let binding = binding.map_or_else(String::new, |binding| {
        format!(" with binding '{}'", binding.object.name())
    });
    let message = format!(
        "ValidatingAdmissionPolicy '{}'{binding} denied request: {}",
        policy.object.name(),
        failure.message
    );
    let mut status = request
        .forbidden(object, &message)
        .with_cause("", "", &message);
    status.reason = failure.reason.clone();
    status.code = match &*failure.reason {
        "Unauthorized" => 401,
        "Forbidden" => 403,
        "RequestEntityTooLarge" => 413,
        _ => 422,
    };
    status
}

impl Plugin for Policies {
    /// Policies and bindings are exempt so that a bad one can be removed, and reviews because they store nothing.
    fn handles(&self, request: &Attributes<'_>) -> bool {
        let (group, plural) = (&request.resource.group, &request.resource.plural);
        let is_exempt = (group == REGISTRATION && plural.starts_with("validatingadmissionpolic"))
            || matches!(&**group, "authentication.k8s.io" | "authorization.k8s.io");
        !is_exempt && !matches!(self.bound.get().as_deref(), Ok([]))
    }

    fn validate<'a>(
        &'a self,
        request: &'a Attributes<'a>,
        object: &'a Value,
    ) -> BoxFuture<'a, Result<(), Status>> {
        Box::pin(self.run(request, object))
    }
}
