//! The enabled plugins, run in order.

use std::sync::Arc;

use pintle_auth::{Authorization, Release};
use pintle_net::ConfigError;
use pintle_registry::Registry;
use pintle_value::{Status, Value};

use crate::config::read_settings;
use crate::{AdmissionOptions, Attributes, Plugin, Round};

/// What the built-in plugins consult.
#[derive(Clone)]
pub struct Context {
    /// The stored objects. The built-in tables must be open.
    pub registry: Registry,
    /// The authorizers.
    pub authorization: Arc<Authorization>,
    /// The release whose rules apply.
    pub release: Release,
}

/// The enabled plugins.
pub struct Chain {
    steps: Vec<Arc<dyn Plugin>>,
}

impl Chain {
    /// `external` makes the plugins that live elsewhere, if they are enabled.
    pub fn new(
        options: &AdmissionOptions,
        _context: Context,
        mut external: impl FnMut(&str, &Value) -> Result<Option<Arc<dyn Plugin>>, String>,
    ) -> Result<Self, ConfigError> {
        let settings = options
            .admission_control_config_file
            .as_deref()
            .map(read_settings)
            .transpose()?
            .unwrap_or_default();
        let mut steps = Vec::new();
        for name in crate::catalog::EXTERNAL {
            steps.extend(
                external(
                    name,
                    settings.get(name).map_or(&Value::Null, |(_, found)| found),
                )
                .map_err(ConfigError)?,
            );
        }
        Ok(Self { steps })
    }

    /// Runs the mutating plugins. The object may need its normal form restored afterwards.
    pub async fn mutate(&self, request: &Attributes<'_>, object: &mut Value) -> Result<(), Status> {
        let mut round = Round::default();
        for step in self.steps.iter().filter(|step| step.handles(request)) {
            step.mutate(request, object, &mut round).await?;
        }
        Ok(())
    }

    /// Runs the validating plugins.
    pub async fn validate(&self, request: &Attributes<'_>, object: &Value) -> Result<(), Status> {
        for step in self.steps.iter().filter(|step| step.handles(request)) {
            step.validate(request, object).await?;
        }
        Ok(())
    }
}
