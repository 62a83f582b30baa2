//! Whole objects: the `k8s\0` envelope, and the resourceVersion that stored bytes lack.

use pintle_value::Value;

use super::wire::{Malformed, Reader, put_bytes, put_header, put_message, varint_len};
use super::{Source, decode, encode};
use crate::{DecodeError, Schema};

/// The first bytes of every object in protobuf.
pub const MAGIC: &[u8] = b"k8s\0";

const METADATA: u32 = 1;
const RESOURCE_VERSION: u32 = 6;

/// An object's type, and its message.
#[derive(Clone, Copy, Debug)]
pub struct Envelope<'a> {
    /// Its `apiVersion`.
    pub api_version: &'a str,
    /// Its `kind`.
    pub kind: &'a str,
    /// The encoded object.
    pub message: &'a [u8],
}

impl<'a> Envelope<'a> {
    /// Reads the envelope, but not the message in it.
    pub fn open(bytes: &'a [u8]) -> Result<Envelope<'a>, DecodeError> {
        let rest = bytes
            .strip_prefix(MAGIC)
            .ok_or_else(|| DecodeError::new("protobuf must begin with \"k8s\\0\""))?;
        let [type_meta, message] = Reader(rest).first_fields()?;
        let [api_version, kind] = Reader(type_meta)
            .first_fields()?
            .map(|text| std::str::from_utf8(text).map_err(|_| Malformed));
        Ok(Envelope {
            api_version: api_version?,
            kind: kind?,
            message,
        })
    }
}

/// Appends an envelope around the message that `write` appends.
pub fn write_envelope(
    api_version: &str,
    kind: &str,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>),
) {
    out.extend_from_slice(MAGIC);
    put_message(1, out, |out| {
        put_bytes(1, api_version, out);
        put_bytes(2, kind, out);
    });
    put_message(2, out, write);
    put_bytes(3, "", out);
    put_bytes(4, "", out);
}

/// An object in its envelope, under its own `apiVersion` and `kind`.
pub fn encode_object(schema: &Schema, object: &Value) -> Vec<u8> {
    let mut out = Vec::with_capacity(4096);
    write_envelope(object.api_version(), object.kind(), &mut out, |out| {
        encode(schema, object, out)
    });
    out
}

/// Reads an object in its envelope, with the `apiVersion` and `kind` found there.
pub fn decode_object(schema: &Schema, bytes: &[u8], source: Source) -> Result<Value, DecodeError> {
    let envelope = Envelope::open(bytes)?;
    let mut object = decode(schema, envelope.message, source)?;
    object.set_or_remove("apiVersion", envelope.api_version);
    object.set_or_remove("kind", envelope.kind);
    Ok(object)
}

/// Appends a stored object's message with its resourceVersion put in, copying everything else.
/// With a `field` number it goes in as that field of an outer message, as a list's item does.
pub fn write_with_resource_version(
    message: &[u8],
    version: &str,
    field: Option<u32>,
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    let mut reader = Reader(message);
    let metadata = reader
        .record()?
        .filter(|first| first.number == METADATA)
        .ok_or(Malformed)?
        .bytes;
    let (mut fields, mut before, mut after) = (Reader(metadata), 0, metadata);
    while let Some(record) = fields
        .record()?
        .filter(|record| record.number <= RESOURCE_VERSION)
    {
        after = fields.0;
        if record.number < RESOURCE_VERSION {
            before = metadata.len() - after.len();
        }
    }
    let length = before + 1 + varint_len(version.len()) + version.len() + after.len();
    if let Some(field) = field {
        put_header(field, 1 + varint_len(length) + length + reader.0.len(), out);
    }
    put_header(METADATA, length, out);
    out.extend_from_slice(&metadata[..before]);
    put_bytes(RESOURCE_VERSION, version, out);
    out.extend_from_slice(after);
    out.extend_from_slice(reader.0);
    Ok(())
}
