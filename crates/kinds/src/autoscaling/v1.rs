//! Conversion to and from v1, which has a field for CPU and keeps everything else as JSON in annotations.

use pintle_api::autoscaling_v2::*;
use pintle_api::meta_v1::LabelSelector;
use pintle_api::{Type, autoscaling_v1};
use pintle_value::json;

use super::{SOURCES, cpu_metric};
use crate::prelude::*;

const METRICS: &str = "autoscaling.alpha.kubernetes.io/metrics";
const CURRENT_METRICS: &str = "autoscaling.alpha.kubernetes.io/current-metrics";
const CONDITIONS: &str = "autoscaling.alpha.kubernetes.io/conditions";
const BEHAVIOR: &str = "autoscaling.alpha.kubernetes.io/behavior";

/// A field of a metric's source in v1, its dotted path in v2, and whether v1 writes it even when it is zero.
type Mapping = (&'static str, &'static str, bool);

fn mappings(source: &str, is_status: bool) -> &'static [Mapping] {
    match (source, is_status) {
        ("object", false) => &[
            ("target", "describedObject", false),
            ("metricName", "metric.name", false),
            ("targetValue", "target.value", true),
            ("selector", "metric.selector", false),
            ("averageValue", "target.averageValue", false),
        ],
        ("object", true) => &[
            ("target", "describedObject", false),
            ("metricName", "metric.name", false),
            ("currentValue", "current.value", true),
            ("selector", "metric.selector", false),
            ("averageValue", "current.averageValue", false),
        ],
        ("pods", false) => &[
            ("metricName", "metric.name", false),
            ("targetAverageValue", "target.averageValue", true),
            ("selector", "metric.selector", false),
        ],
        ("pods", true) => &[
            ("metricName", "metric.name", false),
            ("currentAverageValue", "current.averageValue", true),
            ("selector", "metric.selector", false),
        ],
        ("external", false) => &[
            ("metricName", "metric.name", false),
            ("metricSelector", "metric.selector", false),
            ("targetValue", "target.value", false),
            ("targetAverageValue", "target.averageValue", false),
        ],
        ("external", true) => &[
            ("metricName", "metric.name", false),
            ("metricSelector", "metric.selector", false),
            ("currentValue", "current.value", true),
            ("currentAverageValue", "current.averageValue", false),
        ],
        (_, false) => &[
            ("name", "name", false),
            (
                "targetAverageUtilization",
                "target.averageUtilization",
                false,
            ),
            ("targetAverageValue", "target.averageValue", false),
            ("container", "container", false),
        ],
        (_, true) => &[
            ("name", "name", false),
            (
                "currentAverageUtilization",
                "current.averageUtilization",
                false,
            ),
            ("currentAverageValue", "current.averageValue", true),
            ("container", "container", false),
        ],
    }
}

pub(super) fn convert(autoscaler: Value, api_version: &str) -> Value {
    if api_version == HorizontalPodAutoscaler::API_VERSION {
        to_v2(autoscaler)
    } else {
        to_v1(autoscaler)
    }
}

/// A trip through v2 fills in the CPU target and the annotations, which the writer then manages.
pub(super) fn default(mut autoscaler: autoscaling_v1::HorizontalPodAutoscalerMut<'_>) {
    autoscaler.spec().min_replicas().default_to(1);
    let completed = to_v1(to_v2(autoscaler.tree().clone()));
    if let Some(completed) = fitted::<autoscaling_v1::HorizontalPodAutoscaler<'_>>(completed) {
        autoscaler.set(completed);
    }
}

/// v1 has a target value for every object metric, even one that goes by its average.
pub(super) fn drop_zero_targets(
    mut autoscaler: HorizontalPodAutoscalerMut<'_>,
    _: Option<HorizontalPodAutoscaler<'_>>,
    circumstances: &Circumstances<'_>,
) {
    for mut metric in autoscaler.spec().metrics().each() {
        let target = metric.view().object().target();
        if circumstances.has(Gate::ZeroTargetUnset)
            && target.average_value().is_set()
            && target.value().get().is_zero()
        {
            metric.object().target().value().clear();
        }
    }
}

