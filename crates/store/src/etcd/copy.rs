//! Copies everything out of etcd, or into an empty one.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::cluster::{Cluster, SCRATCH, UNFINISHED};
use super::leases::Leases;
use super::messages::{Compact, KeyValue, LeaseTimeToLive, Operation, Txn};
use super::pages::Pages;
use crate::error::refuse;
use crate::notes::NOTES;
use crate::record::wall_ms;
use crate::{Error, OpenError, Record, Revision};

const CONCURRENT_WRITES: usize = 128;
/// etcd's revision rises only by one for each write, at some thousands a second.
const MAX_REVISIONS_TO_SPEND: u64 = 2_000_000;
/// How many are spent between reports of progress.
const ROUND: u64 = 8192;
/// What is left of a lease where the server cannot say. kine cannot, and its ids are their TTLs.
const MAX_ASSUMED_SECONDS: i64 = 3600;

/// One moment of etcd, read a page at a time.
pub(crate) struct Export {
    cluster: Arc<Cluster>,
    pages: Pages,
    /// When each lease ends.
    leases: HashMap<i64, u64>,
}

impl Export {
    pub async fn begin(cluster: Arc<Cluster>) -> Result<Self, OpenError> {
        let revision = cluster.connect().await?;
        Ok(Self {
            pages: Pages::new(cluster.clone(), "", revision),
            cluster,
            leases: HashMap::from_iter([(0, 0)]),
        })
    }

    pub fn revision(&self) -> Revision {
        self.pages.revision
    }

    /// The next records, in the order of their keys; none at the end.
    pub async fn next_batch(&mut self) -> Result<Vec<Record>, OpenError> {
        let records = self.read().await?;
        if records.iter().any(|record| record.key == UNFINISHED) {
            return Err(OpenError::Unfinished(self.cluster.describe()));
        }
        Ok(records)
    }

    async fn read(&mut self) -> Result<Vec<Record>, OpenError> {
        let mut records = Vec::new();
        while records.is_empty() {
            let page = match self.pages.next().await {
                Ok(Some(page)) => page,
                Ok(None) => break,
                Err(Error::Expired { .. }) => {
                    return refuse("etcd was compacted during the copy; run it again");
                }
                Err(error) => return Err(error.into()),
            };
            for entry in page {
                let expires = self.end_of(entry.lease).await?;
                records.extend(
                    self.cluster
                        .record(entry)
                        .map(|record| Record { expires, ..record }),
                );
            }
        }
        Ok(records)
    }

    async fn end_of(&mut self, id: i64) -> Result<u64, Error> {
        if let Some(known) = self.leases.get(&id) {
            return Ok(*known);
        }
        let seconds = match self.cluster.members.call(&LeaseTimeToLive { id }).await {
            Err(Error::Failed(_)) => id.min(MAX_ASSUMED_SECONDS),
            lease => lease?.seconds,
        };
        Ok(*self
            .leases
            .entry(id)
            .or_insert(wall_ms() + 1000 * seconds.max(0) as u64))
    }
}

/// A copy into etcd. From its beginning to its end, a mark keeps servers from starting there.
pub(crate) struct Import {
    cluster: Arc<Cluster>,
    leases: Leases,
    /// The revision that etcd must pass first.
    goal: Revision,
}

impl Import {
    /// Takes a prefix that is empty, or that holds what an unfinished copy left.
    pub async fn begin(cluster: Arc<Cluster>, goal: Revision) -> Result<Self, OpenError> {
        if goal.saturating_sub(cluster.connect().await?) > MAX_REVISIONS_TO_SPEND {
            return refuse(format!(
                "etcd's revision must first pass {goal}, so that clients relist: restore a snapshot of the empty etcd with \
                 `etcdutl snapshot restore --bump-revision {goal} --mark-compacted`"
            ));
        }
        let mark = [&cluster.prefix, UNFINISHED].concat();
        if cluster.get(mark.as_bytes(), 0).await?.is_none() {
            let mut held = Export::begin(cluster.clone()).await?;
            while let batch @ [_, ..] = &held.next_batch().await?[..] {
                if batch
                    .iter()
                    .any(|record| record.key.split('/').next() != Some(NOTES))
                {
                    return refuse(format!(
                        "{} already has data; the destination must be empty",
                        cluster.describe()
                    ));
                }
            }
            let text = Bytes::from_static(b"a restore or migration by pintle has not finished");
            cluster.overwrite(UNFINISHED, 0, text, 0).await?;
        }
        let leases = Leases::new(Duration::from_mins(1));
        let import = Self {
            cluster,
            leases,
            goal,
        };
        import.wipe("").await?;
        Ok(import)
    }

