//! A cluster without machines: nodes, their kubelets, a scheduler and the workload controllers.
//!
//! They are clients of the one write path, under the identities that the real ones have. They share
//! one index of the cluster, which catches up before each is run: a controller sees its own writes,
//! and has no cache to wait for. Nothing polls.

mod budgets;
mod cluster;
mod duties;
mod network;
mod nodes;
mod placement;
mod quotas;
mod scheduling;
mod tokens;
mod volumes;
mod workloads;

use std::sync::Arc;

use pintle_auth::Auth;
use pintle_controllers::{Queue, Setup};
use pintle_directory::Directory;
use pintle_flags::flags;
use pintle_kinds::Catalog;
use pintle_value::Status;

use crate::cluster::{Cluster, Kind};

flags! {
    /// The simulated cluster.
    pub struct SimulationOptions in "Testing" {
        /// Simulate this many nodes, at most 3000, with a scheduler and the workload controllers. No container runs.
        /// It implies --housekeeping, and is refused on etcd. Without it, PINTLE_SIMULATE.
        simulate: Option<u32> = "",
    }
}

impl SimulationOptions {
    /// How many nodes are simulated; 0 means that nothing is.
    pub fn nodes(&self) -> u32 {
        self.simulate.unwrap_or(0)
    }
}

/// What the simulation needs of its server.
pub struct Surroundings {
    /// The release's kinds.
    pub catalog: Arc<Catalog>,
    /// What is served.
    pub directory: Arc<Directory>,
    /// Signs the tokens of Secrets.
    pub auth: Arc<Auth>,
    /// What pods are to trust, if that is known.
    pub root_ca: Option<String>,
    /// What the kubelets say that they are.
    pub version: String,
}

/// Makes `nodes` nodes and a default StorageClass, and runs the controllers.
pub async fn install(
    setup: &mut Setup,
    nodes: u32,
    surroundings: Surroundings,
) -> Result<(), Status> {
    let Surroundings {
        catalog,
        directory,
        auth,
        root_ca,
        version,
    } = surroundings;
    let queue = Queue::default();
    let cluster = Cluster::new(
        setup.writer.clone(),
        catalog,
        directory.clone(),
        queue.clone(),
        version,
    )?;
    nodes::register(setup, &cluster, nodes).await?;
    let classes = cluster.table(Kind::StorageClass);
    if classes.snapshot().is_empty() {
        setup
            .provide(setup.writer.clone(), classes, volumes::default_class())
            .await?;
    }
    let signer = tokens::Signer { auth, root_ca };
    setup.run(Arc::new(duties::Duties { cluster, signer }), queue);
    let quotas = quotas::Quotas::new(&setup.writer, directory)?;
    setup.run(Arc::new(quotas), Queue::default());
    Ok(())
}
