//! Why a store could not be opened, read or written.

use std::path::PathBuf;

use pintle_net::ConfigError;

use crate::Revision;

/// Why a read, a write or a watch failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A create found the key taken.
    #[error("the key already exists")]
    Exists,
    /// An update or a delete found no such key.
    #[error("the key was not found")]
    NotFound,
    /// An update or a delete found another revision than it expected.
    #[error("the key has been modified")]
    Conflict,
    /// History no longer reaches back to the revision.
    #[error("too old resource version: {requested} ({oldest})")]
    Expired {
        /// The revision that was asked for.
        requested: Revision,
        /// The oldest revision that can still be served.
        oldest: Revision,
    },
    /// The store has not reached the revision.
    #[error("Too large resource version: {requested}, current: {current}")]
    TooNew {
        /// The revision that was asked for.
        requested: Revision,
        /// The store's revision.
        current: Revision,
    },
    /// The backend refuses an object of this size.
    #[error("{0}")]
    TooLarge(String),
    /// The backend has no room for more. Reads and deletes go on.
    #[error("{0}")]
    Full(String),
    /// The collection or the store was closed.
    #[error("the storage has been closed")]
    Closed,
    /// The backend cannot be reached or cannot keep up. Trying again may work.
    #[error("{0}")]
    Unavailable(String),
    /// The backend failed.
    #[error("{0}")]
    Failed(String),
}

/// Why a store could not be opened, copied or restored. Each message is one line.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Another process serves from the directory.
    #[error(
        "the data directory {0} is in use by another pintle; stop it or choose another directory"
    )]
    Locked(PathBuf),
    /// The file is not a readable pintle database.
    #[error(
        "{path} is damaged ({reason}); it was left as it is: restore a backup into an empty directory"
    )]
    Damaged {
        /// The database file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The database lacks writes that were acknowledged.
    #[error(
        "{directory} has lost acknowledged writes: it reaches revision {found} of {acknowledged}, so its write-ahead \
         log is damaged or missing. It was left as it is: restore a backup into an empty directory, or go on without \
         those writes after `pintle recover --data-dir {directory}`"
    )]
    LostWrites {
        /// The data directory.
        directory: PathBuf,
        /// The latest revision that the database has.
        found: Revision,
        /// The latest that was acknowledged.
        acknowledged: Revision,
    },
    /// A copy into the store was begun, and not finished.
    #[error(
        "{0} holds part of a restore or migration that has not finished; run that command again"
    )]
    Unfinished(String),
    /// The file was written in a later format.
    #[error(
        "{path} was written by a newer pintle (format {found}; this one reads {supported}); upgrade pintle"
    )]
    Newer {
        /// The database file.
        path: PathBuf,
        /// The file's format.
        found: i64,
        /// The latest format that this build reads.
        supported: i64,
    },
    /// The file system refused.
    #[error("cannot use {path}: {reason}")]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// What the system said.
        reason: String,
    },
    /// The options are wrong, or the backend did not answer.
    #[error("{0}")]
    Other(String),
}

impl OpenError {
    pub(crate) fn io(path: impl Into<PathBuf>, reason: impl ToString) -> Self {
        Self::Io {
            path: path.into(),
            reason: reason.to_string(),
        }
    }
}

impl From<Error> for OpenError {
    fn from(error: Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl From<ConfigError> for OpenError {
    fn from(error: ConfigError) -> Self {
        Self::Other(error.0)
    }
}

/// Fails with an [`OpenError::Other`].
pub(crate) fn refuse<T>(why: impl Into<String>) -> Result<T, OpenError> {
    Err(OpenError::Other(why.into()))
}
