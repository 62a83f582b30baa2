//! The format of the database file.
//!
//! Rows are numbered by revision and have no index by key, since memory knows each key's revision:
//! a write deletes one row and appends another.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, params};

use super::acknowledged::Acknowledged;
use super::directory::{DataDir, create_private, sync_parent};
use crate::{OpenError, Record, Revision};

/// The revision of an empty store. Clients take zero to mean "any".
pub const FIRST_REVISION: Revision = 1;
pub const PATIENCE: Duration = Duration::from_secs(5);
pub const INSERT: &str = "INSERT INTO objects VALUES (?, ?, ?, ?, ?)";
pub const DELETE: &str = "DELETE FROM objects WHERE revision = ?";
pub const SET_LATEST: &str = "UPDATE latest SET revision = ?";

/// The version of the layout below. A file with a later one is refused.
const FORMAT: i64 = 1;
/// "PNTL": tells pintle's files from other SQLite databases.
const APPLICATION_ID: i64 = 0x504e_544c;
/// SQLite copies the start of a row from page to page, and does not always wipe where it was. The
/// rest lies in overflow pages, which it leaves alone and wipes when asked. `padding` pushes all of
/// a Secret there. Being generated, it changes nothing for a reader or a writer of the format.
const SCHEMA: &str = "
    CREATE TABLE objects (
        revision INTEGER PRIMARY KEY,
        key TEXT NOT NULL,
        expires INTEGER NOT NULL,
        checksum INTEGER NOT NULL,
        padding BLOB AS (CASE substr(key, 1, 8) WHEN 'secrets/' THEN zeroblob(4096) END) STORED,
        data BLOB NOT NULL
    );
    -- The store's revision is the higher of this and the latest object's.
    CREATE TABLE latest (revision INTEGER NOT NULL);
";
/// How much is read at a time.
const BATCH_BYTES: usize = 1 << 20;

/// A database in the making. It appears under its name whole and synced, or not at all.
pub struct NewFile {
    connection: Connection,
    file: File,
    staging: PathBuf,
}

impl NewFile {
    pub fn begin(staging: PathBuf) -> Result<Self, OpenError> {
        let file = create_private(&staging).map_err(|error| OpenError::io(&staging, error))?;
        let begin = || {
            let connection = Connection::open(&staging)?;
            connection.execute_batch(&format!(
                "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; PRAGMA page_size = 4096;
                 PRAGMA auto_vacuum = INCREMENTAL; BEGIN;
                 PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};
                 {SCHEMA} INSERT INTO latest VALUES (0);"
            ))?;
            Ok(connection)
        };
        let connection = begin().map_err(|error| open_error(&staging, error))?;
        Ok(Self {
            connection,
            file,
            staging,
        })
    }

    /// False if another record has that revision.
    pub fn add(&self, record: &Record) -> Result<bool, OpenError> {
        match insert(&self.connection, record) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => {
                Ok(false)
            }
            Err(error) => Err(open_error(&self.staging, error)),
            Ok(()) => Ok(true),
        }
    }

    /// Completes and syncs the file, and returns where it is.
    pub fn seal(self, revision: Revision) -> Result<PathBuf, OpenError> {
        let Self {
            connection,
            file,
            staging,
        } = self;
        connection
            .execute(SET_LATEST, [revision as i64])
            .and_then(|_| connection.execute_batch("COMMIT; PRAGMA journal_mode = WAL"))
            .and_then(|()| connection.close().map_err(|(_, error)| error))
            .map_err(|error| open_error(&staging, error))?;
        file.sync_all()
            .map_err(|error| OpenError::io(&staging, error))?;
        Ok(staging)
    }
}

/// Gives a finished file its name, durably.
pub fn install(staging: &Path, path: &Path) -> Result<(), OpenError> {
    fs::rename(staging, path)
        .and_then(|()| sync_parent(path))
        .map_err(|error| OpenError::io(path, error))
}

pub fn insert(connection: &Connection, record: &Record) -> rusqlite::Result<()> {
    let row = params![
        record.revision as i64,
        record.key,
        record.expires as i64,
        checksum(record),
        &record.data[..]
    ];
    connection.prepare_cached(INSERT)?.execute(row).map(drop)
}

/// SQLite notices damage to its own structure, but not to the values in it.
fn checksum(record: &Record) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(record.key.as_bytes());
    hasher.update(&record.data);
    hasher.finalize()
}

/// How a file is opened.
#[derive(Clone, Copy, PartialEq)]
pub enum FileAccess {
    /// Beside other processes.
    Shared,
    /// Alone, which needs no room on the disk.
    Exclusive,
    /// As a file that nobody changes, which may be on a read-only mount.
    Immutable,
}

/// One moment of a database, even while another process writes. It changes nothing on disk.
pub struct RowReader {
    connection: Connection,
    path: PathBuf,
    pub revision: Revision,
    position: i64,
}

