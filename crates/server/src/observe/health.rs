//! `/healthz`, `/livez` and `/readyz`.

use std::fmt::Write;
use std::sync::Arc;

use pintle_metrics::{Counter, Family, Gauge, Metrics};
use pintle_request::BoxFuture;
use pintle_value::Status;

use super::PROMETHEUS_TEXT;
use crate::call::Call;
use crate::core::Core;
use crate::reply::{self, Response};
use crate::routes::PathHandler;
use crate::setup::Setup;

const SLI_PATH: &str = "/metrics/slis";

#[derive(Clone, Copy, PartialEq)]
enum Check {
    /// It holds whenever a request is answered at all: the listener accepts only once start-up has finished.
    Serving,
    Store,
    NotStopping,
}

/// Under upstream's names, which probes exclude and scripts ask for. `etcd` is the store, whichever it is.
const CHECKS: &[(&str, Check)] = &[
    ("ping", Check::Serving),
    ("log", Check::Serving),
    ("etcd", Check::Store),
    ("autoregister-completion", Check::Serving),
    (
        "poststarthook/start-apiextensions-controllers",
        Check::Serving,
    ),
    (
        "poststarthook/apiservice-registration-controller",
        Check::Serving,
    ),
    ("poststarthook/bootstrap-controller", Check::Serving),
    ("poststarthook/rbac/bootstrap-roles", Check::Serving),
    (
        "poststarthook/scheduling/bootstrap-system-priority-classes",
        Check::Serving,
    ),
    ("poststarthook/crd-informer-synced", Check::Serving),
];
const READINESS_CHECKS: &[(&str, Check)] = &[
    ("informer-sync", Check::Serving),
    ("etcd-readiness", Check::Store),
    ("shutdown", Check::NotStopping),
];

pub(super) fn install(setup: &mut Setup) {
    let slis = Metrics::default();
    let health = Arc::new(Health {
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
    });
    for root in ["/healthz", "/livez", "/readyz", SLI_PATH] {
        setup.handle_path(root, health.clone());
    }
}

struct Health {
    slis: Metrics,
    last: Family<Gauge, 2>,
    total: Family<Counter, 3>,
}

impl PathHandler for Arc<Health> {
    fn serve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Response, Status>> {
        Box::pin(async {
            if call.info.path == SLI_PATH {
                return Ok(reply::bytes(call, 200, PROMETHEUS_TEXT, self.slis.render()));
            }
            let path = call.info.path.trim_start_matches('/');
            let (probe, wanted) = path
                .split_once('/')
                .map_or((path, None), |(probe, name)| (probe, Some(name)));
            let checks: Vec<_> = CHECKS
                .iter()
                .chain(if probe == "readyz" {
                    READINESS_CHECKS
                } else {
                    &[]
                })
                .collect();
            let Some(wanted) = wanted else {
                return Ok(self.report(call, probe, &checks).await);
            };
            let Some((name, check)) = checks.into_iter().find(|(name, _)| *name == wanted) else {
                return Ok(reply::page_not_found());
            };
            Ok(match self.run(&call.core, probe, name, *check).await {
                Ok(()) => reply::text(200, "ok"),
                Err(problem) => reply::text(500, format!("internal server error: {problem}\n")),
            })
        })
    }
}

impl Health {
    async fn run(&self, core: &Core, probe: &str, name: &str, check: Check) -> Result<(), String> {
        let outcome = match check {
            Check::Store => core
                .registry
                .store()
                .check()
                .await
                .map_err(|error| error.to_string()),
            Check::NotStopping if core.stopping.is_cancelled() => {
                Err("process is shutting down".into())
            }
            Check::Serving | Check::NotStopping => Ok(()),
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
            } else if self.run(&call.core, probe, name, *check).await.is_ok() {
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
