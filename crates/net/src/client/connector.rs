//! Gives hyper-util's pool its connections, and learns how many requests each can carry.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};

use http::Uri;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tower_service::Service;

use super::gathered::Gathered;
use crate::dial::{Dialed, Dialer};
use crate::endpoint::Endpoint;
use crate::error::CallError;

const FRAME_HEADER: usize = 9;
const MAX_CONCURRENT_STREAMS: [u8; 2] = [0, 3];
/// Room for any real list of settings.
const MAX_SETTINGS_BYTES: usize = 1024;

/// The versions of HTTP that a client speaks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Versions {
    Either,
    Http1,
    Http2,
}

/// Dials one endpoint, whatever URI it is asked for.
#[derive(Clone)]
pub(super) struct Connector {
    pub dialer: Arc<Dialer>,
    pub to: Arc<Endpoint>,
    pub versions: Versions,
    /// The peer's limit on the streams of an HTTP/2 connection; 0 if it speaks HTTP/1.1.
    pub max_streams: Arc<AtomicUsize>,
}

impl Service<Uri> for Connector {
    type Response = TokioIo<Link>;
    type Error = CallError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, CallError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), CallError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let Self {
            dialer,
            to,
            versions,
            max_streams,
        } = self.clone();
        Box::pin(async move {
            let protocols: &[&[u8]] = match versions {
                Versions::Http1 => &[b"http/1.1"],
                _ => &[b"h2", b"http/1.1"],
            };
            let mut dialed = dialer
                .dial(&to, protocols, versions != Versions::Http2)
                .await?;
            if versions == Versions::Http2 {
                dialed.stream = Box::new(Gathered::new(dialed.stream));
            }
            let is_http2 = dialed.chose_http2 || versions == Versions::Http2;
            if !is_http2 {
                max_streams.store(0, Ordering::Relaxed);
            }
            let settings = is_http2.then(|| (Vec::new(), max_streams));
            Ok(TokioIo::new(Link { dialed, settings }))
        })
    }
}

/// A connection. The pool does not tell an HTTP/2 peer's limit, so it is read in passing from the
/// settings, which are the first frame that a server sends.
pub(super) struct Link {
    dialed: Dialed,
    settings: Option<(Vec<u8>, Arc<AtomicUsize>)>,
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.dialed.is_forwarded);
        if self.dialed.chose_http2 {
            connected.negotiated_h2()
        } else {
            connected
        }
    }
}

/// `None` while the frame is incomplete.
fn stream_limit(frame: &[u8]) -> Option<usize> {
    let (&[high, middle, low, ..], rest) = frame.split_first_chunk::<FRAME_HEADER>()?;
    let length = u32::from_be_bytes([0, high, middle, low]) as usize;
    let (settings, _) = rest.get(..length.min(MAX_SETTINGS_BYTES))?.as_chunks::<6>();
    let limit = settings
        .iter()
        .rfind(|setting| setting.starts_with(&MAX_CONCURRENT_STREAMS));
    Some(limit.map_or(u32::MAX, |&[_, _, limit @ ..]| u32::from_be_bytes(limit)) as usize)
}

impl AsyncRead for Link {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.dialed.stream).poll_read(context, buffer))?;
        if let Some((frame, max_streams)) = &mut self.settings {
            frame.extend_from_slice(&buffer.filled()[before..]);
            if let Some(limit) = stream_limit(frame) {
                max_streams.store(limit.max(1), Ordering::Relaxed);
                self.settings = None;
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Link {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.dialed.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.dialed.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.dialed.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.dialed.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.dialed.stream).poll_shutdown(context)
    }
}
