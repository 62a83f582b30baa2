//! What a write to a pod's `resize` subresource may change.

use pintle_api::core_v1::{
    Container, Pod, PodSpecMut, ResourceRequirements, ResourceRequirementsMut,
};

use super::inspect::{has_pod_level_resources, is_mirror, is_sidecar, qos_class};
use crate::prelude::*;

type Containers<'a> = List<'a, Container<'a>>;

pub(super) fn validate(
    pod: Pod<'_>,
    stored: Pod<'_>,
    settings: &Settings,
    errors: &mut FieldErrors,
) {
    let (new, old) = (pod.spec(), stored.spec());
    let is_pod_level = has_pod_level_resources(old) || has_pod_level_resources(new);
    let unsupported = [
        (is_mirror(stored), "static pods"),
        (old.os().name() == "windows", "windows pods"),
        (
            is_pod_level
                && !settings
                    .features
                    .has(Gate::InPlacePodLevelResourcesVerticalScaling),
            "pods with pod-level resources",
        ),
    ];
    if let Some((_, which)) = unsupported.iter().find(|(applies, _)| *applies) {
        return errors.forbidden("[]", format_args!("{which} cannot be resized"));
    }
    if stored.status().qos_class() != qos_class(new) {
        errors.invalid(
            new,
            qos_class(new),
            "Pod QOS Class may not change as a result of resizing",
        );
    }
    let running = stored
        .status()
        .container_statuses()
        .iter()
        .find(|status| status.state().running().is_set());
    if running.is_some_and(|status| !status.resources().is_set()) {
        errors.forbidden(new, "Pod running on node without support for resize");
    }
    let lists = [
        (new.containers(), old.containers()),
        (new.init_containers(), old.init_containers()),
    ];
    if !lists
        .into_iter()
        .all(|(new, old)| validate_same_containers(new, old, errors))
    {
        return;
    }

    // What is left once the allowed changes are undone must be as it was.
    let mut undone = Value::from(new);
    let mut spec = PodSpecMut::new(&mut undone);
    if old.resources().is_set() && !new.resources().is_set() {
        errors.forbidden(new.resources(), "pod-level resources cannot be removed");
        spec.resources().copy_from(old.resources());
    } else if is_pod_level {
        undo(spec.resources(), new.resources(), old.resources(), errors);
        if !old.resources().is_set() && spec.resources().tree().is_zero() {
            spec.resources().clear();
        }
    }
    for ((mut container, new), old) in spec
        .containers()
        .each()
        .zip(new.containers())
        .zip(old.containers())
    {
        undo(
            container.resources(),
            new.resources(),
            old.resources(),
            errors,
        );
    }
    let resizes_any = settings
        .features
        .has(Gate::InPlacePodVerticalScalingInitContainers);
    for ((mut container, new), old) in spec
        .init_containers()
        .each()
        .zip(new.init_containers())
        .zip(old.init_containers())
    {
        if !is_sidecar(old) && !resizes_any {
            continue;
        }
        undo(
            container.resources(),
            new.resources(),
            old.resources(),
            errors,
        );

        if resizes_any && !same(container.view(), old) {
            errors.forbidden(
                new,
                "only cpu and memory resources for init or sidecar containers are mutable",
            );
        } else if !is_sidecar(old)
            && !same(new, old)
            && old
                .resize_policy()
                .iter()
                .any(|policy| policy.restart_policy() == "RestartContainer")
        {
            errors.forbidden(new, "non-sidecar init containers with a resize policy of RestartContainer cannot be resized");
        }
    }
    if !same(spec.view(), old) {
        errors.forbidden(new, "only cpu and memory resources are mutable");
    }
}

/// Puts back the old cpu and memory, none of which may have been removed.
fn undo(
    mut resources: ResourceRequirementsMut<'_>,
    new: ResourceRequirements<'_>,
    old: ResourceRequirements<'_>,
    errors: &mut FieldErrors,
) {
    for (field, new, old) in [
        ("requests", new.requests(), old.requests()),
        ("limits", new.limits(), old.limits()),
    ] {
        if !old.keys().all(|name| new.contains_key(name)) {
            errors.forbidden(new, format_args!("resource {field} cannot be removed"));
        }
        let mut list = Value::from(new);
        ["cpu", "memory"]
            .into_iter()
            .for_each(|name| list.copy_field(name, old.tree()));
        resources.tree_mut().set_or_remove(field, list);
    }
}

fn validate_same_containers<'a>(
    new: Containers<'a>,
    old: Containers<'a>,
    errors: &mut FieldErrors,
) -> bool {
    let before = errors.len();
    if new.len() == old.len() {
        new.iter()
            .zip(old)
            .filter(|(new, old)| new.name() != old.name())
            .for_each(|(new, _)| {
                errors.forbidden(
                    new.name(),
                    "containers may not be renamed or reordered on resize",
                )
            });
    } else {
        errors.forbidden(new, "containers may not be added or removed on resize");
    }
    errors.len() == before
}
