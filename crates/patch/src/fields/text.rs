//! Steps through a `FieldsV1` that is compact JSON.

use pintle_value::{Str, format_str, json};

/// What a key stands for.
pub(super) enum Step {
    /// A child, in its usual spelling.
    To(Str),
    /// That the path which leads here is in the set.
    Itself,
    /// Something from a later release.
    Unknown,
}

/// Takes the key that `text` starts with, and its value too unless that is a child's.
pub(super) fn take_step(text: &mut &str) -> Option<Step> {
    let key = unquoted(take_string(text)?)?;
    *text = text.strip_prefix(':')?;
    match key.split_at_checked(2) {
        Some(("f:" | "i:", _)) => Some(Step::To(key)),
        Some(("k:", keys)) if is_one_plain_key(keys) => Some(Step::To(key)),
        // Another writer may spell the same JSON differently.
        Some((prefix @ ("k:" | "v:"), keys)) => {
            let keys = json::parse(keys.as_bytes()).ok()?;
            Some(Step::To(format_str!("{prefix}{keys}")))
        }
        Some((prefix, _)) if prefix.ends_with(':') => skip_value(text).map(|()| Step::Unknown),
        _ if key == "." => skip_value(text).map(|()| Step::Itself),
        _ => None,
    }
}

/// Takes the string that `text` starts with, in its quotes.
fn take_string<'a>(text: &mut &'a str) -> Option<&'a str> {
    let (bytes, mut at) = (text.strip_prefix('"')?.as_bytes(), 0);
    while *bytes.get(at)? != b'"' {
        at += 1 + usize::from(bytes[at] == b'\\');
    }
    let (quoted, rest) = text.split_at_checked(at + 2)?;
    *text = rest;
    Some(quoted)
}

/// What a quoted string stands for.
fn unquoted(quoted: &str) -> Option<Str> {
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
fn is_one_plain_key(keys: &str) -> bool {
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
