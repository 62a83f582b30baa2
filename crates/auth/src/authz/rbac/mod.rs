//! Role-based access control.

pub mod bootstrap;
mod policy;
mod rule;

use std::ops::ControlFlow;

use pintle_net::ConfigError;
use pintle_registry::{Registry, Tracked};
use pintle_request::{Access, Decision, User};
use policy::Policy;
pub(crate) use rule::Rule;
pub(crate) use rule::quoted;

use super::decision::{allow, no_opinion};
use crate::setting::Setting;

/// What a user may do in a namespace, as far as it can be listed.
#[derive(Default)]
pub(crate) struct Granted {
    pub rules: Vec<Rule>,
    pub is_incomplete: bool,
    pub errors: Vec<String>,
}

/// The API group of roles and bindings.
pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

pub(crate) struct Rbac {
    policy: Tracked<Policy>,
    pub(super) registry: Registry,
}

impl Rbac {
    pub fn new(setting: Setting<'_>) -> Result<Self, ConfigError> {
        let tables = [
            "clusterroles",
            "clusterrolebindings",
            "roles",
            "rolebindings",
        ]
        .map(|plural| setting.table(RBAC_GROUP, plural));
        Ok(Self {
            policy: Tracked::new(tables.into_iter().collect::<Result<Vec<_>, _>>()?),
            registry: setting.registry.clone(),
        })
    }

    pub fn decide(&self, user: &User, access: Access<'_>) -> Decision {
        let mut missing = Vec::new();
        let allowed = self
            .policy
            .read()
            .visit(user, access.namespace, |grant, rules| {
                match rules {
                    Some(rules) if rules.iter().any(|rule| rule.allows(access)) => {
                        return ControlFlow::Break(allow(&grant.reason));
                    }
                    Some(_) => {}
                    None => missing.push(grant.missing_role()),
                }
                ControlFlow::Continue(())
            });
        allowed.break_value().unwrap_or_else(|| {
            no_opinion(if missing.is_empty() {
                String::new()
            } else {
                format!("RBAC: {}", missing.join(", "))
            })
        })
    }

    /// Adds the rules that a user holds in a namespace.
    pub fn list(&self, user: &User, namespace: &str, listed: &mut Granted) {
        let mut seen = std::collections::HashSet::new();
        let _ = self.policy.read().visit(user, namespace, |grant, rules| {
            // A binding may name a user and several of the user's groups.
            if seen.insert((grant.is_cluster_wide, grant.binding.clone())) {
                match rules {
                    Some(rules) => listed.rules.extend_from_slice(rules),
                    None => listed.errors.push(grant.missing_role()),
                }
            }
            ControlFlow::<()>::Continue(())
        });
    }
}
