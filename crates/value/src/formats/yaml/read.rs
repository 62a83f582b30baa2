//! From bytes to documents.

use std::borrow::Cow;

use super::cursor::{Result, YamlError, is_break};
use super::structure::Reader;
use crate::tree::Value;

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
    let is_forbidden = |char: char| {
        (char.is_control() && char != '\t' && !is_break(char))
            || matches!(char, '\u{fffe}' | '\u{ffff}')
    };
    match text.find(is_forbidden) {
        Some(position) => Err(at(
            &text.as_bytes()[..position],
            "control characters are not allowed",
        )),
        None => Ok(text),
    }
}
