//! What the plugins of this crate share.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use pintle_metrics::Metrics;
use pintle_registry::{Registry, Table};
use pintle_request::Authorizer;
use pintle_resource::Resource;
use pintle_value::{Status, Value};

use crate::checks::Checks;
use crate::reporting::WebhookMetrics;
use crate::services::Services;

/// What the server serves at the moment, custom resources included.
pub trait ServedKinds: Send + Sync {
    /// The other rows under which the same objects are served.
    fn equivalents(&self, resource: &Resource) -> Vec<Arc<Resource>>;

    /// The stored resource of a kind.
    fn find_kind(&self, api_version: &str, kind: &str) -> Option<(Arc<Resource>, Table)>;

    /// Converts an object of any version of a resource to the version of this row.
    fn convert<'a>(
        &'a self,
        object: Value,
        to: &'a Resource,
    ) -> BoxFuture<'a, Result<Value, Status>>;
}

/// Makes the admission plugins that this crate has.
#[derive(Clone)]
pub struct Plugins {
    pub(crate) registry: Registry,
    pub(crate) namespaces: Table,
    pub(crate) authorizer: Arc<dyn Authorizer>,
    pub(crate) directory: Arc<dyn ServedKinds>,
    pub(crate) services: Services,
    pub(crate) metrics: Arc<WebhookMetrics>,
    pub(crate) checks: Arc<Checks>,
}

impl Plugins {
    /// The built-in tables must be open.
    pub fn new(
        registry: &Registry,
        authorizer: Arc<dyn Authorizer>,
        directory: Arc<dyn ServedKinds>,
        services: Services,
        metrics: &Metrics,
    ) -> Result<Self, Status> {
        let namespaces = registry.table("", "namespaces")?;
        Ok(Self {
            registry: registry.clone(),
            namespaces,
            authorizer,
            directory,
            services,
            metrics: WebhookMetrics::new(metrics).into(),
            checks: Checks::new(metrics).into(),
        })
    }
}
