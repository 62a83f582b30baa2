//! Makes values of what the reader finds: resolves tags, remembers anchors and merges maps.

use std::collections::{BTreeMap, HashMap};

use base64::Engine;

use super::plain;
use crate::Str;
use crate::tree::Value;

pub(super) const MAX_DEPTH: usize = 200;
/// The prefix that `!!` stands for.
pub(super) const CORE_TAGS: &str = "tag:yaml.org,2002:";
/// How much anchors and aliases may copy, counted in bytes of text plus `NODE_WEIGHT` a node.
const COPY_BUDGET: usize = 16 << 20;
const NODE_WEIGHT: usize = 32;

type Result<T> = std::result::Result<T, String>;

pub(super) fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        Err(format!("nested more than {MAX_DEPTH} levels deep"))
    } else {
        Ok(())
    }
}

/// The values that a document has named.
#[derive(Default)]
pub(super) struct Anchors<'a> {
    /// Each with its weight and height.
    named: HashMap<&'a str, (Value, usize, usize)>,
    copied: usize,
}

impl<'a> Anchors<'a> {
    pub fn define(&mut self, name: &'a str, value: &Value) -> Result<()> {
        let (weight, height) = measure(value);
        self.named.insert(name, (value.clone(), weight, height));
        self.charge(weight)
    }

    pub fn copy(&mut self, name: &str, depth: usize) -> Result<Value> {
        let (value, weight, height) = self
            .named
            .get(name)
            .ok_or_else(|| format!("unknown anchor '{name}' referenced"))?
            .clone();
        check_depth(depth + height)?;
        self.charge(weight).map(|()| value)
    }

    pub fn forget(&mut self) {
        self.named.clear();
    }

    fn charge(&mut self, weight: usize) -> Result<()> {
        self.copied += weight;
        if self.copied > COPY_BUDGET {
            Err("document contains excessive aliasing".into())
        } else {
            Ok(())
        }
    }
}

fn measure(value: &Value) -> (usize, usize) {
    let members = value
        .items()
        .iter()
        .map(|item| ("", item))
        .chain(value.fields().iter());
    members.fold(
        (NODE_WEIGHT + value.text().len(), 0),
        |(weight, height), (key, member)| {
            let inner = measure(member);
            (weight + key.len() + inner.0, height.max(inner.1 + 1))
        },
    )
}

pub(super) fn scalar(text: &str, is_plain: bool, tag: Option<&str>) -> Result<Value> {
    let resolved = match tag.map(|tag| tag.strip_prefix(CORE_TAGS).unwrap_or("str")) {
        None if is_plain => plain::resolve(text),
        Some("binary") => {
            let bytes = base64::prelude::BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            Some(Value::String(Str::from_utf8_lossy(&bytes.map_err(
                |_| "!!binary value contains invalid base64 data",
            )?)))
        }
        Some(kind @ ("null" | "bool" | "int" | "float")) => match (kind, plain::resolve(text)) {
            ("null", value @ Some(Value::Null))
            | ("bool", value @ Some(Value::Bool(_)))
            | ("int" | "float", value @ Some(Value::Int(_)))
            | ("float", value @ Some(Value::Float(_))) => value,
            _ => return Err(format!("the value is not a !!{kind}")),
        },
        _ => None,
    };
    match resolved {
        Some(Value::Float(float)) if !float.is_finite() => {
            Err(format!("{text} has no equivalent in JSON"))
        }
        _ => Ok(resolved.unwrap_or_else(|| Value::String(text.into()))),
    }
}

pub(super) enum Key {
    Named(Str),
    /// `<<`, whose value is one map or several to take entries from.
    Merge,
}

impl Key {
    pub fn of(value: Value) -> Result<Key> {
        Ok(Key::Named(match value {
            Value::String(text) => text,
            Value::Bool(boolean) => boolean.to_string().into(),
            Value::Int(integer) => integer.to_string().into(),
            Value::Float(float) => plain::float_text(float).into(),
            _ => return Err("a map's key must be a string, a number or a boolean".into()),
        }))
    }

    /// Adds an entry to a map, and tells `repeated` of each key that the map had already.
    pub fn insert(
        self,
        entries: &mut BTreeMap<Str, Value>,
        value: Value,
        repeated: &mut impl FnMut(&str),
    ) -> Result<()> {
        match (self, value) {
            (Key::Named(key), value) => {
                if entries.contains_key(&key) {
                    repeated(&key);
                }
                entries.insert(key, value);
                Ok(())
            }
            (Key::Merge, Value::Object(map)) => map
                .into_entries()
                .into_iter()
                .try_for_each(|(key, value)| Key::Named(key).insert(entries, value, repeated)),
            // Of several merged maps the first wins.
            (Key::Merge, Value::Array(maps))
                if maps.iter().all(|map| map.as_object().is_some()) =>
            {
                maps.iter()
                    .rev()
                    .try_for_each(|map| Key::Merge.insert(entries, map.clone(), repeated))
            }
            (Key::Merge, _) => Err("only a map or a list of maps can be merged with <<".into()),
        }
    }
}
