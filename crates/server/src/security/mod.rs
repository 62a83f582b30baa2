//! Who may do what, and when: authentication, authorization, admission, audit and flow control, and
//! the resources that belong to them.

mod audit;
mod counters;
mod flow_upkeep;
mod identity_lease;
mod issuer;
mod published;
mod reviews;
mod roles;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use audit::Audited;
use counters::Counters;
use pintle_admission::{AdmissionOptions, Chain, Context};
use pintle_audit::{AuditOptions, Auditor};
use pintle_auth::{Auth, AuthOptions, Generated};
use pintle_flags::flag_groups;
use pintle_flow::{Class, FlowControl, FlowOptions, Permit};
use pintle_request::{Authorizer, Notes, User};
use pintle_value::Status;

use crate::call::Call;
use crate::listener::Connection;
use crate::reply::{self, Response};
use crate::setup::Setup;
use crate::start::{Foundation, StartError};

flag_groups! {
    /// Who may do what, and when.
    pub struct SecurityOptions {
        /// Authentication and authorization.
        auth: AuthOptions,
        /// The admission plugins.
        admission: AdmissionOptions,
        /// The audit policy and backends.
        audit: AuditOptions,
        /// How many requests run at once.
        flow: FlowOptions,
    }
}

pub(crate) struct Security {
    pub auth: Auth,
    pub flow: FlowControl,
    auditor: Option<Auditor>,
    counters: Counters,
    nobody: Arc<User>,
}

impl Security {
    pub fn new(
        foundation: Foundation<'_>,
        generated: Generated,
    ) -> Result<(Security, Chain), StartError> {
        let Foundation {
            registry, metrics, ..
        } = foundation;
        let options = &foundation.options.security;
        let features = foundation.catalog.features();
        let auth =
            Auth::new(&options.auth, generated, registry, features).map_err(StartError::new)?;
        let context = Context {
            registry: registry.clone(),
            authorization: auth.authorization.clone(),
            features,
        };
        let plugins = crate::extension::admission_plugins(foundation, &auth.authorization)
            .map_err(StartError::new)?;
        let admission = Chain::new(&options.admission, context, metrics, |name, settings| {
            plugins.plugin(name, settings)
        });
        let security = Security {
            auth,
            flow: FlowControl::new(&options.flow, registry, metrics).map_err(StartError::new)?,
            auditor: Auditor::new(&options.audit, metrics).map_err(StartError::new)?,
            counters: Counters::new(metrics),
            nobody: Arc::default(),
        };
        Ok((security, admission.map_err(StartError::new)?))
    }

    /// The user of a request that has not been authenticated.
    pub fn nobody(&self) -> Arc<User> {
        self.nobody.clone()
    }

    /// The notes for a new request.
    pub fn notes(&self) -> Notes {
        Notes::new(self.auditor.is_some())
    }

    pub fn authorizer(&self) -> &dyn Authorizer {
        &*self.auth.authorization
    }

    /// Sets a request's user to whoever sent it.
    pub async fn authenticate(
        &self,
        call: &mut Call,
        connection: &Connection,
    ) -> Result<(), Status> {
        let peer = &connection.credentials;
        let headers = &mut call.head.headers;
        let user = self
            .auth
            .authenticator
            .authenticate(peer, headers, &call.info.path, &call.notes)
            .await;
        self.counters.authenticated(user.as_deref().ok(), peer);
        call.user = user?;
        Ok(())
    }

    /// Sets a request's user to whoever it asks to act as, and tells whether it did ask.
    pub async fn impersonate(&self, call: &mut Call) -> Result<bool, Status> {
        let acted =
            pintle_auth::impersonate(self.authorizer(), &call.user, &mut call.head.headers).await?;
        Ok(acted.map(|user| call.user = user).is_some())
    }

    /// Waits for a request's turn, for at most a quarter of the time that it may take.
    pub async fn take_turn(
        &self,
        call: &Call,
        class: Option<&Arc<Class>>,
        timeout: Duration,
    ) -> Result<Permit, Status> {
        let began = Instant::now();
        let permit = self
            .flow
            .admit(class, &call.user, &call.info, timeout / 4)
            .await;
        if began.elapsed() > Duration::from_millis(1) {
            call.notes.spent("queue", began);
        }
        permit
    }

    /// The reply to a request that may not go on.
    pub async fn authorize(&self, call: &Call) -> Option<Response> {
        let access = call.info.access();
        let decision = self.auth.authorization.decide(&call.user, access).await;
        self.counters.authorized(&decision);
        if let Some(error) = decision.error.as_ref().filter(|_| !decision.allowed) {
            call.notes
                .annotate("authorization.k8s.io/reason", "internal error");
            // Plain text, as clients know it from kube-apiserver.
            return Some(reply::text(
                500,
                format!("Internal Server Error: {:?}: {error}\n", call.info.path),
            ));
        }
        call.notes.annotate(
            "authorization.k8s.io/decision",
            if decision.allowed { "allow" } else { "forbid" },
        );
        call.notes
            .annotate("authorization.k8s.io/reason", &decision.reason);
        (!decision.allowed).then(|| {
            reply::status(
                &call.head,
                &call.info.query,
                &access.refusal(&call.user, &decision.reason),
            )
        })
    }

    /// Writes out whatever is still buffered, once the last request has been answered.
    pub async fn flush(&self) {
        if let Some(auditor) = &self.auditor {
            auditor.flush().await;
        }
    }
}

pub(crate) async fn install(setup: &mut Setup) -> Result<(), Status> {
    reviews::install(setup);
    issuer::install(setup);
    roles::install(setup).await?;
    flow_upkeep::install(setup).await?;
    published::install(setup).await?;
    identity_lease::install(setup).await
}
