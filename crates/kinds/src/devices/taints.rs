//! Taints of devices, the rules that set them, and tolerations of them.

use pintle_api::Slot;
use pintle_api::resource_v1::{DeviceTaint, DeviceToleration};
use pintle_api::resource_v1beta2::DeviceTaintRule;
use pintle_resource::meta::validate_conditions;
use pintle_value::time::Time;

use super::shared::{bounded, device_kind, validate_pool_name};
use crate::checks::validate_driver_name;
use crate::prelude::*;

const EFFECTS: &[&str] = &["NoExecute", "NoSchedule", "None"];
const MAX_TAINTS: usize = 16;

pub(super) fn rules() -> Row {
    device_kind(Kind::<DeviceTaintRule>::cluster("devicetaintrules"))
        .defaults(|mut rule| default_taint(rule.spec().taint().cast()))
        .prepare(|mut rule, old, _| {
            // Eviction counts from when the effect began.
            let taint = rule.view().spec().taint();
            if old.is_some_and(|old| {
                old.spec().taint().effect() != taint.effect().get()
                    && old.spec().taint().time_added().tree() == taint.time_added().tree()
            }) {
                rule.spec()
                    .taint()
                    .time_added()
                    .set(Time::now().to_rfc3339());
            }
        })
        .generation()
        .validate(|rule, errors| {
            let selector = rule.spec().device_selector();
            selector
                .driver()
                .present()
                .into_iter()
                .for_each(|driver| validate_driver_name(driver, errors));
            selector
                .pool()
                .present()
                .into_iter()
                .for_each(|pool| validate_pool_name(pool, errors));
            errors.check_optional(selector.device(), names::dns_label);
            validate_taint(rule.spec().taint().cast(), errors);
        })
        .status_keeping(&["spec", "metadata"])
        .validate(|rule, errors| {
            validate_conditions(rule.status().conditions(), errors);
            errors.max_items(rule.status().conditions(), 8);
        })
        .column("Key", |rule| rule.spec().taint().key().into())
        .column("Value", |rule| rule.spec().taint().value().get().into())
        .column("Effect", |rule| rule.spec().taint().effect().into())
        .column("TimeAdded", |rule| {
            cells::since(rule.spec().taint().time_added()).into()
        })
        .age()
        .row()
}

pub(super) fn default_taint(mut taint: Slot<'_, DeviceTaint<'static>>) {
    if !taint.time_added().is_set() {
        taint.time_added().set(Time::now().to_rfc3339());
    }
}

fn validate_taint(taint: DeviceTaint<'_>, errors: &mut FieldErrors) {
    errors.check(taint.key(), names::qualified_name);
    errors.check(taint.value(), names::label_value);
    errors.required_one_of(taint.effect(), EFFECTS);
}

pub(super) fn validate_taints<'a>(taints: List<'a, DeviceTaint<'a>>, errors: &mut FieldErrors) {
    bounded(taints, MAX_TAINTS, errors).for_each(|taint| validate_taint(taint, errors));
}

pub(super) fn validate_tolerations<'a>(
    tolerations: List<'a, DeviceToleration<'a>>,
    errors: &mut FieldErrors,
) {
    for toleration in tolerations {
        errors.check_filled(toleration.key(), names::qualified_name);
        errors.required_one_of(toleration.operator(), &["Equal", "Exists"]);
        match toleration.operator().get() {
            "Exists" => errors.refuse_if(
                toleration.value().is_set(),
                toleration.value(),
                "must be empty for operator `Exists`",
            ),
            "Equal" => errors.check(toleration.value(), names::label_value),
            _ => {}
        }
        errors.optional_one_of(toleration.effect(), EFFECTS);
    }
}
