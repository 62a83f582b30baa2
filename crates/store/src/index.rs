//! Everything that a backend holds, in memory. Backends publish committed writes here, in order.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::task::Waker;
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::encryption::Cipher;
use crate::history::{History, Spill, Timeline};
use crate::payload::Bases;
use crate::shelf::{Contents, OBJECT_OVERHEAD, Shelf, Update};
use crate::unclaimed::{Kept, Unclaimed};
use crate::watchers::Pace;
use crate::{Layout, Record, Revision};

/// Changes are kept at least this long, room permitting.
const RETENTION: Duration = Duration::from_mins(5);
/// How much history goes to disk at a time, and so how much a watcher reads back at a time.
const BLOCK_BYTES: usize = 512 << 10;

/// Less than this is not worth giving back to the system.
const NOTABLE_BYTES: usize = 8 << 20;

/// The room that history may take.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    /// It may also take a thirty-second of the objects' size, if that is more.
    pub memory: usize,
    pub disk: u64,
}

impl Default for Room {
    fn default() -> Self {
        Self {
            memory: 16 << 20,
            disk: 2 << 30,
        }
    }
}

pub(crate) struct Index {
    revision: AtomicU64,
    advanced: Notify,
    footprint: AtomicUsize,
    /// Is told when much memory has been freed.
    pub shrunk: Notify,
    room: Room,
    /// How long a past state can be listed; zero for as long as history has it.
    page_life: Duration,
    timeline: Mutex<Timeline>,
    pub spill: Spill,
    pub bases: Arc<Bases>,
    /// Held while publishing. Readers never take it.
    shelves: Mutex<Shelves>,
}

#[derive(Default)]
struct Shelves {
    open: HashMap<Box<str>, Arc<Shelf>>,
    unclaimed: Unclaimed,
    /// Nothing unclaimed has changed since this revision.
    unclaimed_floor: Revision,
    history_bytes: usize,
    footprint: usize,
    /// The most that those two have come to since memory was last said to have been freed.
    peak: usize,
}

impl Index {
    /// History that overflows goes to the directory `scratch`.
    pub fn new(room: Room, scratch: PathBuf, page_life: Duration) -> Arc<Self> {
        let retention = page_life.max(RETENTION);
        let shortest = Some(page_life).filter(|life| !life.is_zero());
        let step = shortest.unwrap_or(RETENTION).max(Duration::from_secs(1)) / 16;
        Arc::new(Self {
            revision: AtomicU64::new(0),
            advanced: Notify::new(),
            footprint: AtomicUsize::new(0),
            shrunk: Notify::new(),
            room,
            page_life,
            timeline: Mutex::new(Timeline::new(retention, step)),
            spill: Spill::new(scratch, room.disk, retention),
            bases: Arc::default(),
            shelves: Mutex::default(),
        })
    }

    /// The memory that all objects take.
    pub fn footprint(&self) -> usize {
        self.footprint.load(Ordering::Relaxed)
    }

    pub fn page_life(&self) -> Option<Duration> {
        Some(self.page_life).filter(|life| !life.is_zero())
    }

    /// States before this revision are too old to be listed, as after etcd's compaction.
    pub fn horizon(&self) -> Revision {
        self.page_life().map_or(0, |life| self.reached(life))
    }

    fn reached(&self, age: Duration) -> Revision {
        self.timeline.lock().reached(Instant::now(), age)
    }

    /// The latest revision that every shelf reflects.
    pub fn revision(&self) -> Revision {
        self.revision.load(Ordering::Acquire)
    }

    pub async fn reach(&self, revision: Revision) {
        while self.revision() < revision {
            let advanced = self.advanced.notified();
            if self.revision() < revision {
                advanced.await;
            }
        }
    }

    fn advance(&self, shelves: &mut Shelves, revision: Revision) {
        self.footprint.store(shelves.footprint, Ordering::Relaxed);
        self.revision.store(revision, Ordering::Release);
        self.advanced.notify_waiters();
        self.timeline.lock().mark(Instant::now(), revision);
        self.trim(shelves);
        let held = shelves.footprint + shelves.history_bytes;
        shelves.peak = shelves.peak.max(held);
        if shelves.peak - held > NOTABLE_BYTES {
            shelves.peak = held;
            self.shrunk.notify_one();
        }
    }

    /// Takes from the longest history, so that a busy collection cannot push out a quiet one's.
    fn trim(&self, shelves: &mut Shelves) {
        let budget = self.room.memory.max(shelves.footprint / 32);
        while shelves.history_bytes > budget {
            let open = shelves.open.values();
            let Some(longest) = open.max_by_key(|shelf| shelf.lock().history.bytes()) else {
                return;
            };
            let (after, changes) = longest.lock().history.front(BLOCK_BYTES.min(budget / 8));
            let outdated = self.reached(self.page_life.max(RETENTION));
            let block = changes
                .last()
                .filter(|last| last.revision() > outdated)
                .and_then(|_| self.spill.keep(after, &changes));
            let history = &mut longest.lock().history;
            let before = history.bytes();
            history.retire(changes.len(), block);
            shelves.history_bytes -= before - history.bytes();
        }
    }

