//! Limits the bytes a second on an upgraded connection.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep_until};

/// How far a direction may run ahead of its rate.
const BURST: Duration = Duration::from_millis(100);

/// Bytes a second; 0 sets no limit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pace(pub u64);

impl Pace {
    pub fn apply<S>(self, stream: S) -> Paced<S> {
        let budget = || Budget {
            rate: self.0,
            spent_until: None,
        };
        Paced {
            stream,
            reading: budget(),
            writing: budget(),
        }
    }
}

pub(crate) struct Paced<S> {
    stream: S,
    reading: Budget,
    writing: Budget,
}

struct Budget {
    rate: u64,
    /// When the bytes so far are paid for.
    spent_until: Option<Pin<Box<Sleep>>>,
}

impl Budget {
    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()> {
        match &mut self.spent_until {
            Some(until) if until.deadline() > Instant::now() + BURST => {
                until.as_mut().poll(context)
            }
            _ => Poll::Ready(()),
        }
    }

    fn spend(&mut self, bytes: usize) {
        if self.rate > 0 {
            let now = Instant::now();
            let until = self
                .spent_until
                .get_or_insert_with(|| Box::pin(sleep_until(now)));
            let cost = Duration::from_secs_f64(bytes as f64 / self.rate as f64);
            let deadline = until.deadline().max(now) + cost;
            until.as_mut().reset(deadline);
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Paced<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.reading.poll_ready(context));
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.reading.spend(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Paced<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.writing.poll_ready(context));
        let written = ready!(Pin::new(&mut self.stream).poll_write(context, bytes))?;
        self.writing.spend(written);
        Poll::Ready(Ok(written))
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
    use tokio::io::{AsyncReadExt, copy, repeat, sink};

    use super::*;

    #[tokio::test]
    async fn each_direction_keeps_to_its_rate() {
        let source = || repeat(0).take(50_000);
        let began = Instant::now();
        copy(&mut Pace(100_000).apply(source()), &mut sink())
            .await
            .unwrap();
        let read = began.elapsed();
        copy(&mut source(), &mut Pace(100_000).apply(sink()))
            .await
            .unwrap();
        assert!(read.min(began.elapsed() - read) > Duration::from_millis(300));
    }
}
