//! The question that authorizers answer.

use pintle_value::{GroupResource, Status, format_str};

use crate::{BoxFuture, User};

/// What a user wants to do. It is about a path when `resource` is empty and `path` is not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Access<'a> {
    /// `get`, `list`, `create` and so on; for a path, the HTTP method in lower case.
    pub verb: &'a str,
    /// The API group.
    pub group: &'a str,
    /// The API version; may be empty or `*`.
    pub version: &'a str,
    /// The plural name.
    pub resource: &'a str,
    /// The subresource, if any.
    pub subresource: &'a str,
    /// Empty for a cluster-scoped resource, or for all namespaces.
    pub namespace: &'a str,
    /// Empty for a collection.
    pub name: &'a str,
    /// The URL's path.
    pub path: &'a str,
    /// The label selector of a list, watch or deletecollection, in query syntax.
    pub label_selector: &'a str,
    /// Its field selector, in query syntax.
    pub field_selector: &'a str,
}

impl Access<'_> {
    /// Whether this is about a resource rather than a path.
    pub fn is_resource(&self) -> bool {
        !self.resource.is_empty() || self.path.is_empty()
    }

    /// The 403 for a user who may not do this. `reason` is the authorizer's, and may be empty.
    pub fn refusal(&self, user: &User, reason: &str) -> Status {
        let mut why = format!("User {:?} cannot {} ", user.name, self.verb);
        if self.is_resource() {
            let slash = if self.subresource.is_empty() { "" } else { "/" };
            let resource = format_str!("{}{slash}{}", self.resource, self.subresource);
            why += &format!("resource {resource:?} in API group {:?} ", self.group);
            why += &match self.namespace {
                "" => "at the cluster scope".into(),
                namespace => format!("in the namespace {namespace:?}"),
            };
        } else {
            why += &format!("path {:?}", self.path);
        }
        if !reason.is_empty() {
            why += &format!(": {reason}");
        }
        Status::forbidden(
            GroupResource::new(self.group, self.resource),
            self.name,
            why,
        )
    }
}

/// An authorizer's answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    /// Whether the user may.
    pub allowed: bool,
    /// Whether an authorizer refused outright, rather than none having an opinion.
    pub denied: bool,
    /// Why, if the authorizer says.
    pub reason: String,
    /// What went wrong while deciding, if anything.
    pub error: Option<String>,
}

/// Decides what users may do.
pub trait Authorizer: Send + Sync {
    /// Decides one request. A failure is a decision that does not allow.
    fn authorize<'a>(&'a self, user: &'a User, access: Access<'a>) -> BoxFuture<'a, Decision>;
}
