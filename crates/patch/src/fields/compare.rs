//! The paths at which two objects differ.

use std::cmp::Ordering;

use pintle_value::{Map, Str, Value};

use super::layout::{Identity, Layout, Place};
use super::set::{FieldSet, field_step, order};

/// What a write does.
#[derive(Debug, Default)]
pub(crate) struct Difference {
    /// The paths that it adds, or gives another value.
    pub changed: FieldSet,
    /// The paths that it removes.
    pub removed: FieldSet,
}

/// An object whose lists cannot be divided as its schema says.
pub(crate) type Undividable = &'static str;

impl Difference {
    pub fn between(place: Place<'_>, old: &Value, new: &Value) -> Result<Difference, Undividable> {
        compare(place, Some(old), Some(new))
    }

    fn push(&mut self, step: impl Fn() -> Str, inner: Difference) {
        self.changed.push(&step, inner.changed);
        self.removed.push(&step, inner.removed);
    }
}

fn compare(
    place: Place<'_>,
    old: Option<&Value>,
    new: Option<&Value>,
) -> Result<Difference, Undividable> {
    let mut difference = Difference::default();
    if let (None, Some(new)) = (old, new) {
        difference.changed = all_of(place, new)?;
        return Ok(difference);
    }
    let (old_value, new_value) = (
        old.unwrap_or(&pintle_value::NULL),
        new.unwrap_or(&pintle_value::NULL),
    );
    let is_divided = match place.layout() {
        Layout::Fields if !(old_value.fields().is_empty() && new_value.fields().is_empty()) => {
            compare_fields(
                place,
                old_value.fields(),
                new_value.fields(),
                &mut difference,
            )?;
            // An untyped value can turn from an object into something else, or back.
            [old_value, new_value]
                .iter()
                .all(|value| matches!(value, Value::Object(_) | Value::Null))
        }
        Layout::Items(identity)
            if !(old_value.items().is_empty() && new_value.items().is_empty()) =>
        {
            compare_items(
                identity,
                old_value.items(),
                new_value.items(),
                &mut difference,
            )?;
            true
        }
        _ => false,
    };
    match (old, new) {
        (_, None) => difference.removed.is_member = true,
        _ => difference.changed.is_member = !is_divided && old != new,
    }
    Ok(difference)
}

/// The paths of a value that is new, which is most of an apply that creates.
fn all_of(place: Place<'_>, value: &Value) -> Result<FieldSet, Undividable> {
    let mut paths = FieldSet::default();
    match (value, place.layout()) {
        (Value::Object(map), Layout::Fields) => {
            paths.reserve(map.len());
            for (key, value, place) in place.children(map) {
                let below = match value {
                    Value::Array(_) | Value::Object(_) => all_of(place, value)?,
                    _ => FieldSet::leaf(),
                };
                paths.push(|| field_step(key), below);
            }
        }
        (Value::Array(items), Layout::Items(identity)) => {
            let mut difference = Difference::default();
            compare_items(identity, &[], items, &mut difference)?;
            paths = difference.changed;
        }
        _ => {}
    }
    paths.is_member = true;
    Ok(paths)
}

fn compare_fields(
    place: Place<'_>,
    old: &Map,
    new: &Map,
    difference: &mut Difference,
) -> Result<(), Undividable> {
    let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
    loop {
        let next = match (old.peek(), new.peek()) {
            (Some((left, _)), Some((right, _))) => left.cmp(right),
            (left, right) => right.is_some().cmp(&left.is_some()),
        };
        let (before, after) = (
            old.next_if(|_| next != Ordering::Greater),
            new.next_if(|_| next != Ordering::Less),
        );
        let Some((key, _)) = before.or(after) else {
            return Ok(());
        };
        let (before, after) = (
            before.map(|(_, value)| value),
            after.map(|(_, value)| value),
        );
        if before != after {
            difference.push(
                || field_step(key),
                compare(place.child(key), before, after)?,
            );
        }
    }
}

fn compare_items<'v>(
    identity: Identity<'_>,
    old: &'v [Value],
    new: &'v [Value],
    difference: &mut Difference,
) -> Result<(), Undividable> {
    let sides = old
        .iter()
        .map(|item| (false, item))
        .chain(new.iter().map(|item| (true, item)));
    let mut all = sides
        .map(|(is_new, item)| Ok((identity.step(item)?, is_new, item)))
        .collect::<Result<Vec<_>, Undividable>>()?;
    all.sort_by(|left, right| order(&left.0, &right.0));
    for same in all.chunk_by(|left, right| left.0 == right.0) {
        let (before, after) = same.split_at(same.partition_point(|(_, is_new, _)| !is_new));
        if before
            .iter()
            .map(|entry| entry.2)
            .eq(after.iter().map(|entry| entry.2))
        {
            continue;
        }
        // Items that share a key cannot be told apart, so together they count as one value.
        let single = |side: &[(Str, bool, &'v Value)]| (side.len() == 1).then(|| side[0].2);
        let mut inner = match (single(before), single(after)) {
            (None, None) => Difference::default(),
            (before, after) => compare(identity.items, before, after)?,
        };
        inner.changed.is_member |= after.len() > 1;
        inner.removed.is_member |= before.len() > 1 && after.len() < 2;
        difference.push(|| same[0].0.clone(), inner);
    }
    Ok(())
}
