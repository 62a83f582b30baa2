//! The tokens that this server issues and accepts for service accounts.

mod bound;
mod issuing;
mod keys;
mod legacy;
pub(crate) mod signer;

use std::sync::Arc;
use std::time::Duration;

use pintle_net::{ConfigError, Fingerprint, Shape, Verdicts};
use pintle_registry::Table;
use pintle_release::Features;
use pintle_request::Notes;
use pintle_value::{Str, Value, value};

use self::bound::Claims;
use self::keys::Keys;
use crate::identity::{Identification, Identified, intersection};
use crate::jose::{Jwt, TokenKey};
use crate::options::ServiceAccountOptions;
use crate::setting::Setting;

/// How long a good signature is remembered. A token's times and objects are checked at every use.
const SIGNATURE_MEMORY: Duration = Duration::from_secs(600);
/// The same with an external signer, which may withdraw a key.
const EXTERNAL_SIGNATURE_MEMORY: Duration = Duration::from_secs(10);
/// The issuer of a server that made its own key and was given none.
const DEFAULT_ISSUER: &str = "https://kubernetes.default.svc.cluster.local";
const SHORTEST_SECONDS: i64 = 600;
const LONGEST_SECONDS: i64 = 1 << 32;
const PUBLIC_CLAIMS: Shape = Shape::Object(&[("sub", Shape::Text), ("jti", Shape::Text)]);

/// Issues and verifies service-account tokens.
pub struct ServiceAccounts {
    options: ServiceAccountOptions,
    /// The first is put into new tokens.
    issuers: Vec<String>,
    pub(crate) audiences: Arc<[Str]>,
    keys: Keys,
    /// The longest life, in seconds, that the keys' holder gives a token.
    holders_limit: i64,
    features: Features,
    accounts: Table,
    secrets: Table,
    pods: Table,
    nodes: Table,
    verified: Verdicts<Arc<Claims>>,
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

    /// `None` if the token does not claim to be one of this server's.
    pub(crate) async fn identify(
        &self,
        token: &str,
        fingerprint: Fingerprint,
        wanted: &[Str],
        notes: &Notes,
    ) -> Option<Identification> {
        if let Some(claims) = self.verified.get(fingerprint) {
            return Some(self.accept(&claims, wanted, notes).await);
        }
        let jwt = Jwt::parse(token)?;
        let is_legacy = jwt.issuer() == legacy::ISSUER;
        if !is_legacy && !self.issuers.iter().any(|issuer| issuer == jwt.issuer()) {
            return None;
        }
        let identify = async {
            self.check_signature(&jwt).await?;
            PUBLIC_CLAIMS.check(&jwt.claims)?;
            if is_legacy {
                let user = self.legacy_user(token, &jwt.claims, notes).await?;
                let audiences = intersection(&self.audiences, wanted)?;
                return Ok(Identified { user, audiences });
            }
            let claims = Arc::new(Claims::read(&jwt.claims, self.features)?);
            let memory = match self.keys {
                Keys::Files { .. } => SIGNATURE_MEMORY,
                Keys::External(_) => EXTERNAL_SIGNATURE_MEMORY,
            };
            self.verified.put(fingerprint, claims.clone(), memory);
            self.accept(&claims, wanted, notes).await
        };
        Some(Box::pin(identify).await)
    }

    /// Only a key that is unknown makes a signer be asked again, not a signature that is wrong.
    async fn check_signature(&self, jwt: &Jwt<'_>) -> Result<(), String> {
        match self.keys.find(|key| jwt.may_be_by(key)).await? {
            Some(ring) if ring.keys.iter().any(|key| jwt.is_signed_by(key)) => Ok(()),
            _ => Err("the token is not signed by any of the service-account keys".into()),
        }
    }
}
