//! The small checks from which every kind's validation is built.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use pintle_api::{Amount, Int, IntOrString, List, Text, Type, View};
use pintle_schema::{Schema, Shape};
use pintle_value::names::{self, Verdict};
use pintle_value::quantity::Quantity;
use pintle_value::{FieldErrors, Path, Value};

/// A rule for a string.
pub type Rule = fn(&str) -> Verdict;

/// The numbers of ports.
pub const PORTS: RangeInclusive<i64> = 1..=65535;
/// What the status of a condition may be.
pub const CONDITION_STATUSES: &[&str] = &["False", "True", "Unknown"];

/// Checks that add their fault to the list. Each takes a view, which knows its path.
pub trait Checks {
    /// The list of faults.
    fn errors(&mut self) -> &mut FieldErrors;

    /// The text must obey the rule, even if it is empty.
    fn check(&mut self, text: Text<'_>, rule: Rule) {
        self.check_at(text, &text, rule);
    }

    /// The text must obey the rule, and a fault is reported at another place.
    fn check_at(&mut self, at: impl Into<Path>, text: &str, rule: Rule) {
        if let Err(broken) = rule(text) {
            self.errors().invalid(at, text, broken);
        }
    }

    /// The text must obey the rule if the field is there.
    fn check_optional(&mut self, text: Text<'_>, rule: Rule) {
        if text.is_set() {
            self.check(text, rule);
        }
    }

    /// The text must be empty or obey the rule.
    fn check_filled(&mut self, text: Text<'_>, rule: Rule) {
        if !text.is_empty() {
            self.check(text, rule);
        }
    }

    /// The text must not be empty, and must obey the rule.
    fn check_required(&mut self, text: Text<'_>, rule: Rule) {
        if self.require(text) {
            self.check(text, rule);
        }
    }

    /// Every item must obey the rule.
    fn check_each<'a>(&mut self, list: List<'a, Text<'a>>, rule: Rule) {
        list.iter().for_each(|text| self.check(text, rule));
    }

    /// A string, list, map or number must not be empty or zero. Returns whether it is filled in.
    fn require<'a>(&mut self, field: impl View<'a>) -> bool {
        let is_filled = !field.tree().is_zero();
        if !is_filled {
            self.errors().required(field, "");
        }
        is_filled
    }

    /// An optional struct or scalar must be there.
    fn require_set<'a, V: View<'a>>(&mut self, field: V) -> Option<V> {
        if !field.is_set() {
            self.errors().required(field, "");
        }
        field.present()
    }

    /// The field must not be there.
    fn forbid<'a>(&mut self, field: impl View<'a>, why: &str) {
        if field.is_set() {
            self.errors().forbidden(field, why);
        }
    }

    /// The field is invalid if `is_wrong`.
    fn refuse_if<'a>(&mut self, is_wrong: bool, field: impl View<'a>, why: &str) {
        if is_wrong {
            self.errors().invalid(field, field, why);
        }
    }

    /// The text must be one of the choices.
    fn one_of(&mut self, text: Text<'_>, choices: &[&str]) {
        self.one_of_at(text, &text, choices);
    }

    /// The text must be one of the choices, and a fault is reported at another place.
    fn one_of_at(&mut self, at: impl Into<Path>, text: &str, choices: &[&str]) {
        if !choices.contains(&text) {
            self.errors().not_supported(at, text, choices);
        }
    }

    /// The text must be one of the choices if the field is there.
    fn optional_one_of(&mut self, text: Text<'_>, choices: &[&str]) {
        if text.is_set() {
            self.one_of(text, choices);
        }
    }

    /// The text must not be empty, and must be one of the choices.
    fn required_one_of(&mut self, text: Text<'_>, choices: &[&str]) {
        if self.require(text) {
            self.one_of(text, choices);
        }
    }

    /// The number must be in the range. A missing one counts as zero.
    fn within(&mut self, number: Int<'_>, range: RangeInclusive<i64>) {
        match (range.contains(&number.get()), range.start(), range.end()) {
            (true, ..) => {}
            (_, min, &i64::MAX) => self.errors().invalid(
                number,
                number.get(),
                format_args!("must be greater than or equal to {min}"),
            ),
            (_, min, max) => self.errors().invalid(
                number,
                number.get(),
                format_args!("must be between {min} and {max}, inclusive"),
            ),
        }
    }

    /// The number must be in the range if the field is there.
    fn optional_within(&mut self, number: Int<'_>, range: RangeInclusive<i64>) {
        if number.is_set() {
            self.within(number, range);
        }
    }

    /// No number may be negative.
    fn non_negative<const N: usize>(&mut self, numbers: [Int<'_>; N]) {
        numbers
            .into_iter()
            .for_each(|number| self.within(number, 0..=i64::MAX));
    }

    /// The quantity must not be negative.
    fn non_negative_amount(&mut self, amount: Amount<'_>) {
        self.refuse_if(
            amount.tree().text().starts_with('-'),
            amount,
            "must be greater than or equal to 0",
        );
    }

    /// A port's number or name.
    fn port_number_or_name(&mut self, port: IntOrString<'_>) {
        match port.text() {
            Some(name) => self.check_at(port, name, names::port_name),
            None => self.within(port.cast(), PORTS),
        }
    }

    /// The text may have at most `limit` bytes.
    fn max_length(&mut self, text: Text<'_>, limit: usize) {
        if text.len() > limit {
            self.errors().too_long(text, limit);
        }
    }

    /// The list may have at most `limit` items. Returns whether it does.
    fn max_items<'a, T: View<'a>>(&mut self, list: List<'a, T>, limit: usize) -> bool {
        if list.len() > limit {
            self.errors().too_many(list, list.len(), limit);
        }
        list.len() <= limit
    }

    /// No text may repeat an earlier one.
    fn unique<'a>(&mut self, texts: impl IntoIterator<Item = Text<'a>>) {
        repeats(texts, |text| text.get()).for_each(|text| self.errors().duplicate(text, text));
    }

    /// An update may not change the field.
    fn immutable<'a>(&mut self, new: impl View<'a>, old: impl View<'a>) {
        self.refuse_if(
            !same_tree(None, new.tree(), old.tree()),
            new,
            "field is immutable",
        );
    }

    /// An update may not change the field, which is reported as forbidden instead of invalid.
    fn frozen<'a>(&mut self, new: impl View<'a>, old: impl View<'a>) {
        if !same_tree(None, new.tree(), old.tree()) {
            self.errors().forbidden(new, "field is immutable");
        }
    }
}

