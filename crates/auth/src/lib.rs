//! Authenticators and authorizers.
//!
//! A credential that cannot be verified is a 401, and an authorizer that fails never allows.

mod authn;
mod authz;
mod headers;
mod identity;
mod impersonation;
mod jose;
mod options;
mod reviews;
mod secrets;
mod service_accounts;
mod setting;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use authn::{Authenticator, ClientChain, KeyFetches};
pub use authz::node::references::{Reference, Target, pod_references};
pub use authz::rbac::bootstrap;
pub use authz::{Authorization, RBAC_GROUP};
use http::HeaderMap;
pub use impersonation::Impersonated;
use impersonation::Impersonation;
pub use options::{
    AuthOptions, AuthenticationOptions, AuthorizationOptions, OidcOptions, ServiceAccountOptions,
};
use pintle_net::ConfigError;
use pintle_release::Gate;
use pintle_request::{Access, User};
use pintle_value::Status;
pub use service_accounts::{IssuerDocuments, ServiceAccounts};
pub use setting::{Generated, Setting};

/// A server's authentication and authorization.
pub struct Auth {
    /// Says who sent a request.
    pub authenticator: Authenticator,
    /// Says what a user may do.
    pub authorization: Arc<Authorization>,
    impersonation: Impersonation,
}

impl Auth {
    /// Reads the files that the options name. It starts no task, and calls nothing but an external signer.
    pub async fn new(
        options: &AuthOptions,
        generated: Generated,
        setting: Setting<'_>,
    ) -> Result<Self, ConfigError> {
        let authorization = Authorization::new(&options.authorization, setting)?;
        // As in kube-apiserver: if everyone may do everything, then at least they must be someone.
        let admits_anonymous = !authorization.allows_everything();
        Ok(Self {
            authenticator: Authenticator::new(options, generated, setting, admits_anonymous)
                .await?,
            authorization: Arc::new(authorization),
            impersonation: Impersonation::new(setting.features.has(Gate::ConstrainedImpersonation)),
        })
    }

    /// The user that a request for `access` asks to act as, if it asks and `requester` may. The
    /// headers are removed.
    pub async fn impersonate(
        &self,
        requester: &User,
        access: Access<'_>,
        headers: &mut HeaderMap,
    ) -> Result<Option<Impersonated>, Status> {
        if !Impersonation::is_asked(headers) {
            return Ok(None);
        }
        Box::pin(
            self.impersonation
                .judge(&*self.authorization, requester, access, headers),
        )
        .await
    }
}
