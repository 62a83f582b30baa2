//! A conditional write that has not been committed.

use std::sync::Arc;

use crate::encryption::Sealed;
use crate::payload::Payload;
use crate::shelf::Shelf;
use crate::{Error, Object, Revision, Selectable};

/// The result of one write: the object as stored, or as its deletion shows it.
pub type WriteResult = Result<Arc<Object>, Error>;

/// A conditional write, made by a [`Collection`](crate::Collection) and committed by it or by
/// [`Store::commit_all`](crate::Store::commit_all).
pub struct Proposal {
    pub(crate) backend: usize,
    pub(crate) shelf: Arc<Shelf>,
    pub(crate) key: Arc<str>,
    /// The revision that the key must have; `None` if it must not exist.
    pub(crate) expected: Option<Revision>,
    pub(crate) action: Action,
    pub(crate) is_essential: bool,
}

pub(crate) enum Action {
    Put {
        payload: Payload,
        /// What the backend is to hold. The proposer encrypts, so that no commit waits for that.
        sealed: Result<Sealed, Error>,
        selectable: Option<Selectable>,
    },
    Delete {
        last: Option<Payload>,
    },
}

impl Proposal {
    /// Marks a write that a full store must still take if it adds little: a lease's renewal, or a
    /// step towards an object's deletion.
    pub fn essential(self, is_essential: bool) -> Self {
        Self {
            is_essential,
            ..self
        }
    }

    /// Tests the condition against the revision that the key has.
    pub(crate) fn check(&self, found: Option<Revision>) -> Result<(), Error> {
        match (self.expected, found) {
            (None, Some(_)) => Err(Error::Exists),
            (Some(_), None) => Err(Error::NotFound),
            (expected, found) if expected != found => Err(Error::Conflict),
            _ => Ok(()),
        }
    }
}
