//! The filter chain, from top to bottom.
//!
//! ```text
//! identify ▶ authenticate ▶ audit ▶ impersonate ▶ deadline ▶ flow control ▶ authorize ▶ dispatch
//! ```

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use parking_lot::Mutex;
use pintle_audit::Trail;
use pintle_request::RequestInfo;
use pintle_value::{Status, random, time};

use crate::call::Call;
use crate::core::Core;
use crate::headers::AUDIT_ID;
use crate::listener::Connection;
use crate::reply::{self, Body, Response};
use crate::routes::dispatch;
use crate::security::Audited;

const MAX_AUDIT_ID_BYTES: usize = 64;

/// Answers one request.
pub(crate) async fn serve(
    core: Arc<Core>,
    connection: &Connection,
    request: Request<Incoming>,
) -> Response {
    let mut call = identify(core, connection, request);
    let in_flight = call.core.observer.begin(&call.info);
    let is_preflight = call.core.headers.is_allowed_preflight(&call);
    let mut trail = None;
    let admitted = if is_preflight {
        Ok(())
    } else {
        admit(&mut call, connection, &mut trail).await
    };
    let call = Arc::new(call);
    let audited = trail.map(|trail| Audited::new(call.clone(), trail));
    let mut response = match admitted {
        Ok(()) if is_preflight => no_content(),
        Ok(()) => answer(&call).await,
        Err(status) => refusal(&call, &status),
    };
    if let Some(audited) = audited {
        audited.follow(&mut response);
    }
    call.discard_body().await;
    call.core.headers.add(&call, response.headers_mut());
    if fastrand::f64() < call.core.options.serving.goaway_chance
        || call.core.draining.is_cancelled()
    {
        connection.close.notify_one();
    }
    in_flight.finish(call, &mut response);
    response
}

fn identify(core: Arc<Core>, connection: &Connection, request: Request<Incoming>) -> Call {
    let (head, incoming) = request.into_parts();
    let given_id = head
        .headers
        .get(AUDIT_ID)
        .and_then(|id| id.to_str().ok())
        .filter(|id| (1..=MAX_AUDIT_ID_BYTES).contains(&id.len()));
    Call {
        info: RequestInfo::parse(&head.method, &head.uri),
        user: core.security.nobody(),
        peer: connection.peer,
        audit_id: given_id.map_or_else(random::uid, Into::into),
        notes: core.security.notes(),
        incoming: Mutex::new(Some(incoming)),
        head,
        core,
    }
}

/// Finds out who calls, and as whom they act.
async fn admit(
    call: &mut Call,
    connection: &Connection,
    trail: &mut Option<Trail>,
) -> Result<(), Status> {
    let core = call.core.clone();
    if core.options.serving.shutdown_send_retry_after && core.draining.is_cancelled() {
        return Err(Status::too_many_requests(
            "the server is shutting down, please try again later",
            5,
        ));
    }
    let security = &core.security;
    let authenticated = security.authenticate(call, connection).await;
    // The policy goes by who really sent the request, so impersonation cannot hide from it.
    *trail = security.trail(call);
    authenticated?;
    security.record_arrival(call, trail.as_ref()).await?;
    if security.impersonate(call).await?
        && let Some(trail) = trail
    {
        trail.impersonates(&call.user);
    }
    Ok(())
}

/// Answers a request whose user is known, in its turn.
async fn answer(call: &Arc<Call>) -> Response {
    let security = &call.core.security;
    let class = security.flow.classify(&call.user, &call.info);
    let known = class.as_ref();
    let outcome = within_deadline(call, |timeout| async move {
        // Authorization comes after the wait, since a webhook can make it the costly part.
        let permit = security.take_turn(call, known, timeout).await?;
        if let Some(refusal) = security.authorize(call).await {
            return Ok(refusal);
        }
        let mut response = dispatch(call).await?;
        // A long list does its work as it is sent.
        if response.body().whole().is_none() && !call.info.is_long_running() {
            let sent = response.body_mut().done_within(timeout);
            call.core.spawn(sent.map(move |()| drop(permit)));
        }
        Ok(response)
    });
    let mut response = outcome
        .await
        .unwrap_or_else(|status| refusal(call, &status));
    if let Some(class) = class {
        class.add_headers(response.headers_mut());
    }
    response
}

fn refusal(call: &Call, status: &Status) -> Response {
    reply::status(&call.head, &call.info.query, status)
}

/// Bounds a request's time, and turns a bug into a 500 for that request alone.
async fn within_deadline<F: Future<Output = Result<Response, Status>>>(
    call: &Call,
    answer: impl FnOnce(Duration) -> F,
) -> Result<Response, Status> {
    let is_endless = call.info.is_long_running();
    let timeout = if is_endless {
        call.core.options.serving.request_timeout
    } else {
        timeout_of(call)?
    };
    let answer = AssertUnwindSafe(answer(timeout)).catch_unwind();
    let late = |_| {
        Status::timeout(
            format_args!("request did not complete within the allotted timeout of {timeout:?}"),
            0,
        )
    };
    let caught = if is_endless {
        answer.await
    } else {
        tokio::time::timeout(timeout, answer).await.map_err(late)?
    };
    caught.unwrap_or_else(|_| Err(Status::internal("the request handler panicked")))
}

fn timeout_of(call: &Call) -> Result<Duration, Status> {
    let longest = call.core.options.serving.request_timeout;
    let Some(text) = call
        .info
        .query
        .get("timeout")
        .filter(|text| !text.is_empty())
    else {
        return Ok(longest);
    };
    let nanos = time::parse_duration(text).map_err(|_| {
        Status::bad_request(format_args!(
            "invalid timeout specified in the request URL: {text:?}"
        ))
    })?;
    Ok(u64::try_from(nanos)
        .ok()
        .filter(|nanos| *nanos > 0)
        .map_or(longest, |nanos| longest.min(Duration::from_nanos(nanos))))
}

fn no_content() -> Response {
    let mut response = Response::new(Body::default());
    *response.status_mut() = StatusCode::NO_CONTENT;
    response
}
