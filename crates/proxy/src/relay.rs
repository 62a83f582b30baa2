//! Passes a request on and its reply back, as streams, and splices upgraded connections.

use std::time::Duration;

use futures_util::future::BoxFuture;
use http::header::{CONNECTION, HOST, SEC_WEBSOCKET_PROTOCOL, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use pintle_net::{Body, CallError, CallStage, Client, Endpoint};
use pintle_value::Status;
use tokio::time::timeout;

use crate::pace::{Pace, Paced};

/// How long a target has to accept an upgrade.
const UPGRADE_TIMEOUT: Duration = Duration::from_secs(60);
/// The server sets these, so a client cannot have them dropped by naming them in `Connection`.
const TRACING_HEADERS: [&str; 2] = ["audit-id", "x-forwarded-for"];

/// The reply to send, and what to do once it is sent.
pub struct Relayed {
    /// The reply.
    pub response: Response<Body>,
    /// After an upgrade, carries the connection until either side hangs up. The caller must spawn it.
    pub session: Option<BoxFuture<'static, ()>>,
}

impl From<Response<Body>> for Relayed {
    fn from(response: Response<Body>) -> Self {
        Self {
            response,
            session: None,
        }
    }
}

/// An upgraded connection to a target.
pub(crate) type Connection = Paced<TokioIo<Upgraded>>;
/// One from a client. The target's sets the pace of both.
pub(crate) type ClientConnection = TokioIo<Upgraded>;

/// The comma-separated items of all the headers of one name.
pub(crate) fn header_items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|list| list.split(','))
        .map(str::trim)
}

/// The protocol that a request wants to switch to.
pub(crate) fn upgrade_of(headers: &HeaderMap) -> Option<&HeaderValue> {
    headers.get(UPGRADE).filter(|_| {
        header_items(headers, CONNECTION).any(|item| item.eq_ignore_ascii_case("upgrade"))
    })
}

pub(crate) fn ask_to_upgrade(headers: &mut HeaderMap, protocol: HeaderValue) {
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, protocol);
}

fn remove_where(headers: &mut HeaderMap, unwanted: impl Fn(&HeaderName) -> bool) {
    for name in headers
        .keys()
        .filter(|name| unwanted(name))
        .cloned()
        .collect::<Vec<_>>()
    {
        headers.remove(name);
    }
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    let listed: Vec<_> = header_items(headers, CONNECTION)
        .map(str::to_ascii_lowercase)
        .filter(|name| !TRACING_HEADERS.contains(&name.as_str()))
        .collect();
    remove_where(headers, |name| {
        [CONNECTION, TE, TRANSFER_ENCODING, UPGRADE].contains(name)
            || name == "keep-alive"
            || name.as_str().starts_with("proxy-")
            || listed.iter().any(|item| name == item.as_str())
    });
}

/// Aims a client's request at `path`, without what was meant for this server alone: above all, who the client is.
/// Add headers only afterwards, or the client could have them dropped by naming them in `Connection`.
pub(crate) fn retarget(request: &mut Request<Body>, path: &str) -> Result<(), Status> {
    *request.uri_mut() = Uri::try_from(path).map_err(|error| {
        Status::bad_request(format_args!("the path cannot be forwarded: {error}"))
    })?;
    let headers = request.headers_mut();
    let upgrade = upgrade_of(headers).cloned();
    remove_hop_headers(headers);
    remove_where(headers, |name| {
        name == HOST
            || name == "authorization"
            || ["impersonate-", "x-remote-"]
                .iter()
                .any(|prefix| name.as_str().starts_with(prefix))
    });
    let protocols: Vec<_> = header_items(headers, SEC_WEBSOCKET_PROTOCOL)
        .filter(|item| !item.starts_with("base64url.bearer.authorization."))
        .collect();
    match HeaderValue::try_from(protocols.join(", ")) {
        Ok(rest) if !rest.is_empty() => headers.insert(SEC_WEBSOCKET_PROTOCOL, rest),
        _ => headers.remove(SEC_WEBSOCKET_PROTOCOL),
    };
    if let Some(protocol) = upgrade {
        ask_to_upgrade(headers, protocol);
    }
    Ok(())
}

pub(crate) fn streamed(mut reply: Response<Body>) -> Response<Body> {
    remove_hop_headers(reply.headers_mut());
    // The reply's version and extensions describe the other connection.
    let (parts, body) = reply.into_parts();
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (parts.status, parts.headers);
    response
}

