//! What the built-in plugins consult.

use std::sync::Arc;

use pintle_auth::Authorization;
use pintle_registry::Registry;
use pintle_release::Features;
use pintle_request::{Access, User};
use pintle_resource::Resource;
use pintle_value::{Status, Value};

/// What the built-in plugins consult.
#[derive(Clone)]
pub struct Context {
    /// The stored objects. The built-in tables must be open.
    pub registry: Registry,
    /// The authorizers.
    pub authorization: Arc<Authorization>,
    /// The release and its gates.
    pub features: Features,
    /// The resources that are served.
    pub rows: Arc<dyn ServedRows>,
}

/// Finds resources by their kind.
pub trait ServedRows: Send + Sync {
    /// The row that serves a kind in exactly this version.
    fn row_of(&self, api_version: &str, kind: &str) -> Option<Arc<Resource>>;
}

impl ServedRows for pintle_kinds::Catalog {
    fn row_of(&self, api_version: &str, kind: &str) -> Option<Arc<Resource>> {
        self.resources()
            .iter()
            .find(|row| row.api_version == api_version && row.kind == kind)
            .cloned()
    }
}

impl Context {
    /// One object of a small kind.
    pub(crate) fn consult(
        &self,
        group: &str,
        plural: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, Status> {
        self.registry.table(group, plural)?.consult(namespace, name)
    }

    /// All objects of a small kind in a namespace or, for `""`, anywhere.
    pub(crate) fn consult_all(
        &self,
        group: &str,
        plural: &str,
        namespace: &str,
    ) -> Result<Vec<Value>, Status> {
        self.registry.table(group, plural)?.consult_all(namespace)
    }

    /// A namespace, or a 404.
    pub(crate) fn namespace(&self, name: &str) -> Result<Value, Status> {
        let table = self.registry.table("", "namespaces")?;
        table
            .consult("", name)?
            .ok_or_else(|| Status::not_found(table.resource().group_resource(), name))
    }

    pub(crate) async fn allows(&self, user: &User, access: Access<'_>) -> bool {
        self.authorization.decide(user, access).await.allowed
    }

    /// Whether it is worth deciding again after a refusal: on etcd, what a plugin missed may have
    /// been written through another server a moment ago.
    pub(crate) async fn catch_up(&self) -> bool {
        let Some(namespaces) = self.registry.find("", "namespaces") else {
            return false;
        };
        namespaces.collection().is_shared() && namespaces.sync().await.is_ok()
    }
}
