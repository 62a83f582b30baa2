//! The database of a running server: its commits, and its upkeep between them.

use std::fs::{self, File};
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode};

use super::acknowledged::Acknowledged;
use super::batch::Batch;
use super::directory::{DataDir, create_private};
use super::file::{self, FIRST_REVISION, FileAccess, NewFile, RowReader, number};
use crate::record::SECRETS;
use crate::{Error, OpenError, Record, Revision};

/// Free pages go back to the file system, this many at a time, once there are more than this and
/// they are more than a third of the file.
const SPARE_PAGES: i64 = 2048;
/// How long the log may hold a Secret that has been deleted or replaced.
const WIPE_DELAY: Duration = Duration::from_secs(10);
/// How long upkeep waits after the start, and after it has failed.
const PAUSE: Duration = Duration::from_secs(1);
const RESERVE_BYTES: u64 = 8 << 20;
/// How far past the last acknowledged revision a recovered store goes on. The note may be behind.
const RECOVERY_JUMP: Revision = 1_000_000;

/// The database of a data directory, which it holds locked.
pub(crate) struct Database {
    connection: Connection,
    directory: DataDir,
    acknowledged: Acknowledged,
    /// Whether SQLite is set to overwrite what it frees.
    is_wiping: bool,
    is_shrinking: bool,
    shrink_at: Option<Instant>,
    empty_log_at: Option<Instant>,
    reserved: u64,
    /// Declared last, so that it is released after the connection has closed.
    _lock: File,
}

impl Database {
    /// Opens or creates the database, and hands every record to `take`.
    pub fn open(
        directory: DataDir,
        mut take: impl FnMut(Record),
    ) -> Result<(Self, Revision), OpenError> {
        let lock = directory.lock()?;
        if !directory.database().exists() {
            if directory.unfinished().exists() {
                return Err(OpenError::Unfinished(directory.0.display().to_string()));
            }
            directory.check_remains()?;
            file::install(&write_aside(&directory, None)?, &directory.database())?;
        }
        let mut reader = open_reader(&directory)?;
        let revision = reader.revision;
        while let batch = reader.next_batch()?
            && !batch.is_empty()
        {
            batch.into_iter().for_each(&mut take);
        }
        if !reader.is_padded() {
            reader = rewrite(reader, &directory)?;
        }
        let mut database = Self::writing(reader, directory, lock)?;
        let soon = Some(Instant::now() + PAUSE);
        (database.shrink_at, database.empty_log_at) = (soon, soon);
        Ok((database, revision))
    }

    fn writing(reader: RowReader, directory: DataDir, lock: File) -> Result<Self, OpenError> {
        Ok(Self {
            connection: reader.into_writer()?,
            acknowledged: Acknowledged::new(&directory),
            directory,
            is_wiping: false,
            is_shrinking: false,
            shrink_at: None,
            empty_log_at: None,
            reserved: 0,
            _lock: lock,
        })
    }

    /// Lets a database that has lost writes be used again. Its revision moves past theirs, so that
    /// clients which saw them list again. Returns how many were lost.
    pub fn accept_loss(directory: DataDir) -> Result<u64, OpenError> {
        let path = directory.database();
        fs::metadata(&path).map_err(|error| OpenError::io(&path, error))?;
        let lock = directory.lock()?;
        let mut reader = RowReader::open(&path, FileAccess::Shared)?;
        let acknowledged = Acknowledged::read(&directory);
        let lost = acknowledged.saturating_sub(reader.revision);
        while !reader.next_batch()?.is_empty() {}
        if lost > 0 {
            let mut database = Self::writing(reader, directory, lock)?;
            database.remove(&[], acknowledged + RECOVERY_JUMP)?;
            database.close();
        }
        Ok(lost)
    }

    /// Deletes the records that `is_doomed` picks from a stopped store, and returns their keys.
    pub fn remove_where(
        directory: DataDir,
        is_doomed: impl Fn(&str) -> bool,
    ) -> Result<Vec<String>, OpenError> {
        let path = directory.database();
        fs::metadata(&path).map_err(|error| OpenError::io(&path, error))?;
        let lock = directory.lock()?;
        let mut reader = open_reader(&directory)?;
        let (mut keys, mut revisions) = (Vec::new(), Vec::new());
        while let batch = reader.next_batch()?
            && !batch.is_empty()
        {
            for record in batch.into_iter().filter(|record| is_doomed(&record.key)) {
                revisions.push(record.revision);
                keys.push(record.key);
            }
        }
        if !keys.is_empty() {
            let revision = reader.revision + 1;
            let mut database = Self::writing(reader, directory, lock)?;
            database.release_reserve();
            let removed = database.set_wiping(keys.iter().any(|key| key.starts_with(SECRETS)));
            removed.map_err(|error| file::open_error(&path, error))?;
            database.remove(&revisions, revision)?;
            database.close();
        }
        Ok(keys)
    }

