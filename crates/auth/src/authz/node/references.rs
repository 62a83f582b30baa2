//! The objects that pods and volumes refer to.

use pintle_api::View;
use pintle_api::core_v1::Pod;
use pintle_kinds::pod::{config_map_names, secret_names};
use pintle_registry::key;
use pintle_value::{Str, Value, format_str};

/// A kind of object that a pod can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A Secret.
    Secret,
    /// A ConfigMap.
    ConfigMap,
    /// A PersistentVolumeClaim.
    Claim,
    /// A PersistentVolume, which a pod uses only through a claim.
    Volume,
    /// A ServiceAccount.
    ServiceAccount,
    /// A ResourceClaim.
    ResourceClaim,
}

/// An object in a pod's namespace that the pod uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// Its kind.
    pub target: Target,
    /// Its name.
    pub name: Str,
}

/// Everything that a pod refers to, with repeats.
pub fn pod_references(pod: &Value) -> Vec<Reference> {
    let (spec, status) = (Pod::new(pod).spec(), Pod::new(pod).status());
    let mut found = Vec::new();
    let mut add = |target, name: &str| {
        found.extend((!name.is_empty()).then(|| Reference {
            target,
            name: name.into(),
        }))
    };
    add(Target::ServiceAccount, &spec.service_account_name());
    secret_names(spec).for_each(|name| add(Target::Secret, name));
    config_map_names(spec).for_each(|name| add(Target::ConfigMap, name));
    for volume in spec.volumes() {
        add(
            Target::Claim,
            &volume.persistent_volume_claim().claim_name(),
        );
        if volume.ephemeral().is_set() {
            add(
                Target::Claim,
                &format_str!("{}-{}", pod.name(), volume.name()),
            );
        }
    }
    for claim in spec.resource_claims() {
        add(Target::ResourceClaim, &claim.resource_claim_name());
        // The status, which a node writes, counts only for a claim that is made from a template.
        let made = status
            .resource_claim_statuses()
            .iter()
            .find(|made| *made.name() == *claim.name());
        if let Some(made) = made.filter(|_| claim.resource_claim_template_name().is_set()) {
            add(Target::ResourceClaim, &made.resource_claim_name());
        }
    }
    add(
        Target::ResourceClaim,
        &status
            .extended_resource_claim_status()
            .resource_claim_name(),
    );
    found
}

/// The sources of a PersistentVolume that have a `secretRef`.
const WITH_SECRET_REF: [&str; 7] = [
    "cephfs",
    "cinder",
    "flexVolume",
    "iscsi",
    "rbd",
    "scaleIO",
    "storageos",
];

/// The keys of the Secrets that a node, rather than a controller, needs for a PersistentVolume.
pub(super) fn volume_secrets(spec: &Value) -> Vec<String> {
    let in_csi = [
        "nodePublishSecretRef",
        "nodeStageSecretRef",
        "nodeExpandSecretRef",
    ]
    .map(|field| &spec["csi"][field]);
    let references = WITH_SECRET_REF
        .map(|source| &spec[source]["secretRef"])
        .into_iter()
        .chain(in_csi);
    let azure = (
        &spec["azureFile"]["secretNamespace"],
        &spec["azureFile"]["secretName"],
    );
    let named = references
        .map(|secret| (&secret["namespace"], &secret["name"]))
        .chain([azure])
        .filter(|(_, name)| !name.is_zero());
    named
        .map(|(namespace, name)| {
            key(
                if namespace.is_zero() {
                    &spec["claimRef"]["namespace"]
                } else {
                    namespace
                }
                .text(),
                name.text(),
            )
        })
        .collect()
}
