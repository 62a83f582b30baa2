//! Another server, to which a whole group-version is delegated.

use http::Request;
use pintle_net::{Body, CallError, Reply};
use pintle_proxy::Relayed;
use pintle_request::{BoxFuture, User};
use pintle_value::{Status, Value};

/// What an extension server said it serves when it last answered.
#[derive(Clone, Default, PartialEq)]
pub struct Published {
    /// As aggregated discovery lists them.
    pub resources: Value,
    /// Whether it answered the last time that it was asked.
    pub is_current: bool,
    /// Where it has its OpenAPI v3 document.
    pub openapi_url: Option<String>,
}

/// An extension server.
pub trait Remote: Send + Sync {
    /// Whether its APIService says that it is available.
    fn is_available(&self) -> bool;

    /// What it serves, from what is known already.
    fn published(&self) -> Published;

    /// Passes on an authorized request for anything under the group-version.
    fn forward<'a>(
        &'a self,
        user: &'a User,
        request: Request<Body>,
    ) -> BoxFuture<'a, Result<Relayed, Status>>;

    /// Fetches one of its JSON documents as this server.
    fn get<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Reply, CallError>>;
}
