//! Deletes the objects of a CRD that is being deleted, and then lets the CRD go.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use parking_lot::Mutex;
use pintle_crd::{CLEANUP_FINALIZER, set_condition};
use pintle_directory::{Directory, Served};
use pintle_pipeline::Writer;
use pintle_registry::{Object, Revision, Table};
use pintle_value::{Status, Str, Value};

use super::in_force::InForce;
use crate::queue::Queue;
use crate::runner::{Controller, Source, Wake, unless_gone};

/// Deletes that are under way together share a sync.
const DELETES_AT_ONCE: usize = 64;

/// A key is a CRD's name.
pub(super) struct Cleanup {
    in_force: Arc<InForce>,
    directory: Arc<Directory>,
    writer: Writer,
    /// For each CRD that waits for its objects: their table, and up to which revision they have been deleted.
    waiting: Mutex<HashMap<Str, (Table, Revision)>>,
}

impl Cleanup {
    pub fn new(in_force: Arc<InForce>, directory: Arc<Directory>, writer: Writer) -> Cleanup {
        Cleanup {
            in_force,
            directory,
            writer,
            waiting: Mutex::default(),
        }
    }

    async fn report(
        &self,
        crd: &Value,
        edit: impl Fn(&mut Value) + Send + Sync,
    ) -> Result<(), Status> {
        let edit = |crd: &mut Value| {
            edit(crd);
            Ok(())
        };
        unless_gone(
            self.writer
                .edit(&self.in_force.table, crd.metadata(), "status", edit)
                .await,
        )
    }

    /// Whether none is left. Those with finalizers stay for as long as those do.
    async fn delete_objects(&self, crd: &Value, served: Arc<Served>) -> Result<bool, Status> {
        let (name, table) = (Str::from(crd.name()), served.table()?);
        let asked_until = self
            .waiting
            .lock()
            .get(&name)
            .map(|(_, revision)| *revision);
        if asked_until.is_none() {
            let (reason, message) = (
                "InstanceDeletionInProgress",
                "its objects are being deleted",
            );
            self.report(crd, |crd| {
                set_condition(crd.at("status"), "Terminating", true, reason, message)
            })
            .await?;
            self.waiting.lock().insert(name.clone(), (table.clone(), 0));
            // The loop takes its sources anew, and so follows this table too.
            self.directory.change(|_| {});
        }
        table.sync().await?;
        let snapshot = table.snapshot();
        let unasked = snapshot
            .iter()
            .filter(|object| Some(object.revision()) > asked_until);
        let delete = async |object: Arc<Object>| {
            unless_gone(
                self.writer
                    .purge(&served, object.namespace(), object.name())
                    .await,
            )
        };
        let deletes = futures_util::stream::iter(Vec::from_iter(unasked.cloned())).map(delete);
        let outcomes: Vec<_> = deletes.buffer_unordered(DELETES_AT_ONCE).collect().await;
        outcomes.into_iter().collect::<Result<(), Status>>()?;
        self.waiting
            .lock()
            .insert(name, (table.clone(), snapshot.revision()));
        Ok(table.snapshot().is_empty())
    }
}

impl Controller for Cleanup {
    type Key = Str;

    fn sources(&self) -> Vec<Source<Str>> {
        let waiting = self.waiting.lock();
        let tables = waiting
            .values()
            .map(|(table, _)| Source::Table(table.clone()));
        tables
            .chain([Source::Directory(self.directory.clone())])
            .collect()
    }

    fn observe(&self, _: Wake<'_>, queue: &Queue<Str>) {
        self.waiting
            .lock()
            .keys()
            .for_each(|name| queue.add(name.clone()));
    }

    async fn reconcile(&self, name: &Str, _: &Queue<Str>) -> Result<(), Status> {
        let is_waiting = |crd: &Value| {
            crd.is_terminating() && crd.finalizers().any(|it| it == CLEANUP_FINALIZER)
        };
        if let Some((crd, served)) = self.in_force.find(name).filter(|(crd, _)| is_waiting(crd)) {
            let (reason, message) = match served {
                Some(served) => match self.delete_objects(&crd, Arc::new(served)).await? {
                    true => ("InstanceDeletionCompleted", "removed all instances"),
                    false => return Ok(()),
                },
                None => ("NeverEstablished", "resource was never established"),
            };
            let release = |crd: &mut Value| {
                set_condition(crd.at("status"), "Terminating", false, reason, message);
                crd.remove_finalizer(CLEANUP_FINALIZER);
            };
            self.report(&crd, release).await?;
        }
        self.waiting.lock().remove(name);
        Ok(())
    }

    fn describe(&self, name: &Str) -> String {
        format!("delete the objects of {name}")
    }
}
