//! What devices share: a device's capacity among claims, and a slice's counters among devices.

use pintle_api::Amount;
use pintle_api::resource_v1::{CapacityRequestPolicyRange, Counter, DeviceCapacity};
use pintle_value::ErrorKind;
use pintle_value::quantity::Quantity;

use super::shared::{MAX_ITEMS, bounded};
use crate::prelude::*;

/// A set of counters, or what a device takes of one.
pub(super) fn validate_counters<'a>(
    set: Text<'a>,
    counters: Dict<'a, Counter<'a>>,
    errors: &mut FieldErrors,
) {
    errors.check_required(set, names::dns_label);
    errors.require(counters);
    if counters.len() > MAX_ITEMS {
        return errors.add(
            ErrorKind::TooMany,
            counters,
            Some(counters.len().into()),
            format_args!("must have at most {MAX_ITEMS} items"),
        );
    }
    counters
        .iter()
        .for_each(|(name, counter)| errors.check_at(counter, name, names::dns_label));
}

pub(super) fn validate_policy(
    capacity: DeviceCapacity<'_>,
    is_shared: bool,
    errors: &mut FieldErrors,
) {
    let Some(policy) = capacity.request_policy().present() else {
        return;
    };
    let (values, range, most) = (
        policy.valid_values(),
        policy.valid_range(),
        capacity.value().get(),
    );
    if !is_shared {
        return errors.forbidden(policy, "allowMultipleAllocations must be true");
    }
    if values.is_set() && range.is_set() {
        return errors.forbidden(
            policy,
            "validValues and validRange cannot both be specified",
        );
    }
    if !values.is_set() && !range.is_set() {
        return;
    }
    let Some(default) = errors.require_set(policy.default()).map(Amount::get) else {
        return;
    };
    if range.is_set() {
        return validate_range(range, default, most, errors);
    }
    for (earlier, later) in values.iter().zip(values.iter().skip(1)) {
        errors.refuse_if(
            earlier.get() > later.get(),
            later,
            "values must be sorted in ascending order",
        );
    }
    bounded(values, 10, errors).for_each(|value| {
        errors.refuse_if(
            value.get() > most,
            value,
            "must not be larger than the capacity",
        )
    });
    repeats(values, |value| value.get()).for_each(|value| errors.duplicate(value, value));
    errors.refuse_if(
        values.len() > 10 || !values.iter().any(|value| value.get() == default),
        values,
        "must include the default",
    );
}

fn validate_range(
    range: CapacityRequestPolicyRange<'_>,
    default: Quantity,
    most: Quantity,
    errors: &mut FieldErrors,
) {
    let Some(min) = errors.require_set(range.min()).map(Amount::get) else {
        return;
    };
    errors.refuse_if(
        min > most || min > default,
        range.min(),
        "must not be larger than the capacity or the default",
    );
    if let Some(max) = range.max().opt() {
        errors.refuse_if(
            max > most || max < min || max < default,
            range.max(),
            "must lie between the default and the capacity",
        );
    }
    if let Some(step) = range.step().opt() {
        let whole = |amount: Quantity| i128::from(amount.value());
        let is_on_a_step =
            |amount: Quantity| (whole(amount) - whole(min)).checked_rem(whole(step)) == Some(0);
        let fits = min + step <= most
            && is_on_a_step(default)
            && range.max().opt().is_none_or(is_on_a_step);
        errors.refuse_if(
            !fits,
            range.step(),
            "must fit the capacity, and lead from the minimum to the default and the maximum",
        );
    }
}
