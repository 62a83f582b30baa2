//! Tells operators how webhooks are doing, without a line for each failed call.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pintle_admission::Operation;
use pintle_metrics::{Counter, Family, Histogram, LATENCY_BUCKETS, Metrics};
use pintle_net::{CallError, CallStage};
use pintle_value::Status;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Mutating,
    Validating,
}

/// How long the same failure stays out of the log.
const QUIET: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Allowed,
    Denied,
    FailedOpen,
    FailedClosed,
}

pub(crate) struct WebhookMetrics {
    durations: Family<Histogram, 4>,
    requests: Family<Counter, 5>,
    rejections: Family<Counter, 5>,
    failed_open: Family<Counter, 2>,
}

impl WebhookMetrics {
    pub fn new(metrics: &Metrics) -> Self {
        Self {
            durations: metrics.histogram(
                "apiserver_admission_webhook_admission_duration_seconds",
                "How long calls of admission webhooks take.",
                ["name", "operation", "rejected", "type"],
                LATENCY_BUCKETS,
            ),
            requests: metrics.counter(
                "apiserver_admission_webhook_request_total",
                "Calls of admission webhooks.",
                ["code", "name", "operation", "rejected", "type"],
            ),
            rejections: metrics.counter(
                "apiserver_admission_webhook_rejection_count",
                "Requests refused by, or for want of, a webhook.",
                ["error_type", "name", "operation", "rejection_code", "type"],
            ),
            failed_open: metrics.counter(
                "apiserver_admission_webhook_fail_open_count",
                "Requests let through unchecked because a webhook failed.",
                ["name", "type"],
            ),
        }
    }

    pub(crate) fn observe(
        &self,
        name: &str,
        phase: Phase,
        operation: Operation,
        outcome: Outcome,
        refusal: Option<&Status>,
        took: Duration,
    ) {
        let phase = if phase == Phase::Mutating {
            "admit"
        } else {
            "validating"
        };
        let operation = operation.as_str();
        let rejected = if refusal.is_some() { "true" } else { "false" };
        let code = refusal
            .map_or(
                if outcome == Outcome::Allowed {
                    200
                } else {
                    500
                },
                |status| status.code,
            )
            .to_string();
        self.durations
            .with([name, operation, rejected, phase])
            .observe(took.as_secs_f64());
        self.requests
            .with([&code, name, operation, rejected, phase])
            .inc();
        match outcome {
            Outcome::Allowed => {}
            Outcome::Denied => self
                .rejections
                .with(["no_error", name, operation, &code, phase])
                .inc(),
            Outcome::FailedClosed => self
                .rejections
                .with(["calling_webhook_error", name, operation, &code, phase])
                .inc(),
            Outcome::FailedOpen => self.failed_open.with([name, phase]).inc(),
        }
    }
}

/// The run of failures that one webhook is in.
#[derive(Default)]
pub(crate) struct FailureLog(Mutex<Option<Run>>);

struct Run {
    stage: CallStage,
    logged: Instant,
    /// Failures since then.
    unlogged: u64,
}

impl FailureLog {
    /// Logs a failure at a new stage at once, repeats as a count, and the recovery.
    pub fn note(
        &self,
        webhook: &str,
        failure: Option<&CallError>,
        fails_open: bool,
        took: Duration,
    ) {
        let mut run = self.0.lock();
        match (failure, run.as_mut()) {
            (None, None) => {}
            (Some(error), Some(run))
                if run.stage == error.stage && run.logged.elapsed() < QUIET =>
            {
                run.unlogged += 1
            }
            (None, Some(Run { unlogged, .. })) => {
                tracing::info!(
                    webhook,
                    failures_since_last_line = *unlogged,
                    "the webhook answers again"
                );
                *run = None;
            }
            (Some(error), earlier) => {
                let count = earlier.map_or(0, |run| run.unlogged) + 1;
                let requests = if fails_open {
                    "let through unchecked"
                } else {
                    "refused"
                };
                tracing::warn!(
                    webhook, stage = %error.stage, address = error.address, ?took, count, requests,
                    "failed calling webhook: {}", error.detail
                );
                *run = Some(Run {
                    stage: error.stage,
                    logged: Instant::now(),
                    unlogged: 0,
                });
            }
        }
    }
}
