//! History that memory has no room for, in scratch files.
//!
//! The files have no name, so they go with the process. They are encrypted under keys that only
//! memory holds, since changes carry the plain text of Secrets. Nothing here is synced.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use pintle_crypto::AesGcm;
use prost::Message;

use crate::payload::{Base, Payload};
use crate::{Change, Object, Revision, Selectable};

/// Disk is given back a file at a time.
const SEGMENT_BYTES: u64 = 32 << 20;
/// The files leave this many times their own size free for others.
const FREE_SPACE_FACTOR: u64 = 3;

pub(crate) struct Spill {
    directory: PathBuf,
    max_bytes: u64,
    retention: Duration,
    files: Arc<Mutex<Files>>,
}

#[derive(Default)]
struct Files {
    /// Oldest first.
    segments: VecDeque<Filling>,
    has_janitor: bool,
    is_failing: bool,
}

struct Filling {
    segment: Arc<Segment>,
    length: u64,
    last_written: Instant,
}

struct Segment {
    file: Mutex<File>,
    key: AesGcm,
}

/// A run of one collection's changes, later than `after` and up to `through`.
pub(crate) struct Block {
    pub after: Revision,
    pub through: Revision,
    /// The first and last of their namespaces.
    namespaces: (Box<str>, Box<str>),
    segment: Weak<Segment>,
    offset: u64,
    length: usize,
}

#[derive(Message)]
struct Packed {
    #[prost(message, repeated, tag = "1")]
    objects: Vec<PackedObject>,
    #[prost(message, repeated, tag = "2")]
    changes: Vec<PackedChange>,
    #[prost(bytes = "vec", repeated, tag = "3")]
    bases: Vec<Vec<u8>>,
}

#[derive(Message)]
struct PackedObject {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(uint64, tag = "2")]
    revision: u64,
    /// Its bytes, or its edits to its base. With neither, it is a deleted object that is as its
    /// last version was.
    #[prost(bytes = "vec", optional, tag = "3")]
    own: Option<Vec<u8>>,
    #[prost(uint32, optional, tag = "5")]
    base: Option<u32>,
    #[prost(uint32, tag = "6")]
    size: u32,
    #[prost(bytes = "vec", optional, tag = "4")]
    selectable: Option<Vec<u8>>,
}

/// Objects are named by position, so that one which a later change replaces is written once.
#[derive(Message)]
struct PackedChange {
    #[prost(uint32, optional, tag = "1")]
    previous: Option<u32>,
    #[prost(uint32, tag = "2")]
    object: u32,
    #[prost(bool, tag = "3")]
    deleted: bool,
}

impl Spill {
    /// It costs nothing until it is written to.
    pub fn new(directory: PathBuf, max_bytes: u64, retention: Duration) -> Self {
        Self {
            directory,
            max_bytes,
            retention,
            files: Arc::default(),
        }
    }

    /// Keeps changes, which follow the revision `after`. `None` if there is no room for them.
    pub fn keep(&self, after: Revision, changes: &[Change]) -> Option<Block> {
        let namespaces = changes.iter().map(|change| change.object.namespace());
        let namespaces = (namespaces.clone().min()?.into(), namespaces.max()?.into());
        let through = changes.last().filter(|_| self.max_bytes > 0)?.revision();
        let mut files = self.files.lock();
        let appended = self.append(&mut files, &pack(changes));
        if let Err(error) = &appended {
            files.segments.clear();
            if !files.is_failing {
                tracing::warn!(
                    directory = %self.directory.display(), %error,
                    "history cannot overflow to disk, so watches and list pages may expire early"
                );
            }
        }
        files.is_failing = appended.is_err();
        let (segment, offset, length) = appended.ok()?;
        Some(Block {
            after,
            through,
            namespaces,
            segment,
            offset,
            length,
        })
    }

    /// Gives all of its disk back.
    pub fn clear(&self) {
        self.files.lock().segments.clear();
    }

    fn append(&self, files: &mut Files, plain: &[u8]) -> io::Result<(Weak<Segment>, u64, usize)> {
        let is_open = |last: &mut Filling| last.length < SEGMENT_BYTES.min(self.max_bytes / 4);
        let mut last = match files.segments.pop_back_if(is_open) {
            Some(last) => last,
            None => self.begin_segment(files)?,
        };
        let (segment, offset) = (Arc::downgrade(&last.segment), last.length);
        let sealed = last.segment.key.seal(&nonce(offset), b"", plain);
        let sealed = sealed.ok_or(io::ErrorKind::InvalidData)?;
        {
            let mut file = last.segment.file.lock();
            file.seek(SeekFrom::Start(offset))?;
            file.write_all(&sealed)?;
        }
        (last.length, last.last_written) = (offset + sealed.len() as u64, Instant::now());
        files.segments.push_back(last);
        Ok((segment, offset, sealed.len()))
    }

