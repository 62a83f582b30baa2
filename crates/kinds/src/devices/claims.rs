//! ResourceClaims and their templates.

use pintle_api::{Slot, resource_v1beta1};
use pintle_resource::meta::validate_embedded_meta;

use pintle_api::resource_v1::*;

use super::allocations;
use super::shared::*;
use crate::prelude::*;

pub(super) fn claims() -> Kind<ResourceClaim<'static>> {
    device_kind(Kind::<ResourceClaim>::namespaced("resourceclaims"))
        .defaults(|mut claim| default_spec(claim.spec(), false))
        .defaults(default_allocation)
        .validate_new_or_changed(|claim, old, features, errors| {
            // The spec cannot change, and later releases say no more than that.
            if old.is_none_or(|old| {
                old.spec() != claim.spec() && !features.has(Gate::DeclaredDeviceFaults)
            }) {
                validate_devices(claim.spec().devices(), features, errors);
            }
        })
        .validate_update(|new, old, errors| errors.immutable(new.spec(), old.spec()))
        .status_keeping(&["spec", "metadata"])
        .never_manages(&["spec", "metadata@35.."])
        .prepare(allocations::drop_deallocated_devices)
        .validate_update(allocations::validate)
        .column("State", |claim| {
            let is_deleted = claim.tree().is_terminating();
            let is_allocated = claim.status().allocation().is_set();
            let states = [
                ("deleted", is_deleted),
                ("allocated", is_allocated),
                ("reserved", claim.status().reserved_for().is_set()),
            ];
            cells::or(
                cells::join(
                    states
                        .iter()
                        .filter(|(_, holds)| *holds)
                        .map(|(state, _)| state),
                    ",",
                ),
                "pending",
            )
        })
        .age()
}

pub(super) fn templates() -> Kind<ResourceClaimTemplate<'static>> {
    device_kind(Kind::<ResourceClaimTemplate>::namespaced(
        "resourceclaimtemplates",
    ))
    .defaults(|mut template| default_spec(template.spec().spec(), false))
    .validate_with(|template, settings, errors| {
        validate_embedded_meta(template.spec().metadata(), errors);
        validate_devices(template.spec().spec().devices(), settings.features, errors);
    })
    .validate_update(|new, old, errors| errors.immutable(new.spec(), old.spec()))
    .age()
}

pub(super) fn default_in_v1beta1(mut claim: resource_v1beta1::ResourceClaimMut<'_>) {
    default_spec(claim.spec().cast(), true);
    default_allocation(claim.cast());
}

pub(super) fn default_template_in_v1beta1(
    mut template: resource_v1beta1::ResourceClaimTemplateMut<'_>,
) {
    default_spec(template.spec().spec().cast(), true);
}

/// In v1beta1 a request is flat, and is an exact one if it names a class.
fn default_spec(mut spec: ResourceClaimSpecMut<'_>, is_flat: bool) {
    fn default_count(mut request: Slot<'_, DeviceSubRequest<'static>>) {
        request.allocation_mode().default_if_zero("ExactCount");
        if request.view().allocation_mode() == "ExactCount" {
            request.count().default_if_zero(1);
        }
        request
            .tolerations()
            .each()
            .for_each(|mut toleration| toleration.operator().default_if_zero("Equal"));
    }
    for mut request in spec.devices().requests().each() {
        if is_flat
            && request
                .view()
                .cast::<DeviceSubRequest<'_>>()
                .device_class_name()
                != ""
        {
            default_count(request.cast());
        }
        request
            .exactly()
            .cast()
            .existing()
            .into_iter()
            .for_each(default_count);
        request.first_available().each().for_each(default_count);
    }
}

fn default_allocation(mut claim: ResourceClaimMut<'_>) {
    if let Some(mut allocation) = claim.status().allocation().existing() {
        for mut result in allocation.devices().results().each() {
            result
                .tolerations()
                .each()
                .for_each(|mut toleration| toleration.operator().default_if_zero("Equal"));
        }
    }
}

fn validate_devices(devices: DeviceClaim<'_>, features: Features, errors: &mut FieldErrors) {
    bounded(devices.requests(), MAX_ITEMS, errors)
        .for_each(|request| validate_request(request, errors));
    errors.unique(devices.requests().iter().map(DeviceRequest::name));
    for constraint in bounded(devices.constraints(), MAX_ITEMS, errors) {
        validate_request_names(constraint.requests(), devices, errors);
        let attribute = constraint
            .match_attribute()
            .present()
            .or(constraint.distinct_attribute().present());
        if attribute.is_none() && features.has(Gate::DRAConsumableCapacity) {
            errors.required(
                constraint,
                "exactly one of `matchAttribute` and `distinctAttribute` is required",
            );
        } else if let Some(attribute) =
            attribute.or_else(|| errors.require_set(constraint.match_attribute()))
        {
            validate_attribute_name(attribute, &attribute, errors);
            errors.refuse_if(
                !attribute.is_empty() && !attribute.contains('/'),
                attribute,
                "must include a domain",
            );
        }
    }
    for config in bounded(devices.config(), MAX_ITEMS, errors) {
        validate_request_names(config.requests(), devices, errors);
        validate_config(config.cast(), errors);
    }
}

fn validate_request(request: DeviceRequest<'_>, errors: &mut FieldErrors) {
    errors.check(request.name(), names::dns_label);
    match (
        request.exactly().present(),
        request.first_available().present(),
    ) {
        (Some(exact), None) => validate_selection(exact.cast(), errors),
        (None, Some(alternatives)) => {
            errors.unique(alternatives.iter().map(DeviceSubRequest::name));
            for alternative in bounded(alternatives, 8, errors) {
                errors.check(alternative.name(), names::dns_label);
                validate_selection(alternative, errors);
            }
        }
        (None, None) => errors.required(
            request,
            "exactly one of `exactly` or `firstAvailable` is required",
        ),
        (Some(_), Some(_)) => errors.invalid(
            request,
            Value::Null,
            "exactly one of `exactly` or `firstAvailable` is required, but both are set",
        ),
    }
}

fn validate_selection(request: DeviceSubRequest<'_>, errors: &mut FieldErrors) {
    errors.check_required(request.device_class_name(), names::dns_subdomain);
    validate_selectors(request.selectors(), errors);
    super::taints::validate_tolerations(request.tolerations(), errors);
    match request.allocation_mode().get() {
        "All" => errors.refuse_if(
            request.count().is_set(),
            request.count(),
            "must not be specified when allocationMode is 'All'",
        ),
        "ExactCount" => errors.within(request.count(), 1..=i64::MAX),
        _ => errors.one_of(request.allocation_mode(), &["All", "ExactCount"]),
    }
}
