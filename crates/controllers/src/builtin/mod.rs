//! The objects that every cluster has: namespaces, priority classes, roles, flow control, and what
//! a server publishes about itself.

mod flow_control;
mod identity_lease;
mod objects;
mod published;

use std::net::SocketAddr;
use std::sync::Arc;

use pintle_auth::Auth;
use pintle_kinds::Catalog;
use pintle_release::Gate;
use pintle_value::Status;

pub(crate) use identity_lease::server_id;
pub(crate) use objects::SYSTEM_NAMESPACES;
pub use objects::bind_kubelet_client;

use crate::setup::Setup;

/// Keeps them all. `for_peers` is where other servers reach this one, if they do.
pub async fn install(
    setup: &mut Setup,
    catalog: &Catalog,
    auth: &Arc<Auth>,
    for_peers: Option<SocketAddr>,
) -> Result<(), Status> {
    objects::install(setup).await?;
    if auth.authorization.uses_rbac() {
        objects::install_roles(setup, catalog).await?;
    }
    flow_control::install(setup, catalog).await?;
    published::install(setup, auth.clone()).await?;
    if catalog.features().has(Gate::APIServerIdentity) {
        identity_lease::install(setup, for_peers).await?;
    }
    Ok(())
}
