//! Fills an empty store, wholly or not at all.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use super::archive::Attachment;
use super::source::RecordSource;
use super::tally::{Phase, Progress, Tally};
use crate::embedded::file::{self, FileAccess, NewFile, RowReader};
use crate::embedded::{DataDir, create_private, sync_parent};
use crate::encryption::is_bound_to_its_key;
use crate::error::refuse;
use crate::etcd::{Cluster, Import, SCRATCH};
use crate::{Note, OpenError, Record, Revision};

/// How far a copy in etcd starts beyond its source. Each revision skipped costs a write.
pub(super) const SHORT_JUMP: Revision = 10_000;

/// A copy on its way, and the folder that its source's files go to.
pub(super) struct Filling<'a> {
    pub source: RecordSource,
    pub folder: Option<&'a Path>,
    pub progress: Progress<'a>,
}

impl Filling<'_> {
    pub async fn into_directory(
        mut self,
        directory: &DataDir,
        jump: Revision,
    ) -> Result<u64, OpenError> {
        let _lock = directory.lock()?;
        if directory.database().exists() {
            return refuse(format!(
                "{} already has data; the destination must be empty",
                directory.0.display()
            ));
        }
        directory.check_remains()?;
        self.check_attachments()?;
        let (staging, was_unfinished) = (directory.unfinished(), directory.unfinished().exists());
        let filled = self.fill_file(&staging, jump).await.and_then(|objects| {
            self.write_attachments()?;
            file::install(&staging, &directory.database()).map(|()| objects)
        });
        // What an earlier attempt began is still unfinished, and still keeps servers away.
        filled.inspect_err(|_| {
            drop(if was_unfinished {
                create_private(&staging).map(drop)
            } else {
                fs::remove_file(&staging)
            })
        })
    }

    async fn fill_file(&mut self, staging: &Path, jump: Revision) -> Result<u64, OpenError> {
        let (new, mut written) = (NewFile::begin(staging.into())?, Tally::default());
        sync_parent(staging).map_err(|error| OpenError::io(staging, error))?;
        let origin = self.source.origin.clone();
        // Records that come in order are numbered as they come. Others keep their distances, and
        // so their order. etcd's revisions may repeat, and the file's may not.
        let base = origin.revision.saturating_add(jump);
        let mut latest = base.saturating_add(if origin.is_ordered {
            0
        } else {
            origin.revision
        });
        if latest > i64::MAX as u64 / 2 {
            return refuse(format!(
                "the revision {} is too large to go on from",
                origin.revision
            ));
        }
        let mut add = |mut record: Record| {
            record.revision = base + record.revision.min(origin.revision);
            while origin.is_ordered || !new.add(&record)? {
                latest += 1;
                record.revision = latest;
                if origin.is_ordered {
                    return new.add(&record).map(drop);
                }
            }
            Ok::<_, OpenError>(())
        };
        let mut is_bound = false;
        while let mut batch = self.source.next_batch().await?
            && !batch.is_empty()
        {
            batch.retain(|record| !record.key.starts_with(SCRATCH));
            is_bound |= batch.iter().any(|record| is_bound_to_its_key(&record.data));
            written.add(&batch);
            batch.into_iter().try_for_each(&mut add)?;
            (self.progress)(Phase::Copying, written.objects);
        }
        if is_bound && !origin.key_prefix.is_empty() {
            let note = [Record {
                key: Note::Encrypted.key(),
                revision: origin.revision,
                expires: 0,
                data: origin.key_prefix.clone().into(),
            }];
            written.add(&note);
            note.into_iter().try_for_each(&mut add)?;
        }
        new.seal(latest)?;
        let (mut reader, mut found) = (
            RowReader::open(staging, FileAccess::Immutable)?,
            Tally::default(),
        );
        while let batch @ [_, ..] = &reader.next_batch()?[..] {
            found.add(batch);
            (self.progress)(Phase::Verifying, found.objects);
        }
        written.require(&found).map(|()| written.objects)
    }

    /// With `compacts`, etcd's history is dropped afterwards.
    pub async fn into_etcd(
        mut self,
        cluster: Arc<Cluster>,
        compacts: bool,
    ) -> Result<u64, OpenError> {
        self.check_attachments()?;
        let goal = self.source.origin.revision.saturating_add(SHORT_JUMP);
        let import = Import::begin(cluster.clone(), goal).await?;
        match self.fill_etcd(&import, &cluster.prefix).await {
            Ok(objects) => Ok(import.finish(compacts).await.map(|()| objects)?),
            Err(error) => {
                // If this fails too, the mark stays.
                let _ = import.abandon().await;
                Err(error)
            }
        }
    }

    async fn fill_etcd(&mut self, import: &Import, prefix: &str) -> Result<u64, OpenError> {
        let progress = self.progress;
        import
            .raise_revision(|missing| progress(Phase::RaisingRevision, missing))
            .await?;
        let (mut written, mut is_bound) = (Tally::default(), false);
        let mut bound_to = self.source.origin.key_prefix.clone();
        while let mut batch = self.source.next_batch().await?
            && !batch.is_empty()
        {
            if let Some(note) = batch
                .iter()
                .find(|record| Note::Encrypted.is_at(&record.key))
            {
                bound_to = String::from_utf8_lossy(&note.data).into();
            }
            batch.retain(|Record { key, .. }| {
                !Note::Encrypted.is_at(key)
                    && !Note::Defaults.is_at(key)
                    && !key.starts_with(SCRATCH)
            });
            is_bound |= batch.iter().any(|record| is_bound_to_its_key(&record.data));
            if is_bound && !bound_to.is_empty() && bound_to != prefix {
                return refuse(format!(
                    "values were encrypted for the key prefix {bound_to}, and could not be read under {prefix}: give --etcd-prefix={bound_to}"
                ));
            }
            written.add(&batch);
            import.add(batch).await?;
            progress(Phase::Copying, written.objects);
        }
        let mut found = Tally::default();
        let check = |batch: &[Record]| {
            found.add(batch);
            progress(Phase::Verifying, found.objects);
        };
        import.read_back(check).await?;
        written.require(&found)?;
        self.write_attachments().map(|()| written.objects)
    }

    fn attachments(&self) -> impl Iterator<Item = (std::path::PathBuf, &Attachment)> {
        let files = self.source.origin.attachments.iter();
        files.filter_map(|file| Some((self.folder?.join(&file.name), file)))
    }

    /// A key that is there may be the only copy of another cluster's.
    fn check_attachments(&self) -> Result<(), OpenError> {
        let is_other =
            |(path, file): &(_, &Attachment)| fs::read(path).is_ok_and(|data| data != file.data);
        match self.attachments().find(is_other) {
            Some((path, _)) => refuse(format!(
                "{} differs from the backup's; move it away first",
                path.display()
            )),
            None => Ok(()),
        }
    }

    fn write_attachments(&self) -> Result<(), OpenError> {
        self.attachments().try_for_each(|(path, attachment)| {
            let staging = path.with_added_extension("partial");
            create_private(&staging)
                .and_then(|mut file| {
                    file.write_all(&attachment.data)
                        .and_then(|()| file.sync_all())
                })
                .map_err(|error| OpenError::io(&path, error))?;
            file::install(&staging, &path)
        })
    }
}
