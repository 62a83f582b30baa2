//! A reply's body.

use std::io::Write;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::{Stream, StreamExt};
use http_body::{Frame, SizeHint};
use http_body_util::{BodyExt, StreamBody};
use pintle_value::Status;

type Error = Box<dyn std::error::Error + Send + Sync>;

/// Bytes at hand, or a stream of them.
#[derive(Default)]
pub(crate) struct Body {
    whole: Bytes,
    stream: Option<pintle_net::Body>,
    bytes_sent: usize,
    when_done: Vec<Box<dyn FnOnce(usize) + Send>>,
}

impl Body {
    /// A body whose pieces come when they come. An error breaks the connection, so that the client cannot take a part for the whole.
    pub fn from_stream(pieces: impl Stream<Item = Result<Bytes, Status>> + Send + 'static) -> Body {
        let frames = pieces.map(|piece| {
            piece.map(Frame::data).map_err(|status| {
                tracing::error!("a reply broke off: {status}");
                Error::from(status)
            })
        });
        StreamBody::new(frames).boxed_unsync().into()
    }

    pub(super) fn from_chunks(
        chunks: impl Iterator<Item = Result<Bytes, Status>> + Send + 'static,
    ) -> Body {
        // Each piece takes a while to make, so other requests get a turn in between.
        Body::from_stream(futures_util::stream::iter(chunks).then(|chunk| async {
            tokio::task::yield_now().await;
            chunk
        }))
    }

    /// The bytes, if the body is not a stream.
    pub fn whole(&self) -> Option<&Bytes> {
        self.stream.is_none().then_some(&self.whole)
    }

    /// Calls `done` with the number of bytes sent, once all have been or the client has gone.
    pub fn when_done(&mut self, done: impl FnOnce(usize) + Send + 'static) {
        self.when_done.push(Box::new(done));
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        self.when_done
            .drain(..)
            .for_each(|done| done(self.bytes_sent));
    }
}

impl From<Bytes> for Body {
    fn from(whole: Bytes) -> Body {
        Body {
            whole,
            stream: None,
            bytes_sent: 0,
            when_done: Vec::new(),
        }
    }
}

impl From<pintle_net::Body> for Body {
    fn from(stream: pintle_net::Body) -> Body {
        Body {
            whole: Bytes::new(),
            stream: Some(stream),
            bytes_sent: 0,
            when_done: Vec::new(),
        }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let frame = match &mut self.stream {
            Some(stream) => std::task::ready!(Pin::new(stream).poll_frame(context)),
            None => Some(std::mem::take(&mut self.whole))
                .filter(|whole| !whole.is_empty())
                .map(|whole| Ok(Frame::data(whole))),
        };
        if let Some(Ok(frame)) = &frame {
            self.bytes_sent += frame.data_ref().map_or(0, Bytes::len);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.stream
            .as_ref()
            .map_or(self.whole.is_empty(), http_body::Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.stream.as_ref().map_or(
            SizeHint::with_exact(self.whole.len() as u64),
            http_body::Body::size_hint,
        )
    }
}

/// The pieces, compressed at the quickest level.
pub(super) fn gzip(
    mut chunks: impl Iterator<Item = Result<Bytes, Status>>,
) -> impl Iterator<Item = Result<Bytes, Status>> {
    let mut encoder = Some(GzEncoder::new(Vec::new(), Compression::fast()));
    std::iter::from_fn(move || {
        let open = encoder.as_mut()?;
        let compressed = match chunks.next() {
            Some(Ok(chunk)) => open
                .write_all(&chunk)
                .map(|()| std::mem::take(open.get_mut())),
            Some(Err(status)) => return Some(Err(status)),
            None => encoder.take()?.finish(),
        };
        Some(compressed.map(Bytes::from).map_err(Status::internal))
    })
}
