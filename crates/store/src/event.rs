//! A change as a watcher sees it.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::{Change, Layout, Object, Revision, Selection};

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
    pub change: Change,
    encodings: Mutex<Vec<Encoding>>,
}

struct Encoding {
    kind: EventKind,
    format: Box<str>,
    bytes: Bytes,
}

impl Shared {
    pub fn new(change: Change) -> Arc<Self> {
        Arc::new(Self {
            change,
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
    /// What a change means to a watcher of `selection`, if anything.
    pub(crate) fn of(shared: Arc<Shared>, selection: &Selection, layout: &Layout) -> Option<Self> {
        let chosen = |object: Option<&Arc<Object>>| {
            object.is_some_and(|object| selection.matches(object, layout))
        };
        let change = &shared.change;
        let kind = match (chosen(change.previous.as_ref()), chosen(change.current())) {
            (false, false) => return None,
            (false, true) => EventKind::Added,
            (true, true) => EventKind::Modified,
            (true, false) => EventKind::Deleted,
        };
        Some(Self { kind, shared })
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
