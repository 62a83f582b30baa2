//! LimitRanges.

use std::collections::BTreeSet;

use pintle_api::core_v1::{LimitRange, LimitRangeItem, LimitRangeItemMut};
use pintle_value::names::Verdict;

use crate::prelude::*;
use crate::resources::{container_resource_name, fill_in, may_overcommit, resource_name, round_up};

pub(super) fn row() -> Row {
    Kind::<LimitRange>::namespaced("limitranges")
        .short_names(&["limits"])
        .creates_on_update()
        .prepare(|mut range, _, _| {
            range
                .metadata()
                .name()
                .default_to(pintle_value::random::uid())
        })
        .defaults(|mut range| range.spec().limits().each().for_each(default_item))
        .validate(|range, errors| {
            errors.unique(range.spec().limits().iter().map(LimitRangeItem::r#type));
            range
                .spec()
                .limits()
                .iter()
                .for_each(|item| validate_item(item, errors));
        })
        .created_at()
        .row()
}

fn default_item(mut item: LimitRangeItemMut<'_>) {
    if item.view().r#type() == "Container" {
        let max = Value::from(item.view().max());
        let min = Value::from(item.view().min());
        fill_in(item.default(), &max);
        let limits = Value::from(item.view().default());
        fill_in(item.default_request(), &limits);
        fill_in(item.default_request(), &min);
    }
    round_up(item.max());
    round_up(item.min());
    round_up(item.default());
    round_up(item.default_request());
    round_up(item.max_limit_request_ratio());
}

fn limit_type(name: &str) -> Verdict {
    names::qualified_name(name)?;
    (name.contains('/') || matches!(name, "Pod" | "Container" | "PersistentVolumeClaim"))
        .then_some(())
        .ok_or("must be a standard limit type or fully qualified")
}

fn validate_item(item: LimitRangeItem<'_>, errors: &mut FieldErrors) {
    let kind = item.r#type();
    errors.check(kind, limit_type);
    let mut lists = [
        item.min(),
        item.max(),
        item.default(),
        item.default_request(),
        item.max_limit_request_ratio(),
    ];
    if kind == "Pod" {
        for list in &mut lists[2..4] {
            errors.forbid(*list, "may not be specified when `type` is 'Pod'");
            *list = View::absent();
        }
    }
    if kind == "PersistentVolumeClaim"
        && !item.min().contains_key("storage")
        && !item.max().contains_key("storage")
    {
        errors.required(
            item.field_path().child("limits"),
            "either a minimum or a maximum of storage is required",
        );
    }
    let name_rule = if kind == "Pod" || kind == "Container" {
        container_resource_name
    } else {
        resource_name
    };
    lists
        .iter()
        .flat_map(|list| list.iter())
        .for_each(|(name, amount)| errors.check_at(amount, name, name_rule));

    for name in lists
        .iter()
        .flat_map(|list| list.keys())
        .collect::<BTreeSet<&str>>()
    {
        let [min, max, limit, request, ratio] = lists.map(|list| list.at(name));
        for (low, high, at_fault) in [
            (min, max, min),
            (min, request, request),
            (request, max, request),
            (request, limit, request),
            (min, limit, limit),
            (limit, max, limit),
        ] {
            if low
                .opt()
                .zip(high.opt())
                .is_some_and(|(low, high)| low > high)
            {
                errors.invalid(
                    at_fault,
                    at_fault,
                    format_args!(
                        "{} must not be greater than {}",
                        low.field_path(),
                        high.field_path()
                    ),
                );
            }
        }
        errors.refuse_if(
            ratio.opt().is_some_and(|ratio| ratio.as_f64() < 1.0),
            ratio,
            "must be at least 1",
        );
        let widest = min
            .opt()
            .zip(max.opt())
            .map(|(min, max)| max.as_f64() / min.as_f64());
        errors.refuse_if(
            ratio
                .opt()
                .zip(widest)
                .is_some_and(|(ratio, widest)| ratio.as_f64() > widest),
            ratio,
            "must not be greater than max/min",
        );
        let differs = request
            .opt()
            .zip(limit.opt())
            .is_some_and(|(request, limit)| request != limit);
        errors.refuse_if(
            differs && !may_overcommit(name),
            request,
            "must equal the default limit, because the resource cannot be overcommitted",
        );
    }
}
