//! Endpoints.

use pintle_api::core_v1::{EndpointAddress, EndpointSubset, Endpoints};
use pintle_resource::checks::PORTS;

use crate::checks::{PROTOCOLS, routable_ip, warn_of_ip};
use crate::prelude::*;

pub(super) fn row() -> Row {
    Kind::<Endpoints>::namespaced("endpoints")
        .validate_with(crate::strict_addresses::endpoints)
        .short_names(&["ep"])
        .stored_under("services/endpoints")
        .creates_on_update()
        .defaults(|mut endpoints| {
            for mut subset in endpoints.subsets().each() {
                subset
                    .ports()
                    .each()
                    .for_each(|mut port| port.protocol().default_if_zero("TCP"));
            }
        })
        .validate(|endpoints, errors| {
            endpoints
                .subsets()
                .iter()
                .for_each(|subset| validate_subset(subset, errors))
        })
        .warn(|endpoints, warnings| {
            endpoints
                .subsets()
                .iter()
                .flat_map(addresses)
                .for_each(|address| warn_of_ip(address.ip(), warnings))
        })
        .column("Endpoints", summary)
        .age()
        .row()
}

fn addresses(subset: EndpointSubset<'_>) -> impl Iterator<Item = EndpointAddress<'_>> {
    subset
        .addresses()
        .iter()
        .chain(subset.not_ready_addresses())
}

fn validate_subset(subset: EndpointSubset<'_>, errors: &mut FieldErrors) {
    if addresses(subset).next().is_none() {
        errors.required(subset, "must specify `addresses` or `notReadyAddresses`");
    }
    for address in addresses(subset) {
        errors.check(address.ip(), routable_ip);
        errors.check_filled(address.hostname(), names::dns_label);
        errors.check_optional(address.node_name(), names::dns_subdomain);
    }
    for port in subset.ports() {
        if subset.ports().len() > 1 {
            errors.require(port.name());
        }
        errors.check_filled(port.name(), names::dns_label);
        errors.within(port.port(), PORTS);
        errors.required_one_of(port.protocol(), PROTOCOLS);
        errors.check_optional(port.app_protocol(), names::qualified_name);
    }
}

fn summary(endpoints: Endpoints<'_>) -> Value {
    const SHOWN: usize = 3;
    let targets = endpoints.subsets().iter().flat_map(|subset| {
        let ports = subset
            .ports()
            .iter()
            .map(|port| Some(port.port().get()))
            .chain(subset.ports().is_empty().then_some(None));
        ports.flat_map(move |port| {
            subset
                .addresses()
                .iter()
                .map(move |address| (address.ip(), port))
        })
    });
    let targets = targets.map(|(ip, port)| {
        std::fmt::from_fn(move |out| match port {
            Some(port) if ip.contains(':') => write!(out, "[{ip}]:{port}"),
            Some(port) => write!(out, "{ip}:{port}"),
            None => write!(out, "{ip}"),
        })
    });
    // Every port goes with every address, so there can be far too many pairs to count one by one.
    let pairs = |subset: EndpointSubset<'_>| subset.ports().len().max(1) * subset.addresses().len();
    let total: usize = endpoints.subsets().iter().map(pairs).sum();
    if endpoints.subsets().is_empty() {
        "<none>".into()
    } else {
        cells::and_more(
            cells::join(targets.take(SHOWN), ","),
            total.saturating_sub(SHOWN),
        )
        .into()
    }
}
