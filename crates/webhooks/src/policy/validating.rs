//! The ValidatingAdmissionPolicy plugin.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use pintle_admission::{Attributes, Plugin};
use pintle_resource::Resource;
use pintle_value::{Status, Value, value};

use super::bound::{Binding, Policies};
use super::compiled::{Failure, Inputs, Policy};
use super::params;
use crate::conditions::with_decisions;
use crate::review::Subject;

pub(crate) struct Validating(pub Policies);

/// What the last policy was shown. It serves the next, if that matches the same version.
struct Shown {
    matched: Arc<Resource>,
    subject: Subject,
    namespace: Value,
}

impl Validating {
    /// Runs every policy, so that all warnings and audit annotations are made, and returns the first denial.
    async fn run(&self, request: &Attributes<'_>, object: &Value) -> Result<(), Status> {
        let (mut first_denial, mut shown) = (None, None);
        let all = self.0.bound.get();
        for bound in all.as_deref().map_err(Status::clone)? {
            if let Some(problem) = self.0.misconfiguration(&bound.policy, request, object) {
                let failure = Failure::error(format!("failed to configure policy: {problem}"));
                first_denial
                    .get_or_insert_with(|| refusal(&bound.policy, None, &failure, request, object));
                continue;
            }
            let mut annotations = BTreeMap::new();
            for binding in &bound.bindings {
                let denial = match self
                    .judge(
                        &bound.policy,
                        binding,
                        request,
                        object,
                        &mut shown,
                        &mut annotations,
                    )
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

    /// Acts on one binding, and returns the failure for which it denies the request.
    async fn judge(
        &self,
        policy: &Policy,
        binding: &Binding,
        request: &Attributes<'_>,
        object: &Value,
        shown: &mut Option<Shown>,
        annotations: &mut BTreeMap<String, BTreeSet<String>>,
    ) -> Result<Option<Failure>, Status> {
        let plugins = &self.0.plugins;
        let Some(matched) = self.0.matched(policy, binding, request, object)? else {
            return Ok(None);
        };
        shown.take_if(|shown| !Arc::ptr_eq(&shown.matched, &matched));
        let Shown {
            subject, namespace, ..
        } = match shown {
            Some(shown) => &*shown,
            None => shown.insert(Shown {
                subject: Subject::new(plugins, request, object, &matched).await?,
                namespace: self.0.namespace_of(request)?,
                matched,
            }),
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
                subject,
                params: &params,
                namespace,
            };
            let began = Instant::now();
            let verdict = with_decisions(&*plugins.authorizer, request.user, |decisions| {
                policy.evaluate(&inputs, decisions)
            })
            .await;
            for (key, text) in verdict.annotations {
                annotations.entry(key).or_default().insert(text);
            }
            for failure in verdict.failures {
                report(policy, binding, &failure, request);
                for action in actions.texts() {
                    plugins.checks.note_failure(
                        [policy.object.name(), binding.object.name()],
                        action,
                        failure.is_error,
                        began,
                    );
                }
                denial = denial.or((failure.always_denies
                    || actions.texts().any(|action| action == "Deny"))
                .then_some(failure));
            }
        }
        Ok(denial)
    }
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

impl Plugin for Validating {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        self.0.may_apply(request)
    }

    fn validate<'a>(
        &'a self,
        request: &'a Attributes<'a>,
        object: &'a Value,
    ) -> BoxFuture<'a, Result<(), Status>> {
        Box::pin(self.run(request, object))
    }
}
