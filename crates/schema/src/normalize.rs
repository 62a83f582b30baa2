//! Brings a built-in object's tree into normal form.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use pintle_value::time::Time;
use pintle_value::{Map, Str, Value, json, quantity};

use crate::bytes::BASE64;
use crate::{Declared, Field, Schema, Shape, Struct};

/// How many unknown fields are reported.
const MAX_UNKNOWN: usize = 100;

/// A value that its field cannot hold, or bytes that are not the encoding they should be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecodeError(Box<(String, String)>);

impl DecodeError {
    /// An error at the root.
    #[cold]
    pub fn new(problem: impl fmt::Display) -> DecodeError {
        DecodeError(Box::new((String::new(), problem.to_string())))
    }

    /// The path of the field at fault; empty for the whole document.
    pub fn path(&self) -> &str {
        self.0.0.strip_prefix('.').unwrap_or(&self.0.0)
    }

    pub(crate) fn under(mut self, step: Step<'_>) -> DecodeError {
        step.prefix(&mut self.0.0);
        self
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            "" => formatter.write_str(&self.0.1),
            path => write!(formatter, "{path}: {}", self.0.1),
        }
    }
}

impl std::error::Error for DecodeError {}

/// One step of a path that is spelt only if something below it is at fault.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    Field(&'a str),
    Index(usize),
}

impl Step<'_> {
    #[cold]
    fn prefix(self, path: &mut String) {
        *path = match self {
            Step::Field(name) => format!(".{name}{path}"),
            Step::Index(position) => format!("[{position}]{path}"),
        };
    }
}

/// Brings `value` into normal form, and returns the paths of the undeclared fields that it dropped.
///
/// Parts that are in normal form already are only read, and stay shared. On an error `value` is unchanged.
pub fn normalize(schema: &Schema, value: &mut Value) -> Result<Vec<String>, DecodeError> {
    let mut normalizer = Normalizer {
        unknown: Vec::new(),
    };
    if let Some(normal) = normalizer.value(schema, value)? {
        *value = normal;
    }
    Ok(normalizer
        .unknown
        .iter()
        .map(|path| path.strip_prefix('.').unwrap_or(path).into())
        .collect())
}

/// The normal form, or `None` if the value is in it already.
type Outcome = Result<Option<Value>, DecodeError>;

struct Normalizer {
    unknown: Vec<String>,
}

impl Normalizer {
    fn value(&mut self, schema: &Schema, value: &Value) -> Outcome {
        match (&schema.shape, value) {
            (Shape::String | Shape::IntOrString, Value::String(_))
            | (Shape::Bool, Value::Bool(_))
            | (Shape::Int64 | Shape::Number, Value::Int(_))
            | (Shape::Number, Value::Float(_))
            | (Shape::Raw(_), Value::Raw(_))
            | (Shape::Any, _) => Ok(None),
            (_, Value::Null) => Ok(Some(schema.zero()).filter(|zero| !zero.is_null())),
            (Shape::Struct(declared), _) if declared.is_choice => self.choice(declared, value),
            // A write brings its object into normal form several times, and need not look twice at what has not changed.
            (Shape::Struct(declared), Value::Object(map)) if map.is_normal(declared.id) => Ok(None),
            (Shape::Struct(declared), Value::Object(map)) => self.fields(declared, map),
            (Shape::List(list), Value::Array(items)) => self.items(&list.items, items),
            (Shape::Dict(dict), Value::Object(map)) => self.entries(&dict.values, map),
            (Shape::Raw(_), _) => Ok(Some(Value::Raw(json::to_string(value).into()))),
            (_, Value::Raw(_)) => {
                let tree = value.expanded();
                Ok(Some(
                    self.value(schema, &tree)?
                        .unwrap_or_else(|| tree.into_owned()),
                ))
            }
            (shape, _) => scalar(shape, value),
        }
    }

