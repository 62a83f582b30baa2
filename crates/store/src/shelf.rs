//! The memory behind one collection: its objects, history and watchers, under one short lock.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::encryption::Cipher;
use crate::history::History;
use crate::record::{steady_ms, wall_ms};
use crate::snapshot::Objects;
use crate::watchers::Watchers;
use crate::{Change, ENCRYPTED, Layout, Object, Record, Revision, Snapshot};

/// The memory that an object takes besides its bytes: its key, its labels and its place in the tree.
pub(crate) const OBJECT_OVERHEAD: usize = 512;

pub(crate) struct Shelf {
    /// What all its keys start with in the backend, ending in a slash.
    pub prefix: Box<str>,
    pub cipher: Cipher,
    /// How long an object lives after its last write.
    pub ttl: Option<Duration>,
    holds_unreadable: AtomicBool,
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
    /// How many objects no key at hand decrypts.
    pub unreadable: usize,
    /// Past states that lists are paging through, each of one namespace or of all.
    pub rebuilt: Vec<Weak<(String, Snapshot)>>,
    pub closed: bool,
}

/// A committed write on its way into a shelf.
pub(crate) struct Update {
    pub shelf: Arc<Shelf>,
    pub object: Arc<Object>,
    pub deleted: bool,
}

impl Shelf {
    pub fn new(prefix: &str, cipher: Cipher, ttl: Option<Duration>) -> Self {
        Self {
            prefix: prefix.into(),
            cipher,
            ttl,
            holds_unreadable: AtomicBool::new(false),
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

    pub fn holds_unreadable(&self) -> bool {
        self.holds_unreadable.load(Ordering::Relaxed)
    }

    /// A record under its prefix, decrypted. One that cannot be keeps its bytes, so that whoever
    /// decodes it reports its key.
    pub fn object_of(&self, record: Record) -> Object {
        let (data, key_mark) = self.cipher.open(&record.key, record.data);
        let key = record.key.get(self.prefix.len()..).unwrap_or_default();
        let mut object = Object::new(key.into(), record.revision, data);
        object.key_mark = key_mark;
        if let Some(ttl) = self.ttl.filter(|_| record.expires != 0) {
            // The clock may have been ahead when the record was written.
            let left = record.expires.saturating_sub(wall_ms());
            object.expires = steady_ms() + left.min(ttl.as_millis() as u64);
        }
        object
    }

    /// Changes the contents, then wakes those whom it concerns, outside the lock.
    pub fn change<T>(&self, change: impl FnOnce(&mut Contents, &mut Vec<Waker>) -> T) -> T {
        let mut wakers = Vec::new();
        let mut contents = self.lock();
        let result = change(&mut contents, &mut wakers);
        self.holds_unreadable
            .store(contents.unreadable > 0, Ordering::Relaxed);
        self.version.fetch_add(1, Ordering::Release);
        drop(contents);
        wakers.into_iter().for_each(Waker::wake);
        self.changed.notify_waiters();
        result
    }
}

impl Contents {
    /// The memory that its objects take.
    pub fn footprint(&self) -> usize {
        self.live_bytes + self.objects.len() * OBJECT_OVERHEAD
    }

    /// The revision that these contents reflect, given the index's as read under the lock. The index
    /// moves on only after its shelves have, so nothing up to its revision is missing here.
    pub fn revision(&self, reached: Revision) -> Revision {
        reached.max(self.history.latest())
    }

    pub fn snapshot(&self, reached: Revision) -> Snapshot {
        Snapshot {
            objects: self.objects.clone(),
            revision: self.revision(reached),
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
            self.forget(previous);
        }
        let change = Change {
            previous,
            object,
            deleted: update.deleted,
        };
        self.watchers.route(&change, &self.layout, wakers);
        self.history.push(change);
    }

    /// Replaces every object, without a trace in history.
    pub fn fill(&mut self, objects: impl Iterator<Item = Object>) {
        (
            self.objects,
            self.expiries,
            self.live_bytes,
            self.unreadable,
        ) = Default::default();
        for object in objects {
            self.insert(Arc::new(object));
        }
    }

    /// Puts another reading of an object in its place, without a trace in history.
    pub fn amend(&mut self, object: Object) {
        if let Some(earlier) = self.objects.remove(&object.key) {
            self.forget(&earlier);
        }
        self.insert(Arc::new(object));
    }

    fn forget(&mut self, object: &Object) {
        self.live_bytes -= object.data.len();
        self.unreadable -= usize::from(object.data.starts_with(ENCRYPTED));
        self.expiries.remove(&(object.expires, object.revision));
    }

    fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        self.live_bytes += object.data.len();
        self.unreadable += usize::from(object.data.starts_with(ENCRYPTED));
        if object.expires != 0 {
            self.expiries
                .insert((object.expires, object.revision), object.key.clone());
        }
        self.objects.insert(object)
    }
}
