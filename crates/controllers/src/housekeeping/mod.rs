//! The controllers without which a server on its own would fill with leftovers: the garbage
//! collector, namespace deletion, each namespace's default objects, and ClusterRole aggregation.
//!
//! They are one [`Controller`], so that a write wakes one task. Each writes under the identity that
//! it has in the controller manager.

mod chore;
mod collector;
mod emptying;
mod furniture;
mod graph;
mod metadata;
mod roles;
mod volumes;

use std::sync::Arc;

use chore::Chore;
use collector::Collector;
use emptying::Emptier;
use furniture::Furnisher;
use pintle_directory::Directory;
use pintle_pipeline::Writer;
use pintle_registry::{Registry, Table};
use pintle_value::Status;

use crate::queue::Queue;
use crate::runner::{Controller, Source, Wake, unless_gone};
use crate::setup::Setup;

/// `root_ca` is what pods are to trust, if that is known.
pub async fn install(
    setup: &mut Setup,
    directory: &Arc<Directory>,
    root_ca: Option<String>,
) -> Result<(), Status> {
    let (queue, writer) = (Queue::default(), setup.writer.clone());
    let furnisher = Arc::new(Furnisher::new(&writer, root_ca, queue.clone())?);
    furnisher.clone().install(setup).await?;
    directory.hook("", "namespaces", furnisher.clone());
    let (registry, first) = (setup.registry(), queue.clone());
    setup.before_ready(async move {
        if roles::outdated(&registry).is_ok_and(|roles| !roles.is_empty()) {
            first.add_and_wait(Chore::Roles).await;
        }
    });
    let housekeeper = Housekeeper {
        registry: setup.registry(),
        namespaces: setup.registry().table("", "namespaces")?,
        directory: directory.clone(),
        collector: Collector::new(&writer, directory.clone(), queue.clone()),
        emptier: Emptier::new(&writer),
        furnisher,
        writer,
    };
    setup.run(Arc::new(housekeeper), queue);
    Ok(())
}

struct Housekeeper {
    registry: Registry,
    namespaces: Table,
    directory: Arc<Directory>,
    collector: Collector,
    emptier: Emptier,
    furnisher: Arc<Furnisher>,
    writer: Writer,
}

impl Controller for Housekeeper {
    type Key = Chore;

    fn sources(&self) -> Vec<Source<Chore>> {
        let tables = self.registry.tables().into_iter().map(Source::Table);
        tables
            .chain([Source::Directory(self.directory.clone())])
            .collect()
    }

    fn observe(&self, wake: Wake<'_>, queue: &Queue<Chore>) {
        self.collector.observe(wake);
        self.emptier.observe(wake, queue);
    }

    async fn reconcile(&self, chore: &Chore, queue: &Queue<Chore>) -> Result<(), Status> {
        unless_gone(match chore {
            Chore::Collect(id) => self.collector.examine(id).await,
            Chore::Orphan(id, owner) => self.collector.orphan(id, owner).await,
            Chore::Namespace(name) => match self.namespaces.get("", name)? {
                Some(namespace) if namespace.is_terminating() => {
                    self.emptier.advance(&namespace, queue).await
                }
                Some(_) => self.furnisher.furnish(name).await,
                None => {
                    self.emptier.forget(name);
                    Ok(())
                }
            },
            Chore::Purge(content) => self.emptier.purge(content).await,
            Chore::Roles => roles::aggregate(&self.writer).await,
            Chore::Volume(namespace, name) => volumes::release(&self.writer, namespace, name).await,
        })
    }

    fn describe(&self, chore: &Chore) -> String {
        chore.to_string()
    }
}
