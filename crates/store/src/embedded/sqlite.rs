//! The database file. Backups have the same format.
//!
//! Rows are numbered by revision and have no index by key, since memory knows each key's revision:
//! a write deletes one row and appends another.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, params};

use super::FIRST_REVISION;
use super::batch::Batch;
use crate::backend::Record;
use crate::shelf::Update;
use crate::{Error, OpenError, Revision};

/// The version of the layout below. A file with a later one is refused.
const FORMAT: i64 = 1;
/// "PNTL": tells pintle's files from other SQLite databases.
const APPLICATION_ID: i64 = 0x504e_544c;
const SCHEMA: &str = "
    CREATE TABLE objects (
        revision INTEGER PRIMARY KEY,
        key TEXT NOT NULL,
        expires INTEGER NOT NULL,
        checksum INTEGER NOT NULL,
        data BLOB NOT NULL
    );
    -- The store's revision is the higher of this and the latest object's.
    CREATE TABLE latest (revision INTEGER NOT NULL);
";
const SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA cache_size = -1024;
    PRAGMA journal_size_limit = 8388608;
    PRAGMA secure_delete = OFF;
";
const INSERT: &str = "INSERT INTO objects VALUES (?, ?, ?, ?, ?)";
/// Free pages are given back to the file system when there are more than this, and more than a
/// third of the file.
const SPARE_PAGES: i64 = 2048;

/// The database of a data directory, which it holds locked.
pub(super) struct Database {
    connection: Connection,
    may_shrink: bool,
    /// Declared last, so that it is released after the connection has closed.
    _lock: File,
}

impl Database {
    /// Opens or creates the database, and reads all of it.
    pub fn open(directory: &Path) -> Result<(Self, Vec<Record>, Revision), OpenError> {
        let lock = lock(directory)?;
        let path = file_in(directory);
        if !path.exists() {
            create(&path, &[], FIRST_REVISION)?;
        }
        let connection = connect(&path)?;
        let (records, revision) = read(&connection, &path)?;
        connection
            .execute_batch(SETTINGS)
            .map_err(|error| open_error(&path, error))?;
        Ok((
            Self {
                connection,
                may_shrink: false,
                _lock: lock,
            },
            records,
            revision,
        ))
    }

    /// Writes and syncs a batch, wholly or not at all.
    pub fn commit(&mut self, batch: &Batch) -> Result<(), Error> {
        self.may_shrink |= batch.updates.iter().any(|update| update.deleted);
        let written = batch.updates.iter().filter(|update| !update.deleted);
        let records = written.map(sealed).collect::<Result<Vec<_>, _>>()?;
        self.transact(batch, &records).map_err(|error| {
            if !self.connection.is_autocommit() {
                // If even this fails, so does the next BEGIN, and it is tried again.
                let _ = self.connection.execute_batch("ROLLBACK");
            }
            Error::Failed(match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => {
                    "no space is left on the disk that holds the data directory".into()
                }
                _ => format!("writing to the disk that holds the data directory failed: {error}"),
            })
        })
    }

    fn transact(&self, batch: &Batch, records: &[Record]) -> rusqlite::Result<()> {
        let connection = &self.connection;
        connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let mut insert = connection.prepare_cached(INSERT)?;
        let mut delete = connection.prepare_cached("DELETE FROM objects WHERE revision = ?")?;
        // Deletes come second, since a batch may replace a version that it wrote itself.
        for record in records {
            insert_record(&mut insert, record)?;
        }
        for &revision in &batch.replaced {
            delete.execute([revision as i64])?;
        }
        if let Some(last) = batch.updates.last().filter(|last| last.deleted) {
            connection
                .prepare_cached("UPDATE latest SET revision = ?")?
                .execute([last.object.revision as i64])?;
        }
        connection.prepare_cached("COMMIT")?.execute([])?;
        Ok(())
    }

    /// Keeps the file in proportion to the live data, a bounded step at a time.
    pub fn shrink(&mut self) {
        if std::mem::take(&mut self.may_shrink)
            && let Err(error) = self.release_pages()
        {
            tracing::debug!(%error, "the database file could not be shrunk");
        }
    }

    fn release_pages(&mut self) -> rusqlite::Result<()> {
        let free = number(&self.connection, "PRAGMA freelist_count")?;
        if free > SPARE_PAGES && free > number(&self.connection, "PRAGMA page_count")? / 3 {
            let mut vacuum = self
                .connection
                .prepare(&format!("PRAGMA incremental_vacuum({SPARE_PAGES})"))?;
            let mut steps = vacuum.query([])?;
            while steps.next()?.is_some() {}
            self.may_shrink = true;
        }
        Ok(())
    }
}

fn sealed(Update { shelf, object, .. }: &Update) -> Result<Record, Error> {
    let key = [&*shelf.prefix, object.key()].concat();
    let data = shelf.cipher.seal(&key, &object.data)?;
    Ok(Record {
        key,
        revision: object.revision,
        expires: object.expires,
        data,
    })
}

