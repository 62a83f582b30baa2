//! Dropping the fields of features that are off.

use pintle_value::Value;

use super::{Features, Gate};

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

fn has(value: &Value, path: &str) -> bool {
    match value {
        Value::Null => false,
        _ if path.is_empty() => true,
        Value::Array(items) => items.iter().any(|item| has(item, path)),
        _ => {
            let (step, rest) = path.split_once('.').unwrap_or((path, ""));
            step.split('|').any(|name| has(&value[name], rest))
        }
    }
}

fn remove(value: &mut Value, path: &str) {
    if let Some(items) = value.as_array_mut() {
        return items.iter_mut().for_each(|item| remove(item, path));
    }
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    for name in step.split('|') {
        if rest.is_empty() {
            value.remove(name);
        } else if let Some(child) = value.get_mut(name) {
            remove(child, rest);
        }
    }
}
