//! One request, from its authentication to its reply.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Version;
use http::header::{ACCEPT_ENCODING, AsHeaderName, EXPECT};
use http::request::Parts;
use http_body::Body as _;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use parking_lot::Mutex;
use pintle_request::{Notes, RequestInfo, User};
use pintle_value::{Status, Str};

/// The largest request body, as upstream.
const MAX_BODY_BYTES: usize = 3 << 20;
const LONG_BYTES: usize = 64 << 10;
const BYTES_PER_LONG_VALUE: usize = 1024;
const MAX_RESERVED_BYTES: u64 = 256 << 10;
const MAX_DISCARDED_BYTES: usize = 256 << 10;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(1);

/// Among a request's extensions: its query, where that is too long for a `Uri`.
#[derive(Clone)]
pub struct LongQuery(pub String);

impl LongQuery {
    /// A request's query as it was sent, wherever that is kept.
    pub fn or_usual(head: &Parts) -> &str {
        let long = head.extensions.get::<LongQuery>();
        long.map_or(head.uri.query().unwrap_or(""), |query| &query.0)
    }
}

/// A request whose user is known.
pub struct Call {
    /// The method, URL and headers.
    pub head: Parts,
    /// What they ask for.
    pub info: RequestInfo,
    /// Who it acts as, after impersonation.
    pub user: Arc<User>,
    /// Where its connection comes from.
    pub peer: SocketAddr,
    /// Its `Audit-ID`.
    pub audit_id: Str,
    /// Its warnings, annotations and timings.
    pub notes: Notes,
    /// Whether the server compresses large replies for clients that take them so.
    pub may_compress: bool,
    /// The body, until it is taken.
    pub incoming: Mutex<Option<Incoming>>,
}

impl Call {
    /// A header's first value, or `""`.
    pub fn header(&self, name: impl AsHeaderName) -> &str {
        self.head
            .headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or("")
    }

    /// Whether the client takes a compressed reply.
    pub(crate) fn accepts_gzip(&self) -> bool {
        self.header(ACCEPT_ENCODING)
            .split(',')
            .any(|encoding| encoding.trim() == "gzip")
    }

    /// The connection that an upgrade will hand over, if the request asks for one.
    pub(crate) fn upgrade(&self) -> Option<OnUpgrade> {
        self.head.extensions.get::<OnUpgrade>().cloned()
    }

    /// Reads a small body that nobody wanted. Over HTTP/1.1, leaving it would cost the client its
    /// connection, without warning, under its next request.
    pub async fn discard_body(&self) {
        let is_coming =
            |incoming: &Incoming| self.head.version < Version::HTTP_2 && !incoming.is_end_stream();
        let unread = self.incoming.lock().take_if(|incoming| is_coming(incoming));
        // Reading would tell a client that waits for permission to send it.
        if let Some(unread) = unread.filter(|_| !self.head.headers.contains_key(EXPECT)) {
            let read = Limited::new(unread, MAX_DISCARDED_BYTES).collect();
            // Whatever is left then closes the connection.
            let _ = Box::pin(tokio::time::timeout(DISCARD_TIMEOUT, read)).await;
        }
    }

    /// Reads the whole body. It is empty if it was taken before.
    pub async fn body(&self) -> Result<Bytes, Status> {
        let too_large = || Status::too_large(format_args!("limit is {MAX_BODY_BYTES} bytes"));
        let Some(mut incoming) = self.incoming.lock().take() else {
            return Ok(Bytes::new());
        };
        // Most bodies are one frame, which needs no copy.
        let mut first = Bytes::new();
        let mut joined = Vec::new();
        while !incoming.is_end_stream()
            && let Some(frame) = incoming.frame().await
        {
            let frame = frame.map_err(|error| {
                Status::bad_request(format_args!("the request body could not be read: {error}"))
            })?;
            let data = frame.into_data().unwrap_or_default();
            if first.len() + joined.len() + data.len() > MAX_BODY_BYTES {
                return Err(too_large());
            }
            if first.is_empty() && joined.is_empty() {
                first = data;
            } else {
                // What a client only announces may claim little memory.
                let announced = incoming.size_hint().lower().min(MAX_RESERVED_BYTES);
                joined.reserve(first.len() + data.len() + announced as usize);
                joined.extend_from_slice(&std::mem::take(&mut first));
                joined.extend_from_slice(&data);
            }
        }
        let body = if joined.is_empty() {
            first
        } else {
            joined.into()
        };
        self.notes.weigh_body(weight(&body));
        Ok(body)
    }
}

/// The size of an ordinary object that is as much work as this body. JSON with few values, such as
/// a Secret or a ConfigMap of long texts, is mostly copied.
fn weight(body: &[u8]) -> usize {
    let is_few_values = || {
        let mut values = memchr::memchr3_iter(b',', b'[', b'{', body);
        body.starts_with(b"{\"") && values.nth(body.len() / BYTES_PER_LONG_VALUE).is_none()
    };
    if body.len() > LONG_BYTES && is_few_values() {
        body.len() / 4
    } else {
        body.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_texts_weigh_less_than_many_values() {
        let of = |inner: &str| weight(format!(r#"{{"a":{}}}"#, inner.repeat(100_000)).as_bytes());
        assert_eq!(
            [of("text"), of("1,2,"), of("[[]]")],
            [100_001, 400_006, 400_006]
        );
    }
}
