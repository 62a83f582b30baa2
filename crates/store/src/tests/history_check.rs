//! Checks a recorded history: its operations for linearizability, and its watches against the log.
//!
//! Revisions give the order of writes, so no search is needed: each operation must fit at some
//! revision that is no earlier than those of all operations that ended before it began.

use crate::Revision;

/// What a key holds: a revision and a value that no other write uses.
pub type Held = Option<(Revision, String)>;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub revision: Revision,
    pub key: String,
    /// `None` for a delete.
    pub value: Option<String>,
}

#[derive(Debug)]
pub enum Action {
    Read(Held),
    Wrote {
        expected: Option<Revision>,
        entry: Entry,
    },
    Refused {
        expected: Option<Revision>,
        value: Option<String>,
    },
}

/// `began` and `ended` are ticks of one clock.
#[derive(Debug)]
pub struct Operation {
    pub began: u64,
    pub ended: u64,
    pub key: String,
    pub action: Action,
}

/// A watch of one key, which claims to have delivered all changes in `(from, through]`.
#[derive(Debug)]
pub struct Watched {
    pub key: String,
    pub from: Revision,
    pub through: Revision,
    pub events: Vec<Entry>,
}

#[derive(Default)]
pub struct History {
    /// Every write that took effect, abandoned ones included, as one watcher of everything saw them.
    pub log: Vec<Entry>,
    pub operations: Vec<Operation>,
    pub watches: Vec<Watched>,
}

impl History {
    pub fn check(&mut self) -> Result<(), String> {
        if !self
            .log
            .is_sorted_by(|one, next| one.revision < next.revision)
        {
            return Err("a revision was used twice, or went back".into());
        }
        let mut values = std::collections::HashSet::new();
        if let Some(again) = self.log.iter().find(|entry| {
            entry
                .value
                .as_ref()
                .is_some_and(|value| !values.insert(value))
        }) {
            return Err(format!("a write took effect twice: {again:?}"));
        }
        self.operations.sort_by_key(|operation| operation.began);
        let mut placed = Vec::<(u64, Revision)>::new();
        for operation in &self.operations {
            let earlier = placed.iter().filter(|(ended, _)| *ended < operation.began);
            let floor = earlier.map(|(_, revision)| *revision).max().unwrap_or(0);
            let revision = self
                .place(operation, floor)
                .ok_or_else(|| format!("not linearizable after {floor}: {operation:?}"))?;
            placed.push((operation.ended, revision));
        }
        for watch in &self.watches {
            let due = self.log.iter().filter(|entry| {
                entry.key == watch.key && (watch.from + 1..=watch.through).contains(&entry.revision)
            });
            if !due.eq(&watch.events) {
                return Err(format!(
                    "a watch is out of order, incomplete or repeats itself: {watch:?}"
                ));
            }
        }
        Ok(())
    }

    /// The earliest revision from `floor` on at which the operation can have happened.
    fn place(&self, operation: &Operation, floor: Revision) -> Option<Revision> {
        let held = |revision| self.held(&operation.key, revision);
        let revision_held = |revision| held(revision).map(|(revision, _)| revision);
        let mut moments = [floor].into_iter().chain(
            self.log
                .iter()
                .map(|entry| entry.revision)
                .filter(|revision| *revision > floor),
        );
        match &operation.action {
            Action::Read(found) => moments.find(|&revision| held(revision) == *found),
            Action::Refused { value, .. }
                if value.is_some() && self.log.iter().any(|entry| entry.value == *value) =>
            {
                None
            }
            Action::Refused { expected, .. } => {
                moments.find(|&revision| revision_held(revision) != *expected)
            }
            Action::Wrote { expected, entry } => {
                let fits = entry.revision > floor
                    && self.log.contains(entry)
                    && revision_held(entry.revision - 1) == *expected;
                fits.then_some(entry.revision)
            }
        }
    }

    fn held(&self, key: &str, revision: Revision) -> Held {
        let last = self
            .log
            .iter()
            .rfind(|entry| entry.key == key && entry.revision <= revision)?;
        Some((last.revision, last.value.clone()?))
    }
}
