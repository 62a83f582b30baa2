//! Knowing that the index is current.
//!
//! etcd's revision also rises with writes outside the prefix, of which the watch says nothing. To
//! learn that none of its own is among them, the server asks the watch for its progress. Releases
//! before 3.4.31 and 3.5.13 may answer that ahead of the events that it covers, and an old kine not
//! at all. There it writes a key of its own instead, the fence, and waits for that to come round.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{Instant, timeout};

use super::cluster::{Cluster, SCRATCH};
use super::members::Patience;
use crate::index::Index;
use crate::record::steady_ms;
use crate::{Error, Revision};

/// How long the watch is given by itself to reach a revision that may be another prefix's.
const USUAL_LAG: Duration = Duration::from_millis(25);
/// For this long after a sign of writes outside the prefix, it is given none.
const NEIGHBOURS_MS: u64 = 2000;
const ASK_INTERVAL: Duration = Duration::from_millis(100);
/// How long it is given before the fence is written after all.
const LONG_LAG: Duration = Duration::from_millis(500);

/// What the follower and those who wait for it tell each other.
pub(super) struct Freshness {
    cluster: Arc<Cluster>,
    index: Arc<Index>,
    /// Whether there is a watch, on an etcd that is known to have the index's past.
    pub is_following: watch::Sender<bool>,
    /// Whether the watched member's reports of its progress can be believed.
    pub reports_progress: AtomicBool,
    /// Whether one report is to be believed anyway, since etcd is too full for the fence.
    pub has_no_fence: AtomicBool,
    pub wants_progress: Notify,
    pub wants_reload: Notify,
    neighbours_until: AtomicU64,
    fence: Mutex<Revision>,
    probes_started: AtomicU64,
    /// The number and result of the last probe of etcd's revision. It is locked during a probe.
    last_probe: Mutex<(u64, Result<Revision, Error>)>,
}

impl Freshness {
    pub fn new(cluster: Arc<Cluster>, index: Arc<Index>) -> Arc<Self> {
        Arc::new(Self {
            cluster,
            index,
            is_following: watch::Sender::new(true),
            reports_progress: AtomicBool::new(false),
            has_no_fence: AtomicBool::new(false),
            wants_progress: Notify::new(),
            wants_reload: Notify::new(),
            neighbours_until: AtomicU64::new(0),
            fence: Mutex::new(0),
            probes_started: AtomicU64::new(0),
            last_probe: Mutex::new((0, Err(Error::Closed))),
        })
    }

    pub fn note_neighbours(&self) {
        self.neighbours_until
            .store(steady_ms() + NEIGHBOURS_MS, Ordering::Relaxed);
    }

    /// Has everything loaded again. Until then the index is not current.
    pub fn distrust(&self) {
        if self.is_following.send_replace(false) {
            self.wants_reload.notify_one();
        }
    }

    /// Waits until the index shows every write that etcd had acknowledged before the call.
    pub async fn sync(&self) -> Result<(), Error> {
        // Callers that arrive during one probe share the next: only one begun after they came will do.
        let too_early = self.probes_started.load(Ordering::SeqCst);
        let mut last = self.last_probe.lock().await;
        if last.0 <= too_early {
            let number = self.probes_started.fetch_add(1, Ordering::SeqCst) + 1;
            let reached = self.index.revision();
            *last = (number, self.cluster.revision().await);
            let went_back = |found: &Result<Revision, Error>| matches!(found, Ok(current) if *current < reached.min(self.index.revision()));
            // kine may say a revision that its watch has just left behind, so it is asked twice.
            if went_back(&last.1) && went_back(&self.cluster.revision().await) {
                self.distrust();
            }
        }
        let revision = last.1.clone()?;
        drop(last);
        self.catch_up(revision).await
    }

    /// Waits for a revision of any key.
    pub async fn catch_up(&self, revision: Revision) -> Result<(), Error> {
        let has_neighbours = steady_ms() < self.neighbours_until.load(Ordering::Relaxed);
        self.wait(
            revision,
            if has_neighbours {
                Duration::ZERO
            } else {
                USUAL_LAG
            },
        )
        .await
    }

    /// Waits for a revision of a key under the prefix.
    pub async fn catch_up_with_own(&self, revision: Revision) -> Result<(), Error> {
        self.wait(revision, LONG_LAG).await
    }

    async fn wait(&self, revision: Revision, mut lag: Duration) -> Result<(), Error> {
        if self.has_reached(revision) {
            return Ok(());
        }
        let (began, deadline) = (Instant::now(), Patience::default().deadline);
        // Even a timer that is due at once takes a millisecond.
        while lag.is_zero() || timeout(lag, self.reach(revision)).await.is_err() {
            if self.cluster.members.is_closed() {
                return Err(Error::Closed);
            } else if Instant::now() > deadline {
                return Err(Error::Unavailable(format!(
                    "the watch on etcd has not reached revision {revision}"
                )));
            }
            lag = ASK_INTERVAL;
            if !*self.is_following.borrow() {
                continue;
            } else if self.reports_progress.load(Ordering::Relaxed) && began.elapsed() < LONG_LAG {
                self.wants_progress.notify_one();
            } else {
                self.write_fence(revision).await?;
            }
        }
        Ok(())
    }

    fn has_reached(&self, revision: Revision) -> bool {
        *self.is_following.borrow() && self.index.revision() >= revision
    }

    async fn reach(&self, revision: Revision) {
        while !self.has_reached(revision) {
            let _ = self
                .is_following
                .subscribe()
                .wait_for(|is_following| *is_following)
                .await;
            self.index.reach(revision).await;
        }
    }

    /// One fence serves all who wait for an earlier revision.
    async fn write_fence(&self, revision: Revision) -> Result<(), Error> {
        let mut fence = self.fence.lock().await;
        if *fence >= revision || self.index.revision() >= revision {
            return Ok(());
        }
        let key = [SCRATCH, "fence"].concat();
        match self
            .cluster
            .overwrite(&key, *fence, Bytes::from_static(b"."), 0)
            .await
        {
            Ok(written) => *fence = written,
            Err(Error::Full(_)) => {
                self.has_no_fence.store(true, Ordering::Relaxed);
                self.wants_progress.notify_one();
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// A restored etcd has other revisions than the fence was written at.
    pub fn forget_fence(&self) {
        if let Ok(mut fence) = self.fence.try_lock() {
            *fence = 0;
        }
    }
}

/// Whether a release of etcd reports a watch's progress only behind its events.
pub(super) fn reports_progress_in_order(version: &str) -> bool {
    let mut numbers = version.split(['.', '-', '+']).map(str::parse::<u32>);
    match (numbers.next(), numbers.next(), numbers.next()) {
        (Some(Ok(3)), Some(Ok(4)), Some(Ok(patch))) => patch >= 31,
        (Some(Ok(major)), Some(Ok(minor)), Some(Ok(patch))) => (major, minor, patch) >= (3, 5, 13),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_mended_releases_are_believed() {
        let versions = ["", "3.4.30", "3.5.12", "3.4.31", "3.5.13", "3.6.0-rc.1"];
        assert_eq!(
            versions.map(super::reports_progress_in_order),
            [false, false, false, true, true, true]
        );
    }
}
