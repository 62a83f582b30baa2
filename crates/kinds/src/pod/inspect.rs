//! Questions about a pod that validation, admission and authorization all ask.

use pintle_api::core_v1::{Container, Pod, PodSpec, ResourceRequirements, Volume};
use pintle_value::quantity::Quantity;
use pintle_value::{Str, format_str};

use crate::prelude::*;
use crate::resources::{Amounts, ResourceList, is_pod_level};

/// The annotation that marks the API's copy of a kubelet's static pod.
pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// The init, regular and ephemeral containers, in that order.
pub fn containers(spec: PodSpec<'_>) -> impl Iterator<Item = Container<'_>> + Clone {
    let ephemeral = spec.ephemeral_containers().iter().map(View::cast);
    spec.init_containers()
        .iter()
        .chain(spec.containers())
        .chain(ephemeral)
}

pub(super) fn is_mirror(pod: Pod<'_>) -> bool {
    pod.metadata().annotations().contains_key(MIRROR_ANNOTATION)
}

/// Whether an init container keeps running beside the regular ones.
pub(super) fn is_sidecar(container: Container<'_>) -> bool {
    container.restart_policy() == "Always"
}

/// Whether the pod has succeeded or failed.
pub fn is_finished(pod: Pod<'_>) -> bool {
    matches!(pod.status().phase().get(), "Succeeded" | "Failed")
}

/// Whether the pod has a true condition of this type.
pub fn has_condition(pod: Pod<'_>, name: &str) -> bool {
    pod.status()
        .conditions()
        .iter()
        .any(|condition| condition.r#type() == name && condition.status() == "True")
}

/// Whether the pod sets resources for itself as a whole.
pub fn has_pod_level_resources(spec: PodSpec<'_>) -> bool {
    spec.resources()
        .requests()
        .keys()
        .chain(spec.resources().limits().keys())
        .any(is_pod_level)
}

/// `Guaranteed`, `Burstable` or `BestEffort`.
pub fn qos_class(spec: PodSpec<'_>) -> &'static str {
    let whole = spec.resources().present();
    let parts = spec
        .containers()
        .iter()
        .chain(spec.init_containers())
        .map(Container::resources)
        .filter(|_| whole.is_none());
    let (mut requested, mut limited) = ([Quantity::ZERO; 2], [Quantity::ZERO; 2]);
    let mut all_limited = true;
    for resources in whole.into_iter().chain(parts) {
        for (at, name) in ["cpu", "memory"].into_iter().enumerate() {
            let limit = resources.limits().at(name).get().max(Quantity::ZERO);
            all_limited &= !limit.is_zero();
            limited[at] += limit;
            requested[at] += resources.requests().at(name).get().max(Quantity::ZERO);
        }
    }
    match requested == limited {
        true if limited == [Quantity::ZERO; 2] => "BestEffort",
        true if all_limited => "Guaranteed",
        _ => "Burstable",
    }
}

/// The most that the containers need at any moment, where `pick` is
/// [`ResourceRequirements::requests`] or [`ResourceRequirements::limits`].
pub fn container_total<'a>(
    spec: PodSpec<'a>,
    pick: fn(ResourceRequirements<'a>) -> ResourceList<'a>,
) -> Amounts<'a> {
    let (mut running, mut peak) = (Amounts::new(), Amounts::new());
    let raise = |peak: &mut Amounts<'a>, name, amount: Quantity| {
        peak.entry(name)
            .and_modify(|peak| *peak = amount.max(*peak))
            .or_insert(amount);
    };
    for container in spec.init_containers() {
        for (name, amount) in pick(container.resources()).iter() {
            let total = running.get(name).copied().unwrap_or_default() + amount.get();
            raise(&mut peak, name, total);
            if is_sidecar(container) {
                running.insert(name, total);
            }
        }
    }
    for (name, amount) in spec
        .containers()
        .iter()
        .flat_map(|container| pick(container.resources()).iter())
    {
        *running.entry(name).or_default() += amount.get();
    }
    running
        .into_iter()
        .for_each(|(name, amount)| raise(&mut peak, name, amount));
    peak
}

/// The pod's requests: its own where it has them, otherwise its containers', and its overhead.
pub fn total_requests(spec: PodSpec<'_>) -> Amounts<'_> {
    let mut total = pod_total(spec, ResourceRequirements::requests);
    spec.overhead()
        .iter()
        .for_each(|(name, amount)| *total.entry(name).or_default() += amount.get());
    total
}

/// The pod's limits. Overhead is added only to the resources that are limited.
pub fn total_limits(spec: PodSpec<'_>) -> Amounts<'_> {
    let mut total = pod_total(spec, ResourceRequirements::limits);
    total
        .iter_mut()
        .filter(|(_, limit)| !limit.is_zero())
        .for_each(|(name, limit)| *limit += spec.overhead().at(name).get());
    total
}

fn pod_total<'a>(
    spec: PodSpec<'a>,
    pick: fn(ResourceRequirements<'a>) -> ResourceList<'a>,
) -> Amounts<'a> {
    let mut total = container_total(spec, pick);
    total.extend(
        pick(spec.resources())
            .iter()
            .filter(|(name, _)| is_pod_level(name))
            .map(|(name, amount)| (name, amount.get())),
    );
    total
}

fn named<'a>(names: impl Iterator<Item = Text<'a>>) -> impl Iterator<Item = &'a str> {
    names.map(Text::get).filter(|name| !name.is_empty())
}

