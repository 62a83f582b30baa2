//! The resources and subresources that are not stored as they are exchanged.

mod components;
mod reviews;
mod subresources;

pub(crate) use components::components;
pub(crate) use reviews::{review, token};
pub(crate) use subresources::{bind, evict, scale};
