//! The object index, its history and watches, above memory, SQLite or etcd.
//!
//! The store knows bytes, not schemas. Every object is in memory once, in its storage encoding.
//! Readers take a [`Snapshot`] and never wait for a writer or the disk. A write becomes visible, and
//! is acknowledged, only once it is durable.

mod attributes;
mod backend;
mod collection;
mod embedded;
mod encryption;
mod error;
mod etcd;
mod history;
mod index;
mod object;
mod options;
mod selection;
mod shelf;
mod sketch;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;
pub mod transfer;
mod watch;
mod watchers;

pub use attributes::Attributes;
pub use backend::{Outcome, Write};
pub use collection::{Collection, CollectionSpec, Usage};
pub use encryption::ENCRYPTED;
pub use error::{Error, OpenError};
pub use object::{Change, Object, key};
pub use options::StorageOptions;
pub use selection::{Indexer, Layout, Predicate, Selection};
pub use snapshot::Snapshot;
pub use store::Store;
pub use watch::{Event, EventKind, Watch};

/// The position of a write in a backend's order of writes. Clients see it as a resourceVersion.
pub type Revision = u64;

/// The prefix of a collection for the server's own notes about an embedded store. They are not copied to etcd.
pub const PRIVATE_PREFIX: &str = "pintle";
