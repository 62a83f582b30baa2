//! Replies: choosing a format, and rendering objects, lists and errors in it.

mod body;
mod format;
mod lists;
mod pieces;
mod render;
mod rope;

pub(crate) use body::Body;
use bytes::Bytes;
pub(crate) use format::{Form, Format, Media, MediaRange};
use http::header::{
    ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, VARY, X_CONTENT_TYPE_OPTIONS,
};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
pub(crate) use lists::ListMeta;
use pintle_api::{Type, meta_v1};
use pintle_request::Query;
use pintle_schema::Schema;
use pintle_value::{Status, Value};
pub(crate) use render::{Item, Renderer};
use rope::Rope;

use crate::call::Call;

/// Replies below this size are not worth compressing, as upstream.
const GZIP_FROM_BYTES: usize = 128 << 10;

pub(crate) type Response = http::Response<Body>;

/// A reply with any body.
pub(crate) fn with_body(code: u16, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() =
        StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// Plain text.
pub(crate) fn text(code: u16, text: impl Into<Bytes>) -> Response {
    let mut response = with_body(code, "text/plain; charset=utf-8", text.into());
    response
        .headers_mut()
        .insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// The 404 for a path outside every API.
pub(crate) fn page_not_found() -> Response {
    text(404, "404 page not found\n")
}

/// Bytes, compressed if they are many and the client allows it.
pub(crate) fn bytes(
    call: &Call,
    code: u16,
    content_type: &'static str,
    bytes: impl Into<Bytes>,
) -> Response {
    let bytes = bytes.into();
    if bytes.len() < GZIP_FROM_BYTES {
        return with_body(code, content_type, bytes);
    }
    chunks(call, code, content_type, std::iter::once(Ok(bytes.into())))
}

/// A large body that is made piece by piece, as the client takes it.
fn chunks(
    call: &Call,
    code: u16,
    content_type: &'static str,
    chunks: impl Iterator<Item = Result<Rope, Status>> + Send + 'static,
) -> Response {
    let allows_gzip = call
        .header(ACCEPT_ENCODING)
        .split(',')
        .any(|encoding| encoding.trim() == "gzip");
    if !allows_gzip || !crate::builtin::compresses(&call.core.catalog) {
        return with_body(code, content_type, Body::from_chunks(chunks));
    }
    let mut response = with_body(code, content_type, Body::from_chunks(body::gzip(chunks)));
    response
        .headers_mut()
        .insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    response
        .headers_mut()
        .insert(VARY, HeaderValue::from_static("Accept-Encoding"));
    response
}

/// A built-in value that is no resource's object, such as a discovery document, in the media type that the client asks for.
pub(crate) fn document(
    call: &Call,
    code: u16,
    schema: &Schema,
    value: &Value,
) -> Result<Response, Status> {
    let format = Format::plain(&call.head, &call.info.query).ok_or_else(format::not_acceptable)?;
    Ok(bytes(
        call,
        code,
        format.media.content_type(),
        format.encode(schema, value),
    ))
}

/// A Status, which is JSON if the client asks for nothing that it can be.
pub(crate) fn status(head: &Parts, query: &Query, status: &Status) -> Response {
    status_object(head, query, status.code, &status.to_value())
}

/// [`status`] for a Status object whose own `code` may differ from the reply's.
pub(crate) fn status_object(head: &Parts, query: &Query, code: u16, status: &Value) -> Response {
    let format = Format::plain(head, query).unwrap_or_default();
    let mut response = with_body(
        code,
        format.media.content_type(),
        Bytes::from(format.encode(meta_v1::Status::SCHEMA, status)),
    );
    if let Some(seconds) = status["details"]["retryAfterSeconds"].as_i64() {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    response
}
