//! Decides a batch of writes: tests their conditions and numbers those that pass.

use std::sync::Arc;

use foldhash::HashMap;

use crate::backend::{Action, Outcome, Write, now_ms};
use crate::shelf::{Shelf, Update};
use crate::{Error, Object, Revision};

/// Writes that have been decided but are not yet visible. Only one may exist for an index at a time.
pub(super) struct Batch {
    revision: Revision,
    pub updates: Vec<Update>,
    /// The revisions of the versions that the updates replace.
    pub replaced: Vec<Revision>,
    /// The latest update of each key.
    latest: HashMap<(*const Shelf, Arc<str>), usize>,
}

impl Batch {
    pub fn after(revision: Revision) -> Self {
        Self {
            revision,
            updates: Vec::new(),
            replaced: Vec::new(),
            latest: HashMap::default(),
        }
    }

    pub fn decide(&mut self, write: Write) -> Outcome {
        let slot = (Arc::as_ptr(&write.shelf), write.key.clone());
        let previous = match self
            .latest
            .get(&slot)
            .map(|&position| &self.updates[position])
        {
            Some(update) => (!update.deleted).then(|| update.object.clone()),
            None => write.shelf.get(&write.key),
        };
        let replaced = previous.as_ref().map(|previous| previous.revision);
        write.check(replaced)?;
        let revision = self.revision + 1;
        let deleted = matches!(write.action, Action::Delete { .. });
        let object = Arc::new(match write.action {
            Action::Delete { last } => previous.ok_or(Error::NotFound)?.tombstone(revision, last),
            Action::Put {
                data,
                attributes,
                ttl,
            } => {
                let key = previous.map_or(write.key, |previous| previous.key.clone());
                let mut object = Object::new(key, revision, data);
                object.expires =
                    ttl.map_or(0, |ttl| now_ms().saturating_add(ttl.as_millis() as u64));
                object.attributes = attributes.map(Into::into).unwrap_or_default();
                object
            }
        });
        self.revision = revision;
        self.latest.insert(slot, self.updates.len());
        self.replaced.extend(replaced);
        self.updates.push(Update {
            shelf: write.shelf,
            object: object.clone(),
            deleted,
        });
        Ok(object)
    }
}
