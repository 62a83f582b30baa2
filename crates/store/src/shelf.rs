//! The memory behind one collection: its objects, history and watchers, under one short lock.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::encryption::Cipher;
use crate::history::History;
use crate::payload::{Bases, Payload};
use crate::record::{SECRETS, steady_ms, wall_ms};
use crate::snapshot::Objects;
use crate::unclaimed::Kept;
use crate::watchers::Watchers;
use crate::{Change, Layout, Object, Record, Revision, Snapshot};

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
    /// Held while a lookup is being made.
    pub making_lookup: Arc<tokio::sync::Mutex<()>>,
    /// This server's writes that a shared backend is yet to report: the bytes that were sent, and
    /// the object that they are, which saves working it out again.
    pub expected: Mutex<HashMap<Arc<str>, (Bytes, Object)>>,
    bases: Arc<Bases>,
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
    /// Rises whenever the objects or the layout change without a trace in history.
    pub epoch: u64,
}

/// A committed write on its way into a shelf.
pub(crate) struct Update {
    pub shelf: Arc<Shelf>,
    pub object: Arc<Object>,
    pub deleted: bool,
}

impl Shelf {
    pub fn new(prefix: &str, cipher: Cipher, ttl: Option<Duration>, bases: Arc<Bases>) -> Self {
        Self {
            prefix: prefix.into(),
            cipher,
            ttl,
            holds_unreadable: AtomicBool::new(false),
            version: AtomicU64::new(1),
            changed: Notify::new(),
            making_lookup: Arc::default(),
            expected: Mutex::default(),
            bases,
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

    /// The plain bytes of one of its objects, as memory is to hold them. What is secret shares
    /// nothing: a base outlives its object, and sharing shows in the time that a write takes.
    pub fn hold(&self, bytes: &[u8]) -> Payload {
        if *self.prefix == *SECRETS || self.cipher.is_configured() {
            Payload::private(bytes)
        } else {
            self.bases.hold(bytes)
        }
    }

    /// A record under its prefix, decrypted. One that cannot be keeps its bytes, so that whoever
    /// decodes it reports its key.
    pub fn object_of(&self, record: Record) -> Object {
        let key = record.key.get(self.prefix.len()..).unwrap_or_default();
        let expected = self.expected.lock().remove(key);
        if let Some((_, mut object)) = expected.filter(|(sent, _)| *sent == record.data) {
            object.revision = record.revision;
            return object;
        }
        let (data, key_mark) = self.cipher.open(&record.key, record.data);
        let mut object = Object::new(key.into(), record.revision, self.hold(&data));
        (object.key_mark, object.expires) = (key_mark, self.expiry(record.expires));
        object
    }

    /// The same for a record that was kept until the shelf was opened.
    pub fn object_of_kept(&self, key: String, kept: Kept) -> Object {
        let Kept {
            revision,
            expires,
            payload,
        } = kept;
        if self.cipher.is_configured() {
            let data = payload.bytes().into_owned().into();
            return self.object_of(Record {
                key,
                revision,
                expires,
                data,
            });
        }
        let key = key.get(self.prefix.len()..).unwrap_or_default();
        let mut object = Object::new(key.into(), revision, payload);
        object.expires = self.expiry(expires);
        object
    }

    /// When a record's time is up, on the steady clock.
    fn expiry(&self, expires: u64) -> u64 {
        // The clock may have been ahead when the record was written.
        let left = |ttl: Duration| {
            expires
                .saturating_sub(wall_ms())
                .min(ttl.as_millis() as u64)
        };
        self.ttl
            .filter(|_| expires != 0)
            .map_or(0, |ttl| steady_ms() + left(ttl))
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

    /// Drops the lookups, which rest on the layout and on history.
    pub fn begin_epoch(&mut self) {
        self.objects.lookups.clear();
        self.epoch += 1;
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
        self.live_bytes -= object.size();
        self.unreadable -= usize::from(object.payload.sealed().is_some());
        self.expiries.remove(&(object.expires, object.revision));
    }

    fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        self.live_bytes += object.size();
        self.unreadable += usize::from(object.payload.sealed().is_some());
        if object.expires != 0 {
            self.expiries
                .insert((object.expires, object.revision), object.key.clone());
        }
        self.objects.insert(object)
    }
}
