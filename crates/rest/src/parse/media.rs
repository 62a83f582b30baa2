//! The type of a request's body.

use http::header::CONTENT_TYPE;
use pintle_resource::{Media, PatchType};
use pintle_value::Status;

use crate::call::Call;
use crate::reply::MediaRange;

/// Without a type, a body is JSON.
pub(super) fn media_of(call: &Call, offered: &[Media]) -> Result<Media, Status> {
    let name = MediaRange::parse(call.header(CONTENT_TYPE)).name();
    let is_named =
        |media: &&Media| name.is_empty() || media.content_type().eq_ignore_ascii_case(name);
    let found = offered.iter().find(is_named).copied();
    found.ok_or_else(|| unsupported(name, offered.iter().map(|media| media.content_type())))
}

pub(super) fn patch_type_of(call: &Call, offered: &[PatchType]) -> Result<PatchType, Status> {
    let name = MediaRange::parse(call.header(CONTENT_TYPE)).name();
    let found = offered
        .iter()
        .find(|patch| patch.content_type() == name)
        .copied();
    found.ok_or_else(|| unsupported(name, offered.iter().map(|patch| patch.content_type())))
}

fn unsupported<'a>(found: &str, offered: impl Iterator<Item = &'a str>) -> Status {
    let offered = offered.collect::<Vec<_>>().join(", ");
    let message = format_args!(
        "the body of the request was in an unknown format ({found:?}) - accepted media types include: {offered}"
    );
    Status::new(415, "UnsupportedMediaType", message)
}
