//! An external signer, which holds the keys of service-account tokens and is called over gRPC.

use std::path::Path;
use std::time::{Duration, Instant};

use pintle_crypto::keys::PublicKey;
use pintle_net::grpc::{Channel, Code};
use pintle_net::{Endpoint, JsonShape};
use pintle_value::{Value, json};
use prost::Message;

use crate::jose::{self, FetchedKeys, KeyRing, TokenKey};

const FLAG: &str = "--service-account-signing-endpoint";
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// A signer usually starts beside the server, and may come up later. Nothing announces its socket.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const REDIAL_PAUSE: Duration = Duration::from_millis(200);
const STALE_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_KEY_ID: usize = 1024;
const MAX_REPLY_BYTES: usize = 4 << 20;

#[derive(Message)]
pub(crate) struct SignRequest {
    #[prost(string, tag = 1)]
    pub claims: String,
}

#[derive(Message)]
pub(crate) struct SignResponse {
    #[prost(string, tag = 1)]
    pub header: String,
    #[prost(string, tag = 2)]
    pub signature: String,
}

#[derive(Message)]
pub(crate) struct KeysResponse {
    #[prost(message, repeated, tag = 1)]
    pub keys: Vec<HeldKey>,
    #[prost(message, tag = 2)]
    pub data_timestamp: Option<()>,
    #[prost(int64, tag = 3)]
    pub refresh_hint_seconds: i64,
}

#[derive(Message)]
pub(crate) struct HeldKey {
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(bytes = "vec", tag = 2)]
    pub der: Vec<u8>,
    #[prost(bool, tag = 3)]
    pub is_excluded_from_discovery: bool,
}

#[derive(Message)]
pub(crate) struct MetadataResponse {
    #[prost(int64, tag = 1)]
    pub max_token_expiration_seconds: i64,
}

pub(super) struct Signer {
    channel: Channel,
    keys: FetchedKeys,
    /// The protocol's version, which is the package of its service.
    version: &'static str,
}

impl Signer {
    pub fn new(socket: &Path, version: &'static str) -> Self {
        Self {
            channel: Channel::local(Endpoint::unix(socket)).with_reply_limit(MAX_REPLY_BYTES),
            keys: FetchedKeys::new("the external signer".into(), Duration::ZERO, STALE_PAUSE),
            version,
        }
    }

    /// Waits for the signer, fetches its keys, and returns the longest life that it gives a token.
    pub async fn start(&self) -> Result<i64, String> {
        let metadata: MetadataResponse = self.call("Metadata", &(), START_TIMEOUT).await?;
        self.keys.set(self.fetch_keys().await?);
        Ok(metadata.max_token_expiration_seconds)
    }

    /// Its keys, if one of them is `wanted`.
    pub async fn find(
        &self,
        wanted: impl Fn(&TokenKey) -> bool,
    ) -> Result<Option<std::sync::Arc<KeyRing>>, String> {
        self.keys.find(wanted, self.fetch_keys()).await
    }

    /// A token is handed out only if a published key verifies it.
    pub async fn sign(&self, claims: &Value) -> Result<String, String> {
        let claims = jose::encode(json::to_vec(claims));
        let request = SignRequest {
            claims: claims.clone(),
        };
        let SignResponse { header, signature } = self.call("Sign", &request, CALL_TIMEOUT).await?;
        let id =
            key_id(&header).map_err(|problem| self.blame(format_args!("its header {problem}")))?;
        let token = format!("{header}.{claims}.{signature}");
        let jwt =
            jose::Jwt::parse(&token).ok_or_else(|| self.blame("its signature is not base64"))?;
        let has_signed = |key: &TokenKey| key.id == id && key.is_published && jwt.is_signed_by(key);
        match self.find(has_signed).await? {
            Some(_) => Ok(token),
            None => Err(self.blame(format_args!(
                "it publishes no key {id:?} that verifies its signature"
            ))),
        }
    }

    async fn fetch_keys(&self) -> Result<KeyRing, String> {
        let reply: KeysResponse = self.call("FetchKeys", &(), Duration::ZERO).await?;
        if reply.keys.is_empty()
            || reply.refresh_hint_seconds <= 0
            || reply.data_timestamp.is_none()
        {
            return Err(self.blame("it must send keys, a timestamp and a refresh hint"));
        }
        let key = |held: HeldKey| {
            if !(1..=LONGEST_KEY_ID).contains(&held.id.len()) {
                return Err(self.blame(format_args!(
                    "a key's id must have 1 to {LONGEST_KEY_ID} bytes"
                )));
            }
            let key = TokenKey::new(PublicKey::from_der(&held.der));
            let mut key =
                key.map_err(|problem| self.blame(format_args!("key {:?}: {problem}", held.id)))?;
            (key.id, key.is_published) = (held.id, !held.is_excluded_from_discovery);
            Ok(key)
        };
        let hint = Duration::from_secs(reply.refresh_hint_seconds.min(1 << 32).unsigned_abs());
        Ok(KeyRing {
            keys: reply.keys.into_iter().map(key).collect::<Result<_, _>>()?,
            stale_at: Instant::now() + hint,
        })
    }

    /// While the signer cannot be reached, it dials again for as long as `patience`.
    async fn call<R: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
        patience: Duration,
    ) -> Result<R, String> {
        let (path, began) = (
            format!("/{}.ExternalJWTSigner/{method}", self.version),
            Instant::now(),
        );
        loop {
            let reply =
                tokio::time::timeout(CALL_TIMEOUT, self.channel.unary(&path, request, &[])).await;
            match reply.map_err(|_| {
                self.blame(format_args!("{method}: no answer within {CALL_TIMEOUT:?}"))
            })? {
                Ok(reply) => return Ok(reply),
                Err(error)
                    if error.code == Code::UNAVAILABLE
                        && !error.was_sent
                        && began.elapsed() < patience =>
                {
                    if began.elapsed() < REDIAL_PAUSE {
                        tracing::warn!("waiting for {}", self.blame(error));
                    }
                    tokio::time::sleep(REDIAL_PAUSE).await;
                }
                Err(error) => return Err(self.blame(format_args!("{method}: {error}"))),
            }
        }
    }

    pub fn blame(&self, problem: impl std::fmt::Display) -> String {
        format!(
            "the signer at {} ({FLAG}): {problem}",
            self.channel.endpoint()
        )
    }
}

/// The key that a signer's header names, if the header is as the protocol has it.
fn key_id(header: &str) -> Result<String, &'static str> {
    let header = jose::decode(header).and_then(|bytes| json::parse(&bytes).ok());
    let header = header.filter(|header| JsonShape::Map(&JsonShape::Text).check(header).is_ok());
    let header = header.ok_or("is not a JSON object of strings in base64")?;
    if header.fields().len() != 3 || header["typ"] != "JWT" || header["kid"].is_zero() {
        return Err("must have the type JWT, an algorithm, a key's id and nothing else");
    }
    if !matches!(header["alg"].text(), "RS256" | "ES256" | "ES384" | "ES512") {
        return Err("must name RS256, ES256, ES384 or ES512");
    }
    Ok(header["kid"].text().into())
}
