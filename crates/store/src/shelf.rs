//! The memory behind one collection: its objects, history and watchers, under one short lock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::encryption::Cipher;
use crate::history::History;
use crate::index::Index;
use crate::snapshot::Objects;
use crate::watchers::Watchers;
use crate::{Change, Layout, Object, Revision, Snapshot};

pub(crate) struct Shelf {
    /// What all its keys start with in the backend, ending in a slash.
    pub prefix: Box<str>,
    pub cipher: Cipher,
    /// Rises with everything that readers could notice.
    version: AtomicU64,
    pub changed: Notify,
    contents: Mutex<Contents>,
}

#[derive(Default)]
pub(crate) struct Contents {
    pub objects: Objects,
    pub history: History,
    pub watchers: Watchers,
    pub layout: Arc<Layout>,
    /// The keys that expire, by time and revision.
    pub expiries: BTreeMap<(u64, Revision), Arc<str>>,
    pub live_bytes: usize,
    pub closed: bool,
}

/// A committed write on its way into a shelf.
pub(crate) struct Update {
    pub shelf: Arc<Shelf>,
    pub object: Arc<Object>,
    pub deleted: bool,
}

impl Shelf {
    pub fn new(prefix: &str, cipher: Cipher) -> Self {
        Self {
            prefix: prefix.into(),
            cipher,
            version: AtomicU64::new(1),
            changed: Notify::new(),
            contents: Mutex::default(),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock()
    }

    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub fn get(&self, key: &str) -> Option<Arc<Object>> {
        self.lock().objects.get(key).cloned()
    }

    /// Changes the contents, then wakes those whom it concerns, outside the lock.
    pub fn change<T>(&self, change: impl FnOnce(&mut Contents, &mut Vec<Waker>) -> T) -> T {
        let mut wakers = Vec::new();
        let mut contents = self.lock();
        let result = change(&mut contents, &mut wakers);
        self.version.fetch_add(1, Ordering::Release);
        drop(contents);
        wakers.into_iter().for_each(Waker::wake);
        self.changed.notify_waiters();
        result
    }
}

impl Contents {
    /// The revision that these contents reflect. The index moves on only after its shelves have, so
    /// nothing up to its revision is missing here.
    pub fn revision(&self, index: &Index) -> Revision {
        index.revision().max(self.history.latest())
    }

    pub fn snapshot(&self, index: &Index) -> Snapshot {
        Snapshot {
            objects: self.objects.clone(),
            revision: self.revision(index),
            layout: self.layout.clone(),
        }
    }

    pub fn apply(&mut self, update: &Update, wakers: &mut Vec<Waker>) {
        let object = update.object.clone();
        let previous = if update.deleted {
            self.objects.remove(&object.key)
        } else {
            self.insert(object.clone())
        };
        if let Some(previous) = &previous {
            self.live_bytes -= previous.data.len();
            self.expiries.remove(&(previous.expires, previous.revision));
        }
        let change = Change {
            previous,
            object,
            deleted: update.deleted,
        };
        self.watchers.deliver(&change, &self.layout, wakers);
        self.history.push(change);
    }

    /// Replaces every object, without a trace in history.
    pub fn fill(&mut self, objects: impl Iterator<Item = Object>) {
        (self.objects, self.expiries, self.live_bytes) = Default::default();
        for object in objects {
            self.insert(Arc::new(object));
        }
    }

    fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        self.live_bytes += object.data.len();
        if object.expires != 0 {
            self.expiries
                .insert((object.expires, object.revision), object.key.clone());
        }
        self.objects.insert(object)
    }
}
