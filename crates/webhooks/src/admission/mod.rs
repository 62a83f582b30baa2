//! The MutatingAdmissionWebhook and ValidatingAdmissionWebhook plugins.

mod hook;

use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use pintle_admission::{Attributes, Operation, Plugin, Round};
use pintle_registry::{Derived, Object, Revision, Table};
use pintle_request::Notes;
use pintle_value::{Status, Value, value};

use self::hook::Hook;
use crate::caller::Credentials;
use crate::matching::REGISTRATION;
use crate::plugins::Plugins;
use crate::reinvocation::{Mutator, Reinvocation};
use crate::reporting::Phase;
use crate::review::{Subject, restore};

/// Each configuration's revision and webhooks, in the order of their names.
type Configurations = Vec<(Revision, Arc<[Hook]>)>;

pub(crate) struct Webhooks {
    plugins: Plugins,
    phase: Phase,
    /// One that cannot be read might have refused any write, so its error refuses them all.
    configurations: Derived<Result<Configurations, Status>>,
}

impl Webhooks {
    pub fn new(plugins: Plugins, phase: Phase, table: Table, credentials: Credentials) -> Self {
        let services = plugins.services.clone();
        let configurations = Derived::new([table.clone()], move |last: Option<&Result<_, _>>| {
            let last: Option<&Configurations> = last.and_then(|last| last.as_ref().ok());
            let read = |stored: &Arc<Object>| {
                // An unchanged configuration keeps its connections and compiled conditions.
                let kept = last.into_iter().flatten().find(|(revision, hooks)| {
                    *revision == stored.revision()
                        && hooks
                            .first()
                            .is_some_and(|hook| hook.configuration == stored.name())
                });
                if let Some(kept) = kept {
                    return Ok(kept.clone());
                }
                let configuration = table.decode(stored)?;
                let hooks = configuration["webhooks"].items().iter().map(|webhook| {
                    Hook::new(stored.name(), webhook, phase, &services, &credentials)
                });
                Ok((stored.revision(), hooks.collect()))
            };
            table.snapshot().iter().map(read).collect()
        });
        Self {
            plugins,
            phase,
            configurations,
        }
    }

    async fn run_mutating(
        &self,
        request: &Attributes<'_>,
        object: &mut Value,
        round: &mut Round,
    ) -> Result<(), Status> {
        let mut memory = Reinvocation::resume(round, Mutator::Webhooks, object);
        let configurations = self.configurations.get();
        for (index, hook) in in_order(&configurations)?.into_iter().enumerate() {
            if round.is_second && !memory.is_due(&hook.id()) {
                continue;
            }
            let Some(subject) = hook.subject(&self.plugins, request, object).await? else {
                continue;
            };
            let position = format!("round_{}_index_{index}", u8::from(round.is_second));
            let answer = hook.ask(&self.plugins, request, &subject, &position).await;
            let changed = match &answer {
                Ok(Some(patch)) => Some(self.patched(hook, request, subject, patch).await?)
                    .filter(|patched| patched != object),
                _ => None,
            };
            if request.notes.is_audited() {
                let patch = answer.as_ref().ok().and_then(Option::as_ref);
                annotate_mutation(
                    request.notes,
                    hook,
                    &position,
                    patch.filter(|_| changed.is_some()),
                );
            }
            answer?;
            if let Some(changed) = changed {
                (*object, round.wants_second) = (changed, true);
                memory.note_change();
            }
            if hook.wants_reinvocation() {
                memory.note_call(hook.id());
            }
        }
        memory.keep(round, object);
        Ok(())
    }

    /// The patched object, in the version of the request.
    async fn patched(
        &self,
        hook: &Hook,
        request: &Attributes<'_>,
        subject: Subject,
        patch: &Value,
    ) -> Result<Value, Status> {
        let unusable = |problem: &dyn std::fmt::Display| {
            Status::internal(format_args!(
                "the patch of admission webhook {:?} cannot be applied: {problem}",
                hook.name()
            ))
        };
        let Subject {
            row, mut object, ..
        } = subject;
        if object.is_null() {
            return Err(unusable(&"this operation has no object to modify"));
        }
        let before = ["apiVersion", "kind"].map(|field| (field, object[field].clone()));
        pintle_patch::json_patch(&mut object, patch).map_err(|error| unusable(&error))?;
        if object.as_object().is_none() {
            return Err(unusable(&"its result is not an object"));
        }
        for (field, before) in before {
            if !object[field].is_zero() && object[field] != before {
                return Err(unusable(&format_args!("it changes the object's {field}")));
            }
            object.set_or_remove(field, before);
        }
        if request.operation == Operation::Connect {
            return Ok(object);
        }
        row.rules
            .coerce(&mut object)
            .map_err(|error| unusable(&error))?;
        restore(&self.plugins, request, &row, object).await
    }

    /// Calls all the webhooks at once, and reports the first refusal in their order.
    async fn run_validating(&self, request: &Attributes<'_>, object: &Value) -> Result<(), Status> {
        let configurations = self.configurations.get();
        let mut calls = Vec::new();
        for hook in in_order(&configurations)? {
            if let Some(subject) = hook.subject(&self.plugins, request, object).await? {
                let position = format!("round_0_index_{}", calls.len());
                calls.push(
                    async move { hook.ask(&self.plugins, request, &subject, &position).await },
                );
            }
        }
        join_all(calls)
            .await
            .into_iter()
            .try_for_each(|answer| answer.map(drop))
    }
}

/// `patch` is the one that changed the object, if any did.
fn annotate_mutation(notes: &Notes, hook: &Hook, position: &str, patch: Option<&Value>) {
    let summary = value!({
        "configuration": &hook.configuration,
        "webhook": hook.name(),
        "mutated": patch.is_some(),
    });
    notes.annotate(
        &format!("mutation.webhook.admission.k8s.io/{position}"),
        summary,
    );
    if let Some(patch) = patch {
        let applied = value!({
            "configuration": &hook.configuration,
            "webhook": hook.name(),
            "patch": patch,
            "patchType": "JSONPatch",
        });
        notes.annotate(
            &format!("patch.webhook.admission.k8s.io/{position}"),
            applied,
        );
    }
}

fn in_order(configurations: &Result<Configurations, Status>) -> Result<Vec<&Hook>, Status> {
    let all = configurations.as_ref().map_err(Status::clone)?;
    Ok(all.iter().flat_map(|(_, hooks)| hooks.iter()).collect())
}

impl Plugin for Webhooks {
    /// What configures admission is exempt from it, so that a broken webhook can always be removed.
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.resource.group != REGISTRATION
            && !matches!(self.configurations.get().as_deref(), Ok([]))
    }

    fn mutate<'a>(
        &'a self,
        request: &'a Attributes<'a>,
        object: &'a mut Value,
        round: &'a mut Round,
    ) -> BoxFuture<'a, Result<(), Status>> {
        Box::pin(async move {
            if self.phase == Phase::Mutating {
                self.run_mutating(request, object, round).await
            } else {
                Ok(())
            }
        })
    }

    fn validate<'a>(
        &'a self,
        request: &'a Attributes<'a>,
        object: &'a Value,
    ) -> BoxFuture<'a, Result<(), Status>> {
        Box::pin(async move {
            if self.phase == Phase::Validating {
                self.run_validating(request, object).await
            } else {
                Ok(())
            }
        })
    }
}