    /// A client that resumed a watch from a revision that etcd has not reached would miss changes.
    /// `report` is told how many revisions are still missing.
    pub async fn raise_revision(&self, report: impl Fn(u64)) -> Result<(), Error> {
        while let missing @ 1.. = self.goal.saturating_sub(self.cluster.revision().await?) {
            report(missing);
            let spend = |lane: usize| async move {
                let (key, mut revision) = (format!("{SCRATCH}{lane}"), 0);
                for _ in 0..missing.min(ROUND).div_ceil(CONCURRENT_WRITES as u64) {
                    revision = self
                        .cluster
                        .overwrite(&key, revision, Bytes::from_static(b"."), 0)
                        .await?;
                }
                Ok::<_, Error>(())
            };
            try_join_all((0..CONCURRENT_WRITES).map(spend)).await?;
        }
        self.wipe(SCRATCH).await
    }

    pub async fn add(&self, records: Vec<Record>) -> Result<(), Error> {
        let writes = stream::iter(records).map(|record| self.create(record));
        writes
            .buffer_unordered(CONCURRENT_WRITES)
            .try_collect()
            .await
    }

    async fn create(&self, record: Record) -> Result<(), Error> {
        // Rounding up to minutes lets records share leases.
        let ttl = Duration::from_mins(record.expires.saturating_sub(wall_ms()) / 60_000 + 1);
        let lease = match record.expires {
            0 => 0,
            _ => self.leases.lasting(&self.cluster, ttl).await?,
        };
        let (key, size) = (record.key, record.data.len());
        match self.cluster.overwrite(&key, 0, record.data, lease).await {
            Ok(_) => Ok(()),
            Err(error @ Error::TooLarge(_)) => Err(Error::Failed(format!(
                "etcd does not take {key}, of {size} bytes ({error}); shrink or remove it, or raise etcd's --max-request-bytes"
            ))),
            Err(error) => Err(Error::Failed(format!(
                "{key} could not be written: {error}"
            ))),
        }
    }

    /// Hands what has been written to `check`, a batch at a time.
    pub async fn read_back(&self, mut check: impl FnMut(&[Record])) -> Result<(), OpenError> {
        let mut written = Export::begin(self.cluster.clone()).await?;
        while let mut batch = written.read().await?
            && !batch.is_empty()
        {
            batch.retain(|record| record.key != UNFINISHED);
            check(&batch);
        }
        Ok(())
    }

    /// Lets servers start. With `compacts`, etcd also drops the history that led here.
    pub async fn finish(self, compacts: bool) -> Result<(), Error> {
        if compacts {
            let revision = self.cluster.revision().await?;
            // A user who may not compact has a whole copy all the same.
            let _ = self.cluster.members.call(&Compact { revision }).await;
        }
        let mark = [&self.cluster.prefix, UNFINISHED].concat();
        match self.cluster.get(mark.as_bytes(), 0).await? {
            Some(mark) => self.delete(mark).await,
            None => Ok(()),
        }
    }

    /// Leaves the prefix empty.
    pub async fn abandon(self) -> Result<(), Error> {
        self.wipe("").await?;
        self.finish(false).await
    }

    /// Deletes all under `prefix` but the mark, a key at a time as kine wants.
    async fn wipe(&self, prefix: &str) -> Result<(), Error> {
        let mut pages = Pages::new(self.cluster.clone(), prefix, 0);
        while let Some(mut page) = pages.next().await? {
            page.retain(|entry| !entry.key.ends_with(UNFINISHED.as_bytes()));
            let deletes = stream::iter(page).map(|entry| self.delete(entry));
            deletes
                .buffer_unordered(CONCURRENT_WRITES)
                .try_collect::<()>()
                .await?;
            pages.revision = 0;
        }
        Ok(())
    }

    async fn delete(&self, entry: KeyValue) -> Result<(), Error> {
        let key = String::from_utf8_lossy(&entry.key);
        let delete = Txn::conditional(&key, entry.mod_revision, Operation::delete(&key));
        self.cluster.members.call(&delete).await.map(drop)
    }
}