/// Reads a body to its end, or until it has more than `limit` bytes.
pub(crate) async fn read_up_to(mut body: Body, limit: usize) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    while bytes.len() <= limit
        && let Some(frame) = body.frame().await
    {
        bytes.extend(
            frame
                .map_err(|error| error.to_string())?
                .into_data()
                .unwrap_or_default(),
        );
    }
    Ok(bytes)
}

/// How a target answered a request to upgrade.
pub(crate) enum Handshake {
    Accepted(HeaderMap, Connection),
    Refused(Response<Body>),
}

pub(crate) async fn handshake(
    client: &Client,
    to: &Endpoint,
    request: Request<Body>,
    pace: Pace,
) -> Result<Handshake, CallError> {
    let sent = timeout(UPGRADE_TIMEOUT, client.send(to, request)).await;
    let mut reply =
        sent.map_err(|_| CallError::new(CallStage::Timeout, to, "no answer to the upgrade"))??;
    match reply.status() {
        StatusCode::SWITCHING_PROTOCOLS => {
            let upgraded = hyper::upgrade::on(&mut reply)
                .await
                .map_err(|error| CallError::caused(CallStage::Reply, to, &error))?;
            Ok(Handshake::Accepted(
                reply.into_parts().0.headers,
                pace.apply(TokioIo::new(upgraded)),
            ))
        }
        status if status.is_client_error() || status.is_server_error() => {
            Ok(Handshake::Refused(streamed(reply)))
        }
        status => Err(CallError::new(
            CallStage::Reply,
            to,
            format_args!("it answered the upgrade with {status}"),
        )),
    }
}

/// A 101 with these headers, after which `session` gets the client's connection.
pub(crate) fn switch<F>(
    client: OnUpgrade,
    headers: HeaderMap,
    session: impl FnOnce(ClientConnection) -> F + Send + 'static,
) -> Relayed
where
    F: Future<Output = std::io::Result<()>> + Send,
{
    let mut response = Response::new(pintle_net::full(""));
    (*response.status_mut(), *response.headers_mut()) = (StatusCode::SWITCHING_PROTOCOLS, headers);
    let session = async move {
        let Ok(connection) = client.await else { return };
        if let Err(error) = session(TokioIo::new(connection)).await {
            tracing::debug!(%error, "a relayed connection broke");
        }
    };
    Relayed {
        response,
        session: Some(Box::pin(session)),
    }
}

/// Sends a request that [`retarget`] has prepared.
pub(crate) async fn relay(
    client: &Client,
    to: &Endpoint,
    mut request: Request<Body>,
    pace: Pace,
) -> Result<Relayed, CallError> {
    if upgrade_of(request.headers()).is_none() {
        return Ok(streamed(client.send(to, request).await?).into());
    }
    let incoming = hyper::upgrade::on(&mut request);
    Ok(match handshake(client, to, request, pace).await? {
        Handshake::Refused(response) => response.into(),
        Handshake::Accepted(headers, target) => {
            switch(incoming, headers, |client| splice(client, target))
        }
    })
}

/// Ends when the target has no more to say, or when the client has left and the target has had a moment to finish.
async fn splice(client: ClientConnection, target: Connection) -> std::io::Result<()> {
    use tokio::io::{AsyncWriteExt, copy, split};
    let (mut from_client, mut to_client) = split(client);
    let (mut from_target, mut to_target) = split(target);
    let upstream = async {
        copy(&mut from_client, &mut to_target).await?;
        to_target.shutdown().await
    };
    let downstream = async {
        copy(&mut from_target, &mut to_client).await?;
        to_client.shutdown().await
    };
    both_ways(upstream, downstream).await
}

/// Runs both directions of a session. Once one has ended, the other gets a few seconds to deliver what is under way.
pub(crate) async fn both_ways(
    upstream: impl Future<Output = std::io::Result<()>>,
    downstream: impl Future<Output = std::io::Result<()>>,
) -> std::io::Result<()> {
    const LINGER: Duration = Duration::from_secs(5);
    tokio::pin!(upstream, downstream);
    tokio::select! {
        outcome = &mut upstream => timeout(LINGER, downstream).await.unwrap_or(outcome),
        outcome = &mut downstream => outcome.and(timeout(LINGER, upstream).await.unwrap_or(Ok(()))),
    }
}