    #[inline]
    fn child(&mut self, step: Step<'_>, schema: &Schema, value: &Value) -> Outcome {
        let known = self.unknown.len();
        let outcome = self
            .value(schema, value)
            .map_err(|error| error.under(step))?;
        self.unknown[known..]
            .iter_mut()
            .for_each(|path| step.prefix(path));
        Ok(outcome)
    }

    fn choice(&mut self, declared: &Struct, value: &Value) -> Outcome {
        match declared.chosen_by(value) {
            Some(field) => self.value(&field.schema, value),
            None if declared.field("allows").is_some() => {
                Err(mismatch("a boolean or a schema", value))
            }
            None => Ok(Some(Value::Null)),
        }
    }

    fn fields(&mut self, declared: &Struct, map: &Map) -> Outcome {
        let mut changed: Option<Vec<(Str, Value)>> = None;
        let (mut missing, mut outline) = (declared.always_written, 0);
        for (done, ((key, value), found)) in declared.matching(map).enumerate() {
            let normal = match found {
                Some(Declared {
                    field,
                    position,
                    id,
                }) => {
                    missing &= !1u64.unbounded_shl(position as u32);
                    let normal = self.field(field, value)?;
                    outline |= normal.as_ref().map_or(0, |_| id.bit());
                    normal
                }
                None => {
                    if self.unknown.len() < MAX_UNKNOWN {
                        self.unknown.push(format!(".{key}"));
                    }
                    None
                }
            };
            if changed.is_none() && matches!(normal, Some(Cow::Borrowed(_))) {
                continue;
            }
            let entries = changed.get_or_insert_with(|| {
                let mut entries = Vec::with_capacity(map.len() + missing.count_ones() as usize);
                entries.extend_from_slice(&map.entries()[..done]);
                entries
            });
            entries.extend(normal.map(|normal| (key.clone(), normal.into_owned())));
        }
        if missing != 0 {
            let entries = changed.get_or_insert_with(|| map.entries().to_vec());
            for Declared { field, id, .. } in declared.sorted_among(missing) {
                let at = id.place_among(outline);
                entries.insert(at, (field.name.clone(), field.zero()));
                outline |= id.bit();
            }
        }
        let normal = changed.map(Map::from_sorted);
        normal
            .as_ref()
            .unwrap_or(map)
            .note_outline(declared.id, outline, true);
        Ok(normal.map(Value::from))
    }

    /// A field's value in normal form, or `None` if that leaves it out.
    #[inline(always)]
    fn field<'v>(
        &mut self,
        field: &Field,
        value: &'v Value,
    ) -> Result<Option<Cow<'v, Value>>, DecodeError> {
        let normal = match (&field.schema.shape, value) {
            (Shape::String, Value::String(text)) if !text.is_empty() => {
                return Ok(Some(Cow::Borrowed(value)));
            }
            (Shape::Int32 | Shape::Int64, Value::Int(1..=0x7fff_ffff)) => {
                return Ok(Some(Cow::Borrowed(value)));
            }
            (_, Value::Null) if field.is_optional => None,
            _ => self.child(Step::Field(&field.name), &field.schema, value)?,
        };
        Ok(Some(normal.map_or(Cow::Borrowed(value), Cow::Owned))
            .filter(|normal| !field.omits(normal)))
    }

    fn items(&mut self, schema: &Schema, items: &[Value]) -> Outcome {
        let mut changed: Option<Vec<Value>> = None;
        for (position, item) in items.iter().enumerate() {
            if let Some(normal) = self.child(Step::Index(position), schema, item)? {
                changed.get_or_insert_with(|| items.to_vec())[position] = normal;
            }
        }
        Ok(changed.map(Value::from))
    }

    fn entries(&mut self, schema: &Schema, map: &Map) -> Outcome {
        let mut changed: Option<Vec<(Str, Value)>> = None;
        for (position, (key, value)) in map.iter().enumerate() {
            if let Some(normal) = self.child(Step::Field(key), schema, value)? {
                changed.get_or_insert_with(|| map.entries().to_vec())[position].1 = normal;
            }
        }
        Ok(changed.map(|entries| Map::from_sorted(entries).into()))
    }
}

