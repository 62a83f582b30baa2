//! From protobuf to a tree in normal form.

use base64::Engine;
use pintle_value::json::MAX_DEPTH;
use pintle_value::{Map, Str, Value};

use super::scan::{self, Spans, with_room_for};
use super::wire::{Reader, varint_value};
use crate::bytes::BASE64;
use crate::normalize::{self, Step};
use crate::{Declared, DecodeError, Field, Schema, Shape, Struct};

/// Where bytes come from, which decides how much of them is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WrittenBy {
    /// A client: embedded JSON is checked, and quantities are made canonical.
    Client,
    /// The store, where a server has done that already.
    Store,
}

/// Reads a message of this type. It has no `apiVersion` or `kind`: those are in the envelope.
pub fn decode(schema: &Schema, message: &[u8], source: WrittenBy) -> Result<Value, DecodeError> {
    Decoder { source, depth: 0 }.value(schema, 0, message)
}

/// Reads only the field at `path` of a stored message, skipping the rest. What is not there reads as null.
pub fn decode_field(schema: &Schema, message: &[u8], path: &[&str]) -> Result<Value, DecodeError> {
    let (mut schema, mut number, mut bytes) = (schema, 0, message);
    for name in path {
        let Some(declared) = schema.as_struct() else {
            return Ok(Value::Null);
        };
        let Some(position) = declared.fields.iter().position(|field| field.name == name) else {
            return Ok(Value::Null);
        };
        let mut spans = Spans::<64>::new();
        spans.scan(declared.wire, bytes)?;
        let (Some(span), field) = (spans.get(position), &declared.fields[position]) else {
            return Ok(Value::Null);
        };
        (schema, number, bytes) = (&field.schema, field.number, span);
    }
    Decoder {
        source: WrittenBy::Store,
        depth: 0,
    }
    .value(schema, number, bytes)
}

pub(super) struct Decoder {
    pub source: WrittenBy,
    pub depth: usize,
}

#[inline]
fn text(bytes: &[u8]) -> Str {
    std::str::from_utf8(bytes).map_or_else(|_| Str::from_utf8_lossy(bytes), Str::from)
}

impl Decoder {
    /// `bytes` is a field's span, and `number` that field's.
    pub fn value(
        &mut self,
        schema: &Schema,
        number: u32,
        bytes: &[u8],
    ) -> Result<Value, DecodeError> {
        Ok(match &schema.shape {
            Shape::String => text(bytes).into(),
            Shape::Bool => (varint_value(bytes) != 0).into(),
            Shape::Int32 => (varint_value(bytes) as i32).into(),
            Shape::Int64 => (varint_value(bytes) as i64).into(),
            Shape::Number => scan::double(bytes)?.into(),
            Shape::Bytes => BASE64.encode(bytes).into(),
            Shape::Time | Shape::MicroTime => {
                scan::instant(bytes)?.map_or(Value::Null, |at| normalize::time(at, &schema.shape))
            }
            Shape::IntOrString => {
                scan::int_or_string(bytes)?.map_or_else(|name| text(name).into(), Value::from)
            }
            Shape::Quantity => match (Reader(bytes).first_fields()?, self.source) {
                ([b""], _) => schema.zero(),
                ([spelling], WrittenBy::Store) => text(spelling).into(),
                ([spelling], WrittenBy::Client) => normalize::canonical_quantity(&text(spelling))?,
            },
            Shape::Raw(_) | Shape::Any => match (Reader(bytes).first_fields()?, self.source) {
                ([b"" | b"null"], _) => Value::Null,
                ([json], WrittenBy::Store) => {
                    Value::Raw(std::str::from_utf8(json).map_err(DecodeError::new)?.into())
                }
                ([json], WrittenBy::Client) => {
                    crate::json::parse(schema, json)
                        .map_err(DecodeError::new)?
                        .value
                }
            },
            Shape::Struct(declared) => {
                self.nested(|decoder| with_room_for!(declared, decoder.fields(declared, bytes)))?
            }
            Shape::List(list) => self.nested(|decoder| {
                let mut items = Vec::new();
                scan::for_each_item(list, number, bytes, |item| {
                    items.push(
                        decoder
                            .value(&list.items, 0, item)
                            .map_err(|error| error.under(Step::Index(items.len())))?,
                    );
                    Ok::<(), DecodeError>(())
                })?;
                Ok(if items.is_empty() {
                    Value::Null
                } else {
                    items.into()
                })
            })?,
            Shape::Dict(dict) => self.nested(|decoder| {
                let (mut reader, mut entries) = (Reader(bytes), Vec::new());
                while let Some(record) = reader.find(number)? {
                    let [key, value] = Reader(record.bytes).first_fields()?;
                    let key = text(key);
                    let value = decoder
                        .value(&dict.values, 0, value)
                        .map_err(|error| error.under(Step::Field(&key)))?;
                    entries.push((key, value));
                }
                Ok(Map::from_entries(entries).into())
            })?,
        })
    }

    #[inline]
    fn nested(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<Value, DecodeError>,
    ) -> Result<Value, DecodeError> {
        if self.depth == MAX_DEPTH {
            return Err(DecodeError::new(format_args!(
                "exceeded max depth of {MAX_DEPTH}"
            )));
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    fn field(&mut self, field: &Field, span: Option<&[u8]>) -> Result<Value, DecodeError> {
        match span {
            Some(span) => self
                .value(&field.schema, field.number, span)
                .map_err(|error| error.under(Step::Field(&field.name))),
            None => Ok(field.zero()),
        }
    }

    fn fields<const N: usize>(
        &mut self,
        declared: &Struct,
        message: &[u8],
    ) -> Result<Value, DecodeError> {
        let mut spans = Spans::<N>::new();
        spans.scan(declared.wire, message)?;
        if declared.is_choice {
            return self.choice(declared, &spans);
        }
        let wanted = spans.present | declared.always_written;
        let mut entries = Vec::with_capacity(
            wanted.count_ones() as usize + 2 * usize::from(declared.is_resource),
        );
        let mut outline = 0;
        for Declared {
            field,
            position,
            id,
        } in declared.sorted_among(wanted)
        {
            let value = self.field(field, spans.get(position))?;
            if !field.omits(&value) {
                entries.push((field.name.clone(), value));
                outline |= id.bit();
            }
        }
        let (mut map, is_stored) = (Map::from_sorted(entries), self.source == WrittenBy::Store);
        map.note_outline(declared.id, outline, is_stored);
        if let Some((api_version, kind)) = declared.implied_type.filter(|_| is_stored) {
            map.insert("apiVersion", api_version);
            map.insert("kind", kind);
        }
        Ok(map.into())
    }

    /// The array if there is one, else the schema, else the boolean. It is declared last of those that are set.
    fn choice<const N: usize>(
        &mut self,
        declared: &Struct,
        spans: &Spans<'_, N>,
    ) -> Result<Value, DecodeError> {
        let position = spans.present.checked_ilog2().unwrap_or(0) as usize;
        self.field(&declared.fields[position], spans.get(position))
    }
}
