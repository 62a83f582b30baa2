//! ResourceSlices.

use pintle_api::resource_v1::*;

use super::capacity::{validate_counters, validate_policy};
use super::shared::*;
use super::taints::{default_taint, validate_taints};
use crate::checks::count;
use crate::checks::validate_driver_name;
use crate::formats::semver::semantic_version;
use crate::prelude::*;
use crate::selectors::validate_node_selector;

pub(super) fn row() -> Row {
    device_kind(Kind::<ResourceSlice>::cluster("resourceslices"))
        .defaults(|mut slice| {
            slice
                .spec()
                .devices()
                .each()
                .for_each(|mut device| device.taints().each().for_each(default_taint))
        })
        .generation()
        .validate(|slice, errors| validate(slice.spec(), errors))
        .validate_update(|new, old, errors| {
            errors.immutable(new.spec().driver(), old.spec().driver());
            errors.immutable(new.spec().node_name(), old.spec().node_name());
            errors.immutable(new.spec().pool().name(), old.spec().pool().name());
        })
        .warn_with(|slice, _, features, warnings| {
            let driver = slice.spec().driver();
            if features.has(Gate::DriverCaseWarning) && driver.contains(char::is_uppercase) {
                warnings.push(format!("spec.driver: driver names should be lowercase; {driver:?} contains uppercase characters"));
            }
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
    validate_driver_name(spec.driver(), errors);
    validate_pool_name(spec.pool().name(), errors);
    errors.non_negative([spec.pool().generation()]);
    errors.within(spec.pool().resource_slice_count(), 1..=i64::MAX);

    if let Some(selector) = spec.node_selector().present() {
        errors.refuse_if(
            selector.node_selector_terms().len() != 1,
            selector.node_selector_terms(),
            "must have exactly one node selector term",
        );
    }
    validate_nodes(spec.cast(), spec.per_device_node_selection(), errors);
    errors.refuse_if(
        spec.shared_counters().is_set() && spec.devices().is_set(),
        spec,
        "only one of `sharedCounters` or `devices` is allowed",
    );
    errors.unique(spec.shared_counters().iter().map(CounterSet::name));
    bounded(spec.shared_counters(), 8, errors)
        .for_each(|set| validate_counters(set.name(), set.counters(), errors));
    errors.unique(spec.devices().iter().map(Device::name));
    let is_advanced = spec
        .devices()
        .iter()
        .any(|device| device.taints().is_set() || device.consumes_counters().is_set());
    for device in bounded(spec.devices(), if is_advanced { 64 } else { 128 }, errors) {
        validate_device(device, errors);
        if spec.per_device_node_selection().get() {
            validate_nodes(device, View::absent(), errors);
        } else if device.node_name().is_set()
            || device.node_selector().is_set()
            || device.all_nodes().is_set()
        {
            errors.invalid(
                device,
                Value::Null,
                "a device may select nodes only if `perDeviceNodeSelection` is true",
            );
        }
    }
}

/// Where the devices are. A slice's spec has the same fields as a device, and can leave it to each.
fn validate_nodes(holder: Device<'_>, per_device: pintle_api::Flag<'_>, errors: &mut FieldErrors) {
    const ONE: &str = "exactly one of `nodeName`, `nodeSelector`, `allNodes` and `perDeviceNodeSelection` is required";
    errors.check_optional(holder.node_name(), names::dns_subdomain);
    for flag in [holder.all_nodes(), per_device] {
        errors.refuse_if(
            flag.opt() == Some(false),
            flag,
            "must be either unset or set to true",
        );
    }
    if let Some(selector) = holder.node_selector().present() {
        validate_node_selector(selector, errors);
    }
    match count([
        !holder.node_name().is_empty(),
        holder.node_selector().is_set(),
        holder.all_nodes().get(),
        per_device.get(),
    ]) {
        0 => errors.required(holder, ONE),
        1 => {}
        _ => errors.invalid(holder, Value::Null, ONE),
    }
}

fn validate_device(device: Device<'_>, errors: &mut FieldErrors) {
    errors.check(device.name(), names::dns_label);
    for (name, capacity) in device.capacity().iter() {
        validate_attribute_name(capacity, name, errors);
        validate_policy(capacity, device.allow_multiple_allocations().get(), errors);
    }
    validate_taints(device.taints(), errors);
    validate_binding(
        device.binding_conditions(),
        device.binding_failure_conditions(),
        errors,
    );
    errors.unique(
        device
            .consumes_counters()
            .iter()
            .map(DeviceCounterConsumption::counter_set),
    );
    bounded(device.consumes_counters(), 2, errors)
        .for_each(|taken| validate_counters(taken.counter_set(), taken.counters(), errors));
    for (name, attribute) in device.attributes().iter() {
        validate_attribute_name(attribute, name, errors);
        errors.max_length(attribute.string(), 64);
        errors.max_length(attribute.version(), 64);
        errors.check_optional(attribute.version(), semantic_version);
        match attribute.tree().fields().len() {
            0 => errors.required(attribute, ONE_VALUE),
            values => errors.refuse_if(values > 1, attribute, ONE_VALUE),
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
