//! The status of a ResourceClaim.

use std::collections::BTreeSet;

use pintle_resource::meta::validate_conditions;
use pintle_value::ip;

use pintle_api::resource_v1::*;

use super::shared::*;
use crate::checks::validate_driver_name;
use crate::prelude::*;
use crate::selectors::validate_node_selector;

/// A result and a device's status name a device by the same three fields.
fn device_id<'a>(device: impl View<'a>) -> [&'a str; 4] {
    let device = device.cast::<AllocatedDeviceStatus<'a>>();
    [
        device.driver(),
        device.pool(),
        device.device(),
        device.share_id(),
    ]
    .map(Text::get)
}

fn allocated(claim: ResourceClaim<'_>) -> BTreeSet<[&str; 4]> {
    claim
        .status()
        .allocation()
        .devices()
        .results()
        .iter()
        .map(device_id)
        .collect()
}

/// A scheduler that deallocates need not know what drivers have reported.
pub(super) fn drop_deallocated_devices(
    mut claim: ResourceClaimMut<'_>,
    old: Option<ResourceClaim<'_>>,
    _: &Circumstances<'_>,
) {
    let sent = claim.tree().clone();
    let before = old.map(allocated).unwrap_or_default();
    let after = allocated(ResourceClaim::new(&sent));
    claim.status().devices().retain(|device| {
        !before.contains(&device_id(device)) || after.contains(&device_id(device))
    });
}

pub(super) fn validate(
    claim: ResourceClaim<'_>,
    stored: ResourceClaim<'_>,
    errors: &mut FieldErrors,
) {
    let (status, old) = (claim.status(), stored.status());
    let consumers = status.reserved_for();
    for consumer in bounded(consumers, 256, errors) {
        [consumer.resource(), consumer.name(), consumer.uid()]
            .into_iter()
            .for_each(|field| _ = errors.require(field));
    }
    repeats(consumers, |consumer| consumer.uid().get())
        .for_each(|consumer| errors.duplicate(consumer.uid(), consumer.uid()));
    if !status.allocation().is_set() {
        errors.forbid(
            consumers,
            "may not be specified when `allocation` is not set",
        );
    } else if old.allocation().is_set() {
        errors.immutable(status.allocation(), old.allocation());
    } else {
        validate_allocation(status.allocation(), claim.spec().devices(), errors);
    }
    if claim.tree().is_terminating()
        && !consumers
            .iter()
            .take(256)
            .all(|consumer| old.reserved_for().iter().any(|known| known == consumer))
    {
        errors.forbidden(
            consumers,
            "new entries may not be added while the claim is being deleted",
        );
    }
    let allocated = allocated(claim);
    for device in status.devices() {
        errors.refuse_if(
            !allocated.contains(&device_id(device)),
            device,
            "must be an allocated device in the claim",
        );
        validate_device_status(device, errors);
    }
    repeats(status.devices(), |device| device_id(*device)).for_each(|device| {
        errors.duplicate(
            device.field_path().child("deviceID"),
            device_id(device).join("/").trim_end_matches('/'),
        )
    });
}

fn validate_device_id(device: AllocatedDeviceStatus<'_>, errors: &mut FieldErrors) {
    validate_driver_name(device.driver(), errors);
    validate_pool_name(device.pool(), errors);
    errors.check(device.device(), names::dns_label);
    errors.check_optional(device.share_id(), |id| {
        let is_uuid = pintle_cel::formats::is_uuid(id, None)
            && id.len() == 36
            && !id.contains(char::is_uppercase);
        is_uuid
            .then_some(())
            .ok_or("must be a lowercase UUID in 8-4-4-4-12 format")
    });
}

fn validate_allocation(
    allocation: AllocationResult<'_>,
    devices: DeviceClaim<'_>,
    errors: &mut FieldErrors,
) {
    for result in bounded(allocation.devices().results(), MAX_ITEMS, errors) {
        validate_request_name(result.request(), devices, errors);
        validate_device_id(result.cast(), errors);
        validate_binding(
            result.binding_conditions(),
            result.binding_failure_conditions(),
            errors,
        );
    }
    for config in bounded(allocation.devices().config(), 2 * MAX_ITEMS, errors) {
        errors.required_one_of(config.source(), &["FromClaim", "FromClass"]);
        validate_request_names(config.requests(), devices, errors);
        validate_config(config.cast(), errors);
    }
    if let Some(selector) = allocation.node_selector().present() {
        validate_node_selector(selector, errors);
    }
}

fn validate_device_status(device: AllocatedDeviceStatus<'_>, errors: &mut FieldErrors) {
    validate_device_id(device, errors);
    errors.max_items(device.conditions(), 8);
    validate_conditions(device.conditions(), errors);
    validate_json_object(device.data(), errors);
    let network = device.network_data();
    errors.max_length(network.interface_name(), 256);
    errors.max_length(network.hardware_address(), 128);
    errors.unique(network.ips());
    for address in bounded(network.ips(), 16, errors) {
        errors.check(address, |text| {
            (ip::parse_cidr_strict(text)?.to_string() == text)
                .then_some(())
                .ok_or("must be in canonical form")
        });
    }
}
