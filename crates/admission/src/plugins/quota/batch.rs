//! Lets the requests of one namespace share the writes of its quotas.
//!
//! A request takes two turns at its namespace's desk. In the first it adds its charges to the open batch.
//! Then it queues again, behind all who were waiting, and the first to come round writes the batch.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use pintle_registry::Table;
use pintle_value::{Status, Str, Value};

/// The desks that requests are at.
#[derive(Default)]
pub(super) struct Desks(Mutex<HashMap<Str, Weak<Desk>>>);

pub(super) struct Desk {
    namespace: Str,
    /// The batch that takes charges. The lock is fair.
    open: tokio::sync::Mutex<Weak<Mutex<Batch>>>,
}

#[derive(Default)]
struct Batch {
    /// The namespace's quotas, as they were stored and with the charges.
    stored: Vec<Value>,
    charged: Vec<Value>,
    /// The names of those that have been written.
    written: Vec<Str>,
    /// `None` unless its writing has ended.
    outcome: Option<Result<(), Status>>,
}

impl Desks {
    pub fn of(&self, namespace: &str) -> Arc<Desk> {
        let mut desks = self.0.lock();
        if let Some(desk) = desks.get(namespace).and_then(Weak::upgrade) {
            return desk;
        }
        desks.retain(|_, desk| desk.strong_count() > 0);
        let desk = Arc::new(Desk {
            namespace: namespace.into(),
            open: Default::default(),
        });
        desks.insert(namespace.into(), Arc::downgrade(&desk));
        desk
    }
}

impl Desk {
    /// Stores the quotas that `plan` makes of the present ones, and adds their names to `settled`.
    /// False if another writer came first, so that it has to be tried again.
    pub async fn charge(
        &self,
        quotas: &Table,
        settled: &mut Vec<Str>,
        plan: impl Fn(&[Value], &[Str]) -> Result<Vec<Value>, Status>,
    ) -> Result<bool, Status> {
        let mut open = self.open.lock().await;
        let batch = match open.upgrade() {
            Some(batch) => batch,
            None => {
                let stored = quotas.consult_all(&self.namespace)?;
                Arc::new(Mutex::new(Batch {
                    charged: stored.clone(),
                    stored,
                    ..Batch::default()
                }))
            }
        };
        *open = Arc::downgrade(&batch);
        let own = batch.lock().add(|charged| plan(charged, settled));
        drop(open);
        // Nobody waits for a lock that is free, so those who are about to ask are given the chance.
        tokio::task::yield_now().await;

        let mut open = self.open.lock().await;
        if open.as_ptr() == Arc::as_ptr(&batch) {
            *open = Weak::new();
            let outcome = write(quotas, &batch).await;
            batch.lock().outcome = Some(outcome);
        }
        drop(open);
        let batch = batch.lock();
        settled.extend(
            own.iter()
                .flatten()
                .filter(|name| batch.written.contains(name))
                .cloned(),
        );
        match &batch.outcome {
            // A refusal stands only once the charges that it counted do.
            Some(Ok(())) => own.map(|_| true),
            Some(Err(status)) if own.is_ok() && !status.is_conflict() && !status.is_not_found() => {
                Err(status.clone())
            }
            _ => Ok(false),
        }
    }
}

impl Batch {
    /// Returns the names of the quotas that change.
    fn add(
        &mut self,
        plan: impl FnOnce(&[Value]) -> Result<Vec<Value>, Status>,
    ) -> Result<Vec<Str>, Status> {
        let mut names = Vec::new();
        for update in plan(&self.charged)? {
            names.push(Str::from(update.name()));
            if let Some(place) = self
                .charged
                .iter_mut()
                .find(|quota| quota.name() == update.name())
            {
                *place = update;
            }
        }
        Ok(names)
    }
}

async fn write(quotas: &Table, batch: &Mutex<Batch>) -> Result<(), Status> {
    let pairs = {
        let batch = batch.lock();
        Vec::from_iter(
            batch
                .stored
                .iter()
                .cloned()
                .zip(batch.charged.iter().cloned()),
        )
    };
    for (stored, charged) in pairs.iter().filter(|(stored, charged)| stored != charged) {
        let edit = |present: &mut Value| {
            if present["status"] != stored["status"] {
                return Err(Status::modified(
                    quotas.resource().group_resource(),
                    stored.name(),
                ));
            }
            present.copy_field("status", charged);
            Ok(())
        };
        quotas.edit(stored.metadata(), "status", &edit).await?;
        batch.lock().written.push(stored.name().into());
    }
    Ok(())
}
