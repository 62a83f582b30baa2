//! The bodies of outgoing requests and of their replies.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Collected, Full, Limited};
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use parking_lot::Mutex;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A body that is sent or received as a stream.
pub type Body = UnsyncBoxBody<Bytes, BoxError>;

/// A body that is already in memory.
pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into())
        .map_err(|never| match never {})
        .boxed_unsync()
}

/// Boxed, since the compiler cannot prove of the plain future that it may be sent between threads.
pub(super) fn read_whole(body: Body, limit: usize) -> BoxFuture<'static, Result<Bytes, BoxError>> {
    Limited::new(body, limit)
        .collect()
        .map_ok(Collected::to_bytes)
        .boxed()
}

/// A request's body, kept for another try for as long as that is possible.
pub(super) enum Source {
    Bytes(Bytes),
    /// It leaves the slot when a connection first reads from it.
    Stream(Arc<Mutex<Option<Body>>>),
}

impl Source {
    pub fn of(body: Body) -> Self {
        if body.is_end_stream() {
            Self::Bytes(Bytes::new())
        } else {
            Self::Stream(Arc::new(Mutex::new(Some(body))))
        }
    }

    /// The body for the next try; `None` if an earlier one has used some of it.
    pub fn lend(&mut self) -> Option<Body> {
        match self {
            Self::Bytes(bytes) => Some(full(bytes.clone())),
            Self::Stream(slot) => {
                // A new slot, since the last connection may yet reach into the old one.
                let body = slot.lock().take()?;
                let size = body.size_hint();
                *slot = Arc::new(Mutex::new(Some(body)));
                let (slot, taken) = (slot.clone(), None);
                Some(Lent { slot, taken, size }.boxed_unsync())
            }
        }
    }
}

struct Lent {
    slot: Arc<Mutex<Option<Body>>>,
    taken: Option<Body>,
    size: SizeHint,
}

impl HttpBody for Lent {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { slot, taken, .. } = &mut *self;
        if taken.is_none() {
            *taken = slot.lock().take();
        }
        match taken {
            Some(body) => Pin::new(body).poll_frame(context),
            None => Poll::Ready(Some(Err("the request went to another connection".into()))),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.taken.as_ref().is_some_and(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.taken.as_ref().map_or(self.size, Body::size_hint)
    }
}
