//! Decodes some parts of a stored message, and skips the rest.

use pintle_value::{Map, Str, StructId, Value};

use super::decode::{WrittenBy, decode};
use super::wire::Reader;
use crate::{Declared, DecodeError, Schema, Shape, Wire};

/// A field, with the parts that are wanted of it or of each of its items. None means all of it.
#[derive(Clone, Copy, Debug)]
pub struct Excerpt(pub &'static str, pub &'static [Excerpt]);

impl Excerpt {
    /// The whole of a field.
    pub const fn all(name: &'static str) -> Self {
        Self(name, &[])
    }
}

/// Reads the same excerpts of many messages.
#[derive(Default)]
pub struct Excerpts<'a> {
    /// By ascending number.
    parts: Vec<(Declared<'a>, Excerpts<'a>)>,
    owner: Option<StructId>,
}

impl<'a> Excerpts<'a> {
    /// Each must name a single value or a list of structs, that is not in an inline struct.
    pub fn new(schema: &'a Schema, wanted: &[Excerpt]) -> Result<Self, DecodeError> {
        let part = |Excerpt(name, inner): &Excerpt| {
            let unfit = || DecodeError::new(format_args!("the field {name} cannot be read alone"));
            let declared = schema.as_struct().ok_or_else(unfit)?;
            let found @ Declared {
                field, position, ..
            } = declared.find(name).ok_or_else(unfit)?;
            let is_it =
                |wire: &Wire| matches!(wire, Wire::Field(_, at, _) if usize::from(*at) == position);
            let schema = match &field.schema.shape {
                _ if !declared.wire.iter().any(is_it) => return Err(unfit()),
                Shape::List(list) if !list.is_wrapped && list.items.as_struct().is_some() => {
                    &list.items
                }
                Shape::List(_) | Shape::Dict(_) => return Err(unfit()),
                _ => &field.schema,
            };
            Ok((found, Excerpts::new(schema, inner)?))
        };
        let mut parts = wanted.iter().map(part).collect::<Result<Vec<_>, _>>()?;
        parts.sort_by_key(|(found, _)| found.field.number);
        let owner = schema.as_struct().map(|declared| declared.id);
        Ok(Excerpts { parts, owner })
    }

    /// Whether none is wanted.
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// The tree of a stored message with only these parts, of which those that are unset are missing.
    pub fn decode(&self, message: &[u8]) -> Result<Value, DecodeError> {
        let (mut entries, mut outline) = (Vec::<(Str, Value)>::new(), 0_u64);
        let mut reader = Reader(message);
        // A server writes the fields in the order of their numbers.
        let mut record = reader.record()?;
        for (Declared { field, id, .. }, inner) in &self.parts {
            let read = |schema: &Schema, bytes: &[u8]| match inner.is_empty() {
                true => decode(schema, bytes, WrittenBy::Store),
                false => inner.decode(bytes),
            };
            while record.is_some_and(|next| next.number < field.number) {
                record = reader.record()?;
            }
            let (mut items, mut single) = (Vec::new(), Value::Null);
            while let Some(next) = record.filter(|next| next.number == field.number) {
                match field.schema.items() {
                    Some(schema) => items.push(read(schema, next.bytes)?),
                    None => single = read(&field.schema, next.bytes)?,
                }
                record = reader.record()?;
            }
            let value = if items.is_empty() {
                single
            } else {
                items.into()
            };
            if !value.is_null() && !field.omits(&value) {
                entries.reserve_exact(self.parts.len() - entries.len());
                let at = id.place_among(outline);
                entries.insert(at, (field.name.clone(), value));
                outline |= id.bit();
            }
        }
        let mut map = Map::from_sorted(entries);
        map.note_outline(self.owner.unwrap_or(StructId::NONE), outline, false);
        Ok(map.into())
    }
}
