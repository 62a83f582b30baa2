//! Compacts etcd's history, taking turns with other servers as kube-apiserver does.
//!
//! The version of one key counts the rounds. Whoever raises it first compacts up to the revision
//! that it saw an interval earlier, so etcd keeps between one and two intervals of history.

use std::sync::Arc;
use std::time::Duration;

use super::cluster::Cluster;
use super::messages::{Compact, Compare, Operation, Txn};
use crate::{Error, Revision};

const KEY: &str = "compact_rev_key";

/// What this server saw in the last round.
#[derive(Default)]
struct Round {
    version: u64,
    revision: Revision,
}

/// Runs until it is aborted.
pub(super) async fn compact(cluster: Arc<Cluster>, interval: Duration) {
    let mut round = Round::default();
    loop {
        tokio::time::sleep(interval).await;
        if let Err(error) = round.advance(&cluster).await {
            tracing::warn!(%error, "etcd could not be compacted; the next round will try again");
        }
    }
}

impl Round {
    async fn advance(&mut self, cluster: &Cluster) -> Result<(), Error> {
        let claim = Operation::put(KEY, self.revision.to_string().into(), 0);
        let reply = cluster
            .members
            .call(&Txn::guarded(Compare::version_is(KEY, self.version), claim))
            .await?;
        let revision = std::mem::replace(&mut self.revision, reply.header.revision);
        self.version = if reply.succeeded {
            self.version + 1
        } else {
            reply.found().map_or(0, |entry| entry.version)
        };
        if reply.succeeded && revision != 0 {
            cluster.members.call(&Compact { revision }).await?;
        }
        Ok(())
    }
}
