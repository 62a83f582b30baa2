//! Counters, gauges and histograms in the Prometheus text format.
//!
//! Each server has a [`Metrics`] of its own. This is written by hand because Kubernetes' tools read
//! the 0.0.4 text format with upstream's exact names, and because recording must not allocate.

mod family;
mod series;

use std::fmt::Write;
use std::sync::Arc;

pub use family::Family;
use family::Render;
use parking_lot::Mutex;
pub use series::{Counter, Gauge, Histogram};

/// Upper bounds, in seconds, that suit the steps of a request.
pub const LATENCY_BUCKETS: &[f64] = &[
    0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 1.25, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0,
    10.0, 15.0, 20.0, 30.0, 45.0, 60.0,
];

type Refresh = Arc<dyn Fn() + Send + Sync>;

/// All the metrics of one server. Clones share them.
#[derive(Clone, Default)]
pub struct Metrics {
    families: Arc<Mutex<Vec<Arc<dyn Render>>>>,
    refreshes: Arc<Mutex<Vec<Refresh>>>,
}

impl Metrics {
    /// Registers counters with the given label names.
    pub fn counter<const N: usize>(
        &self,
        name: &'static str,
        help: &'static str,
        labels: [&'static str; N],
    ) -> Family<Counter, N> {
        self.register(Family::new(name, help, labels, &[]))
    }

    /// Registers gauges with the given label names.
    pub fn gauge<const N: usize>(
        &self,
        name: &'static str,
        help: &'static str,
        labels: [&'static str; N],
    ) -> Family<Gauge, N> {
        self.register(Family::new(name, help, labels, &[]))
    }

    /// Registers histograms with the given label names and ascending upper bounds.
    pub fn histogram<const N: usize>(
        &self,
        name: &'static str,
        help: &'static str,
        labels: [&'static str; N],
        bounds: &'static [f64],
    ) -> Family<Histogram, N> {
        self.register(Family::new(name, help, labels, bounds))
    }

    fn register<S: series::Series, const N: usize>(&self, family: Family<S, N>) -> Family<S, N> {
        self.families.lock().push(Arc::new(family.clone()));
        family
    }

    /// Runs `refresh` before each rendering, for gauges that are cheaper to measure than to maintain.
    /// It must not own the `Metrics`, or neither is ever freed.
    pub fn on_scrape(&self, refresh: impl Fn() + Send + Sync + 'static) {
        self.refreshes.lock().push(Arc::new(refresh));
    }

    /// The text for `/metrics`. A family without series is left out.
    pub fn render(&self) -> String {
        let refreshes = self.refreshes.lock().clone();
        refreshes.iter().for_each(|refresh| refresh());
        let mut families = self.families.lock().clone();
        families.sort_by_key(|family| family.name());
        let mut text = String::new();
        families.iter().for_each(|family| family.render(&mut text));
        text
    }
}

impl std::fmt::Debug for Metrics {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Metrics")
    }
}

/// Appends one sample. `labels` is already spelt, without braces.
fn write_sample(text: &mut String, name: &str, suffix: &str, labels: &str, value: f64) {
    let (open, close) = if labels.is_empty() {
        ("", "")
    } else {
        ("{", "}")
    };
    let _ = writeln!(text, "{name}{suffix}{open}{labels}{close} {value}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renders_the_text_format() {
        let metrics = Metrics::default();
        metrics.counter("unused_total", "Unused.", ["a"]);
        let requests = metrics.counter("requests_total", "Requests.", ["verb"]);
        requests.with(["a\"b\n"]).inc();
        requests.with(["a\"b\n"]).add(2.0);
        let seconds = metrics
            .histogram("seconds", "Time.", [], &[0.5, 1.0])
            .with([]);
        seconds.observe(0.75);
        seconds.observe(2.0);
        let expected = [
            "# HELP requests_total Requests.",
            "# TYPE requests_total counter",
            r#"requests_total{verb="a\"b\n"} 3"#,
            "# HELP seconds Time.",
            "# TYPE seconds histogram",
            r#"seconds_bucket{le="0.5"} 0"#,
            r#"seconds_bucket{le="1"} 1"#,
            r#"seconds_bucket{le="+Inf"} 2"#,
            "seconds_sum 2.75",
            "seconds_count 2",
        ];
        assert_eq!(metrics.render().lines().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn series_are_bounded() {
        let metrics = Metrics::default();
        let family = metrics.counter("a_total", "A.", ["name"]);
        (0..family::MAX_SERIES + 5).for_each(|number| family.with([&number.to_string()]).inc());
        assert!(metrics.render().contains("a_total{name=\"other\"} 5\n"));
    }
}
