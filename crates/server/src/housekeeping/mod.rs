//! The controllers without which a server on its own would fill with leftovers: the garbage
//! collector, namespace deletion, each namespace's default objects, and ClusterRole aggregation.
//!
//! One task does it all. It sleeps until a table changes, and reads the changes from history.

mod collector;
mod graph;
mod namespaces;
mod roles;
mod volumes;

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use graph::{Chore, Chores, Graph};
use pintle_registry::Table;
use pintle_value::{Status, Value, value};
use tokio::time::Instant;

use crate::core::Core;
use crate::pipeline::{Change, Operation};
use crate::setup::Setup;

/// How many chores are under way at once, so that their writes share syncs.
const CONCURRENCY: usize = 32;
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// `root_ca` is what pods are to trust, if that is known.
pub(crate) fn install(setup: &mut Setup, root_ca: Option<String>) {
    let core = setup.core.clone();
    let furnisher = Arc::new(namespaces::Furnisher::new(root_ca));
    setup.hook("", "namespaces", furnisher.clone());
    let keeper = Arc::new(Keeper { core, furnisher });
    let at_start = keeper.clone();
    setup.before_ready(async move {
        // What fails here, as on a full disk, is a chore like any other afterwards.
        let _ = tokio::join!(
            at_start.furnisher.furnish_all(&at_start.core),
            roles::aggregate(&at_start.core)
        );
        Ok(())
    });
    setup.run(async move { keeper.run().await });
}

struct Keeper {
    core: Arc<Core>,
    furnisher: Arc<namespaces::Furnisher>,
}

impl Keeper {
    async fn run(&self) {
        let mut graph = Graph::default();
        let mut changes = FuturesUnordered::new();
        let mut generation = 0;
        let mut failed = Chores::default();
        let mut retry_at = Instant::now();
        let mut pause = FIRST_RETRY;
        let next_change = |table: Table, seen: u64| async move {
            (table.collection().changed(seen).await, table)
        };
        loop {
            tokio::select! {
                latest = self.core.routes.changed(generation) => {
                    generation = latest;
                    graph.follow(&self.core);
                    changes = graph
                        .tables()
                        .map(|table| next_change(table.clone(), table.collection().version()))
                        .collect();
                    graph.catch_up();
                }
                Some((seen, table)) = changes.next() => {
                    graph.catch_up_with_kind_of(&table);
                    changes.push(next_change(table, seen));
                }
                () = tokio::time::sleep_until(retry_at), if !failed.is_empty() => {
                    graph.chores.append(&mut failed);
                }
            }
            let had_failures = !failed.is_empty();
            while !graph.chores.is_empty() {
                failed.append(&mut self.round(&mut graph).await);
            }
            if failed.is_empty() {
                pause = FIRST_RETRY;
            } else if !had_failures {
                (retry_at, pause) = (Instant::now() + pause, LONGEST_RETRY.min(pause * 2));
            }
        }
    }

    /// Does the chores that are due, and returns those that failed.
    async fn round(&self, graph: &mut Graph) -> Chores {
        let due = std::mem::take(&mut graph.chores);
        // Whatever was written before the changes that caused these chores must be in the graph: an
        // owner may be let go only when all its dependents are known.
        let subjects: Vec<_> = due
            .into_iter()
            .map(|chore| (graph.subject(&chore), chore))
            .collect();
        let synced = futures_util::future::try_join_all(graph.tables().map(Table::sync))
            .await
            .map(drop);
        // That goes for kinds too: one that was defined meanwhile may have owners or dependents.
        self.core.catch_up_routes();
        graph.follow(&self.core);
        graph.catch_up();
        let graph = &*graph;
        let synced = &synced;
        let attempts = futures_util::stream::iter(subjects).map(|(subject, chore)| async move {
            let outcome = match synced {
                Ok(()) => self.perform(graph, &chore, subject).await,
                Err(status) => Err(status.clone()),
            };
            let status = outcome.err().filter(|status| !status.is_not_found())?;
            if !status.is_conflict() {
                tracing::warn!("housekeeping will try again with {chore}: {status}");
            }
            Some(chore)
        });
        let failed = attempts
            .buffer_unordered(CONCURRENCY)
            .filter_map(std::future::ready)
            .collect()
            .await;
        tokio::task::yield_now().await;
        failed
    }

    async fn perform(
        &self,
        graph: &Graph,
        chore: &Chore,
        subject: Option<Value>,
    ) -> Result<(), Status> {
        match (chore, subject) {
            (Chore::Collect(id), Some(metadata)) => {
                collector::examine(&self.core, graph, id, &metadata).await
            }
            (Chore::Collect(_), None) => Ok(()),
            (Chore::Namespace(name), _) => {
                namespaces::tend(&self.core, &self.furnisher, name).await
            }
            (Chore::Roles, _) => roles::aggregate(&self.core).await,
            (Chore::Volumes(namespace), _) => volumes::release(&self.core, namespace).await,
        }
    }
}

/// Edits an object as a client would, with admission, unless another has taken its name.
async fn edit(
    core: &Arc<Core>,
    table: &Table,
    metadata: &Value,
    subresource: &str,
    change: impl Fn(&mut Value) + Sync,
) -> Result<(), Status> {
    let served = core.serving(table);
    let name = metadata["name"].text();
    let guarded = |object: &mut Value| {
        if object.uid() != metadata["uid"].text() {
            return Err(Status::not_found(served.resource.group_resource(), name));
        }
        change(object);
        Ok(())
    };
    let operation = Operation {
        subresource,
        ..Operation::internal(core, &served, metadata["namespace"].text())
    };
    operation
        .update(name, &Change::Edit(&guarded))
        .await
        .map(drop)
}

async fn remove_finalizer(
    core: &Arc<Core>,
    table: &Table,
    metadata: &Value,
    finalizer: &str,
) -> Result<(), Status> {
    edit(core, table, metadata, "", |object| {
        object
            .metadata_mut()
            .at("finalizers")
            .items_mut()
            .retain(|own| own != finalizer)
    })
    .await
}

/// Deletes an object as a client would, if it is still as `metadata` shows it.
async fn delete(
    core: &Arc<Core>,
    table: &Table,
    metadata: &Value,
    policy: &str,
) -> Result<(), Status> {
    let preconditions =
        value!({"uid": &metadata["uid"], "resourceVersion": &metadata["resourceVersion"]});
    let options = value!({
        "apiVersion": "meta.k8s.io/v1",
        "kind": "DeleteOptions",
        "propagationPolicy": policy,
        "preconditions": preconditions,
    });
    Operation::internal(core, &core.serving(table), metadata["namespace"].text())
        .delete(metadata["name"].text(), &options)
        .await
        .map(drop)
}

fn has_finalizer(metadata: &Value, finalizer: &str) -> bool {
    metadata["finalizers"].texts().any(|own| own == finalizer)
}

fn is_terminating(metadata: &Value) -> bool {
    !metadata["deletionTimestamp"].is_null()
}

/// A stored object's metadata, with its resourceVersion.
fn metadata_of(table: &Table, object: &pintle_registry::Object) -> Result<Value, Status> {
    let mut metadata = table.decode_field(object, &["metadata"])?;
    metadata.set(
        "resourceVersion",
        pintle_value::format_str!("{}", object.revision()),
    );
    Ok(metadata)
}
