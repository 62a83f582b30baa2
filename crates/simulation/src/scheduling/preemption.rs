//! Makes room for a pod by deleting pods of lower priority.

use pintle_value::{Status, Str, Value, value};

use super::choice::Applicant;
use crate::cluster::{Amounts, Client, Host, NodeFacts, PodFacts, World};

pub(super) struct Plan {
    pub node: Str,
    /// Those that are being deleted already are not among them.
    victims: Vec<PodFacts>,
}

/// The plan that spares the most important pods, and then the most pods.
pub(super) fn plan(applicant: &Applicant<'_>, world: &World) -> Option<Plan> {
    if applicant.spec["preemptionPolicy"] == "Never" {
        return None;
    }
    let plans = world
        .hosts
        .values()
        .filter_map(|host| plan_on(applicant, host.node.as_ref()?, host));
    plans.min_by_key(|plan| {
        (
            plan.victims.iter().map(|pod| pod.priority).max(),
            plan.victims.len(),
        )
    })
}

fn plan_on(applicant: &Applicant<'_>, node: &NodeFacts, host: &Host) -> Option<Plan> {
    let (mut lower, mut kept): (Vec<_>, Vec<_>) = applicant
        .rivals(host)
        .partition(|pod| pod.priority < applicant.facts.priority);
    let has_room = |kept: &[&PodFacts]| {
        let mut taken = Amounts::default();
        kept.iter().for_each(|pod| taken.add(&pod.requests, 1));
        applicant
            .shortages(node, &taken, kept.iter().copied())
            .is_empty()
    };
    if lower.is_empty() || applicant.objection(node).is_some() || !has_room(&kept) {
        return None;
    }
    lower.retain(|pod| !pod.is_terminating());
    lower.sort_by_key(|pod| -pod.priority);
    let mut victims = Vec::new();
    for pod in lower {
        kept.push(pod);
        if !has_room(&kept) {
            victims.extend(kept.pop().cloned());
        }
    }
    Some(Plan {
        node: node.name().into(),
        victims,
    })
}

impl Plan {
    pub async fn carry_out(self, scheduler: &Client<'_>, pod: &Value) -> Result<(), Status> {
        let condition = value!({
            "type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler",
            "message": "default-scheduler: preempting to accommodate a higher priority pod",
        });
        for victim in &self.victims {
            scheduler
                .edit(victim, "status", |victim| {
                    victim.at("status").set_condition(condition.clone())
                })
                .await?;
            scheduler.delete(victim).await?;
            scheduler
                .report(
                    victim,
                    "Preempted",
                    format!("Preempted by pod {} on node {}", pod.uid(), self.node),
                )
                .await;
        }
        Ok(())
    }
}
