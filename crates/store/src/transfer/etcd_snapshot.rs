//! The objects in a file of `etcdctl snapshot save`, or in a stopped member's `db`.
//!
//! Its bucket `key` has every version of every key since the last compaction, by revision.

use std::fs::File;
use std::io::{self, Read, Seek};

use bytes::Bytes;
use foldhash::HashMap;
use pintle_crypto::{Sha256, sha256};
use prost::Message;

use super::archive::invalid;
use super::bolt::{Bolt, Cursor};
use crate::etcd::messages::KeyValue;
use crate::record::wall_ms;
use crate::{Record, Revision};

/// A revision and the position within its transaction.
type Version = (Revision, u64);

pub(super) struct EtcdSnapshot {
    bolt: Bolt,
    cursor: Cursor,
    prefix: String,
    /// The last version of each key that exists, by a digest of the key.
    latest: HashMap<[u8; 16], Version>,
    /// Each lease's seconds.
    leases: HashMap<i64, u64>,
    pub revision: Revision,
}

#[derive(Message)]
struct StoredLease {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(uint64, tag = "2")]
    seconds: u64,
}

impl EtcdSnapshot {
    pub fn open(mut file: File, prefix: String) -> io::Result<Self> {
        check_digest(&mut file)?;
        let (mut bolt, mut latest, mut leases, mut revision) =
            (Bolt::open(file)?, HashMap::default(), HashMap::default(), 0);
        let mut versions = bolt.bucket("key")?;
        while let Some((name, value)) = bolt.next(&mut versions)? {
            let (version, entry) = (
                version_of(&name)?,
                KeyValue::decode(value).map_err(invalid)?,
            );
            revision = revision.max(version.0);
            // A delete's name has one more letter.
            if name.len() > 17 {
                latest.remove(&digest(&entry.key));
            } else if entry.key.starts_with(prefix.as_bytes()) {
                latest.insert(digest(&entry.key), version);
            }
        }
        // A compaction may have dropped the last revisions, if they were deletes.
        let mut facts = bolt.bucket("meta")?;
        while let Some((name, value)) = bolt.next(&mut facts)? {
            if name == "finishedCompactRev" || name == "scheduledCompactRev" {
                revision = revision.max(version_of(&value)?.0);
            }
        }
        let mut granted = bolt.bucket("lease")?;
        while let Some((_, value)) = bolt.next(&mut granted)? {
            let lease = StoredLease::decode(value).map_err(invalid)?;
            leases.insert(lease.id, lease.seconds);
        }
        Ok(Self {
            cursor: bolt.bucket("key")?,
            bolt,
            prefix,
            latest,
            leases,
            revision,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.latest.is_empty()
    }

    /// In the order of their revisions.
    pub fn next(&mut self) -> io::Result<Option<Record>> {
        while let Some((name, value)) = self.bolt.next(&mut self.cursor)? {
            let entry = KeyValue::decode(value).map_err(invalid)?;
            if self.latest.get(&digest(&entry.key)) == Some(&version_of(&name)?)
                && let Ok(key) = str::from_utf8(&entry.key[self.prefix.len()..])
            {
                let left = self
                    .leases
                    .get(&entry.lease)
                    .map_or(0, |seconds| seconds.saturating_mul(1000));
                return Ok(Some(Record {
                    key: key.into(),
                    revision: entry.mod_revision,
                    expires: if entry.lease == 0 {
                        0
                    } else {
                        wall_ms().saturating_add(left)
                    },
                    data: entry.value.into(),
                }));
            }
        }
        Ok(None)
    }
}

fn digest(key: &[u8]) -> [u8; 16] {
    let whole = sha256(key);
    std::array::from_fn(|position| whole[position])
}

fn version_of(name: &Bytes) -> io::Result<Version> {
    let number = |start: usize| Some(u64::from_be_bytes(*name.get(start..)?.first_chunk()?));
    number(0)
        .zip(number(9))
        .ok_or_else(|| invalid("a revision is cut short"))
}

/// `snapshot save` adds the file's SHA-256 after its last page.
fn check_digest(file: &mut File) -> io::Result<()> {
    let length = file.metadata()?.len();
    match length % 512 {
        0 => return Ok(()),
        32 => file.rewind()?,
        _ => return Err(io::ErrorKind::UnexpectedEof.into()),
    }
    let (mut pages, mut buffer, mut computed) = (
        file.by_ref().take(length - 32),
        vec![0; 1 << 16],
        Sha256::default(),
    );
    while let count @ 1.. = pages.read(&mut buffer)? {
        computed.update(&buffer[..count]);
    }
    let mut written = [0; 32];
    file.read_exact(&mut written)?;
    if computed.finish() == written {
        Ok(())
    } else {
        Err(invalid("its checksum is wrong"))
    }
}
