//! Validates a CRD apart from its schemas. It reads the v1beta1 form, whose paths Kubernetes' errors have.

use std::collections::HashSet;

use pintle_release::Features;
use pintle_value::{FieldErrors, Value, names};

use super::conditions::{
    APPROVAL_ANNOTATION, Approval, approval, is_broken_bundle, is_established,
};
use super::presentation::validate_presentation;
use super::schema_validation::validate_schema;
use crate::structural::Place;

const SPEC: Place<'static> = Place::Field(&Place::Root, "spec");
const STATUS: Place<'static> = Place::Field(&Place::Root, "status");

pub(super) fn validate(
    crd: &Value,
    old: Option<&Value>,
    features: Features,
    errors: &mut FieldErrors,
) {
    let spec = &crd["spec"];
    let expected = format!(
        "{}.{}",
        spec["names"]["plural"].text(),
        spec["group"].text()
    );
    if old.is_none() && !crd.name().is_empty() && crd.name() != expected {
        errors.invalid(
            "metadata.name",
            crd.name(),
            "must be spec.names.plural+\".\"+spec.group",
        );
    }
    match spec["group"].text() {
        "" => errors.required(SPEC.field("group"), ""),
        group if !group.contains('.') => errors.invalid(
            SPEC.field("group"),
            group,
            "should be a domain with at least one dot",
        ),
        group => check(
            group,
            names::dns_subdomain(group),
            SPEC.field("group"),
            errors,
        ),
    }
    require_one_of(
        &spec["scope"],
        &["Cluster", "Namespaced"],
        SPEC.field("scope"),
        errors,
    );
    for required in ["plural", "singular", "kind", "listKind"]
        .into_iter()
        .filter(|name| spec["names"][*name].is_zero())
    {
        errors.required(SPEC.field("names").field(required), "");
    }
    validate_names(&spec["names"], SPEC.field("names"), errors);
    validate_versions(spec, old.map(|old| &old["spec"]), features, errors);
    validate_conversion(spec, old, errors);
    validate_status(crd, errors);
    validate_stored_versions(crd, errors);
    validate_approval(crd, old, errors);
    if spec["preserveUnknownFields"].is_true()
        && !old.is_some_and(|old| old["spec"]["preserveUnknownFields"].is_true())
    {
        errors.invalid(
            SPEC.field("preserveUnknownFields"),
            true,
            "cannot be true: set x-kubernetes-preserve-unknown-fields in the schema instead",
        );
    }
    if let Some(old) = old {
        let fixed_once_served = if is_established(old) {
            &["scope", "names.kind"][..]
        } else {
            &[]
        };
        for field in ["group", "names.plural"].iter().chain(fixed_once_served) {
            let [before, after] = [&old["spec"], spec]
                .map(|spec| field.split('.').fold(spec, |value, step| &value[step]));
            if before != after {
                errors.invalid(SPEC.field(field), after.clone(), "field is immutable");
            }
        }
    }
}

pub(super) fn validate_status(crd: &Value, errors: &mut FieldErrors) {
    validate_names(
        &crd["status"]["acceptedNames"],
        STATUS.field("acceptedNames"),
        errors,
    );
}

fn check(text: &str, verdict: names::Verdict, at: Place<'_>, errors: &mut FieldErrors) {
    if let Err(rule) = verdict {
        errors.invalid(at, text, rule);
    }
}

fn check_label(text: &str, at: Place<'_>, errors: &mut FieldErrors) {
    check(text, names::dns1035_label(text), at, errors);
}

fn require_one_of(value: &Value, choices: &[&str], at: Place<'_>, errors: &mut FieldErrors) {
    match value.text() {
        "" => errors.required(at, ""),
        text if !choices.contains(&text) => errors.not_supported(at, text, choices),
        _ => {}
    }
}

