//! The stages that creates and updates share.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use pintle_audit::Commit;
use pintle_directory::{Pending, Served, Writing};
use pintle_patch::{FieldManager, OneVersion};
use pintle_registry::{Encoded, Object, Revision};
use pintle_resource::{Encoding, Resource, Write};
use pintle_tasks::offload_when_long;
use pintle_value::{FieldErrors, Status, Str, Value, same_text};

use crate::submission::Submission;

/// A smaller object is taken to fit any store.
const MAYBE_TOO_LARGE_BYTES: usize = 32 << 10;

/// Whether an object that is too large for the store is written again without its managed fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shedding {
    Allowed,
    /// An apply means nothing without them.
    Forbidden,
}

impl<'a> Submission<'a> {
    /// Tracks the fields of `row`, which is the resource's own or that of a subresource.
    pub(crate) fn field_manager(&self, row: &'a Resource) -> FieldManager<'a> {
        // As in Kubernetes, those who wrote an Event through the other group are forgotten.
        let is_own = row.kind == self.resource().kind
            && self
                .served
                .versions
                .iter()
                .all(|version| same_text(&version.group, &row.group));
        FieldManager {
            name: &self.options.field_manager,
            schema: row.schema(),
            api_version: &row.api_version,
            subresource: self.subresource,
            reset_fields: row.rules.reset_fields(self.subresource),
            versions: if is_own { &**self.served } else { &OneVersion },
        }
    }

    /// Gives an object the request's namespace, or refuses it if it names another.
    pub(crate) fn place(&self, object: &mut Value) -> Result<(), Status> {
        match object.namespace() {
            own if own == self.namespace => {}
            own if own.is_empty() || self.namespace.is_empty() => object
                .metadata_mut()
                .set_or_remove("namespace", self.namespace),
            _ => {
                return Err(Status::bad_request(
                    "the namespace of the provided object does not match the namespace sent on the request",
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn drop_repeated_owners(&self, object: &mut Value) {
        let owners = object.metadata()["ownerReferences"].items();
        if owners.len() < 2 {
            return;
        }
        let mut seen = HashSet::new();
        let (distinct, repeated): (Vec<&Value>, Vec<&Value>) = owners
            .iter()
            .partition(|owner| seen.insert(owner.to_string()));
        if !repeated.is_empty() {
            let uids: Vec<&str> = repeated.iter().map(|owner| owner["uid"].text()).collect();
            self.notes.warn(format!(
                ".metadata.ownerReferences has repeated entries, which were dropped; their uids: {}",
                uids.join(", ")
            ));
            let distinct = Value::from_iter(distinct);
            object.metadata_mut().set("ownerReferences", distinct);
        }
    }

    /// Runs the hooks' first halves, adding what they begin to `pending` even if a later one fails.
    pub(crate) async fn begin_hooks(
        &self,
        old: Option<&Value>,
        object: &mut Value,
        pending: &mut Vec<Pending>,
    ) -> Result<(), Status> {
        let writing = Writing {
            resource: self.resource(),
            subresource: self.subresource,
            namespace: self.namespace,
            user: self.user,
            dry_run: self.options.dry_run,
        };
        for hook in &self.served.hooks {
            pending.extend(hook.begin(writing, old, object).await?);
        }
        Ok(())
    }

    /// Runs the hooks' second halves. `stored` is what was committed, if anything was.
    pub(crate) async fn end_hooks(
        &self,
        pending: Vec<Pending>,
        stored: Option<&Object>,
        is_gone: bool,
    ) {
        for finish in pending {
            finish(stored.is_some() && !is_gone).await;
        }
        if let Some(stored) = stored.filter(|_| !self.served.hooks.is_empty())
            && let Ok(object) = self.served.read(stored).await
        {
            for hook in &self.served.hooks {
                hook.committed(&object, is_gone).await;
            }
        }
    }

    /// Prepares, validates and canonicalizes an object by its row's rules.
    pub(crate) async fn apply_rules(
        &self,
        row: &Resource,
        subresource: &str,
        old: Option<&Value>,
        object: &mut Value,
    ) -> Result<(), Status> {
        let began = Instant::now();
        let (rules, write) = (
            &row.rules,
            Write {
                old,
                subresource,
                user: self.user,
            },
        );
        if let Some(old) = old {
            object
                .metadata_mut()
                .copy_field("generation", old.metadata());
            // The rules compare the two objects, so what admission added has to be in normal form first.
            rules.coerce(object).map_err(Status::bad_request)?;
        }
        rules.prepare(write, object);
        if let Some(old) = old {
            keep_system_fields(old.metadata(), object.metadata_mut());
        }
        rules.coerce(object).map_err(Status::internal)?;
        let errors = offload_when_long(|| {
            let mut errors = FieldErrors::new();
            rules.validate(write, object, &mut errors);
            errors
        })
        .await?;
        if errors.is_empty() {
            rules.warn(write, object, self.notes);
            rules.canonicalize(object);
        } else {
            rules.warn_of_invalid(write, object, self.notes);
        }
        self.notes.spent("validation", began);
        if errors.is_empty() {
            return Ok(());
        }
        let kind = if row.dialect.states_own_type {
            object.kind()
        } else {
            &row.kind
        };
        Err(Status::invalid(
            row.stored_group(),
            kind,
            object.name(),
            &errors,
        ))
    }

    /// Stores `encoded`, which is `object`, in place of the revision `expected` or as a new object.
    pub(crate) async fn commit(
        &self,
        object: Value,
        encoded: Encoded,
        expected: Option<Revision>,
        shedding: Shedding,
        action: &'static str,
    ) -> Result<Arc<Object>, Status> {
        let (table, name) = (self.served.table()?, Str::from(object.name()));
        // Freed before the wait, the tree's memory serves the next request while it is still in the cache.
        let may_shed = shedding == Shedding::Allowed && encoded.size() > MAYBE_TOO_LARGE_BYTES;
        let spare = may_shed.then_some(object);
        let put = async |encoded: Encoded| match expected {
            Some(revision) => table.update(encoded, revision).await,
            None => table.create(encoded).await,
        };
        match (self.carry(action, &name, put(encoded)).await, spare) {
            (Err(status), Some(mut object)) if is_too_large(&status) => {
                object
                    .metadata_mut()
                    .remove("managedFields")
                    .ok_or(status)?;
                let encoded = Box::pin(encode(self.served, &mut object, &Value::Null)).await?;
                self.carry(action, &name, put(encoded)).await
            }
            (outcome, _) => outcome,
        }
    }

    /// Waits for a write to the store, and puts it on the record as `action`.
    pub(crate) async fn carry(
        &self,
        action: &'static str,
        name: &str,
        commit: impl Future<Output = Result<Arc<Object>, Status>>,
    ) -> Result<Arc<Object>, Status> {
        let committing = self.pipeline.changes.as_ref().map(|log| {
            log.begin(Commit {
                action,
                group: &self.resource().group,
                resource: &self.resource().plural,
                subresource: self.subresource,
                namespace: self.namespace,
                name,
                user: self.user,
                origin: &self.notes.origin,
            })
        });
        let began = Instant::now();
        let outcome = commit.await;
        self.notes.spent("sync", began);
        // After a failure of the store itself, nobody knows.
        let is_known = outcome
            .as_ref()
            .err()
            .is_none_or(|status| status.code < 500 || is_too_large(status));
        if let Some(committing) = committing.filter(|_| is_known) {
            committing.settle(outcome.is_ok());
        }
        outcome
    }
}

/// Whether a write failed on etcd's limit or on gRPC's.
fn is_too_large(status: &Status) -> bool {
    let phrases = ["request is too large", "message larger than max"];
    status.code == 500 && phrases.iter().any(|phrase| status.message.contains(phrase))
}

/// `None` if a commit lost to another write.
pub(crate) fn unless_raced(
    outcome: Result<Arc<Object>, Status>,
) -> Result<Option<Arc<Object>>, Status> {
    match outcome {
        Err(status) if status.is_conflict() || status.is_not_found() => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// An update may leave out what only the server sets, but not change it.
fn keep_system_fields(old: &Value, metadata: &mut Value) {
    for (field, is_forced) in [
        ("uid", false),
        ("creationTimestamp", true),
        ("deletionTimestamp", true),
        ("deletionGracePeriodSeconds", false),
    ] {
        if !old[field].is_null()
            && metadata[field] != old[field]
            && (is_forced || metadata[field].is_null())
        {
            metadata.copy_field(field, old);
        }
    }
}

/// Finishes an object and encodes it for the store. `old` is the stored one that it was made from, or null.
///
/// kube-apiserver fills in defaults again on each read. Doing that here lets reads copy stored bytes.
pub(crate) async fn encode(
    served: &Served,
    object: &mut Value,
    old: &Value,
) -> Result<Encoded, Status> {
    let (resource, table) = (&served.resource, served.table()?);
    resource.rules.default_over(object, old);
    // The protobuf encoder takes a tree in any form, and so does a dry run's reply.
    let is_protobuf = resource
        .storage
        .as_ref()
        .is_some_and(|storage| matches!(storage.encoding, Encoding::Protobuf(_)));
    if !is_protobuf || !resource.is_storage_version() {
        resource.rules.coerce(object).map_err(Status::internal)?;
    }
    let stored_version = resource
        .storage
        .as_ref()
        .map_or(&resource.api_version, |storage| &storage.api_version);
    let mut stored = served.to_version(object.clone(), stored_version).await?;
    if resource.is_stored_as_written() && !resource.is_storage_version() {
        table.resource().rules.default(&mut stored);
    }
    Ok(table.encode(&stored))
}
