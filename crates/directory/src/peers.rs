//! What the other servers on the same etcd serve, which may be of other releases.

use std::sync::Arc;

use http::{HeaderName, Request};
use pintle_net::Body;
use pintle_proxy::Relayed;
use pintle_request::{BoxFuture, User};
use pintle_value::{Status, Value};

/// Marks a request that a peer has passed on, and that must not be passed on again.
pub const PEER_PROXIED: HeaderName = HeaderName::from_static("x-kubernetes-peer-proxied");

/// The way to a peer.
pub trait PeerLink: Send + Sync {
    /// Whether it still says where it is.
    fn is_present(&self) -> bool;

    /// Passes on an authorized request.
    fn forward<'a>(
        &'a self,
        user: &'a User,
        request: Request<Body>,
    ) -> BoxFuture<'a, Result<Relayed, Status>>;
}

/// Another server.
#[derive(Clone)]
pub struct PeerServer {
    /// Its built-in groups, as aggregated discovery lists them.
    pub groups: Value,
    /// The way to it.
    pub link: Arc<dyn PeerLink>,
}

impl PeerServer {
    /// Whether it has this resource.
    pub fn serves(&self, group: &str, version: &str, plural: &str) -> bool {
        let groups = self.groups.items().iter().filter(|own| own.name() == group);
        groups
            .flat_map(|own| own["versions"].items())
            .filter(|own| own["version"] == version)
            .flat_map(|own| own["resources"].items())
            .any(|own| own["resource"] == plural)
    }
}
