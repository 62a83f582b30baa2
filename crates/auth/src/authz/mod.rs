//! What a user may do: the authorizers are asked in order, and the first with an opinion decides.

mod abac;
mod config;
mod decision;
mod escalation;
pub(crate) mod node;
pub(crate) mod rbac;
pub(crate) mod review_spec;
mod webhook;

use config::Mode;
use decision::{allow, no_opinion};
use node::Nodes;
use pintle_net::{ConfigError, Reloaded};
use pintle_request::{Access, Authorizer, BoxFuture, Decision, User};
pub use rbac::RBAC_GROUP;
use rbac::{Granted, Rbac, Rule};

use crate::options::AuthorizationOptions;
use crate::setting::Setting;

/// All of a server's authorizers. Members of `system:masters` are allowed without asking any.
pub struct Authorization {
    modes: Reloaded<Vec<Mode>>,
    rbac: Rbac,
    nodes: Nodes,
}

impl Authorization {
    pub(crate) fn new(
        options: &AuthorizationOptions,
        setting: Setting<'_>,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            modes: config::modes(options, setting.features, setting.egress)?,
            rbac: Rbac::new(setting)?,
            nodes: Nodes::new(setting)?,
        })
    }

    pub(crate) fn allows_everything(&self) -> bool {
        self.modes
            .get()
            .iter()
            .any(|mode| matches!(mode, Mode::AlwaysAllow))
    }

    /// Whether RBAC is among the authorizers, and so needs its bootstrap policy.
    pub fn uses_rbac(&self) -> bool {
        self.modes
            .get()
            .iter()
            .any(|mode| matches!(mode, Mode::Rbac))
    }

    /// [`Authorizer::authorize`], without the allocation.
    pub async fn decide(&self, user: &User, access: Access<'_>) -> Decision {
        if user.is_in(User::MASTERS) {
            return allow("");
        }
        let mut undecided = Decision::default();
        for mode in self.modes.get().iter() {
            let decision = match mode {
                Mode::AlwaysAllow => allow(""),
                Mode::AlwaysDeny => no_opinion("everything is forbidden"),
                Mode::Node => self.nodes.decide(user, access),
                Mode::Rbac => self.rbac.decide(user, access),
                Mode::Abac(policy) => policy.decide(user, access),
                Mode::Webhook(webhook) => Box::pin(webhook.decide(user, access)).await,
            };
            if decision.allowed || decision.denied {
                return decision;
            }
            if !undecided.reason.is_empty() && !decision.reason.is_empty() {
                undecided.reason.push('\n');
            }
            undecided.reason += &decision.reason;
            undecided.error = undecided.error.or(decision.error);
        }
        undecided
    }

    pub(crate) fn rules(&self, user: &User, namespace: &str) -> Granted {
        let mut listed = Granted::default();
        for mode in self.modes.get().iter() {
            match mode {
                Mode::AlwaysAllow => listed.rules.extend(Rule::everything()),
                Mode::Rbac => self.rbac.list(user, namespace, &mut listed),
                Mode::Abac(policy) => listed.rules.extend(policy.rules(user, namespace)),
                Mode::Node if user.node().is_none() => {}
                Mode::AlwaysDeny => {}
                Mode::Node | Mode::Webhook(_) => {
                    let name = if matches!(mode, Mode::Node) {
                        "Node"
                    } else {
                        "webhook"
                    };
                    listed
                        .errors
                        .push(format!("the {name} authorizer cannot list rules"));
                    listed.is_incomplete = true;
                }
            }
        }
        listed
    }
}

impl Authorizer for Authorization {
    fn authorize<'a>(&'a self, user: &'a User, access: Access<'a>) -> BoxFuture<'a, Decision> {
        Box::pin(self.decide(user, access))
    }
}
