//! The garbage collector. It deletes an object only after finding in the store that none of its owners is left.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use pintle_directory::Directory;
use pintle_pipeline::{FOREGROUND, ORPHAN, Writer};
use pintle_registry::Table;
use pintle_value::{Status, Str, Value, value};

use super::chore::{Chore, Id};
use super::graph::{Graph, Owner};
use super::metadata::{has_finalizer, is_terminating, metadata_of, waits_for, without};
use crate::queue::Queue;
use crate::runner::Wake;

/// What has become of an owner.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Exists,
    /// It is being deleted in the foreground, and waits for its dependents.
    Waits,
    Gone,
}

/// What an object's owners and finalizers call for.
enum Step {
    Nothing,
    /// It loses a finalizer, which has done its work.
    Release(&'static str),
    /// It loses its references to the owners with these uids.
    Disown(Vec<Str>),
    /// It stops blocking its owners. Its next examination deletes it.
    Unblock,
    /// With this propagation policy.
    Delete(&'static str),
}

pub(super) struct Collector {
    writer: Writer,
    directory: Arc<Directory>,
    /// With the generation of the listing whose tables it follows.
    graph: Mutex<(Graph, Option<u64>)>,
}

impl Collector {
    pub fn new(server: &Writer, directory: Arc<Directory>, queue: Queue<Chore>) -> Collector {
        Collector {
            writer: server.as_controller("generic-garbage-collector"),
            directory,
            graph: Mutex::new((Graph::new(queue), None)),
        }
    }

    pub fn observe(&self, wake: Wake<'_>) {
        match wake {
            Wake::All => drop(self.caught_up()),
            Wake::Table(table) => self.graph.lock().0.catch_up_with_kind_of(table),
        }
    }

    /// The graph, with every kind and every change that this server has seen.
    fn caught_up(&self) -> MutexGuard<'_, (Graph, Option<u64>)> {
        self.directory.catch_up();
        let mut locked = self.graph.lock();
        let (graph, followed) = &mut *locked;
        let generation = self.directory.listing().generation;
        if followed.replace(generation) != Some(generation) {
            graph.follow(self.writer.registry());
        }
        graph.catch_up();
        locked
    }

    fn find(&self, id: &Id) -> Option<(Table, Value)> {
        let graph = &self.graph.lock().0;
        graph.table(id).cloned().zip(graph.metadata(id))
    }

    /// Does whatever one object's owners and finalizers call for.
    pub async fn examine(&self, id: &Id) -> Result<(), Status> {
        let Some((table, metadata)) = self.find(id) else {
            return Ok(());
        };
        // Whatever was written before the object came to this state must be in the graph: an owner
        // may be let go only when all its dependents are known.
        if self.writer.registry().store().is_shared() {
            let tables = Vec::from_iter(self.graph.lock().0.tables().cloned());
            futures_util::future::try_join_all(tables.iter().map(Table::sync)).await?;
        }
        let step = self.next_step(&self.caught_up().0, &metadata)?;
        match step {
            Step::Nothing => Ok(()),
            Step::Release(finalizer) => {
                self.writer
                    .edit(&table, &metadata, "", without(finalizer))
                    .await
            }
            Step::Disown(uids) => self.disown(&table, &metadata, &uids).await,
            Step::Unblock => self.writer.edit(&table, &metadata, "", unblock).await,
            Step::Delete(policy) => {
                let unchanged = value!({"resourceVersion": &metadata["resourceVersion"]});
                let options = value!({"propagationPolicy": policy, "preconditions": unchanged});
                self.writer.delete(&table, &metadata, options).await
            }
        }
    }

    pub async fn orphan(&self, id: &Id, owner: &Str) -> Result<(), Status> {
        match self
            .find(id)
            .filter(|_| self.graph.lock().0.is_orphaning(owner))
        {
            Some((table, metadata)) => {
                self.disown(&table, &metadata, std::slice::from_ref(owner))
                    .await
            }
            None => Ok(()),
        }
    }

    async fn disown(&self, table: &Table, metadata: &Value, uids: &[Str]) -> Result<(), Status> {
        let remove = |object: &mut Value| {
            let references = object.metadata_mut().at("ownerReferences").items_mut();
            references.retain(|reference| !uids.iter().any(|uid| reference["uid"] == uid.as_str()));
            Ok(())
        };
        self.writer.edit(table, metadata, "", remove).await
    }

    fn next_step(&self, graph: &Graph, metadata: &Value) -> Result<Step, Status> {
        let dependents = || graph.dependents(metadata["uid"].text());
        let blocks = |reference: &Value| reference["blockOwnerDeletion"].is_true();
        if is_terminating(metadata) {
            return Ok(
                if has_finalizer(metadata, ORPHAN) && dependents().next().is_none() {
                    Step::Release(ORPHAN)
                } else if has_finalizer(metadata, FOREGROUND)
                    && !dependents().any(|(_, it)| blocks(it))
                {
                    // The others do not hold it up, and are collected once it is gone.
                    Step::Release(FOREGROUND)
                } else {
                    Step::Nothing
                },
            );
        }
        let references = metadata["ownerReferences"].items();
        let fate = |reference| self.fate(graph, reference, metadata["namespace"].text());
        let fates = references.iter().map(fate).collect::<Result<Vec<_>, _>>()?;
        let lost = references
            .iter()
            .zip(&fates)
            .filter(|(_, fate)| **fate != Fate::Exists);
        let lost: Vec<Str> = lost
            .map(|(reference, _)| reference["uid"].text().into())
            .collect();
        Ok(if lost.is_empty() {
            Step::Nothing
        } else if fates.contains(&Fate::Exists) {
            Step::Disown(lost)
        } else if !fates.contains(&Fate::Waits) || dependents().next().is_none() {
            let policies = [(ORPHAN, "Orphan"), (FOREGROUND, "Foreground")];
            let asked_for = policies
                .into_iter()
                .find(|(finalizer, _)| has_finalizer(metadata, finalizer));
            Step::Delete(asked_for.map_or("Background", |(_, policy)| policy))
        } else if references.iter().any(blocks)
            && dependents()
                .filter_map(|(id, _)| graph.metadata(&id))
                .any(|it| waits_for(&it, FOREGROUND))
        {
            // If a dependent waits too, the references may form a circle, in which everyone would wait for ever.
            Step::Unblock
        } else {
            Step::Delete("Foreground")
        })
    }

    /// An owner that cannot be read is an error, never an absence.
    fn fate(&self, graph: &Graph, reference: &Value, namespace: &str) -> Result<Fate, Status> {
        let listing = self.directory.listing();
        let served = listing.api_version(reference.api_version());
        // An extension server may have a kind that a CRD has, or had, in this server.
        if served.is_some_and(|served| served.remote.is_some()) {
            return Ok(Fate::Exists);
        }
        let named = served.and_then(|served| served.of_kind(reference.kind())?.table.as_ref());
        let table = match graph.owner(reference, namespace) {
            Owner::At(_, table) => named.unwrap_or(table),
            Owner::Gone => return Ok(Fate::Gone),
            Owner::Unknown => return Ok(Fate::Exists),
        };
        let namespace = if table.resource().is_namespaced {
            namespace
        } else {
            ""
        };
        let stored = table.stored(namespace, reference["name"].text());
        let owner = stored
            .map(|stored| metadata_of(table, &stored))
            .transpose()?;
        Ok(
            match owner.filter(|owner| owner["uid"] == reference["uid"]) {
                None => Fate::Gone,
                Some(owner) if waits_for(&owner, FOREGROUND) => Fate::Waits,
                Some(_) => Fate::Exists,
            },
        )
    }
}

fn unblock(object: &mut Value) -> Result<(), Status> {
    let references = object
        .metadata_mut()
        .at("ownerReferences")
        .items_mut()
        .iter_mut();
    references
        .filter(|reference| reference["blockOwnerDeletion"].is_true())
        .for_each(|reference| reference.set("blockOwnerDeletion", false));
    Ok(())
}
