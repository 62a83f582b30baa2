//! The store: its backends, and the opening of collections on them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use pintle_metrics::Metrics;
use pintle_net::Tunnel;
use tokio::task::AbortHandle;

use crate::backend::Backend;
use crate::embedded::file::FIRST_REVISION;
use crate::embedded::{self, Database, Durable, Limits, Volatile};
use crate::encryption::{Cipher, Keyring};
use crate::etcd::{Etcd, Loaded};
use crate::index::{Index, Room};
use crate::key_upkeep::{self, KeyUpkeep, Reloads};
use crate::notes::NOTES;
use crate::options::Place;
use crate::rewind::Rewinder;
use crate::unclaimed::{Kept, Unclaimed};
use crate::{
    Collection, CollectionSpec, ENCRYPTED, Error, Layout, Note, Object, OpenError, Proposal,
    Record, Revision, StorageOptions, WriteResult, metrics,
};

const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// All of a server's objects. Clones share them.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

/// One backend with its index. Revisions of different ones have nothing to do with each other.
struct Attached {
    backend: Arc<dyn Backend>,
    index: Arc<Index>,
    rewinder: Arc<Rewinder>,
    /// The resource that it serves, as `group/resource`. The first backend serves all others.
    resource: String,
    quota: Option<usize>,
    /// Whether it had no object when it was loaded.
    was_empty: bool,
}

struct Inner {
    backends: Vec<Attached>,
    notes: Collection,
    keyring: Arc<Keyring>,
    /// `None` without an encryption configuration.
    reloads: Option<Arc<Reloads>>,
    options: StorageOptions,
    /// The tasks that delete expired objects, by prefix, and under `""` the one that keeps the keys.
    tasks: Mutex<HashMap<String, AbortHandle>>,
}

/// A backend's records while they are read, so that they are never all in memory whole.
struct Loading<'a> {
    index: &'a Index,
    kept: Vec<(String, Kept)>,
    /// Those that tell how the store is encrypted: the notes, and the encrypted ones.
    telling: Vec<Record>,
    has_objects: bool,
}

impl<'a> Loading<'a> {
    fn new(index: &'a Index) -> Self {
        Self {
            index,
            kept: Vec::new(),
            telling: Vec::new(),
            has_objects: false,
        }
    }

    fn take(&mut self, record: Record) {
        let is_note = record.key.split('/').next() == Some(NOTES);
        if is_note || record.data.starts_with(ENCRYPTED) {
            self.telling.push(record.clone());
        }
        self.has_objects |= !is_note;
        self.kept.push(self.index.keep(record));
    }
}

impl Attached {
    async fn start(
        place: Place,
        options: &StorageOptions,
        keyring: &Arc<Keyring>,
        room: Room,
    ) -> Result<Self, OpenError> {
        let scratch = options.data_dir.clone().unwrap_or_else(std::env::temp_dir);
        let index = Index::new(room, scratch, options.etcd_compaction_interval);
        let load = async |loading: Loading<'_>, revision: Revision| {
            let is_configured = options.encryption_provider_config.is_some();
            key_upkeep::check_configuration(keyring, is_configured, &loading.telling)?;
            keyring.prepare(loading.telling.iter()).await;
            index.load(loading.kept.into_iter().collect(), revision);
            Ok::<_, OpenError>(!loading.has_objects)
        };
        let limits = || {
            Limits::new(
                options.quota_backend_bytes,
                index.footprint(),
                &keyring.key_prefix,
            )
        };
        Ok(match place {
            Place::Memory => Self::in_memory(index.clone(), limits()),
            Place::Directory(directory) => {
                let mut loading = Loading::new(&index);
                let (database, revision) =
                    Database::open(directory, |record| loading.take(record))?;
                let (was_empty, limits) = (load(loading, revision).await?, limits());
                let quota = Some(limits.quota());
                let backend = Durable::start(database, index.clone(), limits)?;
                Self::new(Arc::new(backend), index, quota, was_empty)
            }
            Place::Etcd(cluster) => {
                cluster.connect().await?;
                let Loaded { records, anchor } = Loaded::read(&cluster).await?;
                let mut loading = Loading::new(&index);
                records.into_iter().for_each(|record| loading.take(record));
                let was_empty = load(loading, anchor.revision).await?;
                let backend = Etcd::start(
                    cluster,
                    index.clone(),
                    keyring.clone(),
                    anchor,
                    options.etcd_settings(),
                );
                Self::new(Arc::new(backend), index, None, was_empty)
            }
        })
    }

    fn in_memory(index: Arc<Index>, limits: Limits) -> Self {
        index.load(Unclaimed::new(), FIRST_REVISION);
        let quota = Some(limits.quota());
        Self::new(
            Arc::new(Volatile::new(index.clone(), limits)),
            index,
            quota,
            true,
        )
    }

    fn new(
        backend: Arc<dyn Backend>,
        index: Arc<Index>,
        quota: Option<usize>,
        was_empty: bool,
    ) -> Self {
        Self {
            rewinder: Rewinder::new(backend.clone(), index.clone()),
            backend,
            index,
            resource: String::new(),
            quota,
            was_empty,
        }
    }

    fn open(
        &self,
        number: usize,
        prefix: &str,
        cipher: Cipher,
        ttl: Option<Duration>,
        layout: Layout,
    ) -> Collection {
        let layout = Arc::new(layout);
        Collection {
            backend: self.backend.clone(),
            backend_number: number,
            index: self.index.clone(),
            shelf: self
                .index
                .open(&format!("{prefix}/"), cipher, ttl, layout.clone()),
            layout,
            rewinder: self.rewinder.clone(),
        }
    }
}

