//! An etcd cluster, and the part of its keys that is Kubernetes'.

use pintle_net::{Client, Endpoint};

use super::grpc::Channel;
use super::messages::{KeyValue, Range};
use crate::backend::Record;
use crate::{Error, Revision};

/// etcd builds a page in memory and counts all remaining keys for each, so pages start small and
/// grow for as long as they stay light.
const FIRST_PAGE_KEYS: u64 = 256;
const MAX_PAGE_KEYS: u64 = 8192;
const PAGE_BYTES: usize = 8 << 20;

pub(crate) struct Cluster {
    pub(super) channel: Channel,
    /// What every key starts with, ending in a slash.
    pub(super) prefix: String,
}

impl Cluster {
    pub fn new(client: Client, endpoints: Vec<Endpoint>, prefix: String) -> Self {
        Self {
            channel: Channel::new(client, endpoints),
            prefix,
        }
    }

    /// The revision of the latest write that any member has acknowledged.
    pub(super) async fn revision(&self) -> Result<Revision, Error> {
        let lookup = Range {
            key: self.prefix.clone().into(),
            keys_only: true,
            ..Range::default()
        };
        Ok(self.channel.call(&lookup).await?.header.revision)
    }

    /// Every entry under the prefix, read in pages at one revision.
    pub(super) async fn entries(&self) -> Result<(Vec<KeyValue>, Revision), Error> {
        let end = format!("{}0", self.prefix.strip_suffix('/').unwrap_or_default()).into();
        let mut range = Range {
            key: self.prefix.clone().into(),
            end,
            limit: FIRST_PAGE_KEYS,
            ..Range::default()
        };
        let mut entries = Vec::new();
        loop {
            let page = self.channel.call(&range).await?;
            if range.revision == 0 {
                range.revision = page.header.revision;
            }
            let is_light = page
                .found
                .iter()
                .map(|entry| entry.value.len())
                .sum::<usize>()
                < PAGE_BYTES;
            range.limit = if is_light {
                range.limit * 2
            } else {
                range.limit / 2
            }
            .clamp(1, MAX_PAGE_KEYS);
            entries.extend(page.found);
            match entries.last().filter(|_| page.more) {
                Some(last) => range.key = [&last.key[..], &[0]].concat(),
                None => return Ok((entries, range.revision)),
            }
        }
    }

    /// `None` for a key outside the prefix, or one that no object can have.
    pub(super) fn record(&self, entry: KeyValue) -> Option<Record> {
        let key = str::from_utf8(&entry.key)
            .ok()?
            .strip_prefix(&self.prefix)?
            .to_owned();
        Some(Record {
            key,
            revision: entry.mod_revision,
            expires: 0,
            data: entry.value.into(),
        })
    }
}
