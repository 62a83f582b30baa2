//! Stored objects, and the changes that happen to them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use pintle_value::Value;

use crate::payload::{Payload, Rendering};
use crate::{Revision, Selectable};

/// What a change costs history besides the bytes that only it keeps alive.
const CHANGE_OVERHEAD: usize = 512;
/// How much larger a tree is than its encoding, roughly.
const DECODED_FACTOR: usize = 4;
/// How many sets of computed fields an object keeps. Each edit of a definition makes a new one.
const MAX_COMPUTED: usize = 8;

/// Tells the encryption keys apart. The default stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyMark(u32);

impl KeyMark {
    pub(crate) fn of(identity: &[u8]) -> Self {
        let [a, b, c, d, ..] = pintle_crypto::sha256(identity);
        Self(u32::from_le_bytes([a, b, c, d]).max(1))
    }
}

#[derive(Debug)]
struct Computed {
    tag: u64,
    values: Selectable,
    next: OnceLock<Box<Computed>>,
}

/// One version of one object, in its storage encoding. It never changes.
#[derive(Debug)]
pub struct Object {
    pub(crate) key: Arc<str>,
    pub(crate) revision: Revision,
    pub(crate) payload: Payload,
    /// On the steady clock; zero for an object that does not expire.
    pub(crate) expires: u64,
    pub(crate) key_mark: KeyMark,
    pub(crate) selectable: OnceLock<Selectable>,
    computed: OnceLock<Box<Computed>>,
    decoded: OnceLock<Value>,
    is_complete: OnceLock<bool>,
    seams: OnceLock<[u32; 5]>,
    json: Rendering,
}

impl Object {
    pub(crate) fn new(key: Arc<str>, revision: Revision, payload: Payload) -> Self {
        let (selectable, computed, decoded, is_complete, seams) = Default::default();
        Self {
            key,
            revision,
            payload,
            expires: 0,
            key_mark: KeyMark::default(),
            selectable,
            computed,
            decoded,
            is_complete,
            seams,
            json: Rendering::default(),
        }
    }

    /// The object as its deletion at `revision` shows it.
    pub(crate) fn tombstone(&self, revision: Revision, last: Option<Payload>) -> Self {
        let payload = last.unwrap_or_else(|| self.payload.clone());
        Self::new(self.key.clone(), revision, payload)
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

    /// The storage encoding, which holds no resourceVersion. Most objects share their bytes with
    /// others and are put together at each call, in about the time of a copy.
    pub fn data(&self) -> Cow<'_, [u8]> {
        self.payload.bytes()
    }

    /// [`Object::data`], put together in `room`. Over many objects that stays in the processor's cache.
    pub fn data_in<'a>(&'a self, room: &'a mut Vec<u8>) -> &'a [u8] {
        self.payload.bytes_in(room)
    }

    /// Appends a part of [`Object::data`], without putting the rest together.
    pub fn append_part(&self, part: Range<usize>, out: &mut Vec<u8>) {
        self.payload.append_part(part, out);
    }

    /// The length of [`Object::data`].
    pub fn size(&self) -> usize {
        self.payload.size()
    }

    /// The encryption key that it is stored under. If a write would use another, even an update
    /// that changes nothing must be written.
    pub fn key_mark(&self) -> KeyMark {
        self.key_mark
    }

    /// The fields of the set with this tag, which are kept from the first time.
    pub(crate) fn computed(
        &self,
        tag: u64,
        compute: impl Fn() -> Selectable,
    ) -> Cow<'_, Selectable> {
        let mut slot = &self.computed;
        for _ in 0..MAX_COMPUTED {
            let computed = slot.get_or_init(|| {
                let (values, next) = (compute(), OnceLock::new());
                Box::new(Computed { tag, values, next })
            });
            if computed.tag == tag {
                return Cow::Borrowed(&computed.values);
            }
            slot = &computed.next;
        }
        Cow::Owned(compute())
    }

    /// A place to keep the decoded form, for kinds that requests consult.
    pub fn decoded(&self) -> &OnceLock<Value> {
        &self.decoded
    }

    /// A place to note whether the bytes already hold everything that a reader would fill in.
    pub fn is_complete(&self) -> &OnceLock<bool> {
        &self.is_complete
    }

    /// A place to keep where a reply cuts its bytes, so that lists need not read them to measure or copy them.
    pub fn seams(&self) -> &OnceLock<[u32; 5]> {
        &self.seams
    }

    /// Appends its JSON, without `kind` and `apiVersion`, if that has been kept, and says whether it has.
    pub fn append_kept_json(&self, out: &mut Vec<u8>) -> bool {
        self.json.append_to(out)
    }

    /// Keeps that JSON if the object is read often and there is room. What is secret or small is never kept.
    pub fn offer_json(&self, json: &[u8]) {
        if !matches!(self.payload, Payload::Private(_)) {
            self.json.offer(json);
        }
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

    /// Whether it is a delete whose last state shares the bytes of what was stored.
    pub(crate) fn deletes_unchanged(&self) -> bool {
        let shares = |previous: &Arc<Object>| previous.payload.is_clone_of(&self.object.payload);
        self.deleted && self.previous.as_ref().is_some_and(shares)
    }

    /// The memory that keeping this change in history costs. What it wrote is charged to the change
    /// that replaces it.
    pub(crate) fn cost(&self) -> usize {
        let replaced = self.previous.as_ref().map_or(0, |previous| {
            let decoded = previous
                .decoded
                .get()
                .map_or(0, |_| DECODED_FACTOR * previous.size());
            previous.payload.weight() + decoded
        });
        CHANGE_OVERHEAD
            + replaced
            + if self.deleted && !self.deletes_unchanged() {
                self.object.payload.weight()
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
