//! Strategic merge patch: a merge patch that also merges the lists that a schema marks, under directives.

use std::collections::{HashMap, HashSet};

use pintle_schema::{Field, Schema};
use pintle_value::{Map, Status, Str, Value, format_str};

use crate::merge_patch::{Edits, without_nulls};

const DIRECTIVE: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const ORDER_PREFIX: &str = "$setElementOrder/";
const DELETE_PREFIX: &str = "$deleteFromPrimitiveList/";

/// Merges `patch` into `target`, an object of a built-in type. On an error `target` may be partly changed.
pub fn strategic_merge_patch(
    schema: &Schema,
    target: &mut Value,
    patch: &Value,
) -> Result<(), Status> {
    match patch {
        Value::Object(_) | Value::Null => {
            merge_map(Some(schema), target.fields_mut(), patch.fields())
        }
        _ => Err(Status::bad_request(
            "a strategic merge patch must be an object",
        )),
    }
}

/// A patch that makes no sense. kube-apiserver answers these with a 500 that has no reason.
fn senseless(problem: impl std::fmt::Display) -> Status {
    Status::new(
        500,
        "",
        format_args!("the strategic merge patch cannot be applied: {problem}"),
    )
}

fn merge_map(schema: Option<&Schema>, target: &mut Map, patch: &Map) -> Result<(), Status> {
    if let Some(directive) = patch.get(DIRECTIVE) {
        *target = match directive.text() {
            "replace" => patch.iter().filter(|(key, _)| *key != DIRECTIVE).collect(),
            "delete" => Map::new(),
            _ => {
                return Err(senseless(format_args!(
                    "unknown {DIRECTIVE} directive {directive}"
                )));
            }
        };
        return Ok(());
    }
    if let Some(keys) = patch.get(RETAIN_KEYS) {
        retain_keys(target, patch, keys)?;
    }
    let list_named = |name: &str| {
        ListField(
            schema
                .and_then(Schema::as_struct)
                .and_then(|declared| declared.field(name)),
        )
    };
    let mut ordered = HashSet::new();
    for (name, order) in patch
        .iter()
        .filter_map(|(key, order)| Some((key.strip_prefix(ORDER_PREFIX)?, order)))
    {
        list_named(name).merge_in_order(target, name, patch.get(name), order)?;
        ordered.insert(name);
    }
    let mut edits = Edits::default();
    for (key, change) in patch.iter().filter(|(key, _)| {
        *key != RETAIN_KEYS && !key.starts_with(ORDER_PREFIX) && !ordered.contains(key)
    }) {
        if let Some(name) = key.strip_prefix(DELETE_PREFIX) {
            delete_scalars(target, name, change);
            continue;
        }
        if key.starts_with(DELETE_PREFIX.trim_end_matches('/'))
            || key.starts_with(ORDER_PREFIX.trim_end_matches('/'))
        {
            return Err(Status::bad_request(format_args!(
                "the directive {key:?} needs a slash and the name of a list"
            )));
        }
        let field = list_named(key);
        let mut old = target.get_mut(key);
        old.iter_mut().for_each(|old| old.expand());
        match (old, change) {
            (_, Value::Null) => edits.remove(key),
            (Some(old @ Value::Object(_)), Value::Object(_)) if field.has_strategy("replace") => {
                *old = change.clone()
            }
            (Some(Value::Object(old)), Value::Object(changes)) => {
                merge_map(schema.and_then(|schema| schema.child(key)), old, changes)?
            }
            (Some(old @ Value::Array(_)), Value::Array(changes)) => {
                *old = field.merge(old.items(), changes)?.into()
            }
            _ => match without_directives(&without_nulls(change)) {
                Some(value) => edits.add(key, value),
                None => edits.remove(key),
            },
        }
    }
    edits.apply(target);
    Ok(())
}

