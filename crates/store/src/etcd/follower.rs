//! Keeps the index equal to etcd, through one watch on the prefix.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use pintle_net::grpc::{self, Replies, Sender};
use tokio::time::timeout;

use super::cluster::{Cluster, UNFINISHED};
use super::freshness::{Freshness, reports_progress_in_order};
use super::members::{Failure, Patience};
use super::messages::{Call, KeyValue, StatusReply, StatusRequest, WatchReply, WatchRequest};
use super::pages::read_all;
use crate::encryption::Keyring;
use crate::index::Index;
use crate::{Error, OpenError, Record, Revision};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);
/// A watch of this age has worked, and etcd has long brought it up to date.
const SETTLED: Duration = Duration::from_secs(1);
/// The id in the reply to a request for progress, which is for all of a stream's watches.
const ALL_WATCHES: i64 = -1;

/// All that etcd holds at one revision.
pub(crate) struct Loaded {
    pub records: Vec<Record>,
    pub anchor: Anchor,
}

/// The last change that the index has, by which to tell whether an etcd has the same past.
pub(crate) struct Anchor {
    pub revision: Revision,
    witness: Option<Witness>,
}

struct Witness {
    key: Vec<u8>,
    /// Its revision and checksum; `None` if it was deleted.
    held: Option<(Revision, u32)>,
}

fn fingerprint(entry: &KeyValue) -> (Revision, u32) {
    (entry.mod_revision, crc32fast::hash(&entry.value))
}

impl Witness {
    fn of(entry: &KeyValue, deleted: bool) -> Self {
        Self {
            key: entry.key.clone(),
            held: (!deleted).then(|| fingerprint(entry)),
        }
    }
}

impl Loaded {
    pub async fn read(cluster: &Arc<Cluster>) -> Result<Self, OpenError> {
        let (entries, revision) = read_all(cluster).await?;
        let latest = entries.iter().max_by_key(|entry| entry.mod_revision);
        let witness = latest.map(|entry| Witness::of(entry, false));
        let records: Vec<_> = entries
            .into_iter()
            .filter_map(|entry| cluster.record(entry))
            .collect();
        if records.iter().any(|record| record.key == UNFINISHED) {
            return Err(OpenError::Unfinished(cluster.describe()));
        }
        let anchor = Anchor { revision, witness };
        Ok(Self { records, anchor })
    }
}

pub(super) struct Follower {
    pub cluster: Arc<Cluster>,
    pub index: Arc<Index>,
    pub keyring: Arc<Keyring>,
    pub freshness: Arc<Freshness>,
    pub anchor: Anchor,
}

/// Why a watch ended.
enum End {
    Lost(Error),
    /// What it would bring does not follow from what the index has.
    Diverged(&'static str),
}

const RESTORED: End =
    End::Diverged("etcd does not have the past that this server saw, as after a restore");
const COMPACTED: End = End::Diverged("etcd compacted changes that this server had not seen");

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self::Lost(error)
    }
}

impl Follower {
    /// Runs until it is aborted.
    pub async fn run(mut self) {
        let (mut end, mut pause) = (self.watch().await, None);
        loop {
            self.freshness.is_following.send_replace(false);
            if let (End::Lost(error), None) = (&end, pause) {
                tracing::warn!(%error, "the watch on etcd was lost; reconnecting");
            }
            let longer = pause.map_or(FIRST_PAUSE, |pause| LONGEST_PAUSE.min(pause * 2));
            tokio::time::sleep(*pause.insert(longer)).await;
            let resumed = match end {
                End::Lost(_) => self.check_past().await,
                End::Diverged(why) => self.reload(why).await,
            };
            end = match resumed {
                Ok(()) => {
                    let began = Instant::now();
                    let end = self.watch().await;
                    pause = pause.filter(|_| began.elapsed() < SETTLED);
                    end
                }
                Err(end) => end,
            };
        }
    }

    async fn reload(&mut self, why: &'static str) -> Result<(), End> {
        tracing::warn!("{why}; loading everything again");
        match Loaded::read(&self.cluster).await {
            Ok(Loaded { records, anchor }) => {
                self.keyring.prepare(records.iter()).await;
                let kept = records.into_iter().map(|record| self.index.keep(record));
                self.index.load(kept.collect(), anchor.revision);
                self.freshness.forget_fence();
                self.anchor = anchor;
                Ok(())
            }
            Err(error) => {
                tracing::warn!(%error, "etcd could not be loaded");
                tokio::time::sleep(SETTLED).await;
                Err(End::Diverged(why))
            }
        }
    }

    /// A restored etcd may have passed the index's revision, by other writes than the index has.
    async fn check_past(&self) -> Result<(), End> {
        if self.cluster.revision().await? < self.index.revision() {
            return Err(RESTORED);
        }
        let Anchor {
            revision,
            witness: Some(witness),
        } = &self.anchor
        else {
            return Ok(());
        };
        let held_at = async |revision| match self.cluster.get(&witness.key, revision).await {
            Ok(entry) => Ok(entry.as_ref().map(fingerprint)),
            Err(Error::Expired { .. }) => Err(COMPACTED),
            Err(error) => Err(End::Lost(error)),
        };
        let agrees = held_at(*revision).await? == witness.held
            && (witness.held.is_some() || held_at(revision - 1).await?.is_some());
        if agrees { Ok(()) } else { Err(RESTORED) }
    }

