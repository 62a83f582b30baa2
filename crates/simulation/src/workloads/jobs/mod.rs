//! Jobs, and their deletion after `ttlSecondsAfterFinished`.

mod indexes;
mod tally;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use pintle_release::Gate;
use pintle_value::{Status, Value, value};

use super::{ownership, pods};
use crate::cluster::{
    Client, Kind, PodFacts, Turn, condition, controller_of, holds, int, now, size, time, truth,
};
use indexes::{INDEX, index_of};
use tally::{FAILURE_COUNT, TRACKING, Tally, Verdict, is_tracked};

/// The real controller's longest pause after a failure.
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);

/// The condition that ended a Job, if one has.
pub(super) fn ending(job: &Value) -> Option<&Value> {
    ["Complete", "Failed"]
        .into_iter()
        .find(|name| holds(job, name))
        .map(|name| condition(job, name))
}

fn is_ours(job: &Value) -> bool {
    matches!(
        job["spec"]["managedBy"].text(),
        "" | "kubernetes.io/job-controller"
    )
}

/// Takes the finalizer from a pod that no Job will count. Returns whether it did.
pub(crate) async fn let_go_of_stray(turn: &Turn<'_>, pod: &Value) -> Result<bool, Status> {
    let owner = controller_of(pod);
    if !is_tracked(pod) || !owner.is_null() && Kind::of(owner) != Some(Kind::Job) {
        return Ok(false);
    }
    let job = turn
        .get(Kind::Job, owner["name"].text())?
        .filter(|job| owner["uid"] == job.uid());
    if job.is_some_and(|job| !is_ours(&job) || ending(&job).is_none()) {
        return Ok(false);
    }
    untrack(&Client::controller(turn.cluster, "job-controller"), pod)
        .await
        .map(|()| true)
}

async fn untrack(client: &Client<'_>, pod: &Value) -> Result<(), Status> {
    client
        .edit(pod, "", |pod| pod.remove_finalizer(TRACKING))
        .await
}

async fn untrack_all(turn: &Turn<'_>, pods: &[Arc<PodFacts>]) -> Result<(), Status> {
    join_all(
        pods.iter()
            .filter(|pod| is_tracked(pod))
            .map(|pod| untrack(turn, pod)),
    )
    .await
    .into_iter()
    .collect()
}

pub(crate) async fn run_job(turn: &Turn<'_>, job: Value) -> Result<(), Status> {
    if let Some(ending) = ending(&job) {
        return expire(turn, &job, ending).await;
    }
    if !is_ours(&job) {
        return Ok(());
    }
    let (all, mut next) = (ownership::claim_pods(turn, &job).await?, job.clone());
    let is_suspended = job["spec"]["suspend"].is_true();
    if !is_suspended && (job["status"]["startTime"].is_null() || holds(&job, "Suspended")) {
        next.at("status").set("startTime", now());
    }
    let mut tally = Tally::take(turn, &mut next, &all)?;
    let active = Vec::from_iter(all.iter().filter(|pod| pod.is_active()).cloned());
    let verdict = tally.verdict(turn, &next, &active);
    let outcome = match &verdict {
        Some(verdict) => {
            tally
                .recorded
                .extend(tally.retried.drain(..).map(|(pod, _)| pod));
            // Pods that a failure cuts short count as failed, and those that a success does as nothing.
            untrack_all(turn, if verdict.is_success { &active } else { &[] }).await?;
            pods::delete(turn, &job, &active).await
        }
        None if job.is_terminating() => Ok(()),
        None => staff(turn, &job, &tally, &all, active).await,
    };

    let all = turn.pods_of(job.uid());
    let (active, status) = (all.iter().filter(|pod| pod.is_active()), next.at("status"));
    status.set("active", size(active.clone()));
    status.set("ready", size(active.filter(|pod| pod.is_ready())));
    if turn.has(Gate::JobPodReplacementPolicy) {
        status.set(
            "terminating",
            size(all.iter().filter(|pod| pod.is_stopping())),
        );
    }
    let is_over = all.iter().all(|pod| pod.is_finished() && !is_tracked(pod))
        && status["uncountedTerminatedPods"]
            .fields()
            .values()
            .all(Value::is_zero);
    let news = match &verdict {
        Some(verdict) => conclude(turn, status, verdict, is_over),
        None if is_suspended == holds(&job, "Suspended") => None,
        None => {
            let deed = if is_suspended { "Suspended" } else { "Resumed" };
            let message = format!("Job {}", deed.to_lowercase());
            declare(
                status,
                "Suspended",
                is_suspended,
                &format!("Job{deed}"),
                &message,
            );
            Some((deed, message))
        }
    };
    turn.replace(&job, next, "status").await?;
    match news {
        Some((reason, message)) if verdict.as_ref().is_some_and(|it| !it.is_success) => {
            turn.warn(&job, reason, message).await
        }
        Some((reason, message)) => turn.report(&job, reason, message).await,
        None => {}
    }
    untrack_all(turn, &tally.recorded).await.and(outcome)
}

