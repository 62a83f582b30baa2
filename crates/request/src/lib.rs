//! Who asks for what: users, request attributes and per-request notes.

mod access;
mod info;
mod notes;
mod query;
mod route;
mod user;

use std::pin::Pin;

pub use access::{Access, Authorizer, Decision};
pub use info::RequestInfo;
pub use notes::{Notes, Origin};
pub use query::Query;
pub use route::{RouteShape, Verb};
pub use user::User;

/// What an asynchronous trait method returns, so that the trait can be used as an object.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
