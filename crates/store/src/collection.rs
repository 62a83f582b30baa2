//! The objects of one resource: reads, conditional writes and watches.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::backend::Backend;
use crate::index::Index;
use crate::notes::{NOTES, Note};
use crate::proposal::Action;
use crate::rewind::Rewinder;
use crate::shelf::Shelf;
use crate::{
    Change, Error, KeyMark, Layout, Object, Proposal, Revision, Selectable, Selection, Snapshot,
    Watch, WriteResult, lookup_upkeep,
};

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
    pub(crate) rewinder: Arc<Rewinder>,
}

/// A collection's size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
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
        let wait = async {
            // On etcd it may be the revision of a key elsewhere, of which no watch would tell.
            let _ = self.sync().await;
            self.index.reach(revision).await;
        };
        let reached = tokio::time::timeout(REVISION_WAIT, wait).await;
        reached.map_err(|_| Error::TooNew {
            requested: revision,
            current: self.revision(),
        })
    }

    /// The revision that reads show.
    pub fn revision(&self) -> Revision {
        self.shelf.lock().revision(self.index.revision())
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
    pub fn usage(&self) -> Census {
        let contents = self.shelf.lock();
        Census {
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
    pub fn selectable<'a>(&self, object: &'a Object) -> &'a Selectable {
        self.layout.selectable(object)
    }

    /// The encryption key that a write would use now.
    pub fn key_mark(&self) -> KeyMark {
        self.shelf.cipher.key_mark()
    }

    /// Sees to it that later snapshots find a selection's objects without passing over many
    /// others, as far as it fixes a name, a field or a label. The first call for one of those takes
    /// as long as a look at every object, on another thread.
    pub async fn prepare_to_select(&self, selection: &Selection) {
        if !selection.is_unfiltered() {
            lookup_upkeep::provide(&self.shelf, selection).await;
        }
    }

    /// The collection as it is.
    pub fn snapshot(&self) -> Snapshot {
        self.shelf.lock().snapshot(self.index.revision())
    }

    /// How long after its first page a list can be gone on with, if there is a limit.
    pub fn page_life(&self) -> Option<Duration> {
        self.index.page_life()
    }

    /// Sees to it that the store is past `revision`, as etcd is once it has been compacted. Clients
    /// expect a list that has expired to go on at another revision.
    pub async fn move_past(&self, revision: Revision) {
        if self.revision() == revision {
            let (layout, cipher) = (Arc::<Layout>::default(), Default::default());
            let shelf = self
                .index
                .open(&format!("{NOTES}/"), cipher, None, layout.clone());
            let (notes, name) = (
                Collection {
                    shelf,
                    layout,
                    ..self.clone()
                },
                Note::Expired.name(),
            );
            let expected = notes.get(name).map(|note| note.revision());
            // If it fails, someone else has written, or nothing can be.
            let _ = notes
                .commit(notes.put(name, expected, revision.to_string().into(), None))
                .await;
        }
    }

    /// The objects of `namespace`, or all for the empty one, as they were at `revision`. What the
    /// snapshot shows of other namespaces is not to be relied on.
    pub async fn snapshot_at(
        &self,
        revision: Revision,
        namespace: &str,
    ) -> Result<Snapshot, Error> {
        self.rewinder.rewind(&self.shelf, revision, namespace).await
    }

    /// The changes later than `revision`, if memory has them, and the revision that they lead to.
    pub fn changes_since(&self, revision: Revision) -> Result<(Vec<Change>, Revision), Error> {
        let contents = self.shelf.lock();
        let current = contents.revision(self.index.revision());
        if revision > current {
            return Err(Error::TooNew {
                requested: revision,
                current,
            });
        }
        Ok((contents.history.in_memory_after(revision)?, current))
    }

    /// Watches the changes later than `revision`. If they are gone, its first read says so.
    pub fn watch(&self, selection: Selection, revision: Revision) -> Watch {
        let (index, shelf) = (self.index.clone(), self.shelf.clone());
        Watch::begin(index, shelf, self.layout.clone(), selection, revision)
    }

    /// A write that stores `data` under `key`, if the key has the `expected` revision or, for
    /// `None`, does not exist.
    pub fn put(
        &self,
        key: &str,
        expected: Option<Revision>,
        data: Bytes,
        selectable: Option<Selectable>,
    ) -> Proposal {
        let shelf = &self.shelf;
        let sealed = shelf
            .cipher
            .seal(&shelf.prefix, key, &data, shelf.holds_unreadable());
        let action = Action::Put {
            payload: shelf.hold(&data),
            sealed,
            selectable,
        };
        self.write(key, expected, action)
    }

    /// A write that deletes `key` if it has the `expected` revision. On the embedded store, watchers
    /// see `last` as the object's final state.
    pub fn delete(&self, key: &str, expected: Revision, last: Option<Bytes>) -> Proposal {
        let last = last.map(|last| self.shelf.hold(&last));
        self.write(key, Some(expected), Action::Delete { last })
    }

    fn write(&self, key: &str, expected: Option<Revision>, action: Action) -> Proposal {
        Proposal {
            backend: self.backend_number,
            shelf: self.shelf.clone(),
            key: key.into(),
            expected,
            action,
            is_essential: false,
        }
    }

    /// Commits one of this collection's writes. It is durable and visible when this returns; after
    /// a conflict, reads show the write that won. Dropping the future leaves the outcome unknown,
    /// and the store sound.
    pub async fn commit(&self, proposal: Proposal) -> WriteResult {
        self.backend
            .commit(vec![proposal])
            .await
            .pop()
            .unwrap_or(Err(Error::Closed))
    }

    /// Ends its watches and frees its history. Its objects stay for whoever opens it next.
    pub fn close(&self) {
        self.index.close(&self.shelf, &self.layout);
    }
}
