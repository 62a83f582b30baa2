//! The object index, its history and watches, above memory, SQLite or etcd.
//!
//! The store knows bytes, not schemas. Every object is in memory, in its storage encoding.
//! Readers take a [`Snapshot`] and never wait for a writer or the disk. A write becomes visible, and
//! is acknowledged, only once it is durable.

mod backend;
mod collection;
mod embedded;
mod encryption;
mod error;
mod etcd;
mod event;
mod history;
mod index;
mod key_upkeep;
mod lookup;
mod lookup_upkeep;
mod metrics;
mod notes;
mod object;
mod options;
mod payload;
mod proposal;
mod record;
mod rewind;
mod selectable;
mod selection;
mod shelf;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;
pub mod transfer;
mod unclaimed;
mod watch;
mod watchers;

pub use collection::{Census, Collection, CollectionSpec};
pub use encryption::key_name;
pub use error::{Error, OpenError};
pub use event::{Event, EventKind};
pub use notes::Note;
pub use object::{Change, KeyMark, Object, key};
pub use options::StorageOptions;
pub use proposal::{Proposal, WriteResult};
pub use record::{ENCRYPTED, Record, Revision};
pub use selectable::Selectable;
pub use selection::{ComputedField, FieldSet, Indexer, Layout, Predicate, Selection};
pub use snapshot::Snapshot;
pub use store::Store;
pub use watch::Watch;