impl Checks for FieldErrors {
    fn errors(&mut self) -> &mut FieldErrors {
        self
    }
}

/// The items whose key an earlier item has too.
pub fn repeats<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = T> {
    let mut items = items.into_iter();
    // Most lists have a single item, and then nothing is allocated.
    let first = items.next().map(|item| key(&item));
    let mut seen = BTreeSet::new();
    items.filter(move |item| {
        let key = key(item);
        first.as_ref() == Some(&key) || !seen.insert(key)
    })
}

/// Whether two structs mean the same: quantities compare by amount, and an empty list is a missing one.
pub fn same<'a, V: View<'a> + Type>(left: V, right: V) -> bool {
    same_tree(Some(V::SCHEMA), left.tree(), right.tree())
}

/// The same for trees. Without a schema, quantities compare as text.
pub fn same_tree(schema: Option<&Schema>, left: &Value, right: &Value) -> bool {
    match (left, right) {
        _ if left == right => true,
        (Value::Object(ours), Value::Object(theirs)) => {
            let mut keys = ours
                .keys()
                .chain(theirs.keys().filter(|key| !ours.contains_key(key)));
            keys.all(|key| {
                same_tree(
                    schema.and_then(|schema| schema.child(key)),
                    &left[key],
                    &right[key],
                )
            })
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len()
                && ours
                    .iter()
                    .zip(theirs.iter())
                    .all(|(ours, theirs)| same_tree(schema.and_then(Schema::items), ours, theirs))
        }
        (Value::Array(items), Value::Null) | (Value::Null, Value::Array(items)) => items.is_empty(),
        (Value::String(ours), Value::String(theirs)) => {
            schema.is_some_and(|schema| matches!(schema.shape, Shape::Quantity))
                && Quantity::parse(ours) == Quantity::parse(theirs)
        }
        _ => false,
    }
}
