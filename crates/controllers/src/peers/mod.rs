//! The other servers on the same etcd. While a cluster is upgraded they serve different resources,
//! and a 404 from the wrong one would tell the garbage collector that an owner is gone.

mod presence;
mod survey;

use std::net::SocketAddr;
use std::sync::Arc;

use pintle_directory::Directory;
use pintle_proxy::Extension;
use pintle_value::Status;

use self::presence::Presence;
use crate::setup::Setup;

/// Tells peers that this server is at `address`. With a `client`, also learns what they serve.
pub fn install(
    setup: &mut Setup,
    directory: &Arc<Directory>,
    address: SocketAddr,
    client: Option<Extension>,
) -> Result<(), Status> {
    if !setup.registry().store().is_shared() {
        return Ok(());
    }
    let presence = Presence::install(setup, address);
    client.map_or(Ok(()), |client| {
        survey::install(setup, directory.clone(), presence, client)
    })
}
