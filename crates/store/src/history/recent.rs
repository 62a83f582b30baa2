//! The history of one collection.

use std::collections::VecDeque;
use std::sync::Arc;

use super::spill::Block;
use crate::{Change, Error, Revision};

/// Every change of a collection after some revision: blocks on disk, then changes in memory.
///
/// That revision rises only when one of the collection's own changes is dropped, so a quiet
/// collection can be resumed from an old revision however busy the others are.
#[derive(Default)]
pub(crate) struct History {
    /// Each begins where the one before it ends, and the last ends at `floor`.
    blocks: VecDeque<Arc<Block>>,
    /// What is in memory is every change after this.
    floor: Revision,
    changes: VecDeque<(Change, usize)>,
    bytes: usize,
}

/// The changes later than some revision, oldest first.
pub(crate) struct Past<B, C> {
    /// The first may begin earlier than was asked.
    pub blocks: B,
    pub changes: C,
}

impl History {
    pub fn starting_at(floor: Revision) -> Self {
        Self {
            floor,
            ..Self::default()
        }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The latest revision that the collection is known to reflect.
    pub fn latest(&self) -> Revision {
        self.changes
            .back()
            .map_or(self.floor, |(change, _)| change.revision())
    }

    /// The earliest revision that it can go back to.
    pub fn oldest(&self) -> Revision {
        let gone = self.blocks.partition_point(|block| block.is_gone());
        self.blocks
            .get(gone)
            .map_or(self.floor, |block| block.after)
    }

    pub fn push(&mut self, change: Change) {
        let cost = change.cost();
        self.bytes += cost;
        self.changes.push_back((change, cost));
    }

    pub fn after(
        &self,
        revision: Revision,
    ) -> Result<
        Past<impl Iterator<Item = &Arc<Block>>, impl DoubleEndedIterator<Item = &Change>>,
        Error,
    > {
        if revision < self.floor && revision < self.oldest() {
            return Err(self.expired(revision));
        }
        let block = self
            .blocks
            .partition_point(|block| block.through <= revision);
        let change = self
            .changes
            .partition_point(|(change, _)| change.revision() <= revision);
        Ok(Past {
            blocks: self.blocks.range(block..),
            changes: self.changes.range(change..).map(|(change, _)| change),
        })
    }

    /// The changes later than `revision`, if memory has them all.
    pub fn in_memory_after(&self, revision: Revision) -> Result<Vec<Change>, Error> {
        let mut past = self.after(revision)?;
        match past.blocks.next() {
            Some(_) => Err(self.expired(revision)),
            None => Ok(past.changes.cloned().collect()),
        }
    }

    pub fn expired(&self, requested: Revision) -> Error {
        Error::Expired {
            requested,
            oldest: self.oldest(),
        }
    }

    /// The oldest changes in memory, of about `bytes` in all, and the revision that they follow.
    pub fn front(&self, bytes: usize) -> (Revision, Vec<Change>) {
        let (mut front, mut taken) = (Vec::<Change>::new(), 0);
        for (change, cost) in &self.changes {
            // etcd gives one revision to all the keys of a transaction: never stop among them.
            if taken >= bytes && front.last().map(Change::revision) != Some(change.revision()) {
                break;
            }
            taken += cost + change.object.payload.weight();
            front.push(change.clone());
        }
        (self.floor, front)
    }

    /// Frees the `count` oldest changes in memory. Without a block that holds them, history ends there.
    pub fn retire(&mut self, count: usize, block: Option<Block>) {
        for (change, cost) in self.changes.drain(..count) {
            self.bytes -= cost;
            self.floor = change.revision();
        }
        if self.changes.len() < self.changes.capacity() / 4 {
            self.changes.shrink_to(self.changes.len() * 2);
        }
        match block {
            Some(block) => {
                let gone = self.blocks.partition_point(|block| block.is_gone());
                self.blocks.drain(..gone);
                self.blocks.push_back(Arc::new(block));
            }
            None => self.blocks = VecDeque::new(),
        }
    }
}
