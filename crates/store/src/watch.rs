//! A stream of the changes to a selection of objects.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::history::History;
use crate::index::Index;
use crate::shelf::{Contents, Shelf};
use crate::watchers::{Watcher, WatcherId};
use crate::{Change, Error, Layout, Object, Revision, Selection};

/// How much one turn takes from history, so that neither the lock nor memory is held for long.
const REPLAY_CHANGES: usize = 512;
const REPLAY_BYTES: usize = 1 << 20;

/// What a change means to one watcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// The object was created, or came into the selection.
    Added,
    /// The object changed within the selection.
    Modified,
    /// The object was deleted, or left the selection.
    Deleted,
}

impl EventKind {
    /// The event's type on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "ADDED",
            Self::Modified => "MODIFIED",
            Self::Deleted => "DELETED",
        }
    }
}

/// A change on its way to watchers. Its encodings last until the last of them has sent it; history
/// does not keep them.
pub(crate) struct Shared {
    change: Change,
    encodings: Mutex<Vec<Encoding>>,
}

struct Encoding {
    kind: EventKind,
    format: Box<str>,
    bytes: Bytes,
}

impl Shared {
    pub fn new(change: &Change) -> Arc<Self> {
        Arc::new(Self {
            change: change.clone(),
            encodings: Mutex::default(),
        })
    }
}

/// A change as one watcher sees it.
#[derive(Clone)]
pub struct Event {
    kind: EventKind,
    shared: Arc<Shared>,
}

impl Event {
    pub(crate) fn new(kind: EventKind, shared: Arc<Shared>) -> Self {
        Self { kind, shared }
    }

    pub(crate) fn kind_for(
        change: &Change,
        selection: &Selection,
        layout: &Layout,
    ) -> Option<EventKind> {
        let chosen = |object: Option<&Arc<Object>>| {
            object.is_some_and(|object| selection.matches(object, layout))
        };
        match (chosen(change.previous.as_ref()), chosen(change.current())) {
            (false, false) => None,
            (false, true) => Some(EventKind::Added),
            (true, true) => Some(EventKind::Modified),
            (true, false) => Some(EventKind::Deleted),
        }
    }

    /// Whether the object was added, modified or deleted.
    pub fn kind(&self) -> EventKind {
        self.kind
    }

    /// The revision of the change. It is the resourceVersion to send, whatever the object's own.
    pub fn revision(&self) -> Revision {
        self.shared.change.revision()
    }

    /// The object to send. One that left the selection is shown as it was while still in it.
    pub fn object(&self) -> &Arc<Object> {
        let change = &self.shared.change;
        match &change.previous {
            Some(previous) if self.kind == EventKind::Deleted && !change.deleted => previous,
            _ => &change.object,
        }
    }

    /// The write behind the event.
    pub fn change(&self) -> &Change {
        &self.shared.change
    }

    /// This event in `format`, made by the first watcher that asks and shared with the others.
    /// `format` must name everything but the kind that the bytes depend on.
    pub fn encoded<E>(
        &self,
        format: &str,
        encode: impl FnOnce() -> Result<Bytes, E>,
    ) -> Result<Bytes, E> {
        let mut encodings = self.shared.encodings.lock();
        if let Some(made) = encodings
            .iter()
            .find(|made| made.kind == self.kind && *made.format == *format)
        {
            return Ok(made.bytes.clone());
        }
        let bytes = encode()?;
        encodings.push(Encoding {
            kind: self.kind,
            format: format.into(),
            bytes: bytes.clone(),
        });
        Ok(bytes)
    }
}

/// The changes to a selection after some revision: in order, complete and each once.
///
/// A watch that is not read holds a bounded queue. Past the bound it reads on from history, and
/// ends in [`Error::Expired`] if history has moved on too.
pub struct Watch {
    pub(crate) index: Arc<Index>,
    pub(crate) shelf: Arc<Shelf>,
    pub(crate) id: WatcherId,
}

impl Watch {
    /// Waits for at least one event. It is cancel-safe. The stream ends with an error:
    /// [`Error::Expired`], or [`Error::Closed`] when the collection is closed or opened again.
    pub async fn next(&mut self) -> Result<Vec<Event>, Error> {
        poll_fn(|context| self.poll_next(context)).await
    }

    /// [`Watch::next`] for those who poll.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Result<Vec<Event>, Error>> {
        let mut contents = self.shelf.lock();
        let Contents {
            watchers,
            history,
            layout,
            ..
        } = &mut *contents;
        let Some(watcher) = watchers.get_mut(self.id) else {
            return Poll::Ready(Err(Error::Closed));
        };
        let mut events = watcher.take_queue();
        if let Some(last) = events.last() {
            watcher.position = last.revision();
        } else if watcher.closed {
            return Poll::Ready(Err(Error::Closed));
        } else if !watcher.live {
            events = replay(watcher, history, layout)?;
        }
        if !events.is_empty() {
            return Poll::Ready(Ok(events));
        }
        if watcher.live {
            watcher.waker = Some(context.waker().clone());
        } else {
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// The revision up to which everything has been handed out: what a bookmark may say.
    pub fn progress(&self) -> Revision {
        let mut contents = self.shelf.lock();
        let current = contents.revision(&self.index);
        let Some(watcher) = contents.watchers.get_mut(self.id) else {
            return 0;
        };
        if watcher.live && !watcher.has_queue() {
            watcher.position = watcher.position.max(current);
        }
        watcher.position
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.shelf.lock().watchers.remove(self.id);
    }
}

/// Takes one turn's events from history. The watcher goes live when it reaches the end.
fn replay(watcher: &mut Watcher, history: &History, layout: &Layout) -> Result<Vec<Event>, Error> {
    let (mut events, mut bytes) = (Vec::new(), 0);
    for (seen, change) in history.after(watcher.position)?.enumerate() {
        // etcd gives one revision to all the keys of a transaction: never stop among them.
        if (seen >= REPLAY_CHANGES || bytes >= REPLAY_BYTES) && change.revision() > watcher.position
        {
            return Ok(events);
        }
        watcher.position = change.revision();
        if let Some(kind) = Event::kind_for(change, &watcher.selection, layout) {
            bytes += change.object.data.len();
            events.push(Event::new(kind, Shared::new(change)));
        }
    }
    watcher.live = true;
    Ok(events)
}
