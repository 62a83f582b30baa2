//! `rbac.authorization.k8s.io`: roles and their bindings.

use pintle_api::rbac_v1::*;
use pintle_api::{Slot, Type};
use pintle_value::selector;

use crate::prelude::*;
use crate::selectors::validate_selector;

const GROUP: &str = "rbac.authorization.k8s.io";

pub(crate) fn rows() -> Vec<Row> {
    vec![
        shared(Kind::<Role>::namespaced("roles"))
            .validate(|role, errors| validate_rules(role.rules(), true, errors))
            .created_at()
            .row(),
        shared(Kind::<ClusterRole>::cluster("clusterroles"))
            .validate(validate_cluster_role)
            .created_at()
            .row(),
        bindings(Kind::<RoleBinding>::namespaced("rolebindings"))
            .validate(|binding, errors| validate_binding(binding, true, errors))
            .row(),
        bindings(Kind::<ClusterRoleBinding>::cluster("clusterrolebindings"))
            .validate(|binding, errors| validate_binding(binding.cast(), false, errors))
            .row(),
    ]
}

fn shared<T: Type + 'static>(kind: Kind<T>) -> Kind<T> {
    kind.named(names::path_segment).creates_on_update()
}

/// The two kinds of binding have the same fields.
fn bindings<T: Type + 'static>(kind: Kind<T>) -> Kind<T> {
    shared(kind)
        .defaults(|mut binding| default_binding(binding.cast()))
        .validate_update(|new, old, errors| {
            let [new, old] = [new.cast::<RoleBinding<'_>>(), old.cast()].map(RoleBinding::role_ref);
            errors.refuse_if(new != old, new, "cannot change roleRef");
        })
        .column("Role", |binding| {
            let role = binding.cast::<RoleBinding<'_>>().role_ref();
            format!("{}/{}", role.kind(), role.name()).into()
        })
        .age()
        .wide("Users", |binding| subjects(binding.cast(), "User"))
        .wide("Groups", |binding| subjects(binding.cast(), "Group"))
        .wide("ServiceAccounts", |binding| {
            subjects(binding.cast(), "ServiceAccount")
        })
}

fn subjects(binding: RoleBinding<'_>, kind: &str) -> Value {
    let name = |subject: Subject<'_>| {
        if kind == "ServiceAccount" {
            format!("{}/{}", subject.namespace(), subject.name())
        } else {
            subject.name().to_string()
        }
    };
    cells::join(
        binding
            .subjects()
            .iter()
            .filter(|subject| subject.kind() == kind)
            .map(name),
        ", ",
    )
    .into()
}

fn default_binding(mut binding: Slot<'_, RoleBinding<'static>>) {
    binding.role_ref().api_group().default_if_zero(GROUP);
    for mut subject in binding
        .subjects()
        .each()
        .filter(|subject| matches!(subject.view().kind().get(), "User" | "Group"))
    {
        subject.api_group().default_if_zero(GROUP);
    }
}

fn validate_rules<'a>(
    rules: List<'a, PolicyRule<'a>>,
    is_namespaced: bool,
    errors: &mut FieldErrors,
) {
    for rule in rules {
        errors.require(rule.verbs());
        let urls = rule.non_resource_urls();
        if urls.is_empty() {
            errors.require(rule.api_groups());
            errors.require(rule.resources());
        } else {
            errors.refuse_if(
                is_namespaced,
                urls,
                "namespaced rules cannot apply to non-resource URLs",
            );
            let has_resources = rule.api_groups().is_set()
                || rule.resources().is_set()
                || rule.resource_names().is_set();
            errors.refuse_if(
                has_resources,
                urls,
                "rules cannot apply to both regular resources and non-resource URLs",
            );
        }
    }
}

fn validate_cluster_role(role: ClusterRole<'_>, errors: &mut FieldErrors) {
    validate_rules(role.rules(), false, errors);
    if let Some(rule) = role.aggregation_rule().present() {
        errors.require(rule.cluster_role_selectors());
        for selector in rule.cluster_role_selectors() {
            validate_selector(selector, errors);
            errors.refuse_if(
                selector::LabelSelector::from_value(selector.tree()).is_err(),
                selector,
                "invalid label selector",
            );
        }
    }
}

fn validate_binding(binding: RoleBinding<'_>, is_namespaced: bool, errors: &mut FieldErrors) {
    let role = binding.role_ref();
    errors.one_of(role.api_group(), &[GROUP]);
    errors.one_of(
        role.kind(),
        if is_namespaced {
            &["Role", "ClusterRole"]
        } else {
            &["ClusterRole"]
        },
    );
    errors.check_required(role.name(), names::path_segment);
    for subject in binding.subjects() {
        errors.require(subject.name());
        match subject.kind().get() {
            "ServiceAccount" => {
                errors.check_filled(subject.name(), names::dns_subdomain);
                errors.one_of(subject.api_group(), &[""]);
                if !is_namespaced {
                    errors.require(subject.namespace());
                }
            }
            "User" | "Group" => errors.one_of(subject.api_group(), &[GROUP]),
            _ => errors.one_of(subject.kind(), &["ServiceAccount", "User", "Group"]),
        }
    }
}
