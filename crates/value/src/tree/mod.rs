//! The tree itself.

mod macros;
mod map;
mod outline;

use std::fmt;
use std::ops::Index;

use triomphe::Arc;

pub use self::map::{Map, key_order, same_text};
pub use self::outline::{FieldId, StructId};
use crate::Str;

/// What a missing field reads as.
pub static NULL: Value = Value::Null;

/// A JSON value.
///
/// Times, quantities and byte strings are strings in their JSON spelling. Indexing never panics:
/// `value["spec"]["ports"][0]` is [`Value::Null`] when any step is missing.
#[derive(Clone, Default)]
pub enum Value {
    /// `null`.
    #[default]
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number written without fraction or exponent that fits 64 bits.
    Int(i64),
    /// Any other number.
    Float(f64),
    /// A string.
    String(Str),
    /// An array.
    Array(Arc<Vec<Value>>),
    /// An object.
    Object(Map),
    /// Valid, compact JSON text kept as written, for `RawExtension` and `FieldsV1`.
    Raw(std::sync::Arc<str>),
}

impl Value {
    /// An object without fields.
    pub const fn object() -> Value {
        Value::Object(Map::new())
    }

    /// Whether this is `null`.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    /// Whether this is null, false, zero, or an empty string, array or object.
    #[inline]
    pub fn is_zero(&self) -> bool {
        match self {
            Value::Null => true,
            Value::Bool(flag) => !flag,
            Value::Int(number) => *number == 0,
            Value::Float(number) => *number == 0.0,
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            Value::Object(map) => map.is_empty(),
            Value::Raw(_) => false,
        }
    }

    /// The boolean, if this is one.
    #[inline]
    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Value::Bool(flag) => Some(*flag),
            _ => None,
        }
    }

    /// Whether this is `true`.
    #[inline]
    pub fn is_true(&self) -> bool {
        matches!(self, Value::Bool(true))
    }

    /// The integer, if this is one.
    #[inline]
    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Value::Int(number) => Some(*number),
            _ => None,
        }
    }

    /// The number, if this is one of either sort.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Value::Int(number) => Some(*number as f64),
            Value::Float(number) => Some(*number),
            _ => None,
        }
    }

    /// The string, if this is one.
    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    /// The string, or `""` for anything else.
    #[inline]
    pub fn text(&self) -> &str {
        self.as_str().unwrap_or("")
    }

    /// The items, if this is an array.
    #[inline]
    pub fn as_array(&self) -> Option<&[Value]> {
        match self {
            Value::Array(items) => Some(items),
            _ => None,
        }
    }

    /// The items, or none for anything but an array.
    #[inline]
    pub fn items(&self) -> &[Value] {
        self.as_array().unwrap_or(&[])
    }

    /// The items as strings.
    pub fn texts(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.items().iter().map(Value::text)
    }

    /// The fields, if this is an object.
    #[inline]
    pub fn as_object(&self) -> Option<&Map> {
        match self {
            Value::Object(map) => Some(map),
            _ => None,
        }
    }

    /// The fields, or none for anything but an object.
    #[inline]
    pub fn fields(&self) -> &Map {
        static EMPTY: Map = Map::new();
        self.as_object().unwrap_or(&EMPTY)
    }

    /// The items for changing, if this is an array.
    pub fn as_array_mut(&mut self) -> Option<&mut Vec<Value>> {
        match self {
            Value::Array(items) => Some(Arc::make_mut(items)),
            _ => None,
        }
    }

    /// The fields for changing, if this is an object.
    #[inline]
    pub fn as_object_mut(&mut self) -> Option<&mut Map> {
        match self {
            Value::Object(map) => Some(map),
            _ => None,
        }
    }

    /// The items for changing; anything but an array first becomes an empty one.
    pub fn items_mut(&mut self) -> &mut Vec<Value> {
        match self {
            Value::Array(items) => Arc::make_mut(items),
            other => {
                *other = Value::Array(Arc::default());
                other.items_mut()
            }
        }
    }

    /// The fields for changing; anything but an object first becomes an empty one.
    #[inline]
    pub fn fields_mut(&mut self) -> &mut Map {
        match self {
            Value::Object(map) => map,
            other => other.become_object(),
        }
    }

    #[inline(never)]
    fn become_object(&mut self) -> &mut Map {
        *self = Value::object();
        self.fields_mut()
    }

    /// A field of an object. A field that is present and null is `Some`.
    #[inline]
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.as_object()?.get(key)
    }

    /// A built-in type's field; null if it is missing. There is one copy of this, since rules read thousands of fields.
    #[inline(never)]
    pub fn field_by(&self, key: &str, id: FieldId) -> &Value {
        let found = self.as_object().and_then(|map| map.get_by(key, id));
        found.unwrap_or(&NULL)
    }

    /// A field of an object, for changing.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        self.as_object_mut()?.get_mut(key)
    }

    /// A field for changing, added as null if missing. Chains: `pod.at("status").set("phase", "Pending")`.
    pub fn at(&mut self, key: &str) -> &mut Value {
        self.fields_mut().entry(key)
    }

    /// Sets a field, making this an object if it is not one.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        *self.at(key) = value.into();
    }

    /// Sets a field, or removes it when the value [is zero](Value::is_zero).
    pub fn set_or_remove(&mut self, key: &str, value: impl Into<Value>) {
        let value = value.into();
        if value.is_zero() {
            self.remove(key);
        } else {
            self.set(key, value);
        }
    }

    /// Gives a field the value that it has in `source`, or removes it if it has none there.
    pub fn copy_field(&mut self, key: &str, source: &Value) {
        match source.get(key) {
            Some(value) => self.set(key, value.clone()),
            None => drop(self.remove(key)),
        }
    }

    /// Removes a field of an object.
    pub fn remove(&mut self, key: &str) -> Option<Value> {
        self.as_object_mut()?.remove(key)
    }

    /// Whether both are the very same shared array or object, which implies that they are equal.
    #[inline]
    pub fn is_same(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Array(left), Value::Array(right)) => Arc::ptr_eq(left, right),
            (Value::Object(left), Value::Object(right)) => left.is_same(right),
            _ => false,
        }
    }

    /// The JSON name of this value's type.
    pub fn type_name(&self) -> &'static str {
        match self {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Int(_) => "integer",
            Value::Float(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
            Value::Raw(_) => self.expanded().type_name(),
        }
    }
}

