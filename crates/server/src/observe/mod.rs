//! Seeing inside: metrics, health checks, the version, and the log of slow requests.

mod health;
mod process;
mod requests;
mod version;

use pintle_request::BoxFuture;
use pintle_value::Status;
pub(crate) use requests::Observer;
pub(crate) use version::git_version;

use crate::call::Call;
use crate::reply::{self, Response};
use crate::routes::PathHandler;
use crate::setup::Setup;

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(crate) fn install(setup: &mut Setup) {
    health::install(setup);
    version::install(setup);
    process::register(&setup.core.metrics);
    register_storage(setup);
    setup.handle_path("/metrics", Scrape);
}

fn register_storage(setup: &Setup) {
    let metrics = &setup.core.metrics;
    let registry = setup.core.registry.clone();
    let objects = metrics.gauge(
        "apiserver_storage_objects",
        "Stored objects, by resource.",
        ["resource"],
    );
    let bytes = metrics.gauge(
        "apiserver_storage_size_bytes",
        "Size of the stored objects in their storage encoding.",
        ["storage_cluster_id"],
    );
    metrics.on_scrape(move || {
        objects.clear();
        let mut total = 0;
        for table in registry.tables() {
            let usage = table.collection().usage();
            objects
                .with([&table.resource().group_resource().to_string()])
                .set(usage.objects as f64);
            total += usage.bytes;
        }
        bytes.with(["etcd-0"]).set(total as f64);
    });
}

struct Scrape;

impl PathHandler for Scrape {
    fn serve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Response, Status>> {
        Box::pin(async {
            Ok(match call.info.path.as_str() {
                "/metrics" => reply::bytes(call, 200, PROMETHEUS_TEXT, call.core.metrics.render()),
                _ => reply::page_not_found(),
            })
        })
    }
}
