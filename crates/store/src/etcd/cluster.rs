//! An etcd cluster, and the part of its keys that is Kubernetes'.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use pintle_net::grpc::Channel;

use super::members::{Members, Patience};
use super::messages::{KeyValue, Operation, Range, Txn};
use crate::error::refuse;
use crate::{Error, OpenError, Record, Revision};

/// How long a start waits for etcd, which may be starting too.
const START_TIMEOUT: Duration = Duration::from_secs(20);
/// What the keys start with that are written only for their revisions. They are no records.
pub(crate) const SCRATCH: &str = "pintle/scratch/";
/// It is there while a copy into etcd is under way. It lies among the namespaces, under a name that
/// none can have, since kube-apiserver too fails to start while one of those cannot be decoded.
pub(crate) const UNFINISHED: &str = "namespaces/~unfinished-copy";

pub(crate) struct Cluster {
    pub(super) members: Members,
    /// What every key starts with, ending in a slash.
    pub prefix: String,
    /// The flag that names it.
    flag: &'static str,
}

impl Cluster {
    pub fn new(channels: Vec<Channel>, prefix: String, flag: &'static str) -> Arc<Self> {
        Arc::new(Self {
            members: Members::new(channels, &[&prefix, SCRATCH, "probe"].concat()),
            prefix,
            flag,
        })
    }

    pub fn describe(&self) -> String {
        format!("{} in etcd at {}", self.prefix, self.members.addresses())
    }

    /// Waits for its first answer.
    pub async fn connect(&self) -> Result<Revision, OpenError> {
        match self.revision_within(START_TIMEOUT).await {
            Ok(revision) => Ok(revision),
            Err(error) => refuse(format!(
                "{}: {} cannot be read: {error}",
                self.flag,
                self.describe()
            )),
        }
    }

    /// The revision of the latest write that any member has acknowledged.
    pub(super) async fn revision(&self) -> Result<Revision, Error> {
        Ok(self
            .members
            .call(&self.members.probe)
            .await?
            .header
            .revision)
    }

    pub(super) async fn revision_within(&self, time: Duration) -> Result<Revision, Error> {
        let reply = self
            .members
            .call_with(&self.members.probe, Patience::of(time));
        Ok(reply.await?.header.revision)
    }

    /// A whole key's entry at `revision`, or now for zero.
    pub(super) async fn get(
        &self,
        key: &[u8],
        revision: Revision,
    ) -> Result<Option<KeyValue>, Error> {
        Ok(self
            .members
            .call(&Range::of(key, revision))
            .await?
            .found
            .pop())
    }

    /// Writes a key under the prefix, whatever it holds. `guess` is its revision, or zero.
    /// Returns a revision of the key that is no earlier than the call.
    pub(super) async fn overwrite(
        &self,
        key: &str,
        mut guess: Revision,
        value: Bytes,
        lease: i64,
    ) -> Result<Revision, Error> {
        let key = [&self.prefix, key].concat();
        loop {
            let write = Txn::conditional(&key, guess, Operation::put(&key, value.clone(), lease));
            let reply = self.members.call(&write).await?;
            if reply.succeeded {
                return Ok(reply.header.revision);
            }
            guess = match reply.found() {
                Some(entry) => entry.mod_revision,
                None => self
                    .get(key.as_bytes(), 0)
                    .await?
                    .map_or(0, |entry| entry.mod_revision),
            };
        }
    }

    /// `None` for a key outside the prefix, or one that no object can have.
    pub(super) fn record(&self, entry: KeyValue) -> Option<Record> {
        let key = str::from_utf8(&entry.key)
            .ok()?
            .strip_prefix(&self.prefix)?;
        (!key.starts_with(SCRATCH)).then(|| Record {
            key: key.to_owned(),
            revision: entry.mod_revision,
            expires: 0,
            data: entry.value.into(),
        })
    }
}
