//! gRPC calls to whichever etcd member answers. The protocol is small enough to speak on the shared
//! HTTP client, which spares a second TLS and HTTP/2 stack.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use percent_encoding::percent_decode;
use pintle_net::{Body, CallError, Client, Endpoint, Stage};
use prost::Message;
use tokio::time::timeout;

use super::messages::Call;
use crate::Error;

/// A little longer than etcd's own limit on a request, so that its error comes first.
pub(super) const TIMEOUT: Duration = Duration::from_secs(8);
const DEADLINE_EXCEEDED: &str = "4";
const UNAVAILABLE: &str = "14";

pub(super) struct Channel {
    client: Client,
    endpoints: Vec<Endpoint>,
    /// All calls go to one member until it fails.
    preferred: AtomicUsize,
}

struct Failure {
    error: Error,
    /// Whether etcd may have acted on the request.
    may_have_arrived: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let was_refused =
            matches!(&error, Error::Unavailable(message) if message == "etcdserver: no leader");
        Self {
            error,
            may_have_arrived: !was_refused,
        }
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        let may_have_arrived = !matches!(error.stage, Stage::Connect | Stage::Tls);
        Self {
            error: Error::Unavailable(format!("etcd cannot be reached: {error}")),
            may_have_arrived,
        }
    }
}

impl Channel {
    /// `endpoints` must not be empty.
    pub fn new(client: Client, endpoints: Vec<Endpoint>) -> Self {
        Self {
            client,
            endpoints,
            preferred: AtomicUsize::new(0),
        }
    }

    pub async fn call<C: Call>(&self, request: &C) -> Result<C::Reply, Error> {
        let message = &frame(request);
        let exchange = |endpoint| async move {
            let mut replies = self
                .send(endpoint, C::PATH, pintle_net::full(message.clone()))
                .await?;
            let reply = replies.next().await?;
            // Reading to the end saves resetting the stream.
            replies.next::<()>().await?;
            Ok(reply.ok_or_else(|| Error::Unavailable("etcd sent no reply".into()))?)
        };
        self.with_failover(C::IS_REPEATABLE, exchange).await
    }

    /// Sends one message and leaves the stream open for any number of replies.
    pub async fn stream(&self, path: &str, request: &impl Message) -> Result<Replies, Error> {
        let message = &frame(request);
        let open = |endpoint| {
            let frames = stream::iter([Ok(Frame::data(message.clone()))]).chain(stream::pending());
            self.send(endpoint, path, StreamBody::new(frames).boxed_unsync())
        };
        self.with_failover(true, open).await
    }

    /// Tries each member at most once. A request that may have taken effect is not sent again.
    async fn with_failover<'a, T, F>(
        &'a self,
        is_repeatable: bool,
        attempt: impl Fn(&'a Endpoint) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut members_left = self.endpoints.len();
        loop {
            let preferred = self.preferred.load(Ordering::Relaxed);
            let endpoint = &self.endpoints[preferred % self.endpoints.len()];
            let failure = match timeout(TIMEOUT, attempt(endpoint)).await {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(failure)) => failure,
                Err(_) => {
                    self.client.forget(endpoint);
                    CallError::new(
                        Stage::Timeout,
                        endpoint,
                        format_args!("no reply within {TIMEOUT:?}"),
                    )
                    .into()
                }
            };
            if !matches!(failure.error, Error::Unavailable(_)) {
                return Err(failure.error);
            }
            // Of many calls that fail together, one moves on and the others follow it.
            let _ = self.preferred.compare_exchange(
                preferred,
                preferred + 1,
                Ordering::Relaxed,
                Ordering::Relaxed,
            );
            members_left -= 1;
            if members_left == 0 || (failure.may_have_arrived && !is_repeatable) {
                return Err(failure.error);
            }
        }
    }

    async fn send(&self, endpoint: &Endpoint, path: &str, body: Body) -> Result<Replies, Failure> {
        // With `hasleader`, a member that is cut off fails at once instead of serving a silent watch.
        let request = Request::post(path)
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("hasleader", "true");
        let request = request
            .body(body)
            .map_err(|error| Error::Failed(error.to_string()))?;
        let (head, body) = self.client.send(endpoint, request).await?.into_parts();
        if !head.status.is_success() {
            return Err(CallError::new(
                Stage::Reply,
                endpoint,
                format_args!("status {}", head.status),
            )
            .into());
        }
        check_status(&head.headers)?;
        Ok(Replies {
            body,
            buffer: BytesMut::new(),
        })
    }
}

pub(super) struct Replies {
    body: Body,
    buffer: BytesMut,
}

impl Replies {
    /// The next message; `None` when etcd has ended the stream without an error.
    pub async fn next<M: Message + Default>(&mut self) -> Result<Option<M>, Error> {
        loop {
            if let Some((&[_, length @ ..], rest)) = self.buffer.split_first_chunk::<5>()
                && let Some(message) = rest.get(..u32::from_be_bytes(length) as usize)
            {
                let (used, message) = (5 + message.len(), M::decode(message));
                self.buffer.advance(used);
                if self.buffer.is_empty() {
                    // A long-lived stream must not hold on to the room that its largest message took.
                    self.buffer = BytesMut::new();
                }
                return message.map(Some).map_err(|error| {
                    Error::Failed(format!("etcd's reply cannot be read: {error}"))
                });
            }
            let Some(frame) = self.body.frame().await else {
                return Ok(None);
            };
            let frame = frame.map_err(|error| {
                Error::Unavailable(format!("the connection to etcd broke: {error}"))
            })?;
            frame.trailers_ref().map(check_status).transpose()?;
            self.buffer
                .extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
    }
}

fn frame(message: &impl Message) -> Bytes {
    let length = message.encoded_len();
    let mut frame = Vec::with_capacity(5 + length);
    frame.put_u8(0);
    frame.put_u32(length as u32);
    message.encode_raw(&mut frame);
    frame.into()
}

/// etcd's own words are passed on, since clients such as Helm decide by them whether to retry.
fn check_status(headers: &HeaderMap) -> Result<(), Error> {
    let Some(code) = headers.get("grpc-status").filter(|code| *code != "0") else {
        return Ok(());
    };
    let message = headers
        .get("grpc-message")
        .map(|message| message.as_bytes())
        .unwrap_or_default();
    let message = percent_decode(message).decode_utf8_lossy().into_owned();
    Err(
        if code == UNAVAILABLE
            || code == DEADLINE_EXCEEDED
            || message.ends_with("too many requests")
        {
            Error::Unavailable(message)
        } else if message.ends_with("request is too large") || message.contains("larger than max") {
            Error::TooLarge("etcdserver: request is too large".into())
        } else {
            Error::Failed(message)
        },
    )
}