fn declare(status: &mut Value, name: &str, is_true: bool, reason: &str, message: &str) {
    if !status["conditions"]
        .items()
        .iter()
        .any(|it| it["type"] == name && it["status"] == truth(is_true))
    {
        status.set_condition(value!({"type": name, "status": truth(is_true), "reason": reason, "message": message, "lastProbeTime": now()}));
    }
}

/// Announces a verdict, and makes it final if all pods have ended and been counted. Returns the event for that.
fn conclude<'v>(
    turn: &Turn<'_>,
    status: &mut Value,
    verdict: &'v Verdict,
    is_over: bool,
) -> Option<(&'v str, String)> {
    let Verdict {
        is_success,
        reason,
        message,
    } = verdict;
    if !is_success {
        declare(status, "FailureTarget", true, reason, message);
    } else if turn.has(Gate::JobSuccessPolicy) {
        declare(status, "SuccessCriteriaMet", true, reason, message);
    }
    if !is_over {
        return None;
    }
    declare(
        status,
        if *is_success { "Complete" } else { "Failed" },
        true,
        reason,
        message,
    );
    if *is_success {
        status.set("completionTime", now());
        return Some(("Completed", "Job completed".into()));
    }
    Some((reason, message.clone()))
}

/// Makes or deletes pods until as many are active as should be.
async fn staff(
    turn: &Turn<'_>,
    job: &Value,
    tally: &Tally,
    all: &[Arc<PodFacts>],
    mut active: Vec<Arc<PodFacts>>,
) -> Result<(), Status> {
    let (spec, is_indexed) = (&job["spec"], job["spec"]["completionMode"] == "Indexed");
    let wanted = match spec["completions"].as_i64() {
        _ if spec["suspend"].is_true() => 0,
        Some(completions) => (completions - tally.succeeded - size(&tally.failed_indexes))
            .min(int(&spec["parallelism"])),
        // A work queue is empty once a pod has succeeded.
        None if tally.succeeded > 0 => size(&active),
        None => int(&spec["parallelism"]),
    };
    let (wanted, mut busy) = (wanted.max(0) as usize, HashSet::new());
    pods::sort_for_deletion(&mut active);
    active.reverse();
    let has_no_work = |pod: &mut Arc<PodFacts>| {
        is_indexed
            && index_of(pod)
                .is_none_or(|index| index >= int(&spec["completions"]) || !busy.insert(index))
    };
    let mut surplus = Vec::from_iter(active.extract_if(.., has_no_work));
    surplus.extend(active.drain(wanted.min(active.len())..));
    if !surplus.is_empty() {
        untrack_all(turn, &surplus).await?;
        return pods::delete(turn, job, &surplus).await;
    }

    let stopping = Vec::from_iter(
        all.iter()
            .filter(|pod| pod.is_stopping() && spec["podReplacementPolicy"] == "Failed"),
    );
    let missing = wanted.saturating_sub(active.len() + stopping.len());
    let has_rested =
        |pod: &PodFacts, failures: i64| turn.has_backed_off(pod, failures - 1, LONGEST_BACKOFF);
    let last_success = all
        .iter()
        .filter(|pod| pod.phase == "Succeeded")
        .map(|pod| pod.since)
        .max();
    let streak = all.iter().filter(|pod| {
        pod.phase == "Failed" && !pod.is_terminating() && Some(pod.since) > last_success
    });
    let is_per_index = !spec["backoffLimitPerIndex"].is_null();
    if missing == 0
        || !is_per_index
            && streak
                .clone()
                .max_by_key(|pod| pod.since)
                .is_some_and(|last| !has_rested(last, size(streak)))
    {
        return Ok(());
    }
    let mut model = pods::from_template(job, &spec["template"]);
    model
        .metadata_mut()
        .at("finalizers")
        .items_mut()
        .push(TRACKING.into());
    if !is_indexed {
        return pods::create(turn, job, std::iter::repeat_n(model, missing)).await;
    }
    // A pod that has ended and is yet to be counted still holds its index.
    let is_recorded = |pod: &PodFacts| {
        tally
            .recorded
            .iter()
            .chain(tally.retried.iter().map(|(pod, _)| pod))
            .any(|it| it.uid() == pod.uid())
    };
    let uncounted = all
        .iter()
        .filter(|pod| pod.phase == "Succeeded" && is_tracked(pod) && !is_recorded(pod));
    busy.extend(
        stopping
            .into_iter()
            .chain(uncounted)
            .filter_map(|pod| index_of(pod)),
    );
    let open = (0..int(&spec["completions"])).filter(|index| {
        ![&tally.completed_indexes, &tally.failed_indexes]
            .iter()
            .any(|done| done.contains(index))
            && !busy.contains(index)
    });
    let made = open.filter_map(|index| {
        match tally
            .retried
            .iter()
            .find(|(pod, _)| index_of(pod) == Some(index))
        {
            Some((pod, failures)) => has_rested(pod, *failures)
                .then(|| indexed(model.clone(), job, index, Some(*failures))),
            None => Some(indexed(
                model.clone(),
                job,
                index,
                is_per_index.then_some(0),
            )),
        }
    });
    let made = Vec::from_iter(made.take(missing.min(pods::BURST)));
    pods::create(turn, job, made.into_iter()).await
}

