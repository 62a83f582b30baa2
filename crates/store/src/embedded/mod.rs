//! The backends that this process alone writes to: memory, and SQLite on a local disk.

mod acknowledged;
mod batch;
mod database;
mod directory;
mod durable;
mod expiry;
pub(crate) mod file;
mod limits;
mod memory_limit;
mod volatile;

pub(crate) use database::Database;
pub(crate) use directory::{DataDir, create_private, sync_parent};
pub(crate) use durable::Durable;
pub(crate) use expiry::sweep;
pub(crate) use limits::Limits;
pub(crate) use volatile::Volatile;
