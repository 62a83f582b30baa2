//! Puts a write before the admission chain.

use std::sync::Arc;

use pintle_admission::{Attributes, Operation as Action};
use pintle_resource::Resource;
use pintle_tasks::unless_abandoned;
use pintle_value::{NULL, Status, Value};

use crate::submission::Submission;

/// What admission is asked about.
#[derive(Clone, Copy)]
pub(crate) enum Admitted<'a> {
    Create,
    Update,
    /// With its DeleteOptions.
    Delete(&'a Value),
    Connect,
}

impl Submission<'_> {
    pub(crate) fn attributes<'a>(
        &'a self,
        verb: Admitted<'a>,
        row: &'a Arc<Resource>,
        name: &'a str,
        old: Option<&'a Value>,
    ) -> Attributes<'a> {
        let resource = self.resource();
        let (operation, options) = match verb {
            Admitted::Create => (Action::Create, &self.options.as_create),
            Admitted::Update => (Action::Update, &self.options.as_update),
            Admitted::Delete(options) => (Action::Delete, options),
            Admitted::Connect => (Action::Connect, &NULL),
        };
        let is_namespace = resource.group.is_empty() && resource.plural == "namespaces";
        Attributes {
            operation,
            resource,
            subresource: self.subresource,
            exchanged: row,
            namespace: if is_namespace { name } else { self.namespace },
            name,
            is_patch: self.options.is_patch,
            names_object: self.names_object,
            old,
            options,
            dry_run: self.options.dry_run,
            user: self.user,
            notes: self.notes,
        }
    }

    /// Mutating admission of one of `row`'s objects. An empty `name` stands for the object's own.
    pub(crate) async fn mutate(
        &self,
        verb: Admitted<'_>,
        row: &Arc<Resource>,
        name: &str,
        old: Option<&Value>,
        object: &mut Value,
    ) -> Result<(), Status> {
        let metadata = object.metadata().clone();
        let name = if name.is_empty() {
            metadata["name"].text()
        } else {
            name
        };
        unless_abandoned(
            self.pipeline
                .admission
                .mutate(&self.attributes(verb, row, name, old), object),
        )
        .await?;
        if object.metadata()["managedFields"] != metadata["managedFields"]
            && !pintle_patch::has_valid_managers(object)
        {
            self.notes.warn(
                ".metadata.managedFields was made invalid by a mutating admission controller, \
                 and has been restored",
            );
            object.metadata_mut().copy_field("managedFields", &metadata);
        }
        self.drop_repeated_owners(object);
        Ok(())
    }

    /// Validating admission of one of `row`'s objects.
    pub(crate) async fn validate(
        &self,
        verb: Admitted<'_>,
        row: &Arc<Resource>,
        name: &str,
        old: Option<&Value>,
        object: &Value,
    ) -> Result<(), Status> {
        unless_abandoned(
            self.pipeline
                .admission
                .validate(&self.attributes(verb, row, name, old), object),
        )
        .await
    }

    /// Both phases, for a delete (whose object is null) or a connect (whose object is its options).
    pub(crate) async fn admit(
        &self,
        verb: Admitted<'_>,
        row: &Arc<Resource>,
        name: &str,
        old: Option<&Value>,
        object: &mut Value,
    ) -> Result<(), Status> {
        unless_abandoned(
            self.pipeline
                .admission
                .mutate(&self.attributes(verb, row, name, old), object),
        )
        .await?;
        self.validate(verb, row, name, old, object).await
    }

    /// Validating admission of an object that is answered and not stored, such as a review.
    pub async fn validate_new(
        &self,
        row: &Arc<Resource>,
        name: &str,
        object: &Value,
    ) -> Result<(), Status> {
        self.validate(Admitted::Create, row, name, None, object)
            .await
    }

    /// Admission of a stream or a proxied request with these options.
    pub async fn admit_connect(&self, name: &str, options: &mut Value) -> Result<(), Status> {
        self.admit(Admitted::Connect, self.resource(), name, None, options)
            .await
    }
}
