//! What the server itself puts into a pod, and what it takes out.

use pintle_api::Slot;
use pintle_api::core_v1::*;
use pintle_api::meta_v1::LabelSelectorMut;
use pintle_value::time::Time;

use super::inspect::{containers, qos_class};
use crate::prelude::*;

/// Drops from the spec of a pod or a template what gates that are off forbid, beyond the fields that the facts mark.
pub(crate) fn drop_gated_in_spec(
    mut spec: PodSpecMut<'_>,
    old: Option<PodSpec<'_>>,
    features: Features,
) {
    let old = old.unwrap_or_else(View::absent);
    if spec.view() == old {
        return;
    }
    drop_restart_policies(spec.reborrow(), old, features);
    if !features.has(Gate::ContainerStopSignals) {
        drop_lifecycles_of_only_a_signal(spec.reborrow(), old);
    }
    let is_unmasked = |container: Container<'_>| {
        container
            .security_context()
            .proc_mount()
            .opt()
            .is_some_and(|mount| mount != "Default")
    };
    if !features.has(Gate::ProcMountType) && !containers(old).any(is_unmasked) {
        edit_containers(spec.reborrow(), |mut container| {
            if is_unmasked(container.view()) {
                container.security_context().proc_mount().set("Default");
            }
        });
    }
    let has_image = |spec: PodSpec<'_>| spec.volumes().iter().any(|volume| volume.image().is_set());
    if !features.has(Gate::ImageVolume) && has_image(spec.view()) && !has_image(old) {
        drop_image_volumes(spec);
    }
}

fn edit_containers(mut spec: PodSpecMut<'_>, edit: impl Fn(ContainerMut<'_>)) {
    spec.containers().each().for_each(&edit);
    spec.init_containers().each().for_each(&edit);
    for mut container in spec.ephemeral_containers().each() {
        edit(container.cast());
    }
}

/// Sidecars gave init containers the policy `Always`, and restart rules gave every container any policy.
fn drop_restart_policies(mut spec: PodSpecMut<'_>, old: PodSpec<'_>, features: Features) {
    let has_policy = |container: Container<'_>| container.restart_policy().is_set();
    if features.has(Gate::ContainerRestartRules) || !containers(spec.view()).any(has_policy) {
        return;
    }
    let has_sidecars =
        features.has(Gate::SidecarContainers) || old.init_containers().iter().any(has_policy);
    let has_rules = old.containers().iter().any(has_policy)
        || old.init_containers().iter().any(|container| {
            container
                .restart_policy()
                .opt()
                .is_some_and(|policy| policy != "Always")
        });
    if has_rules {
        return;
    }
    for mut container in spec.init_containers().each() {
        if !has_sidecars || container.view().restart_policy() != "Always" {
            container.restart_policy().clear();
        }
    }
    for mut container in spec.containers().each() {
        container.restart_policy().clear();
    }
    for mut container in spec.ephemeral_containers().each() {
        container.restart_policy().clear();
    }
}

/// Dropping just the signal would leave an empty lifecycle, which some containers may not have.
fn drop_lifecycles_of_only_a_signal(spec: PodSpecMut<'_>, old: PodSpec<'_>) {
    let has_signal = |container: Container<'_>| container.lifecycle().stop_signal().is_set();
    if !containers(spec.view()).any(has_signal) || containers(old).any(has_signal) {
        return;
    }
    let drop_lifecycle = |mut container: ContainerMut<'_>| {
        if has_signal(container.view()) && container.view().lifecycle().tree().fields().len() == 1 {
            container.lifecycle().clear();
        }
    };
    edit_containers(spec, drop_lifecycle);
}

fn drop_image_volumes(mut spec: PodSpecMut<'_>) {
    let dropped: Vec<Str> = spec
        .view()
        .volumes()
        .iter()
        .filter(|volume| volume.image().is_set())
        .map(|volume| volume.name().get().into())
        .collect();
    spec.volumes().retain(|volume| !volume.image().is_set());
    let unmount = |mut container: ContainerMut<'_>| {
        container
            .volume_mounts()
            .retain(|mount| !dropped.iter().any(|name| *name == mount.name().get()))
    };
    spec.containers().each().for_each(unmount);
    spec.init_containers().each().for_each(unmount);
}

pub(super) fn prepare(mut pod: PodMut<'_>, old: Option<Pod<'_>>, context: &Circumstances<'_>) {
    drop_gated_in_spec(pod.spec(), old.map(Pod::spec), context.settings.features);
    context.withhold(pod.tree_mut(), old.map(View::tree));
    count_generation(pod.reborrow(), old, context);
    if old.is_some() {
        return;
    }
    let class = qos_class(pod.view().spec());
    pod.status()
        .set(value!({"phase": "Pending", "qosClass": class}));
    if pod.view().spec().scheduling_gates().is_set() {
        pod.status().conditions().push(value!({
            "type": "PodScheduled",
            "status": "False",
            "reason": "SchedulingGated",
            "message": "The pod has scheduling gates.",
            "lastTransitionTime": Time::now().to_rfc3339(),
        }));
    }
    select_by_label_keys(pod, context);
}

