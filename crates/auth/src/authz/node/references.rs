//! The objects that pods and volumes refer to.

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

/// The volume sources that have a `secretRef`.
const WITH_SECRET_REF: [&str; 7] = [
    "cephfs",
    "cinder",
    "flexVolume",
    "iscsi",
    "rbd",
    "scaleIO",
    "storageos",
];

/// Everything that a pod refers to, with repeats.
pub fn pod_references(pod: &Value) -> Vec<Reference> {
    let (spec, mut found) = (&pod["spec"], Vec::new());
    let mut add = |target, name: &Value| {
        found.extend((!name.is_zero()).then(|| Reference {
            target,
            name: name.text().into(),
        }))
    };
    add(Target::ServiceAccount, &spec["serviceAccountName"]);
    spec["imagePullSecrets"]
        .items()
        .iter()
        .for_each(|secret| add(Target::Secret, &secret["name"]));
    for container in ["initContainers", "containers", "ephemeralContainers"]
        .into_iter()
        .flat_map(|list| spec[list].items())
    {
        for source in container["envFrom"].items() {
            add(Target::Secret, &source["secretRef"]["name"]);
            add(Target::ConfigMap, &source["configMapRef"]["name"]);
        }
        for variable in container["env"].items() {
            add(
                Target::Secret,
                &variable["valueFrom"]["secretKeyRef"]["name"],
            );
            add(
                Target::ConfigMap,
                &variable["valueFrom"]["configMapKeyRef"]["name"],
            );
        }
    }
    for volume in spec["volumes"].items() {
        add(Target::ConfigMap, &volume["configMap"]["name"]);
        add(Target::Claim, &volume["persistentVolumeClaim"]["claimName"]);
        add(Target::Secret, &volume["secret"]["secretName"]);
        add(Target::Secret, &volume["azureFile"]["secretName"]);
        add(
            Target::Secret,
            &volume["csi"]["nodePublishSecretRef"]["name"],
        );
        WITH_SECRET_REF
            .into_iter()
            .for_each(|source| add(Target::Secret, &volume[source]["secretRef"]["name"]));
        for source in volume["projected"]["sources"].items() {
            add(Target::Secret, &source["secret"]["name"]);
            add(Target::ConfigMap, &source["configMap"]["name"]);
        }
        if !volume["ephemeral"].is_null() {
            add(
                Target::Claim,
                &format_str!("{}-{}", pod.name(), volume["name"].text()).into(),
            );
        }
    }
    for claim in spec["resourceClaims"]
        .items()
        .iter()
        .chain(pod["status"]["resourceClaimStatuses"].items())
    {
        add(Target::ResourceClaim, &claim["resourceClaimName"]);
    }
    found
}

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
