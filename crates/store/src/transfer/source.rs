//! What a copy reads: a store, a backup of any format, or a snapshot of etcd.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use super::archive::{self, ArchiveReader, Provenance};
use super::bolt;
use super::etcd_snapshot::EtcdSnapshot;
use crate::embedded::DataDir;
use crate::embedded::file::{FileAccess, RowReader};
use crate::error::refuse;
use crate::etcd::{self, Export};
use crate::options::Place;
use crate::record::wall_ms;
use crate::{OpenError, Record, StorageOptions};

const BATCH_BYTES: usize = 1 << 20;
const DATABASE_MAGIC: &[u8] = b"SQLite format 3\0";

/// One moment of a store, to be read once.
pub struct RecordSource {
    /// When and from what it was taken.
    pub origin: Provenance,
    /// What errors call it.
    name: PathBuf,
    records: Records,
    /// Keeps servers out of a directory that is being migrated.
    _lock: Option<File>,
}

enum Records {
    Database(RowReader),
    Etcd(Export),
    Archive(Box<ArchiveReader>),
    Snapshot(Box<EtcdSnapshot>),
}

impl RecordSource {
    /// A store as it is now. It may be serving.
    pub async fn store(options: &StorageOptions) -> Result<Self, OpenError> {
        Self::of_place(options.place_to_copy()?, false).await
    }

    pub(super) async fn of_place(place: Place, must_be_stopped: bool) -> Result<Self, OpenError> {
        let mut origin = Provenance {
            taken_ms: wall_ms(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Provenance::default()
        };
        let (records, lock) = match place {
            Place::Directory(directory) => {
                let path = directory.database();
                let found = std::fs::canonicalize(&directory.0)
                    .and_then(|found| path.metadata().map(|_| found));
                origin.store = found
                    .map_err(|error| OpenError::io(&path, error))?
                    .display()
                    .to_string();
                let lock = must_be_stopped.then(|| directory.lock()).transpose()?;
                let reader = RowReader::open_whole(&directory, FileAccess::Shared)?;
                (origin.revision, origin.is_ordered) = (reader.revision, true);
                (Records::Database(reader), lock)
            }
            Place::Etcd(cluster) => {
                (origin.store, origin.key_prefix) = (cluster.describe(), cluster.prefix.clone());
                let export = Export::begin(cluster).await?;
                origin.revision = export.revision();
                (Records::Etcd(export), None)
            }
            Place::Memory => {
                return refuse(
                    "--in-memory has nothing to copy; give --data-dir or --etcd-servers",
                );
            }
        };
        Ok(Self {
            name: origin.store.clone().into(),
            origin,
            records,
            _lock: lock,
        })
    }

    /// A backup, or a snapshot of etcd. Of that, only what lies under `--etcd-prefix` is read.
    pub fn file(path: &Path, options: &StorageOptions) -> Result<Self, OpenError> {
        let io = |error| OpenError::io(path, error);
        let (mut file, mut start) = (File::open(path).map_err(io)?, Vec::new());
        file.by_ref().take(32).read_to_end(&mut start).map_err(io)?;
        let mut origin = Provenance {
            is_ordered: true,
            ..Provenance::default()
        };
        let records = if start.starts_with(DATABASE_MAGIC) {
            // A database that was copied along with its log has its latest writes there.
            let has_log = path.file_name() == DataDir(PathBuf::new()).database().file_name()
                && path.with_extension("db-wal").exists();
            drop(file);
            let reader = RowReader::open(
                path,
                if has_log {
                    FileAccess::Shared
                } else {
                    FileAccess::Immutable
                },
            )?;
            (origin.store, origin.revision) = ("a database file".into(), reader.revision);
            Records::Database(reader)
        } else if start
            .get(bolt::HEADER..)
            .is_some_and(|rest| rest.starts_with(&bolt::MAGIC))
        {
            origin.key_prefix = options.key_prefix();
            let snapshot = file
                .rewind()
                .and_then(|()| EtcdSnapshot::open(file, origin.key_prefix.clone()));
            let snapshot = snapshot.map_err(|error| unreadable(path, "snapshot of etcd", error))?;
            if snapshot.is_empty() {
                return refuse(format!(
                    "{} is a snapshot of etcd with no keys under {}; name the cluster's with --etcd-prefix",
                    path.display(),
                    origin.key_prefix
                ));
            }
            (origin.store, origin.revision) = (
                format!("{} in a snapshot of etcd", origin.key_prefix),
                snapshot.revision,
            );
            Records::Snapshot(Box::new(snapshot))
        } else {
            return Self::stream(Box::new(io::Cursor::new(start).chain(file)), path);
        };
        Ok(Self {
            origin,
            name: path.into(),
            records,
            _lock: None,
        })
    }

    /// A backup that can be read only once, as from a pipe.
    pub fn stream(mut input: Box<dyn Read + Send>, name: &Path) -> Result<Self, OpenError> {
        let failed = |error| unreadable(name, "backup", error);
        let mut start = Vec::new();
        input
            .by_ref()
            .take(32)
            .read_to_end(&mut start)
            .map_err(failed)?;
        if !start.starts_with(archive::MAGIC) {
            return refuse(format!(
                "{} is not a pintle backup; a snapshot of etcd or a backup of pintle 0.1 must be given as a file",
                name.display()
            ));
        }
        let (mut reader, format) =
            ArchiveReader::begin(Box::new(io::Cursor::new(start).chain(input))).map_err(failed)?;
        if format != archive::FORMAT {
            return Err(OpenError::Newer {
                path: name.into(),
                found: format,
                supported: archive::FORMAT,
            });
        }
        Ok(Self {
            origin: reader.origin().map_err(failed)?,
            name: name.into(),
            records: Records::Archive(Box::new(reader)),
            _lock: None,
        })
    }

    /// The next records; none at the end. A fault may show only there, so trust none before then.
    pub async fn next_batch(&mut self) -> Result<Vec<Record>, OpenError> {
        let name = &self.name;
        match &mut self.records {
            Records::Database(reader) => reader.next_batch(),
            Records::Etcd(export) => export.next_batch().await,
            Records::Archive(reader) => {
                gather(|| reader.next()).map_err(|error| unreadable(name, "backup", error))
            }
            Records::Snapshot(snapshot) => {
                let records = gather(|| snapshot.next())
                    .map_err(|error| unreadable(name, "snapshot of etcd", error))?;
                if records.iter().any(|record| record.key == etcd::UNFINISHED) {
                    return Err(OpenError::Unfinished(name.display().to_string()));
                }
                Ok(records)
            }
        }
    }
}

fn gather(mut next: impl FnMut() -> io::Result<Option<Record>>) -> io::Result<Vec<Record>> {
    let (mut records, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES
        && let Some(record) = next()?
    {
        bytes += size_of::<Record>() + record.key.len() + record.data.len();
        records.push(record);
    }
    Ok(records)
}

fn unreadable(path: &Path, what: &str, error: io::Error) -> OpenError {
    let why = match error.kind() {
        io::ErrorKind::UnexpectedEof => "it is cut short".into(),
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => error.to_string(),
        _ => return OpenError::io(path, error),
    };
    OpenError::Other(format!("{} is not a whole {what}: {why}", path.display()))
}
