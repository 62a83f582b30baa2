//! A reply's body.

use std::io::{Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use futures_util::{FutureExt, Stream, StreamExt};
use http_body::{Frame, SizeHint};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use pintle_tasks::offload_if;
use pintle_value::Status;
use tokio::sync::oneshot;

use super::rope::Rope;

/// How much of a long reply is made at a time. A shorter one is sent whole, and is not worth compressing.
pub(super) const PIECE_BYTES: usize = 128 << 10;

/// A step of compression ends with this many pieces in, or this many bytes out. Its time goes by
/// the second, and either is a millisecond or two.
const PIECES_PER_STEP: usize = 4;
const ZIPPED_PER_STEP: usize = 48 << 10;

/// How long a reply keeps its thread before others have a turn. Giving way rouses the idle threads.
const TURN: Duration = Duration::from_millis(1);

type Error = Box<dyn std::error::Error + Send + Sync>;

/// Bytes at hand, or a stream of them.
#[derive(Default)]
pub struct Body {
    whole: Bytes,
    stream: Option<UnsyncBoxBody<Rope, Error>>,
    bytes_sent: usize,
    when_done: Vec<Box<dyn FnOnce(usize) + Send>>,
}

impl Body {
    /// A body whose pieces come when they come. An error breaks the connection, so that the client cannot take a part for the whole.
    pub(crate) fn from_stream(
        pieces: impl Stream<Item = Result<impl Into<Rope>, Status>> + Send + 'static,
    ) -> Body {
        let frames = pieces.map(|piece| {
            piece
                .map(|piece| Frame::data(piece.into()))
                .map_err(|status| {
                    tracing::error!("a reply broke off: {status}");
                    Error::from(status)
                })
        });
        Body::from_frames(StreamBody::new(frames).boxed_unsync())
    }

    fn from_frames(frames: UnsyncBoxBody<Rope, Error>) -> Body {
        let mut body = Body::default();
        body.stream = Some(frames);
        body
    }

    /// A body that is made as the client takes it. Other requests get a turn between its pieces, or
    /// if those are costly, go on meanwhile.
    pub(super) fn from_chunks(
        chunks: impl Iterator<Item = Result<Rope, Status>> + Send + 'static,
        is_costly: bool,
    ) -> Body {
        Body::from_stream(futures_util::stream::unfold(
            (chunks, Instant::now()),
            move |(mut chunks, mut since)| async move {
                if since.elapsed() >= TURN {
                    tokio::task::yield_now().await;
                    since = Instant::now();
                }
                let chunk = offload_if(is_costly, || chunks.next()).await.transpose()?;
                Some((chunk.flatten(), (chunks, since)))
            },
        ))
    }

    /// What a gzip holds, unpacked as the client takes it.
    pub(crate) fn unzipped(zipped: Bytes) -> Body {
        let mut decoder = GzDecoder::new(zipped.reader());
        Body::from_chunks(
            std::iter::from_fn(move || {
                let mut piece = Vec::with_capacity(PIECE_BYTES);
                match decoder
                    .by_ref()
                    .take(PIECE_BYTES as u64)
                    .read_to_end(&mut piece)
                {
                    Ok(0) => None,
                    read => Some(read.map(|_| piece.into()).map_err(Status::internal)),
                }
            }),
            false,
        )
    }

    /// The bytes, if the body is not a stream.
    pub fn whole(&self) -> Option<&Bytes> {
        self.stream.is_none().then_some(&self.whole)
    }

    /// Calls `done` with the number of bytes sent, once all have been or the client has gone.
    pub fn when_done(&mut self, done: impl FnOnce(usize) + Send + 'static) {
        self.when_done.push(Box::new(done));
    }

    /// Ends when [`Body::when_done`] would call, or after `limit`: an HTTP/2 client can stop reading
    /// one stream and keep its connection alive.
    pub fn done_within(&mut self, limit: Duration) -> impl Future<Output = ()> + use<> {
        let (done, ended) = oneshot::channel::<()>();
        self.when_done(move |_| drop(done));
        tokio::time::timeout(limit, ended).map(drop)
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
        Body::from_frames(Forwarded(stream).boxed_unsync())
    }
}

impl http_body::Body for Body {
    type Data = Rope;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Rope>, Error>>> {
        let frame = match &mut self.stream {
            Some(stream) => std::task::ready!(Pin::new(stream).poll_frame(context)),
            None => Some(std::mem::take(&mut self.whole))
                .filter(|whole| !whole.is_empty())
                .map(|whole| Ok(Frame::data(whole.into()))),
        };
        if let Some(Ok(frame)) = &frame {
            self.bytes_sent += frame.data_ref().map_or(0, Rope::remaining);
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

/// Another server's body. Unlike `map_frame`, it keeps the length, so that HTTP/1 replies state it.
struct Forwarded(pintle_net::Body);

impl http_body::Body for Forwarded {
    type Data = Rope;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Rope>, Error>>> {
        Pin::new(&mut self.0)
            .poll_frame(context)
            .map_ok(|frame| frame.map_data(Rope::from))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

/// The pieces, compressed at the quickest level.
pub(super) fn gzip(
    mut chunks: impl Iterator<Item = Result<Rope, Status>>,
) -> impl Iterator<Item = Result<Rope, Status>> {
    let mut encoder = Some(GzEncoder::new(Vec::new(), Compression::fast()));
    std::iter::from_fn(move || {
        let open = encoder.as_mut()?;
        for _ in 0..PIECES_PER_STEP {
            let written = match chunks.next() {
                Some(chunk) => chunk
                    .and_then(|chunk| open.write_all(&chunk.into_vec()).map_err(Status::internal)),
                None => {
                    return Some(
                        encoder
                            .take()?
                            .finish()
                            .map(Rope::from)
                            .map_err(Status::internal),
                    );
                }
            };
            if let Err(status) = written {
                return Some(Err(status));
            }
            if open.get_ref().len() >= ZIPPED_PER_STEP {
                break;
            }
        }
        Some(Ok(std::mem::take(open.get_mut()).into()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn is_done_when_dropped_or_late() {
        let mut body = Body::from(Bytes::from_static(b"unread"));
        body.done_within(Duration::ZERO).await;
        let mut done = std::pin::pin!(body.done_within(Duration::from_secs(3600)));
        assert_eq!(done.as_mut().now_or_never(), None);
        drop(body);
        assert_eq!(done.now_or_never(), Some(()));
    }

    #[tokio::test]
    async fn unzips_what_it_zipped() {
        let text: Vec<u8> = (0..3 * PIECE_BYTES).map(|at| (at % 251) as u8).collect();
        let pieces = text.chunks(100_000).map(|piece| Ok(piece.to_vec().into()));
        let zipped: Vec<u8> = gzip(pieces)
            .flat_map(|piece| piece.unwrap().into_vec())
            .collect();
        assert!(zipped.len() < text.len() / 10);
        let unzipped = Body::unzipped(zipped.into()).collect().await.unwrap();
        assert_eq!(unzipped.to_bytes(), text);
    }
}
