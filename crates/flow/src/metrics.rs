//! The `apiserver_flowcontrol_*` metrics.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use pintle_metrics::{Counter, Family, Gauge, Histogram, Metrics};
use pintle_value::Str;

use crate::level::Refusal;

const BUCKETS: &[f64] = &[
    0.0, 0.005, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 15.0, 30.0,
];

#[derive(Clone)]
pub(crate) struct Families {
    pub limits: LimitGauges,
    dispatched: Family<Counter, 2>,
    rejected: Family<Counter, 3>,
    requests: Family<Gauge, 2>,
    seats: Family<Gauge, 2>,
    queued: Family<Gauge, 2>,
    waits: Family<Histogram, 3>,
    runs: Family<Histogram, 3>,
}

/// Each level's own seats under both their names, the fewest and the most that it can have, and those that it has.
pub(crate) type LimitGauges = [Family<Gauge, 1>; 5];

impl Families {
    #[rustfmt::skip]
    pub fn new(metrics: &Metrics) -> Self {
        let (class, with) = (["flow_schema", "priority_level"], |label| ["flow_schema", "priority_level", label]);
        Self {
            limits: [
                ("apiserver_flowcontrol_nominal_limit_seats", "Each level's own seats."),
                ("apiserver_flowcontrol_request_concurrency_limit", "The same, by its older name."),
                ("apiserver_flowcontrol_lower_limit_seats", "The seats that a level does not lend."),
                ("apiserver_flowcontrol_upper_limit_seats", "A level's own seats and those that it may borrow."),
                ("apiserver_flowcontrol_current_limit_seats", "A level's own seats and those that it has borrowed."),
            ].map(|(name, help)| metrics.gauge(name, help, ["priority_level"])),
            dispatched: metrics.counter("apiserver_flowcontrol_dispatched_requests_total", "Requests that were let run.", class),
            rejected: metrics.counter("apiserver_flowcontrol_rejected_requests_total", "Requests that got a 429.", with("reason")),
            requests: metrics.gauge("apiserver_flowcontrol_current_executing_requests", "Requests that hold seats.", class),
            seats: metrics.gauge("apiserver_flowcontrol_current_executing_seats", "Seats in use.", class),
            queued: metrics.gauge("apiserver_flowcontrol_current_inqueue_requests", "Requests that wait for seats.", class),
            waits: metrics.histogram("apiserver_flowcontrol_request_wait_duration_seconds", "Time waiting for seats.", with("execute"), BUCKETS),
            runs: metrics.histogram("apiserver_flowcontrol_request_execution_seconds", "Time holding seats.", with("type"), BUCKETS),
        }
    }

    pub fn class(&self, schema: &str, level: &str) -> Arc<ClassMetrics> {
        Arc::new(ClassMetrics {
            families: self.clone(),
            schema: schema.into(),
            level: level.into(),
            series: OnceLock::new(),
        })
    }
}

pub(crate) struct ClassMetrics {
    families: Families,
    schema: Str,
    level: Str,
    series: OnceLock<Series>,
}

struct Series {
    dispatched: Arc<Counter>,
    requests: Arc<Gauge>,
    seats: Arc<Gauge>,
    queued: Arc<Gauge>,
    waits: Arc<Histogram>,
    runs: Arc<Histogram>,
}

/// Counts a request as queued until it is dropped.
pub(crate) struct Queued<'a>(&'a Gauge);

/// Counts a request as running until it is dropped.
pub(crate) struct Running {
    class: Arc<ClassMetrics>,
    since: Instant,
    width: f64,
    is_watch: bool,
}

impl ClassMetrics {
    fn labels<'a>(&'a self, last: &'a str) -> [&'a str; 3] {
        [&self.schema, &self.level, last]
    }

    fn series(&self) -> &Series {
        let (families, class) = (&self.families, [self.schema.as_str(), &self.level]);
        self.series.get_or_init(|| Series {
            dispatched: families.dispatched.with(class),
            requests: families.requests.with(class),
            seats: families.seats.with(class),
            queued: families.queued.with(class),
            waits: families.waits.with(self.labels("true")),
            runs: families.runs.with(self.labels("regular")),
        })
    }

    pub fn queued(&self) -> Queued<'_> {
        self.series().queued.add(1.0);
        Queued(&self.series().queued)
    }

    pub fn refused(&self, refusal: Refusal, arrived: Instant) {
        let reason = match refusal {
            Refusal::NoSeats => "concurrency-limit",
            Refusal::QueueFull => "queue-full",
            Refusal::TimedOut => "time-out",
        };
        self.families.rejected.with(self.labels(reason)).inc();
        self.families
            .waits
            .with(self.labels("false"))
            .observe(arrived.elapsed().as_secs_f64());
    }

    pub fn start(self: &Arc<Self>, arrived: Instant, width: u32, is_watch: bool) -> Running {
        let (series, since) = (self.series(), Instant::now());
        series.dispatched.inc();
        series.requests.add(1.0);
        series.seats.add(width.into());
        series.waits.observe((since - arrived).as_secs_f64());
        Running {
            class: self.clone(),
            since,
            width: width.into(),
            is_watch,
        }
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.add(-1.0);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let (series, seconds) = (self.class.series(), self.since.elapsed().as_secs_f64());
        series.requests.add(-1.0);
        series.seats.add(-self.width);
        if self.is_watch {
            self.class
                .families
                .runs
                .with(self.class.labels("watch"))
                .observe(seconds)
        } else {
            series.runs.observe(seconds)
        }
    }
}
