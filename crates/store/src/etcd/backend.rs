//! Writes and reads on etcd.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::task::AbortHandle;
use tokio::time::{timeout, timeout_at};

use super::cluster::Cluster;
use super::compactor;
use super::follower::{Anchor, Follower};
use super::freshness::Freshness;
use super::leases::Leases;
use super::members::{Doubt, Failure, Patience};
use super::messages::{Delete, Operation, Txn, TxnReply};
use super::pages::Pages;
use super::sharing::Sharing;
use crate::backend::Backend;
use crate::encryption::Keyring;
use crate::index::Index;
use crate::payload::Payload;
use crate::proposal::Action;
use crate::{Change, Error, Object, Proposal, Record, Revision, WriteResult};

/// How many writes of one commit are under way at a time.
const CONCURRENT_WRITES: usize = 64;
/// How long a silent member is still listened to, when only it can say whose write took effect.
const LAST_WORD: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(crate) struct EtcdSettings {
    /// Zero leaves compacting to others.
    pub compaction_interval: Duration,
    pub lease_reuse: Duration,
}

pub(crate) struct Etcd {
    cluster: Arc<Cluster>,
    index: Arc<Index>,
    keyring: Arc<Keyring>,
    freshness: Arc<Freshness>,
    leases: Leases,
    sharing: Sharing,
    tasks: Vec<AbortHandle>,
}

/// Dropping it takes a write from those that its shelf expects.
struct Expectation<'a>(&'a Proposal);

impl Drop for Expectation<'_> {
    fn drop(&mut self) {
        self.0.shelf.expected.lock().remove(&self.0.key);
    }
}

impl Etcd {
    /// `index` holds what was loaded along with `anchor`.
    pub fn start(
        cluster: Arc<Cluster>,
        index: Arc<Index>,
        keyring: Arc<Keyring>,
        anchor: Anchor,
        settings: EtcdSettings,
    ) -> Self {
        let freshness = Freshness::new(cluster.clone(), index.clone());
        let follower = Follower {
            cluster: cluster.clone(),
            index: index.clone(),
            keyring: keyring.clone(),
            freshness: freshness.clone(),
            anchor,
        };
        let mut tasks = vec![tokio::spawn(follower.run()).abort_handle()];
        if !settings.compaction_interval.is_zero() {
            let compact = compactor::compact(cluster.clone(), settings.compaction_interval);
            tasks.push(tokio::spawn(compact).abort_handle());
        }
        Self {
            cluster,
            index,
            keyring,
            freshness,
            leases: Leases::new(settings.lease_reuse),
            sharing: Sharing::default(),
            tasks,
        }
    }

    async fn write(&self, proposal: Proposal) -> WriteResult {
        let (shelf, before) = (&proposal.shelf, self.index.revision());
        let key = [&*self.cluster.prefix, &shelf.prefix, &proposal.key].concat();
        let _expectation;
        let (operation, mut object) = match &proposal.action {
            Action::Put {
                payload,
                sealed,
                selectable,
            } => {
                let sealed = sealed.as_ref().map_err(Error::clone)?;
                let lease = match shelf.ttl {
                    Some(ttl) => self.leases.lasting(&self.cluster, ttl).await?,
                    None => 0,
                };
                let object = || {
                    let mut object = Object::new(proposal.key.clone(), 0, payload.clone());
                    object.key_mark = sealed.key_mark;
                    object
                };
                let mut expected = object();
                expected.selectable = selectable.clone().map(Into::into).unwrap_or_default();
                shelf
                    .expected
                    .lock()
                    .insert(proposal.key.clone(), (sealed.bytes.clone(), expected));
                _expectation = Expectation(&proposal);
                (Operation::put(&key, sealed.bytes.clone(), lease), object())
            }
            Action::Delete { last } => {
                let stored = || Some(shelf.get(&proposal.key)?.payload.clone());
                let last = last
                    .clone()
                    .or_else(stored)
                    .unwrap_or_else(|| Payload::private(&[]));
                (
                    Operation::delete(&key),
                    Object::new(proposal.key.clone(), 0, last),
                )
            }
        };
        let txn = Txn::conditional(&key, proposal.expected.unwrap_or(0), operation);
        object.revision = match self.transact(&txn, &proposal, before).await {
            Err(Error::Failed(why)) if why.contains("lease not found") => {
                // A restored etcd has lost the lease that the next writes would share.
                self.leases.forget().await;
                return Err(Error::Unavailable(why));
            }
            Err(Error::Full(_)) if matches!(proposal.action, Action::Delete { .. }) => {
                self.delete_from_full(key, &proposal).await?
            }
            written => written?,
        };
        // The write is durable even if the watch lags, and reads that must be current wait for it anyway.
        let _ = self.freshness.catch_up_with_own(object.revision).await;
        let shown = shelf
            .get(&proposal.key)
            .filter(|shown| shown.revision == object.revision);
        Ok(shown.unwrap_or_else(|| Arc::new(object)))
    }

