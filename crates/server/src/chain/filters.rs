//! The filter chain, from top to bottom.
//!
//! ```text
//! identify ▶ deadline ▶ authenticate ▶ audit ▶ impersonate ▶ flow control ▶ authorize ▶ dispatch
//! ```

use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use http::header::USER_AGENT;
use http::{Request, StatusCode, Version};
use hyper::body::Incoming;
use parking_lot::Mutex;
use pintle_audit::Trail;
use pintle_auth::ClientChain;
use pintle_release::{Features, Gate};
use pintle_request::{BoxFuture, Origin, RequestInfo, User};
use pintle_rest::reply::{self, Body, Response};
use pintle_rest::{Api, Call, Documents, InitialEvents, LongQuery};
use pintle_tasks::Tasks;
use pintle_trace::{Trace, Traced, Tracer};
use pintle_value::{Status, random, time};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::access::Gatekeeper;
use super::headers::{AUDIT_ID, ReplyHeaders};
use super::observer::Observer;
use crate::faults::Faults;
use crate::options::ServingOptions;
use crate::paths::Paths;

const MAX_AUDIT_ID_BYTES: usize = 64;

/// What requests know of their connection.
pub(crate) struct Connection {
    pub peer: SocketAddr,
    /// The certificates that the client presented, and what has been made of them.
    pub credentials: ClientChain,
    /// Asks it to close once its requests are done.
    pub close: Notify,
    /// Whether its client may stop reading without being dropped.
    pub may_pause: Arc<AtomicBool>,
}

/// The filters, and what lies behind them.
pub(crate) struct FilterChain {
    pub headers: ReplyHeaders,
    pub observer: Arc<Observer>,
    pub gatekeeper: Gatekeeper,
    /// Only a server in memory has them.
    pub faults: Option<Arc<Faults>>,
    pub api: Arc<Api>,
    pub documents: Documents,
    pub paths: Paths,
    pub tracer: Option<Tracer>,
    pub tasks: Tasks,
    pub options: ServingOptions,
    pub features: Features,
}

/// The time that a request has.
#[derive(Clone, Copy)]
struct Deadline {
    timeout: Duration,
    at: Instant,
}

impl FilterChain {
    /// Answers one request.
    pub async fn serve(&self, connection: &Connection, request: Request<Incoming>) -> Response {
        let mut call = self.identify(connection, request);
        let ticket = self.observer.begin(&call.info);
        let is_preflight = self.headers.is_allowed_preflight(&call);
        let (mut trail, mut trace) = (None, None);
        let admitted = match Deadline::of(&call.info, self.options.request_timeout) {
            Ok(deadline) if !is_preflight => {
                let admit = pin!(self.admit(&mut call, connection, &mut trail, &mut trace));
                guarded(Some(deadline), admit).await.map(|()| deadline)
            }
            other => other,
        };
        let call = Arc::new(call);
        let in_flight = self.observer.follow(ticket, call.clone());
        let audited = trail.and_then(|trail| self.gatekeeper.audited(call.clone(), trail));
        let mut response = match admitted {
            _ if is_preflight => no_content(),
            Ok(deadline) => match &trace {
                None => self.answer(&call, deadline).await,
                Some(trace) => self.answer_traced(&call, deadline, trace).await,
            },
            Err(status) => reply::status(&call, &status),
        };
        if let Some(audited) = audited {
            audited.follow(&mut response);
        }
        if let Some(trace) = trace.filter(|trace| trace.is_sampled()) {
            let (call, code) = (call.clone(), response.status().as_u16());
            response
                .body_mut()
                .when_done(move |_| trace.finish(code, &call.notes));
        }
        if call.head.version != Version::HTTP_2 {
            // What a container writes can wait for its reader, and holds nothing of the server's meanwhile.
            let is_relayed = call.info.is_long_running()
                && call.info.verb != "watch"
                && response.status().as_u16() < 300;
            connection.may_pause.store(is_relayed, Ordering::Relaxed);
        }
        call.discard_body().await;
        self.headers.add(&call, response.headers_mut());
        if fastrand::f64() < self.options.goaway_chance || self.tasks.draining.is_cancelled() {
            connection.close.notify_one();
        }
        in_flight.finish(&mut response);
        response
    }

