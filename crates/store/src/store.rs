//! The store: its backends, and the opening of collections on them.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::backend::{Backend, Outcome, Write};
use crate::embedded::{self, Durable, Volatile};
use crate::encryption::Cipher;
use crate::index::{HISTORY_BYTES, Index};
use crate::{Collection, CollectionSpec, Error, OpenError};

/// All of a server's objects. Clones share them.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

/// One backend with its index. Revisions of different ones have nothing to do with each other.
pub(crate) struct Attached {
    pub backend: Arc<dyn Backend>,
    pub index: Arc<Index>,
    /// The resources that it serves, as `group/resource`. The first backend serves all others.
    pub resources: Vec<String>,
}

struct Inner {
    backends: Vec<Attached>,
    /// The tasks that delete expired objects, by prefix.
    sweepers: Mutex<HashMap<String, AbortHandle>>,
}

impl Store {
    /// An empty store that lives in memory alone.
    pub fn in_memory() -> Self {
        Self::in_memory_with(HISTORY_BYTES)
    }

    pub(crate) fn in_memory_with(history_bytes: usize) -> Self {
        let index = Index::new(history_bytes);
        Self::single(Arc::new(Volatile::new(index.clone())), index)
    }

    /// The store in `directory`, which is made if it does not exist. It blocks while loading.
    pub fn on_disk(directory: &Path) -> Result<Self, OpenError> {
        Self::on_disk_with(directory, HISTORY_BYTES)
    }

    pub(crate) fn on_disk_with(directory: &Path, history_bytes: usize) -> Result<Self, OpenError> {
        let index = Index::new(history_bytes);
        Ok(Self::single(
            Arc::new(Durable::open(directory, index.clone())?),
            index,
        ))
    }

    fn single(backend: Arc<dyn Backend>, index: Arc<Index>) -> Self {
        let backends = vec![Attached {
            backend,
            index,
            resources: Vec::new(),
        }];
        Self(Arc::new(Inner {
            backends,
            sweepers: Mutex::default(),
        }))
    }

    /// Whether other servers write to it too.
    pub fn is_shared(&self) -> bool {
        self.0
            .backends
            .iter()
            .any(|attached| attached.backend.is_shared())
    }

    /// Opens a collection, without I/O. Opening a prefix again ends the earlier opening's watches;
    /// its handles go on reading and writing the same objects. With a TTL it needs a tokio runtime.
    pub fn open(&self, spec: CollectionSpec) -> Collection {
        let backends = &self.0.backends;
        let name = format!("{}/{}", spec.group, spec.resource);
        let backend_number = backends
            .iter()
            .position(|attached| attached.resources.contains(&name))
            .unwrap_or(0);
        let Attached { backend, index, .. } = &backends[backend_number];
        let layout = Arc::new(spec.layout);
        let shelf = index.open(&format!("{}/", spec.prefix), Cipher, layout.clone());
        let (backend, index) = (backend.clone(), index.clone());
        let collection = Collection {
            backend,
            backend_number,
            index,
            shelf,
            layout,
            ttl: spec.ttl,
        };
        if let Some(ttl) = spec.ttl.filter(|_| !collection.is_shared()) {
            let sweeper = tokio::spawn(embedded::sweep(collection.clone(), ttl)).abort_handle();
            if let Some(earlier) = self.0.sweepers.lock().insert(spec.prefix, sweeper) {
                earlier.abort();
            }
        }
        collection
    }

    /// Commits writes of any collections, each on its own condition, with a single sync on the
    /// embedded store. The outcomes are in the order of the writes.
    pub async fn commit_all(&self, writes: Vec<Write>) -> Vec<Outcome> {
        let mut outcomes = Vec::with_capacity(writes.len());
        let mut writes = writes.into_iter().peekable();
        while let Some(number) = writes.peek().map(|write| write.backend) {
            let run =
                std::iter::from_fn(|| writes.next_if(|write| write.backend == number)).collect();
            outcomes.extend(self.0.backends[number].backend.commit(run).await);
        }
        outcomes
    }

    /// Whether every backend can be expected to serve; for readiness.
    pub async fn check(&self) -> Result<(), Error> {
        for attached in &self.0.backends {
            attached.backend.check().await?;
        }
        Ok(())
    }

    /// Ends all watches, finishes the writes under way and releases the data directory.
    pub async fn close(&self) {
        self.0.stop_sweepers();
        for attached in &self.0.backends {
            attached.backend.close().await;
            attached.index.close_all();
        }
    }
}

impl Inner {
    fn stop_sweepers(&self) {
        self.sweepers
            .lock()
            .drain()
            .for_each(|(_, sweeper)| sweeper.abort());
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.stop_sweepers();
    }
}
