//! StatefulSets, and their pods' claims.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use pintle_value::{Status, Value, value};

use super::revisions::{History, REVISION_LABEL, template_of};
use super::{ownership, pods};
use crate::cluster::{Kind, PodFacts, Topic, Turn, controlled_by, int, share, size};

struct Members<'a> {
    turn: &'a Turn<'a>,
    set: &'a Value,
    /// The revision that the pods had before this rollout, and the one that they are to have.
    current: &'a Value,
    latest: &'a Value,
    wanted: Range<i64>,
    pods: BTreeMap<i64, Arc<PodFacts>>,
}

fn by_ordinal(set: &Value, pods: Vec<Arc<PodFacts>>) -> BTreeMap<i64, Arc<PodFacts>> {
    let ordinal = |pod: &PodFacts| {
        pod.name()
            .strip_prefix(set.name())?
            .strip_prefix('-')?
            .parse::<u32>()
            .ok()
    };
    pods.into_iter()
        .filter_map(|pod| Some((ordinal(&pod)?.into(), pod)))
        .collect()
}

pub(crate) async fn keep_members(turn: &Turn<'_>, set: Value) -> Result<(), Status> {
    if set.is_terminating() {
        return Ok(());
    }
    let pods = by_ordinal(&set, ownership::claim_pods(turn, &set).await?);
    let Some(history) = History::of(turn, &set, "controller.kubernetes.io/hash").await? else {
        return Ok(());
    };
    let (start, latest) = (int(&set["spec"]["ordinals"]["start"]), &history.latest);
    let current = history
        .named(set["status"]["currentRevision"].text())
        .unwrap_or(latest);
    let mut members = Members {
        turn,
        set: &set,
        current,
        latest,
        wanted: start..start + int(&set["spec"]["replicas"]),
        pods,
    };
    let outcome = members.advance().await;
    members.pods = by_ordinal(&set, turn.pods_of(set.uid()));
    turn.replace(&set, members.with_status(), "status")
        .await
        .and(outcome)?;
    let is_in_use = |revision: &Value| {
        revision.name() == current.name() || members.pods.values().any(|pod| is_at(pod, revision))
    };
    history.prune(turn, &set, is_in_use).await
}

fn is_at(pod: &PodFacts, revision: &Value) -> bool {
    pod.label(REVISION_LABEL) == Some(revision.name())
}