    fn remove(&mut self, revisions: &[Revision], latest: Revision) -> Result<(), OpenError> {
        self.transact(revisions, &[], Some(latest))
            .map_err(|error| file::open_error(&self.directory.database(), error))
    }

    pub fn directory(&self) -> &DataDir {
        &self.directory
    }

    /// Writes and syncs a batch, wholly or not at all.
    pub(super) fn commit(&mut self, batch: &Batch) -> Result<(), Error> {
        let (now, records) = (Instant::now(), batch.records());
        if batch.replaces_secrets {
            self.empty_log_at.get_or_insert(now + WIPE_DELAY);
        }
        let last = batch.updates.last().filter(|last| last.deleted);
        let latest = last.map(|last| last.object.revision);
        let write = |database: &mut Self| {
            database.set_wiping(batch.replaces_secrets)?;
            database.transact(&batch.replaced, &records, latest)
        };
        let only_frees = batch.frees_space() && !batch.adds_objects;
        let written = if only_frees {
            self.with_reserve(write)
        } else {
            write(self)
        };
        written.map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => {
                Error::Full("no space is left on the disk that holds the data directory".into())
            }
            _ => Error::Failed(format!(
                "writing to the disk that holds the data directory failed: {error}"
            )),
        })?;
        self.acknowledged.note(batch.revision);
        if batch.frees_space() {
            self.shrink_at = Some(now);
        }
        Ok(())
    }

    /// Wiping costs a write of each freed page, so it is on only where it matters.
    fn set_wiping(&mut self, is_wanted: bool) -> rusqlite::Result<()> {
        if self.is_wiping != is_wanted {
            self.connection
                .pragma_update(None, "secure_delete", is_wanted)?;
            self.is_wiping = is_wanted;
        }
        Ok(())
    }

    fn transact(
        &self,
        replaced: &[Revision],
        records: &[Record],
        latest: Option<Revision>,
    ) -> rusqlite::Result<()> {
        let connection = &self.connection;
        let write = || {
            connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
            // Deletes come first, so that the pages that they free are filled in the same commit.
            let mut delete = connection.prepare_cached(file::DELETE)?;
            for &revision in replaced {
                delete.execute([revision as i64])?;
            }
            for record in records {
                file::insert(connection, record)?;
            }
            if let Some(latest) = latest {
                connection
                    .prepare_cached(file::SET_LATEST)?
                    .execute([latest as i64])?;
            }
            connection.prepare_cached("COMMIT")?.execute([]).map(drop)
        };
        write().inspect_err(|_| {
            if !connection.is_autocommit() {
                // If even this fails, so does the next BEGIN, and it is tried again.
                let _ = connection.execute_batch("ROLLBACK");
            }
        })
    }

    /// When there is next something for [`Database::keep_up`] to do.
    pub(super) fn upkeep_due(&self) -> Option<Instant> {
        self.shrink_at.into_iter().chain(self.empty_log_at).min()
    }

    /// Takes one bounded step of what is due.
    pub(super) fn keep_up(&mut self) {
        let now = Instant::now();
        if self.shrink_at.take_if(|due| *due <= now).is_some() {
            match self.with_reserve(Self::shrink) {
                Ok(true) => self.shrink_at = Some(now),
                Ok(false) => self.take_reserve(),
                Err(error) => tracing::debug!(%error, "the database file could not be shrunk"),
            }
        }
        if self.empty_log_at.take_if(|due| *due <= now).is_some()
            && !matches!(self.with_reserve(Self::empty_log), Ok(true))
        {
            self.empty_log_at = Some(now + PAUSE);
        }
    }

    /// Returns whether there is more to do.
    fn shrink(&mut self) -> rusqlite::Result<bool> {
        let free = number(&self.connection, "PRAGMA freelist_count")?;
        if self.is_shrinking && free < SPARE_PAGES / 8 {
            // The file is cut only when the log is folded into it.
            (self.is_shrinking, self.empty_log_at) = (false, Some(Instant::now()));
        } else if free > SPARE_PAGES && free > number(&self.connection, "PRAGMA page_count")? / 3 {
            self.is_shrinking = true;
        }
        if !self.is_shrinking {
            return Ok(false);
        }
        let vacuum = format!("PRAGMA incremental_vacuum({SPARE_PAGES})");
        let mut vacuum = self.connection.prepare(&vacuum)?;
        let mut steps = vacuum.query([])?;
        while steps.next()?.is_some() {}
        Ok(number(&self.connection, "PRAGMA freelist_count")? < free)
    }

    /// Folds the log into the database and cuts it to nothing. False while a backup is reading.
    fn empty_log(&mut self) -> rusqlite::Result<bool> {
        self.connection.busy_timeout(Duration::ZERO)?;
        let is_busy = number(&self.connection, "PRAGMA wal_checkpoint(TRUNCATE)");
        self.connection.busy_timeout(file::PATIENCE)?;
        Ok(is_busy? == 0)
    }

    /// Does work that makes room, if need be in the space that was held back for it.
    fn with_reserve<T>(
        &mut self,
        work: impl Fn(&mut Self) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        match work(self) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DiskFull) => {
                self.release_reserve();
                let done = work(self);
                self.take_reserve();
                done
            }
            done => done,
        }
    }

    fn release_reserve(&mut self) {
        let _ = fs::remove_file(self.directory.reserve());
        self.reserved = 0;
    }

    /// Holds back as much as can be had, so that writes which add to the store cannot take it.
    fn take_reserve(&mut self) {
        const STEP: u64 = RESERVE_BYTES / 32;
        if self.reserved < RESERVE_BYTES
            && let Ok(file) = create_private(&self.directory.reserve())
        {
            let steps =
                (0..RESERVE_BYTES / STEP).take_while(|step| allocate(&file, step * STEP, STEP));
            self.reserved = steps.count() as u64 * STEP;
        }
    }

    /// Leaves the database alone in the directory, if nobody else has it open.
    pub(crate) fn close(mut self) {
        self.release_reserve();
        // This one waits for a backup, since it is the last chance to wipe the log.
        let _ = number(&self.connection, "PRAGMA wal_checkpoint(TRUNCATE)");
        drop(self.connection);
        if fs::metadata(self.directory.log()).map_or(true, |log| log.len() == 0) {
            self.acknowledged.remove();
        }
    }
}

