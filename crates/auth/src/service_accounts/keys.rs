//! The keys of service-account tokens: in files, or held by an external signer.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pintle_net::ConfigError;
use pintle_release::{Features, Gate};
use pintle_value::Value;

use super::signer::Signer;
use crate::jose::{self, KeyRing, SigningKey, TokenKey};
use crate::options::ServiceAccountOptions;

/// How long others may keep the keys of files.
const CACHE_TIME: Duration = Duration::from_secs(3600);

pub(super) enum Keys {
    Files {
        signing: Option<SigningKey>,
        ring: Arc<KeyRing>,
    },
    External(Box<Signer>),
}

impl Keys {
    /// `own_key` signs if no flag names another way.
    pub fn new(
        options: &ServiceAccountOptions,
        own_key: Option<Vec<u8>>,
        features: Features,
    ) -> Result<Self, ConfigError> {
        let (file, has_issuer) = (
            &options.service_account_signing_key_file,
            !options.service_account_issuer.is_empty(),
        );
        if let Some(socket) = &options.service_account_signing_endpoint {
            let refuse = |why: &str| {
                Err(ConfigError(format!(
                    "--service-account-signing-endpoint {why}"
                )))
            };
            return match () {
                _ if !features.has(Gate::ExternalServiceAccountTokenSigner) => {
                    refuse("needs the feature gate ExternalServiceAccountTokenSigner")
                }
                _ if file.is_some() || !options.service_account_key_file.is_empty() => refuse(
                    "cannot be used with --service-account-signing-key-file or --service-account-key-file",
                ),
                _ if !has_issuer => refuse("needs --service-account-issuer"),
                _ if features.has(Gate::SignerProtocolV1) => {
                    Ok(Self::External(Box::new(Signer::new(socket, "v1"))))
                }
                _ => Ok(Self::External(Box::new(Signer::new(socket, "v1alpha1")))),
            };
        }
        let mut keys = Vec::new();
        let signing = match (file, own_key) {
            (Some(_), _) if !has_issuer => {
                return Err(ConfigError::new(
                    "--service-account-signing-key-file needs --service-account-issuer",
                ));
            }
            (Some(path), _) => Some(read(path, SigningKey::from_pem)?),
            (None, Some(pem)) => {
                keys = TokenKey::from_pem(&pem).map_err(ConfigError)?;
                Some(SigningKey::from_pem(&pem).map_err(ConfigError)?)
            }
            (None, None) => None,
        };
        for path in options.service_account_key_file.iter() {
            keys.extend(read(path, TokenKey::from_pem)?);
        }
        if let Some(SigningKey { public, .. }) =
            signing.as_ref().filter(|key| !keys.contains(&key.public))
        {
            keys.push(public.clone());
        }
        let ring = Arc::new(KeyRing {
            keys,
            stale_at: Instant::now(),
        });
        Ok(Self::Files { signing, ring })
    }

    pub fn can_sign(&self) -> bool {
        !matches!(self, Self::Files { signing: None, .. })
    }

    pub async fn sign(&self, claims: &Value) -> Result<String, String> {
        match self {
            Self::External(signer) => Box::pin(signer.sign(claims)).await,
            Self::Files { signing, .. } => (signing.as_ref())
                .and_then(|key| jose::sign(key, claims))
                .ok_or_else(|| "the key could not sign".into()),
        }
    }

    /// The keys, if one of them is `wanted`.
    pub async fn find(
        &self,
        wanted: impl Fn(&TokenKey) -> bool,
    ) -> Result<Option<Arc<KeyRing>>, String> {
        match self {
            Self::External(signer) => signer.find(wanted).await,
            Self::Files { ring, .. } => Ok(ring.keys.iter().any(wanted).then(|| ring.clone())),
        }
    }

    /// The keys for others to verify tokens with, and how long they may be kept.
    pub async fn published(&self) -> (Vec<TokenKey>, Duration) {
        let Ok(Some(ring)) = self.find(|_| true).await else {
            return Default::default();
        };
        let keys = ring
            .keys
            .iter()
            .filter(|key| key.is_published)
            .cloned()
            .collect();
        match self {
            Self::External(_) => (
                keys,
                ring.stale_at.saturating_duration_since(Instant::now()),
            ),
            Self::Files { .. } => (keys, CACHE_TIME),
        }
    }
}

fn read<T>(path: &Path, parse: fn(&[u8]) -> Result<T, String>) -> Result<T, ConfigError> {
    let contents = std::fs::read(path).map_err(|error| error.to_string());
    contents
        .and_then(|contents| parse(&contents))
        .map_err(|problem| ConfigError::in_file(path, problem))
}
