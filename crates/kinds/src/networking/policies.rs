//! NetworkPolicies.

use pintle_api::Slot;
use pintle_api::networking_v1::*;
use pintle_resource::checks::PORTS;
use pintle_value::ip;

use crate::checks::{PROTOCOLS, warn_of_cidr};
use crate::prelude::*;
use crate::selectors::validate_selector;
use crate::workloads::selector_cell;

pub(super) fn row() -> Row {
    Kind::<NetworkPolicy>::namespaced("networkpolicies")
        .validate_with(crate::strict_addresses::network_policy)
        .short_names(&["netpol"])
        .defaults(default)
        .generation()
        .validate(|policy, errors| validate(policy.spec(), errors))
        .warn(|policy, warnings| {
            for block in peers(policy.spec()).map(NetworkPolicyPeer::ip_block) {
                block
                    .except()
                    .iter()
                    .chain([block.cidr()])
                    .for_each(|range| warn_of_cidr(range, warnings));
            }
        })
        .column("Pod-Selector", |policy| {
            selector_cell(policy.spec().pod_selector())
        })
        .age()
        .row()
}

fn default(mut policy: NetworkPolicyMut<'_>) {
    fn default_ports(ports: Slot<'_, List<'static, NetworkPolicyPort<'static>>>) {
        ports
            .each()
            .for_each(|mut port| port.protocol().default_to("TCP"));
    }
    let mut spec = policy.spec();
    let types = if spec.view().egress().is_empty() {
        value!(["Ingress"])
    } else {
        value!(["Ingress", "Egress"])
    };
    spec.policy_types().default_if_zero(types);
    spec.ingress()
        .each()
        .for_each(|mut rule| default_ports(rule.ports()));
    spec.egress()
        .each()
        .for_each(|mut rule| default_ports(rule.ports()));
}

fn peers(spec: NetworkPolicySpec<'_>) -> impl Iterator<Item = NetworkPolicyPeer<'_>> {
    spec.ingress()
        .iter()
        .flat_map(|rule| rule.from())
        .chain(spec.egress().iter().flat_map(|rule| rule.to()))
}

fn validate(spec: NetworkPolicySpec<'_>, errors: &mut FieldErrors) {
    validate_selector(spec.pod_selector(), errors);
    peers(spec).for_each(|peer| validate_peer(peer, errors));
    spec.ingress()
        .iter()
        .flat_map(|rule| rule.ports())
        .chain(spec.egress().iter().flat_map(|rule| rule.ports()))
        .for_each(|port| validate_port(port, errors));
    errors.refuse_if(
        spec.policy_types().len() > 2,
        spec.policy_types(),
        "may not specify more than two policyTypes",
    );
    spec.policy_types()
        .iter()
        .for_each(|kind| errors.one_of(kind, &["Ingress", "Egress"]));
}

fn validate_port(port: NetworkPolicyPort<'_>, errors: &mut FieldErrors) {
    errors.one_of(port.protocol(), PROTOCOLS);
    if port.port().is_set() {
        errors.port_number_or_name(port.port());
    }
    if let Some(end) = port.end_port().present() {
        errors.within(end, PORTS);
        errors.refuse_if(
            port.port().int().is_none_or(|start| end.get() < start),
            end,
            "needs a numeric `port`, and must be at least that",
        );
    }
}

fn validate_peer(peer: NetworkPolicyPeer<'_>, errors: &mut FieldErrors) {
    validate_selector(peer.pod_selector(), errors);
    validate_selector(peer.namespace_selector(), errors);
    let block = peer.ip_block();
    match (
        block.is_set(),
        peer.pod_selector().is_set() || peer.namespace_selector().is_set(),
    ) {
        (false, false) => return errors.required(peer, "must specify a peer"),
        (false, true) => return,
        (true, true) => errors.forbidden(peer, "may not specify both ipBlock and another peer"),
        (true, false) => {}
    }
    errors.check_required(block.cidr(), ip::check_cidr);
    let Some(whole) = ip::parse_cidr(&block.cidr()) else {
        return;
    };
    for except in block.except() {
        let is_inside = ip::parse_cidr(&except)
            .is_some_and(|part| whole.contains(&part) && part.prefix_len() > whole.prefix_len());
        errors.refuse_if(
            !is_inside,
            except,
            "must be a CIDR range that is a strict subset of `cidr`",
        );
    }
}
