//! The backends that this process alone writes to: memory, and SQLite on a local disk.

mod batch;
mod durable;
mod expiry;
pub(crate) mod sqlite;
mod volatile;

pub(crate) use durable::Durable;
pub(crate) use expiry::sweep;
pub(crate) use volatile::Volatile;

/// The revision of an empty store. Clients take zero to mean "any".
pub(crate) const FIRST_REVISION: crate::Revision = 1;