pub(super) fn drop_annotations(autoscaler: &mut Value) {
    if let Some(annotations) = autoscaler.metadata_mut().get_mut("annotations") {
        [METRICS, CURRENT_METRICS, CONDITIONS, BEHAVIOR]
            .iter()
            .for_each(|key| _ = annotations.remove(key));
    }
}

fn to_v1(mut autoscaler: Value) -> Value {
    let source = autoscaler.clone();
    let spec = HorizontalPodAutoscaler::new(&source).spec();
    let status = HorizontalPodAutoscaler::new(&source).status();
    let cpu_target = |metric: MetricSpec<'_>| {
        metric
            .resource()
            .target()
            .average_utilization()
            .opt()
            .filter(|_| metric.resource().name() == "cpu")
    };
    let cpu_use = |metric: MetricStatus<'_>| {
        metric
            .resource()
            .current()
            .average_utilization()
            .opt()
            .filter(|_| metric.resource().name() == "cpu")
    };
    autoscaler.at("spec").set(
        "targetCPUUtilizationPercentage",
        spec.metrics().iter().find_map(cpu_target),
    );
    autoscaler.at("status").set(
        "currentCPUUtilizationPercentage",
        status.current_metrics().iter().rev().find_map(cpu_use),
    );

    drop_annotations(&mut autoscaler);
    let others: Value = spec
        .metrics()
        .iter()
        .filter(|metric| cpu_target(*metric).is_none())
        .map(|metric| metric_to_v1(metric.tree(), false))
        .collect();
    let current: Value = status
        .current_metrics()
        .iter()
        .map(|metric| metric_to_v1(metric.tree(), true))
        .collect();
    let behavior = spec
        .behavior()
        .present()
        .map(|behavior| behavior_to_v1(HorizontalPodAutoscalerBehavior::SCHEMA, behavior.tree()));
    for (key, value) in [
        (METRICS, others),
        (CURRENT_METRICS, current),
        (
            CONDITIONS,
            status
                .conditions()
                .iter()
                .map(|condition| typed::<HorizontalPodAutoscalerCondition<'_>>(condition.tree()))
                .collect(),
        ),
        (BEHAVIOR, behavior.into()),
    ] {
        if !value.is_zero() {
            autoscaler
                .metadata_mut()
                .at("annotations")
                .set(key, value.to_string());
        }
    }
    autoscaler
}

/// JSON text with the fields in this order. Clients compare annotations as text.
fn in_order(fields: impl Iterator<Item = (impl AsRef<str>, Value)>) -> Value {
    let members = fields.map(|(name, value)| format!("\"{}\":{value}", name.as_ref()));
    Value::Raw(format!("{{{}}}", cells::join(members, ",")).into())
}

/// JSON text with the fields in the order that `T` declares them.
fn typed<T: Type>(value: &Value) -> Value {
    let mut text = Vec::new();
    pintle_schema::json::write(T::SCHEMA, value, &mut text);
    Value::Raw(String::from_utf8_lossy(&text).into_owned().into())
}

