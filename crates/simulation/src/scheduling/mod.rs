//! The scheduler. It places the pods of `default-scheduler`, and only on simulated nodes.

mod choice;
mod neighbours;
mod preemption;

use pintle_value::{Status, Str, Value, value};

use crate::cluster::{Client, Kind, Topic, Turn, condition};
use crate::volumes::Needs;
use choice::{Applicant, Refusals};
use preemption::Plan;

enum Outcome {
    Node(Str),
    Refused(Refusals, Option<Plan>),
}

pub(crate) async fn schedule(turn: &Turn<'_>, pod: Value) -> Result<(), Status> {
    let spec = &pod["spec"];
    if spec["schedulerName"] != "default-scheduler"
        || !spec["schedulingGates"].is_zero()
        || pod.is_terminating()
    {
        return Ok(());
    }
    let scheduler = &Client::scheduler(turn.cluster);
    let needs = Needs::of(turn, &pod)?;
    let outcome = {
        let mut world = turn.cluster.world();
        let facts = world.pod(pod.namespace(), pod.name());
        let Some(facts) = facts
            .filter(|facts| facts.node.is_empty() && !facts.is_finished())
            .cloned()
        else {
            return Ok(());
        };
        let applicant = Applicant::new(&pod, &facts, &needs, &world, &turn.cluster.namespaces);
        match applicant.choose(&world) {
            Ok(node) => {
                world.assume(&pod, &node);
                Outcome::Node(node)
            }
            Err(refusals) => Outcome::Refused(refusals, preemption::plan(&applicant, &world)),
        }
    };
    match outcome {
        Outcome::Node(node) => {
            let bound = bind(scheduler, &pod, &node, &needs).await;
            if bound.is_err()
                && turn
                    .get(Kind::Pod, pod.name())?
                    .is_some_and(|it| it["spec"]["nodeName"].is_zero())
            {
                turn.cluster.world().assume(&pod, "");
            }
            pintle_controllers::unless_gone(bound)
        }
        Outcome::Refused(refusals, plan) => {
            turn.wait_for(Topic::Room);
            turn.wait_for(Topic::Change(Kind::Node));
            if refusals.concern_neighbours() {
                turn.wait_for(Topic::Neighbours);
            }
            needs.wait(turn);
            explain(scheduler, &pod, &refusals, plan).await
        }
    }
}

async fn bind(
    scheduler: &Client<'_>,
    pod: &Value,
    node: &str,
    needs: &Needs,
) -> Result<(), Status> {
    let (cluster, namespace, name) = (scheduler.cluster, pod.namespace(), pod.name());
    needs.reserve(scheduler, node).await?;
    let row = cluster
        .catalog
        .exchanged("v1", "Binding")
        .ok_or_else(|| Status::internal("Bindings are not served"))?;
    let binding = value!({
        "metadata": {"namespace": namespace, "name": name, "uid": pod.uid()},
        "target": {"kind": "Node", "name": node},
    });
    scheduler
        .writer
        .bind(cluster.table(Kind::Pod), row, binding)
        .await?;
    scheduler
        .report(
            pod,
            "Scheduled",
            format!("Successfully assigned {namespace}/{name} to {node}"),
        )
        .await;
    Ok(())
}

/// Tells a pod why it waits, and makes room for it if there is a plan.
async fn explain(
    scheduler: &Client<'_>,
    pod: &Value,
    refusals: &Refusals,
    plan: Option<Plan>,
) -> Result<(), Status> {
    let (message, mut told) = (refusals.to_string(), pod.clone());
    let is_news = condition(pod, "PodScheduled")["message"] != message.as_str();
    let status = told.at("status");
    status.set_condition(value!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": &message}));
    status.set_or_remove("nominatedNodeName", plan.as_ref().map(|plan| &plan.node));
    scheduler.replace(pod, told, "status").await?;
    if is_news {
        scheduler.warn(pod, "FailedScheduling", message).await;
    }
    match plan {
        Some(plan) => plan.carry_out(scheduler, pod).await,
        None => Ok(()),
    }
}