fn retain_keys(target: &mut Map, patch: &Map, keys: &Value) -> Result<(), Status> {
    let keys = keys
        .as_array()
        .ok_or_else(|| Status::bad_request(format_args!("{RETAIN_KEYS} must be a list")))?;
    let kept: HashSet<&str> = keys.iter().map(Value::text).collect();
    let is_directive = |key: &str| {
        key == RETAIN_KEYS || key.starts_with(ORDER_PREFIX) || key.starts_with(DELETE_PREFIX)
    };
    if let Some((key, _)) = patch
        .iter()
        .find(|(key, value)| !value.is_null() && !is_directive(key) && !kept.contains(key))
    {
        return Err(Status::bad_request(format_args!(
            "the patch sets {key:?}, which its {RETAIN_KEYS} does not list"
        )));
    }
    target.retain(|key, _| kept.contains(key));
    Ok(())
}

fn delete_scalars(target: &mut Map, name: &str, unwanted: &Value) {
    let unwanted: HashSet<String> = unwanted.items().iter().map(Value::to_string).collect();
    if let Some(items) = target.get_mut(name).and_then(Value::as_array_mut) {
        items.retain(|item| !unwanted.contains(&item.to_string()));
    }
}

/// What a patch adds where the object has nothing: objects that hold a directive are left out.
fn without_directives(value: &Value) -> Option<Value> {
    Some(match value {
        Value::Object(map) if map.contains_key(DIRECTIVE) => return None,
        Value::Object(map) => map
            .iter()
            .filter_map(|(key, field)| Some((key, without_directives(field)?)))
            .collect::<Map>()
            .into(),
        Value::Array(items) => items.iter().filter_map(without_directives).collect(),
        scalar => scalar.clone(),
    })
}

/// The declaration of a field that may be a list, if the schema has one.
#[derive(Clone, Copy)]
struct ListField<'a>(Option<&'a Field>);

