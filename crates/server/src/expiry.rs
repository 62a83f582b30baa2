//! Tells of certificates that near their end, in the metrics and in the log.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pintle_crypto::x509::Certificate;
use pintle_metrics::Metrics;
use pintle_net::{Identity, Reloaded, Roots};
use pintle_tasks::Tasks;
use pintle_value::time::Time;

use crate::credentials::Credentials;
use crate::options::Options;

const DAY: i64 = 24 * 3600;
/// The log warns from this long before the end, or for the last fifth of a shorter life.
const NOTICE: i64 = 30 * DAY;
const LOG_INTERVAL: Duration = Duration::from_secs(6 * 3600);

enum Origin {
    File(PathBuf),
    Identity(Reloaded<Identity>),
    Roots(Roots),
}

/// Every certificate that the server depends on, each after what it is for.
pub(crate) struct Expiries(Vec<(&'static str, Origin)>);

impl Expiries {
    pub fn of(options: &Options, own: &Credentials) -> Expiries {
        let file = |path: &Option<PathBuf>| path.clone().map(Origin::File);
        let identity = |own: &Option<Reloaded<Identity>>| own.clone().map(Origin::Identity);
        let roots = |own: &Option<Roots>| own.clone().map(Origin::Roots);
        let Options {
            tls,
            kubelets,
            aggregation,
            storage,
            ..
        } = options;
        let (authentication, callers) = (&options.auth.authentication, &own.callers);
        let known = [
            (
                "serving",
                file(&tls.tls_cert_file).or(identity(&own.serving)),
            ),
            ("client-authority", file(&authentication.client_ca_file)),
            ("client-authority", roots(&own.clients.client_authority)),
            (
                "front-proxy-authority",
                file(&authentication.requestheader_client_ca_file)
                    .or(roots(&own.clients.proxy_authority)),
            ),
            (
                "front-proxy-client",
                file(&aggregation.proxy_client_cert_file).or(identity(&callers.to_extensions)),
            ),
            (
                "kubelet-authority",
                file(&kubelets.kubelet_certificate_authority),
            ),
            (
                "kubelet-client",
                file(&kubelets.kubelet_client_certificate).or(identity(&callers.to_kubelets)),
            ),
            ("etcd-authority", file(&storage.etcd_cafile)),
            ("etcd-client", file(&storage.etcd_certfile)),
        ];
        let named = tls
            .tls_sni_cert_key
            .iter()
            .filter_map(|flag| flag.split(',').next());
        let named = named.map(|path| ("serving", Origin::File(path.trim().into())));
        Expiries(
            known
                .into_iter()
                .filter_map(|(source, origin)| Some((source, origin?)))
                .chain(named)
                .collect(),
        )
    }

    /// Of several with one subject, as in a bundle during a renewal, only the last to end counts.
    fn current(&self) -> Vec<(&'static str, Certificate)> {
        let mut all = Vec::new();
        for (source, origin) in &self.0 {
            let certificates = match origin {
                Origin::File(path) => {
                    Certificate::each_in_pem(&std::fs::read(path).unwrap_or_default())
                        .flatten()
                        .collect()
                }
                Origin::Identity(identity) => vec![identity.get().leaf().clone()],
                Origin::Roots(roots) => roots.certificates().to_vec(),
            };
            all.extend(
                certificates
                    .into_iter()
                    .map(|certificate| (*source, certificate)),
            );
        }
        all.sort_by(|(a, one), (b, other)| {
            (a, one.subject.common_name(), other.not_after).cmp(&(
                b,
                other.subject.common_name(),
                one.not_after,
            ))
        });
        all.dedup_by(|(a, one), (b, other)| {
            a == b && one.subject.common_name() == other.subject.common_name()
        });
        all
    }

    pub fn report(self, metrics: &Metrics, tasks: &Tasks) {
        let gauge = metrics.gauge(
            "pintle_certificate_expiration_timestamp_seconds",
            "When each certificate that the server uses or trusts ends.",
            ["source", "subject"],
        );
        let logged = Arc::new(self);
        let scraped = logged.clone();
        metrics.on_scrape(move || {
            let current = scraped.current();
            gauge.clear();
            for (source, certificate) in current {
                gauge
                    .with([source, certificate.subject.common_name()])
                    .set(certificate.not_after as f64);
            }
        });
        tasks.spawn(async move {
            loop {
                for (
                    source,
                    Certificate {
                        subject,
                        not_before,
                        not_after,
                        ..
                    },
                ) in logged.current()
                {
                    let (left, subject) = (not_after - Time::now().unix(), subject.common_name());
                    if left < 0 {
                        tracing::error!(source, subject, "a certificate has expired");
                    } else if left < NOTICE.min((not_after - not_before) / 5) {
                        tracing::warn!(
                            source,
                            subject,
                            "a certificate expires within {} days",
                            left / DAY + 1
                        );
                    }
                }
                tokio::time::sleep(LOG_INTERVAL).await;
            }
        });
    }
}
