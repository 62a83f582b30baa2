//! Values that follow their tables one change at a time.

use std::sync::Arc;

use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use pintle_store::{Object, Revision};

use crate::Table;
use crate::derived::stamp;

/// An index over some tables.
pub trait Track: Default {
    /// Takes in one change of `table`: a create has no `old`, and a delete no `new`. Each table's
    /// changes come in order, but those of different tables in any.
    fn apply(&mut self, table: &Table, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>);
}

/// A [`Track`] that is built on first use, and on each later use takes in the changes since the last
/// from the store's history. If that no longer reaches back, it is built again.
pub struct Tracked<T> {
    tables: Vec<Table>,
    state: RwLock<State<T>>,
}

#[derive(Default)]
struct State<T> {
    value: T,
    stamp: u64,
    /// How far each table has been taken in; empty before the first use.
    revisions: Vec<Revision>,
}

impl<T: Track> Tracked<T> {
    /// An index over `tables`. It costs nothing until it is read.
    pub fn new(tables: impl IntoIterator<Item = Table>) -> Self {
        Self {
            tables: tables.into_iter().collect(),
            state: RwLock::default(),
        }
    }

    /// The index, reflecting every write that this server has acknowledged. Drop the guard before
    /// reading it again.
    pub fn read(&self) -> MappedRwLockReadGuard<'_, T> {
        let mut state = self.state.read();
        if state.stamp != stamp(&self.tables) {
            drop(state);
            let mut stale = self.state.write();
            stale.stamp = stamp(&self.tables);
            if stale.catch_up(&self.tables).is_none() {
                stale.rebuild(&self.tables);
            }
            state = RwLockWriteGuard::downgrade(stale);
        }
        RwLockReadGuard::map(state, |state| &state.value)
    }
}

impl<T: Track> State<T> {
    fn catch_up(&mut self, tables: &[Table]) -> Option<()> {
        for (position, table) in tables.iter().enumerate() {
            let revision = self.revisions.get_mut(position)?;
            let (changes, reached) = table.collection().changes_since(*revision).ok()?;
            for change in changes {
                self.value
                    .apply(table, change.previous.as_ref(), change.current());
            }
            *revision = reached;
        }
        Some(())
    }

    fn rebuild(&mut self, tables: &[Table]) {
        self.value = T::default();
        self.revisions.clear();
        for table in tables {
            let snapshot = table.snapshot();
            snapshot
                .iter()
                .for_each(|object| self.value.apply(table, None, Some(object)));
            self.revisions.push(snapshot.revision());
        }
    }
}
