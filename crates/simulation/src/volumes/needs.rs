//! What a pod's claims ask of its node.

use pintle_api::View;
use pintle_value::{Status, Str, Value, value};

use super::matching::{SELECTED_NODE, candidates, class_of, reserved_for};
use crate::cluster::{Client, Kind, Topic, Turn, controlled_by};
use crate::placement::matches_terms;

/// The claims that a pod mounts, generated ones included.
pub(crate) fn claim_names(pod: &Value) -> Vec<Str> {
    pintle_kinds::pod::claim_names(pod.name(), View::new(&pod["spec"]))
}

/// Makes the claims of a pod's generic ephemeral volumes.
pub(crate) async fn claim_ephemeral(turn: &Turn<'_>, pod: &Value) -> Result<(), Status> {
    for volume in pod["spec"]["volumes"]
        .items()
        .iter()
        .filter(|it| !it["ephemeral"].is_null() && !pod.is_terminating())
    {
        let (mut claim, name) = (
            volume["ephemeral"]["volumeClaimTemplate"].clone(),
            format!("{}-{}", pod.name(), volume["name"].text()),
        );
        if turn.get(Kind::PersistentVolumeClaim, &name)?.is_none() {
            let identity = value!({"namespace": pod.namespace(), "name": name, "ownerReferences": [controlled_by(pod)]});
            claim
                .metadata_mut()
                .fields_mut()
                .extend(identity.fields().iter());
            Client::controller(turn.cluster, "ephemeral-volume-controller")
                .create(Kind::PersistentVolumeClaim, claim)
                .await?;
        }
    }
    Ok(())
}

/// A claim that is bound only when its pod has a node.
struct Delayed {
    claim: Value,
    volumes: Vec<Value>,
    can_be_provisioned: bool,
}

#[derive(Default)]
pub(crate) struct Needs {
    has_claims: bool,
    obstacle: Option<String>,
    bound: Vec<Value>,
    delayed: Vec<Delayed>,
}

fn reaches(volume: &Value, node: &Value) -> bool {
    matches_terms(&volume["spec"]["nodeAffinity"]["required"], node)
}

impl Needs {
    pub fn of(turn: &Turn<'_>, pod: &Value) -> Result<Needs, Status> {
        let mut needs = Needs::default();
        for name in claim_names(pod) {
            needs.has_claims = true;
            let Some(claim) = turn.get(Kind::PersistentVolumeClaim, &name)? else {
                needs.obstacle = Some(format!("persistentvolumeclaim {name:?} not found"));
                continue;
            };
            let class = class_of(turn, &claim)?;
            if claim.is_terminating() {
                needs.obstacle = Some(format!("persistentvolumeclaim {name:?} is being deleted"));
            } else if claim["status"]["phase"] == "Bound" {
                needs
                    .bound
                    .extend(turn.get(Kind::PersistentVolume, claim["spec"]["volumeName"].text())?);
            } else if class["volumeBindingMode"] == "WaitForFirstConsumer" {
                let can_be_provisioned = class["provisioner"] != "kubernetes.io/no-provisioner";
                needs.delayed.push(Delayed {
                    volumes: candidates(turn, &claim)?,
                    claim,
                    can_be_provisioned,
                });
            } else {
                needs.obstacle = Some("pod has unbound immediate PersistentVolumeClaims".into());
            }
        }
        Ok(needs)
    }

    /// Why no node will do.
    pub fn obstacle(&self) -> Option<&str> {
        self.obstacle.as_deref()
    }

    pub fn refusal(&self, node: &Value) -> Option<&'static str> {
        if !self.bound.iter().all(|volume| reaches(volume, node)) {
            return Some("node(s) had volume node affinity conflict");
        }
        let is_served = |(it, volume): (&Delayed, Option<&Value>)| {
            volume.is_some()
                || it.can_be_provisioned
                    && it
                        .claim
                        .annotation(SELECTED_NODE)
                        .is_none_or(|name| name == node.name())
        };
        (!self.assignment(node).all(is_served))
            .then_some("node(s) didn't find available persistent volumes to bind")
    }

    /// A volume of its own for each delayed claim that can have one on this node.
    fn assignment(&self, node: &Value) -> impl Iterator<Item = (&Delayed, Option<&Value>)> {
        let mut taken = Vec::new();
        self.delayed.iter().map(move |delayed| {
            let volume = delayed
                .volumes
                .iter()
                .find(|volume| reaches(volume, node) && !taken.contains(&volume.name()));
            taken.extend(volume.map(Value::name));
            (delayed, volume)
        })
    }

    /// Has the delayed claims bound, or provisioned, for a node.
    pub async fn reserve(&self, scheduler: &Client<'_>, name: &str) -> Result<(), Status> {
        let Some(node) = (!self.delayed.is_empty())
            .then(|| scheduler.cluster.world().node(name).cloned())
            .flatten()
        else {
            return Ok(());
        };
        for (Delayed { claim, .. }, volume) in Vec::from_iter(self.assignment(&node)) {
            match volume {
                Some(volume) => drop(
                    scheduler
                        .replace(volume, reserved_for(volume.clone(), claim), "")
                        .await?,
                ),
                None => {
                    scheduler
                        .edit(claim, "", |claim| {
                            claim
                                .metadata_mut()
                                .at("annotations")
                                .set(SELECTED_NODE, name)
                        })
                        .await?
                }
            }
        }
        Ok(())
    }

    /// Runs the pod's task again when a claim or a volume changes.
    pub fn wait(&self, turn: &Turn<'_>) {
        let kinds = [
            Kind::PersistentVolumeClaim,
            Kind::PersistentVolume,
            Kind::StorageClass,
        ];
        kinds
            .into_iter()
            .filter(|_| self.has_claims)
            .for_each(|kind| turn.wait_for(Topic::Change(kind)));
    }
}
