//! Lets an HTTP/1 request's target be all that Go takes.
//!
//! hyper refuses a target of 64 KiB, and one with `<`, `>` or `"`, which selectors have. So each request
//! line is mended on its way to hyper: such bytes are escaped, and a long query is set aside for its request.
//!
//! Only hyper says where a message ends. This hands it one head at a time, and is then told the
//! length of the body. When that is not known, it mends nothing more on the connection.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::header::UPGRADE;
use http::{Method, Request};
use hyper::body::{Body, Incoming};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, percent_encode};
use pintle_rest::LongQuery;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

/// The longest target that hyper takes.
const MAX_TARGET_BYTES: usize = 65_534;
/// The longest request line that is mended, as Go's limit on a head.
const MAX_LINE_BYTES: usize = 1 << 20;
const REFUSED: &AsciiSet = &AsciiSet::EMPTY
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'`');

/// What comes next from the client.
#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    RequestLine,
    /// With whether the present line is blank so far.
    Headers(bool),
    /// A head has been handed over, and hyper has yet to say what it made of it.
    Verdict,
    /// With the number of bytes that are left.
    Body(u64),
    Unknown,
}

/// Where a connection stands. Its stream and its service share this.
#[derive(Clone, Default)]
pub(super) struct Framing(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    phase: Phase,
    /// The request line: as far as it has come, or mended.
    line: Vec<u8>,
    /// How much of the mended line has been handed over; `None` while it is coming.
    handed: Option<usize>,
    long_query: Option<String>,
}

impl Framing {
    /// Call it with each request, as soon as hyper has read its head.
    pub fn take_in(&self, request: &mut Request<Incoming>) {
        let mut state = self.0.lock();
        if let Some(query) = state.long_query.take() {
            request.extensions_mut().insert(LongQuery(query));
        }
        let may_switch =
            request.method() == Method::CONNECT || request.headers().contains_key(UPGRADE);
        state.phase = match request.body().size_hint().exact() {
            _ if may_switch || state.phase != Phase::Verdict => Phase::Unknown,
            Some(0) => Phase::RequestLine,
            Some(length) => Phase::Body(length),
            None => Phase::Unknown,
        };
    }
}

impl State {
    /// Hands over what it can of the mended line. Returns whether none of it is left.
    fn hand_over(&mut self, out: &mut ReadBuf<'_>) -> bool {
        let Some(handed) = &mut self.handed else {
            return true;
        };
        let count = out.remaining().min(self.line.len() - *handed);
        out.put_slice(&self.line[*handed..][..count]);
        *handed += count;
        if *handed == self.line.len() {
            self.handed = None;
            self.line.clear();
            self.line.shrink_to(512);
        }
        self.handed.is_none()
    }

    /// Takes in some of `input`, which is not empty, and returns how much.
    fn advance(&mut self, input: &[u8], out: &mut ReadBuf<'_>) -> usize {
        let mut count = input.len().min(out.remaining());
        match &mut self.phase {
            Phase::RequestLine => {
                let end = input.iter().position(|byte| *byte == b'\n');
                let taken = &input[..end.map_or(input.len(), |end| end + 1)];
                self.line.extend_from_slice(taken);
                if self.line.len() > MAX_LINE_BYTES {
                    (self.phase, self.handed) = (Phase::Unknown, Some(0));
                } else if end.is_some() {
                    if !self.line.trim_ascii().is_empty() {
                        self.mend();
                        self.phase = Phase::Headers(true);
                    }
                    self.handed = Some(0);
                }
                return taken.len();
            }
            Phase::Headers(is_blank) => {
                let ends_head = |byte: &u8| match byte {
                    b'\n' => std::mem::replace(is_blank, true),
                    b'\r' => false,
                    _ => {
                        *is_blank = false;
                        false
                    }
                };
                if let Some(end) = input[..count].iter().position(ends_head) {
                    (count, self.phase) = (end + 1, Phase::Verdict);
                }
            }
            Phase::Body(left) if *left > count as u64 => *left -= count as u64,
            Phase::Body(left) => (count, self.phase) = (*left as usize, Phase::RequestLine),
            Phase::Verdict | Phase::Unknown => self.phase = Phase::Unknown,
        }
        out.put_slice(&input[..count]);
        count
    }

