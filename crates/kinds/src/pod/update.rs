//! What an update may change in a pod's spec: itself, or through a subresource.

use std::collections::{BTreeMap, BTreeSet};

use pintle_api::core_v1::*;
use pintle_resource::checks::same_tree;

use super::annotations::validate_annotation_changes;

use super::inspect::is_mirror;
use crate::prelude::*;

const MUTABLE: &str = "pod updates may not change fields other than `spec.containers[*].image`, \
    `spec.initContainers[*].image`, `spec.activeDeadlineSeconds`, `spec.tolerations` (only \
    additions) and `spec.terminationGracePeriodSeconds` (only from a negative value to 1)";

type Containers<'a> = List<'a, Container<'a>>;

fn container_lists<'a>(
    new: PodSpec<'a>,
    old: PodSpec<'a>,
) -> [(Containers<'a>, Containers<'a>); 2] {
    [
        (new.containers(), old.containers()),
        (new.init_containers(), old.init_containers()),
    ]
}

pub(super) fn validate_update(pod: Pod<'_>, stored: Pod<'_>, errors: &mut FieldErrors) {
    validate_annotation_changes(
        pod.metadata().annotations(),
        stored.metadata().annotations(),
        errors,
    );
    let (new, old) = (pod.spec(), stored.spec());
    if new == old {
        return;
    }
    if let Some((list, _)) = container_lists(new, old)
        .into_iter()
        .find(|(new, old)| new.len() != old.len())
    {
        return errors.forbidden(list, "pod updates may not add or remove containers");
    }
    let (deadline, old_deadline) = (new.active_deadline_seconds(), old.active_deadline_seconds());
    if old_deadline
        .opt()
        .is_some_and(|old| deadline.opt().is_none_or(|new| new > old))
    {
        errors.invalid(deadline, deadline, "may only be lowered once it is set");
    }
    validate_tolerations_kept(new, old, errors);
    let old_gates: BTreeSet<&str> = old
        .scheduling_gates()
        .iter()
        .map(|gate| gate.name().get())
        .collect();
    for gate in new
        .scheduling_gates()
        .iter()
        .filter(|gate| !old_gates.contains(gate.name().get()))
    {
        errors.forbidden(gate.name(), "scheduling gates may only be removed");
    }

    // Undo each change that is allowed: what still differs then is forbidden.
    let mut undone = Value::from(new);
    let mut spec = PodSpecMut::new(&mut undone);
    spec.containers()
        .each()
        .zip(old.containers())
        .for_each(|(mut container, old)| container.image().copy_from(old.image()));
    spec.init_containers()
        .each()
        .zip(old.init_containers())
        .for_each(|(mut container, old)| container.image().copy_from(old.image()));
    spec.active_deadline_seconds().copy_from(old_deadline);
    spec.tolerations().copy_from(old.tolerations());
    spec.scheduling_gates().copy_from(old.scheduling_gates());
    if !old_gates.is_empty() {
        validate_placement_narrowed(new, old, errors);
        spec.node_selector().copy_from(old.node_selector());
        restore_node_affinity(spec.reborrow(), old);
    }
    if !same(spec.view(), old) {
        let changed = |name: &&str| !same_tree(None, &undone[*name], &old.tree()[*name]);
        let names: BTreeSet<&str> = undone
            .fields()
            .keys()
            .chain(old.tree().fields().keys())
            .filter(changed)
            .collect();
        errors.forbidden(
            new,
            format_args!("{MUTABLE}; this one changes {}", cells::join(names, ", ")),
        );
    }
}

/// Gives `spec` the node affinity of `old`, and leaves its other affinities.
pub(crate) fn restore_node_affinity(mut spec: PodSpecMut<'_>, old: PodSpec<'_>) {
    spec.affinity()
        .node_affinity()
        .copy_from(old.affinity().node_affinity());
    if spec.affinity().tree().is_zero() && old.affinity().tree().is_zero() {
        spec.affinity().copy_from(old.affinity());
    }
}

fn validate_tolerations_kept(new: PodSpec<'_>, old: PodSpec<'_>, errors: &mut FieldErrors) {
    fn identity(toleration: Toleration<'_>) -> [&str; 4] {
        [
            toleration.key(),
            toleration.operator(),
            toleration.value(),
            toleration.effect(),
        ]
        .map(Text::get)
    }
    let kept: BTreeSet<[&str; 4]> = new.tolerations().iter().map(identity).collect();
    if !old
        .tolerations()
        .iter()
        .all(|toleration| kept.contains(&identity(toleration)))
    {
        errors.forbidden(
            new.tolerations(),
            "an existing toleration cannot be removed, or changed except for its tolerationSeconds",
        );
    }
}

/// While a pod is gated, its choice of nodes may shrink.
fn validate_placement_narrowed(new: PodSpec<'_>, old: PodSpec<'_>, errors: &mut FieldErrors) {
    let selector = new.node_selector();
    let is_kept = old
        .node_selector()
        .iter()
        .all(|(key, value)| selector.tree()[key] == *value.tree());
    errors.refuse_if(
        !is_kept,
        selector,
        "only additions to spec.nodeSelector are allowed",
    );
    let [terms, old_terms] = [new, old].map(|spec| {
        spec.affinity()
            .node_affinity()
            .required_during_scheduling_ignored_during_execution()
            .node_selector_terms()
    });
    if !old_terms.is_empty() && terms.len() != old_terms.len() {
        return errors.invalid(
            terms,
            terms,
            "terms may not be added to or removed from a list that is not empty",
        );
    }
    for (term, old) in terms.iter().zip(old_terms) {
        let extends = |list: &str| {
            !old.tree().is_zero()
                && term.tree()[list]
                    .items()
                    .starts_with(old.tree()[list].items())
        };
        errors.refuse_if(
            term != old && !(extends("matchExpressions") && extends("matchFields")),
            term,
            "only additions to a term are allowed",
        );
    }
}

pub(super) fn validate_ephemeral_containers(new: Pod<'_>, old: Pod<'_>, errors: &mut FieldErrors) {
    if is_mirror(old) {
        return errors.forbidden("[]", "static pods do not support ephemeral containers");
    }
    let list = new.spec().ephemeral_containers();
    let by_name: BTreeMap<&str, EphemeralContainer<'_>> = list
        .iter()
        .map(|container| (container.name().get(), container))
        .collect();
    for old in old.spec().ephemeral_containers() {
        if !by_name
            .get(old.name().get())
            .is_some_and(|new| same(*new, old))
        {
            errors.forbidden(
                list,
                format_args!(
                    "the ephemeral container {:?} may not be changed or removed",
                    old.name()
                ),
            );
        }
    }
}
