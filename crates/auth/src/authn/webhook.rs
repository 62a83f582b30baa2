//! Asks another service about a token, with a TokenReview.

use std::time::Duration;

use pintle_net::JsonShape::{self, Flag, List, Map, Object, Text};
use pintle_net::{Callee, ConfigError, Egress, Fingerprint, Kubeconfig, Verdicts};
use pintle_request::User;
use pintle_value::{Str, Value, value};

use crate::identity::{Identification, Identified, authenticated, intersection};
use crate::options::AuthenticationOptions;

const TIMEOUT: Duration = Duration::from_secs(30);
const STATUS: JsonShape = Object(&[
    ("authenticated", Flag),
    ("audiences", List(&Text)),
    ("error", Text),
    (
        "user",
        Object(&[
            ("username", Text),
            ("uid", Text),
            ("groups", List(&Text)),
            ("extra", Map(&List(&Text))),
        ]),
    ),
]);

pub(super) struct Webhook {
    remote: Callee,
    api_version: String,
    ttl: Duration,
    verdicts: Verdicts<Identification>,
}

impl Webhook {
    pub fn new(
        options: &AuthenticationOptions,
        egress: &Egress,
    ) -> Result<Option<Self>, ConfigError> {
        let Some(path) = &options.authentication_token_webhook_config_file else {
            return Ok(None);
        };
        let version @ ("v1" | "v1beta1") = options.authentication_token_webhook_version.as_str()
        else {
            return Err(ConfigError::new(
                "--authentication-token-webhook-version must be v1 or v1beta1",
            ));
        };
        Ok(Some(Self {
            remote: Kubeconfig::read(path)?.current_through(egress.control_plane.clone())?,
            api_version: format!("authentication.k8s.io/{version}"),
            ttl: options.authentication_token_webhook_cache_ttl,
            verdicts: Verdicts::default(),
        }))
    }

    /// An answer that names no audience vouches for `own`, this server's.
    pub async fn identify(&self, token: &str, wanted: &[Str], own: &[Str]) -> Identification {
        let key = Fingerprint::of(
            [token.as_bytes()]
                .into_iter()
                .chain(wanted.iter().map(|audience| audience.as_bytes())),
        );
        if let Some(verdict) = self.verdicts.get(key) {
            return verdict;
        }
        let mut review = value!({
            "apiVersion": &self.api_version,
            "kind": "TokenReview",
            "metadata": {},
            "spec": {"token": token},
            "status": {"user": {}},
        });
        review
            .at("spec")
            .set_or_remove("audiences", Value::from_iter(wanted));
        let status = self
            .remote
            .review(&review, &STATUS, TIMEOUT)
            .await
            .map_err(|error| format!("the token webhook failed: {error}"))?;
        let verdict = read_status(&status, wanted, own);
        if status["error"].is_zero() {
            self.verdicts.put(key, verdict.clone(), self.ttl);
        }
        verdict
    }
}

fn read_status(status: &Value, wanted: &[Str], own: &[Str]) -> Identification {
    if !status["authenticated"].is_true() {
        return Err(status["error"]
            .as_str()
            .unwrap_or("invalid bearer token")
            .into());
    }
    let named: Vec<Str> = status["audiences"].texts().map(Str::from).collect();
    let audiences = intersection(if named.is_empty() { own } else { &named }, wanted)?;
    Ok(Identified {
        user: authenticated(User::from_value(&status["user"])),
        audiences,
    })
}
