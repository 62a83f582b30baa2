//! The filter chain, from top to bottom.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use parking_lot::Mutex;
use pintle_request::{Notes, RequestInfo};
use pintle_value::{Status, random, time};

use crate::call::Call;
use crate::core::Core;
use crate::headers::AUDIT_ID;
use crate::listener::Connection;
use crate::reply::{self, Body, Response};
use crate::routes::dispatch;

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
    let admitted = if is_preflight {
        Ok(())
    } else {
        admit(&mut call, connection).await
    };
    let call = Arc::new(call);
    let outcome = match admitted {
        Ok(()) if is_preflight => Ok(no_content()),
        Ok(()) => within_deadline(&call, answer(&call)).await,
        Err(status) => Err(status),
    };
    let mut response =
        outcome.unwrap_or_else(|status| reply::status(&call.head, &call.info.query, &status));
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
        notes: Notes::default(),
        incoming: Mutex::new(Some(incoming)),
        head,
        core,
    }
}

/// Finds out who calls, and as whom they act.
async fn admit(call: &mut Call, connection: &Connection) -> Result<(), Status> {
    let core = call.core.clone();
    if core.options.serving.shutdown_send_retry_after && core.draining.is_cancelled() {
        return Err(Status::too_many_requests(
            "the server is shutting down, please try again later",
            5,
        ));
    }
    call.user = core.security.identify(call, connection).await?;
    Ok(())
}

async fn answer(call: &Arc<Call>) -> Result<Response, Status> {
    call.core.security.authorize(call).await?;
    dispatch(call).await
}

/// Bounds a request's time, and turns a bug into a 500 for that request alone.
async fn within_deadline(
    call: &Call,
    answer: impl Future<Output = Result<Response, Status>>,
) -> Result<Response, Status> {
    let answer = AssertUnwindSafe(answer).catch_unwind().map(|caught| {
        caught.unwrap_or_else(|_| Err(Status::internal("the request handler panicked")))
    });
    if call.info.is_long_running() {
        return answer.await;
    }
    let timeout = timeout_of(call)?;
    let late = |_| {
        Err(Status::timeout(
            format_args!("request did not complete within the allotted timeout of {timeout:?}"),
            0,
        ))
    };
    tokio::time::timeout(timeout, answer)
        .await
        .unwrap_or_else(late)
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
