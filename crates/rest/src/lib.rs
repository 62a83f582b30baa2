//! The resource API over HTTP. A request that has been authorized moves one way:
//!
//! ```text
//! api ▶ parse ▶ verbs or answers ▶ pipeline or store ▶ reply
//! ```

mod answers;
mod api;
mod call;
mod discovery;
mod parse;
mod relay;
pub mod reply;
mod request;
mod verbs;

pub use api::{Api, ApiParts};
pub use call::{Call, LongQuery};
pub use discovery::Documents;
pub use verbs::{InitialEvents, Watches};
