//! A stream of the changes to a selection of objects.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::event::Shared;
use crate::history::{Block, History, Past};
use crate::index::Index;
use crate::shelf::{Contents, Shelf};
use crate::watchers::{Pace, Watcher, WatcherId};
use crate::{Error, Event, Layout, Revision, Selection};

/// How much one turn takes from history, so that neither the lock nor memory is held for long.
const REPLAY_CHANGES: usize = 512;
const REPLAY_BYTES: usize = 1 << 20;

/// The changes to a selection after some revision: in order, complete and each once.
///
/// A watch that is not read holds a bounded queue. Past the bound it reads on from history, and
/// ends in [`Error::Expired`] if history has moved on too.
pub struct Watch {
    index: Arc<Index>,
    shelf: Arc<Shelf>,
    selection: Arc<Selection>,
    layout: Arc<Layout>,
    id: WatcherId,
}

/// What a watcher takes under the lock, to look through once it has let go.
enum Turn {
    Wait,
    Queued(Vec<Arc<Shared>>),
    Recent(Vec<Arc<Shared>>),
    Spilled(Arc<Block>, Revision),
}

impl Watch {
    pub(crate) fn begin(
        index: Arc<Index>,
        shelf: Arc<Shelf>,
        layout: Arc<Layout>,
        selection: Selection,
        revision: Revision,
    ) -> Self {
        let (selection, mut contents) = (Arc::new(selection), shelf.lock());
        let pace = if !Arc::ptr_eq(&contents.layout, &layout) {
            Pace::Closed
        } else if revision >= contents.history.latest() {
            Pace::Live
        } else {
            Pace::Behind
        };
        let id = contents.watchers.add(selection.clone(), revision, pace);
        drop(contents);
        Self {
            index,
            shelf,
            selection,
            layout,
            id,
        }
    }

    /// Waits for at least one event. It is cancel-safe. The stream ends with an error:
    /// [`Error::Expired`], or [`Error::Closed`] when the collection is closed or opened again.
    pub async fn next(&mut self) -> Result<Vec<Event>, Error> {
        poll_fn(|context| self.poll_next(context)).await
    }

    /// [`Watch::next`] for those who poll.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Result<Vec<Event>, Error>> {
        let mut has_worked = false;
        loop {
            let (changes, is_replay) = match self.take_turn(context)? {
                Turn::Wait => return Poll::Pending,
                Turn::Queued(changes) => (changes, false),
                Turn::Recent(changes) => (changes, true),
                Turn::Spilled(block, after) => (self.read(&block, after)?, true),
            };
            let chosen = |shared| Event::of(shared, &self.selection, &self.layout);
            let events: Vec<_> = changes.into_iter().filter_map(chosen).collect();
            if !events.is_empty() {
                return Poll::Ready(Ok(events));
            }
            // Changes that are all passed over must not keep the thread from other tasks.
            if is_replay || std::mem::replace(&mut has_worked, true) {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
    }

    fn take_turn(&self, context: &Context<'_>) -> Result<Turn, Error> {
        let Contents {
            watchers, history, ..
        } = &mut *self.shelf.lock();
        let watcher = watchers.get_mut(self.id).ok_or(Error::Closed)?;
        let queue = watcher.take_queue();
        if let Some(last) = queue.last() {
            watcher.position = last.change.revision();
            return Ok(Turn::Queued(queue));
        }
        match watcher.pace {
            Pace::Closed => Err(Error::Closed),
            Pace::Expired => Err(history.expired(watcher.position)),
            Pace::Behind => replay(watcher, history, &self.selection),
            Pace::Live => {
                watcher.waker = Some(context.waker().clone());
                Ok(Turn::Wait)
            }
        }
    }

    fn read(&self, block: &Block, after: Revision) -> Result<Vec<Arc<Shared>>, Error> {
        let changes = block.read();
        let Contents {
            watchers, history, ..
        } = &mut *self.shelf.lock();
        let changes = changes.ok_or_else(|| history.expired(after))?;
        watchers.get_mut(self.id).ok_or(Error::Closed)?.position = block.through;
        let later = changes
            .into_iter()
            .filter(|change| change.revision() > after && self.selection.covers(&change.object));
        Ok(later.map(Shared::new).collect())
    }

    /// The revision up to which everything has been handed out: what a bookmark may say.
    pub fn progress(&self) -> Revision {
        let mut contents = self.shelf.lock();
        let current = contents.revision(self.index.revision());
        let Some(watcher) = contents.watchers.get_mut(self.id) else {
            return 0;
        };
        if watcher.pace == Pace::Live && !watcher.has_queue() {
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

/// Takes one turn's changes from history. The watcher goes live when it reaches the end.
fn replay(watcher: &mut Watcher, history: &History, selection: &Selection) -> Result<Turn, Error> {
    let Past { blocks, changes } = history.after(watcher.position)?;
    for block in blocks {
        if block.may_concern(selection.namespace.as_deref().unwrap_or_default()) {
            return Ok(Turn::Spilled(block.clone(), watcher.position));
        }
        watcher.position = block.through;
    }
    let (mut taken, mut bytes) = (Vec::new(), 0);
    for (seen, change) in changes.enumerate() {
        // etcd gives one revision to all the keys of a transaction: never stop among them.
        if (seen >= REPLAY_CHANGES || bytes >= REPLAY_BYTES) && change.revision() > watcher.position
        {
            return Ok(Turn::Recent(taken));
        }
        watcher.position = change.revision();
        if selection.covers(&change.object) {
            bytes += change.object.size();
            taken.push(Shared::new(change.clone()));
        }
    }
    watcher.pace = Pace::Live;
    Ok(Turn::Queued(taken))
}
