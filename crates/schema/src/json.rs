//! JSON for built-in types.

use pintle_value::json::{self, Guide, Parsed};
use pintle_value::{Map, NULL, Value};

use crate::{DecodeError, Schema, Shape, Struct, normalize};

/// Parses a document of this type, keeping the text of its raw fields. The tree is not yet in normal form.
pub fn parse(schema: &Schema, bytes: &[u8]) -> Result<Parsed, json::Error> {
    json::parse_guided(bytes, SchemaGuide(Some(schema)))
}

/// Reads the JSON in an annotation as Go's own library does, which matches a field's name in any case.
pub fn decode_leniently(schema: &Schema, text: &str) -> Result<Value, DecodeError> {
    fn respelt(schema: &Schema, value: &Value) -> Value {
        match (&schema.shape, value) {
            (Shape::List(list), Value::Array(items)) => items
                .iter()
                .map(|item| respelt(&list.items, item))
                .collect(),
            (Shape::Struct(declared), Value::Object(map)) => {
                let known = map.iter().filter_map(|(key, inner)| {
                    let field = declared
                        .fields
                        .iter()
                        .find(|field| field.name.eq_ignore_ascii_case(key))?;
                    Some((field.name.clone(), respelt(&field.schema, inner)))
                });
                Value::Object(known.collect())
            }
            _ => value.clone(),
        }
    }
    let mut value = respelt(
        schema,
        &json::parse(text.as_bytes()).map_err(DecodeError::new)?,
    );
    normalize(schema, &mut value).map(|_| value)
}

/// Reads a document into normal form, dropping undeclared fields without a word.
pub fn decode(schema: &Schema, bytes: &[u8]) -> Result<Value, DecodeError> {
    let mut value = parse(schema, bytes).map_err(DecodeError::new)?.value;
    normalize(schema, &mut value)?;
    Ok(value)
}

/// `None` below the last raw field, where there is nothing left to look up.
#[derive(Clone, Copy)]
struct SchemaGuide<'a>(Option<&'a Schema>);

impl<'a> SchemaGuide<'a> {
    /// The schema, or in a choice the alternative that `is_wanted` picks.
    fn resolved(self, is_wanted: fn(&Shape) -> bool) -> Option<&'a Schema> {
        match self.0?.as_struct() {
            Some(declared) if !declared.holds_raw => None,
            Some(declared) if declared.is_choice => declared
                .fields
                .iter()
                .map(|field| &*field.schema)
                .find(|schema| is_wanted(&schema.shape)),
            _ => self.0,
        }
    }
}

impl Guide for SchemaGuide<'_> {
    fn field(self, key: &str) -> Self {
        SchemaGuide(
            self.resolved(|shape| matches!(shape, Shape::Struct(_)))
                .and_then(|schema| schema.child(key)),
        )
    }

    fn item(self) -> Self {
        SchemaGuide(
            self.resolved(|shape| matches!(shape, Shape::List(_)))
                .and_then(Schema::items),
        )
    }

    fn keeps_text(self) -> bool {
        matches!(
            self.0,
            Some(Schema {
                shape: Shape::Raw(_),
                ..
            })
        )
    }

    fn merges_repeats(self) -> bool {
        true
    }
}

/// Compact JSON with a built-in type's fields in their declared order, as kube-apiserver writes them.
pub fn to_vec(schema: &Schema, value: &Value) -> Vec<u8> {
    let mut out = Vec::with_capacity(1024);
    write(schema, value, &mut out);
    out
}

/// Appends what [`to_vec`] returns. The tree need not be in normal form; a custom type's keys come out sorted.
pub fn write(schema: &Schema, value: &Value, out: &mut Vec<u8>) {
    Style::default().write(schema, value, out);
}

/// How releases differ in the JSON that they write. The default is the newest's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    /// The minor version of the release. Older ones write `null` for a zero time in the metadata of a template, say.
    pub minor: Option<u8>,
}

impl Style {
    /// [`write`] in this style.
    pub fn write(self, schema: &Schema, value: &Value, out: &mut Vec<u8>) {
        match (&schema.shape, value) {
            (Shape::Struct(declared), _) if declared.name.is_empty() => json::write(value, out),
            (Shape::Struct(declared), _) if declared.is_choice => match declared.chosen_by(value) {
                Some(field) => self.write(&field.schema, value, out),
                None => out.extend_from_slice(b"null"),
            },
            (Shape::Struct(declared), Value::Object(map)) => self.write_struct(declared, map, out),
            (Shape::List(list), Value::Array(items)) => {
                out.push(b'[');
                for item in items.iter() {
                    self.write(&list.items, item, out);
                    out.push(b',');
                }
                close(b']', out);
            }
            (Shape::Dict(dict), Value::Object(map)) => {
                out.push(b'{');
                map.iter()
                    .for_each(|(key, entry)| self.write_member(key, &dict.values, entry, out));
                close(b'}', out);
            }
            _ => json::write(value, out),
        }
    }

    /// A bit for each field that is written even when it is zero.
    #[inline]
    pub(crate) fn always_written(self, declared: &Struct) -> u64 {
        let (fields, until) = declared.once_written;
        if self.minor.is_some_and(|minor| minor < until) {
            declared.always_written | fields
        } else {
            declared.always_written
        }
    }

    fn write_struct(self, declared: &Struct, map: &Map, out: &mut Vec<u8>) {
        let (mut values, always) = ([&NULL; 64], self.always_written(declared));
        let present = declared.place(map, &mut values);
        out.push(b'{');
        for position in positions(present | always) {
            let field = &declared.fields[position];
            match values[position] {
                Value::Null if always >> position & 1 == 1 => {
                    self.write_member(&field.name, &field.schema, &field.zero(), out)
                }
                Value::Null => {}
                value if field.omits(value) => {}
                value => self.write_member(&field.name, &field.schema, value, out),
            }
        }
        close(b'}', out);
    }

    fn write_member(self, key: &str, schema: &Schema, value: &Value, out: &mut Vec<u8>) {
        json::write_str(key, out);
        out.push(b':');
        self.write(schema, value, out);
        out.push(b',');
    }
}

/// Ends an array or object whose members were each followed by a comma.
#[inline]
pub(crate) fn close(bracket: u8, out: &mut Vec<u8>) {
    match out.last_mut() {
        Some(last @ b',') => *last = bracket,
        _ => out.push(bracket),
    }
}

/// The positions of the set bits, ascending.
#[inline]
pub(crate) fn positions(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(position)
    })
}
