//! Puts a write before the admission chain.

use std::sync::Arc;

use pintle_admission::{Attributes, Operation as Action};
use pintle_kinds::Resource;
use pintle_value::{NULL, Status, Value};

use super::Operation;

/// What admission is asked about.
#[derive(Clone, Copy)]
pub(crate) enum Verb<'a> {
    Create,
    Update,
    /// With its DeleteOptions.
    Delete(&'a Value),
    Connect,
}

impl Operation<'_> {
    fn attributes<'a>(
        &'a self,
        verb: Verb<'a>,
        row: &'a Arc<Resource>,
        name: &'a str,
        old: Option<&'a Value>,
    ) -> Attributes<'a> {
        let resource = self.resource();
        let (operation, options) = match verb {
            Verb::Create => (Action::Create, &self.options.as_create),
            Verb::Update => (Action::Update, &self.options.as_update),
            Verb::Delete(options) => (Action::Delete, options),
            Verb::Connect => (Action::Connect, &NULL),
        };
        let is_namespace = resource.group.is_empty() && resource.plural == "namespaces";
        Attributes {
            operation,
            resource,
            subresource: self.subresource,
            exchanged: row,
            namespace: if is_namespace { name } else { self.namespace },
            name,
            names_object: self.names_object,
            old,
            options,
            dry_run: self.options.dry_run,
            user: self.user,
            notes: self.notes,
        }
    }

    /// Mutating admission of one of `row`'s objects. An empty `name` stands for the object's own.
    pub async fn mutate(
        &self,
        verb: Verb<'_>,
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
        self.core
            .admission
            .mutate(&self.attributes(verb, row, name, old), object)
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
    pub async fn validate(
        &self,
        verb: Verb<'_>,
        row: &Arc<Resource>,
        name: &str,
        old: Option<&Value>,
        object: &Value,
    ) -> Result<(), Status> {
        self.core
            .admission
            .validate(&self.attributes(verb, row, name, old), object)
            .await
    }

    /// Both phases, for a delete (whose object is null) or a connect (whose object is its options).
    pub async fn admit(
        &self,
        verb: Verb<'_>,
        row: &Arc<Resource>,
        name: &str,
        old: Option<&Value>,
        object: &mut Value,
    ) -> Result<(), Status> {
        self.core
            .admission
            .mutate(&self.attributes(verb, row, name, old), object)
            .await?;
        self.validate(verb, row, name, old, object).await
    }
}
