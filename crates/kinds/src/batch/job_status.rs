//! What a controller may report of a Job.

use pintle_api::batch_v1::{Job, JobStatus};

use super::job_spec::is_indexed;
use crate::formats::indexes;
use crate::prelude::*;

pub(super) fn has_condition(status: JobStatus<'_>, name: &str) -> bool {
    status
        .conditions()
        .iter()
        .any(|condition| condition.r#type() == name && condition.status() == "True")
}

pub(super) fn validate(job: Job<'_>, errors: &mut FieldErrors) {
    let status = job.status();
    errors.non_negative([
        status.active(),
        status.succeeded(),
        status.failed(),
        status.ready(),
        status.terminating(),
    ]);
    let uncounted = status
        .uncounted_terminated_pods()
        .succeeded()
        .iter()
        .chain(status.uncounted_terminated_pods().failed());
    uncounted
        .clone()
        .for_each(|uid| errors.refuse_if(uid.is_empty(), uid, "must not be empty"));
    errors.unique(uncounted.filter(|uid| !uid.is_empty()));
}

/// These rules came with controllers other than Kubernetes' own. A fault that the stored status has may stay.
pub(super) fn validate_progress(
    job: Job<'_>,
    stored: Job<'_>,
    settings: &Settings,
    errors: &mut FieldErrors,
) {
    if !settings.features.has(Gate::JobManagedBy) {
        return;
    }
    let known = contradictions(stored);
    errors.extend(contradictions(job).into_iter().filter(|fault| {
        !known
            .iter()
            .any(|old| old.path == fault.path && old.detail == fault.detail)
    }));
    let (new, old) = (job.status(), stored.status());
    for name in ["Failed", "Complete", "FailureTarget", "SuccessCriteriaMet"] {
        errors.refuse_if(
            has_condition(old, name) && !has_condition(new, name),
            new.conditions(),
            "a terminal condition cannot be withdrawn",
        );
    }
    errors.refuse_if(
        new.failed().get() < old.failed().get(),
        new.failed(),
        "cannot decrease the failed counter",
    );
    // Scaling an indexed Job down forgets the indexes that are removed.
    let is_elastic = is_indexed(job.spec()) && job.spec().completions() == job.spec().parallelism();
    errors.refuse_if(
        !is_elastic && new.succeeded().get() < old.succeeded().get(),
        new.succeeded(),
        "cannot decrease the succeeded counter",
    );
    if old.completion_time().is_set() && new.completion_time().is_set() {
        errors.immutable(new.completion_time(), old.completion_time());
    }
    // The controller starts the clock again when a Job is resumed.
    let is_resuming = has_condition(old, "Suspended")
        && new
            .conditions()
            .iter()
            .any(|condition| condition.r#type() == "Suspended" && condition.status() == "False");
    if old.start_time().is_set()
        && new.start_time() != old.start_time()
        && !is_resuming
        && !job.spec().suspend().get()
    {
        const WHY: &str = "cannot be changed or removed unless the job is suspended";
        if settings.features.has(Gate::JobStartTimeInvalid) {
            errors.invalid(new.start_time(), new.start_time(), WHY)
        } else {
            errors.required(new.start_time(), WHY)
        }
    }
}

fn contradictions(job: Job<'_>) -> FieldErrors {
    let (spec, status) = (job.spec(), job.status());
    let mut errors = FieldErrors::new();
    let [complete, failed, failing, succeeding] =
        ["Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"]
            .map(|name| has_condition(status, name));
    errors.refuse_if(
        (complete || succeeding) && (failed || failing),
        status.conditions(),
        "a job cannot both succeed and fail",
    );
    errors.refuse_if(
        failed && !failing,
        status.conditions(),
        "cannot set Failed=True without the FailureTarget=True condition",
    );
    errors.refuse_if(
        complete && !succeeding,
        status.conditions(),
        "cannot set Complete=True without the SuccessCriteriaMet=True condition",
    );
    let (start, end) = (status.start_time(), status.completion_time());
    errors.refuse_if(
        end.is_set() && !complete,
        end,
        "cannot be set when there is no Complete=True condition",
    );
    errors.refuse_if(
        end.is_set() && end.get() < start.get(),
        end,
        "must be equal to or after `startTime`",
    );
    if complete {
        errors.require(end);
    }
    if complete || failed {
        if !(spec.suspend().get() && spec.completions().opt() == Some(0)) {
            errors.require(start);
        }
        [status.active(), status.terminating()]
            .into_iter()
            .for_each(|pods| {
                errors.refuse_if(pods.get() > 0, pods, "must be 0 for a finished job")
            });
        let uncounted = status.uncounted_terminated_pods();
        errors.refuse_if(
            !uncounted.tree().is_zero(),
            uncounted,
            "must be empty for a finished job",
        );
    }
    errors.refuse_if(
        status.ready().is_set() && status.ready().get() > status.active().get(),
        status.ready(),
        "cannot set more ready pods than active",
    );
    let (completed, lost) = (status.completed_indexes(), status.failed_indexes());
    errors.refuse_if(
        completed.is_set() && !is_indexed(spec),
        completed,
        "requires indexed completion mode",
    );
    errors.refuse_if(
        lost.is_set() && !spec.backoff_limit_per_index().is_set(),
        lost,
        "requires backoffLimitPerIndex",
    );
    let all = spec.completions().opt().unwrap_or(i64::MAX);
    let [done, given_up] = [completed, lost].map(|list| {
        indexes::parse(&list, all)
            .inspect_err(|why| errors.invalid(list, list, why))
            .unwrap_or_default()
    });
    errors.refuse_if(
        indexes::overlap(&done, &given_up),
        lost,
        "must not overlap completedIndexes",
    );
    errors
}
