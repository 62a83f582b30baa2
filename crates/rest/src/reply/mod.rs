//! Replies: choosing a format, and rendering objects, lists and errors in it.

mod body;
mod format;
mod lists;
mod pieces;
mod reads;
mod render;
mod responses;
mod rope;
mod splice;

pub use body::Body;
pub use format::MediaRange;
pub(crate) use format::{Form, Format, Offer};
pub(crate) use render::{ListMeta, Renderer, Workspace};
pub use responses::{
    Response, bytes, no_such_method, no_such_resource, page_not_found, status, text, with_body,
};
pub(crate) use responses::{document, missing, status_object};
pub use rope::Rope;
