//! Reads a request's path, query, headers and body. Nothing after this looks at them again.

mod action;
mod delete_options;
mod list_options;
mod media;
mod route;
mod write_options;

pub(crate) use action::action;
pub(crate) use route::resolve;
