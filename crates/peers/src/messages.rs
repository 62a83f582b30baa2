//! Requests and replies.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use pintle_value::{Value, json};

/// A request. Its `x-peer-connection` header is the number of its connection, from 1, and
/// `x-peer-client` the common name of the client's certificate, if it showed one.
pub type Question = Request<Incoming>;
/// A reply.
pub type Answer = Response<UnsyncBoxBody<Bytes, Infallible>>;

/// A reply with a status, headers and a body.
pub fn answer(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Answer {
    let start = Response::builder().status(status);
    let head = headers
        .iter()
        .fold(start, |head, (name, text)| head.header(*name, *text));
    head.body(Full::new(body.into()).boxed_unsync()).unwrap()
}

/// A 200 with JSON.
pub fn answer_json(body: &Value) -> Answer {
    answer(
        200,
        &[("content-type", "application/json")],
        json::to_vec(body),
    )
}

/// A 200 whose body is sent as it comes.
pub fn streamed(frames: impl Stream<Item = Frame<Bytes>> + Send + 'static) -> Answer {
    Response::new(StreamBody::new(frames.map(Ok)).boxed_unsync())
}

/// The body of a request.
pub async fn read_json(question: Question) -> Value {
    json::parse(&question.into_body().collect().await.unwrap().to_bytes()).unwrap()
}
