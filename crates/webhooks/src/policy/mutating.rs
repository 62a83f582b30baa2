//! The MutatingAdmissionPolicy plugin.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use pintle_admission::{Attributes, Operation, Plugin, Round};
use pintle_resource::Resource;
use pintle_value::{Status, Value};

use super::bound::{Binding, Bound, Policies};
use super::compiled::{Inputs, Policy};
use super::params;
use crate::conditions::with_decisions;
use crate::reinvocation::{Mutator, Reinvocation};
use crate::review::{Subject, restore};

pub(crate) struct Mutating(pub Policies);

/// One policy, by one binding, with one of its parameter objects.
struct Invocation<'a> {
    policy: &'a Policy,
    binding: &'a Binding,
    matched: Arc<Resource>,
    params: Value,
}

/// What went wrong in policies that fail closed. The first that an expression caused makes the reason `Invalid`.
#[derive(Default)]
struct Problems(Vec<(String, bool)>);

impl Problems {
    fn note(
        &mut self,
        policy: &Policy,
        binding: Option<&Binding>,
        problem: &str,
        is_invalid: bool,
    ) {
        let name = policy.object.name();
        let culprit = binding.map_or_else(
            || format!("{name:?}"),
            |binding| format!("'{name}' with binding '{}'", binding.object.name()),
        );
        if !policy.fails_open() {
            self.0.push((
                format!("policy {culprit} denied request: {problem}"),
                is_invalid,
            ));
        }
    }

    fn verdict(self, request: &Attributes<'_>, object: &Value) -> Result<(), Status> {
        let Some((first, is_invalid)) = self.0.first() else {
            return Ok(());
        };
        let mut status = request.forbidden(object, "");
        status.message = first.clone();
        if *is_invalid {
            status.reason = "Invalid".into();
        }
        Err(self.0.iter().fold(status, |status, (problem, _)| {
            status.with_cause("", "", problem)
        }))
    }
}

impl Invocation<'_> {
    fn id(&self) -> String {
        [
            self.policy.object.name(),
            self.binding.object.name(),
            self.params.namespace(),
            self.params.name(),
        ]
        .join("/")
    }
}

impl Mutating {
    async fn run(
        &self,
        request: &Attributes<'_>,
        object: &mut Value,
        round: &mut Round,
    ) -> Result<(), Status> {
        let (all, mut problems) = (self.0.bound.get(), Problems::default());
        let all = all.as_deref().map_err(Status::clone)?;
        let invocations = self.select(all, request, object, &mut problems).await;
        let (mut memory, mut has_mutated) = (
            Reinvocation::resume(round, Mutator::Policies, object),
            false,
        );
        for invocation in &invocations {
            let is_due = !round.is_second || memory.is_due(&invocation.id());
            let Some(mutated) = self
                .invoke(invocation, request, object, is_due, &mut problems)
                .await?
            else {
                continue;
            };
            has_mutated |= mutated.is_some();
            if let Some(changed) = mutated.filter(|mutated| mutated != object) {
                *object = changed;
                memory.note_change();
            }
            if invocation.policy.object["spec"]["reinvocationPolicy"] == "IfNeeded" {
                memory.note_call(invocation.id());
            }
        }
        // In kube-apiserver any mutation counts as a change in the end, for the policy that made it too.
        if has_mutated {
            round.wants_second = true;
            memory.note_change();
        }
        memory.keep(round, object);
        problems.verdict(request, object)
    }

