//! Deletes: at once, or by marking an object that finalizers or a grace period keep.

use std::sync::{Arc, OnceLock};

use futures_util::StreamExt;
use pintle_directory::Item;
use pintle_registry::Object;
use pintle_resource::{Dependents, Resource};
use pintle_value::time::Time;
use pintle_value::{GroupResource, Status, Value};

use crate::admit::Admitted;
use crate::options::check_delete_options;
use crate::stages::{Shedding, encode, unless_raced};
use crate::submission::{Submission, Written};

/// The finalizer of an object whose dependents are to outlive it.
pub const ORPHAN: &str = "orphan";
/// The finalizer of an object whose dependents are to go first.
pub const FOREGROUND: &str = "foregroundDeletion";

/// How many of a collection's deletes are committed at once, so that they share syncs.
const COMMITS_AT_ONCE: usize = 128;

/// What a delete does to the object that it finds.
enum Plan {
    /// Nothing: it is on its way already.
    Wait,
    /// It stays, changed to this.
    Mark(Value),
    /// It goes, after watchers have seen it changed to this.
    MarkAndRemove(Value),
    Remove,
}

impl Submission<'_> {
    /// Deletes an object as a DeleteOptions says, with admission.
    pub async fn delete(&self, name: &str, options: &Value) -> Result<Written, Status> {
        self.delete_checked(name, options, true).await
    }

    /// [`Submission::delete`] for a request that has been admitted as something else, such as an eviction.
    pub(crate) async fn delete_admitted(
        &self,
        name: &str,
        options: &Value,
    ) -> Result<Written, Status> {
        check_delete_options(options)?;
        self.delete_checked(name, options, false).await
    }

    /// Deletes objects in their order, up to the first that is refused. `workers` are admitted at once.
    pub async fn delete_all(
        &self,
        objects: &[Arc<Object>],
        options: &Value,
        workers: usize,
    ) -> Result<(), Status> {
        self.served.table()?.sync().await?;
        let failure = OnceLock::new();
        let note = |outcome: Result<(), Status>| match outcome {
            Err(status) if !status.is_not_found() => _ = failure.set(status),
            _ => {}
        };
        let judge = async |at: usize| {
            let name = objects[at].name();
            self.judge(name, options, true)
                .await
                .map_err(|status| note(Err(status)))
                .ok()
        };
        let carry_out = async |(plan, stored): (Plan, Arc<Object>)| {
            let name = stored.name().to_owned();
            note(match self.carry_out(plan, stored).await {
                Ok(None) => Box::pin(self.delete(&name, options)).await.map(drop),
                outcome => outcome.map(drop),
            })
        };
        futures_util::stream::iter(0..objects.len())
            .take_while(|_| std::future::ready(failure.get().is_none()))
            .map(judge)
            .buffered(workers.max(1))
            .filter_map(std::future::ready)
            .for_each_concurrent(COMMITS_AT_ONCE, carry_out)
            .await;
        failure.into_inner().map_or(Ok(()), Err)
    }

    async fn delete_checked(
        &self,
        name: &str,
        options: &Value,
        admits: bool,
    ) -> Result<Written, Status> {
        self.served.table()?.sync().await?;
        loop {
            let (plan, stored) = self.judge(name, options, admits).await?;
            if let Some(written) = self.carry_out(plan, stored).await? {
                return Ok(written);
            }
        }
    }

    /// What is to be done with the object as it is stored at this moment, if that is allowed.
    async fn judge(
        &self,
        name: &str,
        options: &Value,
        admits: bool,
    ) -> Result<(Plan, Arc<Object>), Status> {
        let resource = self.resource();
        let stored = self.served.table()?.stored(self.namespace, name);
        let stored = stored.ok_or_else(|| Status::not_found(resource.group_resource(), name))?;
        let old = self.served.read(&stored).await?;
        check_preconditions(resource, &old, &options["preconditions"])?;
        resource.rules.check_delete(&old, options, self.notes)?;
        let plan = self.plan(&old, options);
        if admits && !matches!(plan, Plan::Wait) {
            let (name, options) = if self.names_object {
                (name, self.in_effect(&old, options))
            } else {
                ("", options.clone())
            };
            let delete = Admitted::Delete(&options);
            self.admit(delete, resource, name, Some(&old), &mut Value::Null)
                .await?;
        }
        Ok((plan, stored))
    }

    /// The options with the grace period that applies, which is the one that a policy has to judge.
    fn in_effect(&self, old: &Value, options: &Value) -> Value {
        let (mut options, requested) = (options.clone(), requested_period(options));
        let granted = self.resource().rules.grace_period(old, requested);
        if let Some(seconds) = granted.filter(|_| !old.is_terminating()).or(requested) {
            options.set("gracePeriodSeconds", seconds);
        }
        options
    }

    /// `None` if another write came first.
    async fn carry_out(&self, plan: Plan, stored: Arc<Object>) -> Result<Option<Written>, Status> {
        let is_definite = matches!(plan, Plan::Remove | Plan::MarkAndRemove(_));
        let (table, mut last) = (self.served.table()?, stored);
        if let Plan::Mark(mut marked) | Plan::MarkAndRemove(mut marked) = plan {
            let encoded = encode(self.served, &mut marked, &Value::Null).await?;
            if self.options.dry_run {
                return Ok(Some(Written {
                    item: Item::Tree(marked),
                    is_definite,
                }));
            }
            if !encoded.is_stored_as(&last) {
                let update = self.commit(
                    marked,
                    encoded,
                    Some(last.revision()),
                    Shedding::Allowed,
                    "mark-deleted",
                );
                let Some(written) = unless_raced(update.await)? else {
                    return Ok(None);
                };
                self.end_hooks(Vec::new(), Some(&written), false).await;
                last = written;
            }
        }
        if is_definite && !self.options.dry_run {
            match self
                .carry("delete", last.name(), table.delete(&last, None))
                .await
            {
                Ok(removed) => last = removed,
                // Whoever saw the mark may have finished the job.
                Err(status)
                    if status.is_not_found() && self.served.read(&last).await?.is_terminating() => {
                }
                raced => return unless_raced(raced).map(|_| None),
            }
            self.end_hooks(Vec::new(), Some(&last), true).await;
        }
        Ok(Some(Written {
            item: last.into(),
            is_definite,
        }))
    }

    fn plan(&self, old: &Value, options: &Value) -> Plan {
        let (rules, now, mut object) = (&self.resource().rules, Time::now(), old.clone());
        if let Some(begin) = rules.deletion_stage().filter(|_| !old.is_terminating()) {
            begin(&mut object);
        }
        if object != *old {
            self.set_collector_finalizers(&mut object, options);
            object
                .metadata_mut()
                .set("deletionTimestamp", now.to_rfc3339());
            return Plan::Mark(object);
        }
        if old.is_terminating() && rules.is_held(old) {
            return Plan::Wait;
        }
        let requested = requested_period(options);
        let granted = old.metadata()["deletionGracePeriodSeconds"]
            .as_i64()
            .unwrap_or(0);
        let deadline = Time::parse(old.metadata()["deletionTimestamp"].text()).ok();
        let grace = match (rules.grace_period(old, requested), deadline) {
            (Some(seconds), None) => Some((now.add_seconds(seconds), seconds)),
            (Some(_), Some(deadline)) if granted > 0 => {
                match requested.filter(|seconds| *seconds < granted) {
                    Some(seconds) => Some(shortened(
                        deadline.add_seconds(seconds - granted),
                        seconds,
                        now,
                    )),
                    None => return Plan::Wait,
                }
            }
            _ => None,
        };
        self.set_collector_finalizers(&mut object, options);
        let has_finalizers = object.finalizers().len() > 0;
        let Some((deadline, seconds)) = grace
            .or(has_finalizers.then(|| (deadline.map_or(now, |deadline| deadline.min(now)), 0)))
        else {
            return Plan::Remove;
        };
        let metadata = object.metadata_mut();
        metadata.set("deletionTimestamp", deadline.to_rfc3339());
        metadata.set("deletionGracePeriodSeconds", seconds);
        if !old.is_terminating() && old.generation() > 0 {
            metadata.set("generation", old.generation().saturating_add(1));
        }
        if has_finalizers || seconds > 0 {
            Plan::Mark(object)
        } else {
            Plan::MarkAndRemove(object)
        }
    }

    /// Leaves the finalizer that tells the garbage collector what to do with the dependents, and not the other one.
    fn set_collector_finalizers(&self, object: &mut Value, options: &Value) {
        let by_default = self.resource().dependents;
        if by_default == Dependents::Unsupported || !self.pipeline.collects_garbage {
            return;
        }
        let is_collectors = |finalizer: &&str| [ORPHAN, FOREGROUND].contains(finalizer);
        let wanted = match (
            options["orphanDependents"].as_bool(),
            options["propagationPolicy"].text(),
        ) {
            (Some(true), _) | (_, "Orphan") => Some(ORPHAN),
            (_, "Foreground") => Some(FOREGROUND),
            (Some(false), _) | (_, "Background") => None,
            _ => object
                .finalizers()
                .find(is_collectors)
                .or((by_default == Dependents::Orphaned).then_some(ORPHAN)),
        };
        if !object.finalizers().filter(is_collectors).eq(wanted) {
            let finalizers: Value = object
                .finalizers()
                .filter(|finalizer| !is_collectors(finalizer))
                .chain(wanted)
                .collect();
            object
                .metadata_mut()
                .set_or_remove("finalizers", finalizers);
        }
    }
}

