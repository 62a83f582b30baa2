//! An apply that has no manager, as an admission policy makes.

use pintle_schema::Schema;
use pintle_value::Value;

use super::config::stated_fields;
use super::layout::{Layout, Place};
use super::merge::merge;

/// `live` with all that `config` states. Nothing is removed, so `config` may state no list, map or
/// struct that is replaced as a whole.
pub fn overlay(schema: &Schema, live: &Value, config: &Value) -> Result<Value, String> {
    stated_fields(schema, config).map_err(|faults| faults.join("; "))?;
    match first_atomic(Place::of(schema), config) {
        Some(path) => Err(format!(
            "invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: {path}"
        )),
        None => Ok(merge(Place::of(schema), live, config)),
    }
}

fn first_atomic(place: Place<'_>, config: &Value) -> Option<String> {
    match (config, place.layout()) {
        (Value::Object(_) | Value::Array(_), Layout::Whole) => Some(String::new()),
        (Value::Object(fields), _) => fields.iter().find_map(|(name, stated)| {
            let declared = Some(place.child(name)).filter(|child| child.field.is_some())?;
            first_atomic(declared, stated).map(|path| format!(".{name}{path}"))
        }),
        (Value::Array(items), Layout::Items(identity)) => {
            items.iter().enumerate().find_map(|(position, item)| {
                first_atomic(identity.items, item).map(|path| format!("[{position}]{path}"))
            })
        }
        _ => None,
    }
}