impl Members<'_> {
    fn is_healthy(&self, ordinal: i64) -> bool {
        self.pods
            .get(&ordinal)
            .is_some_and(|pod| pod.is_active() && self.turn.is_available(pod, self.set))
    }

    /// The first ordinal that a rolling update reaches.
    fn partition(&self) -> i64 {
        self.wanted.start + int(&self.set["spec"]["updateStrategy"]["rollingUpdate"]["partition"])
    }

    /// In order, nothing is done about a pod until those before it are healthy.
    async fn advance(&self) -> Result<(), Status> {
        let is_ordered = self.set["spec"]["podManagementPolicy"] != "Parallel";
        for ordinal in self.pods.keys() {
            self.settle_claims(*ordinal).await?;
        }
        let unhealthy = self
            .wanted
            .clone()
            .filter(|ordinal| !self.is_healthy(*ordinal));
        let unhealthy = Vec::from_iter(unhealthy.take(if is_ordered {
            1
        } else {
            self.pods.len() + pods::BURST
        }));
        for ordinal in &unhealthy {
            match self.pods.get(ordinal) {
                None => self.create(*ordinal).await?,
                Some(pod) if pod.is_finished() => self.delete(pod).await?,
                Some(_) => {}
            }
        }
        if is_ordered && !unhealthy.is_empty() {
            return Ok(());
        }
        for (_, pod) in self
            .pods
            .iter()
            .rev()
            .filter(|(ordinal, _)| !self.wanted.contains(ordinal))
        {
            self.delete(pod).await?;
            if is_ordered {
                return Ok(());
            }
        }
        self.update().await
    }

    /// Replaces outdated pods from the highest down, while few enough are away.
    async fn update(&self) -> Result<(), Status> {
        let strategy = &self.set["spec"]["updateStrategy"];
        if strategy["type"] != "RollingUpdate" {
            return Ok(());
        }
        let mut allowance = share(
            &strategy["rollingUpdate"]["maxUnavailable"],
            self.wanted.end - self.wanted.start,
            false,
        )
        .max(1);
        for ordinal in (self.partition()..self.wanted.end).rev() {
            match self.pods.get(&ordinal) {
                Some(pod) if !is_at(pod, self.latest) => self.delete(pod).await?,
                _ if self.is_healthy(ordinal) => continue,
                _ => {}
            }
            allowance -= 1;
            if allowance == 0 {
                break;
            }
        }
        Ok(())
    }

    async fn delete(&self, pod: &PodFacts) -> Result<(), Status> {
        if !pod.is_terminating() {
            self.turn.delete(pod).await?;
            let message = format!(
                "delete Pod {} in StatefulSet {} successful",
                pod.name(),
                self.set.name()
            );
            self.turn
                .report(self.set, "SuccessfulDelete", message)
                .await;
        }
        Ok(())
    }

    fn claims(&self, ordinal: i64) -> impl Iterator<Item = (&Value, String)> {
        let templates = self.set["spec"]["volumeClaimTemplates"].items().iter();
        templates.map(move |template| {
            (
                template,
                format!("{}-{}-{ordinal}", template.name(), self.set.name()),
            )
        })
    }

    async fn create(&self, ordinal: i64) -> Result<(), Status> {
        let (set, name) = (self.set, format!("{}-{ordinal}", self.set.name()));
        let revision = if ordinal < self.partition() {
            self.current
        } else {
            self.latest
        };
        let mut pod = pods::from_template(set, &template_of(revision));
        pod.metadata_mut().set("name", &name);
        let labels = pod.metadata_mut().at("labels");
        labels.set(REVISION_LABEL, revision.name());
        labels.set("statefulset.kubernetes.io/pod-name", &name);
        labels.set("apps.kubernetes.io/pod-index", ordinal.to_string());
        pod.at("spec").set("hostname", &name);
        pod.at("spec").set("subdomain", &set["spec"]["serviceName"]);
        for (position, (template, claim)) in self.claims(ordinal).enumerate() {
            if !self.provide(template, &claim).await? {
                self.turn
                    .wait_for(Topic::Change(Kind::PersistentVolumeClaim));
                return Ok(());
            }
            let volumes = pod.at("spec").at("volumes").items_mut();
            volumes.retain(|volume| volume["name"] != template.name());
            let volume =
                value!({"name": template.name(), "persistentVolumeClaim": {"claimName": claim}});
            volumes.insert(position.min(volumes.len()), volume);
        }
        self.make(Kind::Pod, "Pod", pod).await
    }

    async fn make(&self, kind: Kind, noun: &str, object: Value) -> Result<(), Status> {
        let deed = format!(
            "create {noun} {} in StatefulSet {}",
            object.name(),
            self.set.name()
        );
        let outcome = self.turn.create(kind, object).await.map(drop);
        match &outcome {
            Ok(()) => {
                self.turn
                    .report(self.set, "SuccessfulCreate", format!("{deed} successful"))
                    .await
            }
            Err(status) => {
                self.turn
                    .warn(
                        self.set,
                        "FailedCreate",
                        format!("{deed} failed error: {}", status.message),
                    )
                    .await
            }
        }
        outcome
    }

    /// Makes a claim if it is missing. Returns whether it can be used: one that is to go with an earlier pod cannot.
    async fn provide(&self, template: &Value, name: &str) -> Result<bool, Status> {
        if let Some(claim) = self.turn.get(Kind::PersistentVolumeClaim, name)? {
            let is_doomed = claim.metadata()["ownerReferences"]
                .items()
                .iter()
                .any(|it| it.kind() == "Pod");
            return Ok(!claim.is_terminating() && !is_doomed);
        }
        let mut metadata = value!({"namespace": self.set.namespace(), "name": name});
        for field in ["labels", "annotations", "finalizers"] {
            metadata.copy_field(field, template.metadata());
        }
        metadata
            .at("labels")
            .fields_mut()
            .extend(self.set["spec"]["selector"]["matchLabels"].fields().iter());
        let claim = value!({"metadata": metadata, "spec": &template["spec"]});
        self.make(Kind::PersistentVolumeClaim, "Claim", claim)
            .await
            .map(|()| true)
    }

    /// Gives a pod's claims the owner with which the retention policy has them go, if any.
    async fn settle_claims(&self, ordinal: i64) -> Result<(), Status> {
        let (policy, pod) = (
            &self.set["spec"]["persistentVolumeClaimRetentionPolicy"],
            &self.pods[&ordinal],
        );
        let owner = if policy["whenScaled"] == "Delete" && !self.wanted.contains(&ordinal) {
            Some(controlled_by(pod))
        } else {
            (policy["whenDeleted"] == "Delete").then(|| controlled_by(self.set))
        };
        for (_, name) in self.claims(ordinal) {
            let Some(claim) = self.turn.get(Kind::PersistentVolumeClaim, &name)? else {
                continue;
            };
            let mut owned = claim.clone();
            let owners = owned.metadata_mut().at("ownerReferences").items_mut();
            owners.retain(|it| it["uid"] != self.set.uid() && it["uid"] != pod.uid());
            if !owners.iter().any(|it| it["controller"].is_true()) {
                owners.extend(owner.clone());
            }
            self.turn.replace(&claim, owned, "").await?;
        }
        Ok(())
    }

    fn with_status(&self) -> Value {
        let (pods, mut set) = (self.pods.values(), self.set.clone());
        let at = |revision: &Value| {
            size(
                pods.clone()
                    .filter(|pod| !pod.is_terminating() && is_at(pod, revision)),
            )
        };
        let (replicas, ready) = (
            size(pods.clone()),
            size(pods.clone().filter(|pod| pod.is_ready())),
        );
        let is_complete = [replicas, ready, at(self.latest)]
            == [self.wanted.end - self.wanted.start; 3]
            && self.set["spec"]["updateStrategy"]["type"] == "RollingUpdate";
        let current = if is_complete {
            self.latest
        } else {
            self.current
        };
        let counts = value!({
            "observedGeneration": self.set.generation(), "collisionCount": int(&self.set["status"]["collisionCount"]),
            "replicas": replicas, "readyReplicas": ready,
            "availableReplicas": size(pods.clone().filter(|pod| self.turn.is_available(pod, self.set))),
            "currentRevision": current.name(), "currentReplicas": at(current),
            "updateRevision": self.latest.name(), "updatedReplicas": at(self.latest),
        });
        set.at("status").fields_mut().extend(counts.fields().iter());
        set
    }
}
