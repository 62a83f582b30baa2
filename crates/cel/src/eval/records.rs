//! Checks that each part of an `Object{...}` is named after the place where it stands.

use super::{EvalError, List, Map, Val, failure};
use crate::types::JSON_PATCH;

fn record_name<'a>(value: &Val<'a>) -> Option<&'a str> {
    match value {
        Val::Map(Map::Built(map)) => map.record,
        _ => None,
    }
}

/// Checks an expression's result: an object, or the values of a list of patches.
pub(super) fn check(result: &Val<'_>) -> Result<(), EvalError> {
    match (result, record_name(result)) {
        (Val::List(list @ List::Built(_)), _) => list.iter().try_for_each(|item| check(&item?)),
        (Val::Map(patch), Some(JSON_PATCH)) => {
            patch.field("value").map_or(Ok(()), |value| check(&value?))
        }
        (_, Some(name)) => check_at(name, result),
        _ => Ok(()),
    }
}

fn check_at(path: &str, value: &Val<'_>) -> Result<(), EvalError> {
    match (value, record_name(value)) {
        (_, Some(name)) if name != path => Err(failure(format_args!(
            "type mismatch: unexpected type name {name:?}, expected {path:?}, which is where it stands"
        ))),
        (Val::List(list @ List::Built(_)), _) => {
            list.iter().try_for_each(|item| check_at(path, &item?))
        }
        (Val::Map(map @ Map::Built(_)), record) => map.iter().try_for_each(|entry| match entry? {
            (Val::Str(field), inner) if record.is_some() => {
                check_at(&format!("{path}.{}", &*field), &inner)
            }
            (_, inner) => check_at(path, &inner),
        }),
        _ => Ok(()),
    }
}
