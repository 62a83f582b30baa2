//! The server's side of gRPC.

use bytes::{Buf, Bytes, BytesMut};
use futures_util::{Stream, StreamExt, stream};
use http::HeaderMap;
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming};
use prost::Message;

use crate::messages::{Answer, Question, answer, streamed};

/// The messages of a call.
pub struct Requests {
    body: Incoming,
    buffer: BytesMut,
}

impl From<Question> for Requests {
    fn from(question: Question) -> Self {
        Self {
            body: question.into_body(),
            buffer: BytesMut::new(),
        }
    }
}

impl Requests {
    /// The next one, until the client stops.
    pub async fn next<M: Message + Default>(&mut self) -> Option<M> {
        loop {
            if let Some((&[_, length @ ..], rest)) = self.buffer.split_first_chunk::<5>()
                && let Some(message) = rest.get(..u32::from_be_bytes(length) as usize)
            {
                let (used, message) = (5 + message.len(), M::decode(message).unwrap());
                self.buffer.advance(used);
                return Some(message);
            }
            let frame = self.body.frame().await?.ok()?;
            self.buffer.extend_from_slice(&frame.into_data().ok()?);
        }
    }
}

/// One message, and success.
pub fn reply(message: impl Message + 'static) -> Answer {
    replies(stream::iter([message]))
}

/// Messages as they come, and success.
pub fn replies(messages: impl Stream<Item = impl Message> + Send + 'static) -> Answer {
    let frames = messages.map(|message| {
        let length = (message.encoded_len() as u32).to_be_bytes();
        Frame::data(Bytes::from(
            [&[0], &length[..], &message.encode_to_vec()].concat(),
        ))
    });
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", 0.into());
    streamed(frames.chain(stream::iter([Frame::trailers(trailers)])))
}

/// A failure.
pub fn failure(code: u8, message: &str) -> Answer {
    answer(
        200,
        &[
            ("grpc-status", &code.to_string()),
            ("grpc-message", message),
        ],
        "",
    )
}
