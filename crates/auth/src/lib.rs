//! Authenticators and authorizers.
//!
//! A credential that cannot be verified is a 401, and an authorizer that fails never allows.

mod authn;
mod authz;
mod cache;
mod impersonation;
mod jose;
mod options;
mod reviews;
mod service_accounts;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use authn::{Authenticator, Peer};
pub use authz::node::references::{Reference, Target, pod_references};
pub use authz::rbac::bootstrap;
pub use authz::{Authorization, RBAC_GROUP};
pub use impersonation::impersonate;
pub use options::{
    AuthOptions, AuthenticationOptions, AuthorizationOptions, OidcOptions, ServiceAccountOptions,
};
use pintle_net::{ConfigError, Roots};
use pintle_registry::Registry;
use pintle_release::Features;
use pintle_request::User;
pub use service_accounts::ServiceAccounts;

/// Credentials that the server made for itself, in addition to those that flags name.
#[derive(Default)]
pub struct Generated {
    /// An authority for client certificates.
    pub client_authority: Option<Roots>,
    /// A PEM key that signs service-account tokens, unless a flag names one.
    pub signing_key: Option<Vec<u8>>,
    /// Bearer tokens and their users.
    pub tokens: Vec<(String, User)>,
}

/// A server's authentication and authorization.
pub struct Auth {
    /// Says who sent a request.
    pub authenticator: Authenticator,
    /// Says what a user may do.
    pub authorization: Arc<Authorization>,
}

impl Auth {
    /// Reads the files that the options name. The built-in tables must be open. It makes no call and starts no task.
    pub fn new(
        options: &AuthOptions,
        generated: Generated,
        registry: &Registry,
        features: Features,
    ) -> Result<Self, ConfigError> {
        let authorization = Authorization::new(&options.authorization, registry, features)?;
        // As in kube-apiserver: if everyone may do everything, then at least they must be someone.
        let admits_anonymous = !authorization.allows_everything();
        let authenticator =
            Authenticator::new(options, generated, registry, features, admits_anonymous)?;
        Ok(Self {
            authenticator,
            authorization: Arc::new(authorization),
        })
    }
}

fn table(
    registry: &Registry,
    group: &str,
    plural: &str,
) -> Result<pintle_registry::Table, ConfigError> {
    registry.table(group, plural).map_err(ConfigError::new)
}

/// Checks the type of one of the server's structured configuration files.
fn check_config_kind(config: &pintle_value::Value, kind: &str) -> Result<(), String> {
    let version = config
        .api_version()
        .strip_prefix("apiserver.config.k8s.io/");
    if config.kind() == kind && matches!(version, Some("v1" | "v1beta1" | "v1alpha1")) {
        Ok(())
    } else {
        Err(format!(
            "expected kind {kind} of apiserver.config.k8s.io/v1"
        ))
    }
}