/// The database file of a data directory.
pub(crate) fn file_in(directory: &Path) -> PathBuf {
    directory.join("pintle.db")
}

/// Makes the directory if need be, and takes it for this process until the file is dropped.
pub(crate) fn lock(directory: &Path) -> Result<File, OpenError> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
        .recursive(true)
        .create(directory)
        .map_err(|error| OpenError::io(directory, error))?;
    let file =
        private_file(&directory.join("lock")).map_err(|error| OpenError::io(directory, error))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(OpenError::Locked(directory.into())),
        Err(TryLockError::Error(error)) => Err(OpenError::io(directory, error)),
    }
}

fn private_file(path: &Path) -> std::io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true).open(path)
}

/// Writes a new database. It appears under `path` whole and synced, or not at all.
pub(crate) fn create(path: &Path, records: &[Record], revision: Revision) -> Result<(), OpenError> {
    let io = |error| OpenError::io(path, error);
    if path.with_extension("db-wal").exists() {
        let reason = "it is missing, but its write-ahead log is there".into();
        return Err(OpenError::Damaged {
            path: path.into(),
            reason,
        });
    }
    let partial = path.with_added_extension("partial");
    let file = private_file(&partial).map_err(io)?;
    if let Err(error) = fill(&partial, records, revision) {
        // The error that matters is the first.
        let _ = fs::remove_file(&partial);
        return Err(OpenError::io(path, error));
    }
    file.sync_all()
        .and_then(|()| fs::rename(&partial, path))
        .map_err(io)?;
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    if cfg!(unix) {
        File::open(folder)
            .and_then(|folder| folder.sync_all())
            .map_err(io)
    } else {
        Ok(())
    }
}

fn fill(path: &Path, records: &[Record], revision: Revision) -> rusqlite::Result<()> {
    let connection = Connection::open(path)?;
    connection.execute_batch(&format!(
        "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; BEGIN;
         PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};
         {SCHEMA} INSERT INTO latest VALUES ({revision});"
    ))?;
    let mut insert = connection.prepare(INSERT)?;
    records
        .iter()
        .try_for_each(|record| insert_record(&mut insert, record))?;
    connection.execute_batch("COMMIT; PRAGMA journal_mode = WAL")
}

fn insert_record(insert: &mut rusqlite::Statement<'_>, record: &Record) -> rusqlite::Result<()> {
    let Record {
        key,
        revision,
        expires,
        data,
    } = record;
    insert
        .execute(params![
            *revision as i64,
            key,
            *expires as i64,
            checksum(record),
            &data[..]
        ])
        .map(drop)
}

/// SQLite notices damage to its own structure, but not to the values in it.
fn checksum(record: &Record) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(record.key.as_bytes());
    hasher.update(&record.data);
    hasher.finalize()
}

/// Opens an existing file, if it is pintle's and in a format that this build knows.
pub(crate) fn connect(path: &Path) -> Result<Connection, OpenError> {
    let failed = |error| open_error(path, error);
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags).map_err(failed)?;
    connection
        .busy_timeout(Duration::from_secs(5))
        .map_err(failed)?;
    if number(&connection, "PRAGMA application_id").map_err(failed)? != APPLICATION_ID {
        return Err(OpenError::Damaged {
            path: path.into(),
            reason: "it is not a pintle database".into(),
        });
    }
    match number(&connection, "PRAGMA user_version").map_err(failed)? {
        found if found > FORMAT => Err(OpenError::Newer {
            path: path.into(),
            found,
            supported: FORMAT,
        }),
        _ => Ok(connection),
    }
}

/// Every record and the store's revision, at one moment, even while another process writes.
pub(crate) fn read(
    connection: &Connection,
    path: &Path,
) -> Result<(Vec<Record>, Revision), OpenError> {
    let failed = |error| open_error(path, error);
    let transaction = connection.unchecked_transaction().map_err(failed)?;
    let latest = number(&transaction, "SELECT revision FROM latest").map_err(failed)? as Revision;
    let select = transaction.prepare("SELECT revision, key, expires, checksum, data FROM objects");
    let mut select = select.map_err(failed)?;
    let mut records = Vec::new();
    for row in select.query_map([], record_of).map_err(failed)? {
        let (record, expected) = row.map_err(failed)?;
        if checksum(&record) != expected {
            let reason = format!("the checksum of {:?} is wrong", record.key);
            return Err(OpenError::Damaged {
                path: path.into(),
                reason,
            });
        }
        records.push(record);
    }
    let revision = records
        .last()
        .map_or(latest, |last| last.revision.max(latest));
    Ok((records, revision))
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

fn number(connection: &Connection, query: &str) -> rusqlite::Result<i64> {
    connection.query_row(query, [], |row| row.get(0))
}

fn open_error(path: &Path, error: rusqlite::Error) -> OpenError {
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