fn volume_secret(volume: Volume<'_>) -> Option<Text<'_>> {
    let references = [
        volume.cephfs().secret_ref(),
        volume.cinder().secret_ref(),
        volume.flex_volume().secret_ref(),
        volume.rbd().secret_ref(),
        volume.scale_io().secret_ref(),
        volume.iscsi().secret_ref(),
        volume.storageos().secret_ref(),
        volume.csi().node_publish_secret_ref(),
    ];
    let direct = [
        volume.secret().secret_name(),
        volume.azure_file().secret_name(),
    ];
    direct
        .into_iter()
        .chain(references.map(|reference| reference.name()))
        .find(|name| !name.is_empty())
}

/// The names of the Secrets that the pod refers to. They may repeat.
pub fn secret_names(spec: PodSpec<'_>) -> impl Iterator<Item = &str> {
    let pulled = spec
        .image_pull_secrets()
        .iter()
        .map(|reference| reference.name());
    let whole = containers(spec)
        .flat_map(Container::env_from)
        .map(|source| source.secret_ref().name());
    let keys = containers(spec)
        .flat_map(Container::env)
        .map(|variable| variable.value_from().secret_key_ref().name());
    let projected = spec
        .volumes()
        .iter()
        .flat_map(|volume| volume.projected().sources())
        .map(|source| source.secret().name());
    named(
        pulled
            .chain(whole)
            .chain(keys)
            .chain(projected)
            .chain(spec.volumes().iter().filter_map(volume_secret)),
    )
}

/// The names of the ConfigMaps that the pod refers to. They may repeat.
pub fn config_map_names(spec: PodSpec<'_>) -> impl Iterator<Item = &str> {
    let whole = containers(spec)
        .flat_map(Container::env_from)
        .map(|source| source.config_map_ref().name());
    let keys = containers(spec)
        .flat_map(Container::env)
        .map(|variable| variable.value_from().config_map_key_ref().name());
    let projected = spec
        .volumes()
        .iter()
        .flat_map(|volume| volume.projected().sources())
        .map(|source| source.config_map().name());
    named(
        whole.chain(keys).chain(projected).chain(
            spec.volumes()
                .iter()
                .map(|volume| volume.config_map().name()),
        ),
    )
}

/// The claims that the pod of this name mounts, generated ones included.
pub fn claim_names(pod: &str, spec: PodSpec<'_>) -> Vec<Str> {
    let claims = spec
        .volumes()
        .iter()
        .map(|volume| match volume.ephemeral().is_set() {
            true => format_str!("{pod}-{}", volume.name()),
            false => volume.persistent_volume_claim().claim_name().get().into(),
        });
    claims.filter(|claim| !claim.is_empty()).collect()
}
