//! What the authenticators and authorizers are made from, beside their flags.

use pintle_net::{ConfigError, Egress, Roots};
use pintle_registry::{Registry, Table};
use pintle_release::Features;
use pintle_request::User;
use pintle_value::Value;

/// Credentials that the server made for itself, in addition to those that flags name.
#[derive(Default)]
pub struct Generated {
    /// An authority for client certificates.
    pub client_authority: Option<Roots>,
    /// An authority for front proxies, unless a flag names one.
    pub proxy_authority: Option<Roots>,
    /// A PEM key that signs service-account tokens, unless a flag names one. Public keys may follow
    /// it, whose tokens are still accepted.
    pub signing_key: Option<Vec<u8>>,
    /// Bearer tokens and their users.
    pub tokens: Vec<(String, User)>,
}

/// The server that they are part of.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// Its objects. The built-in tables must be open.
    pub registry: &'a Registry,
    /// Its gates.
    pub features: Features,
    /// Which way its calls go.
    pub egress: &'a Egress,
}

impl Setting<'_> {
    pub(crate) fn table(&self, group: &str, plural: &str) -> Result<Table, ConfigError> {
        self.registry.table(group, plural).map_err(ConfigError::new)
    }
}

/// Checks the type of one of the server's structured configuration files.
pub(crate) fn check_config_kind(config: &Value, kind: &str) -> Result<(), String> {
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