    /// Waits until every request that has a deadline has its answer.
    pub async fn until_idle(&self) {
        self.observer.until_idle().await;
    }

    fn identify(&self, connection: &Connection, request: Request<Incoming>) -> Call {
        let (head, incoming) = request.into_parts();
        let given_id = head
            .headers
            .get(AUDIT_ID)
            .and_then(|id| id.to_str().ok())
            .filter(|id| (1..=MAX_AUDIT_ID_BYTES).contains(&id.len()));
        Call {
            info: RequestInfo::of_target(&head.method, head.uri.path(), LongQuery::or_usual(&head)),
            user: self.gatekeeper.nobody(),
            peer: connection.peer,
            audit_id: given_id.map_or_else(random::uid, Into::into),
            notes: self.gatekeeper.notes(Origin {
                peer: Some(connection.peer.ip()),
                agent: head.headers.get(USER_AGENT).cloned(),
                sender: None,
            }),
            may_compress: self.features.has(Gate::APIResponseCompression),
            incoming: Mutex::new(Some(incoming)),
            head,
        }
    }

    /// Finds out who calls, and as whom they act.
    async fn admit(
        &self,
        call: &mut Call,
        connection: &Connection,
        trail: &mut Option<Trail>,
        trace: &mut Option<Box<Trace>>,
    ) -> Result<(), Status> {
        if self.options.shutdown_send_retry_after && self.tasks.draining.is_cancelled() {
            return Err(Status::too_many_requests(
                "the server is shutting down, please try again later",
                5,
            ));
        }
        let gatekeeper = &self.gatekeeper;
        let traced = self
            .tracer
            .as_ref()
            .map(|tracer| (tracer, std::time::Instant::now()));
        let authenticated = gatekeeper.authenticate(call, &connection.credentials).await;
        *trace = traced.map(|(tracer, began)| {
            let Call {
                head,
                info,
                user,
                peer,
                audit_id,
                notes,
                ..
            } = &*call;
            Box::new(tracer.begin(
                Traced {
                    head,
                    info,
                    user,
                    peer: *peer,
                    audit_id,
                    began,
                },
                notes,
            ))
        });
        // Whoever has no name gets one request for each HTTP/2 connection, which is dear to keep open.
        let is_nameless = authenticated.is_err()
            || call.user.name == User::ANONYMOUS
            || call.user.is_in(User::UNAUTHENTICATED);
        if is_nameless
            && call.head.version == Version::HTTP_2
            && self.features.has(Gate::UnauthenticatedHTTP2DOSMitigation)
        {
            connection.close.notify_one();
        }
        // The policy goes by who really sent the request, so impersonation cannot hide from it.
        *trail = gatekeeper.trail(call);
        authenticated?;
        gatekeeper.record_arrival(call, trail.as_ref()).await?;
        gatekeeper.impersonate(call, trail.as_mut()).await
    }

