//! The Node authorizer: a kubelet reads what its own pods need, and writes about itself.
//!
//! It lets through writes that only the NodeRestriction admission plugin can judge.

mod graph;
pub(crate) mod references;

use std::sync::OnceLock;

use graph::Graph;
use pintle_net::ConfigError;
use pintle_registry::{Registry, Table, Tracked};
use pintle_release::{Features, Gate};
use pintle_request::{Access, Decision, User};
use pintle_value::selector::FieldSelector;
use references::Target;

use super::decision::{allow, no_opinion};
use super::rbac::{Rule, bootstrap};
use crate::setting::Setting;

pub(super) struct Nodes {
    registry: Registry,
    pods: Table,
    graph: Tracked<Graph>,
    features: Features,
    /// What every node may do with the resources that have no rule here.
    common_rules: OnceLock<Vec<Rule>>,
}

impl Nodes {
    pub fn new(setting: Setting<'_>) -> Result<Self, ConfigError> {
        let pods = setting.table("", "pods")?;
        let volumes = setting.table("", "persistentvolumes")?;
        Ok(Self {
            registry: setting.registry.clone(),
            graph: Tracked::new([pods.clone(), volumes]),
            pods,
            features: setting.features,
            common_rules: OnceLock::new(),
        })
    }

    pub fn decide(&self, user: &User, access: Access<'_>) -> Decision {
        let Some(node) = user.node().filter(|node| !node.is_empty()) else {
            return Decision::default();
        };
        let common = || {
            self.common_rules
                .get_or_init(|| bootstrap::cluster_role(self.features, "system:node"))
                .iter()
        };
        match self.judge(node, access) {
            Some(true) => allow(""),
            Some(false) => no_opinion(format!(
                "no relationship found between node '{node}' and this object"
            )),
            None if common().any(|rule| rule.allows(access)) => allow(""),
            None => Decision::default(),
        }
    }

    fn reads_accounts(&self) -> bool {
        self.features
            .has(Gate::KubeletServiceAccountTokenForCredentialProviders)
    }

    /// `None` for a resource that all nodes have the same access to.
    fn judge(&self, node: &str, access: Access<'_>) -> Option<bool> {
        let Access {
            group,
            resource,
            subresource,
            verb,
            namespace,
            name,
            ..
        } = access;
        let is_confined = self.features.has(Gate::AuthorizeNodeWithSelectors);
        let uses = |target| {
            !name.is_empty()
                && self
                    .graph
                    .read()
                    .is_used(node, &self.pods, target, namespace, name)
        };
        let is_placed_here = || self.is_placed_on(node, access);
        let selects_own = || {
            FieldSelector::parse(access.field_selector)
                .is_ok_and(|fields| fields.exact("spec.nodeName") == Some(node))
        };
        let is_own = || {
            subresource.is_empty()
                && (verb == "create"
                    || (name == node && matches!(verb, "get" | "update" | "patch" | "delete")))
        };
        Some(match (group, resource, subresource, verb) {
            ("", "secrets", "", "get" | "list" | "watch") => uses(Target::Secret),
            ("", "configmaps", "", "get" | "list" | "watch") => uses(Target::ConfigMap),
            ("", "persistentvolumeclaims", "", "get")
            | ("", "persistentvolumeclaims", "status", "update" | "patch") => uses(Target::Claim),
            ("", "persistentvolumes", "", "get") => uses(Target::Volume),
            ("", "serviceaccounts", "token", "create") => uses(Target::ServiceAccount),
            ("", "serviceaccounts", "", "get") => {
                self.reads_accounts() && uses(Target::ServiceAccount)
            }
            ("resource.k8s.io", "resourceclaims", "", "get") => uses(Target::ResourceClaim),
            ("storage.k8s.io", "volumeattachments", "", "get") => is_placed_here(),
            ("storage.k8s.io", "csinodes", ..) => is_own(),
            ("coordination.k8s.io", "leases", ..) => namespace == "kube-node-lease" && is_own(),

            ("resource.k8s.io", "resourceslices", "", "create") => true,
            ("resource.k8s.io", "resourceslices", "", "get" | "update" | "patch" | "delete") => {
                is_placed_here()
            }
            ("resource.k8s.io", "resourceslices", "", "list" | "watch" | "deletecollection") => {
                selects_own()
            }

            ("certificates.k8s.io", "podcertificaterequests", ..) => {
                self.features.has(Gate::PodCertificateRequest)
                    && match (subresource, verb) {
                        ("", "create") => true,
                        ("", "get") => is_placed_here(),
                        ("", "list" | "watch") => selects_own(),
                        _ => false,
                    }
            }

            ("", "nodes", "", "get" | "list" | "watch") if is_confined => name == node,
            ("", "pods", "", "get") if is_confined => is_placed_here(),
            ("", "pods", "", "list" | "watch") if is_confined => selects_own() || is_placed_here(),

            (
                "",
                "secrets"
                | "configmaps"
                | "persistentvolumeclaims"
                | "persistentvolumes"
                | "serviceaccounts",
                ..,
            )
            | ("resource.k8s.io", "resourceclaims" | "resourceslices", ..)
            | ("storage.k8s.io", "volumeattachments", ..) => false,
            _ => return None,
        })
    }

    fn is_placed_on(&self, node: &str, access: Access<'_>) -> bool {
        let Some(table) = self.registry.find(access.group, access.resource) else {
            return false;
        };
        // A name with a slash in it would be read as another namespace's.
        if access.name.contains('/') {
            return false;
        }
        let object = table.stored(access.namespace, access.name);
        object.is_some_and(|object| {
            table
                .decode_field(&object, &["spec", "nodeName"])
                .is_ok_and(|own| own == node)
        })
    }
}
