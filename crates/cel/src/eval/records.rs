//! Checks that an `Object{...}` is one that kube-apiserver can apply, so that a policy tried here works there.

use crate::runtime::{EvalError, List, Map, Val, failure};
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

fn check_element(path: &str, element: &Val<'_>) -> Result<(), EvalError> {
    match (element, record_name(element)) {
        (Val::List(List::Built(_)) | Val::Map(Map::Built(_)), None) => Err(failure(format_args!(
            "{path} has a plain map or list inside another; write {path}{{...}} for an object"
        ))),
        _ => check_at(path, element),
    }
}

fn check_at(path: &str, value: &Val<'_>) -> Result<(), EvalError> {
    match (value, record_name(value)) {
        (Val::Null, _) => Err(failure(format_args!(
            "{path} is null; a JSON patch can remove a field"
        ))),
        (_, Some(name)) if name != path => Err(failure(format_args!(
            "type mismatch: unexpected type name {name:?}, expected {path:?}, which is where it stands"
        ))),
        (Val::List(list @ List::Built(_)), _) => {
            list.iter().try_for_each(|item| check_element(path, &item?))
        }
        (Val::Map(map @ Map::Built(_)), record) => map.iter().try_for_each(|entry| match entry? {
            (Val::Str(field), inner) if record.is_some() => {
                check_at(&format!("{path}.{}", &*field), &inner)
            }
            (_, inner) => check_element(path, &inner),
        }),
        _ => Ok(()),
    }
}
