//! HorizontalPodAutoscalers. The rules are written for v2, to which v1 is converted.

mod table;
#[cfg(test)]
mod tests;
mod v1;

use pintle_api::autoscaling_v1;
use pintle_api::autoscaling_v2::*;
use pintle_resource::meta::split_api_version;

use crate::prelude::*;
use crate::resources::container_resource_name;

/// Each type of metric, and the field that has its source.
const SOURCES: [(&str, &str); 5] = [
    ("ContainerResource", "containerResource"),
    ("External", "external"),
    ("Object", "object"),
    ("Pods", "pods"),
    ("Resource", "resource"),
];

pub(crate) fn rows() -> Vec<Row> {
    let kind = || Kind::<HorizontalPodAutoscaler>::namespaced("horizontalpodautoscalers");
    let older = autoscalers(kind().prepare(v1::drop_zero_targets))
        .served_as::<autoscaling_v1::HorizontalPodAutoscaler>(v1::default);
    vec![autoscalers(kind()).row(), older.row()]
}

fn autoscalers(
    kind: Kind<HorizontalPodAutoscaler<'static>>,
) -> Kind<HorizontalPodAutoscaler<'static>> {
    kind.short_names(&["hpa"])
        .categories(&["all"])
        .converts(v1::convert)
        .defaults(default)
        .validate_with(validate)
        .status()
        .validate(|autoscaler, errors| {
            errors.non_negative([
                autoscaler.status().current_replicas(),
                autoscaler.status().desired_replicas(),
            ])
        })
        .column("Reference", |autoscaler| {
            format!(
                "{}/{}",
                autoscaler.spec().scale_target_ref().kind(),
                autoscaler.spec().scale_target_ref().name()
            )
            .into()
        })
        .column("Targets", table::targets)
        .column("MinPods", |autoscaler| {
            autoscaler.spec().min_replicas().get().to_string().into()
        })
        .column("MaxPods", |autoscaler| {
            autoscaler.spec().max_replicas().get().into()
        })
        .column("Replicas", |autoscaler| {
            autoscaler.status().current_replicas().get().into()
        })
        .age()
}

fn cpu_metric(utilization: i64) -> Value {
    let target = value!({"type": "Utilization", "averageUtilization": utilization});
    value!({"type": "Resource", "resource": {"name": "cpu", "target": target}})
}

fn default(mut autoscaler: HorizontalPodAutoscalerMut<'_>) {
    v1::drop_annotations(autoscaler.tree_mut());
    let mut spec = autoscaler.spec();
    spec.min_replicas().default_to(1);
    spec.metrics().default_if_zero(value!([(cpu_metric(80))]));
    let Some(mut behavior) = spec.behavior().existing() else {
        return;
    };
    let doubling = value!({"type": "Percent", "value": 100, "periodSeconds": 15});
    let mut up = behavior.scale_up();
    up.stabilization_window_seconds().default_to(0);
    up.select_policy().default_to("Max");
    up.policies()
        .default_to(value!([{"type": "Pods", "value": 4, "periodSeconds": 15}, (&doubling)]));
    let mut down = behavior.scale_down();
    down.select_policy().default_to("Max");
    down.policies().default_to(value!([doubling]));
}

