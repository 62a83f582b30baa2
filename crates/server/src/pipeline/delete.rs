//! Deletes: at once, or by marking an object that finalizers or a grace period keep.

use std::sync::Arc;

use pintle_kinds::{Dependents, Resource};
use pintle_registry::Object;
use pintle_value::time::Time;
use pintle_value::{GroupResource, Status, Value};

use super::admit::Verb;
use super::delete_options::check_delete_options;
use super::stages::encode;
use super::update::unless_raced;
use super::{Operation, Written};
use crate::reply::Item;

pub(crate) const ORPHAN: &str = "orphan";
pub(crate) const FOREGROUND: &str = "foregroundDeletion";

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

impl Operation<'_> {
    /// Deletes an object as a DeleteOptions says, with admission.
    pub async fn delete(&self, name: &str, options: &Value) -> Result<Written, Status> {
        self.delete_checked(name, options, true).await
    }

    /// [`Operation::delete`] for a request that has been admitted as something else, such as an eviction.
    pub async fn delete_admitted(&self, name: &str, options: &Value) -> Result<Written, Status> {
        check_delete_options(options)?;
        self.delete_checked(name, options, false).await
    }

    async fn delete_checked(
        &self,
        name: &str,
        options: &Value,
        admits: bool,
    ) -> Result<Written, Status> {
        let table = self.served.table()?;
        table.sync().await?;
        loop {
            let stored = table
                .stored(self.namespace, name)
                .ok_or_else(|| Status::not_found(self.resource().group_resource(), name))?;
            let old = self.served.read(&stored).await?;
            check_preconditions(self.resource(), &old, &options["preconditions"])?;
            self.resource()
                .rules
                .check_delete(&old, options, self.notes)?;
            let plan = self.plan(&old, options);
            if admits && !matches!(plan, Plan::Wait) {
                self.admit(
                    Verb::Delete(options),
                    self.resource(),
                    if self.names_object { name } else { "" },
                    Some(&old),
                    &mut Value::Null,
                )
                .await?;
            }
            if let Some(written) = self.carry_out(plan, stored).await? {
                return Ok(written);
            }
        }
    }

    /// `None` if another write came first.
    async fn carry_out(&self, plan: Plan, stored: Arc<Object>) -> Result<Option<Written>, Status> {
        let is_definite = matches!(plan, Plan::Remove | Plan::MarkAndRemove(_));
        let (table, mut last) = (self.served.table()?, stored);
        if let Plan::Mark(mut marked) | Plan::MarkAndRemove(mut marked) = plan {
            let encoded = encode(self.served, &mut marked).await?;
            if self.options.dry_run {
                return Ok(Some(Written {
                    item: Item::Tree(marked),
                    is_definite,
                }));
            }
            if !encoded.is_stored_as(&last) {
                let Some(written) = unless_raced(
                    self.timed_commit(table.update(encoded, last.revision()))
                        .await,
                )?
                else {
                    return Ok(None);
                };
                self.end_hooks(Vec::new(), Some(&written), false).await;
                last = written;
            }
        }
        if is_definite && !self.options.dry_run {
            match self.timed_commit(table.delete(&last, None)).await {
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
        let requested = options["gracePeriodSeconds"]
            .as_i64()
            .map(|seconds| if seconds < 0 { 1 } else { seconds });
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
        if by_default == Dependents::Unsupported
            || !self.core.options.serving.enable_garbage_collector
        {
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
    let is_unmet = |field: &&str| {
        preconditions
            .get(field)
            .is_some_and(|stated| *stated != object.metadata()[*field])
    };
    let Some(field) = ["uid", "resourceVersion"].into_iter().find(is_unmet) else {
        return Ok(());
    };
    let why = format_args!(
        "the {field} in the precondition ({}) does not match that of the object ({})",
        preconditions[field],
        object.metadata()[field]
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
