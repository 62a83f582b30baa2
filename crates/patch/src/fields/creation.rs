//! The `FieldsV1` of an object's first manager.
//!
//! It is what comparing the object with an empty one gives, but no set is made on the way.

use pintle_value::{NULL, Value, json};

use super::compare::Undividable;
use super::layout::{Identity, Layout, Place};
use super::set::order;
use super::unmanaged;

/// The fields in which `object` differs from `empty`, without the dotted paths in `reset`. `None` if there are none.
pub(super) fn spell(
    place: Place<'_>,
    empty: &Value,
    object: &Value,
    reset: &[&str],
) -> Result<Option<Value>, Undividable> {
    let mut out = Vec::with_capacity(4096);
    let scope = Scope {
        empty: Some(empty),
        reset,
        unmanaged: unmanaged::AT_TOP,
    };
    let has_any = write(place, object, scope, false, &mut out)?;
    Ok(has_any.then(|| Value::Raw(std::str::from_utf8(&out).unwrap_or("{}").into())))
}

/// What is special about a place near the top of an object.
#[derive(Clone, Copy, Default)]
struct Scope<'a> {
    /// What the empty object has here.
    empty: Option<&'a Value>,
    /// The paths from here that are left out whole.
    reset: &'a [&'a str],
    /// The fields here that are in no set, though what lies below them may be.
    unmanaged: &'a [&'a str],
}

/// Appends the set of a value's paths, and returns whether it has any. Its own is one only if `is_managed`.
fn write(
    place: Place<'_>,
    value: &Value,
    scope: Scope<'_>,
    is_managed: bool,
    out: &mut Vec<u8>,
) -> Result<bool, Undividable> {
    let layout = place.layout();
    let is_divided = |empty: &Value| match (layout, empty, value) {
        (Layout::Fields, Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            !(empty.is_zero() && value.is_zero())
        }
        (Layout::Items(_), ..) => !value.items().is_empty(),
        _ => false,
    };
    let is_member = is_managed && !scope.empty.is_some_and(is_divided);
    let start = out.len();
    out.extend_from_slice(if is_member { br#"{".":{},"# } else { b"{" });
    let head = out.len();
    match (layout, value) {
        (Layout::Fields, Value::Object(_)) => write_fields(place, value, scope, out)?,
        (Layout::Items(identity), Value::Array(items)) => write_items(identity, items, out)?,
        _ => {}
    }
    // Each child is followed by a comma.
    let has_children = out.len() > head;
    out.truncate(if has_children {
        out.len() - 1
    } else {
        start + 1
    });
    out.push(b'}');
    Ok(is_member || has_children)
}

fn write_fields(
    place: Place<'_>,
    object: &Value,
    scope: Scope<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Undividable> {
    for (key, value, place) in place.children(object.fields()) {
        let empty = scope.empty.unwrap_or(&NULL).get(key);
        if empty == Some(value) {
            continue;
        }
        let start = out.len();
        out.extend_from_slice(b"\"f:");
        json::write_unquoted(key, out);
        let is_managed = !scope.unmanaged.contains(&key);
        let has_any = if matches!(value, Value::Array(_) | Value::Object(_)) || empty.is_some() {
            let paths = scope.reset.iter();
            let reset = paths.filter_map(|path| path.strip_prefix(key)?.strip_prefix('.'));
            let inner = Scope {
                empty,
                reset: &Vec::from_iter(reset),
                unmanaged: match key {
                    "metadata" if !is_managed => unmanaged::IN_METADATA,
                    _ => &[],
                },
            };
            out.extend_from_slice(b"\":");
            write(place, value, inner, is_managed, out)?
        } else {
            out.extend_from_slice(b"\":{}");
            is_managed
        };
        if has_any
            && !scope
                .reset
                .iter()
                .any(|path| *path == key && !key.contains('.'))
        {
            out.push(b',');
        } else {
            out.truncate(start);
        }
    }
    Ok(())
}

fn write_items(
    identity: Identity<'_>,
    items: &[Value],
    out: &mut Vec<u8>,
) -> Result<(), Undividable> {
    let steps = items.iter().map(|item| Ok((identity.step(item)?, item)));
    let mut steps = steps.collect::<Result<Vec<_>, Undividable>>()?;
    steps.sort_by(|left, right| order(&left.0, &right.0));
    for same in steps.chunk_by(|left, right| left.0 == right.0) {
        json::write_str(&same[0].0, out);
        out.push(b':');
        // Items that share a key count as one value.
        let item = if same.len() == 1 { same[0].1 } else { &NULL };
        write(identity.items, item, Scope::default(), true, out)?;
        out.push(b',');
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use pintle_api::Type;
    use pintle_api::core_v1::Pod;
    use pintle_schema::{Schema, Shape};
    use pintle_value::{Map, value};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::compare::Difference;
    use super::*;

    fn tree() -> impl Strategy<Value = Value> {
        let leaves = vec![
            Value::Null,
            value!(0),
            value!(80),
            value!(9),
            value!(""),
            value!("<a>"),
        ];
        let keys =
            "name uid labels finalizers metadata ports containerPort containers env spec.name \"é";
        let key = move || prop::sample::select(Vec::from_iter(keys.split(' ')));
        prop::sample::select(leaves).prop_recursive(4, 40, 5, move |inner| {
            let fields = prop::collection::vec((key(), inner.clone()), 0..6);
            prop_oneof![
                1 => prop::collection::vec(inner, 0..3).prop_map(Value::from),
                2 => fields.prop_map(|fields| Map::from_iter(fields).into()),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_is_the_difference_from_an_empty_object(
            parts in prop::array::uniform3(tree()),
            containers in prop::collection::vec((0..4, tree()), 0..4),
            reset in prop::sample::subsequence(vec!["status", "spec.name", "metadata.labels", "spec.containers.env"], 0..3),
            is_typed: bool,
        ) {
            let [metadata, spec, status] = parts;
            let mut object = value!({"kind": "Pod", "metadata": metadata, "spec": spec, "status": status});
            for (number, mut container) in containers {
                container.set("name", format!("c{number}"));
                object.at("spec").at("containers").items_mut().push(container);
            }
            let untyped = Schema::new(Shape::Any);
            let schema = if is_typed { Pod::SCHEMA } else { &untyped };
            let (place, empty) = (Place::of(schema), schema.zero());
            let expected = Difference::between(place, &empty, &object).map(|difference| {
                let mut changed = difference.changed;
                changed.remove_whole(&reset);
                unmanaged::strip(&mut changed);
                (!changed.is_empty()).then(|| changed.to_value().to_string())
            });
            let spelt = spell(place, &empty, &object, &reset);
            prop_assert_eq!(spelt.map(|text| text.map(|text| text.to_string())), expected);
        }
    }
}
