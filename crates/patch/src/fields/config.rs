//! Checks an applied configuration against its schema, and finds the fields that it states.

use pintle_schema::{Schema, Shape};
use pintle_value::Value;

use super::layout::{Layout, Place};
use super::set::{FieldSet, field_step, spell};

/// How many faults are reported.
const MAX_FAULTS: usize = 20;

/// The paths that a configuration states, or its faults.
pub(crate) fn stated_fields(schema: &Schema, config: &Value) -> Result<FieldSet, Vec<String>> {
    let mut faults = Vec::new();
    let set = walk(Place::of(schema), config, &mut faults);
    faults.truncate(MAX_FAULTS);
    if faults.is_empty() {
        Ok(set)
    } else {
        Err(faults)
    }
}

/// Each fault is a path from here, a colon and a problem.
fn walk(place: Place<'_>, value: &Value, faults: &mut Vec<String>) -> FieldSet {
    if let Some(wanted) = mismatch(&place.schema.shape, value) {
        faults.push(format!(": expected {wanted}, got {}", value.type_name()));
        return FieldSet::default();
    }
    let (layout, mut set) = (place.layout(), FieldSet::default());
    match (value, layout) {
        (Value::Object(map), _) if !matches!(place.schema.shape, Shape::Raw(_)) => {
            let is_closed = place.schema.as_struct().is_some_and(|declared| {
                !declared.preserves_unknown && !declared.is_choice && !declared.fields.is_empty()
            });
            for (key, field) in map.iter() {
                let inner = place.child(key);
                let mut child = within(
                    faults,
                    || format!(".{key}"),
                    |faults| {
                        if is_closed && inner.field.is_none() {
                            faults.push(": field not declared in schema".into());
                        }
                        walk(inner, field, faults)
                    },
                );
                child.is_member |= inner.field.is_none()
                    || field.is_null()
                    || field.as_object().is_some_and(|map| map.is_empty());
                set.push(|| field_step(key), child);
            }
        }
        (Value::Array(items), Layout::Items(identity)) => {
            let mut steps = std::collections::HashSet::new();
            for (position, item) in items.iter().enumerate() {
                match identity.step(item) {
                    Ok(step) if steps.insert(step.clone()) => {
                        let mut child = within(
                            faults,
                            || spell(&step),
                            |faults| walk(identity.items, item, faults),
                        );
                        child.is_member = true;
                        set.push(|| step, child);
                    }
                    Ok(step) => {
                        faults.push(format!(": duplicate entries for key {}", spell(&step)))
                    }
                    Err(problem) => faults.push(format!(": element {position}: {problem}")),
                }
            }
            set.sort();
        }
        (Value::Array(items), _) => {
            for (position, item) in items.iter().enumerate() {
                within(
                    faults,
                    || format!("[{position}]"),
                    |faults| {
                        place
                            .schema
                            .items()
                            .map(|schema| walk(Place::of(schema), item, faults))
                    },
                );
            }
            return FieldSet::leaf();
        }
        (Value::Null, Layout::Fields | Layout::Items(_)) => {}
        _ => return FieldSet::leaf(),
    }
    if matches!(layout, Layout::Whole) {
        FieldSet::leaf()
    } else {
        set
    }
}

/// Runs `inner`, and puts a step before the paths of the faults that it finds.
fn within<T>(
    faults: &mut Vec<String>,
    step: impl Fn() -> String,
    inner: impl FnOnce(&mut Vec<String>) -> T,
) -> T {
    let known = faults.len().min(MAX_FAULTS);
    let result = inner(faults);
    faults.truncate(MAX_FAULTS);
    faults[known..]
        .iter_mut()
        .for_each(|fault| fault.insert_str(0, &step()));
    result
}

/// What the value should have been, if it cannot be of this shape.
fn mismatch(shape: &Shape, value: &Value) -> Option<&'static str> {
    let (wanted, fits) = match shape {
        Shape::Raw(_) | Shape::Any => return None,
        Shape::Struct(declared) if declared.is_choice => return None,
        Shape::Bool => ("boolean", value.as_bool().is_some()),
        Shape::Int32 | Shape::Int64 | Shape::Number => {
            ("numeric (int or float)", value.as_f64().is_some())
        }
        Shape::String => ("string", value.as_str().is_some()),
        Shape::List(_) => ("list", value.as_array().is_some()),
        Shape::Struct(_) | Shape::Dict(_) => ("map", value.as_object().is_some()),
        _ => (
            "a scalar",
            !matches!(value, Value::Array(_) | Value::Object(_)),
        ),
    };
    (!fits && !value.is_null()).then_some(wanted)
}
