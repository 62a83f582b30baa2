//! The open watches of one collection, and the routing of changes to them.
//!
//! Routing runs in the commit, so it only looks watchers up by what a change's object has. Whether
//! the rest of a selection holds is for each watcher to find out, in its own time.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::task::Waker;

use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};

use crate::event::Shared;
use crate::{Change, FieldSet, Layout, Object, Revision, Selection};

/// A watcher that has this much waiting loses its queue, and reads on from history.
const MAX_QUEUED_EVENTS: usize = 2048;
const MAX_QUEUED_BYTES: usize = 4 << 20;

pub(crate) type WatcherId = u64;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    /// Changes are queued as they commit.
    Live,
    /// They are read from history.
    Behind,
    /// Some can no longer be had.
    Expired,
    /// The watch ends once its queue has been handed out.
    Closed,
}

pub(crate) struct Watcher {
    /// Every chosen change up to this revision has been handed out, or was not asked for.
    pub position: Revision,
    pub pace: Pace,
    pub waker: Option<Waker>,
    selection: Arc<Selection>,
    queue: Vec<Arc<Shared>>,
    queued_bytes: usize,
}

impl Watcher {
    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn take_queue(&mut self) -> Vec<Arc<Shared>> {
        self.queued_bytes = 0;
        std::mem::take(&mut self.queue)
    }

    fn push(&mut self, shared: Arc<Shared>) {
        if self.queue.is_empty() {
            self.position = self.position.max(shared.change.revision() - 1);
        }
        self.queued_bytes += shared.change.object.size();
        self.queue.push(shared);
        if self.queue.len() > MAX_QUEUED_EVENTS || self.queued_bytes > MAX_QUEUED_BYTES {
            self.take_queue();
            self.pace = Pace::Behind;
        }
    }
}

