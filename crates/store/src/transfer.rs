//! Backups, restores and migrations.
//!
//! Values are copied as they are stored, so uids stay and encrypted values stay encrypted. Objects
//! get new revisions beyond the source's, so a client that holds an old one relists.

use std::fmt;
use std::path::Path;

use crate::backend::Record;
use crate::embedded::sqlite;
use crate::etcd::Cluster;
use crate::options::Choice;
use crate::{Error, OpenError, PRIVATE_PREFIX, Revision, StorageOptions};

/// How far a restored store starts beyond its backup: more than the original can have been written since.
const RESTORE_JUMP: Revision = 1_000_000_000;
/// The same where each revision skipped costs a write to etcd, now or on the way back.
const MIGRATION_JUMP: Revision = 10_000;

/// What a copy is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Reading the source.
    Reading,
    /// Bringing etcd's revision past the source's.
    RaisingRevision,
    /// Writing objects.
    Writing,
    /// Reading back what was written.
    Verifying,
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Reading => "reading",
            Self::RaisingRevision => "raising etcd's revision",
            Self::Writing => "writing",
            Self::Verifying => "verifying",
        })
    }
}

/// Is told the stage, how many of its steps are done, and how many there are.
pub type Progress<'a> = &'a (dyn Fn(Stage, usize, usize) + Sync);

/// Writes one consistent moment of a store, which may be serving, to a new file. Returns the number of objects.
pub async fn backup(
    from: &StorageOptions,
    file: &Path,
    progress: Progress<'_>,
) -> Result<usize, OpenError> {
    let source = match choice(from)? {
        Place::Directory(directory) => read_file(&sqlite::file_in(directory))?,
        Place::Etcd(cluster) => cluster.export().await?,
    };
    write_file(file, announce(source, progress), 0, progress)
}

/// Fills an empty store from a backup. Returns the number of objects.
pub async fn restore(
    file: &Path,
    to: &StorageOptions,
    progress: Progress<'_>,
) -> Result<usize, OpenError> {
    let destination = choice(to)?;
    destination
        .fill(announce(read_file(file)?, progress), RESTORE_JUMP, progress)
        .await
}

/// Copies a store that no server is using into an empty one. Returns the number of objects.
pub async fn migrate(
    from: &StorageOptions,
    to: &StorageOptions,
    progress: Progress<'_>,
) -> Result<usize, OpenError> {
    let destination = choice(to)?;
    let (source, _lock) = match choice(from)? {
        Place::Directory(directory) => {
            let path = existing(sqlite::file_in(directory))?;
            let lock = sqlite::lock(directory)?;
            (read_file(&path)?, Some(lock))
        }
        Place::Etcd(cluster) => (cluster.export().await?, None),
    };
    destination
        .fill(announce(source, progress), MIGRATION_JUMP, progress)
        .await
}

type Contents = (Vec<Record>, Revision);

enum Place<'a> {
    Directory(&'a Path),
    Etcd(Cluster),
}

impl From<Error> for OpenError {
    fn from(error: Error) -> Self {
        Self::Other(error.to_string())
    }
}

fn choice(options: &StorageOptions) -> Result<Place<'_>, OpenError> {
    match options.choice()? {
        _ if !options.etcd_servers_overrides.is_empty() => Err(OpenError::Other(
            "--etcd-servers-overrides cannot be copied; name one etcd cluster at a time".into(),
        )),
        Choice::Memory => Err(OpenError::Other(
            "--in-memory has nothing to copy; give --data-dir or --etcd-servers".into(),
        )),
        Choice::Directory(directory) => Ok(Place::Directory(directory)),
        Choice::Etcd(cluster) => Ok(Place::Etcd(cluster)),
    }
}

impl Place<'_> {
    async fn fill(
        &self,
        (mut records, revision): Contents,
        jump: Revision,
        progress: Progress<'_>,
    ) -> Result<usize, OpenError> {
        match self {
            Self::Directory(directory) => {
                let _lock = sqlite::lock(directory)?;
                write_file(
                    &sqlite::file_in(directory),
                    (records, revision),
                    jump,
                    progress,
                )
            }
            Self::Etcd(cluster) => {
                if !cluster.export().await?.0.is_empty() {
                    return Err(OpenError::Other(
                        "etcd already has data under the prefix; the destination must be empty"
                            .into(),
                    ));
                }
                records.retain(|record| record.key.split('/').next() != Some(PRIVATE_PREFIX));
                cluster
                    .import(&records, revision + MIGRATION_JUMP, progress)
                    .await?;
                verify(records, cluster.export().await?.0, progress)
            }
        }
    }
}

fn announce(contents: Contents, progress: Progress<'_>) -> Contents {
    progress(Stage::Reading, contents.0.len(), contents.0.len());
    contents
}

fn existing<P: AsRef<Path>>(path: P) -> Result<P, OpenError> {
    std::fs::metadata(&path).map_err(|error| OpenError::io(path.as_ref(), error))?;
    Ok(path)
}

fn read_file(path: &Path) -> Result<Contents, OpenError> {
    sqlite::read(&sqlite::connect(existing(path)?)?, path)
}

fn write_file(
    path: &Path,
    (mut records, mut revision): Contents,
    jump: Revision,
    progress: Progress<'_>,
) -> Result<usize, OpenError> {
    if path.exists() {
        return Err(OpenError::Other(format!(
            "{} already has data; the destination must be new",
            path.display()
        )));
    }
    // etcd's revisions may repeat, and the file's may not.
    records.sort_by_key(|record| record.revision);
    revision += jump;
    for record in &mut records {
        revision += 1;
        record.revision = revision;
    }
    sqlite::create(path, &records, revision)?;
    progress(Stage::Writing, records.len(), records.len());
    verify(records, read_file(path)?.0, progress)
}

fn verify(
    mut expected: Vec<Record>,
    mut found: Vec<Record>,
    progress: Progress<'_>,
) -> Result<usize, OpenError> {
    let count = expected.len();
    found.sort_by(|one, other| one.key.cmp(&other.key));
    // What expires may be gone already.
    expected.retain(
        |record| match found.binary_search_by(|other| other.key.cmp(&record.key)) {
            Ok(position) => found[position].data != record.data,
            Err(_) => record.expires == 0,
        },
    );
    if let Some(first) = expected.first() {
        return Err(OpenError::Other(format!(
            "{} objects were not copied faithfully, such as {}",
            expected.len(),
            first.key
        )));
    }
    progress(Stage::Verifying, count, count);
    Ok(count)
}
