//! Deployments. A turn makes one move on the ReplicaSets, and reports; their changes bring the next.

mod plan;
mod progress;

use pintle_value::{Status, Value, value};

use super::ownership;
use crate::cluster::{Kind, Turn, age_rank, controlled_by, int, template_hash};
use plan::{Limits, Set};
use progress::Arrival;

const HASH_LABEL: &str = "pod-template-hash";
const PREFIX: &str = "deployment.kubernetes.io/";
const REVISION: &str = "deployment.kubernetes.io/revision";
const HISTORY: &str = "deployment.kubernetes.io/revision-history";
const DESIRED: &str = "deployment.kubernetes.io/desired-replicas";
const MOST: &str = "deployment.kubernetes.io/max-replicas";
const LONGEST_HISTORY: usize = 2000;

fn number(object: &Value, annotation: &str) -> Option<i64> {
    object.annotation(annotation)?.parse().ok()
}

fn without_hash(owner: &Value) -> Value {
    let mut template = owner["spec"]["template"].clone();
    template.metadata_mut().at("labels").remove(HASH_LABEL);
    template
}

pub(crate) async fn roll_out(turn: &Turn<'_>, deployment: Value) -> Result<(), Status> {
    let mut sets = ownership::claim(turn, &deployment, Kind::ReplicaSet).await?;
    sets.sort_by(|left, right| age_rank(left).cmp(&age_rank(right)));
    let template = without_hash(&deployment);
    let newest = sets
        .iter()
        .position(|set| without_hash(set) == template)
        .map(|at| sets.remove(at));
    let mut rollout = Rollout {
        turn,
        limits: Limits::of(&deployment),
        deployment: &deployment,
        old: sets,
        newest,
    };
    let (mut next, mut arrival) = (deployment.clone(), Arrival::None);
    if !deployment.is_terminating() {
        arrival = rollout.advance().await?;
    }
    if let Arrival::Collided = arrival {
        next.at("status").set(
            "collisionCount",
            int(&deployment["status"]["collisionCount"]) + 1,
        );
    }
    if let Some(revision) = rollout
        .newest
        .as_ref()
        .and_then(|set| set.annotation(REVISION))
    {
        next.metadata_mut()
            .at("annotations")
            .set(REVISION, revision);
    }
    let is_complete = progress::report(
        turn,
        &mut next,
        &rollout.old,
        rollout.newest.as_ref(),
        &arrival,
    );
    turn.replace(&deployment, next, "status").await?;
    match arrival {
        Arrival::Refused(status) => Err(status),
        _ if is_complete || deployment["spec"]["paused"].is_true() => rollout.prune().await,
        _ => Ok(()),
    }
}

struct Rollout<'a> {
    turn: &'a Turn<'a>,
    deployment: &'a Value,
    limits: Limits,
    /// From the oldest.
    old: Vec<Value>,
    /// The one with the Deployment's template.
    newest: Option<Value>,
}

