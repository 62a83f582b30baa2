//! The open watches of one collection, and the delivery of changes to them.

use std::sync::Arc;
use std::task::Waker;

use foldhash::HashMap;

use crate::watch::{Event, Shared};
use crate::{Change, Layout, Revision, Selection};

/// A watcher that has this much waiting loses its queue, and reads on from history.
const MAX_QUEUED_EVENTS: usize = 2048;
const MAX_QUEUED_BYTES: usize = 4 << 20;

pub(crate) type WatcherId = u64;

pub(crate) struct Watcher {
    pub selection: Selection,
    /// Every chosen change up to this revision has been handed out, or was not asked for.
    pub position: Revision,
    /// Whether changes are queued as they commit. If not, they are read from history.
    pub live: bool,
    /// Whether the watch ends once its queue has been handed out.
    pub closed: bool,
    pub waker: Option<Waker>,
    queue: Vec<Event>,
    queued_bytes: usize,
}

impl Watcher {
    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn take_queue(&mut self) -> Vec<Event> {
        self.queued_bytes = 0;
        std::mem::take(&mut self.queue)
    }

    fn push(&mut self, event: Event) {
        if self.queue.is_empty() {
            self.position = self.position.max(event.revision() - 1);
        }
        self.queued_bytes += event.object().data.len();
        self.queue.push(event);
        if self.queue.len() > MAX_QUEUED_EVENTS || self.queued_bytes > MAX_QUEUED_BYTES {
            self.fall_behind();
        }
    }

    fn fall_behind(&mut self) {
        self.take_queue();
        self.live = false;
    }
}

type Buckets = HashMap<String, Vec<WatcherId>>;

/// Each watcher is filed once, under the narrowest part of its selection.
#[derive(Default)]
pub(crate) struct Watchers {
    all: HashMap<WatcherId, Watcher>,
    by_name: Buckets,
    by_field: Buckets,
    /// Those that want every namespace are under the empty one.
    by_namespace: Buckets,
    last_id: WatcherId,
}

impl Watchers {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn get_mut(&mut self, id: WatcherId) -> Option<&mut Watcher> {
        self.all.get_mut(&id)
    }

    pub fn add(&mut self, selection: Selection, position: Revision, live: bool) -> WatcherId {
        self.last_id += 1;
        let id = self.last_id;
        let (buckets, key) = self.place(&selection);
        buckets.entry(key.to_owned()).or_default().push(id);
        let queue = Vec::new();
        self.all.insert(
            id,
            Watcher {
                selection,
                position,
                live,
                closed: false,
                waker: None,
                queue,
                queued_bytes: 0,
            },
        );
        id
    }

    pub fn remove(&mut self, id: WatcherId) {
        let Some(watcher) = self.all.remove(&id) else {
            return;
        };
        let (buckets, key) = self.place(&watcher.selection);
        if let Some(bucket) = buckets.get_mut(key) {
            bucket.retain(|&other| other != id);
            if bucket.is_empty() {
                buckets.remove(key);
            }
        }
    }

    fn place<'a>(&mut self, selection: &'a Selection) -> (&mut Buckets, &'a str) {
        match (&selection.name, &selection.field) {
            (Some(name), _) => (&mut self.by_name, name),
            (None, Some(value)) => (&mut self.by_field, value),
            (None, None) => (
                &mut self.by_namespace,
                selection.namespace.as_deref().unwrap_or_default(),
            ),
        }
    }

    /// Queues `change` for the live watchers that it concerns, and collects their wakers.
    pub fn deliver(&mut self, change: &Change, layout: &Layout, wakers: &mut Vec<Waker>) {
        if self.all.is_empty() {
            return;
        }
        let object = &change.object;
        let mut buckets = [
            self.by_namespace.get(""),
            None,
            self.by_name.get(object.name()),
            None,
            None,
        ];
        if !object.namespace().is_empty() {
            buckets[1] = self.by_namespace.get(object.namespace());
        }
        if !self.by_field.is_empty() {
            let before = change
                .previous
                .as_ref()
                .map(|previous| layout.indexed_value(previous));
            let after = change
                .current()
                .map(|current| layout.indexed_value(current));
            buckets[3] = before.and_then(|value| self.by_field.get(value));
            buckets[4] = after
                .filter(|_| after != before)
                .and_then(|value| self.by_field.get(value));
        }
        let mut shared = None;
        for id in buckets.into_iter().flatten().flatten() {
            let Some(watcher) = self.all.get_mut(id) else {
                continue;
            };
            if !watcher.live || change.revision() <= watcher.position {
                continue;
            }
            let Some(kind) = Event::kind_for(change, &watcher.selection, layout) else {
                continue;
            };
            let shared = shared.get_or_insert_with(|| Shared::new(change));
            watcher.push(Event::new(kind, Arc::clone(shared)));
            wakers.extend(watcher.waker.take());
        }
    }

    /// Sends every watcher to before the start of history, where it will learn that changes were missed.
    pub fn interrupt(&mut self, floor: Revision, wakers: &mut Vec<Waker>) {
        for watcher in self.all.values_mut() {
            watcher.fall_behind();
            watcher.position = watcher.position.min(floor.saturating_sub(1));
            wakers.extend(watcher.waker.take());
        }
    }

    /// Ends every watch, after what it has queued.
    pub fn close(&mut self, wakers: &mut Vec<Waker>) {
        for watcher in self.all.values_mut() {
            (watcher.live, watcher.closed) = (false, true);
            wakers.extend(watcher.waker.take());
        }
    }
}
