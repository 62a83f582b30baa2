//! Values at run time. Those that come from an input borrow it.

mod collections;
mod text;

use std::cmp::Ordering;
use std::net::IpAddr;
use std::ops::Deref;
use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pintle_value::Value;
use pintle_value::go_regex::Regex;
use pintle_value::ip::IpNet;
use pintle_value::time::Time;

pub(crate) use collections::{List, Map};
pub(crate) use text::{to_text, with_signed_exponent};

use super::error::{EvalError, failure};
use super::meter::Meter;
use crate::formats;
use crate::scalars::NamedFormat;
use crate::scalars::access::{AccessAnswer, AccessCheck};
use crate::scalars::amount::Amount;
use crate::scalars::semver::Semver;
use crate::scalars::url::Url;
use crate::scalars::zones::written_offset;
use crate::shape::{ANY, InputShape, Kind};
use crate::syntax::Literal;

#[derive(Clone)]
pub(crate) enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Str(Text<'a>),
    Bytes(Rc<[u8]>),
    /// In nanoseconds.
    Duration(i64),
    /// An instant, and the seconds east of UTC that it was written with.
    Timestamp(Time, i64),
    List(List<'a>),
    Map(Map<'a>),
    Optional(Option<Rc<Val<'a>>>),
    Type(&'static str),
    /// A constant pattern, and the length of its text.
    Pattern(&'a Regex, usize),
    Url(Rc<Url>),
    Ip(IpAddr),
    Cidr(IpNet),
    Quantity(Rc<Amount>),
    Semver(Rc<Semver>),
    Format(&'static NamedFormat),
    /// A question for the authorizer, at any stage of being put together.
    Check(Rc<AccessCheck>),
    Decision(&'a AccessAnswer),
}

#[derive(Clone)]
pub(crate) enum Text<'a> {
    Borrowed(&'a str),
    Owned(Rc<str>),
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Owned(text) => text,
        }
    }
}

impl<'a> Val<'a> {
    pub fn text(text: impl Into<Rc<str>>) -> Self {
        Self::Str(Text::Owned(text.into()))
    }

    pub fn borrowed(text: &'a str) -> Self {
        Self::Str(Text::Borrowed(text))
    }

    pub fn count(count: usize) -> Self {
        Self::Int(count as i64)
    }

    pub fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Rc::new))
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(List::built(items.into_iter().collect()))
    }

    /// Reads JSON as its shape directs.
    pub fn from_json(json: &'a Value, shape: &'a InputShape) -> Outcome<'a> {
        let malformed = |what| {
            failure(format_args!(
                "invalid data, expected {what} but got {}",
                json.type_name()
            ))
        };
        Ok(match (json, &shape.kind) {
            (Value::Null, _) => Self::Null,
            (Value::Raw(_), _) => Self::copied(json)?,
            (Value::Bool(flag), Kind::Any | Kind::Plain("bool")) => Self::Bool(*flag),
            (Value::Int(number), Kind::Any | Kind::Plain("int")) => Self::Int(*number),
            (Value::Int(number), Kind::Plain("double")) => Self::Double(*number as f64),
            (Value::Float(number), Kind::Plain("int")) if number.fract() == 0.0 => {
                Self::Int(*number as i64)
            }
            (Value::Float(number), Kind::Any | Kind::Plain("double")) => Self::Double(*number),
            (Value::String(text), Kind::Any | Kind::Plain("string")) => Self::borrowed(text),
            (Value::String(text), Kind::Plain("bytes")) => Self::Bytes(
                BASE64_STANDARD
                    .decode(text)
                    .map_err(|_| malformed("base64"))?
                    .into(),
            ),
            (Value::String(text), Kind::Plain("duration")) => {
                Self::Duration(formats::duration(text).ok_or_else(|| malformed("a duration"))?)
            }
            (Value::String(text), Kind::Plain("timestamp")) => Self::Timestamp(
                formats::date_time(text)
                    .or_else(|| formats::date(text))
                    .ok_or_else(|| malformed("a timestamp"))?,
                written_offset(text),
            ),
            (Value::String(text), Kind::Plain("quantity")) => {
                Self::Quantity(Amount::parse(text).map_err(failure)?.into())
            }
            (Value::Array(items), Kind::Any | Kind::List(..)) => {
                Self::List(List::Json(items, shape))
            }
            (Value::Object(fields), Kind::Any | Kind::Map(..) | Kind::Object(_)) => {
                Self::Map(Map::Json(fields, shape))
            }
            (_, Kind::Plain(name)) => return Err(malformed(name)),
            (_, Kind::List(..)) => return Err(malformed("a list")),
            (_, Kind::Map(..) | Kind::Object(_)) => return Err(malformed("an object")),
        })
    }

    /// Raw JSON has no tree to borrow from.
    fn copied(json: &Value) -> Outcome<'a> {
        Ok(match &*json.expanded() {
            Value::Null | Value::Raw(_) => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Int(number) => Self::Int(*number),
            Value::Float(number) => Self::Double(*number),
            Value::String(text) => Self::text(text.as_str()),
            Value::Array(items) => Self::List(List::built(
                items.iter().map(Self::copied).collect::<Result<_, _>>()?,
            )),
            Value::Object(fields) => {
                let entries = fields
                    .iter()
                    .map(|(key, value)| Ok((Self::text(key), Self::copied(value)?)));
                Self::Map(Map::built(entries.collect::<Result<_, _>>()?)?)
            }
        })
    }

    pub fn to_json(&self, context: &Meter<'_>) -> Result<Value, EvalError> {
        self.json_within(context, false)
    }

    /// In a record, the types that an object has as strings become such.
    fn json_within(&self, context: &Meter<'_>, in_record: bool) -> Result<Value, EvalError> {
        let in_record =
            in_record || matches!(self, Self::Map(Map::Built(map)) if map.record.is_some());
        context.charge(1 + self.size() / 10)?;
        Ok(match self {
            Self::Null | Self::Optional(None) => Value::Null,
            Self::Optional(Some(inner)) => inner.json_within(context, in_record)?,
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Int(number) => Value::Int(*number),
            Self::Uint(number) => {
                i64::try_from(*number).map_or(Value::Float(*number as f64), Value::Int)
            }
            Self::Double(number) => Value::Float(*number),
            Self::Str(text) => Value::from(&**text),
            Self::Bytes(bytes) if in_record => BASE64_STANDARD.encode(bytes).into(),
            Self::Duration(_) | Self::Timestamp(..) if in_record => {
                Value::from(&*to_text(self).unwrap_or_default())
            }
            Self::List(list) => list
                .iter()
                .map(|item| item?.json_within(context, in_record))
                .collect::<Result<_, _>>()?,
            Self::Map(map) => {
                let entries = map.iter().map(|entry| match entry? {
                    (Self::Str(key), value) => Ok((
                        pintle_value::Str::from(&*key),
                        value.json_within(context, in_record)?,
                    )),
                    _ => Err(failure("only a map with string keys can become JSON")),
                });
                Value::Object(entries.collect::<Result<_, _>>()?)
            }
            other => {
                return Err(failure(format_args!(
                    "a value of type {} cannot become JSON",
                    other.type_name()
                )));
            }
        })
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::Str(_) | Self::Pattern(..) => "string",
            Self::Bytes(_) => "bytes",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Timestamp(..) => "google.protobuf.Timestamp",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            Self::Url(_) => "kubernetes.URL",
            Self::Ip(_) => "net.IP",
            Self::Cidr(_) => "net.CIDR",
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Semver(_) => "kubernetes.Semver",
            Self::Format(_) => "kubernetes.NamedFormat",
            Self::Check(_) => "kubernetes.authorization.Authorizer",
            Self::Decision(_) => "kubernetes.authorization.Decision",
        }
    }

    /// The size by which calls are priced.
    pub fn size(&self) -> u64 {
        (match self {
            Self::Str(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(list) => list.len(),
            Self::Map(map) => map.len(),
            Self::Pattern(_, length) => *length,
            _ => 1,
        }) as u64
    }

    /// How deeply the containers that the expression has built are nested.
    pub fn depth(&self) -> usize {
        match self {
            Self::List(List::Built(list)) => list.depth,
            Self::Map(Map::Built(map)) => map.depth,
            Self::Optional(Some(inner)) => 1 + inner.depth(),
            _ => 0,
        }
    }

    /// The order of two values, if they have one. Numbers of different types do.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        let whole = |value: &Self| match value {
            Self::Int(number) => Some(i128::from(*number)),
            Self::Uint(number) => Some(i128::from(*number)),
            _ => None,
        };
        match (self, other) {
            (Self::Str(a), Self::Str(b)) => Some(str::cmp(a, b)),
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(b)),
            (Self::Bytes(a), Self::Bytes(b)) => Some(a.cmp(b)),
            (Self::Duration(a), Self::Duration(b)) => Some(a.cmp(b)),
            (Self::Timestamp(a, _), Self::Timestamp(b, _)) => Some(a.cmp(b)),
            (Self::Double(a), Self::Double(b)) => a.partial_cmp(b),
            (Self::Double(a), b) => a.partial_cmp(&(whole(b)? as f64)),
            (a, Self::Double(b)) => (whole(a)? as f64).partial_cmp(b),
            (a, b) => Some(whole(a)?.cmp(&whole(b)?)),
        }
    }

    /// Values of unrelated types are unequal, not an error.
    pub fn equals(&self, other: &Self, context: &Meter<'_>) -> Result<bool, EvalError> {
        context.work(self.size() / 64)?;
        Ok(match (self, other) {
            (Self::Null, Self::Null) | (Self::Optional(None), Self::Optional(None)) => true,
            (Self::Optional(Some(a)), Self::Optional(Some(b))) => a.equals(b, context)?,
            (Self::List(a), Self::List(b)) => a.equals(b, context)?,
            (Self::Map(a), Self::Map(b)) => a.equals(b, context)?,
            (Self::Type(a), Self::Type(b)) => a == b,
            (Self::Url(a), Self::Url(b)) => a == b,
            (Self::Ip(a), Self::Ip(b)) => a == b,
            (Self::Cidr(a), Self::Cidr(b)) => a == b,
            (Self::Quantity(a), Self::Quantity(b)) => a.value == b.value,
            (Self::Semver(a), Self::Semver(b)) => a == b,
            (Self::Format(a), Self::Format(b)) => a.name == b.name,
            (Self::Check(a), Self::Check(b)) => a == b,
            (Self::Decision(a), Self::Decision(b)) => a == b,
            _ => self.compare(other) == Some(Ordering::Equal),
        })
    }
}

/// The shape of what a JSON list or map holds.
fn element_shape(shape: &InputShape) -> &InputShape {
    shape.element().map_or(&ANY, AsRef::as_ref)
}

pub(crate) type Outcome<'a> = Result<Val<'a>, EvalError>;

pub(crate) fn constant(literal: &Literal) -> Val<'_> {
    match literal {
        Literal::Null => Val::Null,
        Literal::Bool(flag) => Val::Bool(*flag),
        Literal::Int(number) => Val::Int(*number),
        Literal::Uint(number) => Val::Uint(*number),
        Literal::Double(number) => Val::Double(*number),
        Literal::String(text) => Val::borrowed(text),
        Literal::Bytes(bytes) => Val::Bytes(bytes.as_slice().into()),
    }
}
