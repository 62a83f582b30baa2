//! `/healthz`, `/livez` and `/readyz`.

use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use pintle_metrics::{Counter, Family, Gauge, Metrics};
use pintle_rest::Call;
use pintle_rest::reply::{self, Response};
use pintle_store::Store;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, PartialEq)]
enum Check {
    /// It holds whenever a request is answered at all: the listener accepts only once start-up has finished.
    Serving,
    Store,
    StoreReadiness,
    /// A server that lacks its KMS plugin is not ready, and a restart would not help it.
    Keys,
    Controllers,
    NotStopping,
}

/// Under upstream's names, which probes exclude and scripts ask for. `etcd` is the store, whichever it is.
const CHECKS: &[(&str, Check)] = &[
    ("ping", Check::Serving),
    ("log", Check::Serving),
    ("etcd", Check::Store),
    ("autoregister-completion", Check::Serving),
    (
        "poststarthook/apiservice-discovery-controller",
        Check::Serving,
    ),
    (
        "poststarthook/apiservice-openapi-controller",
        Check::Serving,
    ),
    (
        "poststarthook/apiservice-openapiv3-controller",
        Check::Serving,
    ),
    (
        "poststarthook/apiservice-registration-controller",
        Check::Serving,
    ),
    (
        "poststarthook/apiservice-status-local-available-controller",
        Check::Serving,
    ),
    (
        "poststarthook/apiservice-status-remote-available-controller",
        Check::Serving,
    ),
    ("poststarthook/bootstrap-controller", Check::Controllers),
    ("poststarthook/crd-informer-synced", Check::Serving),
    (
        "poststarthook/generic-apiserver-start-informers",
        Check::Serving,
    ),
    (
        "poststarthook/kube-apiserver-autoregistration",
        Check::Serving,
    ),
    (
        "poststarthook/priority-and-fairness-config-consumer",
        Check::Serving,
    ),
    (
        "poststarthook/priority-and-fairness-config-producer",
        Check::Serving,
    ),
    ("poststarthook/priority-and-fairness-filter", Check::Serving),
    ("poststarthook/rbac/bootstrap-roles", Check::Serving),
    (
        "poststarthook/scheduling/bootstrap-system-priority-classes",
        Check::Serving,
    ),
    (
        "poststarthook/start-apiextensions-controllers",
        Check::Serving,
    ),
    (
        "poststarthook/start-apiextensions-informers",
        Check::Serving,
    ),
    (
        "poststarthook/start-apiserver-admission-initializer",
        Check::Serving,
    ),
    (
        "poststarthook/start-cluster-authentication-info-controller",
        Check::Serving,
    ),
    (
        "poststarthook/start-kube-aggregator-informers",
        Check::Serving,
    ),
    (
        "poststarthook/start-service-ip-repair-controllers",
        Check::Serving,
    ),
    (
        "poststarthook/start-system-namespaces-controller",
        Check::Serving,
    ),
];
const READINESS_CHECKS: &[(&str, Check)] = &[
    ("informer-sync", Check::Serving),
    ("etcd-readiness", Check::StoreReadiness),
    ("shutdown", Check::NotStopping),
];

pub(crate) struct Health {
    store: Store,
    stopping: CancellationToken,
    has_lost_controller: AtomicBool,
    pub(super) slis: Metrics,
    last: Family<Gauge, 2>,
    total: Family<Counter, 3>,
}

impl Health {
    pub fn new(store: Store, stopping: CancellationToken) -> Health {
        let slis = Metrics::default();
        Health {
            store,
            stopping,
            has_lost_controller: AtomicBool::new(false),
            last: slis.gauge(
                "kubernetes_healthcheck",
                "Whether a health check last passed.",
                ["name", "type"],
            ),
            total: slis.counter(
                "kubernetes_healthchecks_total",
                "Health checks, by result.",
                ["name", "type", "status"],
            ),
            slis,
        }
    }

    /// Fails every probe from now on, so that the server is restarted.
    pub fn note_lost_controller(&self) {
        tracing::error!(
            "a controller has stopped for good; /livez fails until the server is restarted"
        );
        self.has_lost_controller.store(true, Ordering::Relaxed);
    }

    pub(super) async fn serve(&self, call: &Call) -> Response {
        let path = call.info.path.trim_start_matches('/');
        let (probe, wanted) = path
            .split_once('/')
            .map_or((path, None), |(probe, name)| (probe, Some(name)));
        let own = if probe == "readyz" {
            READINESS_CHECKS
        } else {
            &[]
        };
        let keys = (probe != "livez" && self.store.has_key_check())
            .then_some(&("kms-providers", Check::Keys));
        let checks: Vec<_> = CHECKS.iter().chain(own).chain(keys).collect();
        let Some(wanted) = wanted else {
            return self.report(call, probe, &checks).await;
        };
        let Some((name, check)) = checks.into_iter().find(|(name, _)| *name == wanted) else {
            return reply::page_not_found();
        };
        match self.run(probe, name, *check).await {
            Ok(()) => reply::text(200, "ok"),
            Err(problem) => reply::text(500, format!("internal server error: {problem}\n")),
        }
    }

    async fn run(&self, probe: &str, name: &str, check: Check) -> Result<(), String> {
        let outcome = match check {
            Check::Store => self.store.check().await.map_err(|error| error.to_string()),
            Check::StoreReadiness => self
                .store
                .check_readiness()
                .await
                .map_err(|error| error.to_string()),
            Check::Keys => self.store.check_keys().await,
            Check::Controllers if self.has_lost_controller.load(Ordering::Relaxed) => {
                Err("a controller has stopped".into())
            }
            Check::NotStopping if self.stopping.is_cancelled() => {
                Err("process is shutting down".into())
            }
            Check::Serving | Check::Controllers | Check::NotStopping => Ok(()),
        };
        self.last.with([name, probe]).set(outcome.is_ok().into());
        self.total
            .with([
                name,
                probe,
                if outcome.is_ok() { "success" } else { "error" },
            ])
            .inc();
        outcome
    }

    async fn report(&self, call: &Call, probe: &str, checks: &[&(&str, Check)]) -> Response {
        let mut excluded: Vec<&str> = call.info.query.all("exclude").map(str::trim).collect();
        let mut lines = String::new();
        let mut has_failed = false;
        for (name, check) in checks {
            let _ = if excluded.extract_if(.., |excluded| excluded == name).count() > 0 {
                writeln!(lines, "[+]{name} excluded: ok")
            } else if self.run(probe, name, *check).await.is_ok() {
                writeln!(lines, "[+]{name} ok")
            } else {
                // Anyone may read this report. The reason is at the check's own path, which needs permission.
                has_failed = true;
                writeln!(lines, "[-]{name} failed: reason withheld")
            };
        }
        if !excluded.is_empty() {
            let _ = writeln!(
                lines,
                "warn: some health checks cannot be excluded: no matches for {excluded:?}"
            );
        }
        match (has_failed, call.info.query.get("verbose")) {
            (true, _) => reply::text(500, format!("{lines}{probe} check failed\n")),
            (false, Some(_)) => reply::text(200, format!("{lines}{probe} check passed\n")),
            (false, None) => reply::text(200, "ok"),
        }
    }
}
