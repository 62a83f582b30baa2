//! The metrics of what is stored.

use pintle_metrics::Metrics;
use pintle_registry::Registry;

pub(super) fn register_storage(metrics: &Metrics, registry: Registry) {
    let by_resource = ["group", "resource"];
    let counts = metrics.gauge("apiserver_resource_objects", "Stored objects.", by_resource);
    let help = "The size of the stored objects in their storage encoding.";
    let sizes = metrics.gauge("apiserver_resource_size_estimate_bytes", help, by_resource);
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
        counts.clear();
        sizes.clear();
        let mut total = 0;
        for table in registry.tables() {
            let usage = table.collection().usage();
            objects
                .with([&table.resource().group_resource().to_string()])
                .set(usage.objects as f64);
            let labels = [table.resource().group.as_str(), &table.resource().plural];
            counts.with(labels).set(usage.objects as f64);
            sizes.with(labels).set(usage.bytes as f64);
            total += usage.bytes;
        }
        bytes.with(["etcd-0"]).set(total as f64);
    });
}
