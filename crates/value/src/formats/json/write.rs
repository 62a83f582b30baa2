//! The writer.

use std::borrow::Cow;

use crate::Value;

/// Compact JSON with sorted keys.
pub fn to_vec(value: &Value) -> Vec<u8> {
    let mut out = Vec::with_capacity(256);
    write(value, &mut out);
    out
}

/// Compact JSON with sorted keys.
pub fn to_string(value: &Value) -> String {
    String::from_utf8(to_vec(value)).unwrap_or_default()
}

/// Appends compact JSON with sorted keys.
pub fn write(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bool(flag) => out.extend_from_slice(if *flag { b"true" } else { b"false" }),
        Value::Int(number) => write_int(*number, out),
        Value::Float(number) => write_float(*number, out),
        Value::String(text) => write_str(text, out),
        Value::Raw(text) => out.extend_from_slice(text.as_bytes()),
        Value::Array(items) => {
            out.push(b'[');
            for (position, item) in items.iter().enumerate() {
                if position > 0 {
                    out.push(b',');
                }
                write(item, out);
            }
            out.push(b']');
        }
        Value::Object(map) => {
            out.push(b'{');
            for (position, (key, field)) in map.iter().enumerate() {
                if position > 0 {
                    out.push(b',');
                }
                write_str(key, out);
                out.push(b':');
                write(field, out);
            }
            out.push(b'}');
        }
    }
}

/// Appends an integer.
#[inline]
pub fn write_int(number: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Appends a number in its shortest form, with an exponent only when it is very large or small.
pub fn write_float(number: f64, out: &mut Vec<u8>) {
    let text = match number.abs() {
        size if !size.is_finite() => "null".into(),
        size if size >= 1e21 => format!("{number:e}").replace('e', "e+"),
        size if size != 0.0 && size < 1e-6 => format!("{number:e}"),
        _ => number.to_string(),
    };
    out.extend_from_slice(text.as_bytes());
}

/// Appends a quoted string. `<`, `>`, `&`, U+2028 and U+2029 are escaped too.
///
/// It takes bytes, so that text that is known to be UTF-8 need not be checked again.
#[inline]
pub fn write_str(text: impl AsRef<[u8]>, out: &mut Vec<u8>) {
    out.reserve(text.as_ref().len() + 2);
    out.push(b'"');
    write_unquoted(text, out);
    out.push(b'"');
}

/// Appends what [`write_str`] puts between the quotes.
#[inline]
pub fn write_unquoted(text: impl AsRef<[u8]>, out: &mut Vec<u8>) {
    let bytes = text.as_ref();
    let plain = plain_prefix::<true>(bytes);
    out.extend_from_slice(&bytes[..plain]);
    if plain < bytes.len() {
        write_escaped(&String::from_utf8_lossy(&bytes[plain..]), out);
    }
}

fn write_escaped(mut rest: &str, out: &mut Vec<u8>) {
    while let Some(character) = rest.chars().next() {
        let (spelling, after) = rest.split_at(character.len_utf8());
        match character {
            '"' => out.extend_from_slice(b"\\\""),
            '\\' => out.extend_from_slice(b"\\\\"),
            '\n' => out.extend_from_slice(b"\\n"),
            '\r' => out.extend_from_slice(b"\\r"),
            '\t' => out.extend_from_slice(b"\\t"),
            '\u{8}' => out.extend_from_slice(b"\\b"),
            '\u{c}' => out.extend_from_slice(b"\\f"),
            _ if character < ' ' || is_unsafe_in_html(character) => {
                out.extend_from_slice(&unicode_escape(character))
            }
            _ => out.extend_from_slice(spelling.as_bytes()),
        }
        let (plain, after) = after.split_at(plain_prefix::<true>(after.as_bytes()));
        out.extend_from_slice(plain.as_bytes());
        rest = after;
    }
}

fn is_unsafe_in_html(character: char) -> bool {
    matches!(character, '<' | '>' | '&' | '\u{2028}' | '\u{2029}')
}

fn unicode_escape(character: char) -> [u8; 6] {
    let digit = |shift: u32| b"0123456789abcdef"[(u32::from(character) >> shift) as usize & 0xf];
    [b'\\', b'u', digit(12), digit(8), digit(4), digit(0)]
}

/// How many leading bytes stand for themselves inside a string, judged eight at a time.
/// Writing also stops at HTML's special characters and at anything but ASCII.
#[inline]
pub(super) fn plain_prefix<const WRITING: bool>(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // Sets the high bit of the first byte below `limit`; bits of later bytes may be wrong.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let first_special = |chunk: &[u8; 8]| {
        let word = u64::from_le_bytes(*chunk);
        let mut marks = below(word, b' ') | equal(word, b'"') | equal(word, b'\\');
        if WRITING {
            // `<` and `>` differ in one bit.
            marks |= word | equal(word, b'&') | equal(word | (ONES * 2), b'>');
        }
        let marks = marks & (ONES * 0x80);
        (marks != 0).then(|| marks.trailing_zeros() as usize / 8)
    };
    let (chunks, tail) = bytes.as_chunks::<8>();
    for (position, chunk) in chunks.iter().enumerate() {
        if let Some(offset) = first_special(chunk) {
            return position * 8 + offset;
        }
    }
    if let Some(last) = bytes.last_chunk::<8>() {
        return bytes.len() - 8 + first_special(last).unwrap_or(8);
    }
    let is_special = |byte: &u8| {
        matches!(byte, 0..b' ' | b'"' | b'\\')
            || WRITING && matches!(byte, b'&' | b'<' | b'>' | 0x80..)
    };
    tail.iter().position(is_special).unwrap_or(tail.len())
}

