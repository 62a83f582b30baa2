//! Everything that a backend holds, in memory. Backends publish committed writes here, in order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::backend::Record;
use crate::encryption::Cipher;
use crate::history::History;
use crate::shelf::{Contents, Shelf, Update};
use crate::{Layout, Object, Revision};

/// History may always take this much, and half of the live data's size if that is more.
pub(crate) const HISTORY_BYTES: usize = 16 << 20;

pub(crate) struct Index {
    revision: AtomicU64,
    advanced: Notify,
    history_budget: usize,
    /// Held while publishing. Readers never take it.
    catalog: Mutex<Catalog>,
}

#[derive(Default)]
struct Catalog {
    shelves: HashMap<Box<str>, Arc<Shelf>>,
    /// What lies under prefixes that nobody has opened, as the backend holds it.
    unclaimed: BTreeMap<String, Record>,
    /// Nothing unclaimed has changed since this revision.
    unclaimed_floor: Revision,
    history_bytes: usize,
    live_bytes: usize,
}

impl Index {
    pub fn new(history_budget: usize) -> Arc<Self> {
        let (revision, advanced, catalog) = Default::default();
        Arc::new(Self {
            revision,
            advanced,
            history_budget,
            catalog,
        })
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

    fn advance(&self, revision: Revision) {
        self.revision.store(revision, Ordering::Release);
        self.advanced.notify_waiters();
    }

    /// Replaces everything by what the backend holds at `revision`. Open watches expire.
    pub fn load(&self, records: Vec<Record>, revision: Revision) {
        let mut catalog = self.catalog.lock();
        catalog.unclaimed = records
            .into_iter()
            .map(|record| (record.key.clone(), record))
            .collect();
        catalog.unclaimed_floor = revision;
        // The revision may go back, if the backend was restored: lower it before any shelf is refilled.
        self.revision.fetch_min(revision, Ordering::Release);
        for shelf in catalog.shelves.values().cloned().collect::<Vec<_>>() {
            catalog.claim(&shelf);
        }
        self.advance(revision);
    }

    /// The shelf for `prefix`, set to `layout`. Watches from an earlier opening end.
    pub fn open(&self, prefix: &str, cipher: Cipher, layout: Arc<Layout>) -> Arc<Shelf> {
        let mut catalog = self.catalog.lock();
        let Some(shelf) = catalog.shelves.get(prefix).cloned() else {
            let shelf = Arc::new(Shelf::new(prefix, cipher));
            shelf.lock().layout = layout;
            catalog.claim(&shelf);
            catalog.shelves.insert(prefix.into(), shelf.clone());
            return shelf;
        };
        catalog.change(&shelf, |contents, wakers| {
            (contents.layout, contents.closed) = (layout, false);
            contents.watchers.close(wakers);
        });
        shelf
    }

    /// Ends a shelf's watches and frees all but its objects, unless it has been opened again since
    /// it was given `layout`.
    pub fn close(&self, shelf: &Shelf, layout: &Arc<Layout>) {
        let mut catalog = self.catalog.lock();
        if Arc::ptr_eq(&shelf.lock().layout, layout) {
            catalog.close(shelf);
        }
        let mut floor = catalog.unclaimed_floor;
        catalog.shelves.retain(|_, shelf| {
            let contents = shelf.lock();
            let forgotten =
                contents.closed && contents.objects.is_empty() && Arc::strong_count(shelf) == 1;
            if forgotten {
                floor = floor.max(contents.history.latest());
            }
            !forgotten
        });
        catalog.unclaimed_floor = floor;
    }

    pub fn close_all(&self) {
        let mut catalog = self.catalog.lock();
        for shelf in catalog.shelves.values().cloned().collect::<Vec<_>>() {
            catalog.close(&shelf);
        }
    }

    /// Shows durable writes, in the order of their revisions, to readers and watchers.
    pub fn publish(&self, updates: &[Update]) {
        let Some(last) = updates.last() else { return };
        let mut catalog = self.catalog.lock();
        catalog.apply(updates);
        self.advance(last.object.revision);
        catalog.trim(self.history_budget);
    }

    /// Shows what one revision wrote or, where the flag is set, deleted. There may be nothing.
    pub fn publish_records(
        &self,
        changes: impl Iterator<Item = (Record, bool)>,
        revision: Revision,
    ) {
        let mut catalog = self.catalog.lock();
        let updates: Vec<_> = changes
            .filter_map(|(record, deleted)| catalog.route(record, deleted))
            .collect();
        catalog.apply(&updates);
        self.advance(revision);
        catalog.trim(self.history_budget);
    }
}

impl Catalog {
    /// Changes a shelf, keeping the totals true.
    fn change(&mut self, shelf: &Shelf, change: impl FnOnce(&mut Contents, &mut Vec<Waker>)) {
        shelf.change(|contents, wakers| {
            self.history_bytes -= contents.history.bytes();
            self.live_bytes -= contents.live_bytes;
            change(contents, wakers);
            self.history_bytes += contents.history.bytes();
            self.live_bytes += contents.live_bytes;
        });
    }

