//! Keeps an APIService for each group-version that is served here, and routes those that name a Service to it.

mod backend;
mod registrations;
mod remotes;

use std::sync::Arc;

use pintle_directory::Directory;
use pintle_kinds::Catalog;
use pintle_metrics::Metrics;
use pintle_proxy::Extensions;
use pintle_registry::Table;
use pintle_value::Status;
use pintle_webhooks::Services;

use crate::queue::Queue;
use crate::setup::Setup;

/// `services` finds extension servers, and `extensions` calls them.
pub async fn install(
    setup: &mut Setup,
    catalog: &Catalog,
    directory: &Arc<Directory>,
    services: Services,
    extensions: Extensions,
    metrics: &Metrics,
) -> Result<(), Status> {
    let table = setup
        .registry()
        .table("apiregistration.k8s.io", "apiservices")?;
    registrations::install(setup, catalog, directory.clone(), table.clone()).await?;
    publish_availability(metrics, table.clone());
    let help = "How often an APIService has become unavailable.";
    let outages = metrics.counter(
        "aggregator_unavailable_apiservice_total",
        help,
        ["name", "reason"],
    );
    let remotes = Arc::new(remotes::Remotes {
        table: table.clone(),
        directory: directory.clone(),
        services,
        extensions,
        writer: setup.writer.clone(),
        outages,
        backends: Default::default(),
    });
    remotes.refresh()?;
    directory.hook(
        &table.resource().group,
        &table.resource().plural,
        remotes.clone(),
    );
    setup.run(remotes, Queue::default());
    Ok(())
}

fn publish_availability(metrics: &Metrics, table: Table) {
    let unavailable = metrics.gauge(
        "aggregator_unavailable_apiservice",
        "Whether an APIService is unavailable.",
        ["name"],
    );
    metrics.on_scrape(move || {
        unavailable.clear();
        for registration in table.consult_all("").unwrap_or_default() {
            let is_down =
                pintle_crd::condition(&registration["status"], "Available")["status"] != "True";
            unavailable
                .with([registration.name()])
                .set(f64::from(is_down));
        }
    });
}
