//! Gathers encrypted HTTP/2 frames, and sends them together.
//!
//! The HTTP/2 codec writes and flushes each data frame by itself, which would cost a system call for
//! each reply and for each 16 KiB of a list. So its flushes are ignored, its frames wait in the TLS
//! session's own queue, and they go out when that is full or the codec has nothing more to do.

use std::io::{self, IoSlice, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::server::TlsStream;

use super::stall::StallGuard;

/// A stream whose writes wait for [`Coalesced::send`]. One clone goes to the codec and one stays
/// with the task that polls it, so the lock is never contended.
#[derive(Clone)]
pub(crate) struct Coalesced(Arc<Mutex<Inner>>);

struct Inner {
    stream: TlsStream<StallGuard>,
    /// Why sending failed. The codec learns of it at its next read.
    failure: Option<io::ErrorKind>,
}

impl Coalesced {
    pub fn new(stream: TlsStream<StallGuard>) -> Coalesced {
        Coalesced(Arc::new(Mutex::new(Inner {
            stream,
            failure: None,
        })))
    }

    /// Whether anything waits to be sent.
    pub fn has_gathered(&self) -> bool {
        self.0.lock().stream.get_ref().1.wants_write()
    }

    /// Sends what has been gathered, as far as the peer takes it. Call it after each poll of the codec.
    pub fn send(&self, context: &mut Context<'_>) {
        let mut inner = self.0.lock();
        if let Poll::Ready(Err(error)) = Pin::new(&mut inner.stream).poll_flush(context)
            && inner.failure.replace(error.kind()).is_none()
        {
            context.waker().wake_by_ref();
        }
    }
}

impl AsyncRead for Coalesced {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut inner = self.0.lock();
        match inner.failure {
            Some(failure) => Poll::Ready(Err(failure.into())),
            None => Pin::new(&mut inner.stream).poll_read(context, buffer),
        }
    }
}

impl AsyncWrite for Coalesced {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let stream = &mut self.0.lock().stream;
        match stream.get_mut().1.writer().write_vectored(slices) {
            // The queue is full.
            Ok(0) => ready!(Pin::new(&mut *stream).poll_flush(context))?,
            queued => return Poll::Ready(queued),
        }
        Poll::Ready(stream.get_mut().1.writer().write_vectored(slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_shutdown(context)
    }
}
