//! The annotations that mean something on a pod.

use pintle_api::core_v1::*;

use super::inspect::{MIRROR_ANNOTATION, containers};
use super::{scheduling, security};
use crate::checks::{descending_path, under_annotation};
use crate::prelude::*;

pub(super) const APP_ARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";
pub(super) const SECCOMP_POD: &str = "seccomp.security.alpha.kubernetes.io/pod";
pub(super) const SECCOMP_PREFIX: &str = "container.seccomp.security.alpha.kubernetes.io/";
const TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/tolerations";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

type Annotations<'a> = Dict<'a, Text<'a>>;

pub(super) fn validate_annotations(
    annotations: Annotations<'_>,
    spec: PodSpec<'_>,
    features: Features,
    errors: &mut FieldErrors,
) {
    for (key, text) in annotations.iter() {
        match key {
            MIRROR_ANNOTATION => errors.refuse_if(
                spec.node_name().is_empty(),
                text,
                "must set spec.nodeName if mirror pod annotation is set",
            ),
            DELETION_COST if features.has(Gate::PodDeletionCost) => {
                let is_plain = text == "0" || !text.starts_with(['+', '0']);
                errors.refuse_if(
                    !is_plain || text.parse::<i32>().is_err(),
                    text,
                    "must be a 32-bit integer",
                );
            }
            TOLERATIONS if !text.is_empty() => validate_tolerations(annotations, &text, errors),
            _ if key == SECCOMP_POD || key.starts_with(SECCOMP_PREFIX) => {
                match text.strip_prefix("localhost/") {
                    Some(file) => {
                        errors.check_at(annotations.field_path().child(key), file, descending_path)
                    }
                    None if profile_of(&text).is_some() || text == "docker/default" => {}
                    None => errors.invalid(
                        annotations.field_path().child(key),
                        text,
                        "must be a valid seccomp profile",
                    ),
                }
            }
            _ => {
                let Some(name) = key.strip_prefix(APP_ARMOR_PREFIX) else {
                    continue;
                };
                errors.refuse_if(
                    !containers(spec).any(|container| container.name() == name),
                    text,
                    "container not found",
                );
                errors.refuse_if(
                    !text.is_empty() && profile_of(&text).is_none(),
                    text,
                    "must be runtime/default, unconfined or localhost/ and a profile's name",
                );
            }
        }
    }
}

fn validate_tolerations(annotations: Annotations<'_>, text: &str, errors: &mut FieldErrors) {
    match pintle_schema::json::decode_leniently(scheduling::TOLERATIONS, text) {
        Ok(list) => under_annotation(annotations, TOLERATIONS, errors, |faults| {
            List::<Toleration<'_>>::new(&list)
                .iter()
                .for_each(|toleration| scheduling::validate_toleration(toleration, faults));
        }),
        Err(problem) => errors.invalid(annotations, TOLERATIONS, problem),
    }
}

/// The seccomp or AppArmor field that an annotation's value stands for.
pub(super) fn profile_of(annotation: &str) -> Option<Value> {
    match annotation {
        "unconfined" => Some(value!({"type": "Unconfined"})),
        "runtime/default" => Some(value!({"type": "RuntimeDefault"})),
        _ => annotation
            .strip_prefix("localhost/")
            .map(|name| value!({"type": "Localhost", "localhostProfile": name})),
    }
}

fn valid_app_armor(annotation: &str) -> Option<Value> {
    let profile = profile_of(annotation)?;
    let mut faults = FieldErrors::new();
    security::validate_app_armor(View::new(&profile), &mut faults);
    faults.is_empty().then_some(profile)
}

/// Gives each container the AppArmor field that its annotation stands for.
pub(super) fn copy_app_armor_to_fields(mut pod: PodMut<'_>) {
    let annotations = Value::from(pod.view().metadata().annotations());
    if pod.view().spec().os().name() == "windows"
        || !annotations
            .fields()
            .keys()
            .any(|key| key.starts_with(APP_ARMOR_PREFIX))
    {
        return;
    }
    let of_pod = Value::from(pod.view().spec().security_context().app_armor_profile());
    let copy = |mut container: ContainerMut<'_>| {
        let annotation =
            &annotations[format!("{APP_ARMOR_PREFIX}{}", container.view().name()).as_str()];
        if let Some(profile) =
            valid_app_armor(annotation.text()).filter(|profile| *profile != of_pod)
        {
            container
                .security_context()
                .app_armor_profile()
                .default_to(profile);
        }
    };
    pod.spec().init_containers().each().for_each(copy);
    pod.spec().containers().each().for_each(copy);
}

/// Where a new pod or a template gives a profile both as an annotation and as a field, the two must
/// agree.
pub(super) fn validate_profiles_agree(
    pod: PodTemplateSpec<'_>,
    is_pod: bool,
    errors: &mut FieldErrors,
) {
    let (annotations, spec) = (pod.metadata().annotations().tree(), pod.spec());
    if !annotations
        .fields()
        .keys()
        .any(|key| key.contains(".security."))
    {
        return;
    }
    let of_pod = spec.security_context();
    validate_agreement(annotations, SECCOMP_POD, of_pod.seccomp_profile(), errors);
    for container in containers(spec) {
        let (name, own) = (container.name(), container.security_context());
        let key = format!("{SECCOMP_PREFIX}{name}");
        validate_agreement(annotations, &key, own.seccomp_profile(), errors);
        if spec.os().name() == "windows" {
            continue;
        }
        let key = format!("{APP_ARMOR_PREFIX}{name}");
        let mut profile = own.app_armor_profile();
        // In a pod a valid annotation becomes the container's own field, which overrides the pod's.
        let is_copied = is_pod && valid_app_armor(annotations[key.as_str()].text()).is_some();
        if !profile.is_set() && !is_copied {
            profile = profile.with_tree(of_pod.app_armor_profile().tree());
        }
        validate_agreement(annotations, &key, profile.cast(), errors);
    }
}

fn validate_agreement(
    annotations: &Value,
    key: &str,
    field: SeccompProfile<'_>,
    errors: &mut FieldErrors,
) {
    let implied = match annotations[key].as_str().filter(|_| field.is_set()) {
        None => return,
        Some("docker/default") => profile_of("runtime/default"),
        Some(annotation) => profile_of(annotation),
    };
    let implied = implied.unwrap_or_default();
    let why = format_args!("must match the annotation {key}");
    if implied["type"] != *field.r#type().tree() {
        errors.forbidden(field.r#type(), why);
    } else if field.r#type() == "Localhost" && implied != *field.tree() {
        errors.forbidden(field.localhost_profile(), why);
    }
}

pub(super) fn validate_annotation_changes(
    new: Annotations<'_>,
    old: Annotations<'_>,
    errors: &mut FieldErrors,
) {
    let is_fixed = |key: &&str| *key == MIRROR_ANNOTATION || key.starts_with(APP_ARMOR_PREFIX);
    for key in old
        .keys()
        .chain(new.keys().filter(|key| !old.contains_key(key)))
        .filter(is_fixed)
    {
        if new.tree()[key] != old.tree()[key] {
            errors.forbidden(
                new.field_path().key(key),
                "may not be added, changed or removed",
            );
        }
    }
}
