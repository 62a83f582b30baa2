//! Which objects each node's pods use.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use pintle_kinds::pod::MIRROR_ANNOTATION;
use pintle_registry::{Object, Table, Track, key};
use pintle_value::{Str, Value};

use super::references::{Reference, Target, pod_references, volume_secrets};

/// A pod's references are worked out when its node first asks, so that status updates cost little.
type Pods = HashMap<Str, OnceLock<Vec<Reference>>>;

#[derive(Default)]
pub(super) struct Graph {
    /// By node, then by the pod's key.
    pods: HashMap<Str, Pods>,
    /// By the key of the claim that they are bound to.
    volumes: HashMap<String, Vec<Volume>>,
}

struct Volume {
    name: Str,
    /// The keys of the Secrets that a node needs to mount it.
    secrets: Vec<String>,
}

impl Graph {
    pub fn is_used(
        &self,
        node: &str,
        table: &Table,
        target: Target,
        namespace: &str,
        name: &str,
    ) -> bool {
        let wanted = key(namespace, name);
        let through_volume = |home: &str, claim: &str| {
            self.volumes
                .get(&key(home, claim))
                .into_iter()
                .flatten()
                .any(|volume| match target {
                    Target::Volume => volume.name == wanted,
                    _ => volume.secrets.contains(&wanted),
                })
        };
        let may_be_indirect = matches!(target, Target::Volume | Target::Secret);
        self.pods
            .get(node)
            .into_iter()
            .flatten()
            .any(|(pod, references)| {
                let (home, pod) = pod.split_once('/').unwrap_or_default();
                (may_be_indirect || home == namespace)
                    && references
                        .get_or_init(|| references_of(table, node, home, pod))
                        .iter()
                        .any(|reference| {
                            (reference.target == target
                                && home == namespace
                                && reference.name == name)
                                || (may_be_indirect
                                    && reference.target == Target::Claim
                                    && through_volume(home, &reference.name))
                        })
            })
    }
}

/// A kubelet makes mirror pods itself, so they give it access to nothing.
fn references_of(pods: &Table, node: &str, namespace: &str, name: &str) -> Vec<Reference> {
    let counts = |pod: &Value| {
        pod["spec"]["nodeName"] == node && pod.annotation(MIRROR_ANNOTATION).is_none()
    };
    pods.get(namespace, name)
        .ok()
        .flatten()
        .filter(counts)
        .map(|pod| pod_references(&pod))
        .unwrap_or_default()
}

impl Track for Graph {
    fn apply(&mut self, table: &Table, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        if table.resource().plural == "pods" {
            self.move_pod(table, old, new)
        } else {
            self.move_volume(table, old, new)
        }
    }
}

impl Graph {
    fn move_pod(&mut self, table: &Table, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        let node_of = |pod: &Object| {
            table
                .decode_field(pod, &["spec", "nodeName"])
                .ok()
                .filter(|node| !node.is_zero())
        };
        if let Some((old, node)) = old.and_then(|old| Some((old, node_of(old)?)))
            && let Some(pods) = self.pods.get_mut(node.text())
        {
            pods.remove(old.key());
            if pods.is_empty() {
                self.pods.remove(node.text());
            }
        }
        if let Some((new, node)) = new.and_then(|new| Some((new, node_of(new)?))) {
            self.pods
                .entry(node.text().into())
                .or_default()
                .insert(new.key().into(), OnceLock::new());
        }
    }

    fn move_volume(&mut self, table: &Table, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        let bound = |volume: &Arc<Object>| {
            let spec = table.decode_field(volume, &["spec"]).ok()?;
            let claim = key(
                spec["claimRef"]["namespace"].as_str()?,
                spec["claimRef"]["name"].as_str()?,
            );
            Some((
                claim,
                Volume {
                    name: volume.name().into(),
                    secrets: volume_secrets(&spec),
                },
            ))
        };
        if let Some((claim, old)) = old.and_then(bound)
            && let Some(volumes) = self.volumes.get_mut(&claim)
        {
            volumes.retain(|volume| volume.name != old.name);
            if volumes.is_empty() {
                self.volumes.remove(&claim);
            }
        }
        if let Some((claim, new)) = new.and_then(bound) {
            self.volumes.entry(claim).or_default().push(new);
        }
    }
}
