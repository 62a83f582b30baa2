//! The Targets column.

use pintle_api::Amount;
use pintle_api::autoscaling_v2::*;

use super::SOURCES;
use crate::prelude::*;

pub(super) fn targets(autoscaler: HorizontalPodAutoscaler<'_>) -> Value {
    let metrics = autoscaler.spec().metrics().iter().enumerate();
    cells::or_none(cells::first_few(
        metrics.map(|(at, metric)| progress(metric, autoscaler.status().current_metrics().at(at))),
        2,
        ", ",
    ))
}

/// `cpu: 35%/70%`
fn progress(metric: MetricSpec<'_>, status: MetricStatus<'_>) -> String {
    let Some((kind, field)) = SOURCES
        .into_iter()
        .find(|(name, _)| metric.r#type() == *name)
    else {
        return "<unknown type>".to_owned();
    };
    let source = ResourceMetricSource::new(&metric.tree()[field]);
    let target = source.target();
    let current = ResourceMetricStatus::new(&status.tree()[field]).current();
    let amount = |amount: Amount<'_>| amount.tree().as_str().unwrap_or("<unknown>").to_owned();
    let percent = |percent: Int<'_>, missing: &str| {
        percent
            .opt()
            .map_or(missing.to_owned(), |percent| format!("{percent}%"))
    };
    let averages = format!(
        "{}/{}",
        amount(current.average_value()),
        amount(target.average_value())
    );
    match (kind, target.average_value().is_set()) {
        ("Pods", _) => averages,
        ("Object" | "External", true) => format!("{averages} (avg)"),
        ("Object" | "External", false) => {
            format!("{}/{}", amount(current.value()), amount(target.value()))
        }
        (_, true) => format!("{}: {averages}", source.name()),
        (_, false) => format!(
            "{}: {}/{}",
            source.name(),
            percent(current.average_utilization(), "<unknown>"),
            percent(target.average_utilization(), "<auto>")
        ),
    }
}
