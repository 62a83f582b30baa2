//! One write, and what it is made with.

use std::sync::Arc;

use pintle_admission::Chain;
use pintle_audit::ChangeLog;
use pintle_directory::{Item, Served};
use pintle_release::Features;
use pintle_request::{Authorizer, Notes, User};
use pintle_resource::Resource;
use tokio::sync::RwLock;

use crate::options::WriteOptions;

/// What all of a server's writes pass.
pub struct Pipeline {
    pub(crate) admission: Chain,
    pub(crate) authorizer: Arc<dyn Authorizer>,
    pub(crate) features: Features,
    /// Whether deleted objects get the finalizers that a garbage collector acts on.
    pub(crate) collects_garbage: bool,
    pub(crate) changes: Option<ChangeLog>,
    /// Held for reading by each create, from its last look at its namespace to its commit.
    pub(crate) creates: RwLock<()>,
}

impl Pipeline {
    /// `authorizer` is asked when an update or a patch turns out to create.
    pub fn new(
        admission: Chain,
        authorizer: Arc<dyn Authorizer>,
        features: Features,
        collects_garbage: bool,
        changes: Option<ChangeLog>,
    ) -> Self {
        Self {
            admission,
            authorizer,
            features,
            collects_garbage,
            changes,
            creates: RwLock::default(),
        }
    }
}

/// One write to one resource.
#[derive(Clone, Copy)]
pub struct Submission<'a> {
    /// What it passes.
    pub pipeline: &'a Pipeline,
    /// The resource, which is the parent of a subresource.
    pub served: &'a Arc<Served>,
    /// Who writes.
    pub user: &'a User,
    /// Where its warnings, annotations and timings go.
    pub notes: &'a Notes,
    /// Empty for a resource outside namespaces.
    pub namespace: &'a str,
    /// Empty for the object itself.
    pub subresource: &'a str,
    /// Whether the URL has the object's name, which that of a POST to a collection does not.
    pub names_object: bool,
    /// Its query parameters.
    pub options: &'a WriteOptions,
}

/// What a write came to.
pub struct Written {
    /// The object: as stored, or in a dry run as it would be.
    pub item: Item,
    /// Whether the write created it or, for a delete, removed it at once.
    pub is_definite: bool,
}

impl<'a> Submission<'a> {
    /// The resource's row.
    pub fn resource(&self) -> &'a Arc<Resource> {
        &self.served.resource
    }
}
