//! Lists and maps at run time: views of JSON, or built by the expression.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::rc::Rc;

use pintle_value::Value;

use super::{Outcome, Val, element_shape};
use crate::runtime::error::{EvalError, failure};
use crate::runtime::meter::Meter;
use crate::shape::{InputShape, ItemIdentity, Kind, unescape};

#[derive(Clone)]
pub(crate) enum List<'a> {
    Json(&'a [Value], &'a InputShape),
    Built(Rc<BuiltList<'a>>),
}

pub(crate) struct BuiltList<'a> {
    items: Vec<Val<'a>>,
    identity: &'a ItemIdentity,
    pub depth: usize,
}

impl<'a> List<'a> {
    pub fn built(items: Vec<Val<'a>>) -> Self {
        Self::with_identity(items, &ItemIdentity::Position)
    }

    fn with_identity(items: Vec<Val<'a>>, identity: &'a ItemIdentity) -> Self {
        let depth = 1 + items.iter().map(Val::depth).max().unwrap_or(0);
        Self::Built(
            BuiltList {
                items,
                identity,
                depth,
            }
            .into(),
        )
    }

    fn identity(&self) -> &'a ItemIdentity {
        match self {
            Self::Json(
                _,
                InputShape {
                    kind: Kind::List(_, identity),
                    ..
                },
            ) => identity,
            Self::Json(..) => &ItemIdentity::Position,
            Self::Built(list) => list.identity,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Json(items, _) => items.len(),
            Self::Built(list) => list.items.len(),
        }
    }

    pub fn get(&self, index: usize) -> Option<Outcome<'a>> {
        match self {
            Self::Json(items, shape) => items
                .get(index)
                .map(|item| Val::from_json(item, element_shape(shape))),
            Self::Built(list) => list.items.get(index).cloned().map(Ok),
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Outcome<'a>> {
        (0..self.len()).filter_map(|index| self.get(index))
    }

    pub fn to_vec(&self) -> Result<Vec<Val<'a>>, EvalError> {
        self.iter().collect()
    }

    pub fn contains(&self, wanted: &Val<'a>, context: &Meter<'_>) -> Result<bool, EvalError> {
        for item in self.iter() {
            if wanted.equals(&item?, context)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The left side decides whether order counts.
    pub fn equals(&self, other: &Self, context: &Meter<'_>) -> Result<bool, EvalError> {
        if self.len() != other.len() {
            return Ok(false);
        }
        let ordered = matches!(self.identity(), ItemIdentity::Position);
        for (own, theirs) in self.iter().zip(other.iter()) {
            let theirs = theirs?;
            if !own?.equals(&theirs, context)? && (ordered || !self.contains(&theirs, context)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Appends to an ordinary list, unites with a set, and merges into a keyed list.
    pub fn concat(&self, other: &Self, context: &Meter<'_>) -> Result<Self, EvalError> {
        // Kubernetes charges 1, since it does not copy. Short lists stay at that price.
        context.charge((self.len() + other.len()) as u64 / 32)?;
        let (mut items, identity) = (self.to_vec()?, self.identity());
        for item in other.iter() {
            let item = item?;
            let mut place = None;
            if !matches!(identity, ItemIdentity::Position) {
                for (index, present) in items.iter().enumerate() {
                    if is_same_item(present, &item, identity, context)? {
                        place = Some(index);
                        break;
                    }
                }
            }
            match place {
                Some(index) => items[index] = item,
                None => items.push(item),
            }
        }
        Ok(Self::with_identity(items, identity))
    }
}

fn is_same_item<'a>(
    a: &Val<'a>,
    b: &Val<'a>,
    identity: &ItemIdentity,
    context: &Meter<'_>,
) -> Result<bool, EvalError> {
    let (ItemIdentity::Keys(keys), Val::Map(a), Val::Map(b)) = (identity, a, b) else {
        return a.equals(b, context);
    };
    for key in keys {
        let read = |item: &Map<'a>| item.entry(key).unwrap_or(Ok(Val::Null));
        if !read(a)?.equals(&read(b)?, context)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A map, or an object with declared fields.
#[derive(Clone)]
pub(crate) enum Map<'a> {
    Json(&'a pintle_value::Map, &'a InputShape),
    Built(Rc<BuiltMap<'a>>),
}

pub(crate) struct BuiltMap<'a> {
    /// In the order of `key_order`.
    entries: Vec<(Val<'a>, Val<'a>)>,
    /// The type's name, if it was written as a record.
    pub record: Option<&'a str>,
    pub depth: usize,
}

fn is_key(key: &Val<'_>) -> bool {
    matches!(key, Val::Str(_) | Val::Int(_) | Val::Uint(_) | Val::Bool(_))
        || matches!(key, Val::Double(number) if !number.is_nan())
}

fn key_order<'a>(a: &Val<'a>, b: &Val<'a>) -> Ordering {
    let class = |key: &Val<'_>| match key {
        Val::Int(_) | Val::Uint(_) | Val::Double(_) => 0,
        Val::Bool(_) => 1,
        _ => 2,
    };
    class(a)
        .cmp(&class(b))
        .then_with(|| a.compare(b).unwrap_or(Ordering::Less))
}

impl<'a> Map<'a> {
    /// Of entries with the same key, the last one stays.
    pub fn built(entries: Vec<(Val<'a>, Val<'a>)>) -> Result<Self, EvalError> {
        Self::named(None, entries)
    }

    /// The same, or a record.
    pub fn named(
        record: Option<&'a str>,
        mut entries: Vec<(Val<'a>, Val<'a>)>,
    ) -> Result<Self, EvalError> {
        if let Some((key, _)) = entries.iter().find(|(key, _)| !is_key(key)) {
            return Err(failure(format_args!(
                "a value of type {} cannot be a map's key",
                key.type_name()
            )));
        }
        // Rounding would leave doubles among large integers without a consistent order.
        let is_double = |(key, _): &(Val<'a>, Val<'a>)| matches!(key, Val::Double(_));
        if entries.iter().any(is_double) && !entries.iter().all(is_double) {
            return Err(failure(
                "a map cannot have doubles among keys of other types",
            ));
        }
        entries.reverse();
        entries.sort_by(|a, b| key_order(&a.0, &b.0));
        entries.dedup_by(|a, b| key_order(&a.0, &b.0).is_eq());
        let depth = 1 + entries
            .iter()
            .map(|(_, value)| value.depth())
            .max()
            .unwrap_or(0);
        Ok(Self::Built(
            BuiltMap {
                entries,
                record,
                depth,
            }
            .into(),
        ))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Json(fields, _) => fields.len(),
            Self::Built(map) => map.entries.len(),
        }
    }

    fn is_object(&self) -> bool {
        matches!(
            self,
            Self::Json(
                _,
                InputShape {
                    kind: Kind::Object(_),
                    ..
                }
            )
        )
    }

    /// The value of `map.name`. An object's names are escaped, and its null fields count as absent.
    pub fn field(&self, name: &str) -> Option<Outcome<'a>> {
        let name = if self.is_object() {
            unescape(name)
        } else {
            Cow::Borrowed(name)
        };
        self.entry(&name)
            .filter(|value| !(self.is_object() && matches!(value, Ok(Val::Null))))
    }

    fn entry(&self, key: &str) -> Option<Outcome<'a>> {
        match self {
            Self::Json(fields, shape) => fields.get(key).map(|value| read(key, value, shape)),
            Self::Built(map) => map.find(|own| match own {
                Val::Str(own) => str::cmp(own, key),
                _ => Ordering::Less,
            }),
        }
    }

    pub fn get(&self, key: &Val<'a>) -> Option<Outcome<'a>> {
        match (self, key) {
            (_, Val::Str(name)) => self.field(name),
            (Self::Built(map), _) => map.find(|own| key_order(own, key)),
            (Self::Json(..), _) => None,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<(Val<'a>, Val<'a>), EvalError>> {
        (0..self.len()).filter_map(|index| match self {
            Self::Json(fields, shape) => {
                let (key, value) = fields.entries().get(index)?;
                Some(read(key, value, shape).map(|value| (Val::borrowed(key), value)))
            }
            Self::Built(map) => map.entries.get(index).cloned().map(Ok),
        })
    }

    /// Both kinds of map keep their keys in the same order.
    pub fn equals(&self, other: &Self, context: &Meter<'_>) -> Result<bool, EvalError> {
        if matches!((self, other), (Self::Json(a, _), Self::Json(b, _)) if a.is_same(b)) {
            return Ok(true);
        }
        if self.len() != other.len() {
            return Ok(false);
        }
        for (own, theirs) in self.iter().zip(other.iter()) {
            let (own, theirs) = (own?, theirs?);
            if !own.0.equals(&theirs.0, context)? || !own.1.equals(&theirs.1, context)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl<'a> BuiltMap<'a> {
    fn find(&self, order: impl Fn(&Val<'a>) -> Ordering) -> Option<Outcome<'a>> {
        let index = self.entries.binary_search_by(|(key, _)| order(key)).ok()?;
        self.entries.get(index).map(|(_, value)| Ok(value.clone()))
    }
}

fn read<'a>(key: &str, value: &'a Value, holder: &'a InputShape) -> Outcome<'a> {
    Val::from_json(
        value,
        holder
            .field(key)
            .map_or_else(|| element_shape(holder), AsRef::as_ref),
    )
}
