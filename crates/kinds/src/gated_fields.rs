//! Dropping the fields of features that are off.

use pintle_value::Value;

use pintle_release::{Features, Gate};

/// The fields that each gate guards. A path's steps are separated by dots, lead through every item
/// of a list, and may offer alternatives: `containers|initContainers.resizePolicy`.
pub(crate) type GatedFields = [(Gate, &'static [&'static str])];

/// Removes the fields of each gate that is off, unless `old` already uses that feature: an update
/// must not lose what was stored while the gate was on.
pub(crate) fn drop_gated(value: &mut Value, old: &Value, table: &GatedFields, features: Features) {
    for (_, paths) in table.iter().filter(|(gate, _)| !features.has(*gate)) {
        let is_used_by = |value: &Value| paths.iter().any(|path| has(value, path));
        if is_used_by(value) && !is_used_by(old) {
            paths.iter().for_each(|path| remove(value, path));
        }
    }
}

/// The alternatives of a path's first step, and the rest of it.
fn first_step(path: &str) -> (impl Iterator<Item = &str>, &str) {
    let (mut step, rest) = cut(path, b'.');
    let names = std::iter::from_fn(move || {
        let name;
        (name, step) = cut(step, b'|');
        (!name.is_empty()).then_some(name)
    });
    (names, rest)
}

/// On text this short, it is quicker than `split_once`.
fn cut(text: &str, separator: u8) -> (&str, &str) {
    let found = text.bytes().position(|byte| byte == separator);
    found.map_or((text, ""), |at| (&text[..at], &text[at + 1..]))
}

fn has(value: &Value, path: &str) -> bool {
    match value {
        Value::Null => false,
        _ if path.is_empty() => true,
        Value::Array(items) => items.iter().any(|item| has(item, path)),
        _ => {
            let (mut names, rest) = first_step(path);
            names.any(|name| has(&value[name], rest))
        }
    }
}

fn remove(value: &mut Value, path: &str) {
    if let Some(items) = value.as_array_mut() {
        return items.iter_mut().for_each(|item| remove(item, path));
    }
    let (names, rest) = first_step(path);
    for name in names {
        if rest.is_empty() {
            value.remove(name);
        } else if let Some(child) = value.get_mut(name) {
            remove(child, rest);
        }
    }
}
