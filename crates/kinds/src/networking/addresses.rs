//! IPAddresses and ServiceCIDRs, the records of cluster IP allocation.

use pintle_api::networking_v1::{IPAddress, ServiceCIDR};
use pintle_value::ip;
use pintle_value::names::Verdict;

use crate::checks::one_of_each_family;
use crate::prelude::*;

pub(super) fn canonical_ip(text: &str) -> Verdict {
    (ip::parse_strict(text)?.to_string() == text)
        .then_some(())
        .ok_or("must be an IP address in canonical form")
}

fn canonical_cidr(text: &str) -> Verdict {
    (ip::parse_cidr_strict(text)?.trunc().to_string() == text)
        .then_some(())
        .ok_or("must be in canonical form, without bits set past the prefix")
}

pub(super) fn ip_addresses() -> Row {
    Kind::<IPAddress>::cluster("ipaddresses")
        .short_names(&["ip"])
        .named(canonical_ip)
        .validate(|address, errors| {
            let Some(parent) = errors.require_set(address.spec().parent_ref()) else {
                return;
            };
            errors.check_filled(parent.group(), names::dns_subdomain);
            errors.check_required(parent.resource(), names::path_segment);
            errors.check_required(parent.name(), names::path_segment);
            errors.check_filled(parent.namespace(), names::path_segment);
        })
        .validate_update(|new, old, errors| {
            errors.immutable(new.spec().parent_ref(), old.spec().parent_ref())
        })
        .column("ParentRef", |address| {
            let parent = address.spec().parent_ref();
            let resource = cells::join(
                parent
                    .resource()
                    .opt()
                    .into_iter()
                    .chain(parent.group().opt()),
                ".",
            )
            .to_lowercase();
            cells::join(
                [resource.as_str()]
                    .into_iter()
                    .chain(parent.namespace().opt())
                    .chain(parent.name().opt()),
                "/",
            )
            .into()
        })
        .row()
}

pub(super) fn service_cidrs() -> Row {
    Kind::<ServiceCIDR>::cluster("servicecidrs")
        .validate_create(validate_ranges)
        .validate_update(|new, old, errors| {
            let (ranges, old_ranges) = (new.spec().cidrs(), old.spec().cidrs());
            // A single-stack range may gain the other family.
            if ranges.len() == old_ranges.len() || (old_ranges.len(), ranges.len()) == (1, 2) {
                ranges
                    .iter()
                    .zip(old_ranges)
                    .for_each(|(new, old)| errors.immutable(new, old));
                if ranges.len() != old_ranges.len() {
                    validate_ranges(new, errors);
                }
            } else {
                errors.immutable(ranges, old_ranges);
            }
        })
        .guards_status_with(Gate::ServiceCIDRStatusFieldWiping)
        .never_manages(&["status@ServiceCIDRStatusFieldWiping"])
        .subresource("status")
        .keeps(&["spec", "metadata"])
        .never_manages(&["spec", "metadata@36.."])
        .column("CIDRs", |range| {
            cells::join(range.spec().cidrs().texts(), ",").into()
        })
        .age()
        .row()
}

fn validate_ranges(object: ServiceCIDR<'_>, errors: &mut FieldErrors) {
    let ranges = object.spec().cidrs();
    errors.require(ranges);
    errors.check_each(ranges, canonical_cidr);
    errors.refuse_if(
        !one_of_each_family(ranges.texts().filter(|range| canonical_cidr(range).is_ok())),
        ranges,
        "may specify no more than one CIDR for each IP family",
    );
}
