//! A node's conditions, and the taints that follow from them.

use std::collections::HashSet;

use pintle_value::{Status, Value, value};

use super::registration::{RANGES, describe, equip, pod_range, report_health};
use super::script::ANNOTATION;
use crate::cluster::{Client, NodeFacts, Turn, condition, holds, now};

const PREFIX: &str = "node.kubernetes.io/";

/// Each write is followed by another turn, which goes on from there.
pub(crate) async fn tend(turn: &Turn<'_>, node: Value) -> Result<(), Status> {
    if NodeFacts::new(node.clone()).is_none() {
        return Ok(());
    }
    let (kubelet, number) = (
        Client::kubelet(turn.cluster, node.name()),
        free_number(turn, &node),
    );
    let mut reported = node.clone();
    equip(&mut reported, number, &turn.cluster.version);
    let readiness = condition(&reported, "Ready")["status"].clone();
    match node.annotation(ANNOTATION) {
        Some("unreachable") if readiness != "Unknown" => {
            return lose_touch(turn, &node, reported).await;
        }
        None | Some("") if readiness == "Unknown" || readiness.is_null() => {
            report_health(reported.at("status"))
        }
        None | Some("" | "unreachable") => {}
        Some(other) => {
            kubelet
                .warn(
                    &node,
                    "InvalidSimulation",
                    format!("{ANNOTATION} of a node must be unreachable, not {other:?}"),
                )
                .await
        }
    }
    if kubelet.replace(&node, reported, "status").await? {
        return Ok(());
    }
    let mut tainted = node.clone();
    describe(&mut tainted, number);
    taint(&mut tainted);
    turn.replace(&node, tainted, "").await.map(drop)
}

/// What the addresses of a node that a test has added are made from. They count down, while those of the first nodes count up.
fn free_number(turn: &Turn<'_>, node: &Value) -> u32 {
    if !node["spec"]["podCIDR"].is_zero() && !node["status"]["addresses"].is_zero() {
        return 0;
    }
    let world = turn.cluster.world();
    let taken: HashSet<&str> = world
        .nodes()
        .map(|node| node["spec"]["podCIDR"].text())
        .collect();
    let is_ahead = |other: &&std::sync::Arc<NodeFacts>| {
        other["spec"]["podCIDR"].is_zero() && other.name() < node.name()
    };
    let mut free = (0..RANGES)
        .rev()
        .filter(|number| !taken.contains(pod_range(*number).as_str()));
    free.nth(world.nodes().filter(is_ahead).count())
        .unwrap_or(0)
}

async fn lose_touch(turn: &Turn<'_>, node: &Value, mut silent: Value) -> Result<(), Status> {
    for name in ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"] {
        let unknown = value!({
            "type": name, "status": "Unknown", "reason": "NodeStatusUnknown", "message": "Kubelet stopped posting node status.",
            "lastHeartbeatTime": &condition(&silent, name)["lastHeartbeatTime"],
        });
        silent.at("status").set_condition(unknown);
    }
    turn.replace(node, silent, "status").await?;
    turn.report(
        node,
        "NodeNotReady",
        format!("Node {} status is now: NodeNotReady", node.name()),
    )
    .await;
    Ok(())
}

fn taint(node: &mut Value) {
    let ready = condition(node, "Ready")["status"].text();
    let rules = [
        (
            "unschedulable",
            "NoSchedule",
            node["spec"]["unschedulable"].is_true(),
        ),
        ("not-ready", "NoSchedule", ready == "False"),
        ("not-ready", "NoExecute", ready == "False"),
        ("unreachable", "NoSchedule", ready == "Unknown"),
        ("unreachable", "NoExecute", ready == "Unknown"),
        (
            "memory-pressure",
            "NoSchedule",
            holds(node, "MemoryPressure"),
        ),
        ("disk-pressure", "NoSchedule", holds(node, "DiskPressure")),
        ("pid-pressure", "NoSchedule", holds(node, "PIDPressure")),
        (
            "network-unavailable",
            "NoSchedule",
            holds(node, "NetworkUnavailable"),
        ),
    ];
    let taints = node.at("spec").at("taints").items_mut();
    for (name, effect, is_due) in rules {
        let is_it = |taint: &Value| {
            taint["key"].text().strip_prefix(PREFIX) == Some(name) && taint["effect"] == effect
        };
        if !is_due {
            taints.retain(|taint| !is_it(taint));
        } else if !taints.iter().any(is_it) {
            taints.push(
                value!({"key": format!("{PREFIX}{name}"), "effect": effect, "timeAdded": now()}),
            );
        }
    }
    // A toleration's seconds are counted from this.
    for taint in taints
        .iter_mut()
        .filter(|it| it["effect"] == "NoExecute" && it["timeAdded"].is_null())
    {
        taint.set("timeAdded", now());
    }
}