    /// Selectors are all matched against the object as it comes.
    async fn select<'a>(
        &self,
        all: &'a [Bound],
        request: &Attributes<'_>,
        object: &Value,
        problems: &mut Problems,
    ) -> Vec<Invocation<'a>> {
        let mut invocations = Vec::new();
        for Bound { policy, bindings } in all {
            if let Some(problem) = self.0.misconfiguration(policy, request, object) {
                problems.note(
                    policy,
                    None,
                    &format!("failed to configure policy: {problem}"),
                    false,
                );
                continue;
            }
            for binding in bindings {
                let selecting = async {
                    let Some(matched) = self.0.matched(policy, binding, request, object)? else {
                        return Ok(());
                    };
                    let (kind, reference) = (
                        &policy.object["spec"]["paramKind"],
                        &binding.object["spec"]["paramRef"],
                    );
                    let found =
                        params::collect(&self.0.plugins, kind, reference, request.namespace)
                            .await?;
                    invocations.extend(found.into_iter().map(|params| Invocation {
                        policy,
                        binding,
                        matched: matched.clone(),
                        params,
                    }));
                    Ok::<(), Status>(())
                };
                if let Err(status) = selecting.await {
                    problems.note(
                        policy,
                        Some(binding),
                        &format!("failed to configure binding: {}", status.message),
                        false,
                    );
                }
            }
        }
        invocations
    }

    /// `None` if the policy does not run. Else the object as it leaves it, unless no mutation was made.
    async fn invoke(
        &self,
        invocation: &Invocation<'_>,
        request: &Attributes<'_>,
        object: &Value,
        is_due: bool,
        problems: &mut Problems,
    ) -> Result<Option<Option<Value>>, Status> {
        let Invocation {
            policy,
            binding,
            matched,
            params,
        } = invocation;
        let (plugins, namespace) = (&self.0.plugins, &self.0.namespace_of(request)?);
        let mut subject = Subject::new(plugins, request, object, matched).await?;
        let inputs = Inputs {
            subject: &subject,
            params,
            namespace,
        };
        let applies = with_decisions(&*plugins.authorizer, request.user, |decisions| {
            policy.applies(&inputs, decisions)
        })
        .await;
        match applies {
            Ok(true) if is_due => {}
            other => {
                other
                    .err()
                    .into_iter()
                    .for_each(|problem| problems.note(policy, Some(binding), &problem, true));
                return Ok(None);
            }
        }
        let mut has_mutated = false;
        for mutation in policy.mutations.iter().filter(|_| !object.is_null()) {
            if request.operation == Operation::Connect {
                return Err(Status::unavailable(format_args!(
                    "Resource kind {} not found: it has no schema to mutate by",
                    object.kind()
                )));
            }
            let (inputs, began) = (
                Inputs {
                    subject: &subject,
                    params,
                    namespace,
                },
                Instant::now(),
            );
            let change = with_decisions(&*plugins.authorizer, request.user, |decisions| {
                mutation.evaluate(&mut inputs.evaluation(decisions))
            })
            .await;
            let outcome = match change {
                Ok(change) => mutate(&subject.row, &subject.object, change)?,
                Err(problem) => Err(problem),
            };
            plugins.checks.note_mutation(
                [policy.object.name(), binding.object.name()],
                outcome.is_err(),
                began,
            );
            match outcome {
                Ok(mutated) => (subject.object, has_mutated) = (mutated, true),
                Err(problem) => problems.note(policy, Some(binding), &problem, true),
            }
        }
        if !has_mutated {
            return Ok(Some(None));
        }
        Ok(Some(Some(
            restore(plugins, request, &subject.row, subject.object).await?,
        )))
    }
}

/// The object with its defaults after one mutation. The inner error is one that the failure policy may excuse.
fn mutate(
    row: &Resource,
    object: &Value,
    mut change: Value,
) -> Result<Result<Value, String>, Status> {
    let mut mutated = object.clone();
    if change.as_array().is_some() {
        for operation in change.items_mut() {
            if operation["path"].is_null() {
                operation.set("path", "");
            }
            // In kube-apiserver a null that is written out equals nothing, not even a missing field.
            if operation["op"] == "test"
                && operation
                    .fields()
                    .iter()
                    .any(|field| field == ("value", &Value::Null))
            {
                operation.set("value", Value::Float(f64::NAN));
            }
        }
        match pintle_patch::json_patch(&mut mutated, &change) {
            Err(failure) if pintle_patch::is_failed_test(&failure) => {
                return Ok(Ok(object.clone()));
            }
            Err(failure) => return Ok(Err(format!("JSON Patch: {}", failure.message))),
            Ok(()) => {}
        }
        if ["apiVersion", "kind"]
            .iter()
            .any(|field| mutated[*field] != object[*field])
        {
            return Err(Status::internal(
                "a policy's JSON patch changes the object's type",
            ));
        }
        let unknown = row.rules.coerce(&mut mutated).map_err(Status::internal)?;
        if !unknown.is_empty() && !row.dialect.states_own_type {
            return Err(Status::internal(format_args!(
                "strict decoding error: {}",
                unknown.join(", ")
            )));
        }
    } else {
        change.copy_field("apiVersion", object);
        change.copy_field("kind", object);
        let applied = pintle_patch::overlay(row.schema(), object, &change).and_then(|applied| {
            mutated = applied;
            row.rules
                .coerce(&mut mutated)
                .map_err(|error| error.to_string())
        });
        if let Err(problem) = applied {
            return Ok(Err(format!("error applying patch: {problem}")));
        }
    }
    row.rules.default(&mut mutated);
    Ok(Ok(mutated))
}

impl Plugin for Mutating {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        self.0.may_apply(request)
    }

    fn mutate<'a>(
        &'a self,
        request: &'a Attributes<'a>,
        object: &'a mut Value,
        round: &'a mut Round,
    ) -> BoxFuture<'a, Result<(), Status>> {
        Box::pin(self.run(request, object, round))
    }
}