fn validate(
    autoscaler: HorizontalPodAutoscaler<'_>,
    settings: &Settings,
    errors: &mut FieldErrors,
) {
    let spec = autoscaler.spec();
    let (min, max) = (spec.min_replicas(), spec.max_replicas());
    errors.optional_within(
        min,
        i64::from(!settings.features.has(Gate::HPAScaleToZero))..=i64::MAX,
    );
    errors.within(max, min.get().max(1)..=i64::MAX);
    if max.get() == 0 && settings.features.has(Gate::DeclaredFaults) {
        errors.required(max, "must be set and greater than 0");
    }
    let target = spec.scale_target_ref();
    validate_reference(target, errors);
    let has_group =
        split_api_version(&target.api_version()).is_some_and(|(group, _)| !group.is_empty());
    let needs_group = settings.features.has(Gate::StrictIgnoredFields)
        && target.kind() != "ReplicationController";
    errors.refuse_if(
        needs_group && !has_group,
        target.api_version(),
        "must specify an API group",
    );
    spec.metrics()
        .iter()
        .for_each(|metric| validate_metric(metric, errors));
    if min.opt() == Some(0)
        && !spec
            .metrics()
            .iter()
            .any(|metric| matches!(metric.r#type().get(), "Object" | "External"))
    {
        errors.forbidden(
            spec.metrics(),
            "must specify at least one Object or External metric to support scaling to zero \
             replicas",
        );
    }
    for rules in [spec.behavior().scale_up(), spec.behavior().scale_down()]
        .into_iter()
        .filter_map(View::present)
    {
        errors.within(rules.stabilization_window_seconds(), 0..=3600);
        errors.optional_one_of(rules.select_policy(), &["Disabled", "Max", "Min"]);
        errors.non_negative_amount(rules.tolerance());
        errors.require(rules.policies());
        for policy in rules.policies() {
            errors.one_of(policy.r#type(), &["Percent", "Pods"]);
            errors.within(policy.value(), 1..=i64::MAX);
            errors.within(policy.period_seconds(), 1..=1800);
        }
    }
}

fn validate_reference(reference: CrossVersionObjectReference<'_>, errors: &mut FieldErrors) {
    errors.check_required(reference.kind(), names::path_segment);
    errors.check_required(reference.name(), names::path_segment);
    errors.refuse_if(
        split_api_version(&reference.api_version()).is_none(),
        reference.api_version(),
        "must be a version, or a group and a version",
    );
}

fn validate_metric(metric: MetricSpec<'_>, errors: &mut FieldErrors) {
    errors.require(metric.r#type());
    errors.one_of(metric.r#type(), &SOURCES.map(|(name, _)| name));
    let given = SOURCES
        .iter()
        .filter(|(_, field)| metric.tree().get(field).is_some());
    for (name, field) in SOURCES {
        match (metric.r#type() == name, metric.tree().get(field).is_some()) {
            (true, false) => errors.required(
                metric.field_path().child(field),
                "must populate information for the given metric source",
            ),
            (false, true) if given.clone().count() > 1 => errors.forbidden(
                metric.field_path().child(field),
                "must populate the given metric source only",
            ),
            _ => {}
        }
    }
    if given.count() != 1 {
        return;
    }
    if let Some(source) = metric.object().present() {
        validate_reference(source.described_object(), errors);
    }
    for source in [
        metric.object().cast(),
        metric.pods(),
        metric.external().cast(),
    ]
    .into_iter()
    .filter_map(View::present)
    {
        let target = source.target();
        errors.check_required(source.metric().name(), names::path_segment);
        validate_target(target, errors);
        if !target.average_value().is_set() && (metric.pods().is_set() || !target.value().is_set())
        {
            errors.required(
                target.average_value(),
                "must set a target value for the metric",
            );
        }
        if metric.external().is_set() && target.average_value().is_set() {
            errors.forbid(target.value(), "may not be set together with averageValue");
        }
    }
    if let Some(source) = metric.container_resource().present() {
        errors.check_filled(source.name(), container_resource_name);
        errors.check_required(source.container(), names::dns_label);
    }
    for source in [metric.resource(), metric.container_resource().cast()]
        .into_iter()
        .filter_map(View::present)
    {
        let target = source.target();
        errors.require(source.name());
        validate_target(target, errors);
        if target.average_utilization().is_set() {
            errors.forbid(
                target.average_value(),
                "may not be set together with averageUtilization",
            );
        } else if !target.average_value().is_set() {
            errors.required(
                target.average_utilization(),
                "must set either a target raw value or a target utilization",
            );
        }
    }
}

fn validate_target(target: MetricTarget<'_>, errors: &mut FieldErrors) {
    errors.require(target.r#type());
    errors.refuse_if(
        !matches!(
            target.r#type().get(),
            "Utilization" | "Value" | "AverageValue"
        ),
        target.r#type(),
        "must be Utilization, Value or AverageValue",
    );
    for amount in [target.value(), target.average_value()]
        .into_iter()
        .filter_map(View::present)
    {
        errors.refuse_if(amount.get().sign() <= 0, amount, "must be positive");
    }
    errors.optional_within(target.average_utilization(), 1..=i64::MAX);
}
