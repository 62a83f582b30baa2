//! The recent changes of one collection.

use std::collections::VecDeque;

use crate::{Change, Error, Revision};

/// Every change of a collection after `floor`, oldest first.
///
/// The floor rises only when one of the collection's own changes is dropped, so a quiet collection
/// can be resumed from an old revision however busy the others are.
#[derive(Default)]
pub(crate) struct History {
    changes: VecDeque<(Change, usize)>,
    floor: Revision,
    bytes: usize,
}

impl History {
    pub fn starting_at(floor: Revision) -> Self {
        Self {
            floor,
            ..Self::default()
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The latest revision that the collection is known to reflect.
    pub fn latest(&self) -> Revision {
        self.changes
            .back()
            .map_or(self.floor, |(change, _)| change.revision())
    }

    pub fn push(&mut self, change: Change) {
        let cost = change.cost();
        self.bytes += cost;
        self.changes.push_back((change, cost));
    }

    /// The changes later than `revision`.
    pub fn after(
        &self,
        revision: Revision,
    ) -> Result<impl DoubleEndedIterator<Item = &Change>, Error> {
        if revision < self.floor {
            return Err(Error::Expired {
                requested: revision,
                oldest: self.floor,
            });
        }
        let start = self
            .changes
            .partition_point(|(change, _)| change.revision() <= revision);
        Ok(self.changes.range(start..).map(|(change, _)| change))
    }

    /// Drops the oldest changes until at least `bytes` are freed.
    pub fn shed(&mut self, bytes: usize) {
        let goal = self.bytes.saturating_sub(bytes);
        while self.bytes > goal
            && let Some((change, cost)) = self.changes.pop_front()
        {
            self.bytes -= cost;
            self.floor = change.revision();
        }
        if self.changes.len() < self.changes.capacity() / 4 {
            self.changes.shrink_to(self.changes.len() * 2);
        }
    }
}