/// The narrowest part of a selection, under which its watcher is filed.
#[derive(Clone, Copy, Hash)]
enum Anchor<'a> {
    Everything,
    Name(&'a str),
    Field(&'a str),
    /// A set's tag, a position in it and a value.
    Computed(u64, usize, &'a str),
    Label(&'a [u8], &'a [u8]),
}

impl<'a> Anchor<'a> {
    fn of(selection: &'a Selection) -> Self {
        if let Some(name) = &selection.name {
            Self::Name(name)
        } else if let Some(value) = &selection.field {
            Self::Field(value)
        } else if let Some(field) = &selection.computed {
            Self::Computed(field.set.tag(), field.position, &field.value)
        } else if let Some((key, value)) = selection.labels.first() {
            Self::Label(key.as_bytes(), value.as_bytes())
        } else {
            Self::Everything
        }
    }
}

/// How many watchers are filed under each sort of anchor, and so what routing must know of an object.
#[derive(Clone, Default)]
pub(crate) struct Interests {
    names: usize,
    fields: usize,
    labels: usize,
    computed: Vec<(Arc<FieldSet>, usize, usize)>,
}

impl Interests {
    /// Whether routing reads objects, which may have to be decoded for it.
    pub fn read_objects(&self) -> bool {
        self.fields + self.labels + self.computed.len() > 0
    }

    /// Works out and keeps what routing will ask of `object`, so that it need not under the lock.
    pub fn prepare(&self, object: &Object, layout: &Layout) {
        self.anchors(object, layout, |_| {});
    }

    fn anchors(&self, object: &Object, layout: &Layout, mut visit: impl FnMut(Anchor<'_>)) {
        if self.fields > 0 {
            visit(Anchor::Field(layout.indexed_value(object)));
        }
        if self.labels > 0 {
            let labels = layout.selectable(object).labels();
            labels.for_each(|(key, value)| visit(Anchor::Label(key, value)));
        }
        for (set, position, _) in &self.computed {
            let values = set.of(object);
            visit(Anchor::Computed(
                set.tag(),
                *position,
                values.field(*position),
            ));
        }
    }

    fn count(&mut self, selection: &Selection, step: isize) {
        let count = match (Anchor::of(selection), &selection.computed) {
            (Anchor::Name(_), _) => &mut self.names,
            (Anchor::Field(_), _) => &mut self.fields,
            (Anchor::Label(..), _) => &mut self.labels,
            (_, Some(field)) => {
                let known = self.computed.iter().position(|(set, position, _)| {
                    set.tag() == field.set.tag() && *position == field.position
                });
                let at = known.unwrap_or_else(|| {
                    self.computed.push((field.set.clone(), field.position, 0));
                    self.computed.len() - 1
                });
                &mut self.computed[at].2
            }
            (_, None) => return,
        };
        *count = count.saturating_add_signed(step);
        self.computed.retain(|(.., count)| *count > 0);
    }
}

#[derive(Default)]
pub(crate) struct Watchers {
    all: HashMap<WatcherId, Watcher>,
    /// By the hash of a namespace and an anchor. A collision only wakes a watcher for nothing.
    buckets: HashMap<u64, HashSet<WatcherId>>,
    hasher: RandomState,
    pub interests: Interests,
    last_id: WatcherId,
}

impl Watchers {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn get_mut(&mut self, id: WatcherId) -> Option<&mut Watcher> {
        self.all.get_mut(&id)
    }

    pub fn add(&mut self, selection: Arc<Selection>, position: Revision, pace: Pace) -> WatcherId {
        self.last_id += 1;
        let (id, bucket) = (self.last_id, self.bucket_of(&selection));
        self.buckets.entry(bucket).or_default().insert(id);
        self.interests.count(&selection, 1);
        let watcher = Watcher {
            position,
            pace,
            waker: None,
            selection,
            queue: Vec::new(),
            queued_bytes: 0,
        };
        self.all.insert(id, watcher);
        id
    }

    pub fn remove(&mut self, id: WatcherId) {
        let Some(watcher) = self.all.remove(&id) else {
            return;
        };
        self.interests.count(&watcher.selection, -1);
        let key = self.bucket_of(&watcher.selection);
        if let Some(bucket) = self.buckets.get_mut(&key) {
            bucket.remove(&id);
            if bucket.is_empty() {
                self.buckets.remove(&key);
            }
        }
    }

    fn bucket_of(&self, selection: &Selection) -> u64 {
        let namespace = selection.namespace.as_deref().unwrap_or_default();
        self.hasher.hash_one((namespace, Anchor::of(selection)))
    }

    /// Queues `change` for the live watchers that it may concern, and collects their wakers.
    pub fn route(&mut self, change: &Change, layout: &Layout, wakers: &mut Vec<Waker>) {
        if self.all.is_empty() {
            return;
        }
        let (object, mut keys) = (&change.object, Vec::new());
        let mut look_up = |anchor: Anchor<'_>| {
            for namespace in ["", object.namespace()] {
                let key = self.hasher.hash_one((namespace, anchor));
                if self.buckets.contains_key(&key) && !keys.contains(&key) {
                    keys.push(key);
                }
            }
        };
        look_up(Anchor::Everything);
        if self.interests.names > 0 {
            look_up(Anchor::Name(object.name()));
        }
        for version in change.previous.iter().chain(change.current()) {
            self.interests.anchors(version, layout, &mut look_up);
        }
        let mut shared = None;
        for id in keys
            .iter()
            .filter_map(|key| self.buckets.get(key))
            .flatten()
        {
            if let Some(watcher) = self.all.get_mut(id)
                && watcher.pace == Pace::Live
                && change.revision() > watcher.position
            {
                watcher.push(Arc::clone(
                    shared.get_or_insert_with(|| Shared::new(change.clone())),
                ));
                wakers.extend(watcher.waker.take());
            }
        }
    }

    /// Ends every watch, after what it has queued: as expired or as closed.
    pub fn end(&mut self, pace: Pace, wakers: &mut Vec<Waker>) {
        for watcher in self.all.values_mut() {
            watcher.pace = pace;
            wakers.extend(watcher.waker.take());
        }
    }
}
