//! The store's own metrics. All are measured when they are scraped.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use pintle_metrics::Metrics;

use crate::KeyMark;
use crate::index::Index;
use crate::key_upkeep::Reloads;

pub(crate) fn export_quota(metrics: &Metrics, index: Weak<Index>, quota: usize) {
    let used = metrics.gauge(
        "pintle_store_used_bytes",
        "What the objects count for against the quota.",
        [],
    );
    let limit = metrics.gauge(
        "pintle_store_quota_bytes",
        "The quota of the embedded store.",
        [],
    );
    metrics.on_scrape(move || {
        if let Some(index) = index.upgrade() {
            used.with([]).set(index.footprint() as f64);
            limit.with([]).set(quota as f64);
        }
    });
}

pub(crate) fn export_encryption(
    metrics: &Metrics,
    indexes: Vec<Weak<Index>>,
    reloads: Arc<Reloads>,
) {
    let outdated = metrics.gauge(
        "pintle_store_objects_under_old_key",
        "Objects that are not stored under the encryption key that a write would use.",
        ["prefix"],
    );
    let count = metrics.counter(
        "apiserver_encryption_config_controller_automatic_reloads_total",
        "Reloads of the encryption configuration.",
        ["status"],
    );
    let last = metrics.gauge(
        "apiserver_encryption_config_controller_automatic_reload_last_timestamp_seconds",
        "When the encryption configuration was last reloaded.",
        ["status"],
    );
    let counted = Mutex::new([0; 2]);
    metrics.on_scrape(move || {
        for shelf in indexes
            .iter()
            .filter_map(Weak::upgrade)
            .flat_map(|index| index.open_shelves())
        {
            if shelf.cipher.is_configured() {
                let (current, objects): (KeyMark, _) =
                    (shelf.cipher.key_mark(), shelf.lock().snapshot(0));
                let old = objects.iter().filter(|object| object.key_mark != current);
                outdated
                    .with([shelf.prefix.trim_end_matches('/')])
                    .set(old.count() as f64);
            }
        }
        let tallies = [("success", &reloads.success), ("failure", &reloads.failure)];
        for ((status, tally), counted) in tallies.into_iter().zip(&mut *counted.lock()) {
            if let total @ 1.. = tally.count.load(Ordering::Relaxed) {
                count
                    .with([status])
                    .add((total - std::mem::replace(counted, total)) as f64);
                last.with([status])
                    .set((tally.last_ms.load(Ordering::Relaxed) / 1000) as f64);
            }
        }
    });
}
