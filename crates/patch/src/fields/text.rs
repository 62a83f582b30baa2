//! Steps through compact JSON.

use pintle_value::{Str, json};

/// Takes the string that `text` starts with, in its quotes.
pub(super) fn take_string<'a>(text: &mut &'a str) -> Option<&'a str> {
    let (bytes, mut at) = (text.strip_prefix('"')?.as_bytes(), 0);
    while *bytes.get(at)? != b'"' {
        at += 1 + usize::from(bytes[at] == b'\\');
    }
    let (quoted, rest) = text.split_at_checked(at + 2)?;
    *text = rest;
    Some(quoted)
}

/// What a quoted string stands for.
pub(super) fn unquoted(quoted: &str) -> Option<Str> {
    let inner = &quoted[1..quoted.len() - 1];
    if !inner.bytes().any(|byte| byte == b'\\') {
        return Some(inner.into());
    }
    let pieces = inner.split('\\');
    if pieces.clone().skip(1).all(|piece| piece.starts_with('"')) {
        return Some(pieces.collect());
    }
    Some(json::parse(quoted.as_bytes()).ok()?.text().into())
}

/// Moves to the comma or the bracket that ends a value.
pub(super) fn skip_value(text: &mut &str) -> Option<()> {
    let mut depth = 0_usize;
    loop {
        match text.as_bytes().first()? {
            b',' | b'}' | b']' if depth == 0 => return Some(()),
            b'"' => {
                take_string(text)?;
                continue;
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        *text = text.get(1..)?;
    }
}

/// Whether it is like `{"name":"a"}`, which has no shorter spelling.
pub(super) fn is_one_plain_key(keys: &str) -> bool {
    let is_plain = |text: &str| {
        text.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-./:_".contains(&byte))
    };
    let inner = keys
        .strip_prefix("{\"")
        .and_then(|rest| rest.strip_suffix("\"}"));
    let parts = inner.and_then(|inner| inner.split_once('"'));
    parts.is_some_and(|(name, rest)| {
        is_plain(name) && rest.strip_prefix(":\"").is_some_and(is_plain)
    })
}
