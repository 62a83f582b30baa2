//! The checks that the device kinds share.

use pintle_api::Type;
use pintle_api::resource_v1::{
    CELDeviceSelector, DeviceClaim, DeviceConfiguration, DeviceRequest, DeviceSelector,
};
use pintle_cel::{DEVICE_SELECTOR_COST_LIMIT, Env, Expect};
use pintle_value::ErrorKind;
use pintle_value::names::Verdict;

use crate::checks::validate_driver_name;
use crate::prelude::*;

pub(super) const MAX_ITEMS: usize = 32;
pub(super) const ONE_VALUE: &str = "exactly one value must be specified";
const EMPTY_PART: &str = "neither the domain nor the identifier may be empty";
const MAX_TEXT_BYTES: usize = 10 << 10;

pub(super) fn device_kind<T: Type + 'static>(kind: Kind<T>) -> Kind<T> {
    kind.returns_deleted()
        .restates(restate)
        .converts(super::v1beta1::convert)
}

/// Earlier releases call a list too long, and blame a repeated item's key rather than the item.
pub(super) fn restate(errors: &mut FieldErrors, features: Features) {
    if errors.is_empty() || !features.has(Gate::DeclaredDeviceFaults) {
        return;
    }
    for mut fault in std::mem::take(errors) {
        if fault.kind == ErrorKind::TooLong && fault.detail.ends_with(" items") {
            fault.kind = ErrorKind::TooMany;
        } else if let (
            ErrorKind::Duplicate,
            Some((item, "name" | "uid" | "deviceID" | "counterSet")),
        ) = (fault.kind, fault.path.as_str().rsplit_once('.'))
        {
            fault.path = item.to_owned().into();
        }
        let (path, is_of_name) = (fault.path.as_str(), fault.detail != ONE_VALUE);
        if fault.kind == ErrorKind::Required
            && (fault.detail == ONE_VALUE || fault.detail == EMPTY_PART)
        {
            fault.kind = ErrorKind::Invalid;
        }
        // A map's key is blamed on the map.
        if let Some((map, _)) = path
            .strip_suffix(']')
            .and_then(|path| path.rsplit_once('['))
            && is_of_name
            && features.has(Gate::DeclaredFaults)
            && [".attributes", ".capacity", ".counters"]
                .iter()
                .any(|name| map.ends_with(name))
        {
            fault.path = map.to_owned().into();
        }
        errors.push(fault);
    }
    // The items of a list that has too many are not looked at.
    let overfull = errors
        .iter()
        .filter(|fault| fault.kind == ErrorKind::TooMany);
    let overfull: Vec<String> = overfull
        .filter(|fault| !fault.path.as_str().ends_with(".conditions"))
        .map(|fault| format!("{}[", fault.path))
        .collect();
    errors.retain(|fault| {
        !overfull
            .iter()
            .any(|list| fault.path.as_str().starts_with(list))
    });
}

/// The conditions that bind a device, and those that mean that binding has failed.
pub(super) fn validate_binding<'a>(
    wanted: List<'a, Text<'a>>,
    failures: List<'a, Text<'a>>,
    errors: &mut FieldErrors,
) {
    for (own, other) in [(wanted, failures), (failures, wanted)] {
        bounded(own, 4, errors).for_each(|name| errors.check(name, names::qualified_name));
        errors.unique(own);
        errors.refuse_if(
            own.is_empty() && !other.is_empty(),
            own,
            "bindingConditions and bindingFailureConditions must be set together",
        );
    }
    for failure in failures {
        errors.refuse_if(
            wanted.contains(&failure),
            failure,
            "must not be one of the bindingConditions",
        );
    }
}

/// The items of a list that may have at most `limit`.
pub(super) fn bounded<'a, T: View<'a>>(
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

pub(super) fn validate_selectors<'a>(
    selectors: List<'a, DeviceSelector<'a>>,
    errors: &mut FieldErrors,
) {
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

pub(super) fn validate_config(config: DeviceConfiguration<'_>, errors: &mut FieldErrors) {
    if let Some(opaque) = errors.require_set(config.opaque()) {
        validate_driver_name(opaque.driver(), errors);
        errors.require_set(opaque.parameters());
        validate_json_object(opaque.parameters(), errors);
    }
}

pub(super) fn validate_json_object(data: pintle_api::Json<'_>, errors: &mut FieldErrors) {
    if data.is_set() && data.get().as_object().is_none() {
        errors.invalid(data, "<value omitted>", "must be a JSON object");
    }
    if data.tree().to_string().len() > MAX_TEXT_BYTES {
        errors.too_long(data, MAX_TEXT_BYTES);
    }
}

pub(super) fn validate_pool_name(name: Text<'_>, errors: &mut FieldErrors) {
    errors.check_required(name, |name| {
        name.split('/').try_for_each(names::dns_subdomain)
    });
    errors.max_length(name, 253);
}

/// The name of an attribute or a capacity: an identifier, after an optional domain.
pub(super) fn validate_attribute_name(
    at: impl Into<Path> + Copy,
    name: &str,
    errors: &mut FieldErrors,
) {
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
            errors.required(at, EMPTY_PART);
        } else {
            errors.check_at(at, part, rule);
        }
        if part.len() > limit {
            errors.too_long(at, limit);
        }
    }
}

pub(super) fn validate_request_names<'a>(
    names: List<'a, Text<'a>>,
    devices: DeviceClaim<'a>,
    errors: &mut FieldErrors,
) {
    bounded(names, MAX_ITEMS, errors).for_each(|name| validate_request_name(name, devices, errors));
    errors.unique(names);
}

pub(super) fn validate_request_name(
    name: Text<'_>,
    devices: DeviceClaim<'_>,
    errors: &mut FieldErrors,
) {
    let (main, alternative) = name
        .split_once('/')
        .map_or((name.get(), None), |(main, alternative)| {
            (main, Some(alternative))
        });
    let has_alternative = |request: DeviceRequest<'_>| {
        alternative.is_none_or(|name| {
            request
                .first_available()
                .iter()
                .any(|alternative| alternative.name() == name)
        })
    };
    let is_known = devices
        .requests()
        .iter()
        .take(MAX_ITEMS)
        .any(|request| request.name() == main && has_alternative(request));
    errors.check(name, |name| name.split('/').try_for_each(names::dns_label));
    errors.refuse_if(
        !is_known,
        name,
        "must be the name of a request in the claim, or that and the name of a subrequest \
         separated by '/'",
    );
}
