//! Brings a built-in object's tree into normal form.

use std::fmt;

use base64::Engine;
use pintle_value::time::Time;
use pintle_value::{Map, Value, json, quantity};

use crate::bytes::{BASE64, is_canonical};
use crate::{Declared, Schema, Shape, Struct};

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
/// Objects that are known to be in normal form stay shared. On an error the work is left part done.
pub fn normalize(schema: &Schema, value: &mut Value) -> Result<Vec<String>, DecodeError> {
    let mut normalizer = Normalizer {
        unknown: Vec::new(),
    };
    normalizer.unless_settled(schema, value)?;
    Ok(normalizer
        .unknown
        .iter()
        .map(|path| path.strip_prefix('.').unwrap_or(path).into())
        .collect())
}

/// Whether a glance shows a value to be in normal form.
#[inline(always)]
fn is_settled(schema: &Schema, value: &Value) -> bool {
    match (&schema.shape, value) {
        (Shape::String | Shape::IntOrString, Value::String(_))
        | (Shape::Bool, Value::Bool(_))
        | (Shape::Int64 | Shape::Number, Value::Int(_))
        | (Shape::Int32 | Shape::IntOrString, Value::Int(-0x8000_0000..0x8000_0000))
        | (Shape::Number, Value::Float(_))
        | (Shape::Raw(_), Value::Raw(_))
        | (Shape::Any, _) => true,
        // A write brings its object into normal form several times, and need not look twice at what has not changed.
        (Shape::Struct(declared), Value::Object(map)) => map.is_normal(declared.id),
        _ => false,
    }
}

type Outcome = Result<(), DecodeError>;

struct Normalizer {
    unknown: Vec<String>,
}

impl Normalizer {
    /// For a value that is not [settled](is_settled).
    fn value(&mut self, schema: &Schema, value: &mut Value) -> Outcome {
        match (&schema.shape, &mut *value) {
            (_, Value::Null) => *value = schema.zero(),
            (Shape::Struct(declared), _) if declared.is_choice => self.choice(declared, value)?,
            (Shape::Struct(declared), Value::Object(map)) => self.fields(declared, map)?,
            (Shape::List(list), Value::Array(_)) => self.items(&list.items, value)?,
            (Shape::Dict(dict), Value::Object(map)) => self.entries(&dict.values, map)?,
            (Shape::Raw(_), _) => *value = Value::Raw(json::to_string(value).into()),
            (_, Value::Raw(_)) => {
                *value = value.expanded().into_owned();
                self.unless_settled(schema, value)?;
            }
            (Shape::Bytes, Value::String(text)) if is_canonical(text) => {}
            (shape, _) => *value = scalar(shape, value)?,
        }
        Ok(())
    }

    fn unless_settled(&mut self, schema: &Schema, value: &mut Value) -> Outcome {
        match is_settled(schema, value) {
            true => Ok(()),
            false => self.value(schema, value),
        }
    }

    fn child(&mut self, step: Step<'_>, schema: &Schema, value: &mut Value) -> Outcome {
        let known = self.unknown.len();
        self.value(schema, value)
            .map_err(|error| error.under(step))?;
        self.unknown[known..]
            .iter_mut()
            .for_each(|path| step.prefix(path));
        Ok(())
    }

    fn choice(&mut self, declared: &Struct, value: &mut Value) -> Outcome {
        match declared.chosen_by(value) {
            Some(field) => self.unless_settled(&field.schema, value),
            None if declared.field("allows").is_some() => {
                Err(mismatch("a boolean or a schema", value))
            }
            None => {
                *value = Value::Null;
                Ok(())
            }
        }
    }

    fn fields(&mut self, declared: &Struct, map: &mut Map) -> Outcome {
        let (mut missing, mut outline, mut outcome) = (declared.always_written, 0, Ok(()));
        let mut field_of = declared.matcher(map);
        map.retain(|key, value| {
            let Some(Declared {
                field,
                position,
                id,
            }) = field_of(key)
            else {
                if self.unknown.len() < MAX_UNKNOWN {
                    self.unknown.push(format!(".{key}"));
                }
                return false;
            };
            missing &= !1u64.unbounded_shl(position as u32);
            let is_done = is_settled(&field.schema, value) || value.is_null() && field.is_optional;
            if !is_done && outcome.is_ok() {
                outcome = self.child(Step::Field(key), &field.schema, value);
            }
            let stays = outcome.is_err() || !field.omits(value);
            outline |= if stays { id.bit() } else { 0 };
            stays
        });
        outcome?;
        if missing != 0 {
            map.note_outline(declared.id, outline, false);
            for Declared { field, id, .. } in declared.sorted_among(missing) {
                *map.entry_by(&field.name, id) = field.zero();
                outline |= id.bit();
            }
        }
        map.note_outline(declared.id, outline, true);
        Ok(())
    }

    fn items(&mut self, schema: &Schema, list: &mut Value) -> Outcome {
        for position in 0..list.items().len() {
            if !is_settled(schema, &list[position]) {
                let item = &mut list.items_mut()[position];
                self.child(Step::Index(position), schema, item)?;
            }
        }
        Ok(())
    }

    fn entries(&mut self, schema: &Schema, map: &mut Map) -> Outcome {
        if map.values().all(|value| is_settled(schema, value)) {
            return Ok(());
        }
        map.iter_mut()
            .filter(|(_, value)| !is_settled(schema, value))
            .try_for_each(|(key, value)| self.child(Step::Field(key), schema, value))
    }
}

/// The normal form of a scalar that is not [settled](is_settled).
fn scalar(shape: &Shape, value: &Value) -> Result<Value, DecodeError> {
    match (shape, value) {
        (Shape::Quantity, Value::String(text)) => canonical_quantity(text.trim()),
        (Shape::Quantity, Value::Int(_) | Value::Float(_)) => {
            canonical_quantity(&value.to_string())
        }
        (Shape::Time, Value::String(text)) => {
            Ok(time(Time::parse(text).map_err(DecodeError::new)?, shape))
        }
        (Shape::MicroTime, Value::String(text)) => Ok(time(
            Time::parse_micro(text).map_err(DecodeError::new)?,
            shape,
        )),
        (Shape::Bytes, Value::String(text)) => Ok(BASE64.encode(decode_base64(text)?).into()),
        (Shape::Bytes, Value::Array(items)) => {
            let bytes: Option<Vec<u8>> = items
                .iter()
                .map(|item| u8::try_from(item.as_i64()?).ok())
                .collect();
            let bytes = bytes.ok_or_else(|| mismatch("a base64 string", value))?;
            Ok(BASE64.encode(bytes).into())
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