fn scalar(shape: &Shape, value: &Value) -> Outcome {
    let respelt = |normal: Value| Ok((normal != *value).then_some(normal));
    match (shape, value) {
        (Shape::Int32 | Shape::IntOrString, Value::Int(number))
            if i32::try_from(*number).is_ok() =>
        {
            Ok(None)
        }
        (Shape::Quantity, Value::String(text)) => respelt(canonical_quantity(text.trim())?),
        (Shape::Quantity, Value::Int(_) | Value::Float(_)) => {
            respelt(canonical_quantity(&value.to_string())?)
        }
        (Shape::Time, Value::String(text)) => {
            respelt(time(Time::parse(text).map_err(DecodeError::new)?, shape))
        }
        (Shape::MicroTime, Value::String(text)) => respelt(time(
            Time::parse_micro(text).map_err(DecodeError::new)?,
            shape,
        )),
        (Shape::Bytes, Value::String(text)) => {
            let bytes = decode_base64(text)?;
            // Without line breaks, only the last group can have another spelling.
            let last = BASE64.encode(&bytes[bytes.len() / 3 * 3..]);
            let is_normal = text.len() == bytes.len().div_ceil(3) * 4 && text.ends_with(&last);
            Ok((!is_normal).then(|| BASE64.encode(bytes).into()))
        }
        (Shape::Bytes, Value::Array(items)) => {
            let bytes: Option<Vec<u8>> = items
                .iter()
                .map(|item| u8::try_from(item.as_i64()?).ok())
                .collect();
            Ok(Some(
                BASE64
                    .encode(bytes.ok_or_else(|| mismatch("a base64 string", value))?)
                    .into(),
            ))
        }
        (Shape::Bool, _) => Err(mismatch("true or false", value)),
        (Shape::Int32, _) => Err(mismatch("a 32-bit integer", value)),
        (Shape::Int64, _) => Err(mismatch("a 64-bit integer", value)),
        (Shape::Number, _) => Err(mismatch("a number", value)),
        (Shape::IntOrString, _) => Err(mismatch("a 32-bit integer or a string", value)),
        (Shape::List(_), _) => Err(mismatch("an array", value)),
        (Shape::Struct(_) | Shape::Dict(_), _) => Err(mismatch("an object", value)),
        _ => Err(mismatch("a string", value)),
    }
}

pub(crate) fn canonical_quantity(text: &str) -> Result<Value, DecodeError> {
    quantity::canonical(text)
        .map(|canonical| canonical.as_ref().into())
        .map_err(DecodeError::new)
}

/// The normal form of an instant.
pub(crate) fn time(instant: Time, shape: &Shape) -> Value {
    match shape {
        _ if instant == Time::ZERO => Value::Null,
        Shape::MicroTime => instant.to_rfc3339_micro().into(),
        _ => instant.to_rfc3339().into(),
    }
}

/// Reads base64 as Go does, which skips line breaks.
pub(crate) fn decode_base64(text: &str) -> Result<Vec<u8>, DecodeError> {
    let decoded = BASE64
        .decode(text)
        .or_else(|_| BASE64.decode(text.replace(['\r', '\n'], "")));
    // The library's error quotes the offending byte, which may be part of a secret.
    decoded.map_err(|_| DecodeError::new("illegal base64 data"))
}

#[cold]
fn mismatch(wanted: &str, found: &Value) -> DecodeError {
    // Like Go, it quotes only a number that is out of range: any other value may be part of a secret.
    let found = match found {
        Value::Int(_) | Value::Float(_) if wanted.contains("integer") => format!("number {found}"),
        Value::Int(_) | Value::Float(_) => "number".into(),
        Value::Bool(_) => "bool".into(),
        other => other.type_name().into(),
    };
    DecodeError::new(format_args!("cannot unmarshal {found}: expected {wanted}"))
}