impl ListField<'_> {
    fn has_strategy(self, strategy: &str) -> bool {
        self.0
            .is_some_and(|field| field.patch_strategy.split(',').any(|own| own == strategy))
    }

    /// What tells an item from the others: its merge key, or its own value.
    fn identity(self, item: &Value) -> Result<Str, Status> {
        let key = self.0.map_or("", |field| field.merge_key);
        let identity = match item {
            Value::Object(map) => map.get(key).ok_or_else(|| {
                senseless(format_args!(
                    "{item} does not contain the merge key {key:?}"
                ))
            })?,
            Value::Array(_) => {
                return Err(Status::new(
                    422,
                    "Invalid",
                    "a strategic merge patch cannot merge lists of lists",
                ));
            }
            _ if !key.is_empty() => {
                return Err(senseless(format_args!(
                    "{item} is not an object with the merge key {key:?}"
                )));
            }
            scalar => scalar,
        };
        Ok(identity
            .as_str()
            .map_or_else(|| format_str!("\0{identity}"), Str::from))
    }

    /// The first position of each identity.
    fn positions<'v>(
        self,
        items: impl IntoIterator<Item = &'v Value>,
    ) -> Result<HashMap<Str, usize>, Status> {
        let mut positions = HashMap::new();
        for (position, item) in items.into_iter().enumerate() {
            positions.entry(self.identity(item)?).or_insert(position);
        }
        Ok(positions)
    }

    fn merge(self, old: &[Value], patch: &[Value]) -> Result<Vec<Value>, Status> {
        if !self.has_strategy("merge") {
            return Ok(patch.to_vec());
        }
        let (directives, changes): (Vec<&Value>, Vec<&Value>) =
            patch.iter().partition(|item| item.get(DIRECTIVE).is_some());
        let mut deleted = HashSet::new();
        for directive in directives {
            match directive[DIRECTIVE].text() {
                "delete" => drop(deleted.insert(self.identity(directive)?)),
                "replace" => return Ok(changes.into_iter().cloned().collect()),
                _ => {
                    return Err(senseless(format_args!(
                        "unknown {DIRECTIVE} directive {} in a list",
                        directive[DIRECTIVE]
                    )));
                }
            }
        }
        // An old item may lack its merge key, where that is `omitempty`. Then nothing matches it.
        let mut merged: Vec<Value> = old
            .iter()
            .filter(|item| !self.identity(item).is_ok_and(|id| deleted.contains(&id)))
            .cloned()
            .collect();
        let kept = merged.clone();
        let mut positions = self.known_positions(&merged);
        for change in &changes {
            let at = *positions
                .entry(self.identity(change)?)
                .or_insert(merged.len());
            match (merged.get_mut(at), change) {
                (Some(Value::Object(item)), Value::Object(change)) => {
                    merge_map(self.0.and_then(|field| field.schema.items()), item, change)?
                }
                (Some(_), _) => {}
                (None, _) => merged.push((*change).clone()),
            }
        }
        Ok(self.arrange(merged, &self.positions(changes)?, &kept))
    }

    fn known_positions(self, items: &[Value]) -> HashMap<Str, usize> {
        items
            .iter()
            .enumerate()
            .rev()
            .filter_map(|(position, item)| Some((self.identity(item).ok()?, position)))
            .collect()
    }

    fn merge_in_order(
        self,
        target: &mut Map,
        name: &str,
        patch: Option<&Value>,
        order: &Value,
    ) -> Result<(), Status> {
        let malformed = || {
            Status::bad_request(format_args!(
                "{ORDER_PREFIX}{name} and {name} must both be lists"
            ))
        };
        let listed = order.as_array().ok_or_else(malformed)?;
        let order = self.positions(listed)?;
        let patch = patch
            .map(|patch| patch.as_array().ok_or_else(malformed))
            .transpose()?;
        // Each item needs an entry of its own, even where keys repeat.
        let mut entries = listed.iter().map(|entry| self.identity(entry).ok());
        for item in patch
            .unwrap_or(&[])
            .iter()
            .filter(|item| item[DIRECTIVE] != "delete" && !order.is_empty())
        {
            let identity = Some(self.identity(item)?);
            if !entries.any(|entry| entry == identity) {
                return Err(senseless(format_args!(
                    "{name} is not in the order of {ORDER_PREFIX}{name}"
                )));
            }
        }
        let old = target.get(name).cloned().unwrap_or_default();
        let merged = match (old.as_array(), patch) {
            (Some(old), Some(patch)) => self.merge(old, patch)?,
            (Some(old), None) => old.to_vec(),
            (None, Some(patch)) => patch.iter().filter_map(without_directives).collect(),
            (None, None) => return Ok(()),
        };
        target.insert(name, self.arrange(merged, &order, old.items()));
        Ok(())
    }

    /// Puts the items that the patch names in its order. Each of the others stays ahead of the
    /// first named item that it was ahead of in the old list.
    fn arrange(self, merged: Vec<Value>, order: &HashMap<Str, usize>, old: &[Value]) -> Vec<Value> {
        let old_positions = self.known_positions(old);
        let (mut named, mut others) = (Vec::new(), Vec::new());
        for item in merged {
            let identity = self.identity(&item).unwrap_or_default();
            let was_at = old_positions.get(&identity).copied();
            match order.get(&identity) {
                Some(position) => named.push((*position, was_at, item)),
                None => others.push((was_at, item)),
            }
        }
        named.sort_by_key(|(position, ..)| *position);
        let (mut others, mut arranged) = (others.into_iter().peekable(), Vec::new());
        for (_, was_at, item) in named {
            while let Some((_, other)) =
                others.next_if(|(other_was_at, _)| other_was_at.is_some() && *other_was_at < was_at)
            {
                arranged.push(other);
            }
            arranged.push(item);
        }
        arranged.extend(others.map(|(_, other)| other));
        arranged
    }
}
