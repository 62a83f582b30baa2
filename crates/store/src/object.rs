//! Stored objects, and the changes that happen to them.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use pintle_value::Value;

use crate::{Attributes, Revision};

/// What a change costs history besides the bytes that only it keeps alive.
const CHANGE_OVERHEAD: usize = 256;
/// How much larger a tree is than its encoding, roughly.
const DECODED_FACTOR: usize = 4;

/// One version of one object, in its storage encoding. It never changes.
#[derive(Debug)]
pub struct Object {
    pub(crate) key: Arc<str>,
    pub(crate) revision: Revision,
    pub(crate) data: Bytes,
    /// Milliseconds since the epoch; zero for an object that does not expire.
    pub(crate) expires: u64,
    pub(crate) stale: bool,
    pub(crate) attributes: OnceLock<Attributes>,
    decoded: OnceLock<Value>,
    is_complete: OnceLock<bool>,
    served_size: OnceLock<u32>,
}

impl Object {
    pub(crate) fn new(key: Arc<str>, revision: Revision, data: Bytes) -> Self {
        let (attributes, decoded, is_complete, served_size) = Default::default();
        Self {
            key,
            revision,
            data,
            expires: 0,
            stale: false,
            attributes,
            decoded,
            is_complete,
            served_size,
        }
    }

    /// The object as its deletion at `revision` shows it.
    pub(crate) fn tombstone(&self, revision: Revision, last: Option<Bytes>) -> Self {
        let data = last.unwrap_or_else(|| self.data.clone());
        Self::new(self.key.clone(), revision, data)
    }

    /// `namespace/name`, or the name alone outside namespaces.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The namespace; empty outside namespaces.
    pub fn namespace(&self) -> &str {
        self.key
            .split_once('/')
            .map_or("", |(namespace, _)| namespace)
    }

    /// The name.
    pub fn name(&self) -> &str {
        self.key.split_once('/').map_or(&self.key, |(_, name)| name)
    }

    /// The revision that wrote this version: its resourceVersion.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// The storage encoding, which holds no resourceVersion.
    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// Whether it is stored under another encryption key than a write would use, so that even an
    /// update that changes nothing must be written.
    pub fn is_stale(&self) -> bool {
        self.stale
    }

    /// A place to keep the decoded form, for kinds that requests consult.
    pub fn decoded(&self) -> &OnceLock<Value> {
        &self.decoded
    }

    /// A place to note whether the bytes already hold everything that a reader would fill in.
    pub fn is_complete(&self) -> &OnceLock<bool> {
        &self.is_complete
    }

    /// A place to keep its size in a reply, which a list must know before it reads any object's bytes.
    pub fn served_size(&self) -> &OnceLock<u32> {
        &self.served_size
    }
}

/// One committed write.
#[derive(Clone, Debug)]
pub struct Change {
    /// What the key held before.
    pub previous: Option<Arc<Object>>,
    /// What was written. For a delete it is the object's last state, at the delete's revision.
    pub object: Arc<Object>,
    /// Whether the key is gone.
    pub deleted: bool,
}

impl Change {
    /// The revision of the write.
    pub fn revision(&self) -> Revision {
        self.object.revision
    }

    /// What the key holds afterwards.
    pub fn current(&self) -> Option<&Arc<Object>> {
        (!self.deleted).then_some(&self.object)
    }

    /// The memory that keeping this change in history costs. What it wrote is charged to the change
    /// that replaces it.
    pub(crate) fn cost(&self) -> usize {
        let replaced = self.previous.as_ref().map_or(0, |previous| {
            let factor = if previous.decoded.get().is_some() {
                1 + DECODED_FACTOR
            } else {
                1
            };
            previous.data.len() * factor
        });
        CHANGE_OVERHEAD
            + replaced
            + if self.deleted {
                self.object.data.len()
            } else {
                0
            }
    }
}

/// The key of an object within its collection.
pub fn key(namespace: &str, name: &str) -> String {
    if namespace.is_empty() {
        name.to_owned()
    } else {
        [namespace, name].join("/")
    }
}
