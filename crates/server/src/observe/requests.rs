//! Counts and times requests, under upstream's metric names, and logs the slow ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use http::header::{CONTENT_TYPE, USER_AGENT};
use pintle_kinds::Resource;
use pintle_metrics::{Counter, Family, Gauge, Histogram, LATENCY_BUCKETS, Metrics};
use pintle_request::RequestInfo;
use tokio::sync::Notify;

use crate::call::Call;
use crate::reply::Response;

/// A request that takes longer gets a log line, as upstream.
const SLOW: Duration = Duration::from_millis(500);
const SIZE_BUCKETS: &[f64] = &[1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
const COMPONENT: &str = "apiserver";
/// What [`labels_of`] gives values for.
const LABELS: [&str; 7] = [
    "verb",
    "group",
    "version",
    "resource",
    "subresource",
    "scope",
    "component",
];

pub(crate) struct Observer {
    total: Family<Counter, 9>,
    duration: Family<Histogram, 8>,
    sli_duration: Family<Histogram, 7>,
    sizes: Family<Histogram, 7>,
    long_running: Family<Gauge, 7>,
    deprecated: Family<Gauge, 5>,
    watch_events: Family<Counter, 3>,
    open: Arc<Open>,
}

/// The requests that have a deadline and have not been answered yet.
#[derive(Default)]
struct Open {
    /// Those that write, and those that only read.
    counts: [AtomicUsize; 2],
    one_ended: Notify,
}

impl Observer {
    pub fn new(metrics: &Metrics) -> Observer {
        let open = Arc::new(Open::default());
        let (in_flight, counted) = (
            metrics.gauge(
                "apiserver_current_inflight_requests",
                "Requests being served.",
                ["request_kind"],
            ),
            open.clone(),
        );
        metrics.on_scrape(move || {
            for (kind, count) in ["mutating", "readOnly"].into_iter().zip(&counted.counts) {
                in_flight
                    .with([kind])
                    .set(count.load(Ordering::Relaxed) as f64);
            }
        });
        let [_, group, version, resource, subresource, ..] = LABELS;
        let removed = [group, version, resource, subresource, "removed_release"];
        Observer {
            total: metrics.counter(
                "apiserver_request_total",
                "Requests, by their outcome.",
                joined(LABELS, &["dry_run", "code"]),
            ),
            duration: metrics.histogram(
                "apiserver_request_duration_seconds",
                "Time from a request to the end of its reply.",
                joined(LABELS, &["dry_run"]),
                LATENCY_BUCKETS,
            ),
            sli_duration: metrics.histogram(
                "apiserver_request_sli_duration_seconds",
                "The same, without webhooks and queues.",
                LABELS,
                LATENCY_BUCKETS,
            ),
            sizes: metrics.histogram(
                "apiserver_response_sizes",
                "Bytes in the replies to reads.",
                LABELS,
                SIZE_BUCKETS,
            ),
            long_running: metrics.gauge(
                "apiserver_longrunning_requests",
                "Open watches and streams.",
                LABELS,
            ),
            deprecated: metrics.gauge(
                "apiserver_requested_deprecated_apis",
                "Deprecated APIs that have been used.",
                removed,
            ),
            watch_events: metrics.counter(
                "apiserver_watch_events_total",
                "Events sent to watchers.",
                [group, version, resource],
            ),
            open,
        }
    }

    pub fn begin(&self, info: &RequestInfo) -> InFlight {
        let ticket = (!info.is_long_running())
            .then(|| Ticket(self.open.clone(), usize::from(info.is_read_only())));
        ticket
            .iter()
            .for_each(|Ticket(open, kind)| _ = open.counts[*kind].fetch_add(1, Ordering::SeqCst));
        InFlight {
            began: Instant::now(),
            ticket,
        }
    }

    /// Waits until every request that has a deadline has its answer.
    pub async fn until_idle(&self) {
        while self
            .open
            .counts
            .iter()
            .any(|count| count.load(Ordering::SeqCst) > 0)
        {
            self.open.one_ended.notified().await;
        }
    }

    pub fn note_deprecated(&self, info: &RequestInfo) {
        self.deprecated
            .with([
                &info.group,
                &info.version,
                &info.resource,
                &info.subresource,
                "",
            ])
            .set(1.0);
    }

    pub fn watch_events(&self, resource: &Resource) -> Arc<Counter> {
        self.watch_events
            .with([&resource.group, &resource.version, &resource.plural])
    }

    fn record(&self, call: &Call, code: u16, elapsed: Duration, bytes: usize) {
        let labels @ [verb, ..] = labels_of(call);
        let dry_run = if call.info.query.get("dryRun").is_some() {
            "All"
        } else {
            ""
        };
        self.total
            .with(joined(labels, &[dry_run, itoa::Buffer::new().format(code)]))
            .inc();
        self.duration
            .with(joined(labels, &[dry_run]))
            .observe(elapsed.as_secs_f64());
        self.sli_duration.with(labels).observe(
            elapsed
                .saturating_sub(call.notes.time_elsewhere())
                .as_secs_f64(),
        );
        if matches!(verb, "GET" | "LIST") {
            self.sizes.with(labels).observe(bytes as f64);
        }
    }
}

/// The common labels, and then a family's own.
fn joined<'a, const N: usize>(common: [&'a str; 7], own: &[&'a str]) -> [&'a str; N] {
    let mut all = common.iter().chain(own);
    [""; N].map(|_| all.next().copied().unwrap_or_default())
}

