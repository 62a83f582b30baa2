//! Gathers HTTP/2 frames before they are encrypted.
//!
//! The HTTP/2 codec writes and flushes each data frame by itself, which would cost a system call for
//! each reply and for each 16 KiB of a list, and a second, tiny TLS record for each full frame. So
//! its flushes are ignored, and what it has written goes out when it has nothing more to do.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// How much is gathered before it goes out regardless.
pub(crate) const BATCH_BYTES: usize = 128 << 10;

/// A stream whose writes wait for [`Coalesced::send`]. Unlike a `BufWriter`, it has no buffer while it is idle.
/// One clone goes to the codec and one stays with the task that polls it, so the lock is never contended.
pub(crate) struct Coalesced<S>(Arc<Mutex<Inner<S>>>);

struct Inner<S> {
    stream: S,
    gathered: Vec<u8>,
    /// How much of `gathered` has gone out.
    written: usize,
    /// Whether sending has failed. The codec learns of it at its next read.
    failure: Option<io::Error>,
}

impl<S> Clone for Coalesced<S> {
    fn clone(&self) -> Self {
        Coalesced(self.0.clone())
    }
}

impl<S: AsyncWrite + Unpin> Coalesced<S> {
    pub fn new(stream: S) -> Self {
        Coalesced(Arc::new(Mutex::new(Inner {
            stream,
            gathered: Vec::new(),
            written: 0,
            failure: None,
        })))
    }

    /// Sends what has been gathered, as far as the peer takes it. Call it after each poll of the codec.
    pub fn send(&self, context: &mut Context<'_>) {
        let mut inner = self.0.lock();
        let sent = match inner.poll_drain(context) {
            Poll::Ready(Ok(())) => {
                inner.gathered = Vec::new();
                Pin::new(&mut inner.stream).poll_flush(context)
            }
            other => other,
        };
        if let Poll::Ready(Err(error)) = sent
            && inner.failure.replace(error).is_none()
        {
            context.waker().wake_by_ref();
        }
    }
}

impl<S: AsyncWrite + Unpin> Inner<S> {
    fn poll_drain(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.written < self.gathered.len() {
            match ready!(
                Pin::new(&mut self.stream).poll_write(context, &self.gathered[self.written..])
            )? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        self.written = 0;
        self.gathered.clear();
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Coalesced<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut inner = self.0.lock();
        match &inner.failure {
            Some(failure) => Poll::Ready(Err(failure.kind().into())),
            None => Pin::new(&mut inner.stream).poll_read(context, buffer),
        }
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Coalesced<S> {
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
        let mut inner = self.0.lock();
        if inner.gathered.len() >= BATCH_BYTES {
            ready!(inner.poll_drain(context))?;
        }
        let gathered = &mut inner.gathered;
        let (before, offered) = (
            gathered.len(),
            slices.iter().map(|slice| slice.len()).sum::<usize>(),
        );
        // A large write promises more, so the buffer grows once rather than by doubling.
        gathered.reserve(if before + offered > BATCH_BYTES / 8 {
            BATCH_BYTES - before
        } else {
            offered
        });
        for slice in slices {
            gathered.extend_from_slice(&slice[..slice.len().min(BATCH_BYTES - gathered.len())]);
        }
        Poll::Ready(Ok(gathered.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut inner = self.0.lock();
        ready!(inner.poll_drain(context))?;
        Pin::new(&mut inner.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn every_byte_arrives_in_order_through_a_narrow_pipe() {
        let (near, mut far) = tokio::io::duplex(1000);
        let sent: Vec<u8> = (0..3 * BATCH_BYTES + 7)
            .map(|at| (at % 251) as u8)
            .collect();
        let (mut stream, mut received) = (Coalesced::new(near), vec![0; sent.len()]);
        let writing = async {
            stream.write_all(&sent).await.unwrap();
            std::future::poll_fn(|context| {
                stream.send(context);
                Poll::<()>::Pending
            })
            .await;
        };
        tokio::select! {
            () = writing => {}
            read = far.read_exact(&mut received) => assert_eq!(read.unwrap(), sent.len()),
        }
        assert!(received == sent);
    }
}
