//! From stored protobuf straight to JSON.

use pintle_value::json;

use super::decode::{Decoder, Source};
use super::scan::{self, Spans};
use super::wire::{Reader, varint_value};
use crate::json::{close, positions};
use crate::{DecodeError, List, Omit, Schema, Shape, Struct};

/// What a stored message lacks. Whatever is empty is left out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp<'a> {
    /// The `apiVersion`.
    pub api_version: &'a str,
    /// The `kind`.
    pub kind: &'a str,
    /// The `metadata.resourceVersion`.
    pub resource_version: &'a str,
}

/// Appends the JSON of a stored object's message: the same bytes as decoding and writing it, without the tree.
pub fn transcode(
    schema: &Schema,
    message: &[u8],
    stamp: Stamp<'_>,
    out: &mut Vec<u8>,
) -> Result<(), DecodeError> {
    let declared = schema
        .as_struct()
        .ok_or_else(|| DecodeError::new("only a struct is a message"))?;
    let mut spans = Spans::new();
    spans.scan(declared, message)?;
    set_text(declared, &mut spans, "kind", stamp.kind);
    set_text(declared, &mut spans, "apiVersion", stamp.api_version);
    out.reserve(2 * message.len());
    write_fields(declared, &spans, stamp.resource_version, out)
}

fn set_text<'a>(declared: &Struct, spans: &mut Spans<'a>, name: &str, text: &'a str) {
    if !text.is_empty()
        && let Some(position) = declared
            .fields
            .iter()
            .take(64)
            .position(|field| field.name == name)
    {
        spans.bytes[position] = text.as_bytes();
        spans.present |= 1 << position;
    }
}

fn write_struct(
    declared: &Struct,
    message: &[u8],
    resource_version: &str,
    out: &mut Vec<u8>,
) -> Result<(), DecodeError> {
    let mut spans = Spans::new();
    spans.scan(declared, message)?;
    set_text(declared, &mut spans, "resourceVersion", resource_version);
    if let Some((api_version, kind)) = declared.implied_type {
        set_text(declared, &mut spans, "kind", kind);
        set_text(declared, &mut spans, "apiVersion", api_version);
    }
    write_fields(declared, &spans, "", out)
}

#[inline(always)]
fn write_fields(
    declared: &Struct,
    spans: &Spans<'_>,
    resource_version: &str,
    out: &mut Vec<u8>,
) -> Result<(), DecodeError> {
    let fields = &*declared.fields;
    out.push(b'{');
    for position in positions(spans.present | declared.always_written) {
        let (field, span) = (&fields[position], spans.get(position));
        let shape = &field.schema.shape;
        if span.is_some_and(<[u8]>::is_empty)
            && field.omit != Omit::Never
            && is_omitted_when_empty(shape)
        {
            continue;
        }
        // Declared names need no escaping.
        out.push(b'"');
        out.extend_from_slice(field.name.as_bytes());
        out.extend_from_slice(b"\":");
        match (span, shape) {
            (Some(text), Shape::String) => json::write_str(text, out),
            (Some(metadata), Shape::Struct(inner))
                if !resource_version.is_empty() && field.name == "metadata" =>
            {
                write_struct(inner, metadata, resource_version, out)?;
            }
            (Some(span), _) => write_value(&field.schema, field.number, span, out)?,
            (None, _) => crate::json::write(&field.schema, &field.zero(), out),
        }
        out.push(b',');
    }
    close(b'}', out);
    Ok(())
}

/// Whether a field that is on the wire, but without content, is one that `omitempty` leaves out.
fn is_omitted_when_empty(shape: &Shape) -> bool {
    matches!(
        shape,
        Shape::Bytes | Shape::Time | Shape::MicroTime | Shape::Raw(_) | Shape::List(_)
    )
}

fn write_value(
    schema: &Schema,
    number: u32,
    bytes: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), DecodeError> {
    match &schema.shape {
        Shape::String => json::write_str(bytes, out),
        Shape::Bool => out.extend_from_slice(if varint_value(bytes) == 0 {
            b"false"
        } else {
            b"true"
        }),
        Shape::Int32 => json::write_int((varint_value(bytes) as i32).into(), out),
        Shape::Int64 => json::write_int(varint_value(bytes) as i64, out),
        Shape::Struct(declared) if !declared.is_choice => write_struct(declared, bytes, "", out)?,
        Shape::Quantity => match Reader(bytes).first_fields()? {
            [b""] => out.extend_from_slice(b"\"0\""),
            [text] => json::write_str(text, out),
        },
        Shape::Raw(_) => match Reader(bytes).first_fields()? {
            [b""] => out.extend_from_slice(b"null"),
            [text] => out.extend_from_slice(text),
        },
        Shape::List(
            list @ List {
                is_wrapped: false, ..
            },
        ) => {
            out.push(b'[');
            scan::for_each_item(list, number, bytes, |item| {
                write_value(&list.items, 0, item, out).map(|()| out.push(b','))
            })?;
            close(b']', out);
        }
        Shape::Dict(dict) => {
            out.push(b'{');
            let mut reader = Reader(bytes);
            while let Some(record) = reader.find(number)? {
                let [key, value] = Reader(record.bytes).first_fields()?;
                json::write_str(key, out);
                out.push(b':');
                write_value(&dict.values, 0, value, out)?;
                out.push(b',');
            }
            close(b'}', out);
        }
        _ => crate::json::write(
            schema,
            &Decoder {
                source: Source::Store,
                depth: 0,
            }
            .value(schema, number, bytes)?,
            out,
        ),
    }
    Ok(())
}
