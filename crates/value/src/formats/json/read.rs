//! The parser.

use std::borrow::Cow;

use super::write::plain_prefix;
use crate::{Map, Str, Value};

/// How deeply arrays and objects may nest. Everything that walks a tree recurses, and relies on this.
pub const MAX_DEPTH: usize = 256;

/// How many repeated keys are reported.
const MAX_DUPLICATES: usize = 100;

/// Why a text is not JSON.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem} at line {line}, column {column}")]
pub struct Error {
    /// What was wrong.
    pub problem: String,
    /// The line, from 1.
    pub line: usize,
    /// The byte in that line, from 1.
    pub column: usize,
}

/// Follows the parser through a document, and tells it which parts to keep as [`Value::Raw`].
pub trait Guide: Copy {
    /// The guide for a field of this object.
    fn field(self, key: &str) -> Self;
    /// The guide for the items of this array.
    fn item(self) -> Self;
    /// Whether the value here is kept as text.
    fn keeps_text(self) -> bool;
    /// Whether an object given twice for one key is merged, as Go does for structs and maps, rather than replaced.
    fn merges_repeats(self) -> bool;
}

impl Guide for () {
    fn field(self, _: &str) {}
    fn item(self) {}
    fn keeps_text(self) -> bool {
        false
    }
    fn merges_repeats(self) -> bool {
        false
    }
}

/// A parsed document.
#[derive(Debug, Default)]
pub struct Parsed {
    /// The tree.
    pub value: Value,
    /// The paths of keys that an object had more than once.
    pub duplicates: Vec<String>,
}

/// Parses one document. Bytes that are not UTF-8 read as U+FFFD, and the last of repeated keys wins.
pub fn parse(bytes: &[u8]) -> Result<Value, Error> {
    parse_guided(bytes, ()).map(|parsed| parsed.value)
}

/// Parses a peer's reply or a stored object, which may wrap, or add to, a document that is itself as deep as allowed.
pub fn parse_reply(bytes: &[u8]) -> Result<Value, Error> {
    parse_to_depth(bytes, (), 2 * MAX_DEPTH).map(|parsed| parsed.value)
}

/// Parses one document under a guide; `()` is the guide that keeps nothing as text.
pub fn parse_guided(bytes: &[u8], guide: impl Guide) -> Result<Parsed, Error> {
    parse_to_depth(bytes, guide, MAX_DEPTH)
}

fn parse_to_depth(bytes: &[u8], guide: impl Guide, max_depth: usize) -> Result<Parsed, Error> {
    let text =
        std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    let mut parser = Parser {
        text: &text,
        at: 0,
        depth: 0,
        max_depth,
        entries: Vec::with_capacity(32),
        duplicates: Vec::new(),
    };
    match parser.document(guide) {
        Ok(value) => {
            let duplicates = parser
                .duplicates
                .iter()
                .map(|path| path.strip_prefix('.').unwrap_or(path).into());
            Ok(Parsed {
                value,
                duplicates: duplicates.collect(),
            })
        }
        Err(fault) => Err(parser.describe(fault)),
    }
}

#[derive(Clone, Copy)]
enum Fault {
    Expected(&'static str),
    TooDeep,
    NumberOutOfRange,
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    max_depth: usize,
    /// The fields of all open objects, so that each gets one allocation of the right size.
    entries: Vec<(Str, Value)>,
    /// Paths relative to the value being parsed; each parent adds its step on the way out.
    duplicates: Vec<String>,
}

impl<'a> Parser<'a> {
    fn document(&mut self, guide: impl Guide) -> Result<Value, Fault> {
        let value = self.value(guide)?;
        match self.peek() {
            None => Ok(value),
            Some(_) => Err(Fault::Expected("the end of the document")),
        }
    }

