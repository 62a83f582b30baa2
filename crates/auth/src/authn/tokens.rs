//! Bearer tokens: each source is asked in turn.

use std::sync::Arc;

use foldhash::HashMap;
use pintle_net::{ConfigError, Reloaded};
use pintle_registry::{Registry, Table};
use pintle_release::Features;
use pintle_request::{Notes, User};
use pintle_value::Str;

use super::config::Config;
use super::webhook::Webhook;
use super::{authenticated, bootstrap_tokens, token_file};
use crate::cache::Digest;
use crate::jose::Jwt;
use crate::{AuthOptions, Generated, ServiceAccounts};

/// A token's user, and which of the wanted audiences the token is for.
#[derive(Clone)]
pub(crate) struct Identified {
    pub user: Arc<User>,
    pub audiences: Arc<[Str]>,
}

/// An error says why a token is refused, and never holds the token.
pub(crate) type Verdict = Result<Identified, String>;

pub(crate) struct Tokens {
    fixed: HashMap<Digest, Arc<User>>,
    pub(super) service_accounts: ServiceAccounts,
    bootstrap_secrets: Option<Table>,
    config: Reloaded<Config>,
    webhook: Option<Webhook>,
    features: Features,
}

impl Tokens {
    pub(super) fn new(
        options: &AuthOptions,
        generated: Generated,
        config: Reloaded<Config>,
        registry: &Registry,
        features: Features,
    ) -> Result<Self, ConfigError> {
        let flags = &options.authentication;
        let listed = flags
            .token_auth_file
            .as_deref()
            .map(token_file::read)
            .transpose()?
            .unwrap_or_default();
        let fixed = listed
            .into_iter()
            .chain(generated.tokens)
            .map(|(token, user)| (Digest::of_text(&token), authenticated(user)));
        Ok(Self {
            fixed: fixed.collect(),
            service_accounts: ServiceAccounts::new(
                &options.service_accounts,
                generated.signing_key,
                registry,
                features,
            )?,
            bootstrap_secrets: flags
                .enable_bootstrap_token_auth
                .then(|| crate::table(registry, "", "secrets"))
                .transpose()?,
            config,
            webhook: Webhook::new(flags)?,
            features,
        })
    }

    /// The audiences that this server answers to.
    pub fn audiences(&self) -> &Arc<[Str]> {
        &self.service_accounts.audiences
    }

    pub async fn identify(&self, token: &str, wanted: &Arc<[Str]>, notes: &Notes) -> Verdict {
        if token.is_empty() {
            return Err("invalid bearer token".into());
        }
        let digest = Digest::of_text(token);
        if let Some(user) = self.fixed.get(&digest) {
            return self.for_this_server(user.clone(), wanted);
        }
        // The rest is rare or slow, and boxing keeps its state out of every request's future.
        Box::pin(async {
            match (
                self.identify_here(token, digest, wanted, notes).await,
                &self.webhook,
            ) {
                (Some(Ok(identified)), _) => Ok(identified),
                (_, Some(webhook)) => webhook.identify(token, wanted, self.audiences()).await,
                (refusal, None) => refusal.unwrap_or_else(|| Err("invalid bearer token".into())),
            }
        })
        .await
    }

    /// `None` if no source on this server takes the token for its own.
    async fn identify_here(
        &self,
        token: &str,
        digest: Digest,
        wanted: &Arc<[Str]>,
        notes: &Notes,
    ) -> Option<Verdict> {
        if let Some(verdict) = self
            .service_accounts
            .identify(token, digest, wanted, notes)
            .await
        {
            return Some(verdict);
        }
        let user = match self
            .bootstrap_secrets
            .as_ref()
            .and_then(|secrets| bootstrap_tokens::identify(secrets, token))
        {
            Some(user) => Ok(user),
            None => {
                let (jwt, config) = (Jwt::parse(token)?, self.config.get());
                config
                    .issuers
                    .iter()
                    .find(|issuer| issuer.url == jwt.issuer())?
                    .identify(&jwt, self.features)
                    .await
            }
        };
        Some(user.and_then(|user| self.for_this_server(authenticated(user), wanted)))
    }

    /// A token that names no audience of the cluster's is good for this server's, and no other.
    fn for_this_server(&self, user: Arc<User>, wanted: &Arc<[Str]>) -> Verdict {
        let own = self.audiences();
        let audiences = if Arc::ptr_eq(own, wanted) {
            own.clone()
        } else {
            intersection(own, wanted)?
        };
        Ok(Identified { user, audiences })
    }
}

/// The `wanted` audiences that a token has. Unless none is wanted, there must be one.
pub(crate) fn intersection(held: &[Str], wanted: &[Str]) -> Result<Arc<[Str]>, String> {
    let common: Arc<[Str]> = held
        .iter()
        .filter(|audience| wanted.contains(audience))
        .cloned()
        .collect();
    if common.is_empty() && !wanted.is_empty() {
        return Err(format!(
            "the token is for the audiences {held:?}, not for {wanted:?}"
        ));
    }
    Ok(common)
}
