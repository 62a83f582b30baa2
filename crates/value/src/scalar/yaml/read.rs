//! From text to values.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use base64::Engine;
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::plain;
use crate::{Str, Value};

const MAX_DEPTH: usize = 200;
/// How much anchors and aliases may copy, counted in bytes of text plus `NODE_WEIGHT` a node.
const COPY_BUDGET: usize = 16 << 20;
const NODE_WEIGHT: usize = 32;
const MAX_DUPLICATES_NOTED: usize = 100;

/// A mistake in a YAML text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("yaml: line {line}: {problem}")]
pub struct YamlError {
    /// Counted from one.
    pub line: usize,
    /// What is wrong there.
    pub problem: String,
}

type Result<T> = std::result::Result<T, YamlError>;

/// Reads the first document, which is null if there is none. Of repeated keys the last wins.
pub fn parse(bytes: &[u8]) -> Result<Value> {
    parse_noting_duplicates(bytes).map(|(value, _)| value)
}

/// Reads the first document, and refuses a repeated key.
pub fn parse_strict(bytes: &[u8]) -> Result<Value> {
    let (value, duplicates) = parse_noting_duplicates(bytes)?;
    duplicates.into_iter().next().map_or(Ok(value), Err)
}

/// Reads the first document, and lists the keys that were repeated.
pub fn parse_noting_duplicates(bytes: &[u8]) -> Result<(Value, Vec<YamlError>)> {
    let text = decode(bytes)?;
    let mut reader = Reader::new(&text);
    Ok((reader.document()?.unwrap_or(Value::Null), reader.duplicates))
}

/// Reads every document that is not empty.
pub fn parse_all(bytes: &[u8]) -> Result<Vec<Value>> {
    let text = decode(bytes)?;
    let mut reader = Reader::new(&text);
    let documents = std::iter::from_fn(|| reader.document().transpose());
    documents
        .filter(|document| !matches!(document, Ok(Value::Null)))
        .collect()
}

fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let at = |before: &[u8], problem: &str| YamlError {
        line: 1 + before.iter().filter(|byte| **byte == b'\n').count(),
        problem: problem.to_owned(),
    };
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units = bytes.as_chunks().0.iter().copied().map(unit);
        char::decode_utf16(units)
            .collect::<std::result::Result<String, _>>()
            .map_err(|_| at(b"", "the text is not valid UTF-16"))
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => Cow::Owned(utf16(rest, u16::from_le_bytes)?),
        [0xfe, 0xff, rest @ ..] => Cow::Owned(utf16(rest, u16::from_be_bytes)?),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => Cow::Borrowed(
            str::from_utf8(rest)
                .map_err(|error| at(&rest[..error.valid_up_to()], "the text is not valid UTF-8"))?,
        ),
    };
    match text
        .bytes()
        .position(|byte| byte.is_ascii_control() && !b"\t\r\n".contains(&byte))
    {
        Some(position) => Err(at(
            &text.as_bytes()[..position],
            "control characters are not allowed",
        )),
        None => Ok(text),
    }
}

