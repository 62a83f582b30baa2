//! An issuer's signing keys, fetched when a token needs them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use http::Request;
use pintle_net::{Client, Endpoint};
use pintle_value::{Value, json};
use tokio::sync::Mutex;

use crate::jose::{Jwt, PublicKey};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Anyone can present a token with an unknown key, so that must not cause a fetch each time.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// After this long the keys are fetched again, so that withdrawn ones stop working.
const MAX_AGE: Duration = Duration::from_secs(3600);

pub(super) struct KeySet {
    client: Client,
    issuer: String,
    discovery_url: String,
    fetched: ArcSwapOption<Fetched>,
    /// When the last fetch ended, and its error. It is locked during a fetch.
    last_attempt: Mutex<Option<(Instant, Result<(), String>)>>,
}

struct Fetched {
    keys: Vec<PublicKey>,
    at: Instant,
}

impl KeySet {
    pub fn new(client: Client, issuer: String, discovery_url: String) -> Self {
        Self {
            client,
            issuer,
            discovery_url,
            fetched: ArcSwapOption::empty(),
            last_attempt: Mutex::default(),
        }
    }

    pub async fn verify(&self, jwt: &Jwt<'_>) -> Result<(), String> {
        let is_signed = |max_age| {
            let fetched = self.fetched.load();
            let keys = fetched
                .iter()
                .filter(|fetched| fetched.at.elapsed() < max_age)
                .flat_map(|fetched| &fetched.keys);
            keys.filter(|key| jwt.key_id().is_empty() || key.id == jwt.key_id())
                .any(|key| jwt.is_signed_by(key))
        };
        if is_signed(MAX_AGE) {
            return Ok(());
        }
        let refreshed = self.refresh().await;
        // While the issuer is away, the keys last seen stay in force.
        if is_signed(Duration::MAX) {
            Ok(())
        } else {
            refreshed.and(Err(
                "the token is not signed by any of its issuer's keys".into()
            ))
        }
    }

    async fn refresh(&self) -> Result<(), String> {
        let mut last = self.last_attempt.lock().await;
        if let Some((_, result)) = last
            .as_ref()
            .filter(|(ended, _)| ended.elapsed() < SHORTEST_PAUSE)
        {
            return result.clone();
        }
        let result = self.fetch().await.map(|keys| {
            self.fetched.store(Some(Arc::new(Fetched {
                keys,
                at: Instant::now(),
            })))
        });
        if let Err(error) = &result
            && last.as_ref().is_none_or(|(_, before)| before.is_ok())
        {
            tracing::warn!(
                issuer = self.issuer,
                error,
                "an OpenID issuer's keys cannot be fetched"
            );
        }
        *last = Some((Instant::now(), result.clone()));
        result
    }

    async fn fetch(&self) -> Result<Vec<PublicKey>, String> {
        let discovery = self.get(&self.discovery_url).await?;
        if discovery["issuer"].text() != self.issuer {
            return Err(format!(
                "{} describes the issuer {}",
                self.discovery_url, discovery["issuer"]
            ));
        }
        let keys = self.get(discovery["jwks_uri"].text()).await?;
        Ok(keys["keys"]
            .items()
            .iter()
            .filter_map(PublicKey::from_jwk)
            .collect())
    }

    async fn get(&self, url: &str) -> Result<Value, String> {
        let (endpoint, path) = Endpoint::from_url(url)?;
        if endpoint.tls_name.is_none() {
            return Err(format!("{url} is not an https URL"));
        }
        let mut request = Request::new(Bytes::new());
        *request.uri_mut() = path;
        let reply = self
            .client
            .call(&endpoint, request, TIMEOUT)
            .await
            .map_err(|error| error.to_string())?;
        if !reply.status.is_success() {
            return Err(format!("{url} answered {}", reply.status));
        }
        json::parse(&reply.body).map_err(|error| format!("{url} is not JSON: {error}"))
    }
}
