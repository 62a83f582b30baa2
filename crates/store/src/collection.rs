//! The objects of one resource: reads, conditional writes and watches.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::backend::{Action, Backend, Outcome, Write};
use crate::index::Index;
use crate::shelf::Shelf;
use crate::{Attributes, Change, Error, Layout, Object, Revision, Selection, Snapshot, Watch};

/// How long a read waits for a revision that the store has not reached.
const REVISION_WAIT: Duration = Duration::from_secs(3);

/// What a collection is opened with.
#[derive(Clone, Default)]
pub struct CollectionSpec {
    /// What its keys start with in etcd, without the common prefix or outer slashes: `pods`,
    /// `services/specs`, `example.com/widgets`.
    pub prefix: String,
    /// The resource's API group, by which encryption and etcd overrides are chosen.
    pub group: String,
    /// The resource's plural name, likewise.
    pub resource: String,
    /// How long an object lives after its last write.
    pub ttl: Option<Duration>,
    /// How its objects are selected.
    pub layout: Layout,
}

/// The objects of one resource. Reads show what this server has seen so far; call
/// [`Collection::sync`] first where they must be current.
#[derive(Clone)]
pub struct Collection {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) backend_number: usize,
    pub(crate) index: Arc<Index>,
    pub(crate) shelf: Arc<Shelf>,
    pub(crate) layout: Arc<Layout>,
    pub(crate) ttl: Option<Duration>,
}

/// A collection's size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// How many objects it holds.
    pub objects: usize,
    /// Their size in the storage encoding.
    pub bytes: usize,
    /// How many watches are open.
    pub watchers: usize,
}

impl Collection {
    /// What its keys start with, ending in a slash.
    pub fn prefix(&self) -> &str {
        &self.shelf.prefix
    }

    /// Whether other servers write to it too.
    pub fn is_shared(&self) -> bool {
        self.backend.is_shared()
    }

    /// Waits until reads show every write acknowledged before the call, by any server.
    /// It is free on the embedded store.
    pub async fn sync(&self) -> Result<(), Error> {
        if self.is_shared() {
            self.backend.sync().await
        } else {
            Ok(())
        }
    }

    /// Waits a little for the store to reach `revision`, and fails with [`Error::TooNew`] if it does not.
    pub async fn reach(&self, revision: Revision) -> Result<(), Error> {
        if self.revision() >= revision {
            return Ok(());
        }
        let reached = tokio::time::timeout(REVISION_WAIT, self.index.reach(revision)).await;
        reached.map_err(|_| Error::TooNew {
            requested: revision,
            current: self.revision(),
        })
    }

    /// The revision that reads show.
    pub fn revision(&self) -> Revision {
        self.shelf.lock().revision(&self.index)
    }

    /// A number that rises whenever this collection changes, before the write is acknowledged.
    /// Reading it takes no lock.
    pub fn version(&self) -> u64 {
        self.shelf.version()
    }

    /// Waits until [`Collection::version`] differs from `seen`, and returns it.
    pub async fn changed(&self, seen: u64) -> u64 {
        loop {
            let changed = self.shelf.changed.notified();
            match self.version() {
                version if version != seen => return version,
                _ => changed.await,
            }
        }
    }

    /// Its size.
    pub fn usage(&self) -> Usage {
        let contents = self.shelf.lock();
        Usage {
            objects: contents.objects.len(),
            bytes: contents.live_bytes,
            watchers: contents.watchers.len(),
        }
    }

    /// The object under `key`.
    pub fn get(&self, key: &str) -> Option<Arc<Object>> {
        self.shelf.get(key)
    }

    /// An object's labels and selectable fields.
    pub fn attributes<'a>(&self, object: &'a Object) -> &'a Attributes {
        self.layout.attributes(object)
    }

    /// The collection as it is.
    pub fn snapshot(&self) -> Snapshot {
        self.shelf.lock().snapshot(&self.index)
    }

    /// The collection as it was at `revision`. It costs time for each change since.
    pub fn snapshot_at(&self, revision: Revision) -> Result<Snapshot, Error> {
        let contents = self.shelf.lock();
        let mut snapshot = contents.snapshot(&self.index);
        if revision > snapshot.revision {
            return Err(Error::TooNew {
                requested: revision,
                current: snapshot.revision,
            });
        }
        let later: Vec<_> = contents.history.after(revision)?.rev().cloned().collect();
        drop(contents);
        for Change {
            previous, object, ..
        } in later
        {
            match previous {
                Some(previous) => snapshot.objects.insert(previous),
                None => snapshot.objects.remove(&object.key),
            };
        }
        snapshot.revision = revision;
        Ok(snapshot)
    }

    /// The changes later than `revision`, and the revision that they lead to.
    pub fn changes_since(&self, revision: Revision) -> Result<(Vec<Change>, Revision), Error> {
        let contents = self.shelf.lock();
        let current = contents.revision(&self.index);
        if revision > current {
            return Err(Error::TooNew {
                requested: revision,
                current,
            });
        }
        Ok((
            contents.history.after(revision)?.cloned().collect(),
            current,
        ))
    }

    /// Watches the changes later than `revision`. If they are gone, its first read says so.
    pub fn watch(&self, selection: Selection, revision: Revision) -> Watch {
        let mut contents = self.shelf.lock();
        let live = revision >= contents.history.latest();
        let outdated = !Arc::ptr_eq(&contents.layout, &self.layout);
        let id = contents
            .watchers
            .add(selection, revision, live && !outdated);
        if let Some(watcher) = contents.watchers.get_mut(id) {
            watcher.closed = outdated;
        }
        Watch {
            index: self.index.clone(),
            shelf: self.shelf.clone(),
            id,
        }
    }

    /// A write that stores `data` under `key`, if the key has the `expected` revision or, for
    /// `None`, does not exist.
    pub fn put(
        &self,
        key: &str,
        expected: Option<Revision>,
        data: Bytes,
        attributes: Option<Attributes>,
    ) -> Write {
        self.write(
            key,
            expected,
            Action::Put {
                data,
                attributes,
                ttl: self.ttl,
            },
        )
    }

    /// A write that deletes `key` if it has the `expected` revision. On the embedded store, watchers
    /// see `last` as the object's final state.
    pub fn delete(&self, key: &str, expected: Revision, last: Option<Bytes>) -> Write {
        self.write(key, Some(expected), Action::Delete { last })
    }

    fn write(&self, key: &str, expected: Option<Revision>, action: Action) -> Write {
        Write {
            backend: self.backend_number,
            shelf: self.shelf.clone(),
            key: key.into(),
            expected,
            action,
        }
    }

    /// Commits one of this collection's writes. It is durable and visible when this returns; after
    /// a conflict, reads show the write that won. Dropping the future leaves the outcome unknown,
    /// and the store sound.
    pub async fn commit(&self, write: Write) -> Outcome {
        self.backend
            .commit(vec![write])
            .await
            .pop()
            .unwrap_or(Err(Error::Closed))
    }

    /// Ends its watches and frees its history. Its objects stay for whoever opens it next.
    pub fn close(&self) {
        self.index.close(&self.shelf, &self.layout);
    }
}
