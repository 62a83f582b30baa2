//! Decodes some parts of a stored message, and skips the rest.

use pintle_value::{Map, Value};

use super::decode::{Decoder, WrittenBy};
use super::scan::{self, Spans, with_room_for};
use crate::{DecodeError, Schema, Shape, Struct};

/// A field, with the parts that are wanted of it or of each of its items. None means all of it.
#[derive(Clone, Copy, Debug)]
pub struct Excerpt(pub &'static str, pub &'static [Excerpt]);

/// The tree of a stored message with only these parts, of which those that are unset are missing.
pub fn decode_parts(
    schema: &Schema,
    message: &[u8],
    parts: &[Excerpt],
) -> Result<Value, DecodeError> {
    value(schema, 0, message, parts)
}

fn value(
    schema: &Schema,
    number: u32,
    bytes: &[u8],
    parts: &[Excerpt],
) -> Result<Value, DecodeError> {
    match &schema.shape {
        Shape::Struct(declared) if !parts.is_empty() => {
            with_room_for!(declared, fields(declared, bytes, parts))
        }
        Shape::List(list) if !parts.is_empty() => {
            let mut items = Vec::new();
            scan::for_each_item(list, number, bytes, |item| {
                value(&list.items, 0, item, parts).map(|item| items.push(item))
            })?;
            Ok(items.into())
        }
        _ => Decoder {
            source: WrittenBy::Store,
            depth: 0,
        }
        .value(schema, number, bytes),
    }
}

fn fields<const N: usize>(
    declared: &Struct,
    message: &[u8],
    parts: &[Excerpt],
) -> Result<Value, DecodeError> {
    let (mut spans, mut entries) = (Spans::<N>::new(), Vec::with_capacity(parts.len()));
    spans.scan(declared.wire, message)?;
    for Excerpt(name, inner) in parts {
        let position = declared
            .position(name)
            .ok_or_else(|| DecodeError::new(format_args!("there is no field {name}")))?;
        if let (Some(span), field) = (spans.get(position), &declared.fields[position]) {
            entries.push((
                field.name.clone(),
                value(&field.schema, field.number, span, inner)?,
            ));
        }
    }
    Ok(Map::from_entries(entries).into())
}
