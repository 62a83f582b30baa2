//! What CEL knows about a JSON value before it sees it: its type, and how large it can be.

use std::borrow::Cow;
use std::sync::Arc;

use pintle_value::Str;

use crate::syntax::RESERVED_WORDS;

/// No value is larger than the request that carries it.
const REQUEST_BYTES: u64 = 3 << 20;
const LONGEST_STRING: u64 = REQUEST_BYTES - 2;

/// The declared form of an input. It types expressions, bounds their cost, and says at run time how
/// to read the value: which strings are timestamps, and which lists are sets.
#[derive(Debug)]
pub struct InputShape {
    pub(crate) kind: Kind,
    /// The most bytes, items or entries.
    pub(crate) max_size: u64,
    /// The length of the shortest JSON of this shape.
    min_bytes: u64,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Any,
    /// A value of the type with this name.
    Plain(&'static str),
    List(Arc<InputShape>, ItemIdentity),
    Map(Arc<InputShape>, u64),
    /// Sorted by name.
    Object(Box<[(Str, Arc<InputShape>)]>),
}

/// What makes two items of a list the same item.
#[derive(Debug, Clone)]
pub enum ItemIdentity {
    /// Their position: an ordinary list.
    Position,
    /// Their value: a set, whose order does not count.
    Value,
    /// These fields: a list of type `map`, whose order does not count.
    Keys(Box<[Str]>),
}

pub(crate) static ANY: InputShape = InputShape {
    kind: Kind::Any,
    max_size: u64::MAX,
    min_bytes: 1,
};

impl InputShape {
    fn new(kind: Kind, max_size: u64, min_bytes: u64) -> Arc<Self> {
        Arc::new(Self {
            kind,
            max_size,
            min_bytes,
        })
    }

    /// Any JSON, typed at run time.
    pub fn any() -> Arc<Self> {
        Self::new(Kind::Any, LONGEST_STRING, 1)
    }

    /// An integer, or a string of at most that many bytes.
    pub fn int_or_string(max_bytes: Option<u64>) -> Arc<Self> {
        Self::new(Kind::Any, max_bytes.unwrap_or(LONGEST_STRING), 1)
    }

    /// A boolean.
    pub fn bool() -> Arc<Self> {
        Self::new(Kind::Plain("bool"), 0, 4)
    }

    /// An integer.
    pub fn int() -> Arc<Self> {
        Self::new(Kind::Plain("int"), 0, 1)
    }

    /// A number, which is a double even when it is whole.
    pub fn double() -> Arc<Self> {
        Self::new(Kind::Plain("double"), 0, 1)
    }

    /// A string of at most that many bytes.
    pub fn string(max_bytes: Option<u64>) -> Arc<Self> {
        Self::new(
            Kind::Plain("string"),
            max_bytes.unwrap_or(LONGEST_STRING),
            2,
        )
    }

    /// Bytes, written in base64.
    pub fn bytes(max_bytes: Option<u64>) -> Arc<Self> {
        Self::new(Kind::Plain("bytes"), max_bytes.unwrap_or(LONGEST_STRING), 2)
    }

    /// A duration, written as in `1h30m` or `2d`.
    pub fn duration() -> Arc<Self> {
        Self::new(Kind::Plain("duration"), 32, 3)
    }

    /// A timestamp, written as a date.
    pub fn date() -> Arc<Self> {
        Self::new(Kind::Plain("timestamp"), 12, 12)
    }

    /// A timestamp, written in RFC 3339.
    pub fn date_time() -> Arc<Self> {
        Self::new(Kind::Plain("timestamp"), 32, 21)
    }

    pub(crate) fn quantity() -> Arc<Self> {
        Self::new(Kind::Plain("quantity"), 0, 8)
    }

    /// A list.
    pub fn list(items: Arc<Self>, identity: ItemIdentity, max_items: Option<u64>) -> Arc<Self> {
        let fitting = LONGEST_STRING / items.min_bytes.saturating_add(1);
        Self::new(Kind::List(items, identity), max_items.unwrap_or(fitting), 2)
    }

    /// A map from strings. As in Kubernetes, estimates take its keys to be free to read.
    pub fn map(values: Arc<Self>, max_entries: Option<u64>) -> Arc<Self> {
        Self::map_with_keys(0, values, max_entries)
    }

    pub(crate) fn map_with_keys(
        max_key_bytes: u64,
        values: Arc<Self>,
        max_entries: Option<u64>,
    ) -> Arc<Self> {
        let fitting = LONGEST_STRING / values.min_bytes.saturating_add(6);
        Self::new(
            Kind::Map(values, max_key_bytes),
            max_entries.unwrap_or(fitting),
            2,
        )
    }

    /// An object with these fields, by their names in JSON. `required` tells which it always has.
    pub fn object(
        fields: impl IntoIterator<Item = (Str, Arc<Self>)>,
        required: impl Fn(&str) -> bool,
    ) -> Arc<Self> {
        let mut fields: Box<[_]> = fields.into_iter().collect();
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        let present = fields.iter().filter(|(name, _)| required(name));
        let min_bytes = present
            .map(|(name, shape)| name.len() as u64 + shape.min_bytes + 4)
            .sum::<u64>()
            + 2;
        Self::new(Kind::Object(fields), 0, min_bytes)
    }

    /// How many values of this shape fit in one request.
    pub fn most_in_a_request(&self) -> u64 {
        REQUEST_BYTES / self.min_bytes.saturating_add(1)
    }

    /// The shape of an object's field, by its name in JSON.
    pub fn field(&self, name: &str) -> Option<&Arc<Self>> {
        let Kind::Object(fields) = &self.kind else {
            return None;
        };
        let index = fields
            .binary_search_by(|(field, _)| field.as_str().cmp(name))
            .ok()?;
        fields.get(index).map(|(_, shape)| shape)
    }

    /// The shape of a list's items or a map's values.
    pub fn element(&self) -> Option<&Arc<Self>> {
        match &self.kind {
            Kind::List(element, _) | Kind::Map(element, _) => Some(element),
            _ => None,
        }
    }
}

const ESCAPES: [(&str, &str); 4] = [
    ("__underscores__", "__"),
    ("__dot__", "."),
    ("__dash__", "-"),
    ("__slash__", "/"),
];

/// The JSON name that a field's name in CEL stands for: `a__dash__b` is `a-b`, and `__if__` is `if`.
pub(crate) fn unescape(name: &str) -> Cow<'_, str> {
    if !name.contains("__") {
        return name.into();
    }
    if let Some(word) = name
        .strip_prefix("__")
        .and_then(|rest| rest.strip_suffix("__"))
        && RESERVED_WORDS.contains(&word)
    {
        return word.into();
    }
    let (mut plain, mut rest) = (String::new(), name.chars());
    loop {
        match ESCAPES
            .iter()
            .find_map(|(escape, text)| Some((rest.as_str().strip_prefix(escape)?, text)))
        {
            Some((after, text)) => {
                plain.push_str(text);
                rest = after.chars();
            }
            None => match rest.next() {
                Some(character) => plain.push(character),
                None => return plain.into(),
            },
        }
    }
}
