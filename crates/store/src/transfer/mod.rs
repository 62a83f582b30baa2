//! Backups, restores and migrations, and the repair of a stopped store.
//!
//! Everything streams, in memory that does not grow with the store. Values are copied as they are
//! stored, so uids stay and encrypted values stay encrypted. Objects get new revisions beyond the
//! source's, so a client that holds an old one relists.

mod archive;
mod bolt;
mod commands;
mod destination;
mod etcd_snapshot;
mod source;
mod tally;

pub use archive::{Attachment, Provenance};
pub use commands::{
    Decrypter, backup, backup_to_stream, migrate, recover, remove, restore, verify,
};
pub use source::RecordSource;
pub use tally::{Phase, Progress};