fn metric_to_v1(metric: &Value, is_status: bool) -> Value {
    let field = |source: &str, &(name, path, is_always_written): &Mapping| match path
        .split('.')
        .fold(&metric[source], |value, step| &value[step])
    {
        Value::Null => is_always_written.then(|| (name, "0".into())),
        reference if path == "describedObject" => {
            Some((name, typed::<CrossVersionObjectReference<'_>>(reference)))
        }
        selector if path == "metric.selector" => Some((name, typed::<LabelSelector<'_>>(selector))),
        value => Some((name, value.clone())),
    };
    let sources = SOURCES
        .iter()
        .filter(|(_, source)| metric.get(source).is_some());
    let sources = sources.map(|(_, source)| {
        (
            *source,
            in_order(
                mappings(source, is_status)
                    .iter()
                    .filter_map(|mapping| field(source, mapping)),
            ),
        )
    });
    in_order(
        [("type", metric["type"].clone())]
            .into_iter()
            .chain(sources),
    )
}

/// The annotation has the names of Go's fields, which start with a capital, and has all of them.
fn behavior_to_v1(schema: &pintle_schema::Schema, value: &Value) -> Value {
    match (value, schema.as_struct(), schema.items()) {
        (Value::Object(_), Some(declared), _) => {
            let entries = declared.fields.iter().map(|field| {
                (
                    with_initial(&field.name, char::to_ascii_uppercase),
                    behavior_to_v1(&field.schema, &value[field.name.as_str()]),
                )
            });
            in_order(entries)
        }
        (Value::Array(items), _, Some(schema)) => items
            .iter()
            .map(|item| behavior_to_v1(schema, item))
            .collect(),
        _ => value.clone(),
    }
}

fn behavior_to_v2(value: &Value) -> Value {
    match value {
        Value::Object(map) => map
            .iter()
            .map(|(name, value)| {
                (
                    with_initial(name, char::to_ascii_lowercase),
                    behavior_to_v2(value),
                )
            })
            .collect::<Map>()
            .into(),
        Value::Array(items) => items.iter().map(behavior_to_v2).collect(),
        _ => value.clone(),
    }
}

fn with_initial(name: &str, case: fn(&char) -> char) -> String {
    name.char_indices()
        .map(|(at, char)| if at == 0 { case(&char) } else { char })
        .collect()
}

/// An annotation that does not fit its type is ignored.
fn fitted<T: Type>(mut value: Value) -> Option<Value> {
    pintle_schema::normalize(T::SCHEMA, &mut value)
        .ok()
        .map(|_| value)
}

fn to_v2(mut autoscaler: Value) -> Value {
    let read = |key: &str| {
        autoscaler
            .annotation(key)
            .and_then(|text| json::parse(text.as_bytes()).ok())
            .unwrap_or_default()
    };
    let list = |key: &str, convert: fn(&Value) -> Option<Value>| {
        read(key)
            .items()
            .iter()
            .map(convert)
            .collect::<Option<Vec<Value>>>()
            .unwrap_or_default()
    };
    let mut metrics = list(METRICS, |metric| {
        fitted::<MetricSpec<'_>>(metric_to_v2(metric, false))
    });
    let mut current = list(CURRENT_METRICS, |metric| {
        fitted::<MetricStatus<'_>>(metric_to_v2(metric, true))
    });
    let conditions = list(CONDITIONS, |condition| {
        fitted::<HorizontalPodAutoscalerCondition<'_>>(condition.clone())
    });
    let behavior = fitted::<HorizontalPodAutoscalerBehavior<'_>>(behavior_to_v2(&read(BEHAVIOR)))
        .filter(|behavior| !behavior.is_zero());

    metrics.extend(
        autoscaler["spec"]["targetCPUUtilizationPercentage"]
            .as_i64()
            .or(metrics.is_empty().then_some(80))
            .map(cpu_metric),
    );
    if let Some(used) = autoscaler["status"]["currentCPUUtilizationPercentage"]
        .as_i64()
        .filter(|_| current.is_empty())
    {
        let resource = value!({"name": "cpu", "current": {"averageUtilization": used}});
        current.push(value!({"type": "Resource", "resource": resource}));
    }
    drop_annotations(&mut autoscaler);
    autoscaler.at("spec").set("metrics", metrics);
    autoscaler.at("spec").set("behavior", behavior);
    autoscaler
        .at("status")
        .set_or_remove("currentMetrics", current);
    autoscaler.at("status").set("conditions", conditions);
    autoscaler
}

fn metric_to_v2(older: &Value, is_status: bool) -> Value {
    let mut metric = value!({"type": &older["type"]});
    for (_, source) in SOURCES
        .iter()
        .filter(|(_, source)| !older[*source].is_null())
    {
        let converted = metric.at(source);
        for (name, path, _) in mappings(source, is_status)
            .iter()
            .filter(|(name, ..)| !older[*source][*name].is_null())
        {
            *path
                .split('.')
                .fold(&mut *converted, |value, step| value.at(step)) =
                older[*source][*name].clone();
        }
        if is_status {
            // A zero beside another value is only the placeholder that v1 always writes.
            let current = converted.at("current");
            if current.fields().values().any(|value| *value != "0") {
                current.fields_mut().retain(|_, value| *value != "0");
            }
        } else {
            let target = converted.at("target");
            let kind = match (target.get("averageUtilization"), target.get("averageValue")) {
                (Some(_), _) => "Utilization",
                (None, None) if matches!(*source, "object" | "external") => "Value",
                _ => "AverageValue",
            };
            target.set("type", kind);
        }
    }
    metric
}