    /// Returns the revision of the write. One whose fate is unknown is sent again: its condition
    /// keeps it from taking effect twice.
    async fn transact(
        &self,
        txn: &Txn,
        proposal: &Proposal,
        before: Revision,
    ) -> Result<Revision, Error> {
        let (mut patience, mut doubt) = (Patience::default(), None);
        let resource = &*proposal.shelf.prefix;
        let refusal = loop {
            let is_repeat = doubt.is_some();
            let call = |(channel, turn)| match is_repeat {
                // Its condition may well fail, and would take the others' writes with it.
                true => self.sharing.write_alone(channel, txn).boxed(),
                false => self.sharing.write(channel, turn, resource, txn).boxed(),
            };
            let sent = match self.cluster.members.send_by(call, &mut patience).await? {
                // A create's condition holds again once the object is deleted, so a member that
                // may yet wake up and act on it is heard out, or hung up on, first.
                Err(Doubt {
                    error,
                    pending: Some(call),
                }) if proposal.expected.is_none() => {
                    match timeout_at(patience.deadline, call)
                        .await
                        .map_err(|_| error.clone())?
                    {
                        Ok(reply) => Ok(reply),
                        Err(failure) => match failure.into() {
                            Failure::Refused(_) => continue,
                            Failure::Unknown(error) => Err(Doubt {
                                error,
                                pending: None,
                            }),
                            Failure::Final(error) => return Err(error),
                        },
                    }
                }
                sent => sent,
            };
            match sent {
                Ok(reply) if reply.succeeded => return Ok(reply.header.revision),
                Ok(reply) => break reply,
                Err(new) => {
                    patience.pause(new.error.clone()).await?;
                    if proposal.expected.is_none() {
                        self.freshness.sync().await?;
                        if let Some(revision) =
                            own_change(proposal, before).map_err(|_| new.error.clone())?
                        {
                            return Ok(revision);
                        }
                    }
                    doubt.get_or_insert(new);
                }
            }
        };
        let error = self.explain(&refusal, proposal).await?;
        let Some(doubt) = doubt else {
            return Err(error);
        };
        let Some(revision) = own_change(proposal, before).map_err(|_| doubt.error.clone())? else {
            return Err(error);
        };
        // Two clients may make the same update, as of a counter, and only one may be told that it did.
        let is_update =
            proposal.expected.is_some() && matches!(proposal.action, Action::Put { .. });
        if !is_update || proposal.is_essential {
            return Ok(revision);
        }
        match doubt.pending {
            Some(call) => match timeout(LAST_WORD, call).await {
                Ok(Ok(reply)) if reply.succeeded => Ok(revision),
                _ => Err(doubt.error),
            },
            None => Err(doubt.error),
        }
    }

    /// etcd 3.4 takes no transaction once it is past its quota, but it takes a bare delete. No key
    /// can be written while its alarm is raised, so the condition can be tested beforehand.
    async fn delete_from_full(&self, key: String, proposal: &Proposal) -> Result<Revision, Error> {
        self.freshness.sync().await?;
        proposal.check(
            proposal
                .shelf
                .get(&proposal.key)
                .map(|object| object.revision),
        )?;
        let delete = Delete { key };
        let sent = self
            .cluster
            .members
            .send(&delete, &mut Patience::default())
            .await?;
        match sent.map_err(|doubt| doubt.error)? {
            reply if reply.deleted > 0 => Ok(reply.header.revision),
            _ => self.freshness.sync().await.and(Err(Error::NotFound)),
        }
    }

