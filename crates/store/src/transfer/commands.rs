//! What the command line asks for. Each blocks its thread, and each copy returns its number of objects.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::archive::ArchiveWriter;
use super::destination::{Filling, SHORT_JUMP};
use super::source::RecordSource;
use super::tally::{Phase, Progress, Tally};
use crate::embedded::file::install;
use crate::embedded::{DataDir, Database, create_private};
use crate::encryption::Keyring;
use crate::error::refuse;
use crate::options::Place;
use crate::{ENCRYPTED, OpenError, Record, Revision, StorageOptions};

/// How far a restored store starts beyond its backup: more than the original can have been written since.
const RESTORE_JUMP: Revision = 1_000_000_000;

/// Writes a backup to a new file that only its owner can read. It appears there whole and verified, or not at all.
pub async fn backup(
    source: RecordSource,
    path: &Path,
    progress: Progress<'_>,
) -> Result<u64, OpenError> {
    let refuse_taken = || match path.symlink_metadata() {
        Ok(_) => refuse(format!(
            "{} already has data; a backup needs a new name",
            path.display()
        )),
        Err(_) => Ok(()),
    };
    refuse_taken()?;
    let staging = path.with_added_extension("partial");
    // A file that is there already may be readable by others.
    let _ = fs::remove_file(&staging);
    let write = async {
        let file = create_private(&staging).map_err(|error| OpenError::io(path, error))?;
        let written = write_archive(source, &file, path, progress).await?;
        file.sync_all()
            .map_err(|error| OpenError::io(path, error))?;
        written.require(
            &read_through(
                RecordSource::file(&staging, &StorageOptions::default())?,
                progress,
            )
            .await?,
        )?;
        refuse_taken()?;
        install(&staging, path).map(|()| written.objects)
    };
    write.await.inspect_err(|_| drop(fs::remove_file(&staging)))
}

/// Writes a backup where it cannot be read back. If this fails, what was written does not restore.
pub async fn backup_to_stream(
    source: RecordSource,
    output: impl Write,
    progress: Progress<'_>,
) -> Result<u64, OpenError> {
    let written = write_archive(source, output, Path::new("standard output"), progress);
    Ok(written.await?.objects)
}

async fn write_archive(
    mut source: RecordSource,
    output: impl Write,
    name: &Path,
    progress: Progress<'_>,
) -> Result<Tally, OpenError> {
    let io = |error| OpenError::io(name, error);
    let (mut archive, mut written) = (
        ArchiveWriter::begin(output, &source.origin).map_err(io)?,
        Tally::default(),
    );
    while let batch = source.next_batch().await?
        && !batch.is_empty()
    {
        written.add(&batch);
        batch
            .into_iter()
            .try_for_each(|record| archive.add(record))
            .map_err(io)?;
        progress(Phase::Copying, written.objects);
    }
    archive.finish().map_err(io)?;
    Ok(written)
}

/// Reads all of a source, which checks it.
pub async fn verify(source: RecordSource, progress: Progress<'_>) -> Result<u64, OpenError> {
    Ok(read_through(source, progress).await?.objects)
}

async fn read_through(
    mut source: RecordSource,
    progress: Progress<'_>,
) -> Result<Tally, OpenError> {
    let mut found = Tally::default();
    while let batch @ [_, ..] = &source.next_batch().await?[..] {
        found.add(batch);
        progress(Phase::Verifying, found.objects);
    }
    Ok(found)
}

/// Fills an empty store from a backup. The backup's files go into `folder`.
pub async fn restore(
    source: RecordSource,
    to: &StorageOptions,
    folder: Option<&Path>,
    progress: Progress<'_>,
) -> Result<u64, OpenError> {
    fill(
        Filling {
            source,
            folder,
            progress,
        },
        to,
        RESTORE_JUMP,
    )
    .await
}

/// Copies a store that no server is using into an empty one.
pub async fn migrate(
    from: &StorageOptions,
    to: &StorageOptions,
    progress: Progress<'_>,
) -> Result<u64, OpenError> {
    let source = RecordSource::of_place(from.place_to_copy()?, true).await?;
    fill(
        Filling {
            source,
            folder: None,
            progress,
        },
        to,
        SHORT_JUMP,
    )
    .await
}

async fn fill(filling: Filling<'_>, to: &StorageOptions, jump: Revision) -> Result<u64, OpenError> {
    match to.place_to_copy()? {
        Place::Directory(directory) => filling.into_directory(&directory, jump).await,
        Place::Etcd(cluster) => {
            filling
                .into_etcd(cluster, !to.etcd_compaction_interval.is_zero())
                .await
        }
        Place::Memory => refuse("--in-memory cannot be filled; give --data-dir or --etcd-servers"),
    }
}

/// Lets a stopped store whose log was damaged start again, without the writes that it lost. Returns how many those are.
pub fn recover(data_dir: &Path) -> Result<u64, OpenError> {
    Database::accept_loss(DataDir(data_dir.into()))
}

/// Deletes the records with the chosen keys from a stopped store, all or none, and returns those keys.
pub fn remove(data_dir: &Path, is_chosen: impl Fn(&str) -> bool) -> Result<Vec<String>, OpenError> {
    Database::remove_where(DataDir(data_dir.into()), is_chosen)
}

/// Reads values with the keys of `--encryption-provider-config`.
pub struct Decrypter(Arc<Keyring>);

impl Decrypter {
    /// Without that flag it reads only plain values.
    pub fn new(options: &StorageOptions) -> Result<Self, OpenError> {
        Ok(Self(options.keyring()?.0))
    }

    /// A record's plain bytes; `None` if no key reads it.
    pub async fn open(&self, record: &Record) -> Option<Bytes> {
        if record.data.starts_with(ENCRYPTED) {
            self.0.decrypt(record).await
        } else {
            Some(record.data.clone())
        }
    }
}
