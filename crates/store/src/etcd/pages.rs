//! Reads all that lies under a prefix, in pages of bounded size.

use std::sync::Arc;

use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::cluster::Cluster;
use super::messages::{KeyValue, Range, end_of};
use crate::{Error, Revision};

/// etcd builds a page in memory and counts all remaining keys for each, so pages should be neither
/// heavy nor many. They start small in each resource, and grow for as long as they stay light.
const FIRST_PAGE_KEYS: u64 = 16;
const MAX_PAGE_KEYS: u64 = 4096;
const PAGE_BYTES: u64 = 4 << 20;
const MAX_MENDINGS: usize = 20;
const CONCURRENT_READS: usize = 16;

pub(super) struct Pages {
    cluster: Arc<Cluster>,
    /// The revision that is read. Zero takes the latest, with the next page.
    pub revision: Revision,
    /// The first key that has not been read; `None` at the end.
    cursor: Option<Vec<u8>>,
    end: Vec<u8>,
    /// The end of the resource that the cursor is in, if that is known to hold more.
    resource_end: Option<Vec<u8>>,
    limit: u64,
}

impl Pages {
    /// `prefix` is below the cluster's, and is empty or ends in a slash.
    pub fn new(cluster: Arc<Cluster>, prefix: &str, revision: Revision) -> Self {
        let start = [&cluster.prefix, prefix].concat().into_bytes();
        Self {
            cluster,
            revision,
            end: end_of(&start),
            cursor: Some(start),
            resource_end: None,
            limit: FIRST_PAGE_KEYS,
        }
    }

    /// It fails with [`Error::Expired`] if the revision has been compacted.
    pub async fn next(&mut self) -> Result<Option<Vec<KeyValue>>, Error> {
        let Some(cursor) = self.cursor.clone() else {
            return Ok(None);
        };
        let mut range = Range {
            key: cursor,
            end: self.resource_end.as_ref().unwrap_or(&self.end).clone(),
            limit: self.limit,
            revision: self.revision,
            keys_only: false,
        };
        let page = loop {
            match self.cluster.members.call(&range).await {
                Err(Error::TooLarge(_)) if range.limit > 1 => {
                    range.limit = (range.limit / 16).max(1)
                }
                page => break page?,
            }
        };
        if self.revision == 0 {
            self.revision = page.header.revision;
        }
        match page.found.last().filter(|_| page.more) {
            Some(last) => {
                let largest = page.found.iter().map(|entry| entry.value.len()).max();
                let fitting = PAGE_BYTES / (1 + largest.unwrap_or(0) as u64);
                self.limit = fitting.min(range.limit * 4).clamp(1, MAX_PAGE_KEYS);
                self.cursor = Some([&last.key[..], &[0]].concat());
                self.resource_end = self
                    .end_of_resource(&last.key)
                    .filter(|end| *end < self.end);
            }
            None => (self.cursor, self.limit) = (self.resource_end.take(), FIRST_PAGE_KEYS),
        }
        Ok(Some(page.found))
    }

    fn end_of_resource(&self, key: &[u8]) -> Option<Vec<u8>> {
        let below = self.cluster.prefix.len();
        let slash = key.get(below..)?.iter().position(|byte| *byte == b'/')?;
        Some(end_of(&key[..=below + slash]))
    }
}

/// Every entry under the cluster's prefix at one revision, however often etcd compacts meanwhile.
pub(super) async fn read_all(cluster: &Arc<Cluster>) -> Result<(Vec<KeyValue>, Revision), Error> {
    let (mut pages, mut entries, mut is_torn) =
        (Pages::new(cluster.clone(), "", 0), Vec::new(), false);
    loop {
        match pages.next().await {
            Ok(Some(page)) => entries.extend(page),
            Ok(None) if is_torn => return mend(cluster, entries).await,
            Ok(None) => return Ok((entries, pages.revision)),
            Err(Error::Expired { .. }) if pages.revision != 0 => {
                (pages.revision, is_torn) = (0, true)
            }
            Err(error) => return Err(error),
        }
    }
}

/// Brings entries of several revisions to one. Keys alone are light enough for a single reply, and
/// show the few values that have to be read again.
async fn mend(
    cluster: &Cluster,
    entries: Vec<KeyValue>,
) -> Result<(Vec<KeyValue>, Revision), Error> {
    let mut known: HashMap<_, _> = entries
        .into_iter()
        .map(|entry| (entry.key.clone(), entry))
        .collect();
    let keys = Range {
        end: end_of(cluster.prefix.as_bytes()),
        keys_only: true,
        ..Range::of(cluster.prefix.as_bytes(), 0)
    };
    for _ in 0..MAX_MENDINGS {
        let listed = cluster.members.call(&keys).await?;
        let revision = listed.header.revision;
        let is_known = |known: &HashMap<_, KeyValue>, entry: &KeyValue| {
            known
                .get(&entry.key)
                .is_some_and(|known| known.mod_revision == entry.mod_revision)
        };
        let changed = listed.found.iter().filter(|entry| !is_known(&known, entry));
        let changed: Vec<Vec<u8>> = changed.map(|entry| entry.key.clone()).collect();
        let reads = stream::iter(changed).map(|key| async move {
            match cluster.get(&key, revision).await {
                Err(Error::Expired { .. }) => cluster.get(&key, 0).await,
                found => found,
            }
        });
        let found: Vec<_> = reads
            .buffer_unordered(CONCURRENT_READS)
            .try_collect()
            .await?;
        known.extend(
            found
                .into_iter()
                .flatten()
                .map(|entry| (entry.key.clone(), entry)),
        );
        if listed.found.iter().all(|entry| is_known(&known, entry)) {
            let entries = listed
                .found
                .iter()
                .filter_map(|entry| known.remove(&entry.key));
            return Ok((entries.collect(), revision));
        }
    }
    Err(Error::Unavailable(
        "etcd is compacted faster than it can be read".into(),
    ))
}
