//! The store: its backends, and the opening of collections on them.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::backend::{Backend, Outcome, Write};
use crate::embedded::{self, Durable, Volatile};
use crate::encryption::Encryption;
use crate::etcd::Etcd;
use crate::index::{HISTORY_BYTES, Index};
use crate::options::Choice;
use crate::{Collection, CollectionSpec, Error, OpenError, StorageOptions};

/// All of a server's objects. Clones share them.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

/// One backend with its index. Revisions of different ones have nothing to do with each other.
struct Attached {
    backend: Arc<dyn Backend>,
    index: Arc<Index>,
    /// The resource that it serves, as `group/resource`. The first backend serves all others.
    resource: String,
}

struct Inner {
    backends: Vec<Attached>,
    encryption: Encryption,
    /// The tasks that delete expired objects, by prefix.
    sweepers: Mutex<HashMap<String, AbortHandle>>,
}

impl Store {
    /// The store that the options describe, with everything in it loaded. Loading from a data
    /// directory blocks the thread.
    pub async fn start(options: &StorageOptions) -> Result<Self, OpenError> {
        Self::start_with(options, HISTORY_BYTES).await
    }

    pub(crate) async fn start_with(
        options: &StorageOptions,
        history_bytes: usize,
    ) -> Result<Self, OpenError> {
        let encryption = options.encryption()?;
        let overrides = options
            .overrides()?
            .into_iter()
            .map(|(resource, cluster)| (resource, Choice::Etcd(cluster)));
        let mut backends = Vec::new();
        for (resource, choice) in [(String::new(), options.choice()?)]
            .into_iter()
            .chain(overrides)
            .collect::<Vec<_>>()
        {
            let index = Index::new(history_bytes);
            let backend: Arc<dyn Backend> = match choice {
                Choice::Memory => Arc::new(Volatile::new(index.clone())),
                Choice::Directory(directory) => Arc::new(Durable::open(directory, index.clone())?),
                Choice::Etcd(cluster) => Arc::new(
                    Etcd::start(cluster, index.clone(), options.etcd_compaction_interval).await?,
                ),
            };
            backends.push(Attached {
                backend,
                index,
                resource,
            });
        }
        Ok(Self(Arc::new(Inner {
            backends,
            encryption,
            sweepers: Mutex::default(),
        })))
    }

    /// An empty store that lives in memory alone.
    pub fn in_memory() -> Self {
        let index = Index::new(HISTORY_BYTES);
        let backends = vec![Attached {
            backend: Arc::new(Volatile::new(index.clone())),
            index,
            resource: String::new(),
        }];
        Self(Arc::new(Inner {
            backends,
            encryption: Encryption::default(),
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
            .position(|attached| attached.resource == name)
            .unwrap_or(0);
        let Attached { backend, index, .. } = &backends[backend_number];
        let layout = Arc::new(spec.layout);
        let shelf = index.open(
            &format!("{}/", spec.prefix),
            self.0.encryption.cipher(&spec.group, &spec.resource),
            layout.clone(),
        );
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
