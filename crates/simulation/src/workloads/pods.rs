//! Making and deleting a workload's pods.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use pintle_value::{Status, Value, value};

use crate::cluster::{Kind, PodFacts, Turn, controlled_by};

/// The most pods that one turn makes or deletes.
pub(super) const BURST: usize = 500;
/// Only so many of them get an event.
const REPORTED: usize = 25;

/// A pod for `owner`, with a generated name.
pub(super) fn from_template(owner: &Value, template: &Value) -> Value {
    let mut metadata = value!({
        "namespace": owner.namespace(), "generateName": format!("{}-", owner.name()), "ownerReferences": [controlled_by(owner)],
    });
    for field in ["labels", "annotations", "finalizers"] {
        metadata.copy_field(field, template.metadata());
    }
    value!({"metadata": metadata, "spec": &template["spec"]})
}

/// Makes ever more at once, so that a refusal of them all is heard only once.
pub(super) async fn create(
    turn: &Turn<'_>,
    owner: &Value,
    pods: impl Iterator<Item = Value>,
) -> Result<(), Status> {
    let (mut pods, mut made) = (pods.take(BURST), 0);
    loop {
        let batch = Vec::from_iter(
            pods.by_ref()
                .take(made + 1)
                .map(|pod| turn.create(Kind::Pod, pod)),
        );
        if batch.is_empty() {
            return Ok(());
        }
        let mut failure = None;
        for outcome in join_all(batch).await {
            made += 1;
            match outcome {
                Ok(pod) if made <= REPORTED => {
                    turn.report(
                        owner,
                        "SuccessfulCreate",
                        format!("Created pod: {}", pod.name()),
                    )
                    .await
                }
                Ok(_) => {}
                Err(status) => failure = Some(status),
            }
        }
        if let Some(status) = failure {
            turn.warn(
                owner,
                "FailedCreate",
                format!("Error creating: {}", status.message),
            )
            .await;
            return Err(status);
        }
    }
}

pub(super) async fn delete(
    turn: &Turn<'_>,
    owner: &Value,
    pods: &[Arc<PodFacts>],
) -> Result<(), Status> {
    let outcomes = join_all(pods.iter().take(BURST).map(|pod| turn.delete(pod))).await;
    for (pod, outcome) in pods.iter().zip(&outcomes).take(REPORTED) {
        match outcome {
            Ok(()) => {
                turn.report(
                    owner,
                    "SuccessfulDelete",
                    format!("Deleted pod: {}", pod.name()),
                )
                .await
            }
            Err(status) => {
                turn.warn(
                    owner,
                    "FailedDelete",
                    format!("Error deleting: {}", status.message),
                )
                .await
            }
        }
    }
    outcomes.into_iter().collect()
}

/// Puts first those that would be missed least.
pub(super) fn sort_for_deletion(pods: &mut [Arc<PodFacts>]) {
    let mut crowds = HashMap::<_, usize>::new();
    pods.iter()
        .for_each(|pod| *crowds.entry(pod.node.clone()).or_default() += 1);
    pods.sort_by_cached_key(|pod| {
        let cost = pod
            .annotation("controller.kubernetes.io/pod-deletion-cost")
            .and_then(|it| it.parse::<i32>().ok());
        let progress = (!pod.node.is_empty(), pod.phase == "Running", pod.is_ready());
        // Of the pods on one node, each that goes leaves the next less crowded.
        let crowd = crowds
            .entry(pod.node.clone())
            .and_modify(|left| *left -= 1)
            .or_default();
        (
            progress,
            cost.unwrap_or(0),
            Reverse((*crowd, pod.ready_since, pod.restarts, pod.since)),
        )
    });
}