impl Store {
    /// The store that the options describe, with everything in it loaded. Loading from a data
    /// directory blocks the thread.
    pub async fn start(options: &StorageOptions) -> Result<Self, OpenError> {
        Self::start_through(options, None).await
    }

    /// The same, with etcd reached through a tunnel.
    pub async fn start_through(
        options: &StorageOptions,
        tunnel: Option<Tunnel>,
    ) -> Result<Self, OpenError> {
        Self::start_with(options, tunnel, Room::default()).await
    }

    pub(crate) async fn start_with(
        options: &StorageOptions,
        tunnel: Option<Tunnel>,
        room: Room,
    ) -> Result<Self, OpenError> {
        let (keyring, file) = options.keyring()?;
        let (place, overrides) = (options.place(&tunnel)?, options.overrides(&tunnel)?);
        key_upkeep::await_plugins(&keyring.current.load_full()).await?;
        let mut backends = vec![Attached::start(place, options, &keyring, room).await?];
        for (resource, cluster) in overrides {
            let attached = Attached::start(Place::Etcd(cluster), options, &keyring, room).await?;
            backends.push(Attached {
                resource,
                ..attached
            });
        }
        let (store, encryption) = (
            Self::of(backends, keyring.clone(), options.clone()),
            keyring.current.load_full(),
        );
        if encryption.needs_plugins_to_start() && encryption.take_missed() {
            store.close().await;
            return Err(OpenError::Other(
                "a KMS plugin of --encryption-provider-config did not decrypt what is stored"
                    .into(),
            ));
        }
        if let Some(reloads) = store.0.reloads.clone() {
            if options.data_dir.is_some() {
                let prefix = encryption.encrypts().then_some(keyring.key_prefix.as_str());
                // A server whose disk is full must still start.
                let _ = store.set_note(Note::Encrypted, prefix).await;
            }
            if store.has_key_check() {
                let upkeep = KeyUpkeep {
                    keyring,
                    indexes: store
                        .0
                        .backends
                        .iter()
                        .map(|attached| attached.index.clone())
                        .collect(),
                    file: file.filter(|_| options.encryption_provider_config_automatic_reload),
                    reloads,
                };
                store
                    .0
                    .tasks
                    .lock()
                    .insert(String::new(), tokio::spawn(upkeep.run()).abort_handle());
            }
        }
        Ok(store)
    }

    /// An empty store that lives in memory alone.
    pub fn in_memory() -> Self {
        let options = StorageOptions::default();
        let index = Index::new(
            Room::default(),
            std::env::temp_dir(),
            options.etcd_compaction_interval,
        );
        let attached = Attached::in_memory(index, Limits::new(-1, 0, &options.key_prefix()));
        Self::of(vec![attached], Arc::default(), options)
    }

    fn of(backends: Vec<Attached>, keyring: Arc<Keyring>, options: StorageOptions) -> Self {
        Self(Arc::new(Inner {
            notes: backends[0].open(0, NOTES, Cipher::default(), None, Layout::default()),
            backends,
            keyring,
            reloads: options
                .encryption_provider_config
                .as_ref()
                .map(|_| Arc::default()),
            options,
            tasks: Mutex::default(),
        }))
    }

    /// Whether other servers write to it too.
    pub fn is_shared(&self) -> bool {
        self.0.notes.is_shared()
    }

    /// Whether it had no object when it was started.
    pub fn was_empty(&self) -> bool {
        self.0.backends[0].was_empty
    }

    /// Whether it has an object under a collection's prefix, whether or not that is open.
    pub fn holds(&self, prefix: &str) -> bool {
        self.0.backends[0].index.holds(&format!("{prefix}/"))
    }

    /// The revision that reads show, of the backend that has the notes.
    pub fn revision(&self) -> Revision {
        self.0.notes.revision()
    }

    /// A note, with the revision that wrote it.
    pub fn note(&self, note: Note) -> Option<Arc<Object>> {
        self.0.notes.get(note.name())
    }

