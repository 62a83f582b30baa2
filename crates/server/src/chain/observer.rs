//! Counts and times requests, under upstream's metric names.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use http::header::{CONTENT_TYPE, USER_AGENT};
use pintle_directory::Directory;
use pintle_metrics::{Counter, Family, Gauge, Histogram, LATENCY_BUCKETS, Metrics};
use pintle_request::RequestInfo;
use pintle_rest::Call;
use pintle_rest::reply::Response;
use tokio::sync::Notify;

use super::request_log::{Ending, RequestLog, SLOW};
use crate::activity::{Activity, Usage};
use crate::paths;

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
    terminations: Family<Counter, 8>,
    directory: Arc<Directory>,
    open: Arc<Open>,
    log: RequestLog,
    pub activity: Arc<Activity>,
}

/// The requests that have a deadline and have not been answered yet.
#[derive(Default)]
struct Open {
    /// Those that write, and those that only read.
    counts: [AtomicUsize; 2],
    one_ended: Notify,
}

impl Observer {
    pub fn new(metrics: &Metrics, directory: Arc<Directory>) -> Arc<Observer> {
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
        Arc::new(Observer {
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
            terminations: metrics.counter(
                "apiserver_request_terminations_total",
                "Requests that were turned away by flow control, timed out or were given up.",
                joined(LABELS, &["code"]),
            ),
            directory,
            open,
            log: RequestLog::default(),
            activity: Arc::new(Activity::new()),
        })
    }

    /// Counts a request as open.
    pub fn begin(&self, info: &RequestInfo) -> Ticket {
        let kind = (!info.is_long_running()).then_some(usize::from(info.is_read_only()));
        kind.inspect(|kind| _ = self.open.counts[*kind].fetch_add(1, Ordering::SeqCst));
        Ticket {
            open: self.open.clone(),
            kind,
            began: Instant::now(),
        }
    }

    /// Follows a request whose user is settled.
    pub fn follow(self: &Arc<Self>, ticket: Ticket, call: Arc<Call>) -> InFlight {
        InFlight {
            ticket,
            unanswered: Some((self.clone(), call)),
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

    pub fn note_termination(&self, call: &Call, code: u16) {
        let labels = labels_of(call, &self.directory);
        self.terminations
            .with(joined(labels, &[itoa::Buffer::new().format(code)]))
            .inc();
    }

    fn note_activity(&self, call: &Call, usage: Usage, now: Instant) {
        let info = &call.info;
        let resource = if info.is_resource() {
            info.resource.as_str()
        } else {
            &info.path
        };
        let client = [
            &call.user.name,
            call.header(USER_AGENT),
            &info.verb,
            &info.group,
            resource,
            &info.subresource,
        ];
        self.activity.note(client, usage, now);
    }

    /// `is_counted` if the request has been noted as activity, as a stream is when it opens.
    fn record(&self, call: &Call, began: Instant, code: u16, bytes: usize, is_counted: bool) {
        let now = Instant::now();
        let elapsed = now - began;
        let usage = match is_counted {
            true => Usage::default(),
            false => Usage {
                requests: 1,
                failures: (code >= 400).into(),
                bytes: 0,
                time: elapsed,
            },
        };
        self.note_activity(
            call,
            Usage {
                bytes: bytes as u64,
                ..usage
            },
            now,
        );
        self.log.write(
            call,
            Ending {
                code,
                elapsed,
                bytes,
            },
        );
        let labels @ [verb, ..] = labels_of(call, &self.directory);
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

/// A request that has come and has no answer yet.
pub(crate) struct Ticket {
    open: Arc<Open>,
    /// Its place among the counts; `None` for a watch or a stream.
    kind: Option<usize>,
    began: Instant,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self
            .kind
            .is_some_and(|kind| self.open.counts[kind].fetch_sub(1, Ordering::SeqCst) == 1)
        {
            self.open.one_ended.notify_one();
        }
    }
}

/// A request that is being served.
pub(crate) struct InFlight {
    ticket: Ticket,
    unanswered: Option<(Arc<Observer>, Arc<Call>)>,
}

/// A request whose client left first counts as one that timed out, as in kube-apiserver.
impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some((observer, call)) = self.unanswered.take() {
            observer.note_termination(&call, 504);
            observer.record(&call, self.ticket.began, 504, 0, false);
        }
    }
}

impl InFlight {
    /// Records the request once its reply has been sent.
    pub fn finish(mut self, response: &mut Response) {
        let Some((observer, call)) = self.unanswered.take() else {
            return;
        };
        let (code, began, answered) = (
            response.status().as_u16(),
            self.ticket.began,
            Instant::now(),
        );
        let is_stream = self.ticket.kind.is_none();
        let open_stream = is_stream.then(|| {
            observer
                .long_running
                .with(labels_of(&call, &observer.directory))
        });
        open_stream.iter().for_each(|gauge| gauge.add(1.0));
        if is_stream {
            let usage = Usage {
                requests: 1,
                failures: (code >= 400).into(),
                bytes: 0,
                time: answered - began,
            };
            observer.note_activity(&call, usage, answered);
        }
        response.body_mut().when_done(move |bytes| {
            open_stream.iter().for_each(|gauge| gauge.add(-1.0));
            if !is_stream && began.elapsed() > SLOW {
                call.notes.spent("reply", answered);
            }
            observer.record(&call, began, code, bytes, is_stream);
        });
    }
}

/// A request's labels. Only names that the server serves are used, so that clients cannot invent series.
fn labels_of<'a>(call: &'a Call, directory: &Directory) -> [&'a str; 7] {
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
        let known = paths::ROOTS
            .into_iter()
            .chain(["/openapi/v2", "/openapi/v3"])
            .find(|root| *root == info.path);
        return [verb, "", "", "", known.unwrap_or(""), "", ""];
    }
    if !is_served(info, directory) {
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

fn is_served(info: &RequestInfo, directory: &Directory) -> bool {
    let (listing, subresource) = (directory.listing(), info.subresource.as_str());
    let Some(version) = listing.group_version(&info.group, &info.version) else {
        return false;
    };
    let Some(remote) = &version.remote else {
        let row = version
            .resources
            .get(&info.resource)
            .map(|served| &served.resource);
        return row
            .is_some_and(|row| subresource.is_empty() || row.subresource(subresource).is_some());
    };
    remote.published().resources.items().iter().any(|listed| {
        let mut subresources = listed["subresources"].items().iter();
        listed["resource"] == info.resource.as_str()
            && (subresource.is_empty() || subresources.any(|own| own["subresource"] == subresource))
    })
}
