//! The request path and the built-in controllers.
//!
//! ```text
//! listener ▶ chain ▶ routes ▶ verbs ▶ pipeline ▶ store
//!                           ▶ the handlers that `security`, `builtin` and `extension` install
//! ```

mod bootstrap;
mod builtin;
mod call;
mod chain;
mod coalesce;
mod core;
mod discovery;
mod extension;
mod headers;
mod housekeeping;
mod listener;
mod observe;
mod options;
mod pipeline;
mod reply;
mod routes;
mod security;
mod setup;
mod shutdown;
mod stall;
mod start;
mod upkeep;
mod verbs;

pub use options::Options;
pub use pintle_auth::Generated;
pub use start::{Credentials, Server, StartError};
