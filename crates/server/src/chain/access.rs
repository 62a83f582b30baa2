//! Who a request is from, whether it may run, and when.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pintle_audit::{Arrival, Auditor, Trail};
use pintle_auth::{Auth, ClientChain};
use pintle_flow::{Class, FlowControl, Permit};
use pintle_metrics::Metrics;
use pintle_request::{Notes, Origin, User};
use pintle_rest::reply::{self, Response};
use pintle_rest::{Call, LongQuery};
use pintle_value::Status;

use super::audit::Audited;
use super::counters::Counters;

pub(crate) struct Gatekeeper {
    auth: Arc<Auth>,
    pub flow: FlowControl,
    auditor: Option<Arc<Auditor>>,
    counters: Counters,
    nobody: Arc<User>,
}

impl Gatekeeper {
    pub fn new(
        auth: Arc<Auth>,
        flow: FlowControl,
        auditor: Option<Arc<Auditor>>,
        metrics: &Metrics,
    ) -> Gatekeeper {
        Gatekeeper {
            auth,
            flow,
            auditor,
            counters: Counters::new(metrics),
            nobody: Arc::default(),
        }
    }

    /// The user of a request that has not been authenticated.
    pub fn nobody(&self) -> Arc<User> {
        self.nobody.clone()
    }

    /// The notes for a new request.
    pub fn notes(&self, origin: Origin) -> Notes {
        let mut notes = Notes::new(self.auditor.is_some());
        notes.origin = origin;
        notes
    }

    /// Sets a request's user to whoever sent it.
    pub async fn authenticate(&self, call: &mut Call, peer: &ClientChain) -> Result<(), Status> {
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

    /// Sets a request's user to whoever it asks to act as, and notes that in its trail.
    pub async fn impersonate(
        &self,
        call: &mut Call,
        trail: Option<&mut Trail>,
    ) -> Result<(), Status> {
        let acting = self
            .auth
            .impersonate(&call.user, call.info.access(), &mut call.head.headers);
        if let Some(acted) = acting.await? {
            if let Some(trail) = trail {
                trail.impersonates(&acted.user, acted.constraint);
            }
            call.notes.origin.sender = Some(std::mem::replace(&mut call.user, acted.user));
        }
        Ok(())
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
            call.notes.explain(error);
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
        (!decision.allowed)
            .then(|| reply::status(call, &access.refusal(&call.user, &decision.reason)))
    }

    /// The record of a request whose sender is known or has been refused, if the policy wants one.
    pub fn trail(&self, call: &Call) -> Option<Trail> {
        let auditor = self.auditor.as_ref()?;
        let usual = call
            .head
            .uri
            .path_and_query()
            .map_or("/", |uri| uri.as_str());
        let long = call
            .head
            .extensions
            .get()
            .map(|LongQuery(query)| format!("{usual}{query}"));
        auditor.trail(Arrival {
            id: &call.audit_id,
            uri: long.as_deref().unwrap_or(usual),
            info: &call.info,
            headers: &call.head.headers,
            peer: call.peer.ip(),
            user: &call.user,
        })
    }

    /// Records that a request has come. If this fails, it must not run.
    pub async fn record_arrival(&self, call: &Call, trail: Option<&Trail>) -> Result<(), Status> {
        match self.auditor.as_ref().zip(trail) {
            Some((auditor, trail)) => Box::pin(auditor.received(trail, &call.notes)).await,
            None => Ok(()),
        }
    }

    /// Follows a request that has a record to its end.
    pub(super) fn audited(&self, call: Arc<Call>, trail: Trail) -> Option<Audited> {
        let is_authenticated = !Arc::ptr_eq(&call.user, &self.nobody);
        Some(Audited::new(
            self.auditor.clone()?,
            call,
            is_authenticated,
            trail,
        ))
    }
}
