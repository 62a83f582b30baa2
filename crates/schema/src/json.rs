//! JSON for built-in types.

use pintle_value::json::{self, Guide, Parsed};
use pintle_value::{Map, Value};

use crate::{DecodeError, Schema, Shape, Struct, normalize};

/// Parses a document of this type, keeping the text of its raw fields. The tree is not yet in normal form.
pub fn parse(schema: &Schema, bytes: &[u8]) -> Result<Parsed, json::Error> {
    json::parse_guided(bytes, SchemaGuide(Some(schema)))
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
    match (&schema.shape, value) {
        (Shape::Struct(declared), _) if declared.name.is_empty() => json::write(value, out),
        (Shape::Struct(declared), _) if declared.is_choice => match declared.chosen_by(value) {
            Some(field) => write(&field.schema, value, out),
            None => out.extend_from_slice(b"null"),
        },
        (Shape::Struct(declared), Value::Object(map)) => write_struct(declared, map, out),
        (Shape::List(list), Value::Array(items)) => {
            out.push(b'[');
            for item in items.iter() {
                write(&list.items, item, out);
                out.push(b',');
            }
            close(b']', out);
        }
        (Shape::Dict(dict), Value::Object(map)) => {
            out.push(b'{');
            map.iter()
                .for_each(|(key, entry)| write_member(key, &dict.values, entry, out));
            close(b'}', out);
        }
        _ => json::write(value, out),
    }
}

fn write_struct(declared: &Struct, map: &Map, out: &mut Vec<u8>) {
    let (values, present) = declared.positioned(map);
    out.push(b'{');
    for position in positions(present | declared.always_written) {
        let field = &declared.fields[position];
        match values[position] {
            Value::Null if declared.is_always_written(position) => {
                write_member(&field.name, &field.schema, &field.zero(), out)
            }
            Value::Null => {}
            value if field.omits(value) => {}
            value => write_member(&field.name, &field.schema, value, out),
        }
    }
    close(b'}', out);
}

fn write_member(key: &str, schema: &Schema, value: &Value, out: &mut Vec<u8>) {
    json::write_str(key, out);
    out.push(b':');
    write(schema, value, out);
    out.push(b',');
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

impl Struct {
    /// A built-in object's values by the positions of their fields, and a bit for each that is present.
    #[inline]
    pub(crate) fn positioned<'v>(&self, map: &'v Map) -> ([&'v Value; 64], u64) {
        let (mut values, mut present) = ([&pintle_value::NULL; 64], 0);
        for ((_, value), found) in self.matching(map) {
            if let Some((position @ ..64, _)) = found {
                values[position] = value;
                present |= 1 << position;
            }
        }
        (values, present)
    }
}
