//! What a plugin is told about a request.

use std::fmt::Display;
use std::sync::Arc;

use pintle_request::{Notes, User};
use pintle_resource::Resource;
use pintle_value::{NULL, Status, Value};

/// What is being done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// An object is created, or a subresource is posted to.
    Create,
    /// An object is updated or patched.
    Update,
    /// An object is deleted.
    Delete,
    /// A stream is opened, as for `exec` or `proxy`.
    Connect,
}

impl Operation {
    /// The name in webhook rules and reviews.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

/// A request, apart from its object. That is passed beside it: null in a delete, the options in a
/// connect, and otherwise in the version of the request, with its `apiVersion` and `kind`.
#[derive(Clone, Copy)]
pub struct Attributes<'a> {
    /// What is being done.
    pub operation: Operation,
    /// The resource in the URL.
    pub resource: &'a Arc<Resource>,
    /// Its subresource, or `""`.
    pub subresource: &'a str,
    /// The row of the object that is exchanged: `resource` itself, or that of a Scale, an Eviction and so on.
    pub exchanged: &'a Arc<Resource>,
    /// The namespace. A request for a Namespace has its name here too.
    pub namespace: &'a str,
    /// The name; empty while it is yet to be generated.
    pub name: &'a str,
    /// Whether the URL has the name, which it does not in a POST to a collection.
    pub names_object: bool,
    /// The stored object, in an update or a delete.
    pub old: Option<&'a Value>,
    /// The CreateOptions, UpdateOptions or DeleteOptions; null in a connect.
    pub options: &'a Value,
    /// Whether an update comes as a patch.
    pub is_patch: bool,
    /// Whether nothing will be stored.
    pub dry_run: bool,
    /// Who asks.
    pub user: &'a User,
    /// Where warnings, audit annotations and timings go.
    pub notes: &'a Notes,
}

impl<'a> Attributes<'a> {
    /// The operation, group, plural name and subresource, for matching on.
    pub fn target(&self) -> (Operation, &'a str, &'a str, &'a str) {
        (
            self.operation,
            &self.resource.group,
            &self.resource.plural,
            self.subresource,
        )
    }

    /// Whether this creates an object of a core resource.
    pub(crate) fn creates(&self, plural: &str) -> bool {
        self.target() == (Operation::Create, "", plural, "")
    }

    /// Whether this creates or updates an object of a core resource, other than through a subresource.
    pub(crate) fn writes(&self, plural: &str) -> bool {
        self.creates(plural) || self.target() == (Operation::Update, "", plural, "")
    }

    /// The stored object, or null.
    pub fn old_or_null(&self) -> &'a Value {
        self.old.unwrap_or(&NULL)
    }

    /// Refuses this request if there is a reason to.
    pub(crate) fn refuse_if(
        &self,
        object: &Value,
        why: Option<impl Display>,
    ) -> Result<(), Status> {
        why.map_or(Ok(()), |why| Err(self.forbidden(object, why)))
    }

    /// The 403 for this request.
    pub fn forbidden(&self, object: &Value, why: impl Display) -> Status {
        let names = [
            self.name,
            object.name(),
            object.metadata()["generateName"].text(),
        ];
        let name = names
            .into_iter()
            .find(|name| !name.is_empty())
            .unwrap_or("Unknown");
        Status::forbidden(self.resource.group_resource(), name, why)
    }
}
