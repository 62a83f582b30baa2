//! CronJobs. They keep the real time; a schedule without a zone is in UTC.

use pintle_kinds::Schedule;
use pintle_value::time::Time;
use pintle_value::{Status, Value, value};

use super::jobs::ending;
use crate::cluster::{Kind, Turn, age_rank, controlled_by, holds, int, reference, time};

pub(crate) async fn start_jobs(turn: &Turn<'_>, cron: Value) -> Result<(), Status> {
    let (mut jobs, mut next) = (turn.dependents(Kind::Job, cron.uid())?, cron.clone());
    jobs.sort_by(|left, right| age_rank(left).cmp(&age_rank(right)));
    let (ended, mut running): (Vec<_>, Vec<_>) =
        jobs.into_iter().partition(|job| ending(job).is_some());
    let listed = cron["status"]["active"].items();
    let is_listed = |job: &Value| listed.iter().any(|it| it["uid"] == job.uid());
    // One that a user has made from the CronJob is not its to wait for.
    running.retain(|job| is_listed(job) || job.annotation(SCHEDULED_AT).is_some());
    if let Some(due) = due(turn, &cron)?
        .filter(|_| running.is_empty() || cron["spec"]["concurrencyPolicy"] != "Forbid")
    {
        if cron["spec"]["concurrencyPolicy"] == "Replace" {
            for job in running
                .extract_if(.., |job| job.name() != name_for(&cron, due))
                .collect::<Vec<_>>()
            {
                remove(turn, &cron, &job).await?;
            }
        }
        running.extend(start(turn, &cron, due).await?);
        next.at("status").set("lastScheduleTime", due.to_rfc3339());
    }
    let status = next.at("status");
    let entry = |job: &Value| {
        listed
            .iter()
            .find(|it| it["uid"] == job.uid())
            .cloned()
            .unwrap_or_else(|| reference(job))
    };
    status.set("active", running.iter().map(entry).collect::<Value>());
    let successes = ended
        .iter()
        .map(|job| &job["status"]["completionTime"])
        .chain([&cron["status"]["lastSuccessfulTime"]]);
    status.set_or_remove(
        "lastSuccessfulTime",
        successes.filter_map(time).max().map(Time::to_rfc3339),
    );
    turn.replace(&cron, next, "status").await?;
    for job in ended.iter().filter(|job| is_listed(job)) {
        let message = format!(
            "Saw completed job: {}, condition: {}",
            job.name(),
            ending(job).map_or("", |it| it["type"].text())
        );
        turn.report(&cron, "SawCompletedJob", message).await;
    }
    for (outcome, limit) in [
        ("Complete", "successfulJobsHistoryLimit"),
        ("Failed", "failedJobsHistoryLimit"),
    ] {
        let kept = Vec::from_iter(
            ended
                .iter()
                .filter(|job| holds(job, outcome) && !job.is_terminating()),
        );
        for job in &kept[..kept
            .len()
            .saturating_sub(int(&cron["spec"][limit]) as usize)]
        {
            remove(turn, &cron, job).await?;
        }
    }
    Ok(())
}

const SCHEDULED_AT: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";

/// The latest time that has come and has had no Job. The task is run again at the next.
fn due(turn: &Turn<'_>, cron: &Value) -> Result<Option<Time>, Status> {
    let spec = &cron["spec"];
    if spec["suspend"].is_true() || cron.is_terminating() {
        return Ok(None);
    }
    let schedule = Schedule::parse(spec["schedule"].text(), spec["timeZone"].text())
        .map_err(Status::bad_request)?;
    let now = Time::now().unix();
    let last = time(&cron["status"]["lastScheduleTime"])
        .or(time(&cron.metadata()["creationTimestamp"]))
        .map_or(now, Time::unix);
    let due = schedule.last_between(last, now);
    if let Some(next) = schedule.next_after(due.unwrap_or(last))
        && turn.has_come(Time::from_unix(next, 0))
    {
        turn.again_after(std::time::Duration::ZERO);
    }
    let is_timely = |due: &i64| {
        spec["startingDeadlineSeconds"]
            .as_i64()
            .is_none_or(|seconds| now - due <= seconds)
    };
    Ok(due.filter(is_timely).map(|due| Time::from_unix(due, 0)))
}

/// The name is what keeps one time from getting two Jobs.
fn name_for(cron: &Value, due: Time) -> String {
    format!("{}-{}", cron.name(), due.unix() / 60)
}

async fn start(turn: &Turn<'_>, cron: &Value, due: Time) -> Result<Option<Value>, Status> {
    let mut job = cron["spec"]["jobTemplate"].clone();
    let mut metadata = value!({"namespace": cron.namespace(), "name": name_for(cron, due), "ownerReferences": [controlled_by(cron)]});
    metadata.copy_field("labels", job.metadata());
    metadata.copy_field("annotations", job.metadata());
    metadata
        .at("annotations")
        .set(SCHEDULED_AT, due.to_rfc3339());
    job.set("metadata", metadata);
    match turn.create(Kind::Job, job).await {
        Ok(job) => {
            turn.report(
                cron,
                "SuccessfulCreate",
                format!("Created job {}", job.name()),
            )
            .await;
            Ok(Some(job))
        }
        Err(status) if status.is_already_exists() => Ok(None),
        Err(status) => {
            turn.warn(
                cron,
                "FailedCreate",
                format!("Error creating job: {}", status.message),
            )
            .await;
            Err(status)
        }
    }
}

async fn remove(turn: &Turn<'_>, cron: &Value, job: &Value) -> Result<(), Status> {
    turn.delete(job).await?;
    turn.report(
        cron,
        "SuccessfulDelete",
        format!("Deleted job {}", job.name()),
    )
    .await;
    Ok(())
}
