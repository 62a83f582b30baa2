//! What issuing and verifying share: the names, keys and limits.

use std::sync::Arc;
use std::time::Duration;

use pintle_net::{ConfigError, Verdicts};
use pintle_registry::Table;
use pintle_release::Features;
use pintle_value::{Str, Value, value};

use super::claims::Claims;
use super::keys::Keys;
use crate::jose::TokenKey;
use crate::options::ServiceAccountOptions;
use crate::setting::Setting;

/// The issuer of a server that made its own key and was given none.
const DEFAULT_ISSUER: &str = "https://kubernetes.default.svc.cluster.local";
pub(super) const SHORTEST_SECONDS: i64 = 600;
pub(super) const LONGEST_SECONDS: i64 = 1 << 32;

/// Issues and verifies service-account tokens.
pub struct ServiceAccounts {
    pub(super) options: ServiceAccountOptions,
    /// The first is put into new tokens.
    pub(super) issuers: Vec<String>,
    pub(crate) audiences: Arc<[Str]>,
    pub(super) keys: Keys,
    /// The longest life, in seconds, that the keys' holder gives a token.
    pub(super) holders_limit: i64,
    pub(super) features: Features,
    pub(super) accounts: Table,
    pub(super) secrets: Table,
    pub(super) pods: Table,
    pub(super) nodes: Table,
    pub(super) verified: Verdicts<Arc<Claims>>,
}

/// What others need to verify this server's tokens.
pub struct IssuerDocuments {
    /// The document at `/.well-known/openid-configuration`.
    pub discovery: Value,
    /// The key set at `/openid/v1/jwks`.
    pub key_set: Value,
    /// How long they may be kept.
    pub max_age: Duration,
}

impl ServiceAccounts {
    /// With an external signer, it waits for that and fetches its keys.
    pub(crate) async fn new(
        options: &ServiceAccountOptions,
        own_key: Option<Vec<u8>>,
        setting: Setting<'_>,
    ) -> Result<Self, ConfigError> {
        let longest = options.service_account_max_token_expiration.as_secs();
        if longest != 0 && !(3600..=LONGEST_SECONDS.unsigned_abs()).contains(&longest) {
            return Err(ConfigError::new(
                "--service-account-max-token-expiration must be between one hour and 2^32 seconds",
            ));
        }
        let keys = Keys::new(options, own_key, setting.features)?;
        let mut holders_limit = LONGEST_SECONDS;
        if let Keys::External(signer) = &keys {
            holders_limit = holders_limit.min(Box::pin(signer.start()).await.map_err(ConfigError)?);
            let needed = SHORTEST_SECONDS.max(longest as i64);
            if holders_limit < needed {
                return Err(ConfigError(signer.blame(format_args!(
                    "its tokens last at most {holders_limit}s, and ten minutes or \
                     --service-account-max-token-expiration need {needed}s"
                ))));
            }
        }
        let mut issuers = options.service_account_issuer.to_vec();
        issuers.extend((issuers.is_empty() && keys.can_sign()).then(|| DEFAULT_ISSUER.into()));
        let audiences = if options.api_audiences.is_empty() {
            &issuers
        } else {
            &options.api_audiences
        };
        let table = |plural| setting.table("", plural);
        Ok(Self {
            options: options.clone(),
            audiences: audiences.iter().map(Str::from).collect(),
            issuers,
            keys,
            holders_limit,
            features: setting.features,
            accounts: table("serviceaccounts")?,
            secrets: table("secrets")?,
            pods: table("pods")?,
            nodes: table("nodes")?,
            verified: Verdicts::default(),
        })
    }

    /// `None` unless the issuer is an https URL. `own_address` is the host and port at which others
    /// reach this server.
    pub async fn documents(&self, own_address: &str) -> Option<IssuerDocuments> {
        let is_public =
            |issuer: &&String| issuer.starts_with("https://") && !issuer.contains(['?', '#']);
        let issuer = self.issuers.first().filter(is_public)?;
        let (keys, max_age) = self.keys.published().await;
        let mut algorithms: Vec<_> = keys.iter().map(TokenKey::algorithm).collect();
        algorithms.sort_unstable();
        algorithms.dedup();
        let keys_url = match self.options.service_account_jwks_uri.as_str() {
            "" => format!("https://{own_address}/openid/v1/jwks"),
            url => url.into(),
        };
        Some(IssuerDocuments {
            discovery: value!({
                "issuer": issuer,
                "jwks_uri": keys_url,
                "response_types_supported": ["id_token"],
                "subject_types_supported": ["public"],
                "id_token_signing_alg_values_supported": Value::from_iter(algorithms),
            }),
            key_set: value!({"keys": keys.iter().map(TokenKey::to_jwk).collect::<Value>()}),
            max_age,
        })
    }
}