fn validate_names(names: &Value, at: Place<'_>, errors: &mut FieldErrors) {
    let given = |field: &'static str| {
        Some((field, names[field].text())).filter(|(_, name)| !name.is_empty())
    };
    for (field, name) in ["plural", "singular"].into_iter().filter_map(given) {
        check_label(name, at.field(field), errors);
    }
    for (field, name) in ["kind", "listKind"].into_iter().filter_map(given) {
        if let Err(rule) = names::dns1035_label(&name.to_ascii_lowercase()) {
            errors.invalid(
                at.field(field),
                name,
                format_args!("may have mixed case, but otherwise {rule}"),
            );
        }
    }
    for field in ["shortNames", "categories"] {
        for (index, name) in names[field].texts().enumerate() {
            check_label(name, at.field(field).index(index), errors);
        }
    }
    if given("kind").is_some() && names["kind"] == names["listKind"] {
        errors.invalid(
            at.field("listKind"),
            names["listKind"].clone(),
            "kind and listKind may not be the same",
        );
    }
}

/// A part of a version, from wherever the v1beta1 form keeps it.
fn part<'a>(spec: &'a Value, version: &'a Value, in_version: &str, in_spec: &str) -> &'a Value {
    version.get(in_version).unwrap_or(&spec[in_spec])
}

fn schema_of<'a>(spec: &'a Value, version: &'a Value) -> &'a Value {
    &part(spec, version, "schema", "validation")["openAPIV3Schema"]
}

fn has_status(spec: &Value, version: &Value) -> bool {
    part(spec, version, "subresources", "subresources")
        .get("status")
        .is_some()
}

fn validate_versions(
    spec: &Value,
    old: Option<&Value>,
    features: Features,
    errors: &mut FieldErrors,
) {
    let (versions, list) = (spec["versions"].items(), SPEC.field("versions"));
    // What is stored already was accepted once, perhaps under other limits, and is not judged again.
    let is_stored = |version: &Value| {
        old.is_some_and(|old| {
            let same = |earlier: &Value| {
                schema_of(old, earlier) == schema_of(spec, version)
                    && (has_status(old, earlier) || !has_status(spec, version))
            };
            old["versions"]
                .items()
                .iter()
                .any(|earlier| earlier["name"] == version["name"] && same(earlier))
        })
    };
    for (index, version) in versions.iter().enumerate() {
        let at = list.index(index);
        check_label(version["name"].text(), at.field("name"), errors);
        validate_deprecation(version, at.field("deprecationWarning"), errors);
        if !is_stored(version) && spec["validation"]["openAPIV3Schema"].is_null() {
            validate_schema(
                schema_of(spec, version),
                has_status(spec, version),
                old,
                features,
                at.field("schema").field("openAPIV3Schema"),
                errors,
            );
        }
        validate_presentation(version, schema_of(spec, version), at, errors);
    }
    if let Some(schema) = spec["validation"]
        .get("openAPIV3Schema")
        .filter(|_| !versions.iter().all(is_stored))
    {
        let has_status = versions.iter().any(|version| has_status(spec, version));
        validate_schema(
            schema,
            has_status,
            old,
            features,
            SPEC.field("validation").field("openAPIV3Schema"),
            errors,
        );
    }
    validate_presentation(spec, schema_of(spec, &spec["versions"][0]), SPEC, errors);
    if let Some(first) = spec["version"].as_str() {
        check_label(first, SPEC.field("version"), errors);
    }
    let all_names = || {
        versions
            .iter()
            .map(|version| version["name"].clone())
            .collect::<Value>()
    };
    if all_names().texts().collect::<HashSet<_>>().len() < versions.len() {
        errors.invalid(list, all_names(), "must contain unique version names");
    }
    if versions
        .iter()
        .filter(|version| version["storage"].is_true())
        .count()
        != 1
    {
        errors.invalid(
            list,
            all_names(),
            "must have exactly one version marked as storage version",
        );
    }
}

fn validate_deprecation(version: &Value, at: Place<'_>, errors: &mut FieldErrors) {
    let Some(warning) = version["deprecationWarning"].as_str() else {
        return;
    };
    if !version["deprecated"].is_true() {
        errors.invalid(at, warning, "can only be set for deprecated versions");
    } else if !(1..=256).contains(&warning.len())
        || warning
            .chars()
            .any(|c| c.is_control() || (c.is_whitespace() && c != ' '))
    {
        errors.invalid(
            at,
            warning,
            "must be 1 to 256 bytes of printable characters",
        );
    }
}

