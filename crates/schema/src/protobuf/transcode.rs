//! From stored protobuf straight to JSON.

use base64::Engine;
use pintle_value::json;
use pintle_value::time::Time;

use super::decode::{Decoder, WrittenBy};
use super::repeats::{Repeats, Sighting};
use super::scan::{self, Spans, with_room_for};
use super::wire::{Reader, varint_value};
use crate::bytes::BASE64;
use crate::json::{Style, close, positions};

use crate::{DecodeError, Field, List, Schema, Shape, Struct};

type Outcome = Result<(), DecodeError>;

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

impl Stamp<'_> {
    fn text_of(&self, field: &Field) -> &str {
        match field.name.as_str() {
            "kind" => self.kind,
            "apiVersion" => self.api_version,
            "resourceVersion" => self.resource_version,
            _ => "",
        }
    }
}

/// Writes the JSON of stored messages: the same bytes as decoding and writing them, without the tree.
#[derive(Default)]
pub struct Transcoder<'a> {
    style: Style,
    repeats: Repeats<'a>,
}

impl<'a> Transcoder<'a> {
    /// For one object.
    pub fn new(style: Style) -> Self {
        let repeats = Repeats::default();
        Transcoder { style, repeats }
    }

    /// For about this many objects. What they have in common is transcoded no more than twice.
    pub fn for_list(style: Style, count: usize) -> Self {
        let repeats = Repeats::for_objects(count);
        Transcoder { style, repeats }
    }

    /// Appends an object.
    pub fn write(
        &mut self,
        schema: &'a Schema,
        message: &[u8],
        stamp: Stamp<'_>,
        out: &mut Vec<u8>,
    ) -> Outcome {
        let declared = schema
            .as_struct()
            .ok_or_else(|| DecodeError::new("only a struct is a message"))?;
        out.reserve(2 * message.len());
        self.write_stamped(declared, message, stamp, out)
    }

    /// Writes an object or its metadata, with whichever of the stamp's fields it declares.
    fn write_stamped(
        &mut self,
        declared: &'a Struct,
        message: &[u8],
        stamp: Stamp<'_>,
        out: &mut Vec<u8>,
    ) -> Outcome {
        let mut spans = Spans::<64>::new();
        spans.scan(declared.wire, message)?;
        let mut stamped = 0;
        for (position, field) in declared.fields.iter().enumerate() {
            stamped |= u64::from(!stamp.text_of(field).is_empty()) << position;
        }
        spans.present |= stamped;
        self.write_fields(
            declared,
            &spans,
            out,
            |this, position, field, span, out| match field.schema.as_struct() {
                Some(metadata) if field.name == "metadata" => {
                    this.write_stamped(metadata, span, stamp, out)
                }
                _ if stamped >> position & 1 == 1 => {
                    json::write_str(stamp.text_of(field), out);
                    Ok(())
                }
                _ => this.write_field(field, span, out),
            },
        )
    }

    fn write_struct<const N: usize>(
        &mut self,
        declared: &'a Struct,
        message: &[u8],
        out: &mut Vec<u8>,
    ) -> Outcome {
        let mut spans = Spans::<N>::new();
        spans.scan(declared.wire, message)?;
        self.write_fields(declared, &spans, out, |this, _, field, span, out| {
            this.write_field(field, span, out)
        })
    }

    #[inline(always)]
    fn write_fields<const N: usize>(
        &mut self,
        declared: &'a Struct,
        spans: &Spans<'_, N>,
        out: &mut Vec<u8>,
        write: impl Fn(&mut Self, usize, &'a Field, &[u8], &mut Vec<u8>) -> Outcome,
    ) -> Outcome {
        let fields = &*declared.fields;
        out.push(b'{');
        for position in positions(spans.present | self.style.always_written(declared)) {
            let field = &fields[position];
            // Copying whole blocks and cutting off the padding is quicker than a copy of variable length.
            let end = out.len() + field.name.len() + r#""":"#.len();
            let (blocks, _) = field.json_key.as_chunks::<16>();
            blocks.iter().for_each(|block| out.extend_from_slice(block));
            out.truncate(end);
            match spans.get(position) {
                Some(span) => write(self, position, field, span, out)?,
                None => self.style.write(&field.schema, &field.zero(), out),
            }
            out.push(b',');
        }
        close(b'}', out);
        Ok(())
    }

    #[inline(always)]
    fn write_field(&mut self, field: &'a Field, span: &[u8], out: &mut Vec<u8>) -> Outcome {
        self.write_part(&field.schema, field.number, span, out)
    }

    #[inline(always)]
    fn write_part(
        &mut self,
        schema: &'a Schema,
        number: u32,
        bytes: &[u8],
        out: &mut Vec<u8>,
    ) -> Outcome {
        match schema.shape {
            Shape::String => json::write_str(bytes, out),
            Shape::Struct(_) | Shape::List(_) | Shape::Dict(_) => {
                self.write_repeatable(schema, number, bytes, out)?
            }
            _ => self.write_value(schema, number, bytes, out)?,
        }
        Ok(())
    }

    fn write_repeatable(
        &mut self,
        schema: &'a Schema,
        number: u32,
        bytes: &[u8],
        out: &mut Vec<u8>,
    ) -> Outcome {
        match self.repeats.look_for(schema, bytes) {
            Sighting::Kept(json) => out.extend_from_slice(json),
            Sighting::New => self.write_value(schema, number, bytes, out)?,
            Sighting::Again(slot) => {
                let start = out.len();
                self.write_value(schema, number, bytes, out)?;
                self.repeats.keep(slot, schema, bytes, &out[start..]);
            }
        }
        Ok(())
    }

    fn write_value(
        &mut self,
        schema: &'a Schema,
        number: u32,
        bytes: &[u8],
        out: &mut Vec<u8>,
    ) -> Outcome {
        match &schema.shape {
            Shape::String => json::write_str(bytes, out),
            Shape::Bytes => {
                let start = out.len() + 1;
                out.resize(start + bytes.len().div_ceil(3) * 4 + 1, b'"');
                BASE64
                    .encode_slice(bytes, &mut out[start..])
                    .map_err(DecodeError::new)?;
            }
            Shape::Bool if varint_value(bytes) == 0 => out.extend_from_slice(b"false"),
            Shape::Bool => out.extend_from_slice(b"true"),
            Shape::Int32 => json::write_int((varint_value(bytes) as i32).into(), out),
            Shape::Int64 => json::write_int(varint_value(bytes) as i64, out),
            Shape::Struct(declared) if let Some((api_version, kind)) = declared.implied_type => {
                let stamp = Stamp {
                    api_version,
                    kind,
                    resource_version: "",
                };
                self.write_stamped(declared, bytes, stamp, out)?;
            }
            Shape::Struct(declared) if !declared.is_choice => {
                with_room_for!(declared, self.write_struct(declared, bytes, out))?
            }
            Shape::Time
                if let Some(instant) =
                    scan::instant(bytes)?.filter(|instant| instant.unix() != Time::ZERO.unix()) =>
            {
                out.push(b'"');
                out.extend_from_slice(&instant.to_rfc3339_bytes());
                out.push(b'"');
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
                    self.write_part(&list.items, 0, item, out)
                        .map(|()| out.push(b','))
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
                    self.write_value(&dict.values, 0, value, out)?;
                    out.push(b',');
                }
                close(b'}', out);
            }
            _ => {
                let mut decoder = Decoder {
                    source: WrittenBy::Store,
                    depth: 0,
                };
                self.style
                    .write(schema, &decoder.value(schema, number, bytes)?, out);
            }
        }
        Ok(())
    }
}
