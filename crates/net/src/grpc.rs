//! gRPC, spoken on the shared HTTP client, which spares a second TLS and HTTP/2 stack.
//!
//! Calls have no deadline of their own: drop the future to cancel one.

use std::fmt::Display;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use percent_encoding::percent_decode;
use prost::Message;
use tokio::sync::mpsc;

use crate::client::{Body, Client, ClientOptions};
use crate::dial::Proxy;
use crate::endpoint::Endpoint;
use crate::error::CallError;

/// How many messages of a stream may wait to be sent.
const QUEUED_MESSAGES: usize = 4;
const PREFIX: usize = 5;

/// Headers for a call, such as etcd's `hasleader`.
pub type Metadata<'a> = &'a [(&'static str, &'a str)];

/// A gRPC status code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub u8);

impl Code {
    /// The server gave no better one.
    pub const UNKNOWN: Self = Self(2);
    /// The request is at fault.
    pub const INVALID_ARGUMENT: Self = Self(3);
    /// The server ran out of time.
    pub const DEADLINE_EXCEEDED: Self = Self(4);
    /// The request names something that does not exist.
    pub const NOT_FOUND: Self = Self(5);
    /// The caller may not do that.
    pub const PERMISSION_DENIED: Self = Self(7);
    /// A quota or a limit on size was passed.
    pub const RESOURCE_EXHAUSTED: Self = Self(8);
    /// The server has no such method.
    pub const UNIMPLEMENTED: Self = Self(12);
    /// The protocol was broken.
    pub const INTERNAL: Self = Self(13);
    /// The server cannot be reached, or cannot serve now.
    pub const UNAVAILABLE: Self = Self(14);
}

/// A failed call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The server's code, or [`Code::UNAVAILABLE`] if the connection failed.
    pub code: Code,
    /// The server's own words, or what went wrong on the way.
    pub message: String,
    /// `false` only if the server cannot have acted on the request.
    pub was_sent: bool,
}

impl Error {
    fn new(code: Code, message: impl Display) -> Self {
        Self {
            code,
            message: message.to_string(),
            was_sent: true,
        }
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        Self {
            was_sent: error.may_have_arrived(),
            ..Self::new(Code::UNAVAILABLE, error)
        }
    }
}

/// One server. It connects when it is first called, and clones share the connection.
#[derive(Clone)]
pub struct Channel {
    client: Client,
    endpoint: Endpoint,
    reply_limit: usize,
}

impl Channel {
    /// `client` must be [`ClientOptions::http2_only`].
    pub fn new(client: Client, endpoint: Endpoint) -> Self {
        Self {
            client,
            endpoint,
            reply_limit: i32::MAX as usize,
        }
    }

    /// A server that is called without credentials or a proxy, as one on a Unix socket is.
    pub fn local(endpoint: Endpoint) -> Self {
        let options = ClientOptions {
            http2_only: true,
            proxy: Proxy::Direct,
            ..ClientOptions::default()
        };
        Self::new(Client::new(options), endpoint)
    }

    /// The same server, with a limit on each message from it. A longer one fails its call with
    /// [`Code::RESOURCE_EXHAUSTED`] as soon as its length is known.
    pub fn with_reply_limit(self, reply_limit: usize) -> Self {
        Self {
            reply_limit,
            ..self
        }
    }

    /// Where the server is.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Makes later calls use a new connection.
    pub fn reconnect(&self) {
        self.client.forget(&self.endpoint);
    }

    /// Sends one message to a method, such as `/package.Service/Method`, and reads one back.
    pub async fn unary<R: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
        metadata: Metadata<'_>,
    ) -> Result<R, Error> {
        let request = to_method(method, metadata, frame(request))?;
        let mut replies = Replies::of(
            self.client.send_bytes(&self.endpoint, request).await?,
            self.reply_limit,
        )?;
        // The status comes last, and a reply counts only if that is good.
        match (replies.next().await?, replies.next::<()>().await?) {
            (Some(reply), None) => Ok(reply),
            _ => Err(Error::new(
                Code::INTERNAL,
                "the server did not send exactly one reply",
            )),
        }
    }

    /// Opens a stream in both directions with its first message, and waits for the server's
    /// headers. Dropping the sender ends this side; dropping both ends the stream.
    pub async fn stream(
        &self,
        method: &str,
        first: &impl Message,
        metadata: Metadata<'_>,
    ) -> Result<(Sender, Replies), Error> {
        let (sender, mut queue) = mpsc::channel(QUEUED_MESSAGES);
        let mut first = Some(frame(first));
        let frames = futures_util::stream::poll_fn(move |context| {
            let next = match first.take() {
                Some(first) => Some(first).into(),
                None => queue.poll_recv(context),
            };
            next.map(|message| message.map(|message| Ok(Frame::data(message))))
        });
        let request = to_method(method, metadata, StreamBody::new(frames).boxed_unsync())?;
        let replies = Replies::of(
            self.client.send(&self.endpoint, request).await?,
            self.reply_limit,
        )?;
        Ok((Sender(sender), replies))
    }
}