    fn apply(&mut self, updates: &[Update]) {
        for run in updates.chunk_by(|one, next| Arc::ptr_eq(&one.shelf, &next.shelf)) {
            self.change(&run[0].shelf, |contents, wakers| {
                run.iter().for_each(|update| contents.apply(update, wakers));
            });
        }
    }

    /// The update for the shelf that a record belongs on. Without such a shelf it is noted as unclaimed.
    fn route(&mut self, record: Record, deleted: bool) -> Option<Update> {
        let mut prefixes = record
            .key
            .match_indices('/')
            .map(|(slash, _)| &record.key[..=slash]);
        let Some(shelf) = prefixes
            .find_map(|prefix| self.shelves.get(prefix))
            .cloned()
        else {
            self.unclaimed_floor = record.revision;
            if deleted {
                self.unclaimed.remove(&record.key);
            } else {
                self.unclaimed.insert(record.key.clone(), record);
            }
            return None;
        };
        let object = if deleted {
            shelf
                .get(&record.key[shelf.prefix.len()..])?
                .tombstone(record.revision, None)
        } else {
            object_of(&shelf, record)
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
        self.change(shelf, |contents, wakers| {
            contents.fill(
                records
                    .into_iter()
                    .map(|(_, record)| object_of(shelf, record)),
            );
            contents.history = History::starting_at(floor);
            contents.watchers.interrupt(floor, wakers);
        });
    }

    fn close(&mut self, shelf: &Shelf) {
        self.change(shelf, |contents, wakers| {
            contents.history = History::starting_at(contents.history.latest());
            (contents.layout, contents.closed) = (Arc::default(), true);
            contents.watchers.close(wakers);
        });
    }

    /// Takes from the longest history, so that a busy collection cannot push out a quiet one's.
    fn trim(&mut self, minimum: usize) {
        let budget = minimum.max(self.live_bytes / 2);
        while self.history_bytes > budget {
            let Some(longest) = self
                .shelves
                .values()
                .max_by_key(|shelf| shelf.lock().history.bytes())
            else {
                return;
            };
            let history = &mut longest.lock().history;
            let before = history.bytes();
            // Shedding more than is needed makes the search above rare.
            history.shed(self.history_bytes - budget + budget / 32);
            self.history_bytes -= before - history.bytes();
        }
    }
}

/// A record that cannot be decrypted keeps its bytes, so that whoever decodes it reports its key.
fn object_of(shelf: &Shelf, record: Record) -> Object {
    let (data, stale) = shelf.cipher.open(&record.key, record.data);
    let key = record.key.get(shelf.prefix.len()..).unwrap_or_default();
    let mut object = Object::new(key.into(), record.revision, data);
    (object.expires, object.stale) = (record.expires, stale);
    object
}