/// Tells, byte by byte, whether valid JSON is inside a string. Quotes count as inside.
#[derive(Default)]
struct StringTracker {
    inside: bool,
    escaped: bool,
}

impl StringTracker {
    fn is_inside(&mut self, byte: u8) -> bool {
        let is_quote = byte == b'"' && !self.escaped;
        self.escaped = byte == b'\\' && !self.escaped;
        self.inside ^= is_quote;
        self.inside || is_quote
    }
}

/// Valid JSON without its white space, and with the escapes that [`write_str`] would give it.
pub(super) fn compact(text: &str) -> Cow<'_, str> {
    let needs_look = |byte: u8| matches!(byte, 0..=b' ' | b'<' | b'>' | b'&' | 0xe2);
    if !text
        .bytes()
        .fold(false, |found, byte| found | needs_look(byte))
    {
        return Cow::Borrowed(text);
    }
    let (mut strings, mut out) = (StringTracker::default(), String::with_capacity(text.len()));
    for character in text.chars() {
        let inside = strings.is_inside(u8::try_from(character).unwrap_or(0));
        if is_unsafe_in_html(character) {
            out.extend(unicode_escape(character).map(char::from));
        } else if inside || character > ' ' {
            out.push(character);
        }
    }
    Cow::Owned(out)
}

/// Compact JSON laid out for reading, indented by two spaces.
pub fn indent(compact: &[u8]) -> Vec<u8> {
    let (mut strings, mut depth) = (StringTracker::default(), 0usize);
    let mut out = Vec::with_capacity(compact.len() * 2);
    let new_line = |out: &mut Vec<u8>, depth: usize| {
        out.push(b'\n');
        out.resize(out.len() + 2 * depth, b' ');
    };
    let mut bytes = compact.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            _ if strings.is_inside(byte) => out.push(byte),
            b'{' | b'[' => {
                out.push(byte);
                if let Some(close) = bytes.next_if(|next| matches!(next, b'}' | b']')) {
                    out.push(close);
                } else {
                    depth += 1;
                    new_line(&mut out, depth);
                }
            }
            b'}' | b']' => {
                depth = depth.saturating_sub(1);
                new_line(&mut out, depth);
                out.push(byte);
            }
            b',' => {
                out.push(byte);
                new_line(&mut out, depth);
            }
            b':' => out.extend_from_slice(b": "),
            _ => out.push(byte),
        }
    }
    out
}
