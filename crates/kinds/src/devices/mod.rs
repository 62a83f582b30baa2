//! `resource.k8s.io`: dynamic allocation of devices.

mod allocations;
mod claims;
mod slices;
#[cfg(test)]
mod tests;

use pintle_api::Type;
use pintle_api::resource_v1::*;
use pintle_cel::{DEVICE_SELECTOR_COST_LIMIT, Env, Expect};
use pintle_value::ErrorKind;
use pintle_value::names::Verdict;

use crate::checks::validate_driver_name;
use crate::prelude::*;

/// The bound on most lists in this group.
const MAX_ITEMS: usize = 32;
const MAX_TEXT_BYTES: usize = 10 << 10;

pub(crate) fn rows() -> Vec<Row> {
    let classes = shared(Kind::<DeviceClass>::cluster("deviceclasses"))
        .generation()
        .validate(|class, errors| {
            validate_selectors(class.spec().selectors(), errors);
            bounded(class.spec().config(), MAX_ITEMS, errors)
                .for_each(|config| validate_config(config.cast(), errors));
        })
        .age();
    vec![
        classes.row(),
        claims::claims(),
        claims::templates(),
        slices::row(),
    ]
}

fn shared<T: Type + 'static>(kind: Kind<T>) -> Kind<T> {
    kind.returns_deleted()
}

/// The items of a list that may have at most `limit`.
fn bounded<'a, T: View<'a>>(
    list: List<'a, T>,
    limit: usize,
    errors: &mut FieldErrors,
) -> impl Iterator<Item = T> + use<'a, T> {
    if list.len() > limit {
        errors.add(
            ErrorKind::TooLong,
            list,
            None,
            format_args!("may have at most {limit} items"),
        );
    }
    list.iter().take(limit)
}

fn validate_selectors<'a>(selectors: List<'a, DeviceSelector<'a>>, errors: &mut FieldErrors) {
    for selector in bounded(selectors, MAX_ITEMS, errors) {
        let Some(expression) = errors
            .require_set(selector.cel())
            .map(CELDeviceSelector::expression)
        else {
            continue;
        };
        if expression.len() > MAX_TEXT_BYTES {
            errors.too_long(expression, MAX_TEXT_BYTES);
            continue;
        }
        match Env::device().compile(&expression, Expect::BoolOrDyn) {
            Err(why) => errors.invalid(expression, expression, why),
            Ok(program) if program.estimated_cost() > DEVICE_SELECTOR_COST_LIMIT => {
                errors.forbidden(expression, "too complex, exceeds cost limit")
            }
            Ok(_) => {}
        }
    }
}

fn validate_config(config: DeviceConfiguration<'_>, errors: &mut FieldErrors) {
    if let Some(opaque) = errors.require_set(config.opaque()) {
        validate_driver_name(opaque.driver(), errors);
        errors.require_set(opaque.parameters());
        validate_json_object(opaque.parameters(), errors);
    }
}

fn validate_json_object(data: pintle_api::Json<'_>, errors: &mut FieldErrors) {
    if data.is_set() && data.get().as_object().is_none() {
        errors.invalid(data, "<value omitted>", "must be a JSON object");
    }
    if data.tree().to_string().len() > MAX_TEXT_BYTES {
        errors.too_long(data, MAX_TEXT_BYTES);
    }
}

fn validate_pool_name(name: Text<'_>, errors: &mut FieldErrors) {
    errors.check_required(name, |name| {
        name.split('/').try_for_each(names::dns_subdomain)
    });
    errors.max_length(name, 253);
}

/// The name of an attribute or a capacity: an identifier, after an optional domain.
fn validate_attribute_name(at: impl Into<Path> + Copy, name: &str, errors: &mut FieldErrors) {
    let domain_rule = |domain: &str| -> Verdict { names::dns_subdomain(&domain.to_lowercase()) };
    let (domain, identifier) = name
        .split_once('/')
        .map_or((None, name), |(domain, identifier)| {
            (Some(domain), identifier)
        });
    for (part, limit, rule) in domain
        .map(|domain| (domain, 63, domain_rule as pintle_resource::checks::Rule))
        .into_iter()
        .chain([(identifier, 32, names::c_identifier as _)])
    {
        if part.is_empty() {
            errors.required(at, "neither the domain nor the identifier may be empty");
        } else {
            errors.check_at(at, part, rule);
        }
        if part.len() > limit {
            errors.too_long(at, limit);
        }
    }
}
