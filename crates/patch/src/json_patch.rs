//! JSON patch (RFC 6902), with the leniencies that kube-apiserver has: negative positions count
//! from the end, `replace` may name a missing field, and a missing field tests equal to null.

use pintle_value::json::MAX_DEPTH;
use pintle_value::{Status, Value, effort};

/// How many operations one patch may have.
pub const MAX_OPERATIONS: usize = 10_000;

/// How many bytes one patch may copy or move deeper, all told.
const MAX_COPIED_BYTES: usize = 3 << 20;

/// Applies a list of operations. On an error `target` may be partly changed.
pub fn json_patch(target: &mut Value, patch: &Value) -> Result<(), Status> {
    let is_operation = |operation: &Value| matches!(operation, Value::Object(_) | Value::Null);
    if !(patch.is_null()
        || patch
            .as_array()
            .is_some_and(|operations| operations.iter().all(is_operation)))
    {
        return Err(Status::bad_request(
            "a JSON patch must be an array of objects",
        ));
    }
    let operations = patch.items();
    if operations.len() > MAX_OPERATIONS {
        let count = operations.len();
        return Err(Status::too_large(format_args!(
            "a JSON patch may have {MAX_OPERATIONS} operations, and this has {count}"
        )));
    }
    let mut budget = MAX_COPIED_BYTES;
    for (position, operation) in operations.iter().enumerate() {
        // One operation can move a whole list along.
        if position % 8 == 7 && effort::must_stop() {
            return Err(Status::unavailable("the JSON patch was given up"));
        }
        perform(target, operation, &mut budget).map_err(|problem| {
            let (name, path) = (&operation["op"], &operation["path"]);
            let mut status = Status::new(
                422,
                "Invalid",
                format_args!(
                    "the server rejected our request due to an error in our request: JSON patch operation {position} ({name} at {path}) failed: {problem}"
                ),
            );
            status.details_mut();
            status
        })?;
    }
    Ok(())
}

type Outcome<T> = Result<T, &'static str>;

const MISSING: &str = "the path does not exist";
const DIFFERENT: &str = "testing value failed: the value there is different";

/// Whether [`json_patch`] failed at a `test` that found another value.
pub fn is_failed_test(failure: &Status) -> bool {
    failure.message.ends_with(DIFFERENT)
}

fn perform(target: &mut Value, operation: &Value, budget: &mut usize) -> Outcome<()> {
    let path = pointer(operation["path"].as_str().ok_or("it has no path")?)?;
    let from = || pointer(operation["from"].as_str().ok_or("it has no from")?);
    let value = &operation["value"];
    match operation["op"].text() {
        "test" if read(target, &path)? == *value => Ok(()),
        "test" => Err(DIFFERENT),
        "remove" => remove(target, &path).map(drop),
        name @ ("add" | "replace") => {
            check_room(value, path.len(), &mut { usize::MAX })?;
            put(target, &path, value.clone(), name == "add")
        }
        "copy" => {
            let value = read(target, &from()?)?;
            check_room(&value, path.len(), budget)?;
            put(target, &path, value, true)
        }
        "move" => {
            let from = from()?;
            let value = remove(target, &from)?;
            if path.len() > from.len() {
                check_room(&value, path.len(), budget)?;
            }
            put(target, &path, value, true)
        }
        _ => Err("the op is not add, remove, replace, move, copy or test"),
    }
}

fn pointer(text: &str) -> Outcome<Vec<String>> {
    if !text.is_empty() && !text.contains('/') {
        return Err("a path must begin with a slash");
    }
    Ok(text
        .split('/')
        .skip(1)
        .map(|token| token.replace("~1", "/").replace("~0", "~"))
        .collect())
}

/// Charges a value's size to `budget`, and refuses it if it would nest too deeply below `depth` levels.
fn check_room(value: &Value, depth: usize, budget: &mut usize) -> Outcome<()> {
    let mut charge = |bytes: usize| {
        budget
            .checked_sub(bytes)
            .map(|left| *budget = left)
            .ok_or("the patch copies too much")
    };
    match &*value.expanded() {
        Value::Array(_) | Value::Object(_) if depth >= MAX_DEPTH => {
            Err("the result would nest too deeply")
        }
        Value::Array(items) => charge(2).and_then(|()| {
            items
                .iter()
                .try_for_each(|item| check_room(item, depth + 1, budget))
        }),
        Value::Object(map) => {
            charge(2 + map.keys().map(|key| key.len() + 3).sum::<usize>())?;
            map.values()
                .try_for_each(|field| check_room(field, depth + 1, budget))
        }
        scalar => charge(scalar.text().len() + 2),
    }
}

/// A token as a position below `length`.
fn position(token: &str, length: usize) -> Outcome<usize> {
    let number: isize = token
        .parse()
        .map_err(|_| "a position in an array must be a number")?;
    let position = if number < 0 {
        length.checked_add_signed(number)
    } else {
        Some(number.unsigned_abs())
    };
    position
        .filter(|position| *position < length)
        .ok_or("the position is out of range")
}

/// The array or object that holds what `path` names, and the last token.
fn holder<'a, 'p>(
    mut target: &'a mut Value,
    path: &'p [String],
) -> Outcome<(&'a mut Value, &'p str)> {
    let (last, parents) = path
        .split_last()
        .ok_or("the whole document cannot be its subject")?;
    for token in parents {
        target = match target {
            Value::Object(map) => map.get_mut(token).ok_or(MISSING)?,
            other => {
                let items = other.as_array_mut().ok_or(MISSING)?;
                let at = position(token, items.len())?;
                &mut items[at]
            }
        };
        target.expand();
    }
    Ok((target, last))
}

fn read(target: &mut Value, path: &[String]) -> Outcome<Value> {
    if path.is_empty() {
        return Ok(target.clone());
    }
    match holder(target, path)? {
        (Value::Object(map), key) => Ok(map.get(key).cloned().unwrap_or_default()),
        (Value::Array(items), token) => Ok(items[position(token, items.len())?].clone()),
        _ => Err(MISSING),
    }
}

fn remove(target: &mut Value, path: &[String]) -> Outcome<Value> {
    match holder(target, path)? {
        (Value::Object(map), key) => map.remove(key).ok_or(MISSING),
        (other, token) => {
            let items = other.as_array_mut().ok_or(MISSING)?;
            Ok(items.remove(position(token, items.len())?))
        }
    }
}

fn put(target: &mut Value, path: &[String], value: Value, inserts: bool) -> Outcome<()> {
    if path.is_empty() && !inserts {
        *target = value;
        return Ok(());
    }
    match holder(target, path)? {
        (Value::Object(map), key) => map.insert(key, value),
        (other, token) => {
            let items = other.as_array_mut().ok_or(MISSING)?;
            match (inserts, token) {
                (true, "-") => items.push(value),
                (true, _) => items.insert(position(token, items.len() + 1)?, value),
                (false, _) => {
                    let at = position(token, items.len())?;
                    items[at] = value;
                }
            }
        }
    }
    Ok(())
}