fn validate_conversion(spec: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
    let (conversion, at) = (&spec["conversion"], SPEC.field("conversion"));
    require_one_of(
        &conversion["strategy"],
        &["None", "Webhook"],
        at.field("strategy"),
        errors,
    );
    if conversion["strategy"] != "None" && spec["preserveUnknownFields"].is_true() {
        errors.invalid(
            at.field("strategy"),
            conversion["strategy"].clone(),
            "must be None if spec.preserveUnknownFields is true",
        );
    }
    if conversion["strategy"] != "Webhook" {
        for field in ["webhookClientConfig", "conversionReviewVersions"]
            .into_iter()
            .filter(|field| conversion.get(field).is_some())
        {
            errors.forbidden(
                at.field(field),
                "should not be set when strategy is not set to Webhook",
            );
        }
        return;
    }
    let client = at.field("webhookClientConfig");
    match conversion.get("webhookClientConfig") {
        Some(config) => pintle_kinds::validate_client_config(config, &client.path(), errors),
        None => errors.required(client, "required when strategy is set to Webhook"),
    }
    // A placeholder is fine until the real bundle has been injected, but a working bundle may not be broken.
    if has_broken_bundle(spec)
        && old.is_some_and(|old| is_established(old) && !has_broken_bundle(&old["spec"]))
    {
        errors.invalid(
            client.field("caBundle"),
            "",
            "must hold certificates in PEM form",
        );
    }
    let reviews = &conversion["conversionReviewVersions"];
    let list = at.field("conversionReviewVersions");
    let mut seen = HashSet::new();
    for (index, review) in reviews.texts().enumerate() {
        let verdict = if seen.insert(review) {
            names::dns1035_label(review)
        } else {
            Err("duplicate version")
        };
        check(review, verdict, list.index(index), errors);
    }
    if seen.is_empty() {
        errors.required(list, "");
    } else if !seen.contains("v1") && !seen.contains("v1beta1") {
        errors.invalid(
            list,
            reviews.clone(),
            "must include at least one of v1, v1beta1",
        );
    }
}

fn has_broken_bundle(spec: &Value) -> bool {
    is_broken_bundle(&spec["conversion"]["webhookClientConfig"]["caBundle"])
}

fn validate_stored_versions(crd: &Value, errors: &mut FieldErrors) {
    let stored = &crd["status"]["storedVersions"];
    let versions = crd["spec"]["versions"].items();
    let at = STATUS.field("storedVersions");
    if stored.is_zero() {
        return errors.invalid(at, stored.clone(), "must have at least one stored version");
    }
    for version in versions.iter().filter(|version| {
        version["storage"].is_true() && !stored.items().contains(&version["name"])
    }) {
        errors.invalid(
            at,
            stored.clone(),
            format_args!("must have the storage version {}", version["name"].text()),
        );
    }
    for (index, name) in stored
        .texts()
        .enumerate()
        .filter(|(_, name)| !versions.iter().any(|version| version["name"] == *name))
    {
        errors.invalid(
            at.index(index),
            name,
            "must appear in spec.versions until its objects are migrated and it is removed from \
             status.storedVersions",
        );
    }
}

fn validate_approval(crd: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
    let at = || {
        Place::Root
            .field("metadata.annotations")
            .key(APPROVAL_ANNOTATION)
            .path()
    };
    let rule = "a group under k8s.io or kubernetes.io needs this annotation, with the URL of its \
        approval or a reason that starts with \"unapproved\"";
    match approval(crd) {
        state if old.is_some_and(|old| approval(old) == state) => {}
        Some(Approval::Missing) => errors.required(at(), rule),
        Some(Approval::Invalid) => errors.invalid(at(), crd.annotation(APPROVAL_ANNOTATION), rule),
        _ => {}
    }
}