/// Equality of the JSON meaning: `1` equals `1.0`, and raw text equals its tree.
impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Null, Value::Null) => true,
            (Value::Bool(left), Value::Bool(right)) => left == right,
            (Value::Int(left), Value::Int(right)) => left == right,
            (Value::Int(_) | Value::Float(_), Value::Int(_) | Value::Float(_)) => {
                self.as_f64() == other.as_f64()
            }
            (Value::String(left), Value::String(right)) => left == right,
            (Value::Array(left), Value::Array(right)) => Arc::ptr_eq(left, right) || left == right,
            (Value::Object(left), Value::Object(right)) => left == right,
            (Value::Raw(left), Value::Raw(right)) if left == right => true,
            (Value::Raw(_), _) | (_, Value::Raw(_)) => self.expanded() == other.expanded(),
            _ => false,
        }
    }
}

impl PartialEq<str> for Value {
    #[inline]
    fn eq(&self, other: &str) -> bool {
        self.as_str().is_some_and(|text| same_text(text, other))
    }
}

impl PartialEq<&str> for Value {
    fn eq(&self, other: &&str) -> bool {
        *self == **other
    }
}

impl Index<&str> for Value {
    type Output = Value;

    #[inline]
    fn index(&self, key: &str) -> &Value {
        self.get(key).unwrap_or(&NULL)
    }
}

impl Index<usize> for Value {
    type Output = Value;

    fn index(&self, position: usize) -> &Value {
        self.items().get(position).unwrap_or(&NULL)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

macro_rules! conversions {
    ($($source:ty => |$from:ident| $value:expr;)*) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from($from: $source) -> Value {
                $value
            }
        }
    )*};
}

conversions! {
    bool => |flag| Value::Bool(flag);
    i32 => |number| Value::Int(number.into());
    i64 => |number| Value::Int(number);
    u16 => |number| Value::Int(number.into());
    u32 => |number| Value::Int(number.into());
    usize => |number| Value::Int(i64::try_from(number).unwrap_or(i64::MAX));
    f64 => |number| Value::Float(number);
    &str => |text| Value::String(text.into());
    &String => |text| Value::String(text.into());
    String => |text| Value::String(text.into());
    &Str => |text| Value::String(text.clone());
    Str => |text| Value::String(text);
    Map => |map| Value::Object(map);
    &Value => |value| value.clone();
    Vec<Value> => |items| Value::Array(Arc::new(items));
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, Into::into)
    }
}

/// Collects an array.
impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Value {
        Value::Array(Arc::new(items.into_iter().map(Into::into).collect()))
    }
}