    async fn watch(&mut self) -> End {
        let (cluster, freshness) = (self.cluster.clone(), self.freshness.clone());
        let (members, (channel, turn)) = (&cluster.members, cluster.members.current());
        let lost = |error: grpc::Error| {
            let (Failure::Final(error) | Failure::Refused(error) | Failure::Unknown(error)) =
                error.into();
            members.pass(turn, 1);
            End::Lost(error)
        };
        let left = || {
            End::Lost(Error::Unavailable(format!(
                "etcd at {} was left for another member",
                channel.endpoint()
            )))
        };
        // Starting at a revision that is already known reveals a compaction at the next one, which
        // etcd would not report although it drops that revision's deletes.
        let request = WatchRequest::create(&cluster.prefix, self.anchor.revision);
        let open = async {
            let status = channel.unary::<StatusReply>(StatusRequest::PATH, &StatusRequest {}, &[]);
            let status = timeout(STATUS_TIMEOUT, status).await;
            let is_in_order =
                matches!(status, Ok(Ok(status)) if reports_progress_in_order(&status.version));
            freshness
                .reports_progress
                .store(is_in_order, Ordering::Relaxed);
            // With `hasleader`, a member that is cut off ends the watch instead of leaving it silent.
            channel
                .stream(WatchRequest::PATH, &request, &[("hasleader", "true")])
                .await
        };
        let (sender, replies) = tokio::select! {
            opened = open => match opened {
                Ok(opened) => opened,
                Err(error) => return lost(error),
            },
            () = members.suspect(turn, Patience::default().deadline) => return left(),
        };
        freshness.is_following.send_replace(true);
        // Each branch may be dropped at any await: the index moves only in steps without one.
        tokio::select! {
            end = self.apply(replies) => end.unwrap_or_else(lost),
            error = ask_for_progress(&sender, &freshness) => lost(error),
            () = members.moved_from(turn) => left(),
            () = freshness.wants_reload.notified() => RESTORED,
        }
    }

    async fn apply(&mut self, mut replies: Replies) -> Result<End, grpc::Error> {
        let began = Instant::now();
        while let Some(reply) = replies.next::<WatchReply>().await? {
            if reply.compact_revision != 0 {
                return Ok(COMPACTED);
            } else if reply.canceled {
                let why = format!(
                    "etcd refused to watch {}: {}",
                    self.cluster.prefix, reply.cancel_reason
                );
                return Ok(End::Lost(Error::Failed(why)));
            } else if reply.events.is_empty() {
                self.take_progress(&reply, began.elapsed() > SETTLED);
            } else if let Err(end) = self.take_events(reply).await {
                return Ok(end);
            }
        }
        Ok(End::Lost(Error::Unavailable("etcd ended the watch".into())))
    }

    fn take_progress(&self, reply: &WatchReply, is_settled: bool) {
        // What etcd reports unasked travels behind the events, in every release.
        let is_believed = reply.watch_id != ALL_WATCHES
            || self.freshness.reports_progress.load(Ordering::Relaxed)
            || (self.freshness.has_no_fence.swap(false, Ordering::Relaxed) && is_settled);
        if is_believed && !reply.created && reply.header.revision > self.index.revision() {
            self.freshness.note_neighbours();
            self.index
                .publish_records([].into_iter(), reply.header.revision);
        }
    }

    async fn take_events(&mut self, reply: WatchReply) -> Result<(), End> {
        let mut events = reply.events;
        events.retain(|event| event.entry.mod_revision > self.anchor.revision);
        let Some(last) = events.last() else {
            return Ok(());
        };
        let anchor = Anchor {
            revision: last.entry.mod_revision,
            witness: Some(Witness::of(&last.entry, last.deleted)),
        };
        // Between the anchor and the index's revision there was nothing under the prefix.
        if events[0].entry.mod_revision <= self.index.revision() {
            return Err(RESTORED);
        }
        let changes: Vec<_> = events
            .into_iter()
            .map(|event| {
                (
                    event.entry.mod_revision,
                    self.cluster.record(event.entry),
                    event.deleted,
                )
            })
            .collect();
        let records: Vec<_> = changes
            .iter()
            .filter_map(|(_, record, _)| record.as_ref())
            .collect();
        self.keyring.prepare(records.into_iter()).await;
        let mut changes = changes.into_iter().peekable();
        while let Some(&(revision, ..)) = changes.peek() {
            if revision > self.index.revision() + 1 {
                self.freshness.note_neighbours();
            }
            let together = std::iter::from_fn(|| changes.next_if(|change| change.0 == revision));
            let records = together.filter_map(|(_, record, deleted)| Some((record?, deleted)));
            self.index.publish_records(records, revision);
        }
        self.anchor = anchor;
        Ok(())
    }
}

async fn ask_for_progress(sender: &Sender, freshness: &Freshness) -> grpc::Error {
    loop {
        freshness.wants_progress.notified().await;
        if let Err(error) = sender.send(&WatchRequest::progress()).await {
            return error;
        }
    }
}
