//! What clusters plug into the server's writes: admission webhooks, admission policies and conversion webhooks.

mod admission;
mod caller;
mod conditions;
mod conversion;
mod matching;
mod policy;
mod reinvocation;
mod review;
mod services;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use pintle_admission::Plugin;
use pintle_metrics::Metrics;
use pintle_registry::{Registry, Table};
use pintle_request::Authorizer;
use pintle_resource::Resource;
use pintle_value::{Status, Value};

pub use conversion::ConversionWebhook;
pub use services::Services;

/// What the server serves at the moment, custom resources included.
pub trait Directory: Send + Sync {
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
    registry: Registry,
    namespaces: Table,
    authorizer: Arc<dyn Authorizer>,
    directory: Arc<dyn Directory>,
    services: Services,
    metrics: Arc<admission::WebhookMetrics>,
    checks: Arc<policy::Checks>,
}

impl Plugins {
    /// The built-in tables must be open.
    pub fn new(
        registry: &Registry,
        authorizer: Arc<dyn Authorizer>,
        directory: Arc<dyn Directory>,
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
            metrics: admission::WebhookMetrics::new(metrics).into(),
            checks: policy::Checks::new(metrics).into(),
        })
    }

    /// The plugin of this name, with its settings from the admission configuration. `None` if the
    /// name is another's, or the resources that configure it are not served.
    pub fn plugin(&self, name: &str, settings: &Value) -> Result<Option<Arc<dyn Plugin>>, String> {
        let table = |plural| self.registry.find(matching::REGISTRATION, plural);
        let (phase, configurations) = match name {
            "MutatingAdmissionWebhook" => (
                admission::Phase::Mutating,
                table("mutatingwebhookconfigurations"),
            ),
            "ValidatingAdmissionWebhook" => (
                admission::Phase::Validating,
                table("validatingwebhookconfigurations"),
            ),
            "ValidatingAdmissionPolicy" => {
                let policies = policy::Policies::new(self, "validating");
                return Ok(policies.map(|policies| Arc::new(policy::Validating(policies)) as _));
            }
            "MutatingAdmissionPolicy" => {
                let policies = policy::Policies::new(self, "mutating");
                return Ok(policies.map(|policies| Arc::new(policy::Mutating(policies)) as _));
            }
            _ => return Ok(None),
        };
        let credentials = caller::Credentials::from_settings(settings)?;
        Ok(configurations.map(|table| {
            Arc::new(admission::Webhooks::new(
                self.clone(),
                phase,
                table,
                credentials,
            )) as _
        }))
    }
}
