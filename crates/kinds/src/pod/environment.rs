//! Validation of environment variables, and of the downward API that volumes share with them.

use pintle_api::core_v1::*;
use pintle_resource::checks::Rule;
use pintle_resource::meta::annotation_key;
use pintle_value::names::Verdict;

use crate::checks::count;
use crate::prelude::*;

const VARIABLE_FIELDS: &[&str] = &[
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];
pub(super) const FILE_FIELDS: &[&str] = &[
    "metadata.annotations",
    "metadata.labels",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
];
/// The fields that the downward API knows of but offers nowhere.
const WITHHELD_FIELDS: &[&str] = &["spec.restartPolicy", "spec.schedulerName", "status.phase"];
const RESOURCES: &[&str] = &[
    "limits.cpu",
    "limits.ephemeral-storage",
    "limits.memory",
    "requests.cpu",
    "requests.ephemeral-storage",
    "requests.memory",
];
const CPU_DIVISORS: &[&str] = &["1m", "1"];
const BYTE_DIVISORS: &[&str] = &[
    "1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei",
];

fn strict_variable_name(name: &str) -> Verdict {
    let is_valid =
        names::config_key(name).is_ok() && !name.starts_with(|first: char| first.is_ascii_digit());
    is_valid
        .then_some(())
        .ok_or("must be letters, digits, '_', '-' and '.', and not start with a digit")
}

pub(super) fn validate_environment(
    container: Container<'_>,
    features: Features,
    errors: &mut FieldErrors,
) {
    let name_rule: Rule = if features.has(Gate::RelaxedEnvironmentVariableValidation) {
        names::env_var_name
    } else {
        strict_variable_name
    };
    for variable in container.env() {
        errors.check_required(variable.name(), name_rule);
        if let Some(source) = variable.value_from().present() {
            validate_source(source, !variable.value().is_empty(), errors);
        }
    }
    for source in container.env_from() {
        errors.check_filled(source.prefix(), name_rule);
        let references = [source.config_map_ref(), source.secret_ref().cast()];
        for reference in references.into_iter().filter_map(View::present) {
            errors.check_required(reference.name(), |name| {
                names::name_prefix(name, names::dns_subdomain)
            });
        }
        if count(references.map(View::is_set)) != 1 {
            errors.invalid(
                container.env_from(),
                "",
                "each must specify exactly one of `configMapRef` and `secretRef`",
            );
        }
    }
}

fn validate_source(source: EnvVarSource<'_>, has_value: bool, errors: &mut FieldErrors) {
    if let Some(reference) = source.field_ref().present() {
        validate_field_ref(reference, VARIABLE_FIELDS, errors);
    }
    if let Some(reference) = source.resource_field_ref().present() {
        validate_resource_ref(reference, false, errors);
    }
    for reference in [source.config_map_key_ref(), source.secret_key_ref().cast()]
        .into_iter()
        .filter_map(View::present)
    {
        errors.check(reference.name(), names::dns_subdomain);
        errors.check_required(reference.key(), names::config_key);
    }
    if source.tree().fields().len() != 1 {
        errors.invalid(
            source,
            "",
            "must specify exactly one of `fieldRef`, `resourceFieldRef`, `configMapKeyRef`, \
             `secretKeyRef` and `fileKeyRef`",
        );
    } else if has_value {
        errors.invalid(source, "", "may not be specified when `value` is not empty");
    }
}

pub(super) fn validate_field_ref(
    reference: ObjectFieldSelector<'_>,
    offered: &[&str],
    errors: &mut FieldErrors,
) {
    let path = reference.field_path();
    if !errors.require(reference.api_version()) || !errors.require(path) {
        return;
    }
    let field = if path == "spec.host" {
        "spec.nodeName"
    } else {
        path.get()
    };
    match field
        .strip_suffix("']")
        .and_then(|field| field.split_once("['"))
    {
        _ if reference.api_version() != "v1" => {
            errors.invalid(path, path, "the apiVersion of a pod's field must be v1")
        }
        Some(("metadata.labels", key)) => errors.check_at(reference, key, names::qualified_name),
        Some(("metadata.annotations", key)) => errors.check_at(reference, key, annotation_key),
        _ if [VARIABLE_FIELDS, FILE_FIELDS, WITHHELD_FIELDS]
            .iter()
            .any(|known| known.contains(&field)) =>
        {
            errors.one_of_at(path, field, offered)
        }
        _ => errors.invalid(
            path,
            path,
            format_args!(
                "is not a field of the downward API, which offers {}",
                offered.join(", ")
            ),
        ),
    }
}

pub(super) fn validate_resource_ref(
    reference: ResourceFieldSelector<'_>,
    needs_container: bool,
    errors: &mut FieldErrors,
) {
    let resource = reference.resource();
    let is_huge_pages =
        resource.starts_with("limits.hugepages-") || resource.starts_with("requests.hugepages-");
    if (!needs_container || errors.require(reference.container_name())) && !is_huge_pages {
        errors.required_one_of(resource, RESOURCES);
    }
    let divisors = if resource.ends_with(".cpu") {
        CPU_DIVISORS
    } else {
        BYTE_DIVISORS
    };
    let divisor = reference.divisor();
    if (is_huge_pages || RESOURCES.contains(&resource.get()))
        && !divisor.get().is_zero()
        && !divisors.contains(&divisor.tree().text())
    {
        errors.invalid(
            divisor,
            divisor,
            format_args!(
                "the divisor of {resource} must be one of {}",
                divisors.join(", ")
            ),
        );
    }
}