struct Ticket(Arc<Open>, usize);

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.0.counts[self.1].fetch_sub(1, Ordering::SeqCst) == 1 {
            self.0.one_ended.notify_one();
        }
    }
}

/// A request that is being served.
pub(crate) struct InFlight {
    began: Instant,
    /// `None` for a watch or a stream.
    ticket: Option<Ticket>,
}

impl InFlight {
    /// Records the request once its reply has been sent.
    pub fn finish(self, call: Arc<Call>, response: &mut Response) {
        let (code, began, answered) = (response.status().as_u16(), self.began, Instant::now());
        let open_stream = self
            .ticket
            .is_none()
            .then(|| call.core.observer.long_running.with(labels_of(&call)));
        open_stream.iter().for_each(|gauge| gauge.add(1.0));
        response.body_mut().when_done(move |bytes| {
            let elapsed = began.elapsed();
            open_stream.iter().for_each(|gauge| gauge.add(-1.0));
            call.core.observer.record(&call, code, elapsed, bytes);
            let is_slow = open_stream.is_none() && elapsed > SLOW;
            if is_slow {
                call.notes.spent("reply", answered);
            }
            log(&call, code, elapsed, is_slow);
        });
    }
}

fn log(call: &Call, code: u16, elapsed: Duration, is_slow: bool) {
    let (method, path) = (&call.head.method, call.head.uri.path());
    let (user, agent) = (call.user.name.as_str(), call.header(USER_AGENT));
    if !is_slow {
        let us = elapsed.as_micros() as u64;
        return tracing::trace!(%method, path, code, us, user, agent, "request");
    }
    let steps: Vec<String> = call
        .notes
        .steps()
        .iter()
        .map(|(step, time)| format!("{step}={}ms", time.as_millis()))
        .collect();
    let (audit_id, steps) = (call.audit_id.as_str(), steps.join(" "));
    let ms = elapsed.as_millis() as u64;
    tracing::warn!(%method, path, code, ms, audit_id, user, agent, steps, "slow request");
}

/// A request's labels. Only names that the server serves are used, so that clients cannot invent series.
fn labels_of(call: &Call) -> [&str; 7] {
    let info = &call.info;
    let verb = match (info.verb.as_str(), call.head.method.as_str()) {
        ("list", _) => "LIST",
        ("watch", _) => "WATCH",
        _ if info.is_long_running() => "CONNECT",
        ("patch", _)
            if call
                .header(CONTENT_TYPE)
                .starts_with("application/apply-patch") =>
        {
            "APPLY"
        }
        (_, method @ ("GET" | "POST" | "PUT" | "PATCH" | "DELETE")) => method,
        _ => "other",
    };
    if !info.is_resource() {
        let known = call
            .core
            .extensions()
            .paths()
            .find(|root| *root == info.path);
        return [verb, "", "", "", known.unwrap_or(""), "", ""];
    }
    let served = call
        .core
        .routes
        .find(&info.group, &info.version, &info.resource);
    if !served.is_some_and(|served| {
        info.subresource.is_empty() || served.resource.subresource(&info.subresource).is_some()
    }) {
        return [verb, "", "", "", "", "", COMPONENT];
    }
    let scope = match (
        info.name.is_empty() && info.verb != "create",
        info.namespace.is_empty(),
    ) {
        (false, _) => "resource",
        (true, false) => "namespace",
        (true, true) => "cluster",
    };
    [
        verb,
        &info.group,
        &info.version,
        &info.resource,
        &info.subresource,
        scope,
        COMPONENT,
    ]
}
