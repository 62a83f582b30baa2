//! Whole replies: bytes, text, documents and errors.

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, VARY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use pintle_api::{Type, meta_v1};
use pintle_kinds::Catalog;
use pintle_schema::Schema;
use pintle_value::{Status, Value};

use super::body::{self, Body, PIECE_BYTES};
use super::format::{Format, not_acceptable};
use super::rope::Rope;
use crate::call::Call;

/// A reply.
pub type Response = http::Response<Body>;

/// A reply with any body.
pub fn with_body(code: u16, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() =
        StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// Plain text.
pub fn text(code: u16, text: impl Into<Bytes>) -> Response {
    let mut response = with_body(code, "text/plain; charset=utf-8", text.into());
    response
        .headers_mut()
        .insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// The 404 for a path outside every API.
pub fn page_not_found() -> Response {
    text(404, "404 page not found\n")
}

/// The 404 for a path that looks like a resource's.
pub fn no_such_resource() -> Status {
    let mut status = Status::new(
        404,
        "NotFound",
        "the server could not find the requested resource",
    );
    status.details_mut();
    status
}

/// The 405 for a resource that exists.
pub fn no_such_method() -> Status {
    let message = "the server does not allow this method on the requested resource";
    let mut status = Status::new(405, "MethodNotAllowed", message);
    status.details_mut();
    status
}

/// A 200 with these bytes, compressed if they are many and the client allows it.
pub fn bytes(call: &Call, content_type: &'static str, bytes: impl Into<Bytes>) -> Response {
    whole(Format::of_bytes(call), 200, content_type, bytes.into())
}

pub(super) fn whole(
    format: Format,
    code: u16,
    content_type: &'static str,
    bytes: Bytes,
) -> Response {
    if bytes.len() < PIECE_BYTES {
        return with_body(code, content_type, bytes);
    }
    let length = if format.compresses {
        PIECE_BYTES
    } else {
        bytes.len()
    };
    let starts = (0..bytes.len()).step_by(length);
    let pieces =
        starts.map(move |start| Ok(bytes.slice(start..bytes.len().min(start + length)).into()));
    chunks(format, code, content_type, pieces, false)
}

/// A large body that is made piece by piece, as the client takes it.
pub(super) fn chunks(
    format: Format,
    code: u16,
    content_type: &'static str,
    chunks: impl Iterator<Item = Result<Rope, Status>> + Send + 'static,
    is_costly: bool,
) -> Response {
    if !format.compresses {
        return with_body(code, content_type, Body::from_chunks(chunks, is_costly));
    }
    let zipped = Body::from_chunks(body::gzip(chunks), is_costly);
    let mut response = with_body(code, content_type, zipped);
    let headers = response.headers_mut();
    headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    headers.insert(VARY, HeaderValue::from_static("Accept-Encoding"));
    response
}

/// A built-in value that is no resource's object, such as a discovery document, in the media type that the client asks for.
pub(crate) fn document(call: &Call, schema: &Schema, value: &Value) -> Result<Response, Status> {
    let format = Format::plain(call).ok_or_else(not_acceptable)?;
    let encoded = format.encode(schema, value).into();
    Ok(whole(format, 200, format.media.content_type(), encoded))
}

/// A Status, which is JSON if the client asks for nothing that it can be.
pub fn status(call: &Call, status: &Status) -> Response {
    if status.code == 500 {
        call.notes.explain(&status.message);
    }
    status_object(Format::plain(call).unwrap_or_default(), status.code, status)
}

/// A Status whose own `code` may differ from the reply's.
pub(crate) fn status_object(format: Format, code: u16, status: &Status) -> Response {
    let status = status.to_value();
    let encoded = Bytes::from(format.encode(meta_v1::Status::SCHEMA, &status));
    let mut response = with_body(code, format.media.content_type(), encoded);
    if let Some(seconds) = status["details"]["retryAfterSeconds"].as_i64() {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    response
}

/// The 404 for what a group does not have.
pub(crate) fn missing(catalog: &Catalog, group: &str) -> Result<Response, Status> {
    if catalog
        .group_versions()
        .iter()
        .any(|known| known.group == group)
    {
        Err(no_such_resource())
    } else {
        Ok(page_not_found())
    }
}
