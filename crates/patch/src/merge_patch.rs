//! JSON merge patch (RFC 7386).

use pintle_value::{Map, Str, Value};

/// Merges `patch` into `target`: objects merge, null removes, and anything else replaces.
pub fn merge_patch(target: &mut Value, patch: &Value) {
    target.expand();
    let (Value::Object(fields), Value::Object(changes)) = (&mut *target, patch) else {
        *target = without_nulls(patch);
        return;
    };
    let mut edits = Edits::default();
    for (key, change) in changes.iter() {
        match fields.get_mut(key) {
            _ if change.is_null() => edits.remove(key),
            Some(field) => merge_patch(field, change),
            None => edits.add(key, without_nulls(change)),
        }
    }
    edits.apply(fields);
}

/// A value without the null fields of its objects, at any depth.
pub(crate) fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(map) => map
            .iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(key, field)| (key, without_nulls(field)))
            .collect::<Map>()
            .into(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        scalar => scalar.clone(),
    }
}

/// Keys to add to and remove from a map, made in one pass so that a large patch is not quadratic.
#[derive(Default)]
pub(crate) struct Edits<'a> {
    added: Vec<(Str, Value)>,
    removed: Vec<&'a str>,
}

impl<'a> Edits<'a> {
    pub fn add(&mut self, key: &str, value: Value) {
        self.added.push((key.into(), value));
    }

    pub fn remove(&mut self, key: &'a str) {
        self.removed.push(key);
    }

    pub fn apply(mut self, map: &mut Map) {
        if !self.removed.is_empty() {
            self.removed.sort_unstable();
            map.retain(|key, _| self.removed.binary_search(&key).is_err());
        }
        map.extend(self.added);
    }
}
