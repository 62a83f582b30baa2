//! The metrics of authentication and authorization.

use pintle_auth::ClientChain;
use pintle_metrics::{Counter, Family, Histogram, Metrics};
use pintle_request::{Decision, User};
use pintle_value::time::Time;

/// From half an hour to a year, in seconds.
const EXPIRY_BUCKETS: &[f64] = &[
    0.0, 1800.0, 3600.0, 7200.0, 21600.0, 43200.0, 86400.0, 172800.0, 345600.0, 604800.0,
    2592000.0, 7776000.0, 15552000.0, 31104000.0,
];

pub(super) struct Counters {
    attempts: Family<Counter, 1>,
    users: Family<Counter, 1>,
    decisions: Family<Counter, 1>,
    expiries: Family<Histogram, 0>,
}

impl Counters {
    pub fn new(metrics: &Metrics) -> Counters {
        let help = "The life left in the certificates that clients present.";
        let expiries = metrics.histogram(
            "apiserver_client_certificate_expiration_seconds",
            help,
            [],
            EXPIRY_BUCKETS,
        );
        // Alerts expect the series before any client has shown a certificate.
        expiries.with([]);
        Counters {
            attempts: metrics.counter(
                "authentication_attempts",
                "Requests by the result of their authentication.",
                ["result"],
            ),
            users: metrics.counter(
                "authenticated_user_requests",
                "Authenticated requests by kind of user.",
                ["username"],
            ),
            decisions: metrics.counter(
                "authorization_attempts_total",
                "Requests by the result of their authorization.",
                ["result"],
            ),
            expiries,
        }
    }

    pub fn authenticated(&self, user: Option<&User>, peer: &ClientChain) {
        self.attempts
            .with([if user.is_some() { "success" } else { "error" }])
            .inc();
        if let Some(expiry) = peer.expiry() {
            self.expiries
                .with([])
                .observe((expiry - Time::now().unix()) as f64);
        }
        // Names are neither bounded in number nor for everyone who reads metrics.
        let kind = match user.map(|user| user.name.as_str()) {
            None => return,
            Some(
                name @ ("admin"
                | "client"
                | "kube_proxy"
                | "kubelet"
                | "system:serviceaccount:kube-system:default"),
            ) => name,
            Some(name) if name.contains('@') => "email_id",
            Some(_) => "other",
        };
        self.users.with([kind]).inc();
    }

    pub fn authorized(&self, decision: &Decision) {
        let result = match decision {
            Decision { allowed: true, .. } => "allowed",
            Decision { error: Some(_), .. } => "error",
            Decision { denied: true, .. } => "denied",
            _ => "no-opinion",
        };
        self.decisions.with([result]).inc();
    }
}
