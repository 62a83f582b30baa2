//! What an update may change in a Service.

use std::collections::BTreeSet;

use pintle_api::core_v1::*;

use super::{has_node_ports, is_external, is_headless, needs_health_check};
use crate::prelude::*;

/// The fields that only some Services have, with the test of who does.
type Dependent = (
    fn(ServiceSpec<'_>) -> bool,
    &'static [&'static [&'static str]],
);

const DEPENDENT_FIELDS: [Dependent; 4] = [
    (
        |spec| spec.r#type() != "ExternalName",
        &[
            &["clusterIP", "clusterIPs"],
            &["ipFamilies"],
            &["ipFamilyPolicy"],
            &["internalTrafficPolicy"],
        ],
    ),
    (
        |spec| spec.r#type() == "LoadBalancer",
        &[&["allocateLoadBalancerNodePorts"], &["loadBalancerClass"]],
    ),
    (needs_health_check, &[&["healthCheckNodePort"]]),
    (is_external, &[&["externalTrafficPolicy"]]),
];

/// Clears what the server filled in for the old type, where the new type has no use for it and the
/// writer left it as it was. Otherwise no client could change only the type.
pub(super) fn drop_fields_of_old_type(mut service: ServiceMut<'_>, old: ServiceSpec<'_>) {
    let sent = Value::from(service.view().spec());
    let new = ServiceSpec::new(&sent);
    let mut spec = service.spec();
    for fields in DEPENDENT_FIELDS
        .iter()
        .filter(|(has, _)| has(old) && !has(new))
        .flat_map(|(_, groups)| *groups)
    {
        if fields
            .iter()
            .all(|field| sent[*field] == old.tree()[*field])
        {
            fields
                .iter()
                .for_each(|field| _ = spec.tree_mut().remove(field));
        }
    }
    let [ports, old_ports] = [new, old].map(|spec| {
        spec.ports()
            .iter()
            .filter_map(|port| port.node_port().opt())
            .collect::<BTreeSet<i64>>()
    });
    if has_node_ports(old) && !has_node_ports(new) && ports.is_subset(&old_ports) {
        spec.ports()
            .each()
            .for_each(|mut port| port.node_port().clear());
    }
    if new.r#type() != "LoadBalancer" {
        service.status().load_balancer().ingress().clear();
    }
}

pub(super) fn validate_update(service: Service<'_>, stored: Service<'_>, errors: &mut FieldErrors) {
    let (new, old) = (service.spec(), stored.spec());
    if new.r#type() != "ExternalName"
        && old.r#type() != "ExternalName"
        && !(is_headless(new) && is_headless(old))
    {
        validate_stack_change(new.cluster_ips(), old.cluster_ips(), new, errors);
        if is_headless(new) == is_headless(old) {
            validate_stack_change(new.ip_families(), old.ip_families(), new, errors);
        }
    }
    if new.r#type() == "LoadBalancer" && old.r#type() == "LoadBalancer" {
        errors.immutable(new.load_balancer_class(), old.load_balancer_class());
    }
    if needs_health_check(new) && needs_health_check(old) {
        errors.frozen(new.health_check_node_port(), old.health_check_node_port());
    }
}

/// A second address or family may come or go, but none may change.
fn validate_stack_change<'a>(
    new: List<'a, Text<'a>>,
    old: List<'a, Text<'a>>,
    spec: ServiceSpec<'a>,
    errors: &mut FieldErrors,
) {
    for (new, old) in new.iter().zip(old) {
        errors.refuse_if(new != old, new, "may not change once set");
    }
    if new.len() < old.len() {
        errors.refuse_if(
            new.is_empty(),
            new.at(0),
            "the primary value cannot be unset",
        );
        errors.refuse_if(
            spec.ip_family_policy() != "SingleStack",
            spec.ip_family_policy(),
            "must be 'SingleStack' to release the secondary cluster IP and family",
        );
    }
}
