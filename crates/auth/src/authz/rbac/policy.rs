//! Roles and bindings, indexed by namespace and subject: a decision looks only at the user's own.

use std::ops::ControlFlow;
use std::sync::Arc;

use foldhash::HashMap;
use pintle_registry::{Object, Table, Track};
use pintle_request::User;
use pintle_value::{Str, Value, format_str};

use super::rule::Rule;

/// By namespace; the empty one holds what is cluster-wide.
#[derive(Default)]
pub(super) struct Policy(HashMap<Str, Scope>);

#[derive(Default)]
struct Scope {
    roles: HashMap<Str, Vec<Rule>>,
    users: HashMap<Str, Vec<Grant>>,
    groups: HashMap<Str, Vec<Grant>>,
}

/// One subject's place in one binding.
pub(super) struct Grant {
    pub binding: Str,
    pub is_cluster_wide: bool,
    pub reason: String,
    role: Str,
    is_cluster_role: bool,
}

impl Grant {
    pub fn missing_role(&self) -> String {
        let kind = if self.is_cluster_role {
            "clusterrole"
        } else {
            "role"
        };
        format!("{kind}.rbac.authorization.k8s.io {:?} not found", self.role)
    }
}

impl Policy {
    /// Calls `visit` with each of a user's grants in a namespace, and its role's rules if that exists.
    pub fn visit<B>(
        &self,
        user: &User,
        namespace: &str,
        mut visit: impl FnMut(&Grant, Option<&[Rule]>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let cluster = self.0.get("");
        let local = self.0.get(namespace).filter(|_| !namespace.is_empty());
        for scope in [cluster, local].into_iter().flatten() {
            let by_group = user
                .groups
                .iter()
                .filter_map(|group| scope.groups.get(group));
            for grant in scope
                .users
                .get(&user.name)
                .into_iter()
                .chain(by_group)
                .flatten()
            {
                let home = if grant.is_cluster_role {
                    cluster
                } else {
                    local
                };
                visit(
                    grant,
                    home.and_then(|home| home.roles.get(&grant.role))
                        .map(Vec::as_slice),
                )?;
            }
        }
        ControlFlow::Continue(())
    }
}

impl Track for Policy {
    fn apply(&mut self, table: &Table, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        let Some(object) = new.or(old) else { return };
        // An unreadable role or binding grants nothing.
        let decode = |object: &Arc<Object>| {
            table
                .decode(object)
                .inspect_err(|error| tracing::error!(%error, "ignored for RBAC"))
                .ok()
        };
        let scope = self.0.entry(object.namespace().into()).or_default();
        if table.resource().plural.ends_with("bindings") {
            old.and_then(decode)
                .inspect(|binding| scope.unbind(binding));
            new.and_then(decode).inspect(|binding| scope.bind(binding));
        } else {
            scope.roles.remove(object.name());
            scope.roles.extend(
                new.and_then(decode)
                    .map(|role| (object.name().into(), Rule::all_of(&role))),
            );
        }
        if scope.roles.is_empty() && scope.users.is_empty() && scope.groups.is_empty() {
            self.0.remove(object.namespace());
        }
    }
}

impl Scope {
    fn bind(&mut self, binding: &Value) {
        let (role, is_cluster_wide) = (&binding["roleRef"], binding.namespace().is_empty());
        for subject in binding["subjects"].items() {
            let Some((grants, key)) = self.place(subject, binding) else {
                continue;
            };
            let home = if subject.kind() == "ServiceAccount" {
                account_namespace(subject, binding)
            } else {
                ""
            };
            let reason = format!(
                "RBAC: allowed by {} {:?} of {} {} to {} {:?}",
                binding.kind(),
                qualified(binding.name(), binding.namespace()),
                role.kind(),
                role["name"],
                subject.kind(),
                qualified(subject["name"].text(), home),
            );
            let (role, is_cluster_role) =
                (role["name"].text().into(), role.kind() == "ClusterRole");
            grants.entry(key).or_default().push(Grant {
                binding: binding.name().into(),
                is_cluster_wide,
                reason,
                role,
                is_cluster_role,
            });
        }
    }

    fn unbind(&mut self, binding: &Value) {
        for subject in binding["subjects"].items() {
            let Some((grants, key)) = self.place(subject, binding) else {
                continue;
            };
            let Some(held) = grants.get_mut(&key) else {
                continue;
            };
            held.retain(|grant| grant.binding != binding.name());
            if held.is_empty() {
                grants.remove(&key);
            }
        }
    }

    fn place(
        &mut self,
        subject: &Value,
        binding: &Value,
    ) -> Option<(&mut HashMap<Str, Vec<Grant>>, Str)> {
        let (name, namespace) = (subject["name"].text(), account_namespace(subject, binding));
        match subject.kind() {
            "User" => Some((&mut self.users, name.into())),
            "Group" => Some((&mut self.groups, name.into())),
            "ServiceAccount" if !namespace.is_empty() => Some((
                &mut self.users,
                format_str!("system:serviceaccount:{namespace}:{name}"),
            )),
            _ => None,
        }
    }
}

fn account_namespace<'a>(subject: &'a Value, binding: &'a Value) -> &'a str {
    subject["namespace"]
        .as_str()
        .filter(|namespace| !namespace.is_empty())
        .unwrap_or(binding.namespace())
}

fn qualified(name: &str, namespace: &str) -> Str {
    if namespace.is_empty() {
        name.into()
    } else {
        format_str!("{name}/{namespace}")
    }
}
