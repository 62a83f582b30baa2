//! Addresses that older releases take and other software may read differently: with leading zeros,
//! mapped from IPv4, or with bits set past a prefix. Each function is for one kind.

use pintle_api::core_v1::{Endpoints, Node, Pod, PodSpec, Service};
use pintle_api::discovery_v1::EndpointSlice;
use pintle_api::networking_v1::{Ingress, NetworkPolicy};
use pintle_value::ip;

use crate::prelude::*;

/// An address that is not even leniently one is another rule's fault.
pub(crate) fn check<'a>(
    addresses: impl IntoIterator<Item = (Path, &'a str)>,
    features: Features,
    errors: &mut FieldErrors,
) {
    if !features.has(Gate::StrictIPCIDRValidation) {
        return;
    }
    for (path, text) in addresses {
        let verdict = match ip::parse_cidr(text) {
            Some(range) if range != range.trunc() => {
                Err("must not have bits set beyond the prefix length")
            }
            Some(_) => ip::parse_cidr_strict(text).map(drop),
            None if ip::parse(text).is_some() => ip::parse_strict(text).map(drop),
            None => Ok(()),
        };
        if let Err(rule) = verdict {
            errors.invalid(path, text, rule);
        }
    }
}

pub(crate) fn placed(text: Text<'_>) -> (Path, &str) {
    (text.field_path(), text.get())
}

pub(crate) fn pod_spec(spec: PodSpec<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let aliases = spec.host_aliases().iter().map(|alias| alias.ip());
    check(
        aliases.chain(spec.dns_config().nameservers()).map(placed),
        settings.features,
        errors,
    );
}

pub(crate) fn pod_status(pod: Pod<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let addresses = pod
        .status()
        .pod_ips()
        .iter()
        .chain(pod.status().host_ips().iter().map(View::cast));
    check(
        addresses.map(|address| (address.field_path(), address.ip().get())),
        settings.features,
        errors,
    );
}

pub(crate) fn node(node: Node<'_>, settings: &Settings, errors: &mut FieldErrors) {
    check(
        node.spec().pod_cidrs().iter().map(placed),
        settings.features,
        errors,
    );
}

pub(crate) fn service(service: Service<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let spec = service.spec();
    check(
        spec.cluster_ips()
            .iter()
            .chain(spec.external_ips())
            .map(placed),
        settings.features,
        errors,
    );
    let ranges = spec.load_balancer_source_ranges().texts().enumerate();
    check(
        ranges.map(|(position, range)| {
            (
                spec.field_path()
                    .child("LoadBalancerSourceRanges")
                    .index(position),
                range.trim(),
            )
        }),
        settings.features,
        errors,
    );
    let annotation = service
        .metadata()
        .annotations()
        .at("service.beta.kubernetes.io/load-balancer-source-ranges");
    if spec.load_balancer_source_ranges().is_empty() && annotation.is_set() {
        check(
            annotation
                .get()
                .split(',')
                .map(|range| (annotation.field_path(), range.trim())),
            settings.features,
            errors,
        );
    }
}

pub(crate) fn service_status(service: Service<'_>, settings: &Settings, errors: &mut FieldErrors) {
    check(
        service
            .status()
            .load_balancer()
            .ingress()
            .iter()
            .map(|ingress| placed(ingress.ip())),
        settings.features,
        errors,
    );
}

pub(crate) fn ingress_status(ingress: Ingress<'_>, settings: &Settings, errors: &mut FieldErrors) {
    service_status(ingress.cast(), settings, errors);
}

pub(crate) fn endpoints(endpoints: Endpoints<'_>, settings: &Settings, errors: &mut FieldErrors) {
    let addresses = endpoints.subsets().iter().flat_map(|subset| {
        subset
            .addresses()
            .iter()
            .chain(subset.not_ready_addresses())
    });
    check(
        addresses.map(|address| placed(address.ip())),
        settings.features,
        errors,
    );
}

pub(crate) fn endpoint_slice(
    slice: EndpointSlice<'_>,
    settings: &Settings,
    errors: &mut FieldErrors,
) {
    let endpoints = slice
        .endpoints()
        .iter()
        .filter(|_| slice.address_type() != "FQDN");
    check(
        endpoints
            .flat_map(|endpoint| endpoint.addresses())
            .map(placed),
        settings.features,
        errors,
    );
}

pub(crate) fn network_policy(
    policy: NetworkPolicy<'_>,
    settings: &Settings,
    errors: &mut FieldErrors,
) {
    let peers = policy
        .spec()
        .ingress()
        .iter()
        .flat_map(|rule| rule.from())
        .chain(policy.spec().egress().iter().flat_map(|rule| rule.to()));
    let blocks = peers.filter_map(|peer| peer.ip_block().present());
    check(
        blocks
            .flat_map(|block| block.except().iter().chain([block.cidr()]))
            .map(placed),
        settings.features,
        errors,
    );
}
