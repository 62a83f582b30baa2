//! Creates.

use std::sync::Arc;

use pintle_directory::{Item, Pending};
use pintle_resource::Resource;
use pintle_value::time::Time;
use pintle_value::{Status, Value, random};

use crate::admit::Admitted;
use crate::stages::{Shedding, encode};
use crate::submission::{Submission, Written};

/// How many generated names are tried before a collision is the client's problem.
const MAX_NAME_ATTEMPTS: usize = 8;

impl Submission<'_> {
    /// Creates an object that is in normal form, with its defaults.
    pub async fn create(&self, mut object: Value) -> Result<Written, Status> {
        wipe_system_fields(&mut object);
        self.admit_new(self.resource(), "", &mut object).await?;
        self.insert(object, Shedding::Allowed).await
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
        self.mutate(Admitted::Create, row, name, None, object).await
    }

    /// Stores an object that mutating admission has seen.
    pub(crate) async fn insert(
        &self,
        mut object: Value,
        shedding: Shedding,
    ) -> Result<Written, Status> {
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
            let outcome = self.try_insert(candidate, shedding, &mut pending).await;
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
        shedding: Shedding,
        pending: &mut Vec<Pending>,
    ) -> Result<Item, Status> {
        let (resource, table) = (self.resource(), self.served.table()?);
        self.begin_hooks(None, &mut object, pending).await?;
        self.apply_rules(resource, "", None, &mut object).await?;
        self.validate(Admitted::Create, resource, object.name(), None, &object)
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
        let encoded = encode(self.served, &mut object, &Value::Null).await?;
        if !self.options.dry_run {
            // Whoever empties a deleted namespace waits for this, and so misses no object in it.
            let _creating = self.pipeline.creates.read().await;
            let attributes = self.attributes(Admitted::Create, resource, object.name(), None);
            self.pipeline.admission.recheck_namespace(&attributes)?;
            let stored = self.commit(object, encoded, None, shedding, "create").await;
            return stored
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
    fn about_own(&self, mut status: Status) -> Status {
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

pub(crate) fn wipe_system_fields(object: &mut Value) {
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

pub(crate) fn stamp_identity(object: &mut Value) {
    object.metadata_mut().set("uid", random::uid());
    object
        .metadata_mut()
        .set("creationTimestamp", Time::now().to_rfc3339());
}
