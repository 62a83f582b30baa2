//! What the store needs of the place that keeps its data.
//!
//! A backend loads everything into an [`Index`](crate::index::Index) when it starts, and from then on
//! publishes every committed change to it in order, whoever made it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use crate::shelf::Shelf;
use crate::{Attributes, Error, Object, Revision};

/// The result of one write: the object as stored, or as its deletion shows it.
pub type Outcome = Result<Arc<Object>, Error>;

pub(crate) trait Backend: Send + Sync {
    /// Whether other servers write here too. Such a backend also expires objects itself.
    fn is_shared(&self) -> bool;

    /// Commits each write whose condition holds. When the future ends, the index shows them, and
    /// shows what made the others fail. Dropping it may or may not stop them.
    fn commit(&self, writes: Vec<Write>) -> BoxFuture<'_, Vec<Outcome>>;

    /// Ends once the index shows every write that was acknowledged, to anyone, before the call.
    fn sync(&self) -> BoxFuture<'_, Result<(), Error>>;

    /// Whether the backend can be expected to serve.
    fn check(&self) -> BoxFuture<'_, Result<(), Error>>;

    /// Finishes the writes under way and lets go of the backend.
    fn close(&self) -> BoxFuture<'_, ()>;
}

/// A key and its value as a backend holds them, encrypted if so configured.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    /// Without etcd's common prefix: `pods/default/web`.
    pub key: String,
    pub revision: Revision,
    /// Milliseconds since the epoch; zero for a record that does not expire.
    pub expires: u64,
    pub data: Bytes,
}

/// A conditional write, made by a [`Collection`](crate::Collection) and committed by it or by
/// [`Store::commit_all`](crate::Store::commit_all).
pub struct Write {
    pub(crate) backend: usize,
    pub(crate) shelf: Arc<Shelf>,
    pub(crate) key: Arc<str>,
    /// The revision that the key must have; `None` if it must not exist.
    pub(crate) expected: Option<Revision>,
    pub(crate) action: Action,
}

pub(crate) enum Action {
    Put {
        data: Bytes,
        attributes: Option<Attributes>,
        ttl: Option<Duration>,
    },
    Delete {
        last: Option<Bytes>,
    },
}

impl Write {
    /// Tests the write's condition against the revision that its key has.
    pub(crate) fn check(&self, found: Option<Revision>) -> Result<(), Error> {
        match (self.expected, found) {
            (None, Some(_)) => Err(Error::Exists),
            (Some(_), None) => Err(Error::NotFound),
            (expected, found) if expected != found => Err(Error::Conflict),
            _ => Ok(()),
        }
    }
}

/// Milliseconds since the epoch.
pub(crate) fn now_ms() -> u64 {
    std::time::UNIX_EPOCH
        .elapsed()
        .map_or(0, |elapsed| elapsed.as_millis() as u64)
}
