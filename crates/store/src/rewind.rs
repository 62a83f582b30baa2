//! Past states of a collection, for the later pages of a list.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use crate::backend::Backend;
use crate::history::{Block, Past};
use crate::index::Index;
use crate::shelf::Shelf;
use crate::snapshot::Objects;
use crate::{Change, Error, Revision, Snapshot};

/// A state that has to be read from disk or from etcd takes memory of its own. So only this many
/// are made at once, and as many are kept for the next page.
const MAX_REBUILT: usize = 2;
const KEPT_FOR: Duration = Duration::from_secs(20);

pub(crate) struct Rewinder {
    backend: Arc<dyn Backend>,
    index: Arc<Index>,
    working: Arc<Semaphore>,
    keeping: Arc<Semaphore>,
}

/// A state with the changes that memory has undone, and the blocks that lead further back.
type Rewound = (Snapshot, Vec<Arc<Block>>);

impl Rewinder {
    pub fn new(backend: Arc<dyn Backend>, index: Arc<Index>) -> Arc<Self> {
        Arc::new(Self {
            backend,
            index,
            working: Arc::new(Semaphore::new(MAX_REBUILT)),
            keeping: Arc::new(Semaphore::new(MAX_REBUILT)),
        })
    }

    pub async fn rewind(
        &self,
        shelf: &Shelf,
        revision: Revision,
        namespace: &str,
    ) -> Result<Snapshot, Error> {
        let horizon = self.index.horizon();
        let expired = Error::Expired {
            requested: revision,
            oldest: horizon.max(shelf.lock().history.oldest()),
        };
        if revision < horizon {
            return Err(expired);
        }
        let rewound = match self.in_memory(shelf, revision, namespace) {
            Ok((snapshot, blocks)) if blocks.is_empty() => return Ok(snapshot),
            Ok(rewound) => Some(rewound),
            Err(Error::Expired { .. }) if self.backend.is_shared() => None,
            Err(error) => return Err(error),
        };
        let turn = self.working.clone().acquire_owned().await;
        let rebuilt = match rewound {
            Some((snapshot, blocks)) => {
                let namespace = namespace.to_owned();
                let read = tokio::task::spawn_blocking(move || {
                    let _turn = turn;
                    from_disk(snapshot, &blocks, &namespace)
                });
                read.await.map_err(|_| Error::Closed)?
            }
            None => self.ask_backend(shelf, revision, namespace).await?,
        };
        let rebuilt = rebuilt.ok_or(expired)?;
        self.keep(shelf, namespace, &rebuilt);
        Ok(rebuilt)
    }

    fn in_memory(
        &self,
        shelf: &Shelf,
        revision: Revision,
        namespace: &str,
    ) -> Result<Rewound, Error> {
        let contents = shelf.lock();
        let mut kept = contents.rebuilt.iter().filter_map(|kept| kept.upgrade());
        if let Some(kept) = kept.find(|kept| kept.0 == namespace && kept.1.revision == revision) {
            return Ok((kept.1.clone(), Vec::new()));
        }
        let mut snapshot = contents.snapshot(self.index.revision());
        if revision > snapshot.revision {
            return Err(Error::TooNew {
                requested: revision,
                current: snapshot.revision,
            });
        }
        let Past { blocks, changes } = contents.history.after(revision)?;
        let blocks = blocks.filter(|block| block.may_concern(namespace));
        let changes = changes.filter(|change| is_in(change, namespace));
        let (blocks, changes): (_, Vec<_>) =
            (blocks.cloned().collect(), changes.cloned().collect());
        drop(contents);
        snapshot.revision = revision;
        undo(&mut snapshot, changes, namespace);
        Ok((snapshot, blocks))
    }

    async fn ask_backend(
        &self,
        shelf: &Shelf,
        revision: Revision,
        namespace: &str,
    ) -> Result<Option<Snapshot>, Error> {
        let slash = if namespace.is_empty() { "" } else { "/" };
        let prefix = [&*shelf.prefix, namespace, slash].concat();
        let Some(records) = self.backend.read_at(&prefix, revision).await? else {
            return Ok(None);
        };
        let (now, mut objects) = (shelf.lock().snapshot(0), Objects::default());
        for record in records {
            let unchanged = now
                .get(&record.key[shelf.prefix.len()..])
                .filter(|object| object.revision == record.revision);
            let object = unchanged.cloned();
            objects.insert(object.unwrap_or_else(|| Arc::new(shelf.object_of(record))));
        }
        Ok(Some(Snapshot {
            objects,
            revision,
            ..now
        }))
    }

    fn keep(&self, shelf: &Shelf, namespace: &str, snapshot: &Snapshot) {
        let Ok(place) = self.keeping.clone().try_acquire_owned() else {
            return;
        };
        let kept = Arc::new((namespace.to_owned(), snapshot.clone()));
        let rebuilt = &mut shelf.lock().rebuilt;
        rebuilt.retain(|earlier| earlier.strong_count() > 0);
        rebuilt.push(Arc::downgrade(&kept));
        tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            drop((kept, place));
        });
    }
}

/// `None` if a block has gone meanwhile.
fn from_disk(mut snapshot: Snapshot, blocks: &[Arc<Block>], namespace: &str) -> Option<Snapshot> {
    for block in blocks.iter().rev() {
        undo(&mut snapshot, block.read()?, namespace);
    }
    Some(snapshot)
}

fn is_in(change: &Change, namespace: &str) -> bool {
    namespace.is_empty() || change.object.namespace() == namespace
}

/// Takes back those of `changes` that are later than the snapshot's revision.
fn undo(snapshot: &mut Snapshot, changes: Vec<Change>, namespace: &str) {
    for change in changes.into_iter().rev() {
        if change.revision() > snapshot.revision && is_in(&change, namespace) {
            match change.previous {
                Some(previous) => snapshot.objects.insert(previous),
                None => snapshot.objects.remove(&change.object.key),
            };
        }
    }
}
