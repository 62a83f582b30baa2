//! Lays an applied configuration over an object.

use std::collections::HashMap;

use pintle_value::{Str, Value};

use super::layout::{Identity, Layout, Place};

/// `live` with everything that `config` states. The configuration has been checked.
pub(crate) fn merge(place: Place<'_>, live: &Value, config: &Value) -> Value {
    match (place.layout(), live, config) {
        (Layout::Fields, Value::Object(fields), Value::Object(_) | Value::Null)
            if !fields.is_empty() =>
        {
            let merged = config
                .fields()
                .iter()
                .map(|(key, stated)| match fields.get(key) {
                    Some(old) if old == stated => (key, old.clone()),
                    old => (
                        key,
                        old.map_or_else(
                            || stated.clone(),
                            |old| merge(place.child(key), old, stated),
                        ),
                    ),
                });
            let mut fields = fields.clone();
            fields.extend(merged);
            fields.into()
        }
        (Layout::Items(identity), Value::Array(items), _) if !items.is_empty() => {
            merge_items(identity, items, config.items()).into()
        }
        _ => config.clone(),
    }
}

/// The configuration's items come in its order. Each other item stays behind the stated item that it followed.
fn merge_items(identity: Identity<'_>, live: &[Value], config: &[Value]) -> Vec<Value> {
    let steps = |items: &[Value]| -> Vec<Str> {
        items
            .iter()
            .map(|item| identity.step(item).unwrap_or_default())
            .collect()
    };
    let (live_steps, config_steps) = (steps(live), steps(config));
    // For each stated item, how many live ones have its key, and the last of those.
    let mut matches: HashMap<&Str, (usize, &Value)> = config_steps
        .iter()
        .map(|step| (step, (0, &pintle_value::NULL)))
        .collect();
    for (step, item) in live_steps.iter().zip(live) {
        matches
            .entry(step)
            .and_modify(|found| *found = (found.0 + 1, item));
    }
    let mut shared = config_steps
        .iter()
        .filter(|step| matches[step].0 > 0)
        .peekable();
    let (mut remaining, mut merged) = (live_steps.iter().zip(live).peekable(), Vec::new());
    for (step, stated) in config_steps.iter().zip(config) {
        while let Some((passed, item)) = remaining.next_if(|(next, _)| Some(next) != shared.peek())
        {
            if !matches.contains_key(passed) {
                merged.push(item.clone());
            }
        }
        if shared.next_if_eq(&step).is_some() {
            remaining.next();
        }
        merged.push(match matches[step] {
            (1, old) => merge(identity.items, old, stated),
            _ => stated.clone(),
        });
    }
    merged.extend(
        remaining
            .filter(|(step, _)| !matches.contains_key(step))
            .map(|(_, item)| item.clone()),
    );
    merged
}