impl RowReader {
    /// Opens an existing file, if it is pintle's and in a format that this build knows.
    pub fn open(path: &Path, access: FileAccess) -> Result<Self, OpenError> {
        fs::metadata(path).map_err(|error| OpenError::io(path, error))?;
        let failed = |error| open_error(path, error);
        let connection = connect(path, access).map_err(failed)?;
        if number(&connection, "PRAGMA application_id").map_err(failed)? != APPLICATION_ID {
            return Err(OpenError::Damaged {
                path: path.into(),
                reason: "it is not a pintle database".into(),
            });
        }
        let found = number(&connection, "PRAGMA user_version").map_err(failed)?;
        if found > FORMAT {
            return Err(OpenError::Newer {
                path: path.into(),
                found,
                supported: FORMAT,
            });
        }
        let latest =
            "SELECT max(revision, (SELECT coalesce(max(revision), 0) FROM objects)) FROM latest";
        Ok(Self {
            revision: number(&connection, latest).map_err(failed)? as Revision,
            connection,
            path: path.into(),
            position: -1,
        })
    }

    /// Opens the database of a directory, if it has every write that was acknowledged.
    pub fn open_whole(directory: &DataDir, access: FileAccess) -> Result<Self, OpenError> {
        // The note is read first, since a server may be moving both on.
        let acknowledged = Acknowledged::read(directory);
        let reader = Self::open(&directory.database(), access)?;
        if reader.revision < acknowledged {
            return Err(OpenError::LostWrites {
                directory: directory.0.clone(),
                found: reader.revision,
                acknowledged,
            });
        }
        Ok(reader)
    }

    /// The next records, in the order of their revisions; none at the end.
    pub fn next_batch(&mut self) -> Result<Vec<Record>, OpenError> {
        let failed = |error| open_error(&self.path, error);
        let select = self.connection.prepare_cached(
            "SELECT revision, key, expires, checksum, data FROM objects WHERE revision > ? ORDER BY revision",
        );
        let mut select = select.map_err(failed)?;
        let (mut records, mut bytes) = (Vec::new(), 0);
        for row in select
            .query_map([self.position], record_of)
            .map_err(failed)?
        {
            let (record, expected) = row.map_err(failed)?;
            if checksum(&record) != expected || record.revision as i64 <= self.position {
                return Err(OpenError::Damaged {
                    path: self.path.clone(),
                    reason: format!("the checksum of {:?} is wrong", record.key),
                });
            }
            (self.position, bytes) = (
                record.revision as i64,
                bytes + record.key.len() + record.data.len(),
            );
            records.push(record);
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        Ok(records)
    }

    /// Goes back to the first record.
    pub fn rewind(&mut self) {
        self.position = -1;
    }

    /// Whether the bytes of Secrets can be wiped from it, as they cannot from a file of release 0.1.
    pub fn is_padded(&self) -> bool {
        self.connection
            .prepare("SELECT padding FROM objects")
            .is_ok()
    }

    /// Ends the reading, for one who goes on to write.
    pub fn into_writer(self) -> Result<Connection, OpenError> {
        let connection = self.connection;
        connection
            .execute_batch(
                "COMMIT; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                 PRAGMA journal_size_limit = 8388608; PRAGMA secure_delete = OFF;",
            )
            .and_then(|()| connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false))
            .map_err(|error| open_error(&self.path, error))?;
        Ok(connection)
    }
}

/// A connection in a read transaction.
fn connect(path: &Path, access: FileAccess) -> rusqlite::Result<Connection> {
    let connection = if access == FileAccess::Immutable {
        let name = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        Connection::open_with_flags(format!("file:{name}?immutable=1"), flags)?
    } else {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        Connection::open_with_flags(path, flags)?
    };
    // Closing would otherwise fold a damaged log into the database, and delete the rest of it.
    let has_log = path.with_extension("db-wal").exists();
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
    connection.busy_timeout(PATIENCE)?;
    if access == FileAccess::Exclusive {
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    }
    connection.execute_batch("PRAGMA cache_size = -1024; BEGIN")?;
    Ok(connection)
}

fn record_of(row: &Row<'_>) -> rusqlite::Result<(Record, u32)> {
    let record = Record {
        revision: row.get::<_, i64>(0)? as Revision,
        key: row.get(1)?,
        expires: row.get::<_, i64>(2)? as u64,
        data: Bytes::from(row.get::<_, Vec<u8>>(4)?),
    };
    Ok((record, row.get(3)?))
}

pub fn number(connection: &Connection, query: &str) -> rusqlite::Result<i64> {
    connection.query_row(query, [], |row| row.get(0))
}

pub fn open_error(path: &Path, error: rusqlite::Error) -> OpenError {
    use ErrorCode::{
        CannotOpen, DatabaseBusy, DiskFull, PermissionDenied, ReadOnly, SystemIoFailure,
    };
    match error.sqlite_error_code() {
        Some(
            CannotOpen | DatabaseBusy | DiskFull | PermissionDenied | ReadOnly | SystemIoFailure,
        ) => OpenError::io(path, error),
        _ => OpenError::Damaged {
            path: path.into(),
            reason: error.to_string(),
        },
    }
}
