//! Services' cluster IPs and node ports, and the Service by which pods find the API server.
//!
//! An address or port is recorded in a ledger before the Service that has it is stored, and
//! released after the Service gives it up. Both steps are conditional writes, so several servers can
//! share a store. What a crash between the steps leaves behind, repair gives back.

mod allocator;
mod assign;
mod endpoints;
mod ledger;
mod leftovers;
mod options;
mod own_service;
mod pool;
mod repair;

use std::net::SocketAddr;
use std::sync::Arc;

pub use options::ServiceOptions;
use pintle_directory::Directory;
use pintle_release::Features;
use pintle_value::Status;

use crate::setup::Setup;

/// `advertised` is where the cluster reaches this server.
pub async fn install(
    setup: &mut Setup,
    options: &ServiceOptions,
    features: &Features,
    directory: &Directory,
    advertised: SocketAddr,
) -> Result<(), Status> {
    let allocator = Arc::new(allocator::Allocator::new(options, features, &setup.writer)?);
    directory.hook(
        "",
        "services",
        Arc::new(assign::Assignment(allocator.clone())),
    );
    let leftovers = leftovers::Leftovers {
        writer: setup.writer.clone(),
        endpoints: directory.serving(&setup.registry().table("", "endpoints")?),
    };
    directory.hook("", "services", Arc::new(leftovers));
    own_service::install(setup, options, advertised.port()).await?;
    if options.endpoint_reconciler_type == options::Reconciler::Lease {
        endpoints::install(setup, advertised).await?;
    }
    repair::install(setup, allocator).await
}
