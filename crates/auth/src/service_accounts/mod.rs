//! The tokens that this server issues and accepts for service accounts.

mod bound;
mod issuing;
mod legacy;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bound::Claims;
use pintle_net::ConfigError;
use pintle_registry::{Registry, Table};
use pintle_release::Features;
use pintle_request::{Notes, User};
use pintle_value::{Str, Value, format_str, value};

use crate::ServiceAccountOptions;
use crate::authn::{Identified, Verdict, intersection};
use crate::cache::{Cache, Digest};
use crate::jose::{Jwt, PublicKey, SigningKey};

/// How long a good signature is remembered. A token's times and objects are checked at every use.
const SIGNATURE_MEMORY: Duration = Duration::from_secs(600);
/// The issuer of a server that made its own key and was given none.
const DEFAULT_ISSUER: &str = "https://kubernetes.default.svc.cluster.local";

/// Issues and verifies service-account tokens.
pub struct ServiceAccounts {
    options: ServiceAccountOptions,
    /// The first is put into new tokens.
    issuers: Vec<String>,
    pub(crate) audiences: Arc<[Str]>,
    signing_key: Option<SigningKey>,
    keys: Vec<PublicKey>,
    features: Features,
    accounts: Table,
    secrets: Table,
    pods: Table,
    nodes: Table,
    verified: Cache<Arc<Claims>>,
}

impl ServiceAccounts {
    pub(crate) fn new(
        options: &ServiceAccountOptions,
        own_key: Option<Vec<u8>>,
        registry: &Registry,
        features: Features,
    ) -> Result<Self, ConfigError> {
        let mut issuers = options.service_account_issuer.to_vec();
        let mut keys = Vec::new();
        for path in options.service_account_key_file.iter() {
            keys.extend(read(path, PublicKey::from_pem)?);
        }
        let signing_key = match (&options.service_account_signing_key_file, own_key) {
            (Some(_), _) if issuers.is_empty() => {
                return Err(ConfigError::new(
                    "--service-account-signing-key-file needs --service-account-issuer",
                ));
            }
            (Some(path), _) => Some(read(path, SigningKey::from_pem)?),
            (None, own_key) => own_key
                .map(|pem| SigningKey::from_pem(&pem))
                .transpose()
                .map_err(ConfigError)?,
        };
        if let Some(key) = &signing_key {
            keys.extend((!keys.contains(&key.public)).then(|| key.public.clone()));
            issuers.extend(issuers.is_empty().then(|| DEFAULT_ISSUER.into()));
        }
        let longest = options.service_account_max_token_expiration.as_secs();
        if longest != 0 && !(3600..=1 << 32).contains(&longest) {
            return Err(ConfigError::new(
                "--service-account-max-token-expiration must be between one hour and 2^32 seconds",
            ));
        }
        let audiences = if options.api_audiences.is_empty() {
            &issuers
        } else {
            &options.api_audiences
        };
        let table = |plural| crate::table(registry, "", plural);
        Ok(Self {
            options: options.clone(),
            audiences: audiences.iter().map(Str::from).collect(),
            issuers,
            signing_key,
            keys,
            features,
            accounts: table("serviceaccounts")?,
            secrets: table("secrets")?,
            pods: table("pods")?,
            nodes: table("nodes")?,
            verified: Cache::default(),
        })
    }

    /// The document at `/.well-known/openid-configuration`; `None` unless the issuer is an https URL.
    /// `own_address` is the host and port at which others reach this server.
    pub fn discovery(&self, own_address: &str) -> Option<Value> {
        let mut algorithms: Vec<_> = self.keys.iter().map(PublicKey::algorithm).collect();
        algorithms.sort_unstable();
        algorithms.dedup();
        let keys_url = match self.options.service_account_jwks_uri.as_str() {
            "" => format!("https://{own_address}/openid/v1/jwks"),
            url => url.into(),
        };
        Some(value!({
            "issuer": self.public_issuer()?,
            "jwks_uri": keys_url,
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": Value::from_iter(algorithms),
        }))
    }

    /// The key set at `/openid/v1/jwks`; `None` when there is no discovery document.
    pub fn key_set(&self) -> Option<Value> {
        self.public_issuer()
            .map(|_| value!({"keys": self.keys.iter().map(PublicKey::to_jwk).collect::<Value>()}))
    }

    fn public_issuer(&self) -> Option<&String> {
        self.issuers
            .first()
            .filter(|issuer| issuer.starts_with("https://") && !issuer.contains(['?', '#']))
    }

    /// `None` if the token does not claim to be one of this server's.
    pub(crate) async fn identify(
        &self,
        token: &str,
        digest: Digest,
        wanted: &[Str],
        notes: &Notes,
    ) -> Option<Verdict> {
        if let Some(claims) = self.verified.get(digest) {
            return Some(self.accept(&claims, wanted, notes).await);
        }
        let jwt = Jwt::parse(token)?;
        let is_legacy = jwt.issuer() == legacy::ISSUER;
        if !is_legacy && !self.issuers.iter().any(|issuer| issuer == jwt.issuer()) {
            return None;
        }
        if !self.keys.iter().any(|key| jwt.is_signed_by(key)) {
            return Some(Err(
                "the token is not signed by any of the service-account keys".into(),
            ));
        }
        if is_legacy {
            let user = self.legacy_user(token, &jwt.claims, notes).await;
            return Some(user.and_then(|user| {
                Ok(Identified {
                    user,
                    audiences: intersection(&self.audiences, wanted)?,
                })
            }));
        }
        Some(
            match Claims::read(&jwt.claims, self.features).map(Arc::new) {
                Ok(claims) => {
                    self.verified.put(digest, claims.clone(), SIGNATURE_MEMORY);
                    self.accept(&claims, wanted, notes).await
                }
                Err(refusal) => Err(refusal),
            },
        )
    }
}

fn read<T>(path: &Path, parse: fn(&[u8]) -> Result<T, String>) -> Result<T, ConfigError> {
    let contents = std::fs::read(path).map_err(|error| error.to_string());
    contents
        .and_then(|contents| parse(&contents))
        .map_err(|problem| ConfigError::in_file(path, problem))
}

pub(crate) fn groups_of_account(namespace: &str) -> Vec<Str> {
    vec![
        "system:serviceaccounts".into(),
        format_str!("system:serviceaccounts:{namespace}"),
    ]
}

fn user_of_account(namespace: &str, name: &str, uid: &str) -> User {
    let name = format_str!("system:serviceaccount:{namespace}:{name}");
    User {
        name,
        uid: uid.into(),
        groups: groups_of_account(namespace),
        ..User::default()
    }
}

/// One entry of a Secret; empty if it is missing or is not text.
pub(crate) fn secret_text(secret: &Value, key: &str) -> String {
    STANDARD
        .decode(secret["data"][key].text())
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .unwrap_or_default()
}
