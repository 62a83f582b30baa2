//! Puts the resourceVersion, which stored bytes lack, into an object's message. The rest is copied as it is.

use std::ops::Range;

use super::envelope::Envelope;
use super::wire::{Malformed, Reader, field_size, put_bytes, put_header};
use crate::DecodeError;

const METADATA: u32 = 1;
const RESOURCE_VERSION: u32 = 6;

/// Five places in an object's stored bytes: where the content of its metadata begins, where its
/// empty resourceVersion begins and ends, where the metadata ends, and where the message ends.
#[derive(Clone, Copy, Debug)]
pub struct Seams(pub [u32; 5]);

impl Seams {
    /// Finds them in an object with its envelope.
    pub fn find(stored: &[u8]) -> Result<Seams, DecodeError> {
        let message = Envelope::open(stored)?.message;
        let first = Reader(message).record()?;
        let metadata = first
            .filter(|first| first.number == METADATA)
            .ok_or(Malformed)?
            .bytes;
        let (mut fields, mut version) = (Reader(metadata), [metadata; 2]);
        while let Some(record) = fields
            .record()?
            .filter(|record| record.number <= RESOURCE_VERSION)
        {
            version[1] = fields.0;
            if record.number < RESOURCE_VERSION {
                version[0] = fields.0;
            }
        }
        let [start, version_start, version_end] =
            [metadata, version[0], version[1]].map(<[u8]>::as_ptr);
        let places = [
            start,
            version_start,
            version_end,
            metadata.as_ptr_range().end,
            message.as_ptr_range().end,
        ];
        Ok(Seams(places.map(|place| {
            (place.addr() - stored.as_ptr().addr()) as u32
        })))
    }

    /// Those of a message that has only the metadata.
    pub fn of_metadata(self) -> Seams {
        let Seams([start, version_start, version_end, metadata_end, _]) = self;
        Seams([
            start,
            version_start,
            version_end,
            metadata_end,
            metadata_end,
        ])
    }

    fn metadata_size(self, version: &str) -> usize {
        let [start, version_start, version_end, end, _] = self.0.map(|place| place as usize);
        version_start - start + field_size(version.len()) + end - version_end
    }

    /// How many bytes [`Seams::write`] appends.
    pub fn size(self, version: &str) -> usize {
        let Seams([.., metadata_end, end]) = self;
        field_size(self.metadata_size(version)) + (end - metadata_end) as usize
    }

    /// Appends the message. `copy` appends a part of the stored bytes.
    pub fn write(
        self,
        version: &str,
        copy: impl Fn(Range<usize>, &mut Vec<u8>),
        out: &mut Vec<u8>,
    ) {
        let [start, version_start, version_end, _, end] = self.0.map(|place| place as usize);
        out.reserve(self.size(version));
        put_header(METADATA, self.metadata_size(version), out);
        copy(start..version_start, out);
        put_bytes(RESOURCE_VERSION, version, out);
        copy(version_end..end, out);
    }
}