    /// Boxed, so that a server without tracing has no room for it in each request.
    fn answer_traced<'a>(
        &'a self,
        call: &'a Arc<Call>,
        deadline: Deadline,
        trace: &Trace,
    ) -> BoxFuture<'a, Response> {
        Box::pin(pintle_net::with_trace_headers(
            trace.headers.clone(),
            self.answer(call, deadline),
        ))
    }

    /// Answers a request whose user is known, in its turn.
    async fn answer(&self, call: &Arc<Call>, deadline: Deadline) -> Response {
        let class = self.gatekeeper.flow.classify(&call.user, &call.info);
        let in_turn = pin!(async {
            // Authorization comes after the wait, since a webhook can make it the costly part.
            let permit = self
                .gatekeeper
                .take_turn(call, class.as_ref(), deadline.timeout)
                .await;
            let permit =
                permit.inspect_err(|status| self.observer.note_termination(call, status.code))?;
            if let Some(refusal) = self.gatekeeper.authorize(call).await {
                return Ok(refusal);
            }
            let mut response = self.dispatch(call).await?;
            if let Some(interest) = self.gatekeeper.flow.note_watch(&call.info) {
                response.body_mut().when_done(move |_| drop(interest));
            }
            // A long list does its work as it is sent, and so does the list that a watch begins with.
            if let Some(InitialEvents(sent)) = response.extensions_mut().remove() {
                let sent = tokio::time::timeout(deadline.timeout, sent.cancelled_owned());
                self.tasks.spawn(sent.map(move |_| drop(permit)));
            } else if response.body().whole().is_none() && !call.info.is_long_running() {
                let sent = response.body_mut().done_within(deadline.timeout);
                self.tasks.spawn(sent.map(move |()| drop(permit)));
            } else if !permit.aftermath.is_zero() {
                self.tasks
                    .spawn(tokio::time::sleep(permit.aftermath).map(move |()| drop(permit)));
            }
            Ok(response)
        });
        let outcome = guarded((!call.info.is_long_running()).then_some(deadline), in_turn);
        let mut response = outcome.await.unwrap_or_else(|status| {
            if status.code == 504 && Instant::now() >= deadline.at {
                self.observer.note_termination(call, status.code);
            }
            reply::status(call, &status)
        });
        if let Some(class) = &class {
            class.add_headers(response.headers_mut());
        }
        response
    }

    async fn dispatch(&self, call: &Arc<Call>) -> Result<Response, Status> {
        if call.info.is_resource() {
            return match self.faults.as_ref().and_then(|faults| faults.draw(call)) {
                None => self.api.serve(call).await,
                Some(fault) => Box::pin(fault.befall(call, || self.api.serve(call))).await,
            };
        }
        match Box::pin(self.paths.serve(call)).await {
            Some(outcome) => outcome,
            None => Box::pin(self.documents.serve(call)).await,
        }
    }
}

/// Bounds a step's time, and turns a bug into a 500 for that request alone.
async fn guarded<T>(
    deadline: Option<Deadline>,
    step: Pin<&mut impl Future<Output = Result<T, Status>>>,
) -> Result<T, Status> {
    let step = AssertUnwindSafe(step).catch_unwind();
    let caught = match deadline {
        Some(Deadline { timeout, at }) => {
            tokio::time::timeout_at(at, step).await.map_err(|_| {
                Status::timeout(
                    format_args!(
                        "request did not complete within the allotted timeout of {timeout:?}"
                    ),
                    0,
                )
            })?
        }
        None => step.await,
    };
    caught.unwrap_or_else(|_| Err(Status::internal("the request handler panicked")))
}

impl Deadline {
    /// A watch or a stream has the longest, for finding out who it is and for its turn.
    fn of(info: &RequestInfo, longest: Duration) -> Result<Deadline, Status> {
        let text = if info.is_long_running() {
            ""
        } else {
            info.query.text("timeout")
        };
        let nanos = match text {
            "" => 0,
            _ => time::parse_duration(text).map_err(|_| {
                Status::bad_request(format_args!(
                    "invalid timeout specified in the request URL: {text:?}"
                ))
            })?,
        };
        let asked = u64::try_from(nanos)
            .ok()
            .filter(|nanos| *nanos > 0)
            .map(Duration::from_nanos);
        let timeout = asked.map_or(longest, |asked| asked.min(longest));
        Ok(Deadline {
            timeout,
            at: Instant::now() + timeout,
        })
    }
}

fn no_content() -> Response {
    let mut response = Response::new(Body::default());
    *response.status_mut() = StatusCode::NO_CONTENT;
    response
}
