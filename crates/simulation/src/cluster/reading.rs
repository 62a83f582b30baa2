//! Small questions about objects.

use std::hash::{DefaultHasher, Hash, Hasher};

use pintle_value::selector::LabelSelector;
use pintle_value::time::Time;
use pintle_value::{NULL, Str, Value, json, value};

/// A number that is zero when it is missing.
pub(crate) fn int(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0)
}

pub(crate) fn size<T>(items: impl IntoIterator<Item = T>) -> i64 {
    items.into_iter().count() as i64
}

pub(crate) fn time(value: &Value) -> Option<Time> {
    Time::parse(value.as_str()?).ok()
}

pub(crate) fn now() -> Str {
    Time::now().to_rfc3339()
}

/// Orders objects from the oldest. Times have whole seconds, so many are equal.
pub(crate) fn age_rank(object: &Value) -> (&str, &str) {
    (object.metadata()["creationTimestamp"].text(), object.name())
}

/// The condition of a type in an object's status, or null.
pub(crate) fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    let conditions = object["status"]["conditions"].items();
    conditions
        .iter()
        .find(|it| it["type"] == name)
        .unwrap_or(&NULL)
}

pub(crate) fn holds(object: &Value, name: &str) -> bool {
    condition(object, name)["status"] == "True"
}

pub(crate) fn truth(is_true: bool) -> &'static str {
    if is_true { "True" } else { "False" }
}

pub(crate) fn remove_condition(object: &mut Value, name: &str) {
    object
        .at("status")
        .at("conditions")
        .items_mut()
        .retain(|it| it["type"] != name);
}

/// The reference to an object's controller, or null.
pub(crate) fn controller_of(object: &Value) -> &Value {
    let owners = object.metadata()["ownerReferences"].items();
    owners
        .iter()
        .find(|it| it["controller"].is_true())
        .unwrap_or(&NULL)
}

/// The reference by which `owner` controls something.
pub(crate) fn controlled_by(owner: &Value) -> Value {
    value!({
        "apiVersion": owner.api_version(), "kind": owner.kind(), "name": owner.name(), "uid": owner.uid(),
        "controller": true, "blockOwnerDeletion": true,
    })
}

/// An ObjectReference.
pub(crate) fn reference(object: &Value) -> Value {
    let mut reference = value!({"apiVersion": object.api_version(), "kind": object.kind()});
    for field in ["namespace", "name", "uid", "resourceVersion"] {
        reference.copy_field(field, object.metadata());
    }
    reference
}

/// What an object's `spec.selector` selects. A Service without one has no pods.
pub(crate) fn selector_of(object: &Value) -> Option<LabelSelector> {
    let selector = &object["spec"]["selector"];
    match object.api_version() {
        "v1" if selector.is_zero() => None,
        "v1" => LabelSelector::from_value(&value!({"matchLabels": selector})).ok(),
        _ => LabelSelector::from_value(selector).ok(),
    }
}

pub(crate) fn is_selected(selector: &LabelSelector, object: &Value) -> bool {
    selector.matches_labels(&object.metadata()["labels"])
}

/// A number, or a percentage of `total`.
pub(crate) fn share(amount: &Value, total: i64, rounds_up: bool) -> i64 {
    let percent = amount
        .text()
        .strip_suffix('%')
        .and_then(|it| it.parse::<i64>().ok());
    percent.map_or(int(amount), |percent| {
        percent
            .saturating_mul(total)
            .saturating_add(if rounds_up { 99 } else { 0 })
            / 100
    })
}

/// What tells the objects made from one template apart. It has no vowels, so that it spells nothing.
pub(crate) fn template_hash(template: &Value, collisions: i64) -> String {
    let mut hasher = DefaultHasher::new();
    (json::to_vec(template), collisions).hash(&mut hasher);
    let digits = (hasher.finish() as u32).to_string();
    digits
        .bytes()
        .map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')]))
        .collect()
}