    fn mend(&mut self) {
        let is_space = |byte: &u8| *byte == b' ';
        let bounds = self
            .line
            .iter()
            .position(is_space)
            .zip(self.line.iter().rposition(is_space));
        let Some(place) = bounds
            .map(|(first, last)| first + 1..last)
            .filter(|place| !place.is_empty())
        else {
            return;
        };
        let escaped: std::borrow::Cow<'_, str> =
            percent_encode(&self.line[place.clone()], REFUSED).into();
        if escaped.len() == place.len() && place.len() <= MAX_TARGET_BYTES {
            return;
        }
        let mut target = escaped.into_owned();
        if let Some(at) = target.find('?').filter(|_| target.len() > MAX_TARGET_BYTES) {
            self.long_query = Some(target.split_off(at + 1));
        }
        self.line.splice(place, target.into_bytes());
    }
}

/// A client's stream, with its request lines mended.
pub(super) struct Mended<S> {
    pub stream: S,
    pub framing: Framing,
}

impl<S: AsyncBufRead + Unpin> AsyncRead for Mended<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Mended { stream, framing } = self.get_mut();
        let (mut state, before) = (framing.0.lock(), out.filled().len());
        // It goes on to the end of what has come, but not past the end of a head.
        let mut has_more = true;
        while state.hand_over(out) && out.remaining() > 0 {
            if out.filled().len() > before && (!has_more || state.phase == Phase::Verdict) {
                break;
            }
            let input = ready!(Pin::new(&mut *stream).poll_fill_buf(context))?;
            if input.is_empty() {
                break;
            }
            let (count, available) = (state.advance(input, out), input.len());
            has_more = count < available;
            Pin::new(&mut *stream).consume(count);
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Mended<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::{BodyExt, Empty};
    use hyper::server::conn::http1;
    use hyper::service::service_fn;
    use hyper_util::rt::TokioIo;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};

    use super::*;

    /// Each request as the service sees it, when the bytes come in pieces of this size.
    async fn seen(sent: &str, piece: usize) -> Vec<String> {
        let (mut client, server) = tokio::io::duplex(1 << 20);
        client.write_all(sent.as_bytes()).await.unwrap();
        let (framing, seen) = (Framing::default(), Arc::new(Mutex::new(Vec::new())));
        let stream = Mended {
            stream: BufReader::with_capacity(piece, server),
            framing: framing.clone(),
        };
        let service = service_fn(|mut request| {
            framing.take_in(&mut request);
            let seen = seen.clone();
            async move {
                let (head, body) = request.into_parts();
                let long = head
                    .extensions
                    .get::<LongQuery>()
                    .map_or(0, |query| query.0.len());
                let body = body.collect().await?.to_bytes();
                seen.lock().push(format!(
                    "{} {long} {}",
                    head.uri,
                    String::from_utf8_lossy(&body)
                ));
                Ok::<_, hyper::Error>(http::Response::new(Empty::<&[u8]>::new()))
            }
        });
        http1::Builder::new()
            .serve_connection(TokioIo::new(stream), service)
            .await
            .unwrap();
        client.read_to_end(&mut Vec::new()).await.unwrap();
        Arc::into_inner(seen).unwrap().into_inner()
    }

    #[tokio::test]
    async fn mends_targets_and_never_a_body() {
        let body = "GET /<a> HTTP/1.1\r\n\r\n";
        let sent = [
            "GET /a?tier>2 HTTP/1.1\r\nHost: h\r\n\r\n".into(),
            format!(
                "POST /b HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            ),
            format!("\r\nGET /c?{} HTTP/1.1\n\n", "q".repeat(70_000)),
            format!(
                "PUT /d?\" HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n",
                body.len()
            ),
            "GET /e HTTP/1.1\r\nConnection: close\r\n\r\n".into(),
        ];
        let expected = [
            "/a?tier%3E2 0 ".into(),
            format!("/b 0 {body}"),
            "/c? 70000 ".into(),
            format!("/d?%22 0 {body}"),
            "/e 0 ".into(),
        ];
        for piece in [1, 7, 4096, 1 << 20] {
            assert_eq!(seen(&sent.concat(), piece).await, expected, "{piece}");
        }
    }
}
