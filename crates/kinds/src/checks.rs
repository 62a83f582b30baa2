//! The small checks from which every kind's validation is built.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use pintle_api::{Amount, Int, IntOrString, List, Text, Type, View};
use pintle_schema::{Schema, Shape};
use pintle_value::names::{self, Verdict};
use pintle_value::quantity::Quantity;
use pintle_value::{FieldErrors, Path, Value, ip};

/// A rule for a string.
pub type Rule = fn(&str) -> Verdict;

pub(crate) const PORTS: RangeInclusive<i64> = 1..=65535;
pub(crate) const PROTOCOLS: &[&str] = &["SCTP", "TCP", "UDP"];
pub(crate) const CONDITION_STATUSES: &[&str] = &["False", "True", "Unknown"];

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
pub(crate) fn repeats<T, K: Ord>(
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

/// The alternatives of a union, of which only one may be set.
#[derive(Default)]
pub(crate) struct Union {
    is_chosen: bool,
}

impl Union {
    /// The member, if it is the first that is set. A later one is a fault.
    pub(crate) fn member<'a, V: View<'a>>(
        &mut self,
        member: V,
        errors: &mut FieldErrors,
    ) -> Option<V> {
        let member = member.present()?;
        if std::mem::replace(&mut self.is_chosen, true) {
            errors.forbidden(
                member,
                "may not be set together with another of its alternatives",
            );
            return None;
        }
        Some(member)
    }

    /// One member must have been set.
    pub(crate) fn require(self, at: impl Into<Path>, what: &str, errors: &mut FieldErrors) {
        if !self.is_chosen {
            errors.required(at, format_args!("must specify {what}"));
        }
    }
}

/// How many of the conditions hold.
pub(crate) fn count<const N: usize>(conditions: [bool; N]) -> usize {
    conditions.into_iter().filter(|holds| *holds).count()
}

/// Whether two structs mean the same: quantities compare by amount, and an empty list is a missing one.
pub(crate) fn same<'a, V: View<'a> + Type>(left: V, right: V) -> bool {
    same_tree(Some(V::SCHEMA), left.tree(), right.tree())
}

/// The same for trees. Without a schema, quantities compare as text.
pub(crate) fn same_tree(schema: Option<&Schema>, left: &Value, right: &Value) -> bool {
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

/// A path without a `..` step.
pub(crate) fn no_backsteps(path: &str) -> Verdict {
    if path.split('/').any(|step| step == "..") {
        Err("must not contain '..'")
    } else {
        Ok(())
    }
}

/// A relative path without a `..` step.
pub(crate) fn descending_path(path: &str) -> Verdict {
    if path.starts_with('/') {
        Err("must be a relative path")
    } else {
        no_backsteps(path)
    }
}

/// The name of a storage or device driver, which may have capitals.
pub(crate) fn validate_driver_name(name: Text<'_>, errors: &mut FieldErrors) {
    errors.require(name);
    errors.max_length(name, 63);
    errors.check_at(name, &name.to_lowercase(), names::dns_subdomain);
}

/// An address that other machines can reach.
pub(crate) fn routable_ip(text: &str) -> Verdict {
    use std::net::IpAddr::{V4, V6};
    ip::check(text)?;
    match ip::parse(text) {
        Some(address) if address.is_unspecified() => Err("may not be unspecified"),
        Some(address) if address.is_loopback() => {
            Err("may not be in the loopback range (127.0.0.0/8, ::1/128)")
        }
        Some(V4(address))
            if address.is_link_local() || address.octets().starts_with(&[224, 0, 0]) =>
        {
            Err("may not be link-local (169.254.0.0/16, 224.0.0.0/24)")
        }
        Some(V6(address))
            if address.is_unicast_link_local() || address.segments()[0] & 0xff0f == 0xff02 =>
        {
            Err("may not be link-local (fe80::/10, ff02::/16)")
        }
        _ => Ok(()),
    }
}

/// Whether a list of addresses or ranges has no more than one of each family.
pub(crate) fn one_of_each_family<'a>(addresses: impl Iterator<Item = &'a str>) -> bool {
    let family = |text: &&str| {
        ip::parse(text.split('/').next().unwrap_or("")).map(|address| address.is_ipv6())
    };
    let families: Vec<Option<bool>> = addresses.map(|text| family(&text)).collect();
    matches!(
        families[..],
        [] | [_] | [Some(true), Some(false)] | [Some(false), Some(true)]
    )
}

/// Warns of an address that is accepted but that other software may read differently.
pub(crate) fn warn_of_ip(text: Text<'_>, warnings: &mut Vec<String>) {
    if let Some(address) = ip::parse(&text)
        && address.to_string() != *text
    {
        warnings.push(format!(
            "{}: non-standard IP address {text:?}: use \"{address}\"",
            text.field_path()
        ));
    }
}

/// The same for a range.
pub(crate) fn warn_of_cidr(text: Text<'_>, warnings: &mut Vec<String>) {
    let Some(range) = ip::parse_cidr(&text) else {
        return;
    };
    let path = text.field_path();
    if range != range.trunc() {
        warnings.push(format!(
            "{path}: CIDR value {text:?} is ambiguous: it has bits set past the prefix of \"{}\"",
            range.trunc()
        ));
    }
    if range.to_string() != *text {
        warnings.push(format!(
            "{path}: non-standard CIDR value {text:?}: use \"{range}\""
        ));
    }
}
