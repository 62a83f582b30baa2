//! Creates.

use std::sync::Arc;

use pintle_kinds::{Resource, Write};
use pintle_patch::{FieldManager, OneVersion};
use pintle_registry::Encoded;
use pintle_request::User;
use pintle_value::time::Time;
use pintle_value::{Status, Value, random};

use super::admit::Verb;
use super::stages::encode;
use super::{OWN_MANAGER, Operation, Pending, Written};
use crate::reply::Item;
use crate::routes::Served;

/// How many generated names are tried before a collision is the client's problem.
const MAX_NAME_ATTEMPTS: usize = 8;

impl Operation<'_> {
    /// Creates an object that is in normal form, with its defaults.
    pub async fn create(&self, mut object: Value) -> Result<Written, Status> {
        wipe_system_fields(&mut object);
        self.admit_new(self.resource(), "", &mut object).await?;
        self.insert(object).await
    }

    /// What every POST does with its object, stored or not: the namespace, managed fields and mutating admission.
    /// `name` is the one in the URL, if it has one.
    pub async fn admit_new(
        &self,
        row: &Arc<Resource>,
        name: &str,
        object: &mut Value,
    ) -> Result<(), Status> {
        self.place(object)?;
        self.drop_repeated_owners(object);
        self.field_manager(row).update(None, object).await;
        self.mutate(Verb::Create, row, name, None, object).await
    }

    /// Stores an object that mutating admission has seen.
    pub(super) async fn insert(&self, mut object: Value) -> Result<Written, Status> {
        self.place(&mut object)?;
        stamp_identity(&mut object);
        let prefix = object.metadata()["generateName"].clone();
        let generates = object.name().is_empty() && !prefix.is_zero();
        let mut attempts = if generates { MAX_NAME_ATTEMPTS } else { 1 };
        loop {
            attempts -= 1;
            let mut candidate = if attempts > 0 {
                object.clone()
            } else {
                std::mem::take(&mut object)
            };
            if generates {
                candidate
                    .metadata_mut()
                    .set("name", random::name(prefix.text()));
            }
            let mut pending = Vec::new();
            let outcome = self.try_insert(candidate, &mut pending).await;
            let stored = if let Ok(Item::Stored(stored, _)) = &outcome {
                Some(&**stored)
            } else {
                None
            };
            self.end_hooks(pending, stored, false).await;
            match outcome {
                Err(status) if status.is_already_exists() && attempts > 0 => {}
                Err(status) if status.is_already_exists() => {
                    return Err(self.explain_collision(status, generates));
                }
                outcome => {
                    return outcome.map(|item| Written {
                        item,
                        is_definite: true,
                    });
                }
            }
        }
    }

    async fn try_insert(
        &self,
        mut object: Value,
        pending: &mut Vec<Pending>,
    ) -> Result<Item, Status> {
        let (resource, table) = (self.resource(), self.served.table()?);
        self.begin_hooks(None, &mut object, pending).await?;
        self.apply_rules(resource, "", None, &mut object)?;
        self.validate(Verb::Create, resource, object.name(), None, &object)
            .await?;
        if !self.options.dry_run
            && object
                .resource_version()
                .parse::<u64>()
                .is_ok_and(|version| version != 0)
        {
            return Err(Status::new(
                500,
                "",
                "resourceVersion should not be set on objects to be created",
            ));
        }
        let encoded = encode(self.served, &mut object).await?;
        if !self.options.dry_run {
            // Freed before the wait, the tree's memory serves the next request while it is still in the cache.
            drop(object);
            return self
                .timed_commit(table.create(encoded))
                .await
                .map(Item::from)
                .map_err(|status| self.about_own(status));
        }
        table.sync().await?;
        match table.stored(self.namespace, object.name()) {
            Some(_) => Err(Status::already_exists(
                resource.group_resource(),
                object.name(),
            )),
            None => Ok(Item::Tree(object)),
        }
    }

    /// A table's errors name the resource that it was opened with, which for Events may be in the other group.
    pub(super) fn about_own(&self, mut status: Status) -> Status {
        if let Some(details) = status
            .details
            .as_mut()
            .filter(|details| details.kind == self.resource().plural)
        {
            details.group = self.resource().group.clone();
        }
        status
    }

    fn explain_collision(&self, mut status: Status, was_generated: bool) -> Status {
        if was_generated {
            status.message += ", the server was not able to generate a unique name for the object";
            return status.retry_after(1);
        }
        let name = status.details_mut().name.clone();
        let existing = self
            .served
            .table()
            .and_then(|table| table.get(self.namespace, &name));
        if existing.is_ok_and(|existing| existing.is_some_and(|existing| existing.is_terminating()))
        {
            status.message.insert_str(0, "object is being deleted: ");
        }
        status
    }
}

pub(super) fn wipe_system_fields(object: &mut Value) {
    for field in [
        "uid",
        "creationTimestamp",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
        "selfLink",
    ] {
        object.metadata_mut().remove(field);
    }
}

fn stamp_identity(object: &mut Value) {
    object.metadata_mut().set("uid", random::uid());
    object
        .metadata_mut()
        .set("creationTimestamp", Time::now().to_rfc3339());
}

/// What a create by the server would store for one of its own objects, which needs no checking.
pub(crate) async fn seed(served: &Served, mut object: Value) -> Result<Encoded, Status> {
    let (resource, rules) = (&served.resource, &served.resource.rules);
    object.set("apiVersion", &resource.api_version);
    object.set("kind", &resource.kind);
    rules.coerce(&mut object).map_err(Status::internal)?;
    rules.default(&mut object);
    let (schema, reset_fields) = (resource.schema(), rules.reset_fields(""));
    let manager = FieldManager {
        name: OWN_MANAGER,
        schema,
        api_version: &resource.api_version,
        subresource: "",
        reset_fields,
        versions: &OneVersion,
    };
    manager.update(None, &mut object).await;
    stamp_identity(&mut object);
    let status = object["status"].clone();
    rules.prepare(
        Write {
            old: None,
            subresource: "",
            user: &User::api_server(),
        },
        &mut object,
    );
    // The server may give its own objects the status that a controller of its would.
    if status.fields().values().any(|field| !field.is_zero()) {
        object.set("status", status);
    }
    encode(served, &mut object).await
}
