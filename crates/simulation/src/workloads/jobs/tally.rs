//! Counts a Job's pods, each once, and says when the Job is decided.
//!
//! A pod keeps a finalizer until the status names it as uncounted. It is counted when it has lost that.

use std::collections::HashSet;
use std::sync::Arc;

use pintle_value::{NULL, Status, Value, value};

use super::indexes::{self, Indexes, index_of};
use crate::cluster::{Kind, PodFacts, Turn, condition, int, size, time};

pub(super) const TRACKING: &str = "batch.kubernetes.io/job-tracking";
pub(super) const FAILURE_COUNT: &str = "batch.kubernetes.io/job-index-failure-count";
/// So that the status stays small.
const MOST_UNCOUNTED: usize = 500;

pub(super) fn is_tracked(pod: &Value) -> bool {
    pod.finalizers().any(|name| name == TRACKING)
}

/// How a Job ends, once its pods have.
pub(super) struct Verdict {
    pub is_success: bool,
    pub reason: String,
    pub message: String,
}

impl Verdict {
    fn new(is_success: bool, reason: &str, message: &str) -> Option<Verdict> {
        Some(Verdict {
            is_success,
            reason: reason.into(),
            message: message.into(),
        })
    }
}

#[derive(Default)]
pub(super) struct Tally {
    pub succeeded: i64,
    pub failed: i64,
    pub completed_indexes: Indexes,
    pub failed_indexes: Indexes,
    /// The pods that can lose their finalizer once the status has been written.
    pub recorded: Vec<Arc<PodFacts>>,
    /// Failed pods that are to be tried again, with how often their index has then failed. Each keeps
    /// its finalizer until its successor carries that number.
    pub retried: Vec<(Arc<PodFacts>, i64)>,
    fatal: Option<String>,
}

/// The first rule of the Job's failure policy that a failed pod meets, with its position.
fn rule_for<'a>(job: &'a Value, pod: &Value) -> Option<(usize, &'a Value)> {
    let statuses = ["containerStatuses", "initContainerStatuses"]
        .into_iter()
        .flat_map(|list| pod["status"][list].items());
    job["spec"]["podFailurePolicy"]["rules"]
        .items()
        .iter()
        .enumerate()
        .find(|(_, rule)| {
            let codes = &rule["onExitCodes"];
            let by_code = statuses.clone().any(|status| {
                let code = &status["state"]["terminated"]["exitCode"];
                !codes.is_null()
                    && !code.is_zero()
                    && (codes["containerName"].is_null()
                        || codes["containerName"] == status["name"])
                    && codes["values"].items().contains(code) == (codes["operator"] == "In")
            });
            by_code
                || rule["onPodConditions"]
                    .items()
                    .iter()
                    .any(|it| condition(pod, it["type"].text())["status"] == it["status"])
        })
}

impl Tally {
    /// Brings the counts of `job.status` up to date.
    pub fn take(turn: &Turn<'_>, job: &mut Value, pods: &[Arc<PodFacts>]) -> Result<Tally, Status> {
        let (spec, before) = (job["spec"].clone(), job["status"].clone());
        let (completions, is_indexed) = (
            int(&spec["completions"]),
            spec["completionMode"] == "Indexed",
        );
        let tracked: HashSet<&str> = pods
            .iter()
            .filter(|pod| is_tracked(pod))
            .map(|pod| pod.uid())
            .collect();
        let [(mut succeeded, mut won), (failed, mut lost)] = ["succeeded", "failed"].map(|field| {
            let listed = before["uncountedTerminatedPods"][field].texts();
            let (waiting, released): (Vec<_>, Vec<_>) =
                listed.partition(|uid| tracked.contains(uid));
            (int(&before[field]) + size(released), waiting)
        });
        let mut tally = Tally {
            completed_indexes: indexes::read(&before["completedIndexes"], completions),
            failed_indexes: indexes::read(&before["failedIndexes"], completions),
            ..Tally::default()
        };
        let is_replaced_early =
            spec["podReplacementPolicy"] != "Failed" && spec["podFailurePolicy"].is_null();
        let has_ended =
            |pod: &&Arc<PodFacts>| pod.is_finished() || pod.is_terminating() && is_replaced_early;
        for pod in pods
            .iter()
            .filter(|pod| is_tracked(pod))
            .filter(has_ended)
            .take(MOST_UNCOUNTED)
        {
            let index = index_of(pod).filter(|index| *index < completions);
            let is_listed = won.contains(&pod.uid()) || lost.contains(&pod.uid());
            if is_indexed && index.is_none() {
            } else if pod.phase != "Succeeded" || lost.contains(&pod.uid()) {
                let (is_counted, retry) = tally.judge_failure(turn, job, pod, pods)?;
                lost.extend((is_counted && !is_listed).then(|| pod.uid()));
                if let Some(failures) = retry {
                    tally.retried.push((pod.clone(), failures));
                    continue;
                }
            } else if is_indexed {
                tally
                    .completed_indexes
                    .extend(index.filter(|index| !tally.failed_indexes.contains(index)));
            } else if !is_listed {
                won.push(pod.uid());
            }
            tally.recorded.push(pod.clone());
        }
        let status = job.at("status");
        if is_indexed {
            succeeded = size(&tally.completed_indexes);
            status.set("completedIndexes", indexes::write(&tally.completed_indexes));
        }
        if !spec["backoffLimitPerIndex"].is_null() {
            status.set("failedIndexes", indexes::write(&tally.failed_indexes));
        }
        (tally.succeeded, tally.failed) = (succeeded + size(&won), failed + size(&lost));
        status.set("succeeded", succeeded);
        status.set("failed", failed);
        let [won, lost] = [won, lost].map(Value::from_iter);
        status.set(
            "uncountedTerminatedPods",
            value!({"succeeded": won, "failed": lost}),
        );
        Ok(tally)
    }