fn count_generation(mut pod: PodMut<'_>, old: Option<Pod<'_>>, context: &Circumstances<'_>) {
    if context.has(Gate::PodGeneration)
        && old.is_none_or(|old| !same(pod.view().spec(), old.spec()))
    {
        let before = old.map_or(0, |old| old.metadata().generation().get());
        pod.metadata().generation().set(before.saturating_add(1));
    }
}

/// Turns `matchLabelKeys` and `mismatchLabelKeys` into expressions on the pod's own label values.
fn select_by_label_keys(mut pod: PodMut<'_>, context: &Circumstances<'_>) {
    let labels = Value::from(pod.view().metadata().labels());
    let extend = |selector: LabelSelectorMut<'_>, keys: Value, operator: &str| {
        let Some(mut selector) = selector.existing() else {
            return;
        };
        for (key, value) in keys.texts().filter_map(|key| Some((key, labels.get(key)?))) {
            selector
                .match_expressions()
                .push(value!({"key": key, "operator": operator, "values": [value]}));
        }
    };
    let extend_term = |mut term: PodAffinityTermMut<'_>| {
        let matched = term.view().match_label_keys().into();
        let mismatched = term.view().mismatch_label_keys().into();
        extend(term.label_selector(), matched, "In");
        extend(term.label_selector(), mismatched, "NotIn");
    };
    let extend_side = |side: Slot<'_, PodAffinity<'static>>| {
        let Some(mut side) = side.existing() else {
            return;
        };
        side.required_during_scheduling_ignored_during_execution()
            .each()
            .for_each(extend_term);
        side.preferred_during_scheduling_ignored_during_execution()
            .each()
            .for_each(|mut term| extend_term(term.pod_affinity_term()));
    };
    if let Some(mut affinity) = pod.spec().affinity().existing() {
        extend_side(affinity.pod_affinity());
        extend_side(affinity.pod_anti_affinity().cast());
    }
    if context.has(Gate::MatchLabelKeysInPodTopologySpreadSelectorMerge) {
        for mut constraint in pod.spec().topology_spread_constraints().each() {
            let keys = constraint.view().match_label_keys().into();
            extend(constraint.label_selector(), keys, "In");
        }
    }
}

/// Replaces the pod by the stored one, and returns what was sent.
fn start_from(pod: &mut PodMut<'_>, old: Pod<'_>) -> Value {
    let sent = std::mem::replace(pod.tree_mut(), old.into());
    pod.metadata()
        .managed_fields()
        .copy_from(Pod::new(&sent).metadata().managed_fields());
    sent
}

/// The `ephemeralcontainers` subresource takes nothing else.
pub(super) fn take_ephemeral_containers(
    mut pod: PodMut<'_>,
    old: Option<Pod<'_>>,
    context: &Circumstances<'_>,
) {
    let Some(old) = old else { return };
    let sent = start_from(&mut pod, old);
    pod.spec()
        .ephemeral_containers()
        .copy_from(Pod::new(&sent).spec().ephemeral_containers());
    prepare(pod, Some(old), context);
}

/// The `resize` subresource takes the containers' resources, and enough else for validation to
/// refuse a pod whose containers are not the stored ones.
pub(super) fn take_resources(
    mut pod: PodMut<'_>,
    old: Option<Pod<'_>>,
    context: &Circumstances<'_>,
) {
    fn take<'a>(
        mut stored: Slot<'_, List<'static, Container<'static>>>,
        sent: List<'a, Container<'a>>,
    ) {
        if stored.view().len() != sent.len() {
            return stored.copy_from(sent);
        }
        for (mut stored, sent) in stored.each().zip(sent) {
            stored.name().copy_from(sent.name());
            stored.resources().copy_from(sent.resources());
            stored.resize_policy().copy_from(sent.resize_policy());
        }
    }
    let Some(old) = old else { return };
    let sent = start_from(&mut pod, old);
    if context.has(Gate::InPlacePodLevelResourcesVerticalScaling) {
        pod.spec()
            .resources()
            .copy_from(Pod::new(&sent).spec().resources());
    }
    take(pod.spec().containers(), Pod::new(&sent).spec().containers());
    take(
        pod.spec().init_containers(),
        Pod::new(&sent).spec().init_containers(),
    );
    prepare(pod, Some(old), context);
}