    /// Writes or removes a note, unless it is so already.
    pub async fn set_note(&self, note: Note, text: Option<&str>) -> Result<(), Error> {
        let notes = &self.0.notes;
        loop {
            let proposal = match (self.note(note), text) {
                (None, None) => return Ok(()),
                (Some(old), Some(text)) if old.data() == text.as_bytes() => return Ok(()),
                (Some(old), None) => notes.delete(note.name(), old.revision(), None),
                (old, Some(text)) => {
                    let (expected, data) =
                        (old.map(|old| old.revision()), Bytes::from(text.to_owned()));
                    notes.put(note.name(), expected, data, None).essential(true)
                }
            };
            match notes.commit(proposal).await {
                Err(Error::Exists | Error::NotFound | Error::Conflict) => {}
                result => return result.map(drop),
            }
        }
    }

    /// Opens a collection, without I/O. Opening a prefix again ends the earlier opening's watches;
    /// its handles go on reading and writing the same objects. With a TTL it needs a tokio runtime.
    pub fn open(&self, spec: CollectionSpec) -> Collection {
        let backends = &self.0.backends;
        let name = format!("{}/{}", spec.group, spec.resource);
        let number = backends
            .iter()
            .position(|attached| attached.resource == name)
            .unwrap_or(0);
        let cipher = self.0.keyring.cipher(&spec.group, &spec.resource);
        let collection = backends[number].open(number, &spec.prefix, cipher, spec.ttl, spec.layout);
        if spec.ttl.is_some() && !collection.is_shared() {
            let sweeper = tokio::spawn(embedded::sweep(collection.clone())).abort_handle();
            if let Some(earlier) = self.0.tasks.lock().insert(spec.prefix, sweeper) {
                earlier.abort();
            }
        }
        collection
    }

    /// Commits writes of any collections, each on its own condition, with a single sync on the
    /// embedded store. The results are in the order of the writes.
    pub async fn commit_all(&self, proposals: Vec<Proposal>) -> Vec<WriteResult> {
        let mut results = Vec::with_capacity(proposals.len());
        let mut proposals = proposals.into_iter().peekable();
        while let Some(number) = proposals.peek().map(|proposal| proposal.backend) {
            let run = std::iter::from_fn(|| proposals.next_if(|next| next.backend == number));
            let run = run.collect();
            results.extend(self.0.backends[number].backend.commit(run).await);
        }
        results
    }

    /// Whether every backend can be expected to serve, within `--etcd-healthcheck-timeout`.
    pub async fn check(&self) -> Result<(), Error> {
        self.check_within(self.0.options.etcd_healthcheck_timeout)
            .await
    }

    /// The same within `--etcd-readycheck-timeout`.
    pub async fn check_readiness(&self) -> Result<(), Error> {
        self.check_within(self.0.options.etcd_readycheck_timeout)
            .await
    }

    async fn check_within(&self, limit: Duration) -> Result<(), Error> {
        let limit = if limit.is_zero() {
            CHECK_TIMEOUT
        } else {
            limit
        };
        for attached in &self.0.backends {
            attached.backend.check(limit).await?;
        }
        Ok(())
    }

    /// Whether there are KMS plugins to check, or may be after a reload.
    pub fn has_key_check(&self) -> bool {
        self.0.reloads.is_some()
            && (self.0.options.encryption_provider_config_automatic_reload
                || self.0.keyring.current.load().has_plugins())
    }

    /// Whether every KMS plugin is healthy.
    pub async fn check_keys(&self) -> Result<(), String> {
        self.0.keyring.current.load_full().check_plugins().await
    }

    /// Adds the series about the disk, the quota and encryption, where those apply.
    pub fn export_metrics(&self, metrics: &Metrics) {
        let indexes = self
            .0
            .backends
            .iter()
            .map(|attached| Arc::downgrade(&attached.index));
        if let Attached {
            quota: Some(quota),
            index,
            ..
        } = &self.0.backends[0]
        {
            metrics::export_quota(metrics, Arc::downgrade(index), *quota);
        }
        self.0.backends[0].backend.export_metrics(metrics);
        if let Some(reloads) = &self.0.reloads {
            metrics::export_encryption(metrics, indexes.collect(), reloads.clone());
        }
    }

    /// Ends when the objects have come to take much less memory, now or since the last call.
    pub async fn shrunk(&self) {
        let each = self
            .0
            .backends
            .iter()
            .map(|attached| Box::pin(attached.index.shrunk.notified()));
        futures_util::future::select_all(each).await;
    }

    /// Ends all watches, finishes the writes under way and releases the data directory.
    pub async fn close(&self) {
        self.0.stop_tasks();
        for attached in &self.0.backends {
            attached.backend.close().await;
            attached.index.close_all();
        }
    }
}

impl Inner {
    fn stop_tasks(&self) {
        self.tasks.lock().drain().for_each(|(_, task)| task.abort());
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.stop_tasks();
    }
}