    #[inline]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\n' | b'\r' | b'\t') = self.byte() {
            self.at += 1;
        }
        self.byte()
    }

    #[inline]
    fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn value(&mut self, guide: impl Guide) -> Result<Value, Fault> {
        match self.peek() {
            Some(b'n') => self.word("null", Value::Null),
            _ if guide.keeps_text() => self.raw(),
            Some(b'"') => Ok(Value::String(self.string()?.as_ref().into())),
            Some(b'{') => self.object(guide),
            Some(b'[') => self.array(guide.item()),
            _ => self.literal(),
        }
    }

    fn literal(&mut self) -> Result<Value, Fault> {
        match self.byte() {
            Some(b'n') => self.word("null", Value::Null),
            Some(b't') => self.word("true", Value::Bool(true)),
            Some(b'f') => self.word("false", Value::Bool(false)),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ => Err(Fault::Expected("a value")),
        }
    }

    fn word(&mut self, word: &str, value: Value) -> Result<Value, Fault> {
        if !self.text.as_bytes()[self.at..].starts_with(word.as_bytes()) {
            return Err(Fault::Expected("a value"));
        }
        self.at += word.len();
        Ok(value)
    }

    /// Calls `member` for each member of the array or object that opens here.
    #[inline]
    fn members(
        &mut self,
        close: u8,
        mut member: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        if self.depth == self.max_depth {
            return Err(Fault::TooDeep);
        }
        self.at += 1;
        if self.take(close) {
            return Ok(());
        }
        self.depth += 1;
        loop {
            member(self)?;
            if !self.take(b',') {
                self.depth -= 1;
                return if self.take(close) {
                    Ok(())
                } else {
                    Err(Fault::Expected("a comma or a closing bracket"))
                };
            }
        }
    }

    fn key(&mut self) -> Result<Cow<'a, str>, Fault> {
        if self.peek() != Some(b'"') {
            return Err(Fault::Expected("a quoted key"));
        }
        let key = self.string()?;
        if self.take(b':') {
            Ok(key)
        } else {
            Err(Fault::Expected("a colon"))
        }
    }

    fn object(&mut self, guide: impl Guide) -> Result<Value, Fault> {
        let first = self.entries.len();
        self.members(b'}', |parser| {
            let (key, known) = (parser.key()?, parser.duplicates.len());
            let value = parser.value(guide.field(&key))?;
            for path in &mut parser.duplicates[known..] {
                *path = format!(".{key}{path}");
            }
            parser.entries.push((key.as_ref().into(), value));
            Ok(())
        })?;
        let entries = self.entries.drain(first..).collect();
        Ok(Value::Object(Map::resolving(
            entries,
            |key, earlier, later| {
                let path = format!(".{key}");
                if self.duplicates.len() < MAX_DUPLICATES && !self.duplicates.contains(&path) {
                    self.duplicates.push(path);
                }
                match (earlier, later) {
                    (Value::Object(earlier), Value::Object(later))
                        if guide.merges_repeats() && earlier.len() < 1024 =>
                    {
                        earlier.extend(later.into_entries());
                    }
                    (earlier, later) => *earlier = later,
                }
            },
        )))
    }

    fn array(&mut self, guide: impl Guide) -> Result<Value, Fault> {
        let mut items = Vec::new();
        self.members(b']', |parser| {
            let known = parser.duplicates.len();
            let item = parser.value(guide)?;
            for path in &mut parser.duplicates[known..] {
                *path = format!("[{}]{path}", items.len());
            }
            items.push(item);
            Ok(())
        })?;
        Ok(items.into())
    }

    fn raw(&mut self) -> Result<Value, Fault> {
        let start = self.at;
        self.skip()?;
        Ok(Value::Raw(
            super::write::compact(&self.text[start..self.at])
                .as_ref()
                .into(),
        ))
    }

    fn skip(&mut self) -> Result<(), Fault> {
        match self.peek() {
            Some(b'"') => self.string().map(drop),
            Some(b'{') => self.members(b'}', |parser| parser.key().and_then(|_| parser.skip())),
            Some(b'[') => self.members(b']', Parser::skip),
            _ => self.literal().map(drop),
        }
    }

    fn digits(&mut self) -> Result<(), Fault> {
        let start = self.at;
        while let Some(b'0'..=b'9') = self.byte() {
            self.at += 1;
        }
        if self.at > start {
            Ok(())
        } else {
            Err(Fault::Expected("a digit"))
        }
    }

    fn number(&mut self) -> Result<Value, Fault> {
        let start = self.at;
        self.at += usize::from(self.byte() == Some(b'-'));
        if self.byte() == Some(b'0') {
            self.at += 1
        } else {
            self.digits()?
        }
        if self.byte() == Some(b'.') {
            self.at += 1;
            self.digits()?;
        }
        if let Some(b'e' | b'E') = self.byte() {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), Some(b'+' | b'-')));
            self.digits()?;
        }
        let text = &self.text[start..self.at];
        let float = || {
            text.parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
                .map(Value::Float)
        };
        text.parse()
            .ok()
            .map(Value::Int)
            .or_else(float)
            .ok_or(Fault::NumberOutOfRange)
    }

    #[inline]
    fn plain_run(&mut self) -> &'a str {
        let start = self.at;
        self.at += plain_prefix::<false>(&self.text.as_bytes()[start..]);
        &self.text[start..self.at]
    }

    #[inline]
    fn string(&mut self) -> Result<Cow<'a, str>, Fault> {
        self.at += 1;
        let mut text = Cow::Borrowed(self.plain_run());
        while self.byte() == Some(b'\\') {
            self.at += 1;
            let text = text.to_mut();
            text.push(self.escape()?);
            text.push_str(self.plain_run());
        }
        if self.byte() != Some(b'"') {
            return Err(Fault::Expected("a closing quote"));
        }
        self.at += 1;
        Ok(text)
    }

    fn escape(&mut self) -> Result<char, Fault> {
        let character = match self.byte() {
            Some(same @ (b'"' | b'\\' | b'/')) => char::from(same),
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'u') => return self.unicode_escape(),
            _ => return Err(Fault::Expected("an escape character")),
        };
        self.at += 1;
        Ok(character)
    }

    fn unicode_escape(&mut self) -> Result<char, Fault> {
        let unit_at = |at: usize| {
            let digits = self
                .text
                .get(at..at + 4)
                .filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
            u32::from_str_radix(digits, 16).ok()
        };
        let mut code = unit_at(self.at + 1).ok_or(Fault::Expected("four hexadecimal digits"))?;
        let mut length = 5;
        if (0xd800..0xdc00).contains(&code)
            && self.text[self.at + 5..].starts_with("\\u")
            && let Some(low @ 0xdc00..0xe000) = unit_at(self.at + 7)
        {
            code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
            length = 11;
        }
        self.at += length;
        Ok(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
    }

    fn describe(&self, fault: Fault) -> Error {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(self.at));
        let problem = match (fault, after.chars().next()) {
            (Fault::TooDeep, _) => format!("exceeded max depth of {}", self.max_depth),
            (Fault::NumberOutOfRange, _) => "a number is out of range".into(),
            (Fault::Expected(wanted), Some(found)) => format!("expected {wanted}, found {found:?}"),
            (Fault::Expected(wanted), None) => {
                format!("unexpected end of JSON input: expected {wanted}")
            }
        };
        let column = before.len() - before.rfind('\n').map_or(0, |at| at + 1) + 1;
        Error {
            problem,
            line: before.matches('\n').count() + 1,
            column,
        }
    }
}
