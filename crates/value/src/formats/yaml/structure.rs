//! The structure of a document: blocks, flow collections, and the anchors and tags before a node.
//!
//! It takes what Kubernetes' YAML 1.1 library takes, which is more than YAML 1.2 allows: indentation
//! means nothing inside quotes and brackets, and whatever follows a document's root is never read.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::cursor::{Cursor, Result, YamlError, is_break, starts_with_gap};
use super::text;
use super::values::{self, Anchors, CORE_TAGS, Key};
use crate::Str;
use crate::tree::Value;

const MAX_DUPLICATES_NOTED: usize = 100;
/// How far the colon may be from the start of a key that has no `?`.
const MAX_KEY_WIDTH: isize = 1024;

/// A node before its tag and anchor have been applied.
enum Content<'a> {
    Plain(Cow<'a, str>),
    Text(String),
    Alias(Value),
    Collection(Value),
}

#[derive(Default)]
struct Node<'a> {
    anchor: Option<&'a str>,
    tag: Option<String>,
    /// `None` if it is empty.
    content: Option<Content<'a>>,
}

pub(super) struct Reader<'a> {
    cursor: Cursor<'a>,
    /// The column of the innermost block.
    indent: isize,
    depth: usize,
    anchors: Anchors<'a>,
    /// What `%TAG` has declared.
    tag_prefixes: Vec<(&'a str, &'a str)>,
    has_read_root: bool,
    pub duplicates: Vec<YamlError>,
}

