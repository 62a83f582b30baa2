//! ReplicaSets and ReplicationControllers.

use std::cmp::Ordering;

use pintle_release::Gate;
use pintle_value::{Status, Value, value};

use super::{ownership, pods};
use crate::cluster::{Turn, holds, int, remove_condition, size};

const FAILURE: &str = "ReplicaFailure";

pub(crate) async fn replicate(turn: &Turn<'_>, set: Value) -> Result<(), Status> {
    let (template, wanted) = (
        &set["spec"]["template"],
        int(&set["spec"]["replicas"]) as usize,
    );
    let mut active = ownership::claim_pods(turn, &set).await?;
    active.retain(|pod| pod.is_active());
    let (outcome, reason) = match active.len().cmp(&wanted) {
        Ordering::Less if !set.is_terminating() => {
            let missing =
                std::iter::repeat_n(pods::from_template(&set, template), wanted - active.len());
            (pods::create(turn, &set, missing).await, "FailedCreate")
        }
        Ordering::Greater if !set.is_terminating() => {
            pods::sort_for_deletion(&mut active);
            (
                pods::delete(turn, &set, &active[..active.len() - wanted]).await,
                "FailedDelete",
            )
        }
        _ => (Ok(()), ""),
    };

    let (all, mut next) = (turn.pods_of(set.uid()), set.clone());
    let active = all.iter().filter(|pod| pod.is_active());
    let has_all_labels = |pod: &Value| {
        template
            .labels()
            .iter()
            .all(|(key, value)| pod.labels().get(key) == Some(value))
    };
    let status = next.at("status");
    status.set("observedGeneration", set.generation());
    status.set("replicas", size(active.clone()));
    status.set(
        "fullyLabeledReplicas",
        size(active.clone().filter(|pod| has_all_labels(pod))),
    );
    status.set(
        "readyReplicas",
        size(active.clone().filter(|pod| pod.is_ready())),
    );
    status.set(
        "availableReplicas",
        size(active.filter(|pod| turn.is_available(pod, &set))),
    );
    if set.kind() == "ReplicaSet" && turn.has(Gate::DeploymentReplicaSetTerminatingReplicas) {
        status.set(
            "terminatingReplicas",
            size(all.iter().filter(|pod| pod.is_stopping())),
        );
    }
    match &outcome {
        Ok(()) => remove_condition(&mut next, FAILURE),
        Err(_) if holds(&set, FAILURE) => {}
        Err(error) => status.set_condition(value!({"type": FAILURE, "status": "True", "reason": reason, "message": error.message.as_str()})),
    }
    turn.replace(&set, next, "status").await.and(outcome)
}
