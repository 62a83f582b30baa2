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
/// If that fails, the old keys serve for this long before the next attempt.
const STALE_PAUSE: Duration = Duration::from_secs(60);

/// When a fetch ended, and its error.
type Attempt = (Instant, Result<(), String>);

pub(super) struct KeySet {
    client: Client,
    issuer: String,
    discovery_url: String,
    fetched: ArcSwapOption<Fetched>,
    /// It is locked during a fetch.
    last_attempt: Mutex<Option<Attempt>>,
}

struct Fetched {
    keys: Vec<PublicKey>,
    stale_at: Instant,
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
        let refreshed = match self.signer_of(jwt) {
            Some(fetched) if Instant::now() < fetched.stale_at => return Ok(()),
            // An issuer that is away must not hold up every token that its last keys verify.
            Some(_) => match self.last_attempt.try_lock() {
                Ok(mut last) => self.refresh(&mut last, STALE_PAUSE).await,
                Err(_) => return Ok(()),
            },
            None => {
                self.refresh(&mut *self.last_attempt.lock().await, SHORTEST_PAUSE)
                    .await
            }
        };
        match self.signer_of(jwt) {
            Some(_) => Ok(()),
            None => refreshed.and(Err(
                "the token is not signed by any of its issuer's keys".into()
            )),
        }
    }

    /// The keys last seen, if one of them signed the token.
    fn signer_of(&self, jwt: &Jwt<'_>) -> Option<Arc<Fetched>> {
        let has_signed = |key: &PublicKey| {
            (jwt.key_id().is_empty() || key.id == jwt.key_id()) && jwt.is_signed_by(key)
        };
        self.fetched
            .load_full()
            .filter(|fetched| fetched.keys.iter().any(has_signed))
    }

    /// Fetches the keys, unless the last attempt ended less than `pause` ago.
    async fn refresh(&self, last: &mut Option<Attempt>, pause: Duration) -> Result<(), String> {
        if let Some((_, result)) = last.as_ref().filter(|(ended, _)| ended.elapsed() < pause) {
            return result.clone();
        }
        let result = self.fetch().await.map(|keys| {
            self.fetched.store(Some(Arc::new(Fetched {
                keys,
                stale_at: Instant::now() + MAX_AGE,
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

#[cfg(test)]
mod tests {
    use std::task::{Context, Poll, Waker};

    use pintle_net::ClientOptions;

    use super::*;
    use crate::jose::{self, SigningKey};

    #[tokio::test]
    async fn old_keys_serve_while_the_issuer_is_away() {
        let pem = rcgen::KeyPair::generate().unwrap().serialize_pem();
        let key = SigningKey::from_pem(pem.as_bytes()).unwrap();
        let token = jose::sign(&key, &Value::object()).unwrap();
        let jwt = Jwt::parse(&token).unwrap();
        // With no URL, every fetch fails.
        let keys = KeySet::new(
            Client::new(ClientOptions::default()),
            String::new(),
            String::new(),
        );
        assert!(keys.verify(&jwt).await.is_err());
        keys.fetched.store(Some(Arc::new(Fetched {
            keys: vec![key.public.clone()],
            stale_at: Instant::now(),
        })));
        assert_eq!(keys.verify(&jwt).await, Ok(()));

        let _slow_fetch = keys.last_attempt.lock().await;
        let verdict =
            std::pin::pin!(keys.verify(&jwt)).poll(&mut Context::from_waker(Waker::noop()));
        assert_eq!(verdict, Poll::Ready(Ok(())));
    }
}