    /// A record as memory holds it until its collection is opened.
    pub fn keep(&self, record: Record) -> (String, Kept) {
        Kept::of(record, &self.bases)
    }

    /// Replaces everything by what the backend holds at `revision`. Open watches expire.
    pub fn load(&self, records: Unclaimed, revision: Revision) {
        let mut shelves = self.shelves.lock();
        shelves.footprint -= shelves.unclaimed.values().map(weight).sum::<usize>();
        shelves.footprint += records.values().map(weight).sum::<usize>();
        shelves.unclaimed = records;
        shelves.unclaimed_floor = revision;
        // The revision may go back, if the backend was restored: lower it before any shelf is refilled.
        self.revision.fetch_min(revision, Ordering::Release);
        for shelf in shelves.open.values().cloned().collect::<Vec<_>>() {
            shelves.claim(&shelf);
        }
        self.advance(&mut shelves, revision);
    }

    /// Whether there is a key that starts with `prefix`, which ends in a slash.
    pub fn holds(&self, prefix: &str) -> bool {
        let shelves = self.shelves.lock();
        let mut later = shelves.unclaimed.range(prefix.to_owned()..);
        later.next().is_some_and(|(key, _)| key.starts_with(prefix))
            || shelves
                .open
                .values()
                .any(|shelf| shelf.prefix.starts_with(prefix) && !shelf.lock().objects.is_empty())
    }

    pub fn open_shelves(&self) -> Vec<Arc<Shelf>> {
        self.shelves.lock().open.values().cloned().collect()
    }

    /// The values that are still encrypted, for want of a key or because nobody has asked for them.
    pub fn sealed_values(&self) -> Vec<Bytes> {
        let shelves = self.shelves.lock();
        let unclaimed = shelves
            .unclaimed
            .values()
            .filter_map(|kept| kept.payload.sealed());
        let mut values: Vec<_> = unclaimed.map(Bytes::copy_from_slice).collect();
        for shelf in shelves
            .open
            .values()
            .filter(|shelf| shelf.holds_unreadable())
        {
            let snapshot = shelf.lock().snapshot(0);
            let sealed = snapshot.iter().filter_map(|object| object.payload.sealed());
            values.extend(sealed.map(Bytes::copy_from_slice));
        }
        values
    }

    /// Decrypts what could not be before. Where that works, watches expire: they saw other objects.
    pub fn decrypt_again(&self) {
        let mut shelves = self.shelves.lock();
        let open: Vec<_> = shelves.open.values().cloned().collect();
        for shelf in open.iter().filter(|shelf| shelf.holds_unreadable()) {
            let snapshot = shelf.lock().snapshot(self.revision());
            let sealed = snapshot
                .iter()
                .filter_map(|old| Some((old, old.payload.sealed()?)));
            let opened = sealed.map(|(old, unread)| {
                let mut object = shelf.object_of(Record {
                    key: [&*shelf.prefix, old.key()].concat(),
                    revision: old.revision,
                    expires: 0,
                    data: Cipher::as_stored(unread),
                });
                object.expires = old.expires;
                object
            });
            let opened: Vec<_> = opened
                .filter(|object| object.payload.sealed().is_none())
                .collect();
            if !opened.is_empty() {
                shelves.change(shelf, |contents, wakers| {
                    opened.into_iter().for_each(|object| contents.amend(object));
                    start_over(contents, snapshot.revision(), wakers);
                });
            }
        }
    }

    /// The shelf for `prefix`, set to `layout`. Watches from an earlier opening end.
    pub fn open(
        &self,
        prefix: &str,
        cipher: Cipher,
        ttl: Option<Duration>,
        layout: Arc<Layout>,
    ) -> Arc<Shelf> {
        let mut shelves = self.shelves.lock();
        let Some(shelf) = shelves.open.get(prefix).cloned() else {
            let shelf = Arc::new(Shelf::new(prefix, cipher, ttl, self.bases.clone()));
            shelf.lock().layout = layout;
            shelves.claim(&shelf);
            shelves.open.insert(prefix.into(), shelf.clone());
            return shelf;
        };
        shelves.change(&shelf, |contents, wakers| {
            (contents.layout, contents.closed) = (layout, false);
            contents.begin_epoch();
            contents.watchers.end(Pace::Closed, wakers);
        });
        shelf
    }

    /// Ends a shelf's watches and frees all but its objects, unless it has been opened again since
    /// it was given `layout`.
    pub fn close(&self, shelf: &Shelf, layout: &Arc<Layout>) {
        let mut shelves = self.shelves.lock();
        if Arc::ptr_eq(&shelf.lock().layout, layout) {
            shelves.close(shelf);
        }
        let mut floor = shelves.unclaimed_floor;
        shelves.open.retain(|_, shelf| {
            let contents = shelf.lock();
            let forgotten =
                contents.closed && contents.objects.is_empty() && Arc::strong_count(shelf) == 1;
            if forgotten {
                floor = floor.max(contents.history.latest());
            }
            !forgotten
        });
        shelves.unclaimed_floor = floor;
    }