impl Rollout<'_> {
    async fn advance(&mut self) -> Result<Arrival, Status> {
        let summary = |set: &Value| Set {
            replicas: int(&set["spec"]["replicas"]),
            available: int(&set["status"]["availableReplicas"]),
            sized_for: number(set, DESIRED),
        };
        let (old, newest) = (
            Vec::from_iter(self.old.iter().map(summary)),
            self.newest.as_ref().map(summary),
        );
        let is_draining = |set: &Value| {
            self.turn
                .pods_of(set.uid())
                .iter()
                .any(|pod| !pod.is_finished())
        };
        let (sizes, size) = if self.deployment["spec"]["paused"].is_true()
            || self.limits.has_been_scaled(&old, newest)
        {
            self.limits.scale(&old, newest)
        } else if !self.limits.is_rolling
            && self
                .old
                .iter()
                .zip(&old)
                .any(|(set, it)| it.replicas > 0 || is_draining(set))
        {
            self.turn.wait_for(crate::cluster::Topic::Change(Kind::Pod));
            (vec![0; old.len()], newest.map(|set| set.replicas))
        } else {
            let (sizes, size) = self.limits.roll(&old, newest);
            (sizes, Some(size))
        };
        let arrival = match (self.newest.clone(), size) {
            (None, Some(size)) => self.create(size).await,
            (Some(set), Some(size)) => {
                self.newest = Some(self.resize(&set, self.promoted(set.clone()), size).await?);
                Arrival::None
            }
            (_, None) => Arrival::None,
        };
        for (at, size) in sizes.into_iter().enumerate() {
            if size > 0 || size != old[at].replicas {
                self.old[at] = self
                    .resize(&self.old[at], self.old[at].clone(), size)
                    .await?;
            }
        }
        Ok(arrival)
    }

    /// The set with the Deployment's annotations, as its latest revision.
    fn promoted(&self, mut set: Value) -> Value {
        let latest = self
            .old
            .iter()
            .filter_map(|set| number(set, REVISION))
            .max()
            .unwrap_or(0)
            .saturating_add(1);
        let (had, history) = (
            number(&set, REVISION),
            set.annotation(HISTORY).map(String::from),
        );
        set.at("spec")
            .copy_field("minReadySeconds", &self.deployment["spec"]);
        let annotations = set.metadata_mut().at("annotations");
        let is_copied = |key: &str| {
            !key.starts_with(PREFIX) && key != "kubectl.kubernetes.io/last-applied-configuration"
        };
        annotations.fields_mut().extend(
            self.deployment
                .annotations()
                .iter()
                .filter(|(key, _)| is_copied(key)),
        );
        if had.is_none_or(|had| had < latest) {
            annotations.set(REVISION, latest.to_string());
            let history =
                Vec::from_iter(history.into_iter().chain(had.map(|had| had.to_string()))).join(",");
            let tail = history
                .get(history.len().saturating_sub(LONGEST_HISTORY)..)
                .unwrap_or_default();
            let whole = if tail.len() < history.len() {
                tail.split_once(',').unwrap_or_default().1
            } else {
                tail
            };
            annotations.set_or_remove(HISTORY, whole);
        }
        set
    }

    fn sized(&self, mut set: Value, size: i64) -> Value {
        set.at("spec").set("replicas", size);
        let annotations = set.metadata_mut().at("annotations");
        annotations.set(DESIRED, self.limits.replicas.to_string());
        annotations.set(MOST, (self.limits.replicas + self.limits.surge).to_string());
        set
    }

    async fn resize(&self, set: &Value, next: Value, size: i64) -> Result<Value, Status> {
        let next = self.sized(next, size);
        self.turn.replace(set, next.clone(), "").await?;
        self.announce(set.name(), int(&set["spec"]["replicas"]), size)
            .await;
        Ok(next)
    }

    async fn announce(&self, name: &str, from: i64, to: i64) {
        if from != to {
            let direction = if from < to { "up" } else { "down" };
            let message = format!("Scaled {direction} replica set {name} from {from} to {to}");
            self.turn
                .report(self.deployment, "ScalingReplicaSet", message)
                .await;
        }
    }

    async fn create(&mut self, size: i64) -> Arrival {
        let deployment = self.deployment;
        let (mut template, mut selector) = (
            deployment["spec"]["template"].clone(),
            deployment["spec"]["selector"].clone(),
        );
        let hash = template_hash(&template, int(&deployment["status"]["collisionCount"]));
        template.metadata_mut().at("labels").set(HASH_LABEL, &hash);
        selector.at("matchLabels").set(HASH_LABEL, &hash);
        let stem = deployment.name().get(..242).unwrap_or(deployment.name());
        let set = value!({
            "metadata": {
                "namespace": deployment.namespace(), "name": format!("{stem}-{hash}"),
                "labels": &template.metadata()["labels"], "ownerReferences": [controlled_by(deployment)],
            },
            "spec": {"selector": selector, "template": &template},
        });
        match self
            .turn
            .create(Kind::ReplicaSet, self.sized(self.promoted(set), size))
            .await
        {
            Ok(set) => {
                self.announce(set.name(), 0, size).await;
                self.newest = Some(set);
                Arrival::Created
            }
            Err(status) if status.is_already_exists() => Arrival::Collided,
            Err(status) => {
                self.turn
                    .warn(
                        deployment,
                        "ReplicaSetCreateError",
                        format!("Failed to create new replica set: {}", status.message),
                    )
                    .await;
                Arrival::Refused(status)
            }
        }
    }

    /// Deletes the empty sets that are beyond the limit of history.
    async fn prune(&mut self) -> Result<(), Status> {
        self.old.retain(|set| !set.is_terminating());
        self.old.sort_by_key(|set| number(set, REVISION));
        let excess = self
            .old
            .len()
            .saturating_sub(int(&self.deployment["spec"]["revisionHistoryLimit"]) as usize);
        for set in &self.old[..excess] {
            if set["spec"]["replicas"].is_zero() && set["status"]["replicas"].is_zero() {
                self.turn.delete(set).await?;
            }
        }
        Ok(())
    }
}
