//! The forms in which bytes are held.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::charge::Charge;
use super::edits;
use super::likeness::Likeness;

/// Bytes in terms of which others are spelt. They last as long as one of those does.
#[derive(Debug)]
pub(crate) struct Base {
    pub bytes: Box<[u8]>,
    pub(super) likeness: Likeness,
    /// Only the bases of renderings have one.
    pub(super) charge: OnceLock<Charge>,
}

impl Base {
    pub fn new(bytes: Box<[u8]>) -> Arc<Self> {
        let likeness = Likeness::of(&bytes);
        Self::with(bytes, likeness)
    }

    pub(super) fn with(bytes: Box<[u8]>, likeness: Likeness) -> Arc<Self> {
        let charge = OnceLock::new();
        Arc::new(Self {
            bytes,
            likeness,
            charge,
        })
    }
}

/// An object's bytes. Clones share them.
#[derive(Clone, Debug)]
pub(crate) enum Payload {
    /// Bytes that no other object draws on.
    Private(Arc<[u8]>),
    Base(Arc<Base>),
    Edited {
        base: Arc<Base>,
        edits: Arc<[u8]>,
        size: u32,
    },
}

impl Payload {
    pub fn private(bytes: &[u8]) -> Self {
        Self::Private(bytes.into())
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Private(bytes) => bytes.len(),
            Self::Base(base) => base.bytes.len(),
            Self::Edited { size, .. } => *size as usize,
        }
    }

    pub fn bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Private(bytes) => Cow::Borrowed(bytes),
            Self::Base(base) => Cow::Borrowed(&base.bytes),
            Self::Edited { base, edits, size } => {
                let mut bytes = Vec::with_capacity(*size as usize);
                edits::apply(&base.bytes, edits, &mut bytes);
                Cow::Owned(bytes)
            }
        }
    }

    /// [`Payload::bytes`], put together in `room` if they have to be.
    pub fn bytes_in<'a>(&'a self, room: &'a mut Vec<u8>) -> &'a [u8] {
        match self {
            Self::Private(bytes) => bytes,
            Self::Base(base) => &base.bytes,
            Self::Edited { base, edits, size } => {
                room.clear();
                room.reserve(*size as usize);
                edits::apply(&base.bytes, edits, room);
                room
            }
        }
    }

    pub fn append_part(&self, part: Range<usize>, out: &mut Vec<u8>) {
        match self {
            Self::Private(bytes) => out.extend_from_slice(&bytes[part]),
            Self::Base(base) => out.extend_from_slice(&base.bytes[part]),
            Self::Edited { base, edits, .. } => edits::apply_part(&base.bytes, edits, part, out),
        }
    }

    /// The bytes, if they are encrypted. Such are always private.
    pub fn sealed(&self) -> Option<&[u8]> {
        match self {
            Self::Private(bytes) if bytes.starts_with(crate::ENCRYPTED) => Some(bytes),
            _ => None,
        }
    }

    /// Whether one is a clone of the other.
    pub fn is_clone_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Private(one), Self::Private(other))
            | (Self::Edited { edits: one, .. }, Self::Edited { edits: other, .. }) => {
                Arc::ptr_eq(one, other)
            }
            (Self::Base(one), Self::Base(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }

    /// The memory that it takes, with an equal share of its base.
    pub fn weight(&self) -> usize {
        let share = |base: &Arc<Base>| base.bytes.len() / Arc::strong_count(base);
        match self {
            Self::Private(bytes) => bytes.len(),
            Self::Base(base) => share(base),
            Self::Edited { base, edits, .. } => edits.len() + share(base),
        }
    }
}
