//! The names and amounts of compute resources, such as `cpu` and `example.com/gpu`.

use std::collections::BTreeMap;

use pintle_api::core_v1::ResourceRequirements;
use pintle_api::{Amount, Slot};
use pintle_value::names::Verdict;
use pintle_value::quantity::Quantity;

use crate::prelude::*;

/// A view of a map from resource names to quantities.
pub type ResourceList<'a> = Dict<'a, Amount<'a>>;
/// Amounts by resource name.
pub type Amounts<'a> = BTreeMap<&'a str, Quantity>;

const CONTAINER_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
/// The kinds of object that a quota counts by a name of their own.
const COUNTED: [&str; 9] = [
    "pods",
    "services",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
    "services.nodeports",
    "services.loadbalancers",
];

/// Whether the name is like `hugepages-2Mi`.
pub fn is_huge_pages(name: &str) -> bool {
    name.starts_with("hugepages-")
}

/// Whether Kubernetes itself defines the resource.
pub(crate) fn is_native(name: &str) -> bool {
    !name.contains('/') || name.contains("kubernetes.io/")
}

/// Whether the name is that of a resource from outside Kubernetes, such as `example.com/gpu`.
pub fn is_extended(name: &str) -> bool {
    !is_native(name)
        && !name.starts_with("requests.")
        && names::qualified_name(&format!("requests.{name}")).is_ok()
}

/// Whether a request may be lower than its limit.
pub(crate) fn may_overcommit(name: &str) -> bool {
    is_native(name) && !is_huge_pages(name)
}

/// Whether a pod can have the resource as a whole.
pub fn is_pod_level(name: &str) -> bool {
    matches!(name, "cpu" | "memory") || is_huge_pages(name)
}

/// Whether the name is one without a prefix that a quota can limit.
pub(crate) fn is_standard_in_quota(name: &str) -> bool {
    let requested = name.strip_prefix("requests.").unwrap_or(name);
    CONTAINER_RESOURCES.contains(&name.strip_prefix("limits.").unwrap_or(requested))
        || is_huge_pages(requested)
        || name == "requests.storage"
        || COUNTED.contains(&name)
}

fn standard_or_prefixed(name: &str, is_standard: bool) -> Verdict {
    names::qualified_name(name)?;
    if is_standard || name.contains('/') {
        Ok(())
    } else {
        Err("must be a standard resource name for this field, or have a domain prefix")
    }
}

pub(crate) fn resource_name(name: &str) -> Verdict {
    standard_or_prefixed(name, name == "storage" || is_standard_in_quota(name))
}

pub(crate) fn quota_resource_name(name: &str) -> Verdict {
    standard_or_prefixed(name, is_standard_in_quota(name))
}

pub(crate) fn container_resource_name(name: &str) -> Verdict {
    if CONTAINER_RESOURCES.contains(&name) {
        return Ok(());
    }
    standard_or_prefixed(name, is_huge_pages(name))?;
    if is_native(name) || is_extended(name) {
        Ok(())
    } else {
        Err("does not follow the rules for the name of an extended resource")
    }
}

/// Whether the spelling alone shows that an amount is a whole number and not negative, which saves
/// parsing it.
pub(crate) fn is_plainly_whole(amount: Amount<'_>) -> bool {
    let is_doubtful = |byte| matches!(byte, b'-' | b'.' | b'm' | b'u' | b'n');
    !amount.tree().text().bytes().any(is_doubtful)
}

/// Checks an amount of the resource `name`, and reports a fault at `at`.
pub(crate) fn validate_amount(
    at: impl Into<Path> + Copy,
    name: &str,
    amount: Amount<'_>,
    errors: &mut FieldErrors,
) {
    if amount.tree().text().starts_with('-') {
        errors.invalid(at, amount, "must be greater than or equal to 0");
    }
    if !is_plainly_whole(amount)
        && (COUNTED.contains(&name) || is_extended(name))
        && !amount.get().round_up(-3).is_integer()
    {
        errors.invalid(at, amount, "must be an integer");
    }
}