fn requested_period(options: &Value) -> Option<i64> {
    let seconds = options["gracePeriodSeconds"].as_i64()?;
    Some(if seconds < 0 { 1 } else { seconds })
}

/// A shortened grace period that is over already still gets a second, unless none was asked for.
fn shortened(deadline: Time, seconds: i64, now: Time) -> (Time, i64) {
    if deadline < now {
        (now, seconds.min(1))
    } else {
        (deadline, seconds)
    }
}

/// A conflict, if a DeleteOptions' preconditions do not hold. Clients know it by the kind, not the resource.
pub(crate) fn check_preconditions(
    resource: &Resource,
    object: &Value,
    preconditions: &Value,
) -> Result<(), Status> {
    let is_unmet = |(field, _): &(&str, &str)| {
        preconditions
            .get(field)
            .is_some_and(|stated| *stated != object.metadata()[*field])
    };
    let fields = [("uid", "UID"), ("resourceVersion", "ResourceVersion")];
    let Some((field, what)) = fields.into_iter().find(is_unmet) else {
        return Ok(());
    };
    let why = format_args!(
        "the {what} in the precondition ({}) does not match the {what} in record ({})",
        preconditions[field].text(),
        object.metadata()[field].text()
    );
    // kube-apiserver names the kind here, except for the kinds whose deletion has a stage of its own.
    let named = if resource.rules.deletion_stage().is_none() {
        &resource.kind
    } else {
        &resource.plural
    };
    Err(Status::conflict(
        GroupResource::new(&resource.group, named),
        object.name(),
        why,
    ))
}
