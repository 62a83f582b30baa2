//! The types that the checker gives to expressions.

use std::fmt;
use std::sync::Arc;

use crate::shape::{InputShape, Kind};

/// The name of the record that is one operation of a JSON patch.
pub(crate) const JSON_PATCH: &str = "JSONPatch";
/// The name of the record that is an object to be applied. Those of its parts add their paths to it.
pub(crate) const OBJECT: &str = "Object";

#[derive(Debug, Clone)]
pub(crate) enum Type {
    /// Known only at run time.
    Dyn,
    /// What an empty list, map or optional holds. It takes the type of whatever it meets.
    Unknown,
    /// `A` or `B` in a function's signature.
    Parameter(usize),
    Null,
    /// A type without parameters, by name: `int`, `string`, `quantity` and so on.
    Plain(&'static str),
    List(Arc<Type>),
    Map(Arc<Type>, Arc<Type>),
    Optional(Arc<Type>),
    /// Two objects have the same type only if they are the same place in a schema.
    Object(Arc<InputShape>),
    /// What a mutation builds, by its name: `JSONPatch`, `Object`, `Object.spec` and so on.
    Record(Arc<str>),
}

/// What the parameters of one signature stand for in one call.
pub(crate) type Bindings = [Type; 2];

impl Type {
    pub const BOOL: Self = Self::Plain("bool");
    pub const INT: Self = Self::Plain("int");
    pub const STRING: Self = Self::Plain("string");

    /// The type of a value of that shape.
    pub fn of(shape: &Arc<InputShape>) -> Self {
        match &shape.kind {
            Kind::Any => Self::Dyn,
            Kind::Plain(name) => Self::Plain(name),
            Kind::List(items, _) => Self::list(Self::of(items)),
            Kind::Map(values, _) => Self::map(Self::STRING, Self::of(values)),
            Kind::Object(_) => Self::Object(shape.clone()),
        }
    }

    pub fn list(item: Self) -> Self {
        Self::List(item.into())
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(key.into(), value.into())
    }

    pub fn optional(inner: Self) -> Self {
        Self::Optional(inner.into())
    }

    pub fn is(&self, name: &str) -> bool {
        matches!(self, Self::Plain(own) if *own == name)
    }

    pub fn is_record(&self, name: &str) -> bool {
        matches!(self, Self::Record(own) if **own == *name)
    }

    pub fn is_dynamic(&self) -> bool {
        matches!(self, Self::Dyn | Self::Unknown)
    }

    /// Whether all values of the type are as cheap to compare as a number.
    pub fn has_fixed_size(&self) -> bool {
        match self {
            Self::Optional(inner) => inner.has_fixed_size(),
            _ => matches!(
                self,
                Self::Plain("bool" | "int" | "uint" | "double" | "duration" | "timestamp")
            ),
        }
    }

    fn admits_null(&self) -> bool {
        match self {
            Self::Plain(name) => !matches!(
                *name,
                "bool" | "int" | "uint" | "double" | "string" | "bytes" | "type"
            ),
            _ => matches!(
                self,
                Self::Null | Self::Object(_) | Self::Record(_) | Self::Optional(_)
            ),
        }
    }

    /// The type that covers both, if they are compatible.
    pub fn join(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Dyn, _) | (_, Self::Dyn) => Some(Self::Dyn),
            (Self::Null, nullable) | (nullable, Self::Null) if nullable.admits_null() => {
                Some(nullable.clone())
            }
            _ => self.combine(other, Self::join),
        }
    }

    /// The type that both are, as the items of a literal must be: `dyn` goes only with `dyn`.
    pub fn same(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Dyn, Self::Dyn) | (Self::Null, Self::Null) => Some(self.clone()),
            _ => self.combine(other, Self::same),
        }
    }

    fn combine(&self, other: &Self, parts: fn(&Self, &Self) -> Option<Self>) -> Option<Self> {
        match (self, other) {
            (Self::Unknown, known) | (known, Self::Unknown) => Some(known.clone()),
            (Self::Plain(a), Self::Plain(b)) if a == b => Some(self.clone()),
            (Self::Record(a), Self::Record(b)) if a == b => Some(self.clone()),
            (Self::Object(a), Self::Object(b)) if Arc::ptr_eq(a, b) => Some(self.clone()),
            (Self::List(a), Self::List(b)) => parts(a, b).map(Self::list),
            (Self::Optional(a), Self::Optional(b)) => parts(a, b).map(Self::optional),
            (Self::Map(key, value), Self::Map(other_key, other_value)) => Some(Self::map(
                parts(key, other_key)?,
                parts(value, other_value)?,
            )),
            _ => None,
        }
    }

    /// Whether a parameter of this type takes the argument.
    pub fn accepts(&self, argument: &Self, bindings: &mut Bindings) -> bool {
        match (self, argument) {
            (Self::Parameter(index), _) => bindings[*index]
                .join(argument)
                .map(|joined| bindings[*index] = joined)
                .is_some(),
            (Self::List(wanted), Self::List(given))
            | (Self::Optional(wanted), Self::Optional(given)) => wanted.accepts(given, bindings),
            (Self::List(wanted) | Self::Optional(wanted), Self::Dyn) => {
                wanted.accepts(argument, bindings)
            }
            (Self::Map(key, value), Self::Map(given_key, given_value)) => {
                key.accepts(given_key, bindings) && value.accepts(given_value, bindings)
            }
            _ => self.join(argument).is_some(),
        }
    }

    pub fn substitute(&self, bindings: &Bindings) -> Self {
        match self {
            Self::Parameter(index) => bindings[*index].clone(),
            Self::List(item) => Self::list(item.substitute(bindings)),
            Self::Optional(inner) => Self::optional(inner.substitute(bindings)),
            Self::Map(key, value) => {
                Self::map(key.substitute(bindings), value.substitute(bindings))
            }
            _ => self.clone(),
        }
    }

    /// How many types this one is made of.
    pub fn complexity(&self) -> usize {
        match self {
            Self::List(inner) | Self::Optional(inner) => 1 + inner.complexity(),
            Self::Map(key, value) => 1 + key.complexity() + value.complexity(),
            _ => 1,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dyn | Self::Unknown | Self::Parameter(_) => f.write_str("dyn"),
            Self::Null => f.write_str("null"),
            Self::Plain(name) => f.write_str(name),
            Self::List(item) => write!(f, "list({item})"),
            Self::Map(key, value) => write!(f, "map({key}, {value})"),
            Self::Optional(inner) => write!(f, "optional({inner})"),
            Self::Object(_) => f.write_str("object"),
            Self::Record(name) => f.write_str(name),
        }
    }
}
