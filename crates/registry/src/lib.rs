//! Decoded objects on top of the store.
//!
//! A [`Registry`] has a [`Table`] for each stored resource. What requests consult is kept as a
//! [`Derived`] or [`Tracked`] value, which catches up when it is read: a write takes effect before
//! its reply, and costs nothing for values that nobody reads.

mod codec;
mod derived;
mod editor;
mod errors;
mod registry;
mod selection;
mod table;
mod tracked;

pub use codec::{Encoded, Raw};
pub use derived::Derived;
pub use editor::{Edit, Editor};
pub use errors::status_of;
pub use pintle_store::{Event, EventKind, Object, Revision, Selection, Snapshot, Watch, key};
pub use registry::Registry;
pub use table::Table;
pub use tracked::{Track, Tracked};

#[cfg(test)]
mod tests;
