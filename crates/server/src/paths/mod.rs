//! The paths by which a server tells of itself: health, metrics, its version and its keys.

mod debug;
mod health;
mod issuer;
mod metrics;
mod pages;
mod process;
mod version;

use std::sync::Arc;

pub(crate) use debug::Debugging;
pub use debug::TOP_PATH;
pub(crate) use health::Health;
pub(crate) use issuer::Issuer;
pub(crate) use pages::Pages;
use pintle_metrics::Metrics;
use pintle_registry::Registry;
use pintle_release::Features;
use pintle_rest::Call;
use pintle_rest::reply::{self, Response};
use pintle_value::{Status, Value};
pub(crate) use version::git_version;

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
const SLIS: &str = "/metrics/slis";

/// Each is served with everything under it.
pub(crate) const ROOTS: [&str; 8] = [
    "/healthz",
    "/livez",
    "/readyz",
    SLIS,
    "/metrics",
    "/version",
    issuer::DISCOVERY,
    issuer::KEYS,
];

pub(crate) struct Paths {
    health: Arc<Health>,
    issuer: Issuer,
    pages: Pages,
    debugging: Debugging,
    version: Value,
    metrics: Arc<Metrics>,
}

impl Paths {
    /// Registers the metrics of the process, the store and the build.
    pub fn new(
        health: Arc<Health>,
        issuer: Issuer,
        pages: Pages,
        debugging: Debugging,
        features: Features,
        metrics: Arc<Metrics>,
        registry: Registry,
    ) -> Paths {
        process::register(&metrics);
        metrics::register_storage(&metrics, registry);
        Paths {
            health,
            issuer,
            pages,
            debugging,
            version: version::register(features, &metrics),
            metrics,
        }
    }

    /// The paths that `/` lists.
    pub fn listed(&self) -> Vec<&'static str> {
        ROOTS.into_iter().chain(self.pages.paths()).collect()
    }

    /// Answers an authorized request, if its path is one of these.
    pub async fn serve(&self, call: &Call) -> Option<Result<Response, Status>> {
        let path = call.info.path.as_str();
        if self.pages.paths().any(|served| served == path) {
            return Some(self.pages.serve(call));
        }
        if path.starts_with("/debug/") {
            return self.debugging.serve(call).await;
        }
        let is_under = |root: &&str| {
            path.strip_prefix(root)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let root = ROOTS.into_iter().find(is_under)?;
        Some(Ok(match root {
            "/version" => return Some(version::serve(call, &self.version)),
            "/healthz" | "/livez" | "/readyz" => self.health.serve(call).await,
            SLIS if path == root => reply::bytes(call, PROMETHEUS_TEXT, self.health.slis.render()),
            "/metrics" if path == root => {
                reply::bytes(call, PROMETHEUS_TEXT, self.metrics.render())
            }
            _ => self
                .issuer
                .serve(path)
                .await
                .unwrap_or_else(reply::page_not_found),
        }))
    }
}