fn is_word(char: char) -> bool {
    char.is_ascii_alphanumeric() || matches!(char, '_' | '-')
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str) -> Self {
        let (anchors, tag_prefixes, duplicates) = Default::default();
        Self {
            cursor: Cursor::new(text),
            indent: -1,
            depth: 0,
            anchors,
            tag_prefixes,
            has_read_root: false,
            duplicates,
        }
    }

    fn here<T>(&self, outcome: std::result::Result<T, String>) -> Result<T> {
        outcome.map_err(|problem| self.cursor.error(problem))
    }

    /// The next document, if there is one.
    pub fn document(&mut self) -> Result<Option<Value>> {
        self.cursor.skip();
        while self.has_read_root && self.cursor.at_marker() && self.cursor.rest.starts_with('.') {
            self.cursor.take(3);
            self.cursor.skip();
        }
        if self.cursor.rest.is_empty() {
            return Ok(None);
        }
        let needs_marker = self.directives()? | std::mem::replace(&mut self.has_read_root, true);
        if self.cursor.at_marker() && self.cursor.rest.starts_with('-') {
            self.cursor.take(3);
            self.cursor.is_fresh = false;
        } else if needs_marker || self.cursor.at_marker() {
            return Err(self.cursor.error("did not find expected <document start>"));
        }
        self.anchors.forget();
        let root = self.block_node(false)?;
        self.value(root).map(Some)
    }

    /// Reads the lines that start with `%`, and tells whether there were any.
    fn directives(&mut self) -> Result<bool> {
        let first_line = self.cursor.line;
        self.tag_prefixes = vec![("!", "!"), ("!!", CORE_TAGS)];
        while self.cursor.column == 0 && self.cursor.eat('%') {
            let words = self
                .cursor
                .take_while(|char| !is_break(char))
                .split_whitespace();
            match words
                .take_while(|word| !word.starts_with('#'))
                .collect::<Vec<_>>()[..]
            {
                ["YAML", "1.1"] => {}
                ["YAML", _] => return Err(self.cursor.error("found incompatible YAML document")),
                ["TAG", handle, prefix] if self.tag_prefixes.len() < 100 => {
                    self.tag_prefixes.push((handle, prefix))
                }
                _ => return Err(self.cursor.error("found unknown directive name")),
            }
            self.cursor.skip();
        }
        Ok(self.cursor.line != first_line)
    }

    fn value(&mut self, node: Node<'a>) -> Result<Value> {
        let tag = node.tag.as_deref();
        let value = match node.content {
            None => self.here(values::scalar("", true, tag))?,
            Some(Content::Plain(text)) => self.here(values::scalar(&text, true, tag))?,
            Some(Content::Text(text)) => self.here(values::scalar(&text, false, tag))?,
            Some(Content::Alias(_)) if tag.or(node.anchor).is_some() => {
                return Err(self.cursor.error("an alias can have no anchor or tag"));
            }
            Some(Content::Alias(value) | Content::Collection(value)) => value,
        };
        if let Some(name) = node.anchor {
            self.anchors
                .define(name, &value)
                .map_err(|problem| self.cursor.error(problem))?;
        }
        Ok(value)
    }

    fn key(&mut self, node: Node<'a>) -> Result<Key> {
        if matches!(&node.content, Some(Content::Plain(text)) if text == "<<")
            && node
                .tag
                .as_ref()
                .is_none_or(|tag| tag == "!" || tag.ends_with(":merge"))
        {
            return Ok(Key::Merge);
        }
        let value = self.value(node)?;
        self.here(Key::of(value))
    }

    fn insert(
        &mut self,
        entries: &mut BTreeMap<Str, Value>,
        key: Key,
        node: Node<'a>,
        line: usize,
    ) -> Result<()> {
        let value = self.value(node)?;
        let outcome = key.insert(entries, value, &mut |key| {
            if self.duplicates.len() < MAX_DUPLICATES_NOTED {
                self.duplicates.push(YamlError {
                    line,
                    problem: format!("key {key:?} already set in map"),
                });
            }
        });
        self.here(outcome)
    }

    /// Reads a collection, one level down.
    fn nested(
        &mut self,
        indent: isize,
        read: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<Option<Content<'a>>> {
        self.depth += 1;
        self.here(values::check_depth(self.depth))?;
        let outer = std::mem::replace(&mut self.indent, indent);
        let value = read(self)?;
        (self.indent, self.depth) = (outer, self.depth - 1);
        Ok(Some(Content::Collection(value)))
    }

    /// Reads the name after `&` or `*`.
    fn name(&mut self) -> Result<&'a str> {
        let name = self.cursor.take_while(is_word);
        let is_ended = starts_with_gap(self.cursor.rest)
            || self
                .cursor
                .rest
                .starts_with(['?', ':', ',', ']', '}', '%', '@', '`']);
        if name.is_empty() || !is_ended {
            return Err(self
                .cursor
                .error("did not find expected alphabetic or numeric character"));
        }
        Ok(name)
    }

    fn tag(&mut self) -> Result<String> {
        let is_verbatim = self.cursor.rest.starts_with("!<") && !self.cursor.take(2).is_empty();
        let text = self
            .cursor
            .take_while(|char| is_word(char) || ";/?:@&=+$,.!~*'()[]%".contains(char));
        let tag = if is_verbatim {
            (!text.is_empty() && self.cursor.eat('>')).then(|| text.to_owned())
        } else {
            let word = text[1..].trim_start_matches(is_word);
            let (handle, suffix) = text.split_at(
                word.strip_prefix('!')
                    .map_or(1, |suffix| text.len() - suffix.len()),
            );
            let prefix = self
                .tag_prefixes
                .iter()
                .rfind(|(known, _)| *known == handle);
            prefix
                .filter(|_| text == "!" || !suffix.is_empty())
                .map(|(_, prefix)| format!("{prefix}{suffix}"))
        };
        tag.filter(|_| starts_with_gap(self.cursor.rest))
            .ok_or_else(|| self.cursor.error("found a malformed or undefined tag"))
    }

    /// Reads a node that is no block collection. In a block, it stops after an anchor or tag that ends its line.
    fn inline_node(&mut self) -> Result<Node<'a>> {
        let mut node = Node::default();
        while let Some(first) = self.cursor.peek() {
            self.cursor.is_fresh = false;
            if node.anchor.is_none() && self.cursor.eat('&') {
                node.anchor = Some(self.name()?);
            } else if node.tag.is_none() && first == '!' {
                node.tag = Some(self.tag()?);
            } else {
                node.content = self.content(first)?;
                break;
            }
            self.cursor.skip();
            if self.cursor.is_fresh && !self.cursor.in_flow {
                break;
            }
        }
        Ok(node)
    }

    fn content(&mut self, first: char) -> Result<Option<Content<'a>>> {
        Ok(Some(match first {
            '*' => {
                self.cursor.take(1);
                let name = self.name()?;
                let copy = self.anchors.copy(name, self.depth);
                Content::Alias(self.here(copy)?)
            }
            '[' => return self.nested(self.indent, Self::flow_sequence),
            '{' => return self.nested(self.indent, Self::flow_mapping),
            '"' | '\'' => Content::Text(text::quoted(&mut self.cursor, first)?),
            '|' | '>' if !self.cursor.in_flow => {
                Content::Text(text::block(&mut self.cursor, self.indent)?)
            }
            _ if text::starts_plain(&self.cursor) => {
                Content::Plain(text::plain(&mut self.cursor, self.indent)?)
            }
            '\t' | '|' | '>' | '%' | '@' | '`' => {
                return Err(self
                    .cursor
                    .error("found character that cannot start any token"));
            }
            _ => return Ok(None),
        }))
    }

    /// Whether what was read since `start` is a key, in which case its colon is read too.
    fn ends_key(&mut self, start: Cursor<'a>) -> bool {
        self.cursor.skip();
        let is_near = self.cursor.line == start.line
            && (1..=MAX_KEY_WIDTH).contains(&(self.cursor.column - start.column));
        is_near && self.cursor.at(':') && self.cursor.eat(':')
    }

    /// Reads any node in a block. The items of a mapping's key or value need not be indented.
    fn block_node(&mut self, is_in_mapping: bool) -> Result<Node<'a>> {
        let mut node = Node::default();
        loop {
            self.cursor.skip();
            let start = self.cursor;
            let may_be_level =
                start.rest.starts_with(['|', '>']) || (is_in_mapping && start.at('-'));
            if start.at_end_of_document() || start.column < self.indent + isize::from(!may_be_level)
            {
                return Ok(node);
            }
            if start.is_fresh && start.at('-') {
                let is_level = start.column == self.indent;
                node.content =
                    self.nested(start.column, |reader| reader.block_sequence(is_level))?;
                return Ok(node);
            }
            let inline = if start.is_fresh && start.at('?') {
                None
            } else {
                Some(self.inline_node()?)
            };
            match inline {
                Some(inline) if !(start.is_fresh && self.ends_key(start)) => {
                    let is_repeated = node.anchor.and(inline.anchor).is_some()
                        || (node.tag.is_some() && inline.tag.is_some());
                    if is_repeated || start.rest.len() == self.cursor.rest.len() {
                        return Err(self.misplaced("did not find expected node content"));
                    }
                    node = Node {
                        anchor: node.anchor.or(inline.anchor),
                        tag: node.tag.or(inline.tag),
                        content: inline.content,
                    };
                    self.cursor.skip();
                    if !self.cursor.is_fresh
                        && "-?:".chars().any(|indicator| self.cursor.at(indicator))
                    {
                        return Err(self.misplaced(""));
                    }
                    if node.content.is_some() || !self.cursor.is_fresh {
                        return Ok(node);
                    }
                }
                first_key => {
                    node.content =
                        self.nested(start.column, |reader| reader.block_mapping(first_key))?;
                    return Ok(node);
                }
            }
        }
    }

    /// The error for what comes next.
    fn misplaced(&self, otherwise: &str) -> YamlError {
        let cursor = &self.cursor;
        cursor.error(match cursor.peek() {
            Some('\t') => "found character that cannot start any token",
            Some(':') if cursor.at(':') => "mapping values are not allowed in this context",
            Some('?') if cursor.at('?') => "mapping keys are not allowed in this context",
            Some('-') if cursor.at('-') => "block sequence entries are not allowed in this context",
            _ => otherwise,
        })
    }

    /// Moves to the block's next entry, if it has one.
    fn has_entry(&mut self, expected: &str) -> Result<bool> {
        self.cursor.skip();
        let cursor = &self.cursor;
        if cursor.at_end_of_document()
            || (cursor.column < self.indent && !cursor.rest.starts_with('\t'))
        {
            Ok(false)
        } else if cursor.column == self.indent && cursor.is_fresh {
            Ok(true)
        } else {
            Err(self.misplaced(expected))
        }
    }

    fn block_sequence(&mut self, is_level_with_its_key: bool) -> Result<Value> {
        const EXPECTED: &str = "did not find expected '-' indicator";
        let mut items = Vec::new();
        while self.has_entry(EXPECTED)? {
            match self.cursor.at('-') {
                false if is_level_with_its_key => break,
                false => return Err(self.cursor.error(EXPECTED)),
                true => self.cursor.open_block(),
            }
            let item = self.block_node(false)?;
            items.push(self.value(item)?);
        }
        Ok(items.into_iter().collect())
    }

    /// The first key has been read already, with its colon, unless it starts with `?`.
    fn block_mapping(&mut self, mut first_key: Option<Node<'a>>) -> Result<Value> {
        const EXPECTED: &str = "did not find expected key";
        let mut entries = BTreeMap::new();
        while first_key.is_some() || self.has_entry(EXPECTED)? {
            let start = self.cursor;
            let (key, has_value) = if let Some(key) = first_key.take() {
                (key, true)
            } else if start.at('?') {
                self.cursor.open_block();
                let key = self.block_node(true)?;
                let has_value = self.has_entry(EXPECTED)? && self.cursor.at(':');
                if has_value {
                    self.cursor.open_block();
                }
                (key, has_value)
            } else {
                let key = self.inline_node()?;
                if !self.ends_key(start) {
                    let is_empty = start.rest.len() == self.cursor.rest.len();
                    return Err(start.error(if is_empty {
                        EXPECTED
                    } else {
                        "could not find expected ':'"
                    }));
                }
                (key, true)
            };
            let (key, line) = (self.key(key)?, self.cursor.line);
            let value = if has_value {
                self.block_node(true)?
            } else {
                Node::default()
            };
            self.insert(&mut entries, key, value, line)?;
        }
        Ok(Value::Object(entries.into_iter().collect()))
    }

    /// Reads from an opening bracket to `closing`. `add` gets each entry's first node, and whether that is a key and has a value.
    fn flow(
        &mut self,
        closing: char,
        mut add: impl FnMut(&mut Self, Node<'a>, Option<bool>) -> Result<()>,
    ) -> Result<()> {
        let was_in_flow = std::mem::replace(&mut self.cursor.in_flow, true);
        self.cursor.take(1);
        self.cursor.skip();
        while !self.cursor.eat(closing) {
            let is_explicit = self.cursor.eat('?');
            self.cursor.skip();
            let start = self.cursor;
            let node = self.inline_node()?;
            if start.rest.len() == self.cursor.rest.len() {
                return Err(start.error("did not find expected node content"));
            }
            self.cursor.skip();
            let has_value = if is_explicit {
                Some(self.cursor.eat(':'))
            } else {
                self.ends_key(start).then_some(true)
            };
            add(self, node, has_value)?;
            self.cursor.skip();
            if !self.cursor.eat(',') && !self.cursor.rest.starts_with(closing) {
                return Err(self
                    .cursor
                    .error(format!("did not find expected ',' or '{closing}'")));
            }
            self.cursor.skip();
        }
        (self.cursor.in_flow, self.cursor.is_fresh) = (was_in_flow, false);
        Ok(())
    }

    fn flow_entry(
        &mut self,
        entries: &mut BTreeMap<Str, Value>,
        key: Node<'a>,
        has_value: bool,
    ) -> Result<()> {
        let key = self.key(key)?;
        self.cursor.skip();
        let line = self.cursor.line;
        let value = if has_value {
            self.inline_node()?
        } else {
            Node::default()
        };
        self.insert(entries, key, value, line)
    }

    fn flow_sequence(&mut self) -> Result<Value> {
        let mut items = Vec::new();
        self.flow(']', |reader, mut node, has_value| {
            if let Some(has_value) = has_value {
                let key = std::mem::take(&mut node);
                node.content = reader.nested(reader.indent, |reader| {
                    let mut pair = BTreeMap::new();
                    reader.flow_entry(&mut pair, key, has_value)?;
                    Ok(Value::Object(pair.into_iter().collect()))
                })?;
            }
            reader.value(node).map(|item| items.push(item))
        })?;
        Ok(items.into_iter().collect())
    }

    fn flow_mapping(&mut self) -> Result<Value> {
        let mut entries = BTreeMap::new();
        self.flow('}', |reader, key, has_value| {
            reader.flow_entry(&mut entries, key, has_value == Some(true))
        })?;
        Ok(Value::Object(entries.into_iter().collect()))
    }
}