    pub fn close_all(&self) {
        let mut shelves = self.shelves.lock();
        for shelf in shelves.open.values().cloned().collect::<Vec<_>>() {
            shelves.close(&shelf);
        }
        self.spill.clear();
    }

    /// Shows durable writes, in the order of their revisions, to readers and watchers.
    pub fn publish(&self, updates: &[Update]) {
        let Some(last) = updates.last() else { return };
        let mut shelves = self.shelves.lock();
        shelves.apply(updates);
        self.advance(&mut shelves, last.object.revision);
    }

    /// Shows what one revision wrote or, where the flag is set, deleted. There may be nothing.
    pub fn publish_records(
        &self,
        changes: impl Iterator<Item = (Record, bool)>,
        revision: Revision,
    ) {
        let mut shelves = self.shelves.lock();
        let updates: Vec<_> = changes
            .filter_map(|(record, deleted)| shelves.route(record, deleted, &self.bases))
            .collect();
        shelves.apply(&updates);
        self.advance(&mut shelves, revision);
    }
}

impl Shelves {
    /// Changes a shelf, keeping the totals true.
    fn change(&mut self, shelf: &Shelf, change: impl FnOnce(&mut Contents, &mut Vec<Waker>)) {
        shelf.change(|contents, wakers| {
            self.history_bytes -= contents.history.bytes();
            self.footprint -= contents.footprint();
            change(contents, wakers);
            self.history_bytes += contents.history.bytes();
            self.footprint += contents.footprint();
        });
    }

    fn apply(&mut self, updates: &[Update]) {
        for run in updates.chunk_by(|one, next| Arc::ptr_eq(&one.shelf, &next.shelf)) {
            prepare_routing(run);
            self.change(&run[0].shelf, |contents, wakers| {
                run.iter().for_each(|update| contents.apply(update, wakers));
            });
        }
    }

    /// The update for the shelf that a record belongs on. Without such a shelf it is noted as unclaimed.
    fn route(&mut self, record: Record, deleted: bool, bases: &Bases) -> Option<Update> {
        let mut prefixes = record
            .key
            .match_indices('/')
            .map(|(slash, _)| &record.key[..=slash]);
        let Some(shelf) = prefixes.find_map(|prefix| self.open.get(prefix)).cloned() else {
            self.unclaimed_floor = record.revision;
            let replaced = if deleted {
                self.unclaimed.remove(&record.key)
            } else {
                let (key, kept) = Kept::of(record, bases);
                self.footprint += weight(&kept);
                self.unclaimed.insert(key, kept)
            };
            self.footprint -= replaced.as_ref().map_or(0, weight);
            return None;
        };
        let object = if deleted {
            shelf
                .get(&record.key[shelf.prefix.len()..])?
                .tombstone(record.revision, None)
        } else {
            shelf.object_of(record)
        };
        Some(Update {
            shelf,
            object: Arc::new(object),
            deleted,
        })
    }

    /// Moves the unclaimed records under a shelf's prefix onto it.
    fn claim(&mut self, shelf: &Shelf) {
        let (start, floor) = (shelf.prefix.to_string(), self.unclaimed_floor);
        let end = format!("{}0", start.trim_end_matches('/'));
        let records: Vec<_> = self.unclaimed.extract_if(start..end, |_, _| true).collect();
        self.footprint -= records
            .iter()
            .map(|(_, record)| weight(record))
            .sum::<usize>();
        self.change(shelf, |contents, wakers| {
            contents.fill(
                records
                    .into_iter()
                    .map(|(key, kept)| shelf.object_of_kept(key, kept)),
            );
            start_over(contents, floor, wakers);
        });
    }

    fn close(&mut self, shelf: &Shelf) {
        self.change(shelf, |contents, wakers| {
            contents.history = History::starting_at(contents.history.latest());
            (contents.layout, contents.closed) = (Arc::default(), true);
            contents.begin_epoch();
            contents.watchers.end(Pace::Closed, wakers);
        });
    }
}

fn weight(kept: &Kept) -> usize {
    kept.payload.size() + OBJECT_OVERHEAD
}

/// Forgets the past, which no longer leads to what the shelf holds.
fn start_over(contents: &mut Contents, floor: Revision, wakers: &mut Vec<Waker>) {
    contents.history = History::starting_at(floor);
    contents.rebuilt.clear();
    contents.begin_epoch();
    contents.watchers.end(Pace::Expired, wakers);
}

/// Decodes what routing and lookups will read, before the lock that readers share is taken.
fn prepare_routing(updates: &[Update]) {
    let shelf = &updates[0].shelf;
    let contents = shelf.lock();
    let (has_lookups, interests) = (
        !contents.objects.lookups.is_empty(),
        &contents.watchers.interests,
    );
    if !has_lookups && !interests.read_objects() {
        return;
    }
    let (interests, layout) = (interests.clone(), contents.layout.clone());
    drop(contents);
    for update in updates {
        let current = (!update.deleted).then(|| update.object.clone());
        if let Some(current) = current.as_ref().filter(|_| has_lookups) {
            layout.selectable(current);
        }
        for object in shelf.get(update.object.key()).into_iter().chain(current) {
            interests.prepare(&object, &layout);
        }
    }
}
