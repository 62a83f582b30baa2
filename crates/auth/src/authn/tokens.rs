//! Bearer tokens: each source is asked in turn.

use std::sync::Arc;

use foldhash::HashMap;
use pintle_net::{ConfigError, Fingerprint, Reloaded};
use pintle_registry::Table;
use pintle_request::{Notes, User};
use pintle_value::Str;

use super::config::Config;
use super::webhook::Webhook;
use super::{bootstrap_tokens, oidc, token_file};
use crate::identity::{Identification, Identified, authenticated, intersection};
use crate::jose::Jwt;
use crate::options::AuthOptions;
use crate::service_accounts::ServiceAccounts;
use crate::setting::{Generated, Setting};

pub(crate) struct Tokens {
    fixed: HashMap<Fingerprint, Arc<User>>,
    pub(super) service_accounts: ServiceAccounts,
    bootstrap_secrets: Option<Table>,
    pub(super) config: Reloaded<Config>,
    webhook: Option<Webhook>,
}

impl Tokens {
    pub(super) async fn new(
        options: &AuthOptions,
        generated: Generated,
        config: Reloaded<Config>,
        setting: Setting<'_>,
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
            .map(|(token, user)| (Fingerprint::of_text(&token), authenticated(user)));
        Ok(Self {
            fixed: fixed.collect(),
            service_accounts: ServiceAccounts::new(
                &options.service_accounts,
                generated.signing_key,
                setting,
            )
            .await?,
            bootstrap_secrets: flags
                .enable_bootstrap_token_auth
                .then(|| setting.table("", "secrets"))
                .transpose()?,
            config,
            webhook: Webhook::new(flags, setting.egress)?,
        })
    }

    /// The audiences that this server answers to.
    pub fn audiences(&self) -> &Arc<[Str]> {
        &self.service_accounts.audiences
    }

    pub async fn identify(
        &self,
        token: &str,
        wanted: &Arc<[Str]>,
        notes: &Notes,
    ) -> Identification {
        if token.is_empty() {
            return Err("invalid bearer token".into());
        }
        let fingerprint = Fingerprint::of_text(token);
        if let Some(user) = self.fixed.get(&fingerprint) {
            return self.for_this_server(user.clone(), wanted);
        }
        // The rest is rare or slow, and boxing keeps its state out of every request's future.
        Box::pin(async {
            match (
                self.identify_here(token, fingerprint, wanted, notes).await,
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
        fingerprint: Fingerprint,
        wanted: &Arc<[Str]>,
        notes: &Notes,
    ) -> Option<Identification> {
        if let Some(verdict) = self
            .service_accounts
            .identify(token, fingerprint, wanted, notes)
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
                config.issuer(oidc::issuer_of(&jwt))?.identify(&jwt).await
            }
        };
        Some(user.and_then(|user| self.for_this_server(authenticated(user), wanted)))
    }

    /// A token that names no audience of the cluster's is good for this server's, and no other.
    fn for_this_server(&self, user: Arc<User>, wanted: &Arc<[Str]>) -> Identification {
        let own = self.audiences();
        let audiences = if Arc::ptr_eq(own, wanted) {
            own.clone()
        } else {
            intersection(own, wanted)?
        };
        Ok(Identified { user, audiences })
    }
}
