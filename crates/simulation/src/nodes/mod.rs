//! The simulated nodes, and what becomes of the pods on them.

mod containers;
mod eviction;
mod health;
mod kubelet;
mod prerequisites;
mod registration;
mod script;

pub(crate) use health::tend;
use pintle_value::{Status, Value};
pub(crate) use registration::register;

use crate::cluster::{Turn, holds};

/// Looks after a pod that is on a node, if that node is or was simulated.
pub(crate) async fn host(turn: &Turn<'_>, pod: Value) -> Result<(), Status> {
    let (node, is_lost, facts) = {
        let world = turn.cluster.world();
        let Some(host) = world.hosts.get(pod["spec"]["nodeName"].text()) else {
            return Ok(());
        };
        (
            host.node.clone(),
            host.is_lost,
            world.pod(pod.namespace(), pod.name()).cloned(),
        )
    };
    if is_lost {
        return eviction::collect(turn, &pod).await;
    }
    let Some((node, facts)) = node.zip(facts) else {
        return Ok(());
    };
    if eviction::evict_for_taints(turn, &pod, &node).await? {
        Ok(())
    } else if holds(&node, "Ready") {
        kubelet::run(turn, &pod, &facts, &node).await
    } else {
        eviction::mark_unready(turn, &pod).await
    }
}