#[cfg(target_os = "linux")]
fn allocate(file: &File, offset: u64, length: u64) -> bool {
    rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), offset, length).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn allocate(mut file: &File, _: u64, length: u64) -> bool {
    std::io::Write::write_all(&mut file, &vec![0; length as usize]).is_ok()
}

/// On a full disk there is no room for the file through which processes share a database.
fn open_reader(directory: &DataDir) -> Result<RowReader, OpenError> {
    match RowReader::open_whole(directory, FileAccess::Shared) {
        Err(OpenError::Io { reason, .. }) => {
            RowReader::open_whole(directory, FileAccess::Exclusive).inspect(|_| {
                tracing::warn!(
                    reason,
                    "no backup can be taken until the server is restarted"
                )
            })
        }
        opened => opened,
    }
}

/// Writes a new file with all that `source` has, or with nothing.
fn write_aside(
    directory: &DataDir,
    source: Option<&mut RowReader>,
) -> Result<std::path::PathBuf, OpenError> {
    let staging = directory.database().with_added_extension("partial");
    let write = || {
        let new = NewFile::begin(staging.clone())?;
        let Some(source) = source else {
            return new.seal(FIRST_REVISION);
        };
        source.rewind();
        while let batch = source.next_batch()?
            && !batch.is_empty()
        {
            batch
                .iter()
                .try_for_each(|record| new.add(record).map(drop))?;
        }
        new.seal(source.revision)
    };
    write().inspect_err(|_| drop(fs::remove_file(&staging)))
}

/// Replaces a file of release 0.1, whose free space may hold old Secrets, by one with only its
/// records. Where that cannot be done now, the old one serves until the next start.
fn rewrite(mut reader: RowReader, directory: &DataDir) -> Result<RowReader, OpenError> {
    let staging = match write_aside(directory, Some(&mut reader)) {
        Ok(staging) => staging,
        Err(error) => {
            tracing::warn!(%error, "the database could not be rewritten, and may hold old bytes of Secrets");
            return Ok(reader);
        }
    };
    drop(reader.into_writer()?);
    // A log that is still there is in use by a backup, and belongs to the old file.
    if directory.log().exists() {
        let _ = fs::remove_file(staging);
    } else {
        file::install(&staging, &directory.database())?;
    }
    open_reader(directory)
}