/// Tells a pod its index in every way that it could look for it.
fn indexed(mut pod: Value, job: &Value, index: i64, failures: Option<i64>) -> Value {
    let suffix = format!("-{index}-");
    let stem = job.name().get(..58 - suffix.len()).unwrap_or(job.name());
    let metadata = pod.metadata_mut();
    metadata.set("generateName", format!("{stem}{suffix}"));
    metadata.at("labels").set(INDEX, index.to_string());
    metadata.at("annotations").set(INDEX, index.to_string());
    metadata
        .at("annotations")
        .set_or_remove(FAILURE_COUNT, failures.map(|count| count.to_string()));
    pod.at("spec")
        .set("hostname", format!("{}-{index}", job.name()));
    let variable = value!({"name": "JOB_COMPLETION_INDEX", "valueFrom": {"fieldRef": {"fieldPath": format!("metadata.labels['{INDEX}']")}}});
    for list in ["initContainers", "containers"] {
        for container in pod.at("spec").at(list).items_mut() {
            let variables = container.at("env").items_mut();
            if !variables.iter().any(|own| own["name"] == variable["name"]) {
                variables.push(variable.clone());
            }
        }
    }
    pod
}

async fn expire(turn: &Turn<'_>, job: &Value, ending: &Value) -> Result<(), Status> {
    if is_ours(job) {
        untrack_all(turn, &turn.pods_of(job.uid())).await?;
    }
    let term =
        time(&ending["lastTransitionTime"]).zip(job["spec"]["ttlSecondsAfterFinished"].as_i64());
    if job.is_terminating()
        || !term.is_some_and(|(ended, seconds)| turn.has_come(ended.add_seconds(seconds)))
    {
        return Ok(());
    }
    let controller = Client::controller(turn.cluster, "ttl-after-finished-controller");
    controller
        .delete_with(job, value!({"propagationPolicy": "Foreground"}))
        .await
}
