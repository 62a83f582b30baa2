//! Who sent a request: the front proxy, a client certificate, a bearer token, or nobody.

mod bootstrap_tokens;
mod certificates;
mod config;
mod front_proxy;
mod oidc;
mod token_file;
mod tokens;
mod webhook;

use std::sync::Arc;

use certificates::Authorities;
pub use certificates::ClientChain;
use config::{Anonymous, Config};
use front_proxy::FrontProxy;
use http::HeaderMap;
pub use oidc::KeyFetches;
use pintle_net::{ConfigError, Reloaded, Roots};
use pintle_request::{Notes, User};
use pintle_value::{Status, Value, json};
use tokens::Tokens;

use crate::headers;
use crate::identity::authenticated;
use crate::options::AuthOptions;
use crate::service_accounts::ServiceAccounts;
use crate::setting::{Generated, Setting};

/// All of a server's ways in.
pub struct Authenticator {
    authorities: Authorities,
    front_proxy: FrontProxy,
    pub(crate) tokens: Tokens,
    anonymous: Anonymous,
    anonymous_user: Arc<User>,
}

impl Authenticator {
    pub(crate) async fn new(
        options: &AuthOptions,
        generated: Generated,
        setting: Setting<'_>,
        admits_anonymous: bool,
    ) -> Result<Self, ConfigError> {
        let flags = &options.authentication;
        let config = Config::load(options, setting)?;
        let anonymous = match (config.get().anonymous.clone(), flags.anonymous_auth) {
            (Some(_), Some(_)) => {
                return Err(ConfigError::new(
                    "--anonymous-auth cannot be used when --authentication-config sets anonymous",
                ));
            }
            _ if !admits_anonymous => Anonymous::Nowhere,
            (Some(configured), None) => configured,
            (None, Some(false)) => Anonymous::Nowhere,
            (None, _) => Anonymous::Everywhere,
        };
        Ok(Self {
            authorities: Authorities::new(flags, &generated, setting.features)?,
            front_proxy: FrontProxy::new(flags, setting.features)?,
            tokens: Tokens::new(options, generated, config, setting).await?,
            anonymous,
            anonymous_user: Arc::new(User::anonymous()),
        })
    }

    /// The authorities whose certificates the listener should ask clients for.
    pub fn authorities(&self) -> Vec<Reloaded<Roots>> {
        self.authorities.all()
    }

    /// The issuer of this server's own tokens.
    pub fn service_accounts(&self) -> &ServiceAccounts {
        &self.tokens.service_accounts
    }

    /// Each OpenID issuer's URL, and how the fetches of its keys have gone.
    pub fn key_fetches(&self) -> Vec<(String, KeyFetches)> {
        let config = self.tokens.config.get();
        let issuers = config.issuers.iter();
        issuers
            .map(|issuer| (issuer.url().into(), issuer.fetches()))
            .collect()
    }

    /// What aggregated servers need to authenticate as this one does: the data of the ConfigMap
    /// `extension-apiserver-authentication`. What is `published` stays, since it may be other servers'.
    pub fn published_settings(&self, published: &Value) -> Value {
        let mut settings = published.clone();
        let mut add_bundle = |key: &str, own: Roots| {
            let theirs = Roots::from_pem(published[key].text().as_bytes()).unwrap_or_default();
            settings.set_or_remove(key, theirs.merged(own).to_pem());
        };
        add_bundle("client-ca-file", self.authorities.client_bundle());
        if let Some(bundle) = self.authorities.proxy_bundle() {
            add_bundle("requestheader-client-ca-file", bundle);
            for (key, own) in self.front_proxy.published_lists() {
                let theirs = json::parse(published[key].text().as_bytes()).unwrap_or_default();
                let added = own
                    .iter()
                    .map(String::as_str)
                    .filter(|name| !theirs.texts().any(|known| known == *name));
                settings.set(key, json::to_string(&theirs.texts().chain(added).collect()));
            }
        }
        settings
    }

    /// Who sent a request; a 401 if it has credentials and none of them holds. Bearer tokens and the
    /// front proxy's headers are removed from `headers`, so that nothing later can leak or believe them.
    pub async fn authenticate(
        &self,
        peer: &ClientChain,
        headers: &mut HeaderMap,
        path: &str,
        notes: &Notes,
    ) -> Result<Arc<User>, Status> {
        let (certified, token) = (self.authorities.judge(peer), headers::take_token(headers));
        let proxied = self
            .front_proxy
            .take_user(headers, certified.proxy_name.as_deref());
        if let Some(user) = proxied.map(authenticated).or(certified.user) {
            return Ok(user);
        }
        let refusal = match token {
            Some(token) => match self
                .tokens
                .identify(&token, self.tokens.audiences(), notes)
                .await
            {
                Ok(identified) => return Ok(identified.user),
                Err(refusal) => refusal,
            },
            None => match certified.refusal {
                None if self.anonymous.allows(path) => return Ok(self.anonymous_user.clone()),
                refusal => refusal
                    .as_deref()
                    .unwrap_or("the request has no credentials")
                    .into(),
            },
        };
        notes.explain(refusal);
        Err(Status::unauthorized())
    }
}
