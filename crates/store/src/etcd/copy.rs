//! Copies everything out of etcd, or into an empty one.

use std::collections::hash_map::Entry;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Cluster;
use super::leases::Leases;
use super::messages::{Compact, Compare, LeaseTimeToLive, Operation, Txn};
use crate::backend::{Record, now_ms};
use crate::transfer::{Progress, Stage};
use crate::{Error, Revision};

const CONCURRENT_WRITES: usize = 128;
/// etcd's revision rises only by one for each write, at some thousands a second.
const MAX_REVISIONS_TO_SPEND: u64 = 2_000_000;
/// Outside the prefix, so that no server takes it for an object.
const SCRATCH_KEY: &str = "pintle_revision_key";

impl Cluster {
    /// Every record, with the time at which its lease ends.
    pub async fn export(&self) -> Result<(Vec<Record>, Revision), Error> {
        let (entries, revision) = self.entries().await?;
        let (mut records, mut expiries) = (Vec::new(), HashMap::from_iter([(0, 0)]));
        for entry in entries {
            let expires = match expiries.entry(entry.lease) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => {
                    let left = self
                        .channel
                        .call(&LeaseTimeToLive { id: entry.lease })
                        .await?
                        .seconds;
                    *unknown.insert(now_ms() + 1000 * left.max(0) as u64)
                }
            };
            records.extend(
                self.record(entry)
                    .map(|record| Record { expires, ..record }),
            );
        }
        Ok((records, revision))
    }

    /// Writes records whose keys are free, at revisions past `after`, and drops the history before them.
    pub async fn import(
        &self,
        records: &[Record],
        after: Revision,
        progress: Progress<'_>,
    ) -> Result<(), Error> {
        self.spend_revisions(after, progress).await?;
        let leases = &Leases::default();
        let writes = records.iter().map(|record| self.create(record, leases));
        run(writes, Stage::Writing, progress).await?;
        self.channel
            .call(&Compact {
                revision: self.revision().await?,
            })
            .await
    }

    async fn create(&self, record: &Record, leases: &Leases) -> Result<(), Error> {
        // Rounding up to minutes lets records share leases.
        let ttl = Duration::from_mins(record.expires.saturating_sub(now_ms()) / 60_000 + 1);
        let lease = if record.expires == 0 {
            0
        } else {
            leases.lasting(self, ttl).await?
        };
        let key = [&*self.prefix, &record.key].concat();
        let create = Txn::guarded(
            Compare::revision_is(&key, 0),
            Operation::put(&key, record.data.clone(), lease),
        );
        if self.channel.call(&create).await?.succeeded {
            Ok(())
        } else {
            Err(Error::Failed(format!("{key} was written by someone else")))
        }
    }

    /// A client that resumed a watch from a revision that etcd has not reached would miss changes.
    async fn spend_revisions(&self, goal: Revision, progress: Progress<'_>) -> Result<(), Error> {
        let missing = goal.saturating_sub(self.revision().await?);
        if missing > MAX_REVISIONS_TO_SPEND {
            return Err(Error::Failed(format!(
                "etcd's revision must first pass {goal}, so that clients relist: restore a snapshot of the empty etcd with \
                 `etcdutl snapshot restore --bump-revision {goal} --mark-compacted`"
            )));
        }
        let alone = |operation| Txn {
            success: vec![operation],
            ..Txn::default()
        };
        let write = &alone(Operation::put(SCRATCH_KEY, Bytes::new(), 0));
        let writes =
            (0..missing as usize).map(|_| async move { self.channel.call(write).await.map(drop) });
        run(writes, Stage::RaisingRevision, progress).await?;
        self.channel
            .call(&alone(Operation::delete(SCRATCH_KEY)))
            .await
            .map(drop)
    }
}

async fn run(
    writes: impl ExactSizeIterator<Item = impl Future<Output = Result<(), Error>>>,
    stage: Stage,
    progress: Progress<'_>,
) -> Result<(), Error> {
    let (total, mut done) = (writes.len(), 0);
    let mut finished = stream::iter(writes).buffer_unordered(CONCURRENT_WRITES);
    while finished.try_next().await?.is_some() {
        done += 1;
        if done % 1000 == 0 || done == total {
            progress(stage, done, total);
        }
    }
    Ok(())
}
