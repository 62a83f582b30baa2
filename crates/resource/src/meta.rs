//! Validation of the metadata that every object has.

use std::collections::BTreeSet;

use pintle_api::meta_v1::{Condition, ManagedFieldsEntry, ObjectMeta, OwnerReference};
use pintle_api::{Dict, List, Text, View};
use pintle_value::names::{self, Verdict, name_prefix};
use pintle_value::{FieldErrors, Value};

use crate::checks::{CONDITION_STATUSES, Checks, Rule};

const MAX_ANNOTATION_BYTES: usize = 256 << 10;
const STANDARD_FINALIZERS: [&str; 3] = ["kubernetes", "orphan", "foregroundDeletion"];

fn metadata_of(object: &Value) -> ObjectMeta<'_> {
    pintle_api::meta_v1::PartialObjectMetadata::new(object).metadata()
}

/// Checks an object's metadata, and in an update how it differs from that of `old`.
pub fn validate_metadata(
    object: &Value,
    old: Option<&Value>,
    is_namespaced: bool,
    name_rule: Rule,
    errors: &mut FieldErrors,
) {
    let new = metadata_of(object);
    let stored = old.map_or_else(View::absent, metadata_of);
    if old.is_some() {
        validate_change(new, stored, errors);
    } else {
        validate_identity(new, is_namespaced, name_rule, errors);
    }
    errors.non_negative([new.generation()]);
    if new.labels() != stored.labels() {
        validate_labels(new.labels(), errors);
    }
    if new.annotations() != stored.annotations() {
        validate_annotations(new.annotations(), errors);
    }
    validate_owners(new.owner_references(), errors);
    let finalizers = new.finalizers();
    finalizers
        .texts()
        .for_each(|finalizer| errors.check_at(finalizers, finalizer, names::qualified_name));
    errors.refuse_if(
        finalizers.contains("orphan") && finalizers.contains("foregroundDeletion"),
        finalizers,
        "orphan and foregroundDeletion cannot both be set",
    );
    new.managed_fields()
        .iter()
        .for_each(|entry| validate_manager(entry, errors));
}

fn validate_identity(
    metadata: ObjectMeta<'_>,
    is_namespaced: bool,
    name_rule: Rule,
    errors: &mut FieldErrors,
) {
    let (name, prefix) = (metadata.name(), metadata.generate_name());
    if !prefix.is_empty()
        && let Err(rule) = name_prefix(&prefix, name_rule)
    {
        errors.invalid(prefix, prefix, rule);
    }
    if name.is_empty() {
        errors.required(name, "name or generateName is required");
    } else if let Err(rule) = name_rule(&name).and(names::path_segment(&name)) {
        errors.invalid(name, name, rule);
    }
    if is_namespaced {
        errors.check_required(metadata.namespace(), names::dns_label);
    } else {
        errors.forbid(metadata.namespace(), "not allowed on this type");
    }
}

fn validate_change(new: ObjectMeta<'_>, old: ObjectMeta<'_>, errors: &mut FieldErrors) {
    if old.deletion_timestamp().is_set() {
        let known: BTreeSet<&str> = old.finalizers().texts().collect();
        let added: Vec<&str> = new
            .finalizers()
            .texts()
            .filter(|finalizer| !known.contains(finalizer))
            .collect();
        if !added.is_empty() {
            errors.forbidden(
                new.finalizers(),
                format_args!(
                    "no new finalizers can be added if the object is being deleted, found new \
                     finalizers {added:?}"
                ),
            );
        }
    }
    errors.refuse_if(
        new.generation().get() < old.generation().get(),
        new.generation(),
        "must not be decremented",
    );
    errors.immutable(new.name(), old.name());
    errors.immutable(new.namespace(), old.namespace());
    errors.immutable(new.uid(), old.uid());
    errors.immutable(new.creation_timestamp(), old.creation_timestamp());
    errors.immutable(new.deletion_timestamp(), old.deletion_timestamp());
    errors.immutable(
        new.deletion_grace_period_seconds(),
        old.deletion_grace_period_seconds(),
    );
}

/// Unlike a label's key, an annotation's may have capitals in its prefix.
pub fn annotation_key(key: &str) -> Verdict {
    names::qualified_name(key).or_else(|_| names::qualified_name(&key.to_ascii_lowercase()))
}

/// Checks the keys and values of labels.
pub fn validate_labels<'a>(labels: Dict<'a, Text<'a>>, errors: &mut FieldErrors) {
    for (key, value) in labels.tree().fields().iter() {
        errors.check_at(labels, key, names::qualified_name);
        errors.check_at(labels, value.text(), names::label_value);
    }
}