struct Anchored {
    value: Value,
    weight: usize,
    height: usize,
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    line: usize,
    anchors: HashMap<usize, Anchored>,
    /// Of all that has been read, with aliases expanded.
    weight: usize,
    copied: usize,
    /// The greatest depth reached inside the node being read.
    deepest: usize,
    duplicates: Vec<YamlError>,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            parser: Parser::new_from_str(text),
            line: 1,
            anchors: HashMap::new(),
            weight: 0,
            copied: 0,
            deepest: 0,
            duplicates: Vec::new(),
        }
    }

    fn error(&self, problem: impl Into<String>) -> YamlError {
        YamlError {
            line: self.line,
            problem: problem.into(),
        }
    }

    fn next(&mut self) -> Result<Event<'a>> {
        match self.parser.next_event() {
            None => Ok(Event::StreamEnd),
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => Err(YamlError {
                line: error.marker().line(),
                problem: error.info().to_owned(),
            }),
        }
    }

    fn document(&mut self) -> Result<Option<Value>> {
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(None),
                Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
                event => return self.node(event, 0).map(Some),
            }
        }
    }

    fn reach(&mut self, depth: usize) -> Result<()> {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            Err(self.error(format!("nested more than {MAX_DEPTH} levels deep")))
        } else {
            Ok(())
        }
    }

    fn copy(&mut self, weight: usize) -> Result<()> {
        self.copied += weight;
        if self.copied > COPY_BUDGET {
            Err(self.error("document contains excessive aliasing"))
        } else {
            Ok(())
        }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value> {
        let (weight_before, deepest_before) = (self.weight, std::mem::take(&mut self.deepest));
        self.reach(depth)?;
        self.weight += NODE_WEIGHT;
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                (self.scalar(&text, style, tag.as_deref())?, anchor)
            }
            Event::SequenceStart(anchor, _) => (self.sequence(depth + 1)?, anchor),
            Event::MappingStart(anchor, _) => (self.mapping(depth + 1)?, anchor),
            Event::Alias(anchor) => (self.alias(anchor, depth)?, 0),
            _ => return Err(self.error("expected a value")),
        };
        if anchor != 0 {
            let weight = self.weight - weight_before;
            self.copy(weight)?;
            self.anchors.insert(
                anchor,
                Anchored {
                    value: value.clone(),
                    weight,
                    height: self.deepest - depth,
                },
            );
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value> {
        let anchored = self
            .anchors
            .get(&anchor)
            .ok_or_else(|| self.error("an anchor's value contains itself"))?;
        let (value, weight, height) = (anchored.value.clone(), anchored.weight, anchored.height);
        self.weight += weight;
        self.copy(weight)?;
        self.reach(depth + height)?;
        Ok(value)
    }

    fn scalar(&mut self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value> {
        self.weight += text.len();
        let resolved = match tag.map(|tag| {
            if tag.is_yaml_core_schema() {
                tag.suffix.as_str()
            } else {
                "str"
            }
        }) {
            None if style == ScalarStyle::Plain => plain::resolve(text),
            Some("binary") => {
                let bytes = base64::prelude::BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
                Some(Value::String(Str::from_utf8_lossy(&bytes.map_err(
                    |_| self.error("!!binary value contains invalid base64 data"),
                )?)))
            }
            Some(kind @ ("null" | "bool" | "int" | "float")) => {
                match (kind, plain::resolve(text)) {
                    ("null", value @ Some(Value::Null))
                    | ("bool", value @ Some(Value::Bool(_)))
                    | ("int" | "float", value @ Some(Value::Int(_)))
                    | ("float", value @ Some(Value::Float(_))) => value,
                    _ => return Err(self.error(format!("the value is not a !!{kind}"))),
                }
            }
            _ => None,
        };
        match resolved {
            Some(Value::Float(float)) if !float.is_finite() => {
                Err(self.error(format!("{text} has no equivalent in JSON")))
            }
            _ => Ok(resolved.unwrap_or_else(|| Value::String(text.into()))),
        }
    }

    fn sequence(&mut self, depth: usize) -> Result<Value> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items.into_iter().collect()),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value> {
        let mut entries = BTreeMap::new();
        loop {
            let event = self.next()?;
            if event == Event::MappingEnd {
                return Ok(Value::Object(entries.into_iter().collect()));
            }
            let is_merge =
                matches!(&event, Event::Scalar(text, ScalarStyle::Plain, _, None) if text == "<<");
            let key = self.key(event, depth)?;
            let event = self.next()?;
            let line = self.line;
            match self.node(event, depth)? {
                // Of several merged maps the first wins.
                Value::Array(maps) if is_merge => maps
                    .iter()
                    .rev()
                    .try_for_each(|map| self.merge(&mut entries, map.clone(), line))?,
                map if is_merge => self.merge(&mut entries, map, line)?,
                value => self.insert(&mut entries, key, value, line),
            }
        }
    }

    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<Str> {
        match self.node(event, depth)? {
            Value::String(text) => Ok(text),
            Value::Bool(boolean) => Ok(boolean.to_string().into()),
            Value::Int(integer) => Ok(integer.to_string().into()),
            Value::Float(float) => Ok(plain::float_text(float).into()),
            _ => Err(self.error("a map's key must be a string, a number or a boolean")),
        }
    }

    fn merge(&mut self, entries: &mut BTreeMap<Str, Value>, map: Value, line: usize) -> Result<()> {
        let Value::Object(map) = map else {
            return Err(self.error("only a map or a list of maps can be merged with <<"));
        };
        map.into_entries()
            .into_iter()
            .for_each(|(key, value)| self.insert(entries, key, value, line));
        Ok(())
    }

    fn insert(&mut self, entries: &mut BTreeMap<Str, Value>, key: Str, value: Value, line: usize) {
        if self.duplicates.len() < MAX_DUPLICATES_NOTED && entries.contains_key(&key) {
            self.duplicates.push(YamlError {
                line,
                problem: format!("key {key:?} already set in map"),
            });
        }
        entries.insert(key, value);
    }
}
