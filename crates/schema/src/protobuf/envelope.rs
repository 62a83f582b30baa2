//! Whole objects: the `k8s\0` envelope.

use pintle_value::Value;

use super::wire::{Malformed, Reader, put_bytes, put_message};
use super::{WrittenBy, decode, encode};
use crate::{DecodeError, Schema};

/// The first bytes of every object in protobuf.
pub const MAGIC: &[u8] = b"k8s\0";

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
        let mut fields = Reader(rest);
        let [type_meta, message] = match (fields.record()?, fields.record()?) {
            // What follows is not read: it is at the object's far end, and in a list would cost a cache miss for each.
            (Some(first), Some(second))
                if (first.number, second.number, fields.0.len())
                    == (1, ENVELOPE_MESSAGE, ENVELOPE_END.len()) =>
            {
                [first.bytes, second.bytes]
            }
            _ => Reader(rest).first_fields()?,
        };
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

/// What an envelope has after its message: an empty content encoding and content type.
pub const ENVELOPE_END: &[u8] = b"\x1a\0\x22\0";

/// The number of the envelope's field that holds the message.
pub const ENVELOPE_MESSAGE: u32 = 2;

/// Appends what an envelope has before its message's field.
pub fn begin_envelope(api_version: &str, kind: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(MAGIC);
    put_message(1, out, |out| {
        put_bytes(1, api_version, out);
        put_bytes(2, kind, out);
    });
}

/// An object in its envelope, under its own `apiVersion` and `kind`.
pub fn encode_object(schema: &Schema, object: &Value) -> Vec<u8> {
    let mut out = Vec::with_capacity(4096);
    begin_envelope(object.api_version(), object.kind(), &mut out);
    put_message(ENVELOPE_MESSAGE, &mut out, |out| {
        encode(schema, object, out)
    });
    out.extend_from_slice(ENVELOPE_END);
    out
}

/// Reads an object in its envelope, with the `apiVersion` and `kind` found there.
pub fn decode_object(
    schema: &Schema,
    bytes: &[u8],
    source: WrittenBy,
) -> Result<Value, DecodeError> {
    let envelope = Envelope::open(bytes)?;
    let mut object = decode(schema, envelope.message, source)?;
    object.set_or_remove("apiVersion", envelope.api_version);
    object.set_or_remove("kind", envelope.kind);
    Ok(object)
}
