//! The backup file: a gzip stream of a line that names the format, then frames.
//!
//! A frame is a 4-byte big-endian length and a protobuf message. The first frame says where the
//! backup is from, and holds the files that go with it. Each of the next is one record. The last
//! counts them, so that a file which was cut short is never taken for a whole one.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use prost::Message;

use crate::Record;

/// What a file of the format starts with: gzip's mark.
pub(super) const MAGIC: &[u8] = b"\x1f\x8b";
const TITLE: &str = "pintle backup ";
/// Backups of format 1 are database files.
pub(super) const FORMAT: i64 = 2;
/// More than any object that a release has stored.
const MAX_FRAME_BYTES: u32 = 1 << 30;

/// When and from what a copy of a store was taken.
#[derive(Clone, Message)]
pub struct Provenance {
    /// Milliseconds since the epoch; zero if that is not known.
    #[prost(uint64, tag = "1")]
    pub taken_ms: u64,
    /// The store, in words.
    #[prost(string, tag = "2")]
    pub store: String,
    /// The version of pintle that took it; empty if that is not known.
    #[prost(string, tag = "3")]
    pub version: String,
    /// The store's revision.
    #[prost(uint64, tag = "4")]
    pub revision: u64,
    /// Whether the records come in the order of their revisions.
    #[prost(bool, tag = "5")]
    pub(super) is_ordered: bool,
    /// What etcd's keys started with; empty for an embedded store.
    #[prost(string, tag = "6")]
    pub(super) key_prefix: String,
    /// The files that go with the objects.
    #[prost(message, repeated, tag = "7")]
    pub attachments: Vec<Attachment>,
}

/// A file of a data directory.
#[derive(Clone, PartialEq, Message)]
pub struct Attachment {
    /// Its path in the directory, such as `pki/ca.key`.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Its contents.
    #[prost(bytes = "vec", tag = "2")]
    pub data: Vec<u8>,
}

/// A record or, with a count, the end.
#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(uint64, tag = "2")]
    revision: u64,
    #[prost(uint64, tag = "3")]
    expires: u64,
    #[prost(bytes = "bytes", tag = "4")]
    data: Bytes,
    #[prost(uint64, optional, tag = "5")]
    count: Option<u64>,
}

pub(super) struct ArchiveWriter<W: Write> {
    output: BufWriter<GzEncoder<W>>,
    count: u64,
}

impl<W: Write> ArchiveWriter<W> {
    pub fn begin(output: W, origin: &Provenance) -> io::Result<Self> {
        let output =
            BufWriter::with_capacity(64 << 10, GzEncoder::new(output, Compression::new(2)));
        let mut writer = Self { output, count: 0 };
        writeln!(writer.output, "{TITLE}{FORMAT}")?;
        writer.frame(origin)?;
        Ok(writer)
    }

    pub fn add(&mut self, record: Record) -> io::Result<()> {
        self.count += 1;
        self.frame(&Entry {
            key: record.key,
            revision: record.revision,
            expires: record.expires,
            data: record.data,
            count: None,
        })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.frame(&Entry {
            count: Some(self.count),
            ..Entry::default()
        })?;
        self.output.into_inner()?.finish()?.flush()
    }

    fn frame(&mut self, message: &impl Message) -> io::Result<()> {
        let bytes = message.encode_to_vec();
        self.output.write_all(&(bytes.len() as u32).to_be_bytes())?;
        self.output.write_all(&bytes)
    }
}

pub(super) struct ArchiveReader {
    input: BufReader<MultiGzDecoder<Box<dyn Read + Send>>>,
    count: u64,
    has_ended: bool,
}

impl ArchiveReader {
    /// Also returns the file's format. Nothing more can be read of one that is not [`FORMAT`].
    pub fn begin(input: Box<dyn Read + Send>) -> io::Result<(Self, i64)> {
        let (mut input, mut title) = (BufReader::new(MultiGzDecoder::new(input)), Vec::new());
        input.by_ref().take(64).read_until(b'\n', &mut title)?;
        let format = str::from_utf8(&title)
            .ok()
            .and_then(|title| title.strip_prefix(TITLE)?.trim_end().parse().ok());
        let reader = Self {
            input,
            count: 0,
            has_ended: false,
        };
        Ok((
            reader,
            format.ok_or_else(|| invalid("it is not a pintle backup"))?,
        ))
    }

    pub fn origin(&mut self) -> io::Result<Provenance> {
        let origin: Provenance = self.frame()?;
        let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['\\', ':']);
        match origin
            .attachments
            .iter()
            .find(|file| !file.name.split('/').all(is_plain))
        {
            Some(file) => Err(invalid(format!(
                "{:?} is not a path in a data directory",
                file.name
            ))),
            None => Ok(origin),
        }
    }

    /// `None` at the end, once the whole file has proved sound.
    pub fn next(&mut self) -> io::Result<Option<Record>> {
        if self.has_ended {
            return Ok(None);
        }
        let entry: Entry = self.frame()?;
        let Some(count) = entry.count else {
            self.count += 1;
            return Ok(Some(Record {
                key: entry.key,
                revision: entry.revision,
                expires: entry.expires,
                data: entry.data,
            }));
        };
        // Reading to the end is what checks gzip's checksum.
        if count != self.count || !self.input.fill_buf()?.is_empty() {
            return Err(invalid("its records do not add up"));
        }
        self.has_ended = true;
        Ok(None)
    }

    fn frame<M: Message + Default>(&mut self) -> io::Result<M> {
        let (mut length, mut bytes) = ([0; 4], Vec::new());
        self.input.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length);
        // The buffer grows as bytes come, since a damaged length may be anything.
        if length > MAX_FRAME_BYTES
            || self
                .input
                .by_ref()
                .take(length.into())
                .read_to_end(&mut bytes)?
                < length as usize
        {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        M::decode(Bytes::from(bytes)).map_err(invalid)
    }
}

pub(super) fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}
