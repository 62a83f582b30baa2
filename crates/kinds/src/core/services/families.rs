//! What is settled in a Service before its addresses and ports are allocated.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use pintle_api::core_v1::{ServiceMut, ServiceSpec, ServiceSpecMut};
use pintle_value::ip;

use super::{needs_health_check, validate_addresses};
use crate::prelude::*;
use crate::strict_addresses::{self, placed};

/// `IPv4` or `IPv6`.
pub fn family_of(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "IPv4" } else { "IPv6" }
}

/// Whether each port that names no node port is to be given one.
pub fn wants_node_ports(spec: ServiceSpec<'_>) -> bool {
    spec.r#type() == "NodePort"
        || spec.r#type() == "LoadBalancer" && spec.allocate_load_balancer_node_ports().get()
}

/// Fills in what was allocated to `old` and that the writer left out, as a manifest that is applied
/// again does, and makes `clusterIPs` follow `clusterIP` for clients that know only that.
pub fn keep_allocations(mut spec: ServiceSpecMut<'_>, old: ServiceSpec<'_>) {
    if spec.view().r#type() != "ExternalName" && old.cluster_ip().is_set() {
        spec.cluster_ip().default_to(old.cluster_ip());
        spec.cluster_ips().default_to(old.cluster_ips());
    }
    if wants_node_ports(old) && wants_node_ports(spec.view()) {
        let named: BTreeSet<i64> = spec
            .view()
            .ports()
            .iter()
            .map(|port| port.node_port().get())
            .collect();
        let unclaimed: BTreeMap<&str, i64> = old
            .ports()
            .iter()
            .filter_map(|port| {
                Some((
                    port.name().get(),
                    port.node_port()
                        .opt()
                        .filter(|number| !named.contains(number))?,
                ))
            })
            .collect();
        for mut port in spec.ports().each() {
            if let Some(number) = unclaimed.get(port.view().name().get()) {
                port.node_port().default_to(*number);
            }
        }
    }
    if needs_health_check(old) && needs_health_check(spec.view()) {
        spec.health_check_node_port()
            .default_to(old.health_check_node_port());
    }
    let new = spec.view();
    if new.cluster_ip() == old.cluster_ip() {
        if !new.cluster_ips().is_set() {
            spec.cluster_ips().copy_from(old.cluster_ips());
        }
    } else if new.cluster_ips() == old.cluster_ips() {
        let only: Value = new.cluster_ip().opt().into_iter().collect();
        spec.tree_mut().set_or_remove("clusterIPs", only);
    }
}

/// Settles `ipFamilyPolicy` and `ipFamilies` for a cluster that has these families, the default first.
pub fn choose_families(
    mut service: ServiceMut<'_>,
    old: ServiceSpec<'_>,
    configured: &[&str],
    features: Features,
) -> Result<(), FieldErrors> {
    let new = service.view().spec();
    // A Service that merely prefers two families does not gain one when the cluster does.
    let is_unchanged = new.r#type() == old.r#type()
        && new.cluster_ips() == old.cluster_ips()
        && new.ip_families() == old.ip_families();
    if new.r#type() == "ExternalName"
        || is_unchanged
            && new.ip_family_policy() == "PreferDualStack"
            && old.ip_family_policy() == "PreferDualStack"
    {
        return Ok(());
    }
    // Without an address or a selector, nothing ties it to the cluster's own families.
    let is_free = new.cluster_ip() == "None" && new.selector().is_empty();
    service
        .spec()
        .ip_family_policy()
        .default_to(old.ip_family_policy().opt().unwrap_or(if is_free {
            "RequireDualStack"
        } else {
            "SingleStack"
        }));
    let mut errors = FieldErrors::new();
    validate_addresses(service.view().spec(), &mut errors);
    let addresses = service.view().spec().cluster_ips().iter().map(placed);
    let is_new = |text: &str| old.cluster_ips().texts().all(|had| had != text);
    let added = addresses.filter(|(_, text)| is_new(text) && ip::parse(text).is_some());
    strict_addresses::check(added, features, &mut errors);
    if errors.is_empty() {
        fit_policy(service.reborrow(), old, &mut errors);
        infer_families(service.reborrow(), configured, &mut errors);
    }
    let new = service.view().spec();
    if errors.is_empty() && !is_free {
        errors.refuse_if(
            new.ip_family_policy() == "RequireDualStack" && configured.len() < 2,
            new.ip_family_policy(),
            "this cluster is not configured for dual-stack services",
        );
        new.ip_families().iter().for_each(|family| {
            errors.refuse_if(
                !configured.contains(&family.get()),
                family,
                "not configured on this cluster",
            )
        });
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    let wanted = if new.ip_family_policy() == "SingleStack" {
        1
    } else {
        2
    };
    for family in configured
        .iter()
        .chain(["IPv4", "IPv6"].iter().filter(|_| is_free))
    {
        let families = service.view().spec().ip_families();
        if families.len() < wanted && !families.contains(family) {
            service.spec().ip_families().push(*family);
        }
    }
    Ok(())
}

/// Only the policy decides whether a Service loses its second family.
fn fit_policy(mut service: ServiceMut<'_>, old: ServiceSpec<'_>, errors: &mut FieldErrors) {
    let is_single = service.view().spec().ip_family_policy() == "SingleStack";
    for field in ["clusterIPs", "ipFamilies"] {
        if is_single
            && old.tree()[field].items().len() > 1
            && service.tree()["spec"][field] == old.tree()[field]
        {
            service.spec().tree_mut().at(field).items_mut().truncate(1);
        }
        let (new, before) = (service.view().spec(), old.tree()[field].items().len());
        let count = new.tree()[field].items().len();
        errors.refuse_if(
            is_single && count > 1,
            new.ip_family_policy(),
            "must be 'RequireDualStack' or 'PreferDualStack' for two addresses or families",
        );
        errors.refuse_if(
            !is_single && (1..before).contains(&count),
            new.ip_family_policy(),
            "must be 'SingleStack' to release the secondary address and family",
        );
    }
}

fn infer_families(mut service: ServiceMut<'_>, configured: &[&str], errors: &mut FieldErrors) {
    let sent = service.tree().clone();
    let spec = pintle_api::core_v1::Service::new(&sent).spec();
    for address in spec.cluster_ips().iter().skip(spec.ip_families().len()) {
        let Some(family) = ip::parse(&address).map(family_of) else {
            continue;
        };
        errors.refuse_if(
            !configured.contains(&family),
            address,
            "this family is not configured on this cluster",
        );
        service.spec().ip_families().push(family);
    }
}