/// Checks limits and requests. `check_name` judges each resource's name.
pub(crate) fn validate_requirements(
    resources: ResourceRequirements<'_>,
    check_name: fn(&str, Amount<'_>, &mut FieldErrors),
    errors: &mut FieldErrors,
) {
    let (limits, requests) = (resources.limits(), resources.requests());
    let (mut has_huge_pages, mut has_compute) = (false, false);
    for (name, amount) in limits.iter().chain(requests.iter()) {
        check_name(name, amount, errors);
        validate_amount(amount, name, amount, errors);
        has_compute |= matches!(name, "cpu" | "memory");
        if let Some(size) = name.strip_prefix("hugepages-") {
            has_huge_pages = true;
            let size = Quantity::parse(size)
                .ok()
                .and_then(Quantity::as_i64)
                .filter(|size| *size > 0);
            errors.refuse_if(
                size.is_none_or(|size| amount.get().value() % size != 0),
                amount,
                "must be a whole number of pages",
            );
        }
    }
    for (name, request) in requests.iter() {
        match limits.at(name).present() {
            Some(limit) if limit == request => {}
            Some(limit) if !may_overcommit(name) && limit.get() != request.get() => {
                errors.invalid(
                    requests,
                    request,
                    format_args!("must be equal to {name} limit of {}", limit.get()),
                );
            }
            Some(limit) if request.get() > limit.get() => {
                errors.invalid(
                    requests,
                    request,
                    format_args!(
                        "must be less than or equal to {name} limit of {}",
                        limit.get()
                    ),
                );
            }
            None if !may_overcommit(name) => errors.required(
                limits,
                format_args!("{name} cannot be overcommitted, so it needs a limit"),
            ),
            _ => {}
        }
    }
    if has_huge_pages && !has_compute {
        errors.forbidden(resources, "huge pages require cpu or memory");
    }
}

pub(crate) fn check_container_resource(name: &str, amount: Amount<'_>, errors: &mut FieldErrors) {
    errors.check_at(amount, name, container_resource_name);
}

/// Checks a list that has the rules of a container's limits, as a pod's overhead has.
pub(crate) fn validate_as_limits(at: Path, list: ResourceList<'_>, errors: &mut FieldErrors) {
    let mut faults = FieldErrors::new();
    validate_requirements(
        View::new(&value!({"limits": list})),
        check_container_resource,
        &mut faults,
    );
    for mut fault in faults {
        fault.path = if fault.path.as_str().is_empty() {
            at.clone()
        } else {
            at.child(fault.path.as_str())
        };
        errors.push(fault);
    }
}

/// Rounds every amount up to thousandths.
pub(crate) fn round_up(list: Slot<'_, ResourceList<'static>>) {
    // Only these can spell something finer.
    let is_fine = |amount: &Value| amount.text().contains(['n', 'u', '.', '-']);
    if !list.tree().fields().values().any(is_fine) {
        return;
    }
    for (_, mut slot) in list.each() {
        let amount = slot.view().get();
        if amount.round_up(-3) != amount {
            slot.set(amount.round_up(-3).to_string());
        }
    }
}

/// Gives `list` the entries of `source` that it lacks.
pub(crate) fn fill_in(mut list: Slot<'_, ResourceList<'static>>, source: &Value) {
    if source
        .fields()
        .keys()
        .any(|name| !list.view().contains_key(name))
    {
        let merged: Map = source
            .fields()
            .iter()
            .chain(list.tree().fields().iter())
            .collect();
        list.set(merged);
    }
}

/// Warns if an amount of bytes has a fraction.
pub(crate) fn warn_of_fractional_bytes(amount: Amount<'_>, warnings: &mut Vec<String>) {
    if !is_plainly_whole(amount) && !amount.get().is_integer() {
        warnings.push(format!(
            "{}: fractional byte value {} is invalid, must be an integer",
            amount.field_path(),
            amount.tree()
        ));
    }
}
