//! What the control plane does to the pods of a node that is tainted, silent or gone.

use pintle_value::{Status, Value, value};

use crate::cluster::{Client, Turn, holds, time};
use crate::placement::toleration_for;

fn disruption(reason: &str, message: &str) -> Value {
    value!({"type": "DisruptionTarget", "status": "True", "reason": reason, "message": message})
}

/// Fails and removes a pod whose node has been deleted.
pub(super) async fn collect(turn: &Turn<'_>, pod: &Value) -> Result<(), Status> {
    let fail = |pod: &mut Value| {
        let status = pod.at("status");
        if !matches!(status["phase"].text(), "Succeeded" | "Failed") {
            status.set("phase", "Failed");
            status.set_condition(disruption(
                "DeletionByPodGC",
                "PodGC: node no longer exists",
            ));
        }
    };
    turn.edit(pod, "status", fail).await?;
    turn.delete_with(pod, value!({"gracePeriodSeconds": 0}))
        .await
}

/// Deletes a pod that does not, or no longer, tolerate a `NoExecute` taint. Returns whether it did.
pub(super) async fn evict_for_taints(
    turn: &Turn<'_>,
    pod: &Value,
    node: &Value,
) -> Result<bool, Status> {
    let has_run_out = |taint: &Value| {
        toleration_for(&pod["spec"], taint).is_none_or(|toleration| {
            let term = time(&taint["timeAdded"]).zip(toleration["tolerationSeconds"].as_i64());
            term.is_some_and(|(added, seconds)| {
                turn.has_come(added.add_seconds(seconds.min(i32::MAX.into())))
            })
        })
    };
    let mut taints = node["spec"]["taints"]
        .items()
        .iter()
        .filter(|taint| taint["effect"] == "NoExecute");
    if pod.is_terminating() || !taints.any(has_run_out) {
        return Ok(false);
    }
    let controller = Client::controller(turn.cluster, "node-controller");
    let condition = disruption(
        "DeletionByTaintManager",
        "Taint manager: deleting due to NoExecute taint",
    );
    controller
        .edit(pod, "status", |pod| {
            pod.at("status").set_condition(condition.clone())
        })
        .await?;
    controller.delete(pod).await?;
    let message = format!(
        "Marking for deletion Pod {}/{}",
        pod.namespace(),
        pod.name()
    );
    controller
        .report(pod, "TaintManagerEviction", message)
        .await;
    Ok(true)
}

pub(super) async fn mark_unready(turn: &Turn<'_>, pod: &Value) -> Result<(), Status> {
    if holds(pod, "Ready") {
        let controller = Client::controller(turn.cluster, "node-controller");
        let unready = |pod: &mut Value| {
            pod.at("status")
                .set_condition(value!({"type": "Ready", "status": "False"}))
        };
        controller.edit(pod, "status", unready).await?;
        controller
            .warn(pod, "NodeNotReady", "Node is not ready")
            .await;
    }
    Ok(())
}