    /// Whether a failure counts, and how often its index has failed if that waits to be tried again.
    fn judge_failure(
        &mut self,
        turn: &Turn<'_>,
        job: &Value,
        pod: &PodFacts,
        pods: &[Arc<PodFacts>],
    ) -> Result<(bool, Option<i64>), Status> {
        let whole = turn.get(Kind::Pod, pod.name())?.unwrap_or_default();
        let (position, rule) = rule_for(job, &whole).unwrap_or((0, &NULL));
        let action = rule["action"].text();
        if action == "FailJob" {
            self.fatal = Some(format!(
                "Pod {}/{} failed, matching FailJob rule at index {position}",
                pod.namespace(),
                pod.name()
            ));
        }
        let is_counted = action != "Ignore";
        let Some((index, limit)) = index_of(pod).zip(job["spec"]["backoffLimitPerIndex"].as_i64())
        else {
            return Ok((is_counted, None));
        };
        let count = |pod: &Value| {
            pod.annotation(FAILURE_COUNT)
                .and_then(|it| it.parse::<i64>().ok())
                .unwrap_or(0)
        };
        let failures = count(pod) + i64::from(is_counted);
        if (action == "FailIndex" || failures > limit) && !self.completed_indexes.contains(&index) {
            self.failed_indexes.insert(index);
        }
        let is_successor = |other: &Arc<PodFacts>| {
            index_of(other) == Some(index)
                && is_tracked(other)
                && other.uid() != pod.uid()
                && count(other) >= failures
                && other.since >= pod.since
        };
        let is_settled = self.failed_indexes.contains(&index)
            || self.completed_indexes.contains(&index)
            || pods.iter().any(is_successor);
        Ok((is_counted, (!is_settled).then_some(failures)))
    }

    pub fn verdict(
        &self,
        turn: &Turn<'_>,
        job: &Value,
        active: &[Arc<PodFacts>],
    ) -> Option<Verdict> {
        for (name, is_success) in [("SuccessCriteriaMet", true), ("FailureTarget", false)] {
            let earlier = condition(job, name);
            if earlier["status"] == "True" {
                return Verdict::new(
                    is_success,
                    earlier["reason"].text(),
                    earlier["message"].text(),
                );
            }
        }
        let (spec, limit) = (&job["spec"], int(&job["spec"]["backoffLimit"]));
        let restarts: i64 = active.iter().map(|pod| pod.restarts).sum();
        let deadline = time(&job["status"]["startTime"])
            .zip(spec["activeDeadlineSeconds"].as_i64())
            .filter(|_| !spec["suspend"].is_true());
        let (completions, lost) = (spec["completions"].as_i64(), size(&self.failed_indexes));
        let is_met = |rule: &Value| {
            let named = indexes::runs(&rule["succeededIndexes"], completions.unwrap_or(0));
            let done = match rule["succeededIndexes"].is_null() {
                true => self.succeeded,
                false => size(
                    named
                        .clone()
                        .flat_map(|run| self.completed_indexes.range(run)),
                ),
            };
            let all = named.map(|run| run.end - run.start).sum();
            done > 0 && done >= rule["succeededCount"].as_i64().unwrap_or(all)
        };
        if let Some(message) = &self.fatal {
            Verdict::new(false, "PodFailurePolicy", message)
        } else if self.failed > limit
            || spec["template"]["spec"]["restartPolicy"] == "OnFailure" && restarts >= limit.max(1)
        {
            Verdict::new(
                false,
                "BackoffLimitExceeded",
                "Job has reached the specified backoff limit",
            )
        } else if deadline.is_some_and(|(start, seconds)| {
            turn.has_come(start.add_seconds(seconds.min(i32::MAX.into())))
        }) {
            Verdict::new(
                false,
                "DeadlineExceeded",
                "Job was active longer than specified deadline",
            )
        } else if spec["maxFailedIndexes"]
            .as_i64()
            .is_some_and(|most| lost > most)
        {
            Verdict::new(
                false,
                "MaxFailedIndexesExceeded",
                "Job has exceeded the specified maximal number of failed indexes",
            )
        } else if lost > 0 && Some(lost + self.succeeded) >= completions {
            Verdict::new(false, "FailedIndexes", "Job has failed indexes")
        } else if let Some(position) = spec["successPolicy"]["rules"]
            .items()
            .iter()
            .position(is_met)
        {
            Verdict::new(
                true,
                "SuccessPolicy",
                &format!("Matched rules at index {position}"),
            )
        } else if active.is_empty() && self.succeeded >= completions.unwrap_or(1) {
            Verdict::new(
                true,
                "CompletionsReached",
                "Reached expected number of succeeded pods",
            )
        } else {
            None
        }
    }
}
