//! Updates: read, change, check and write, again if another write comes between.

use std::sync::Arc;

use pintle_directory::{Item, Pending};
use pintle_registry::Object;
use pintle_request::Access;
use pintle_resource::Resource;
use pintle_value::{FieldErrors, Status, Value};

use crate::admit::Admitted;
use crate::change::Alteration;
use crate::create::wipe_system_fields;
use crate::stages::{Shedding, encode, unless_raced};
use crate::submission::{Submission, Written};

/// A subresource that shows part of its parent as an object of another kind, as `scale` does.
pub(crate) trait Projection: Sync {
    /// The row of what it shows.
    fn row(&self) -> &Arc<Resource>;

    /// What it shows of a parent, with the parent's uid and resourceVersion, and managed fields of its own.
    fn show(&self, parent: &Value) -> Result<Value, Status>;

    /// Checks what was written, and puts it into the parent, resourceVersion and managed fields included.
    fn absorb(&self, shown: &Value, parent: &mut Value) -> Result<(), Status>;
}

/// What one try at an update came to.
enum Attempt {
    /// Another write came first.
    Raced,
    /// Nothing had to be written: it is a dry run, or changes nothing.
    Unwritten(Written),
    Committed(Written),
}

impl Submission<'_> {
    /// Changes an object or, where the resource and the change allow it, creates it.
    pub async fn update(&self, name: &str, change: &Alteration<'_>) -> Result<Written, Status> {
        self.update_through(None, name, change).await
    }

    /// [`Submission::update`], where the change is to what a subresource shows. It returns the parent.
    pub(crate) async fn update_through(
        &self,
        projection: Option<&dyn Projection>,
        name: &str,
        change: &Alteration<'_>,
    ) -> Result<Written, Status> {
        let table = self.served.table()?;
        // A commit is conditional, so only an outcome without one has to be sure that it read the latest state.
        let mut is_current = !table.collection().is_shared();
        loop {
            let stored = table.stored(self.namespace, name);
            let attempt = match &stored {
                Some(stored) => self.try_update(projection, stored, change).await,
                None => self.try_create(name, change).await,
            };
            if !is_current && !matches!(attempt, Ok(Attempt::Committed(_))) {
                table.sync().await?;
                is_current = true;
                if table
                    .stored(self.namespace, name)
                    .map(|latest| latest.revision())
                    != stored.map(|stored| stored.revision())
                {
                    continue;
                }
            }
            match attempt? {
                Attempt::Committed(written) | Attempt::Unwritten(written) => return Ok(written),
                Attempt::Raced => tokio::task::coop::consume_budget().await,
            }
        }
    }

    async fn try_create(&self, name: &str, change: &Alteration<'_>) -> Result<Attempt, Status> {
        let resource = self.resource();
        let may_create = change.is_apply()
            || resource.creates_on_update && matches!(change, Alteration::Replace(_));
        if !may_create || !self.subresource.is_empty() {
            return Err(Status::not_found(resource.group_resource(), name));
        }
        let mut object = change
            .make(*self, resource, self.field_manager(resource), None)
            .await?;
        if !object.uid().is_empty() {
            let why = format_args!(
                "uid mismatch: the provided object specified UID {}, and no existing object was found",
                object.uid()
            );
            return Err(Status::conflict(resource.group_resource(), name, why));
        }
        self.check_identity(name, &mut object)?;
        wipe_system_fields(&mut object);
        object.metadata_mut().remove("resourceVersion");
        self.authorize_create(name).await?;
        self.mutate(Admitted::Create, resource, name, None, &mut object)
            .await?;
        match self.insert(object, shedding(change)).await {
            Err(status) if status.is_already_exists() => Ok(Attempt::Raced),
            written if self.options.dry_run => written.map(Attempt::Unwritten),
            written => written.map(Attempt::Committed),
        }
    }

    /// The request was authorized as an update or a patch, which does not cover this.
    async fn authorize_create(&self, name: &str) -> Result<(), Status> {
        let resource = self.resource();
        let (group, version) = (resource.group.as_str(), resource.version.as_str());
        let access = Access {
            verb: "create",
            group,
            version,
            resource: &resource.plural,
            namespace: self.namespace,
            name,
            ..Access::default()
        };
        let decision = self.pipeline.authorizer.authorize(self.user, access).await;
        if decision.allowed {
            Ok(())
        } else {
            Err(access.refusal(self.user, &decision.reason))
        }
    }

    fn check_identity(&self, name: &str, object: &mut Value) -> Result<(), Status> {
        self.place(object)?;
        self.drop_repeated_owners(object);
        if object.name() == name {
            return Ok(());
        }
        Err(Status::bad_request(format_args!(
            "the name of the object ({}) does not match the name on the URL ({name})",
            object.name()
        )))
    }

    async fn try_update(
        &self,
        projection: Option<&dyn Projection>,
        stored: &Arc<Object>,
        change: &Alteration<'_>,
    ) -> Result<Attempt, Status> {
        let mut pending = Vec::new();
        let attempt = self
            .write_over(projection, stored, change, &mut pending)
            .await;
        match &attempt {
            Ok(Attempt::Committed(Written {
                item: Item::Stored(new, _),
                ..
            })) => self.end_hooks(pending, Some(new), false).await,
            // What is committed and not stored was removed.
            Ok(Attempt::Committed(_)) => self.end_hooks(pending, Some(stored), true).await,
            _ => self.end_hooks(pending, None, false).await,
        }
        attempt
    }

    async fn write_over(
        &self,
        projection: Option<&dyn Projection>,
        stored: &Arc<Object>,
        change: &Alteration<'_>,
        pending: &mut Vec<Pending>,
    ) -> Result<Attempt, Status> {
        let (table, old) = (self.served.table()?, self.served.read(stored).await?);
        let mut object = match change {
            Alteration::Step(edit) => {
                let mut object = old.clone();
                edit(&mut object).map(|()| object)?
            }
            _ => self.revise(projection, &old, change, pending).await?,
        };
        let written = |item: Item| Written {
            item,
            is_definite: false,
        };
        let encoded = if !matches!(change, Alteration::Step(_)) && self.ends_deletion(&old, &object)
        {
            None
        } else {
            Some(encode(self.served, &mut object, &old).await?)
        };
        let committed = match encoded {
            Some(encoded) if encoded.is_stored_as(stored) => {
                return Ok(Attempt::Unwritten(written(stored.clone().into())));
            }
            _ if self.options.dry_run => {
                return Ok(Attempt::Unwritten(written(Item::Tree(object))));
            }
            Some(encoded) => {
                drop(old);
                let update = self.commit(
                    object,
                    encoded,
                    Some(stored.revision()),
                    shedding(change),
                    "update",
                );
                unless_raced(update.await)?.map(Item::from)
            }
            None => unless_raced(
                self.carry("delete", stored.name(), table.delete(stored, None))
                    .await,
            )?
            .map(|_| Item::Tree(object)),
        };
        Ok(committed.map_or(Attempt::Raced, |item| Attempt::Committed(written(item))))
    }

    /// What `old` becomes, having passed admission and its rules.
    async fn revise(
        &self,
        projection: Option<&dyn Projection>,
        old: &Value,
        change: &Alteration<'_>,
        pending: &mut Vec<Pending>,
    ) -> Result<Value, Status> {
        let (resource, name) = (self.resource(), old.name());
        let row = projection.map_or(resource, Projection::row);
        let shown_old =
            projection.map_or_else(|| Ok(old.clone()), |projection| projection.show(old))?;
        let mut object = change
            .make(*self, row, self.field_manager(row), Some(&shown_old))
            .await?;
        self.check_identity(name, &mut object)?;
        if matches!(change, Alteration::Replace(_)) {
            self.check_precondition("UID", object.uid(), old.uid(), name)?;
        }
        self.mutate(Admitted::Update, row, name, Some(&shown_old), &mut object)
            .await?;
        if let Some(projection) = projection {
            let shown = std::mem::replace(&mut object, old.clone());
            projection.absorb(&shown, &mut object)?;
        }
        self.check_version(old, &mut object, projection.is_some())?;
        self.begin_hooks(Some(old), &mut object, pending).await?;
        self.apply_rules(
            resource,
            if projection.is_some() {
                ""
            } else {
                self.subresource
            },
            Some(old),
            &mut object,
        )
        .await?;
        pintle_patch::keep_times_if_unchanged(old, &mut object);
        let shown = projection
            .map(|projection| projection.show(&object))
            .transpose()?;
        self.validate(
            Admitted::Update,
            row,
            name,
            Some(&shown_old),
            shown.as_ref().unwrap_or(&object),
        )
        .await?;
        Ok(object)
    }

    /// A conflict, if the request states a uid or a resourceVersion that the object does not have.
    pub(crate) fn check_precondition(
        &self,
        what: &str,
        stated: &str,
        actual: &str,
        name: &str,
    ) -> Result<(), Status> {
        if stated.is_empty() || stated == actual {
            return Ok(());
        }
        let prefix = self.served.table()?.collection().prefix();
        let key = pintle_registry::key(self.namespace, name);
        let why = format_args!(
            "StorageError: invalid object, Code: 4, Key: /{prefix}{key}, ResourceVersion: 0, \
             AdditionalErrorMsg: Precondition failed: {what} in precondition: {stated}, \
             {what} in object meta: {actual}"
        );
        Err(Status::conflict(
            self.resource().group_resource(),
            name,
            why,
        ))
    }

    fn check_version(
        &self,
        old: &Value,
        object: &mut Value,
        is_optional: bool,
    ) -> Result<(), Status> {
        let resource = self.resource();
        let problem = match object.resource_version() {
            stated if stated == old.resource_version() => return Ok(()),
            "" | "0" if is_optional || resource.updates_unconditionally => {
                object
                    .metadata_mut()
                    .copy_field("resourceVersion", old.metadata());
                return Ok(());
            }
            "" | "0" => "must be specified for an update",
            stated if stated.parse::<u64>().is_ok() => {
                return Err(Status::modified(resource.group_resource(), old.name()));
            }
            stated => {
                return Err(Status::new(
                    500,
                    "",
                    format_args!("the resourceVersion {stated:?} is not a number"),
                ));
            }
        };
        let mut errors = FieldErrors::new();
        errors.invalid("metadata.resourceVersion", 0, problem);
        Err(Status::invalid(
            &resource.group,
            &resource.plural,
            old.name(),
            &errors,
        ))
    }

    /// Whether the update takes away the last thing that kept a deleted object.
    fn ends_deletion(&self, old: &Value, object: &Value) -> bool {
        old.is_terminating()
            && old.metadata()["deletionGracePeriodSeconds"].is_zero()
            && object.finalizers().len() == 0
            && !self.resource().rules.is_held(object)
    }
}

fn shedding(change: &Alteration<'_>) -> Shedding {
    if change.is_apply() {
        Shedding::Forbidden
    } else {
        Shedding::Allowed
    }
}
