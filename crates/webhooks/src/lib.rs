//! What clusters plug into the server's writes: admission webhooks, admission policies and conversion webhooks.

mod admission;
mod caller;
mod checks;
mod conditions;
mod conversion;
mod matching;
mod plugins;
mod policy;
mod reinvocation;
mod reporting;
mod review;
mod services;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use pintle_admission::Plugin;
use pintle_value::Value;

pub use conversion::ConversionWebhook;
pub use plugins::{Plugins, ServedKinds};
pub use services::Services;

impl Plugins {
    /// The plugin of this name, with its settings from the admission configuration. `None` if the
    /// name is another's, or the resources that configure it are not served.
    pub fn plugin(&self, name: &str, settings: &Value) -> Result<Option<Arc<dyn Plugin>>, String> {
        if settings["staticManifestsDir"]
            .as_str()
            .is_some_and(|folder| !folder.is_empty())
        {
            return Err("staticManifestsDir is an alpha feature that pintle lacks".into());
        }
        let table = |plural| self.registry.find(matching::REGISTRATION, plural);
        let (phase, configurations) = match name {
            "MutatingAdmissionWebhook" => (
                reporting::Phase::Mutating,
                table("mutatingwebhookconfigurations"),
            ),
            "ValidatingAdmissionWebhook" => (
                reporting::Phase::Validating,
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
