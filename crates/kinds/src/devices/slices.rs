//! ResourceSlices.

use super::*;
use crate::checks::count;
use crate::selectors::validate_node_selector;

pub(super) fn row() -> Row {
    shared(Kind::<ResourceSlice>::cluster("resourceslices"))
        .prepare(|mut slice, _, _| {
            // This belongs to DRAConsumableCapacity, and is inside a map, where a gate's path cannot lead.
            for mut device in slice.spec().devices().each() {
                device
                    .capacity()
                    .each()
                    .for_each(|(_, mut capacity)| capacity.request_policy().clear());
            }
        })
        .generation()
        .validate(|slice, errors| validate(slice.spec(), errors))
        .validate_update(|new, old, errors| {
            errors.immutable(new.spec().driver(), old.spec().driver());
            errors.immutable(new.spec().node_name(), old.spec().node_name());
            errors.immutable(new.spec().pool().name(), old.spec().pool().name());
        })
        .refuses_namespace_selector()
        .selectable("spec.nodeName", |slice| {
            slice.spec().node_name().get().into()
        })
        .selectable("spec.driver", |slice| slice.spec().driver().get().into())
        .column("Node", |slice| slice.spec().node_name().get().into())
        .column("Driver", |slice| slice.spec().driver().into())
        .column("Pool", |slice| slice.spec().pool().name().into())
        .age()
        .row()
}

fn validate(spec: ResourceSliceSpec<'_>, errors: &mut FieldErrors) {
    const ONE: &str = "exactly one of `nodeName`, `nodeSelector` and `allNodes` is required";
    validate_driver_name(spec.driver(), errors);
    validate_pool_name(spec.pool().name(), errors);
    errors.non_negative([spec.pool().generation()]);
    errors.within(spec.pool().resource_slice_count(), 1..=i64::MAX);
    errors.check_optional(spec.node_name(), names::dns_subdomain);
    errors.refuse_if(
        spec.all_nodes().opt() == Some(false),
        spec.all_nodes(),
        "must be either unset or set to true",
    );
    if let Some(selector) = spec.node_selector().present() {
        validate_node_selector(selector, errors);
        errors.refuse_if(
            selector.node_selector_terms().len() != 1,
            selector.node_selector_terms(),
            "must have exactly one node selector term",
        );
    }
    match count([
        !spec.node_name().is_empty(),
        spec.node_selector().is_set(),
        spec.all_nodes().get(),
    ]) {
        0 => errors.required(spec, ONE),
        1 => {}
        _ => errors.invalid(spec, Value::Null, ONE),
    }
    errors.unique(spec.devices().iter().map(Device::name));
    bounded(spec.devices(), 128, errors).for_each(|device| validate_device(device, errors));
}

fn validate_device(device: Device<'_>, errors: &mut FieldErrors) {
    errors.check(device.name(), names::dns_label);
    device
        .capacity()
        .iter()
        .for_each(|(name, capacity)| validate_attribute_name(capacity, name, errors));
    for (name, attribute) in device.attributes().iter() {
        validate_attribute_name(attribute, name, errors);
        errors.max_length(attribute.string(), 64);
        errors.max_length(attribute.version(), 64);
        errors.check_optional(attribute.version(), semantic_version);
        match attribute.tree().fields().len() {
            0 => errors.required(attribute, "exactly one value must be specified"),
            values => {
                errors.refuse_if(values > 1, attribute, "exactly one value must be specified")
            }
        }
    }
    let total = device.attributes().len() + device.capacity().len();
    if total > MAX_ITEMS {
        errors.invalid(
            device,
            total,
            "the total number of attributes and capacities must not exceed 32",
        );
    }
}

fn semantic_version(text: &str) -> Verdict {
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let is_number =
        |part: &str| !part.is_empty() && is_digits(part) && (part == "0" || !part.starts_with('0'));
    let is_word = |part: &str| {
        !part.is_empty()
            && part
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let (text, build) = text.split_once('+').unwrap_or((text, "0"));
    let (core, prerelease) = text.split_once('-').unwrap_or((text, "0"));
    let is_valid = core.split('.').count() == 3
        && core.split('.').all(is_number)
        && prerelease
            .split('.')
            .all(|part| is_number(part) || is_word(part) && !is_digits(part))
        && build.split('.').all(is_word);
    is_valid
        .then_some(())
        .ok_or("must be a version as semver.org 2.0.0 defines it")
}