/// Checks the keys and the total size of annotations.
pub fn validate_annotations<'a>(annotations: Dict<'a, Text<'a>>, errors: &mut FieldErrors) {
    annotations
        .keys()
        .for_each(|key| errors.check_at(annotations, key, annotation_key));
    if annotations
        .tree()
        .fields()
        .iter()
        .map(|(key, value)| key.len() + value.text().len())
        .sum::<usize>()
        > MAX_ANNOTATION_BYTES
    {
        errors.too_long(annotations, MAX_ANNOTATION_BYTES);
    }
}

/// The group and version of an `apiVersion`.
pub fn split_api_version(api_version: &str) -> Option<(&str, &str)> {
    Some(api_version.split_once('/').unwrap_or(("", api_version)))
        .filter(|(_, version)| !version.contains('/'))
}

fn validate_owners<'a>(owners: List<'a, OwnerReference<'a>>, errors: &mut FieldErrors) {
    for owner in owners {
        // Clients know these faults by a path that leaves out the owner's position.
        let owner = owners.cast::<OwnerReference<'_>>().with_tree(owner.tree());
        let has_version =
            split_api_version(&owner.api_version()).is_some_and(|(_, version)| !version.is_empty());
        errors.refuse_if(
            !has_version,
            owner.api_version(),
            "version must not be empty",
        );
        for field in [owner.kind(), owner.name(), owner.uid()] {
            errors.refuse_if(field.is_empty(), field, "must not be empty");
        }
        errors.refuse_if(
            owner.api_version() == "v1" && owner.kind() == "Event",
            owner,
            "an Event cannot be an owner",
        );
    }
    errors.refuse_if(
        owners
            .iter()
            .filter(|owner| owner.controller().get())
            .count()
            > 1,
        owners,
        "only one reference can have controller set to true",
    );
}

fn validate_manager(entry: ManagedFieldsEntry<'_>, errors: &mut FieldErrors) {
    errors.refuse_if(
        !matches!(entry.operation().get(), "Apply" | "Update"),
        entry.operation(),
        "must be `Apply` or `Update`",
    );
    errors.refuse_if(
        !matches!(entry.fields_type().get(), "" | "FieldsV1"),
        entry.fields_type(),
        "must be `FieldsV1`",
    );
    errors.max_length(entry.manager(), 128);
    errors.refuse_if(
        entry.manager().contains(char::is_control),
        entry.manager(),
        "must consist of printable characters",
    );
    errors.max_length(entry.subresource(), 256);
}

/// A finalizer's name must have a domain, unless it is one of Kubernetes' own.
pub fn finalizer_domain(name: &str) -> Verdict {
    (name.contains('/') || STANDARD_FINALIZERS.contains(&name))
        .then_some(())
        .ok_or("name is neither a standard finalizer name nor is it fully qualified")
}

/// Checks that changed finalizers have domains.
pub fn validate_finalizer_domains(object: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
    let finalizers = metadata_of(object).finalizers();
    if old.is_none_or(|old| metadata_of(old).finalizers() != finalizers) {
        errors.check_each(finalizers, finalizer_domain);
    }
}

/// Checks the metadata of a template for claims, which may have only labels and annotations.
pub fn validate_embedded_meta(metadata: ObjectMeta<'_>, errors: &mut FieldErrors) {
    validate_labels(metadata.labels(), errors);
    validate_annotations(metadata.annotations(), errors);
    for (name, _) in metadata
        .tree()
        .fields()
        .iter()
        .filter(|(name, value)| !matches!(*name, "labels" | "annotations") && !value.is_null())
    {
        errors.forbidden(metadata.field_path().child(name), "cannot be set");
    }
}

fn condition_reason(reason: &str) -> Verdict {
    let is_valid = reason.starts_with(|first: char| first.is_ascii_alphabetic())
        && !reason.ends_with([',', ':'])
        && reason
            .chars()
            .all(|char| char.is_ascii_alphanumeric() || "_,:".contains(char));
    is_valid.then_some(()).ok_or(
        "must start with a letter, and consist of letters, digits, '_' and inner ',' and ':'",
    )
}

/// Checks a list of the standard conditions.
pub fn validate_conditions<'a>(conditions: List<'a, Condition<'a>>, errors: &mut FieldErrors) {
    errors.unique(conditions.iter().map(Condition::r#type));
    for condition in conditions {
        errors.check(condition.r#type(), names::qualified_name);
        errors.one_of(condition.status(), CONDITION_STATUSES);
        errors.non_negative([condition.observed_generation()]);
        errors.require(condition.last_transition_time());
        errors.check_required(condition.reason(), condition_reason);
        errors.max_length(condition.reason(), 1024);
        errors.max_length(condition.message(), 32 << 10);
    }
}
