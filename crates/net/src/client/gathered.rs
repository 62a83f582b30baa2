//! Sends the HTTP/2 frames of calls that are made together in one write.
//!
//! The codec flushes each call by itself, which costs a system call here and wakes the peer for
//! each. So a flush only books a turn behind the tasks that are ready to run, and all goes out then.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::JoinHandle;

/// How much is gathered before it goes out regardless.
const BATCH_BYTES: usize = 64 << 10;

/// A stream that sends as it is read from, which an HTTP/2 connection always is.
pub(super) struct Gathered<S> {
    stream: S,
    held: BytesMut,
    flush: Flush,
}

enum Flush {
    Unasked,
    Booked(JoinHandle<()>),
    Due,
}

impl<S: AsyncWrite + Unpin> Gathered<S> {
    pub fn new(stream: S) -> Self {
        Self {
            stream,
            held: BytesMut::new(),
            flush: Flush::Unasked,
        }
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.held.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.held))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => self.held.advance(sent),
            }
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }

    /// Takes a flush that was asked for as far as it goes.
    fn go_on(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        if let Flush::Booked(turn) = &mut self.flush
            && Pin::new(turn).poll(context).is_ready()
        {
            self.flush = Flush::Due;
        }
        if matches!(self.flush, Flush::Due) && self.poll_send(context)?.is_ready() {
            self.flush = Flush::Unasked;
        }
        Ok(())
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Gathered<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.go_on(context)?;
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Gathered<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.held.len() >= BATCH_BYTES {
            ready!(self.poll_send(context))?;
        }
        let before = self.held.len();
        slices
            .iter()
            .for_each(|slice| self.held.extend_from_slice(slice));
        Poll::Ready(Ok(self.held.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if matches!(self.flush, Flush::Unasked) && !self.held.is_empty() {
            self.flush = Flush::Booked(tokio::spawn(tokio::task::yield_now()));
        }
        Poll::Ready(self.go_on(context))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context))?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn what_is_flushed_arrives_in_order_while_the_sender_reads() {
        let (near, mut far) = tokio::io::duplex(100);
        let text: Vec<u8> = (0..3 * BATCH_BYTES).map(|at| (at % 251) as u8).collect();
        let sending = async {
            let mut near = Gathered::new(near);
            for part in text.chunks(1000) {
                near.write_all(part).await.unwrap();
                near.flush().await.unwrap();
            }
            near.read_u8().await.unwrap()
        };
        let receiving = async {
            let mut received = vec![0; text.len()];
            far.read_exact(&mut received).await.unwrap();
            far.write_u8(7).await.unwrap();
            received
        };
        assert_eq!(tokio::join!(sending, receiving), (7, text.clone()));
    }
}
