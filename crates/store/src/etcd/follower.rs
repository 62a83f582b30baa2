//! Keeps the index equal to etcd.
//!
//! One watch covers etcd's whole keyspace, and not only the prefix. Every revision then comes with
//! an event, so the index can tell when it is current without progress notifications, which
//! releases before 3.4.31 and 3.5.13 may send ahead of the events that they cover.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use super::Cluster;
use super::messages::{WatchRange, WatchReply, WatchRequest};
use crate::Error;
use crate::index::Index;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub(super) async fn load(cluster: &Cluster, index: &Index) -> Result<(), Error> {
    let (entries, revision) = cluster.entries().await?;
    index.load(
        entries
            .into_iter()
            .filter_map(|entry| cluster.record(entry))
            .collect(),
        revision,
    );
    Ok(())
}

/// Runs until it is aborted.
pub(super) async fn follow(cluster: Arc<Cluster>, index: Arc<Index>) {
    let mut follower = Follower {
        cluster,
        index,
        pause: None,
    };
    loop {
        let Err(error) = follower.watch().await;
        if follower.pause.is_none() {
            tracing::warn!(%error, "the watch on etcd was lost; reconnecting");
        }
        let pause = follower
            .pause
            .map_or(FIRST_PAUSE, |pause| LONGEST_PAUSE.min(pause * 2));
        follower.pause = Some(pause);
        tokio::time::sleep(pause).await;
    }
}

struct Follower {
    cluster: Arc<Cluster>,
    index: Arc<Index>,
    /// The last pause between attempts; `None` while all is well.
    pause: Option<Duration>,
}

impl Follower {
    async fn watch(&mut self) -> Result<Infallible, Error> {
        if self.cluster.revision().await? < self.index.revision() {
            tracing::warn!(
                "etcd's revision went back, as after a restore; loading everything again"
            );
            load(&self.cluster, &self.index).await?;
        }
        loop {
            self.apply_until_compacted().await?;
            tracing::warn!(
                "etcd compacted changes that this server had not seen; loading everything again"
            );
            load(&self.cluster, &self.index).await?;
        }
    }

    async fn apply_until_compacted(&mut self) -> Result<(), Error> {
        // Starting at a revision that is already known reveals a compaction at the next one, which
        // etcd would not report although it drops that revision's deletes.
        let known = self.index.revision();
        let create = WatchRange {
            key: vec![0],
            end: vec![0],
            start_revision: known,
        };
        let mut replies = self
            .cluster
            .channel
            .stream("/etcdserverpb.Watch/Watch", &WatchRequest { create })
            .await?;
        while let Some(reply) = replies.next::<WatchReply>().await? {
            if reply.compact_revision != 0 {
                return Ok(());
            }
            if reply.canceled {
                return Err(Error::Failed(format!(
                    "etcd refused to watch all keys: {}",
                    reply.cancel_reason
                )));
            }
            if self.pause.take().is_some() {
                tracing::info!("the watch on etcd is back");
            }
            let mut events = reply
                .events
                .into_iter()
                .filter(|event| event.entry.mod_revision > known)
                .peekable();
            while let Some(revision) = events.peek().map(|event| event.entry.mod_revision) {
                let together = std::iter::from_fn(|| {
                    events.next_if(|event| event.entry.mod_revision == revision)
                });
                let changes = together
                    .filter_map(|event| Some((self.cluster.record(event.entry)?, event.deleted)));
                self.index.publish_records(changes, revision);
            }
        }
        Err(Error::Unavailable("etcd ended the watch".into()))
    }
}