    /// Why a write's condition failed, once the index shows that too.
    async fn explain(&self, refusal: &TxnReply, proposal: &Proposal) -> Result<Error, Error> {
        let (found, revision) = (
            refusal.found().map(|entry| entry.mod_revision),
            refusal.header.revision,
        );
        match found {
            Some(found) => self.freshness.catch_up_with_own(found).await?,
            // kine gives no revision for a key that it lacks.
            None if revision == 0 => self.freshness.sync().await?,
            None => self.freshness.catch_up(revision).await?,
        }
        let known = proposal
            .shelf
            .get(&proposal.key)
            .map(|object| object.revision);
        if known == proposal.expected
            && changes_of(proposal, revision).is_ok_and(|later| later.is_empty())
        {
            self.freshness.distrust();
            self.freshness.sync().await?;
        }
        Ok(match proposal.expected {
            None => Error::Exists,
            Some(_) => proposal.check(found).err().unwrap_or(Error::Conflict),
        })
    }

    async fn read_pages(&self, prefix: &str, revision: Revision) -> Result<Vec<Record>, Error> {
        let (mut pages, mut records) = (
            Pages::new(self.cluster.clone(), prefix, revision),
            Vec::new(),
        );
        while let Some(page) = pages.next().await? {
            records.extend(
                page.into_iter()
                    .filter_map(|entry| self.cluster.record(entry)),
            );
        }
        self.keyring.prepare(records.iter()).await;
        Ok(records)
    }

    fn stop(&self) {
        self.cluster.members.close();
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

/// The changes of a proposal's key after `revision`, if memory has them all.
fn changes_of(proposal: &Proposal, revision: Revision) -> Result<Vec<Change>, Error> {
    let history = &proposal.shelf.lock().history;
    let mut past = history.after(revision)?;
    if past.blocks.next().is_some() {
        return Err(history.expired(revision));
    }
    Ok(past
        .changes
        .filter(|change| change.object.key == proposal.key)
        .cloned()
        .collect())
}

/// The revision of a change after `before` that did just what was proposed.
fn own_change(proposal: &Proposal, before: Revision) -> Result<Option<Revision>, Error> {
    let is_own = |change: &Change| {
        change.previous.as_ref().map(|previous| previous.revision) == proposal.expected
            && match &proposal.action {
                Action::Put { payload, .. } => {
                    !change.deleted && change.object.data() == payload.bytes()
                }
                Action::Delete { .. } => change.deleted,
            }
    };
    Ok(changes_of(proposal, before)?
        .into_iter()
        .find(is_own)
        .map(|change| change.revision()))
}

impl Backend for Etcd {
    fn is_shared(&self) -> bool {
        true
    }

    fn commit(&self, mut proposals: Vec<Proposal>) -> BoxFuture<'_, Vec<WriteResult>> {
        Box::pin(async move {
            if proposals.len() == 1 {
                return vec![self.write(proposals.remove(0)).await];
            }
            let writes = stream::iter(proposals).map(|proposal| self.write(proposal));
            writes.buffered(CONCURRENT_WRITES).collect().await
        })
    }

    fn sync(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.freshness.sync())
    }

    fn read_at<'a>(
        &'a self,
        prefix: &'a str,
        revision: Revision,
    ) -> BoxFuture<'a, Result<Option<Vec<Record>>, Error>> {
        Box::pin(async move {
            match self.read_pages(prefix, revision).await {
                Err(Error::Expired { .. }) => Ok(None),
                records => records.map(Some),
            }
        })
    }

    /// It does not wait its turn at the shared probe, and says why etcd is away if it can.
    fn check(&self, limit: Duration) -> BoxFuture<'_, Result<(), Error>> {
        let probe = async move {
            let revision = self.cluster.revision_within(limit.mul_f32(0.9)).await?;
            self.freshness.catch_up(revision).await
        };
        let silent = move |_| Error::Unavailable(format!("etcd did not answer within {limit:?}"));
        Box::pin(async move { timeout(limit, probe).await.map_err(silent)? })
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
