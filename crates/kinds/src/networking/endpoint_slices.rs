//! EndpointSlices.

use pintle_api::discovery_v1::*;
use pintle_resource::meta::validate_labels;
use pintle_value::ip;

use super::addresses::canonical_ip;
use crate::checks::{PROTOCOLS, routable_ip, warn_of_ip};
use crate::prelude::*;

const MAX_HINTS: usize = 8;

pub(super) fn row() -> Row {
    Kind::<EndpointSlice>::namespaced("endpointslices")
        .validate_with(crate::strict_addresses::endpoint_slice)
        .defaults(|mut slice| {
            for mut port in slice.ports().each() {
                port.name().default_to("");
                port.protocol().default_to("TCP");
            }
        })
        .prepare(|mut slice, old, _| {
            // Only the retired v1beta1 could write this field. It stays until the endpoints change.
            if old.is_none_or(|old| old.endpoints() != slice.view().endpoints()) {
                slice
                    .endpoints()
                    .each()
                    .for_each(|mut endpoint| endpoint.deprecated_topology().clear());
            }
        })
        .generation_of(&["addressType", "endpoints", "ports", "metadata.labels"])
        .validate(validate)
        .validate_update(|new, old, errors| {
            errors.immutable(new.address_type(), old.address_type())
        })
        .warn_with(|slice, old, _, warnings| {
            if slice.address_type() == "FQDN" {
                let warning = "spec.addressType: FQDN endpoints are deprecated";
                return warnings.extend(old.is_none().then(|| warning.to_owned()));
            }
            slice
                .endpoints()
                .iter()
                .flat_map(Endpoint::addresses)
                .for_each(|address| warn_of_ip(address, warnings));
        })
        .column("AddressType", |slice| slice.address_type().into())
        .column("Ports", |slice| {
            let text = |port: EndpointPort<'_>| {
                port.port().opt().map_or_else(
                    || port.name().opt().unwrap_or("*").to_owned(),
                    |number| number.to_string(),
                )
            };
            cells::or(
                cells::first_few(slice.ports().iter().map(text), 3, ","),
                "<unset>",
            )
        })
        .column("Endpoints", |slice| {
            cells::or(
                cells::first_few(
                    slice.endpoints().iter().flat_map(Endpoint::addresses),
                    3,
                    ",",
                ),
                "<unset>",
            )
        })
        .age()
        .row()
}

fn validate(slice: EndpointSlice<'_>, errors: &mut FieldErrors) {
    errors.required_one_of(slice.address_type(), &["FQDN", "IPv4", "IPv6"]);
    if errors.max_items(slice.endpoints(), 1000) {
        slice
            .endpoints()
            .iter()
            .for_each(|endpoint| validate_endpoint(endpoint, &slice.address_type(), errors));
    }
    if errors.max_items(slice.ports(), 20_000) {
        errors.unique(slice.ports().iter().map(EndpointPort::name));
        for port in slice.ports() {
            errors.check_filled(port.name(), names::dns_label);
            errors.one_of(port.protocol(), PROTOCOLS);
            errors.check_optional(port.app_protocol(), names::qualified_name);
        }
    }
}

fn validate_endpoint(endpoint: Endpoint<'_>, address_type: &str, errors: &mut FieldErrors) {
    let addresses = endpoint.addresses();
    errors.require(addresses);
    errors.max_items(addresses, 100);
    for address in addresses {
        match (address_type, ip::parse(&address)) {
            ("FQDN", _) => errors.check_required(address, names::fully_qualified_domain),
            ("IPv6", _) if canonical_ip(&address).is_err() => errors.check(address, canonical_ip),
            ("IPv4" | "IPv6", Some(parsed)) if parsed.is_ipv6() != (address_type == "IPv6") => {
                errors.invalid(
                    addresses,
                    address,
                    format_args!("must be an {address_type} address"),
                )
            }
            ("IPv4" | "IPv6", _) => errors.check(address, routable_ip),
            _ => {}
        }
    }
    errors.check_optional(endpoint.node_name(), names::dns_subdomain);
    errors.check_optional(endpoint.hostname(), names::dns_label);
    validate_labels(endpoint.deprecated_topology(), errors);
    let (zones, nodes) = (endpoint.hints().for_zones(), endpoint.hints().for_nodes());
    if errors.max_items(zones, MAX_HINTS) {
        errors.unique(zones.iter().map(ForZone::name));
        zones
            .iter()
            .for_each(|zone| errors.check(zone.name(), names::label_value));
    }
    if errors.max_items(nodes, MAX_HINTS) {
        errors.unique(nodes.iter().map(ForNode::name));
        nodes
            .iter()
            .for_each(|node| errors.check(node.name(), names::dns_subdomain));
    }
}
