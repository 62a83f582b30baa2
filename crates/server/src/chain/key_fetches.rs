//! The metrics of OpenID issuers' keys.

use std::sync::Arc;

use pintle_auth::{Auth, KeyFetches};
use pintle_metrics::Metrics;

pub(crate) fn publish_key_fetches(metrics: &Metrics, auth: Arc<Auth>) {
    let times = metrics.gauge(
        "apiserver_authentication_jwt_authenticator_jwks_fetch_last_timestamp_seconds",
        "When an issuer's keys were last fetched, by the result.",
        ["jwt_issuer_hash", "result"],
    );
    let sets = metrics.gauge(
        "apiserver_authentication_jwt_authenticator_jwks_fetch_last_key_set_info",
        "The digest of the keys that an issuer last gave.",
        ["jwt_issuer_hash", "hash"],
    );
    metrics.on_scrape(move || {
        times.clear();
        sets.clear();
        for (url, KeyFetches { success, failure }) in auth.authenticator.key_fetches() {
            let issuer = spell(pintle_crypto::sha256(url.as_bytes()));
            if let Some((time, digest)) = success {
                times.with([&issuer, "success"]).set(time.unix() as f64);
                sets.with([&issuer, &spell(digest)]).set(1.0);
            }
            if let Some(time) = failure {
                times.with([&issuer, "failure"]).set(time.unix() as f64);
            }
        }
    });
}

fn spell(digest: [u8; 32]) -> String {
    format!(
        "sha256:{}",
        digest.map(|byte| format!("{byte:02x}")).concat()
    )
}
