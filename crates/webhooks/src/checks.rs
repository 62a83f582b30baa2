//! The metrics of admission policies.

use std::time::Instant;

use pintle_metrics::{Counter, Family, Histogram, Metrics};

const BUCKETS: &[f64] = &[0.0000005, 0.001, 0.01, 0.1, 1.0];

pub(crate) struct Checks {
    validations: Measure<4>,
    mutations: Measure<3>,
}

struct Measure<const N: usize>(Family<Counter, N>, Family<Histogram, N>);

impl<const N: usize> Measure<N> {
    fn note(&self, labels: [&str; N], began: Instant) {
        self.0.with(labels).inc();
        self.1.with(labels).observe(began.elapsed().as_secs_f64());
    }
}

fn error_type(is_error: bool) -> &'static str {
    if is_error {
        "invalid_error"
    } else {
        "no_error"
    }
}

impl Checks {
    pub fn new(metrics: &Metrics) -> Checks {
        let validating = [
            "policy",
            "policy_binding",
            "error_type",
            "enforcement_action",
        ];
        let mutating = ["policy", "policy_binding", "error_type"];
        Checks {
            validations: Measure(
                metrics.counter(
                    "apiserver_validating_admission_policy_check_total",
                    "Validations that failed.",
                    validating,
                ),
                metrics.histogram(
                    "apiserver_validating_admission_policy_check_duration_seconds",
                    "The time that their policies took.",
                    validating,
                    BUCKETS,
                ),
            ),
            mutations: Measure(
                metrics.counter(
                    "apiserver_mutating_admission_policy_check_total",
                    "Mutations that were evaluated.",
                    mutating,
                ),
                metrics.histogram(
                    "apiserver_mutating_admission_policy_check_duration_seconds",
                    "The time that they took.",
                    mutating,
                    BUCKETS,
                ),
            ),
        }
    }

    pub(crate) fn note_failure(
        &self,
        [policy, binding]: [&str; 2],
        action: &str,
        is_error: bool,
        began: Instant,
    ) {
        self.validations.note(
            [
                policy,
                binding,
                error_type(is_error),
                &action.to_lowercase(),
            ],
            began,
        );
    }

    pub(crate) fn note_mutation(
        &self,
        [policy, binding]: [&str; 2],
        is_error: bool,
        began: Instant,
    ) {
        self.mutations
            .note([policy, binding, error_type(is_error)], began);
    }
}
