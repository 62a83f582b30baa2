//! Decides a batch of writes: tests their conditions and numbers those that pass.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;

use super::limits::{Demand, Limits};
use crate::index::Index;
use crate::proposal::Action;
use crate::record::{SECRETS, steady_ms, wall_ms};
use crate::shelf::{OBJECT_OVERHEAD, Shelf, Update};
use crate::{Error, Object, Proposal, Record, Revision, WriteResult};

/// Writes that have been decided but are not yet visible. Only one may exist for an index at a time.
pub(super) struct Batch<'a> {
    index: &'a Index,
    limits: &'a Limits,
    /// The revision and the memory in use, once it is published.
    pub revision: Revision,
    used: usize,
    pub updates: Vec<Update>,
    /// What the disk is to hold for each update, unless that is a delete or a later one replaces it.
    sealed: Vec<Option<Bytes>>,
    /// The revisions of the stored versions that the updates replace.
    pub replaced: Vec<Revision>,
    /// Whether one of those is a Secret, or of a resource that is to be encrypted.
    pub replaces_secrets: bool,
    pub adds_objects: bool,
    has_deletes: bool,
    /// The latest update of each key.
    latest: HashMap<(*const Shelf, Arc<str>), usize>,
}

impl<'a> Batch<'a> {
    pub fn new(index: &'a Index, limits: &'a Limits) -> Self {
        Self {
            index,
            limits,
            revision: index.revision(),
            used: index.footprint(),
            updates: Vec::new(),
            sealed: Vec::new(),
            replaced: Vec::new(),
            replaces_secrets: false,
            adds_objects: false,
            has_deletes: false,
            latest: HashMap::default(),
        }
    }

    pub fn decide(&mut self, proposal: Proposal) -> WriteResult {
        let slot = (Arc::as_ptr(&proposal.shelf), proposal.key.clone());
        let earlier = self.latest.get(&slot).copied();
        let previous = match earlier.map(|position| &self.updates[position]) {
            Some(update) => (!update.deleted).then(|| update.object.clone()),
            None => proposal.shelf.get(&proposal.key),
        };
        proposal.check(previous.as_ref().map(|previous| previous.revision))?;
        let (shelf, revision) = (proposal.shelf, self.revision + 1);
        let (object, sealed) = match proposal.action {
            Action::Delete { last } => {
                let previous = previous.as_ref().ok_or(Error::NotFound)?;
                (previous.tombstone(revision, last), None)
            }
            Action::Put {
                payload,
                sealed,
                selectable,
            } => {
                let sealed = sealed?;
                let demand = Demand {
                    key: shelf.prefix.len() + proposal.key.len(),
                    size: payload.size(),
                    sealing: sealed.bytes.len() - payload.size(),
                    replaced: previous.as_ref().map(|previous| previous.size()),
                    is_essential: proposal.is_essential,
                };
                self.limits.admit(&demand, self.used)?;
                self.used += payload.size() + OBJECT_OVERHEAD;
                let key = previous
                    .as_ref()
                    .map_or(proposal.key, |previous| previous.key.clone());
                let mut object = Object::new(key, revision, payload);
                object.expires = shelf
                    .ttl
                    .map_or(0, |ttl| steady_ms().saturating_add(ttl.as_millis() as u64));
                object.selectable = selectable.map(Into::into).unwrap_or_default();
                object.key_mark = sealed.key_mark;
                (object, Some(sealed.bytes))
            }
        };
        match (&previous, earlier) {
            (Some(_), Some(position)) => self.sealed[position] = None,
            (Some(previous), None) => {
                self.replaced.push(previous.revision);
                self.replaces_secrets |=
                    *shelf.prefix == *SECRETS || object.key_mark != previous.key_mark;
            }
            (None, _) => self.adds_objects |= !proposal.is_essential,
        }
        let freed = previous.map_or(0, |previous| previous.size() + OBJECT_OVERHEAD);
        self.used = self.used.saturating_sub(freed);
        self.has_deletes |= sealed.is_none();
        self.revision = revision;
        self.latest.insert(slot, self.updates.len());
        let object = Arc::new(object);
        self.updates.push(Update {
            shelf,
            object: object.clone(),
            deleted: sealed.is_none(),
        });
        self.sealed.push(sealed);
        Ok(object)
    }

    pub fn frees_space(&self) -> bool {
        self.has_deletes || self.used < self.index.footprint()
    }

    /// What it adds to the disk.
    pub fn records(&self) -> Vec<Record> {
        let record = |(Update { shelf, object, .. }, sealed): (&Update, &Option<Bytes>)| {
            Some(Record {
                data: sealed.clone()?,
                key: [&*shelf.prefix, object.key()].concat(),
                revision: object.revision,
                expires: shelf
                    .ttl
                    .map_or(0, |ttl| wall_ms().saturating_add(ttl.as_millis() as u64)),
            })
        };
        self.updates
            .iter()
            .zip(&self.sealed)
            .filter_map(record)
            .collect()
    }

    pub fn publish(&self) {
        self.index.publish(&self.updates);
        self.limits.watch(self.index.footprint());
    }
}
