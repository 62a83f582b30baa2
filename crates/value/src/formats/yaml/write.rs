//! From values to text, in the layout that kube-apiserver and kubectl print.

use std::cmp::Ordering;

use super::plain;
use crate::Value;

/// A scalar is folded at the first space past this column.
const WIDTH: usize = 80;
/// A longer key is introduced by `?`.
const MAX_SIMPLE_KEY: usize = 128;

/// Writes one document, with sorted keys.
pub fn to_string(value: &Value) -> String {
    let mut writer = Writer {
        out: String::new(),
        column: 0,
    };
    writer.node(value, 0, false);
    writer.new_line(0);
    writer.out
}

struct Writer {
    out: String,
    column: usize,
}

impl Writer {
    fn put(&mut self, text: &str) {
        self.out.push_str(text);
        self.column += text.chars().count();
    }

    fn put_char(&mut self, char: char) {
        self.out.push(char);
        self.column = if char == '\n' { 0 } else { self.column + 1 };
    }

    fn new_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.put_char('\n');
        }
        (0..indent).for_each(|_| self.put_char(' '));
    }

    /// Writes a value whose further lines start at `indent`. After a key, a collection starts on
    /// the next line; after a dash it starts where the writer is.
    fn node(&mut self, value: &Value, indent: usize, after_key: bool) {
        match value {
            Value::Raw(_) => self.node(&value.expanded(), indent, after_key),
            Value::Array(items) if !items.is_empty() => {
                let indent = if after_key { indent - 2 } else { indent };
                for (index, item) in items.iter().enumerate() {
                    if after_key || index > 0 {
                        self.new_line(indent);
                    }
                    self.put("- ");
                    self.node(item, indent + 2, false);
                }
            }
            Value::Object(map) if !map.is_empty() => {
                let mut entries: Vec<_> = map.iter().collect();
                entries.sort_by(|a, b| key_order(a.0, b.0));
                for (index, (key, value)) in entries.into_iter().enumerate() {
                    if after_key || index > 0 {
                        self.new_line(indent);
                    }
                    self.entry(key, value, indent);
                }
            }
            _ => {
                self.put(if after_key { " " } else { "" });
                self.scalar(value, indent.max(2));
            }
        }
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize) {
        let is_simple = key.len() <= MAX_SIMPLE_KEY && !key.contains(['\r', '\n']);
        if is_simple {
            self.string(key, None);
            self.put(":");
        } else {
            self.put("? ");
            self.string(key, Some(indent + 2));
            self.new_line(indent);
            self.put(": ");
        }
        self.node(value, indent + 2, is_simple);
    }

    fn scalar(&mut self, value: &Value, indent: usize) {
        match value {
            Value::String(text) => self.string(text, Some(indent)),
            Value::Bool(boolean) => self.put(&boolean.to_string()),
            Value::Int(integer) => self.put(&integer.to_string()),
            Value::Float(float) if float.fract() == 0.0 && float.abs() < u64::MAX as f64 => {
                self.put(&float.to_string())
            }
            Value::Float(float) => self.put(&plain::float_text(*float)),
            Value::Array(_) => self.put("[]"),
            Value::Object(_) => self.put("{}"),
            Value::Null | Value::Raw(_) => self.put("null"),
        }
    }

    /// `indent` is where further lines start, if the string may have any.
    fn string(&mut self, text: &str, indent: Option<usize>) {
        let needs_escapes = !text.chars().all(is_printable) || text.contains(" \n");
        match indent {
            Some(indent) if text.contains('\n') && !needs_escapes && !text.ends_with(' ') => {
                self.literal(text, indent)
            }
            _ if needs_escapes || text.contains('\n') || plain::is_ambiguous(text) => {
                self.double_quoted(text, indent)
            }
            _ if can_be_plain(text) => self.folded(text, indent),
            _ => {
                self.put("'");
                self.folded(&text.replace('\'', "''"), indent);
                self.put("'");
            }
        }
    }

    /// Whether the line is to be broken in place of the space at byte `at`.
    fn is_fold(&self, text: &str, at: usize) -> bool {
        self.column > WIDTH
            && at > 0
            && at + 1 < text.len()
            && text[at..].starts_with(' ')
            && !text[..at].ends_with(' ')
    }

    fn folded(&mut self, text: &str, indent: Option<usize>) {
        for (at, char) in text.char_indices() {
            match indent {
                Some(indent) if self.is_fold(text, at) && !text[at..].starts_with("  ") => {
                    self.new_line(indent)
                }
                _ => self.put_char(char),
            }
        }
    }

    fn double_quoted(&mut self, text: &str, indent: Option<usize>) {
        self.put("\"");
        for (at, char) in text.char_indices() {
            match indent {
                Some(indent) if self.is_fold(text, at) => {
                    self.new_line(indent);
                    self.put(if text[at..].starts_with("  ") {
                        "\\"
                    } else {
                        ""
                    });
                }
                _ if is_printable(char) && !"\n\"\\".contains(char) => self.put_char(char),
                _ => self.put(&escape(char)),
            }
        }
        self.put("\"");
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.put(if text.starts_with([' ', '\n']) {
            "|2"
        } else {
            "|"
        });
        self.put(match text.strip_suffix('\n') {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+",
            Some(_) => "",
        });
        for line in text.split('\n') {
            self.put_char('\n');
            if !line.is_empty() {
                self.new_line(indent);
                self.put(line);
            }
        }
    }
}

fn is_printable(char: char) -> bool {
    matches!(char, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}')
        && !matches!(char, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

fn escape(char: char) -> String {
    let short = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{2028}\u{2029}"
        .chars()
        .zip("0abtnvfre\"\\NLP".chars())
        .find(|pair| pair.0 == char);
    match (short, u32::from(char)) {
        (Some((_, letter)), _) => format!("\\{letter}"),
        (None, code @ ..=0xff) => format!("\\x{code:02X}"),
        (None, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (None, code) => format!("\\U{code:08X}"),
    }
}

fn can_be_plain(text: &str) -> bool {
    let first_word = text.split(' ').next().unwrap_or("");
    !(text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || ["---", "..."].iter().any(|marker| text.starts_with(marker))
        || ["-", "?"].contains(&first_word)
        || text == "<<"
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #"))
}

/// Symbols, then numbers by their value, then letters.
fn key_order(a: &str, b: &str) -> Ordering {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Piece<'a> {
        Symbol(char),
        Number {
            significant: usize,
            digits: &'a str,
            written: usize,
        },
        Letter(char),
    }
    fn pieces(mut text: &str) -> impl Iterator<Item = Piece<'_>> {
        std::iter::from_fn(move || {
            let first = text.chars().next()?;
            let written = text.bytes().take_while(u8::is_ascii_digit).count();
            let piece;
            (piece, text) = text.split_at(written.max(first.len_utf8()));
            let digits = piece.trim_start_matches('0');
            Some(match written {
                0 if first.is_alphabetic() => Piece::Letter(first),
                0 => Piece::Symbol(first),
                _ => Piece::Number {
                    significant: digits.len(),
                    digits,
                    written,
                },
            })
        })
    }
    pieces(a).cmp(pieces(b))
}
