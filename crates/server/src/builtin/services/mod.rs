//! Services' cluster IPs and node ports, and the Service by which pods find the API server.
//!
//! An address or port is recorded in a [ledger](ledger) before the Service that has it is stored, and
//! released after the Service gives it up. Both steps are conditional writes, so several servers can
//! share a store. What a crash between the steps leaves behind, [`repair`] gives back.

mod allocator;
mod assign;
mod endpoints;
mod ledger;
mod options;
mod own_service;
mod pool;
mod repair;

use std::sync::Arc;

pub use options::ServiceOptions;
use pintle_value::Status;

use crate::setup::Setup;

pub(super) async fn install(setup: &mut Setup) -> Result<(), Status> {
    let core = setup.core.clone();
    let allocator = Arc::new(allocator::Allocator::new(&core)?);
    setup.hook(
        "",
        "services",
        Arc::new(assign::Assignment(allocator.clone())),
    );
    own_service::install(setup, &allocator).await?;
    endpoints::install(setup).await?;
    repair::install(setup, allocator);
    Ok(())
}
