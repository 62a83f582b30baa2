//! The shared backend: etcd, with kube-apiserver's keys and bytes.
//!
//! Writes go straight to etcd. The index learns of them, this server's and others' alike, from one watch.

mod cluster;
mod compactor;
mod copy;
mod follower;
mod grpc;
mod leases;
mod messages;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub(crate) use cluster::Cluster;
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use leases::Leases;
use messages::{Compare, Operation, Txn};
use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use crate::backend::{Action, Backend, Outcome, Write};
use crate::index::Index;
use crate::{Error, Object, Revision};

/// How long a start waits for etcd, which may be starting too.
const START_TIMEOUT: Duration = Duration::from_secs(20);
const START_PAUSE: Duration = Duration::from_millis(100);
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
/// Each write is a transaction of its own, since each needs a revision of its own.
const CONCURRENT_WRITES: usize = 64;

pub(crate) struct Etcd {
    cluster: Arc<Cluster>,
    index: Arc<Index>,
    leases: Leases,
    probes_started: AtomicU64,
    /// The number and result of the last probe of etcd's revision. It is locked during a probe.
    last_probe: Mutex<(u64, Result<Revision, Error>)>,
    tasks: Vec<AbortHandle>,
}

impl Etcd {
    /// Loads everything. A `compaction` interval of zero leaves compacting to others.
    pub async fn start(
        cluster: Cluster,
        index: Arc<Index>,
        compaction: Duration,
    ) -> Result<Self, Error> {
        let began = Instant::now();
        while let Err(error) = follower::load(&cluster, &index).await {
            if !matches!(error, Error::Unavailable(_)) || began.elapsed() > START_TIMEOUT {
                return Err(error);
            }
            tokio::time::sleep(START_PAUSE).await;
        }
        let cluster = Arc::new(cluster);
        let mut tasks =
            vec![tokio::spawn(follower::follow(cluster.clone(), index.clone())).abort_handle()];
        if !compaction.is_zero() {
            tasks
                .push(tokio::spawn(compactor::compact(cluster.clone(), compaction)).abort_handle());
        }
        let last_probe = Mutex::new((0, Err(Error::Closed)));
        Ok(Self {
            cluster,
            index,
            leases: Leases::default(),
            probes_started: AtomicU64::new(0),
            last_probe,
            tasks,
        })
    }

    async fn write(&self, write: Write) -> Outcome {
        let relative = [&*write.shelf.prefix, &write.key].concat();
        let key = [&*self.cluster.prefix, &relative].concat();
        let (operation, data) = match &write.action {
            Action::Put { data, ttl, .. } => {
                let lease = match ttl {
                    Some(ttl) => self.leases.lasting(&self.cluster, *ttl).await?,
                    None => 0,
                };
                (
                    Operation::put(&key, write.shelf.cipher.seal(&relative, data)?, lease),
                    data.clone(),
                )
            }
            Action::Delete { last } => {
                let last = last.clone().or_else(|| {
                    write
                        .shelf
                        .get(&write.key)
                        .map(|object| object.data.clone())
                });
                (Operation::delete(&key), last.unwrap_or_default())
            }
        };
        let guarded = Txn::guarded(
            Compare::revision_is(&key, write.expected.unwrap_or(0)),
            operation,
        );
        let reply = self.cluster.channel.call(&guarded).await?;
        let shown = self.catch_up(reply.header.revision).await;
        if !reply.succeeded {
            shown?;
            write.check(reply.found().map(|entry| entry.mod_revision))?;
            return Err(Error::Conflict);
        }
        // The write is durable even if the watch lags, and reads that must be current wait for it anyway.
        Ok(Arc::new(Object::new(
            write.key,
            reply.header.revision,
            data,
        )))
    }

    /// Callers that arrive during one probe share the next: only one begun after they came will do.
    async fn current_revision(&self) -> Result<Revision, Error> {
        let too_early = self.probes_started.load(Ordering::SeqCst);
        let mut last = self.last_probe.lock().await;
        if last.0 <= too_early {
            let number = self.probes_started.fetch_add(1, Ordering::SeqCst) + 1;
            *last = (number, self.cluster.revision().await);
        }
        last.1.clone()
    }

    async fn catch_up(&self, revision: Revision) -> Result<(), Error> {
        let behind = |_| {
            Error::Unavailable(format!(
                "the watch on etcd has not reached revision {revision}"
            ))
        };
        timeout(grpc::TIMEOUT, self.index.reach(revision))
            .await
            .map_err(behind)
    }

    fn stop(&self) {
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

impl Backend for Etcd {
    fn is_shared(&self) -> bool {
        true
    }

    fn commit(&self, writes: Vec<Write>) -> BoxFuture<'_, Vec<Outcome>> {
        Box::pin(
            stream::iter(writes)
                .map(|write| self.write(write))
                .buffered(CONCURRENT_WRITES)
                .collect(),
        )
    }

    fn sync(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async { self.catch_up(self.current_revision().await?).await })
    }

    fn check(&self) -> BoxFuture<'_, Result<(), Error>> {
        let silent =
            |_| Error::Unavailable(format!("etcd did not answer within {CHECK_TIMEOUT:?}"));
        // Not through the shared probe: abandoning that would keep it from ever failing over.
        let probe = async { self.catch_up(self.cluster.revision().await?).await };
        Box::pin(async move { timeout(CHECK_TIMEOUT, probe).await.map_err(silent)? })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.stop();
        Box::pin(async {})
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        self.stop();
    }
}
