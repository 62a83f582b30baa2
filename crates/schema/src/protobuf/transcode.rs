//! From stored protobuf straight to JSON.

use pintle_value::json;

use super::decode::{Decoder, Source};
use super::scan::{self, Spans, with_room_for};
use super::wire::{Reader, varint_value};
use crate::json::{close, positions};
use crate::normalize::ZERO_TIME;
use crate::{DecodeError, Field, List, Schema, Shape, Struct};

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
    out.reserve(2 * message.len());
    write_stamped(declared, message, stamp, out)
}

/// Writes an object or its metadata, with whichever of the stamp's fields it declares.
fn write_stamped(
    declared: &Struct,
    message: &[u8],
    stamp: Stamp<'_>,
    out: &mut Vec<u8>,
) -> Result<(), DecodeError> {
    let mut spans = Spans::<64>::new();
    spans.scan(declared.wire, message)?;
    for (position, field) in declared.fields.iter().enumerate() {
        let text = match field.name.as_str() {
            "kind" => stamp.kind,
            "apiVersion" => stamp.api_version,
            "resourceVersion" => stamp.resource_version,
            _ => continue,
        };
        if !text.is_empty() {
            spans.set(position, text.as_bytes());
        }
    }
    write_fields(declared, &spans, out, |field, span, out| {
        match field.schema.as_struct() {
            Some(metadata) if field.name == "metadata" => write_stamped(metadata, span, stamp, out),
            _ => write_value(&field.schema, field.number, span, out),
        }
    })
}

fn write_struct<const N: usize>(
    declared: &Struct,
    message: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), DecodeError> {
    let mut spans = Spans::<N>::new();
    spans.scan(declared.wire, message)?;
    write_fields(declared, &spans, out, |field, span, out| {
        match field.schema.shape {
            Shape::String => {
                json::write_str(span, out);
                Ok(())
            }
            _ => write_value(&field.schema, field.number, span, out),
        }
    })
}

#[inline(always)]
fn write_fields<const N: usize>(
    declared: &Struct,
    spans: &Spans<'_, N>,
    out: &mut Vec<u8>,
    write: impl Fn(&Field, &[u8], &mut Vec<u8>) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    let fields = &*declared.fields;
    out.push(b'{');
    for position in positions(spans.present | declared.always_written) {
        let field = &fields[position];
        // Copying whole blocks and cutting off the padding is quicker than a copy of variable length.
        let end = out.len() + field.name.len() + r#""":"#.len();
        field
            .json_key
            .as_chunks::<16>()
            .0
            .iter()
            .for_each(|block| out.extend_from_slice(block));
        out.truncate(end);
        match spans.get(position) {
            Some(span) => write(field, span, out)?,
            None => crate::json::write(&field.schema, &field.zero(), out),
        }
        out.push(b',');
    }
    close(b'}', out);
    Ok(())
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
        Shape::Struct(
            declared @ Struct {
                implied_type: Some((api_version, kind)),
                ..
            },
        ) => {
            write_stamped(
                declared,
                bytes,
                Stamp {
                    api_version,
                    kind,
                    resource_version: "",
                },
                out,
            )?;
        }
        Shape::Struct(declared) if !declared.is_choice => {
            with_room_for!(declared, write_struct(declared, bytes, out))?
        }
        Shape::Time
            if let Some(instant) =
                scan::instant(bytes)?.filter(|instant| instant.unix() != ZERO_TIME) =>
        {
            json::write_str(instant.to_rfc3339(), out);
        }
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