/// Sends a stream's later messages.
pub struct Sender(mpsc::Sender<Bytes>);

impl Sender {
    /// Waits while the server is behind.
    pub async fn send(&self, message: &impl Message) -> Result<(), Error> {
        let sent = self.0.send(frame(message)).await;
        sent.map_err(|_| Error::new(Code::UNAVAILABLE, "the stream has ended"))
    }
}

/// The messages that a server sends.
pub struct Replies {
    body: Body,
    buffer: BytesMut,
    has_ended_well: bool,
    limit: usize,
}

impl Replies {
    fn of(response: Response<Body>, limit: usize) -> Result<Self, Error> {
        let (head, body) = response.into_parts();
        let has_ended_well = read_status(&head.headers)?;
        let code = match head.status.as_u16() {
            200 => {
                return Ok(Self {
                    body,
                    buffer: BytesMut::new(),
                    has_ended_well,
                    limit,
                });
            }
            404 => Code::UNIMPLEMENTED,
            429 | 502..=504 => Code::UNAVAILABLE,
            _ => Code::UNKNOWN,
        };
        Err(Error::new(
            code,
            format_args!("the server answered with HTTP status {}", head.status),
        ))
    }

    /// The first message of the buffer, if all of it has come.
    fn take<M: Message + Default>(&mut self) -> Result<Option<M>, Error> {
        let Some((&[is_compressed, length @ ..], rest)) = self.buffer.split_first_chunk::<PREFIX>()
        else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(length) as usize;
        let unreadable = |why: &dyn Display| {
            Error::new(
                Code::INTERNAL,
                format_args!("a reply cannot be read: {why}"),
            )
        };
        if is_compressed != 0 {
            return Err(unreadable(&"it is compressed"));
        }
        if length > self.limit {
            let why = format_args!(
                "received message larger than max ({length} vs. {})",
                self.limit
            );
            return Err(Error::new(Code::RESOURCE_EXHAUSTED, why));
        }
        let Some(message) = rest.get(..length).map(M::decode) else {
            return Ok(None);
        };
        self.buffer.advance(PREFIX + length);
        if self.buffer.is_empty() {
            // A long-lived stream must not hold on to the room that its largest message took.
            self.buffer = BytesMut::new();
        }
        message.map(Some).map_err(|error| unreadable(&error))
    }

    /// The next message; `None` when the server has ended the stream without an error. Nothing is
    /// lost if the future is dropped.
    pub async fn next<M: Message + Default>(&mut self) -> Result<Option<M>, Error> {
        loop {
            if let Some(message) = self.take()? {
                return Ok(Some(message));
            }
            let broke = |why: &dyn Display| {
                Error::new(
                    Code::UNAVAILABLE,
                    format_args!("the connection broke: {why}"),
                )
            };
            match self
                .body
                .frame()
                .await
                .transpose()
                .map_err(|error| broke(&error))?
            {
                Some(frame) => match frame.trailers_ref() {
                    Some(trailers) => self.has_ended_well = read_status(trailers)?,
                    None => self
                        .buffer
                        .extend_from_slice(frame.data_ref().map_or(&[], |data| data)),
                },
                None if self.has_ended_well && self.buffer.is_empty() => return Ok(None),
                None => return Err(broke(&"the reply was cut short")),
            }
        }
    }
}

fn to_method<B>(method: &str, metadata: Metadata<'_>, body: B) -> Result<Request<B>, Error> {
    let always = [("content-type", "application/grpc"), ("te", "trailers")];
    let headers = always.iter().chain(metadata);
    headers
        .fold(Request::post(method), |request, (name, text)| {
            request.header(*name, *text)
        })
        .body(body)
        .map_err(|error| Error {
            was_sent: false,
            ..Error::new(Code::INTERNAL, error)
        })
}

fn frame(message: &impl Message) -> Bytes {
    let length = message.encoded_len();
    let mut frame = Vec::with_capacity(PREFIX + length);
    frame.put_u8(0);
    frame.put_u32(length as u32);
    message.encode_raw(&mut frame);
    frame.into()
}

/// Whether the headers hold a status, which is then a success.
fn read_status(headers: &HeaderMap) -> Result<bool, Error> {
    let code = match headers.get("grpc-status") {
        Some(code) if code != "0" => code.to_str().ok().and_then(|code| code.parse().ok()),
        found => return Ok(found.is_some()),
    };
    let code = code.map_or(Code::UNKNOWN, Code);
    Err(
        match headers
            .get("grpc-message")
            .filter(|message| !message.is_empty())
        {
            Some(message) => {
                Error::new(code, percent_decode(message.as_bytes()).decode_utf8_lossy())
            }
            None => Error::new(code, format_args!("gRPC status {}", code.0)),
        },
    )
}
