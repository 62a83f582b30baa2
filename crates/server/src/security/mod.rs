//! Who may do what: authentication, authorization and admission, and the resources that belong to them.

use std::sync::Arc;

use pintle_admission::{AdmissionOptions, Chain, Context};
use pintle_auth::{Auth, AuthOptions, Generated, bootstrap};
use pintle_flags::flag_groups;
use pintle_request::{Authorizer, User};
use pintle_value::Status;

use crate::call::Call;
use crate::listener::Connection;
use crate::setup::Setup;
use crate::start::{Foundation, StartError};

flag_groups! {
    /// Who may do what.
    pub struct SecurityOptions {
        /// Authentication and authorization.
        auth: AuthOptions,
        /// The admission plugins.
        admission: AdmissionOptions,
    }
}

pub(crate) struct Security {
    pub auth: Auth,
    nobody: Arc<User>,
}

impl Security {
    pub fn new(
        foundation: Foundation<'_>,
        generated: Generated,
    ) -> Result<(Security, Chain), StartError> {
        let Foundation {
            options, registry, ..
        } = foundation;
        let release = Default::default();
        let auth = Auth::new(&options.security.auth, generated, registry, release)
            .map_err(StartError::new)?;
        let context = Context {
            registry: registry.clone(),
            authorization: auth.authorization.clone(),
            release,
        };
        let plugins = crate::extension::admission_plugins(foundation, &auth.authorization)
            .map_err(StartError::new)?;
        let external = |name: &str, settings: &_| plugins.plugin(name, settings);
        let admission =
            Chain::new(&options.security.admission, context, external).map_err(StartError::new)?;
        Ok((
            Security {
                auth,
                nobody: Arc::default(),
            },
            admission,
        ))
    }

    /// The user of a request that has not been authenticated.
    pub fn nobody(&self) -> Arc<User> {
        self.nobody.clone()
    }

    pub fn authorizer(&self) -> &dyn Authorizer {
        &*self.auth.authorization
    }

    /// Authenticates a request, and returns the user that it acts as.
    pub async fn identify(
        &self,
        call: &mut Call,
        connection: &Connection,
    ) -> Result<Arc<User>, Status> {
        let headers = &mut call.head.headers;
        let user = self
            .auth
            .authenticator
            .authenticate(
                &connection.credentials,
                headers,
                &call.info.path,
                &call.notes,
            )
            .await?;
        Ok(pintle_auth::impersonate(self.authorizer(), &user, headers)
            .await?
            .unwrap_or(user))
    }

    pub async fn authorize(&self, call: &Call) -> Result<(), Status> {
        let access = call.info.access();
        let decision = self.auth.authorization.decide(&call.user, access).await;
        if decision.allowed {
            Ok(())
        } else {
            Err(access.refusal(&call.user, &decision.reason))
        }
    }

    /// Writes out whatever is still buffered, once the last request has been answered.
    pub async fn flush(&self) {}
}

pub(crate) async fn install(setup: &mut Setup) -> Result<(), Status> {
    let core = setup.core.clone();
    if core.security.auth.authorization.uses_rbac() {
        for object in bootstrap::objects(Default::default()) {
            let plural = format!("{}s", object.kind().to_lowercase());
            setup
                .seed(
                    &core.registry.table(pintle_auth::RBAC_GROUP, &plural)?,
                    object,
                )
                .await?;
        }
    }
    Ok(())
}