    fn begin_segment(&self, files: &mut Files) -> io::Result<Filling> {
        let mut used: u64 = files.segments.iter().map(|each| each.length).sum();
        let share = free_space(&self.directory).saturating_add(used) / (1 + FREE_SPACE_FACTOR);
        if share < SEGMENT_BYTES {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let room = share.min(self.max_bytes);
        while used + SEGMENT_BYTES.min(room / 4) > room
            && let Some(oldest) = files.segments.pop_front()
        {
            used -= oldest.length;
        }
        if !files.has_janitor {
            let (files, retention) = (Arc::downgrade(&self.files), self.retention);
            std::thread::Builder::new()
                .name("pintle-history".into())
                .spawn(move || drop_old_segments(&files, retention))?;
        }
        files.has_janitor = true;
        let mut secret = [0; 32];
        let key = pintle_crypto::fill_random(&mut secret).and_then(|()| AesGcm::new(&secret));
        Ok(Filling {
            segment: Arc::new(Segment {
                key: key.ok_or_else(|| io::Error::other("there are no random bytes"))?,
                file: Mutex::new(tempfile::tempfile_in(&self.directory)?),
            }),
            length: 0,
            last_written: Instant::now(),
        })
    }
}

/// Runs for as long as there are segments.
fn drop_old_segments(files: &Weak<Mutex<Files>>, retention: Duration) {
    let mut pause = retention;
    loop {
        std::thread::sleep(pause);
        let Some(files) = files.upgrade() else { return };
        let mut files = files.lock();
        files
            .segments
            .retain(|each| each.last_written.elapsed() < retention);
        let Some(oldest) = files.segments.front() else {
            files.has_janitor = false;
            return;
        };
        pause = retention.saturating_sub(oldest.last_written.elapsed());
    }
}

#[cfg(unix)]
fn free_space(directory: &Path) -> u64 {
    rustix::fs::statvfs(directory)
        .map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
fn free_space(_: &Path) -> u64 {
    u64::MAX
}

/// Each segment has a key of its own, and no offset in it is written twice.
fn nonce(offset: u64) -> [u8; 12] {
    let mut nonce = [0; 12];
    nonce[..8].copy_from_slice(&offset.to_le_bytes());
    nonce
}

impl Block {
    pub fn is_gone(&self) -> bool {
        self.segment.strong_count() == 0
    }

    /// False only if none of its changes is in `namespace`. The empty one stands for all.
    pub fn may_concern(&self, namespace: &str) -> bool {
        namespace.is_empty() || (&*self.namespaces.0..=&*self.namespaces.1).contains(&namespace)
    }

    /// Its changes, oldest first; `None` if they are gone.
    pub fn read(&self) -> Option<Vec<Change>> {
        let (segment, mut sealed) = (self.segment.upgrade()?, vec![0; self.length]);
        {
            let mut file = segment.file.lock();
            file.seek(SeekFrom::Start(self.offset)).ok()?;
            file.read_exact(&mut sealed).ok()?;
        }
        unpack(&segment.key.open(&nonce(self.offset), b"", &sealed)?)
    }
}

fn pack(changes: &[Change]) -> Vec<u8> {
    let (mut packed, mut positions) = (Packed::default(), HashMap::default());
    let mut bases = HashMap::default();
    for change in changes {
        let mut place = |object: &Arc<Object>, has_data: bool| {
            *positions.entry(Arc::as_ptr(object)).or_insert_with(|| {
                let (own, base) = match &object.payload {
                    _ if !has_data => (None, None),
                    Payload::Private(bytes) => (Some(bytes), None),
                    Payload::Base(base) => (None, Some(base)),
                    Payload::Edited { base, edits, .. } => (Some(edits), Some(base)),
                };
                let base = base.map(|base| {
                    *bases.entry(Arc::as_ptr(base)).or_insert_with(|| {
                        packed.bases.push(base.bytes.to_vec());
                        packed.bases.len() as u32 - 1
                    })
                });
                packed.objects.push(PackedObject {
                    key: object.key().into(),
                    revision: object.revision,
                    own: own.map(|own| own.to_vec()),
                    base,
                    size: object.size() as u32,
                    selectable: object.selectable.get().map(|known| known.packed().into()),
                });
                packed.objects.len() as u32 - 1
            })
        };
        let previous = change.previous.as_ref().map(|object| place(object, true));
        let object = place(&change.object, !change.deletes_unchanged());
        packed.changes.push(PackedChange {
            previous,
            object,
            deleted: change.deleted,
        });
    }
    packed.encode_to_vec()
}

/// Each object gets bytes of its own, so that none keeps the whole block alive.
fn unpack(plain: &[u8]) -> Option<Vec<Change>> {
    let Packed {
        mut objects,
        changes,
        bases,
    } = Packed::decode(plain).ok()?;
    let bases: Vec<_> = bases
        .into_iter()
        .map(|bytes| Base::new(bytes.into()))
        .collect();
    let mut made = HashMap::<u32, Arc<Object>>::default();
    let mut make = |position: u32, like: Option<&Arc<Object>>| {
        if let Some(object) = made.get(&position) {
            return Some(object.clone());
        }
        let packed = std::mem::take(objects.get_mut(position as usize)?);
        let base = |position: u32| bases.get(position as usize).cloned();
        let payload = match (packed.own, packed.base) {
            (None, None) => like?.payload.clone(),
            (Some(bytes), None) => Payload::private(&bytes),
            (None, Some(position)) => Payload::Base(base(position)?),
            (Some(edits), Some(position)) => Payload::Edited {
                base: base(position)?,
                edits: edits.into(),
                size: packed.size,
            },
        };
        let mut object = Object::new(packed.key.into(), packed.revision, payload);
        if let Some(selectable) = packed.selectable {
            object.selectable = Selectable::from_packed(selectable).into();
        }
        Some(made.entry(position).or_insert(Arc::new(object)).clone())
    };
    let unpack = |change: PackedChange| {
        let previous = match change.previous {
            Some(position) => Some(make(position, None)?),
            None => None,
        };
        Some(Change {
            object: make(change.object, previous.as_ref())?,
            previous,
            deleted: change.deleted,
        })
    };
    changes.into_iter().map(unpack).collect()
}
