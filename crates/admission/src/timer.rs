//! How long the plugins take.
//!
//! Timing a plugin that decides at once would cost more than the plugin does, so those are measured
//! together as `BuiltIn`, and under their own names only when they refuse.

use std::time::{Duration, Instant};

use pintle_metrics::{Family, Histogram, Metrics};

use crate::Attributes;
use crate::plugin::Verdict;

pub(crate) type Durations = Family<Histogram, 4>;

pub(crate) fn register(metrics: &Metrics) -> Durations {
    metrics.histogram(
        "apiserver_admission_controller_admission_duration_seconds",
        "Time in each admission plugin.",
        ["name", "operation", "rejected", "type"],
        &[0.005, 0.025, 0.1, 0.5, 1.0, 2.5],
    )
}

/// Measures one phase of one request.
pub(crate) struct Timer<'a> {
    durations: &'a Durations,
    operation: &'static str,
    phase: &'static str,
    /// Moved on by the time in each plugin that is measured on its own.
    began: Instant,
}

impl<'a> Timer<'a> {
    pub fn start(durations: &'a Durations, request: &Attributes<'_>, phase: &'static str) -> Self {
        Self {
            durations,
            operation: request.operation.as_str(),
            phase,
            began: Instant::now(),
        }
    }

    pub fn checked(&self, name: &str, verdict: Verdict) -> Verdict {
        verdict.inspect_err(|_| self.observe(name, true, self.began.elapsed()))
    }

    pub async fn waited(&mut self, name: &str, plugin: impl Future<Output = Verdict>) -> Verdict {
        let began = Instant::now();
        let verdict = plugin.await;
        let taken = began.elapsed();
        self.began += taken;
        self.observe(name, verdict.is_err(), taken);
        verdict
    }

    pub fn finish(self) {
        self.observe("BuiltIn", false, self.began.elapsed());
    }

    fn observe(&self, name: &str, is_refusal: bool, taken: Duration) {
        let rejected = if is_refusal { "true" } else { "false" };
        self.durations
            .with([name, self.operation, rejected, self.phase])
            .observe(taken.as_secs_f64());
    }
}
