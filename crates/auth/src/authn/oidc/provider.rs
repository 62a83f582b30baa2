//! An OpenID provider: its keys, and what makes a token one of its own.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http::Request;
use http::header::AUTHORIZATION;
use parking_lot::Mutex;
use pintle_net::JsonShape::{self, Map, Object, Text};
use pintle_net::{Client, Endpoint};
use pintle_value::time::Time;
use pintle_value::{Value, json};

use crate::jose::{self, FetchedKeys, Jwt, KeyRing, TokenKey};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_AGE: Duration = Duration::from_secs(3600);
const UNKNOWN_PAUSE: Duration = Duration::from_secs(1);
const STALE_PAUSE: Duration = Duration::from_secs(60);
/// How far the provider's clock may be ahead.
const SKEW_SECONDS: i64 = 60;
const CLAIMS: JsonShape = Object(&[
    ("sub", Text),
    ("nonce", Text),
    ("at_hash", Text),
    ("_claim_names", Map(&Text)),
    (
        "_claim_sources",
        Map(&Object(&[("endpoint", Text), ("access_token", Text)])),
    ),
]);

/// What a token must say and be signed with, whichever provider it is from.
pub(super) struct Expected {
    pub audiences: Vec<String>,
    pub algorithms: Vec<String>,
}

/// How the fetches of an OpenID issuer's keys have gone.
#[derive(Clone, Copy, Default)]
pub struct KeyFetches {
    /// When the last good one ended, and the SHA-256 of the key set that it brought.
    pub success: Option<(Time, [u8; 32])>,
    /// When the last bad one ended.
    pub failure: Option<Time>,
}

pub(super) struct Provider {
    pub url: String,
    pub client: Client,
    pub keys: FetchedKeys,
    pub fetches: Mutex<KeyFetches>,
    discovery_url: String,
}

/// The issuer that a token claims. Google leaves the scheme out.
pub(crate) fn issuer_of<'a>(jwt: &'a Jwt<'_>) -> &'a str {
    match jwt.issuer() {
        "accounts.google.com" => "https://accounts.google.com",
        issuer => issuer,
    }
}

impl Provider {
    /// Nothing is fetched until a token comes.
    pub fn new(client: Client, url: &str, discovery_url: Option<String>) -> Self {
        let well_known = || {
            format!(
                "{}/.well-known/openid-configuration",
                url.trim_end_matches('/')
            )
        };
        Self {
            url: url.into(),
            client,
            keys: FetchedKeys::new(
                format!("the OpenID issuer {url:?}"),
                UNKNOWN_PAUSE,
                STALE_PAUSE,
            ),
            fetches: Mutex::default(),
            discovery_url: discovery_url.unwrap_or_else(well_known),
        }
    }

    /// Checks a token that names this provider.
    pub async fn verify(&self, jwt: &Jwt<'_>, expected: &Expected) -> Result<(), String> {
        let (claims, now) = (&jwt.claims, Time::now().unix());
        if !expected
            .algorithms
            .iter()
            .any(|known| known == jwt.algorithm())
        {
            return Err(format!(
                "the token's algorithm is not one of {:?}",
                expected.algorithms
            ));
        }
        CLAIMS.check(claims)?;
        let audiences = jose::strings(&claims["aud"]).unwrap_or_default();
        if !expected
            .audiences
            .iter()
            .any(|known| audiences.contains(&known.as_str()))
        {
            return Err(format!(
                "the token is not for any of the audiences {:?}",
                expected.audiences
            ));
        }
        seconds(claims, "iat")?;
        if seconds(claims, "exp")?.is_none_or(|expiry| expiry < now) {
            return Err("the token has expired".into());
        }
        if seconds(claims, "nbf")?.is_some_and(|start| start > now + SKEW_SECONDS) {
            return Err("the token is not valid yet".into());
        }
        let is_known = |source: &Value| {
            !source.is_zero() && claims["_claim_sources"].get(source.text()).is_some()
        };
        if !claims["_claim_names"].fields().values().all(is_known) {
            return Err("the token has a distributed claim without a source".into());
        }
        match self
            .keys
            .find(|key| jwt.is_signed_by(key), self.fetch_keys())
            .await?
        {
            Some(_) => Ok(()),
            None => Err("the token is not signed by any of its issuer's keys".into()),
        }
    }

    async fn fetch_keys(&self) -> Result<KeyRing, String> {
        let fetched = self.read_keys().await;
        match (&fetched, &mut *self.fetches.lock()) {
            (Ok((_, digest)), fetches) => fetches.success = Some((Time::now(), *digest)),
            (Err(_), fetches) => fetches.failure = Some(Time::now()),
        }
        fetched.map(|(ring, _)| ring)
    }

    /// The keys, and the digest of their document.
    async fn read_keys(&self) -> Result<(KeyRing, [u8; 32]), String> {
        let document = async |url: &str| {
            let text = self.get(url, "").await?;
            let tree = json::parse(&text).map_err(|error| format!("{url} is not JSON: {error}"));
            tree.map(|tree| (tree, pintle_crypto::sha256(&text)))
        };
        let (discovery, _) = document(&self.discovery_url).await?;
        if discovery["issuer"].text() != self.url {
            return Err(format!(
                "{} describes the issuer {}",
                self.discovery_url, discovery["issuer"]
            ));
        }
        let (set, digest) = document(discovery["jwks_uri"].text()).await?;
        let keys = set["keys"]
            .as_array()
            .ok_or("its key set has no list of keys")?;
        let ring = KeyRing {
            keys: keys.iter().filter_map(TokenKey::from_jwk).collect(),
            stale_at: Instant::now() + MAX_AGE,
        };
        Ok((ring, digest))
    }

    /// Gets a document over TLS, with a bearer token unless that is empty.
    pub async fn get(&self, url: &str, token: &str) -> Result<Bytes, String> {
        let (endpoint, path) = Endpoint::from_url(url)?;
        if endpoint.tls_name.is_none() {
            return Err(format!("{url} is not an https URL"));
        }
        let mut request = Request::get(path);
        if !token.is_empty() {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = request
            .body(Bytes::new())
            .map_err(|error| error.to_string())?;
        match self.client.fetch(&endpoint, request, TIMEOUT).await {
            Ok(reply) if reply.status.is_success() => Ok(reply.body),
            Ok(reply) => Err(format!("{url} answered {}", reply.status)),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// Some providers write their times as strings.
fn seconds(claims: &Value, name: &str) -> Result<Option<i64>, String> {
    match claims[name]
        .as_str()
        .and_then(|text| json::parse(text.as_bytes()).ok()?.as_f64())
    {
        Some(seconds) => Ok(Some(seconds as i64)),
        None => jose::seconds(claims, name),
    }
}
