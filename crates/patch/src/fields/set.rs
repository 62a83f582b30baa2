//! A set of field paths, and its `FieldsV1` spelling.

use std::cmp::Ordering;
use std::fmt::Write;

use pintle_value::{Str, Value, json};

use super::text::{Step, skip_value, take_step};

/// A trie of paths. A step is spelt as in `FieldsV1`: `f:name`, `k:{"name":"a"}`, `v:"a"` or `i:0`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FieldSet {
    /// Whether the path that leads here is itself in the set.
    pub is_member: bool,
    /// Sorted by [`order`], and none is empty.
    children: Vec<(Str, FieldSet)>,
}

pub(crate) static EMPTY: FieldSet = FieldSet {
    is_member: false,
    children: Vec::new(),
};

/// The step to a field.
pub(crate) fn field_step(name: &str) -> Str {
    let mut step = Str::const_new("f:");
    step.push_str(name);
    step
}

/// The order of the text, except that the numbers in a key compare as numbers, as they do upstream.
pub(crate) fn order(left: &str, right: &str) -> Ordering {
    let (left, right) = (left.as_bytes(), right.as_bytes());
    if left.first() == Some(&b'f') {
        return left.cmp(right);
    }
    let common = left
        .iter()
        .zip(right)
        .take_while(|(left, right)| left == right)
        .count();
    let start = left[..common]
        .iter()
        .rposition(|byte| !byte.is_ascii_digit())
        .map_or(0, |at| at + 1);
    let digits = |text: &[u8]| {
        text[start..]
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()
    };
    if left[..start].ends_with(b":") {
        digits(left).cmp(&digits(right)).then(left.cmp(right))
    } else {
        left.cmp(right)
    }
}

impl FieldSet {
    /// The set of the empty path alone.
    pub const fn leaf() -> FieldSet {
        FieldSet {
            is_member: true,
            children: Vec::new(),
        }
    }

    /// The set of one path of field names.
    pub fn of_path<'a>(names: impl DoubleEndedIterator<Item = &'a str>) -> FieldSet {
        names.rev().fold(FieldSet::leaf(), |inner, name| FieldSet {
            is_member: false,
            children: vec![(field_step(name), inner)],
        })
    }

    pub fn is_empty(&self) -> bool {
        !self.is_member && self.children.is_empty()
    }

    pub fn has_children(&self) -> bool {
        !self.children.is_empty()
    }

    pub fn reserve(&mut self, children: usize) {
        self.children.reserve_exact(children);
    }

    /// Adds a child, in any order. Call [`FieldSet::sort`] afterwards unless they came in order.
    #[inline]
    pub fn push(&mut self, step: impl FnOnce() -> Str, child: FieldSet) {
        if !child.is_empty() {
            self.children.push((step(), child));
        }
    }

    pub fn sort(&mut self) {
        self.children
            .sort_by(|left, right| order(&left.0, &right.0));
    }

    fn position(&self, step: &str) -> Result<usize, usize> {
        self.children.binary_search_by(|(own, _)| order(own, step))
    }

    /// The paths below a step.
    pub fn child(&self, step: &str) -> &FieldSet {
        self.position(step)
            .map_or(&EMPTY, |at| &self.children[at].1)
    }

    /// Calls `edit` for each child, and drops those that end up empty.
    pub fn edit_children(&mut self, mut edit: impl FnMut(&str, &mut FieldSet)) {
        self.children.retain_mut(|(step, child)| {
            edit(step, child);
            !child.is_empty()
        });
    }

    pub fn add(&mut self, other: &FieldSet) {
        self.is_member |= other.is_member;
        let mut missing = Vec::new();
        for entry in &other.children {
            match self.position(&entry.0) {
                Ok(at) => self.children[at].1.add(&entry.1),
                // Each of many managers may add one field, which is not worth a sort.
                Err(at) if other.children.len() == 1 => self.children.insert(at, entry.clone()),
                Err(_) => missing.push(entry.clone()),
            }
        }
        if !missing.is_empty() {
            self.children.append(&mut missing);
            self.sort();
        }
    }

    /// Takes away the other's members, but not what lies below them. Returns whether any were here.
    pub fn subtract(&mut self, other: &FieldSet) -> bool {
        let mut changed = self.is_member && other.is_member;
        self.is_member &= !other.is_member;
        for (step, taken) in &other.children {
            if let Ok(at) = self.position(step) {
                changed |= self.children[at].1.subtract(taken);
            }
        }
        if changed {
            self.children.retain(|(_, child)| !child.is_empty());
        }
        changed
    }

    pub fn intersection(&self, other: &FieldSet) -> FieldSet {
        let mut common = FieldSet {
            is_member: self.is_member && other.is_member,
            children: Vec::new(),
        };
        for (step, child) in &other.children {
            if let Ok(at) = self.position(step) {
                common.push(|| step.clone(), self.children[at].1.intersection(child));
            }
        }
        common
    }

    /// Whether it may have a path in common with a `FieldsV1` that spells letters as themselves.
    pub fn may_meet(&self, text: &str) -> bool {
        let is_word = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphabetic());
        // Each step costs a search of the text, so only a few near the top are tried.
        let any_step = |set: &FieldSet, holds: &dyn Fn(&FieldSet) -> bool| {
            set.children.len() > 4
                || set.children.iter().any(|(step, child)| {
                    let is_plain = step.strip_prefix("f:").is_some_and(is_word);
                    (!is_plain || text.contains(step.as_str())) && holds(child)
                })
        };
        any_step(self, &|child| child.is_member || any_step(child, &|_| true))
    }

    /// How many paths it has.
    pub fn len(&self) -> usize {
        let below = self.children.iter().map(|(_, child)| child.len());
        usize::from(self.is_member) + below.sum::<usize>()
    }

    /// How many of its paths a compact `FieldsV1` has. `None` if that takes [reading](FieldSet::read) it.
    pub fn count_in(&self, mut text: &str) -> Option<usize> {
        self.count_below(&mut text).map(|(count, _)| count)
    }

    /// The count below the object that `text` starts with, and whether that object's own path is a member.
    fn count_below(&self, text: &mut &str) -> Option<(usize, bool)> {
        *text = text.strip_prefix('{')?;
        let (mut count, mut is_marked, mut last) = (0, false, None::<Str>);
        while !text.starts_with('}') {
            match take_step(text)? {
                Step::Itself => is_marked = true,
                Step::Unknown => {}
                // A repeated step would stand in for the earlier one.
                Step::To(step) if last.as_ref().is_some_and(|last| order(last, &step).is_ge()) => {
                    return None;
                }
                Step::To(step) => {
                    let child = self.child(&step);
                    if child.is_empty() {
                        skip_value(text)?;
                    } else {
                        let (below, is_member) = child.count_below(text)?;
                        count += below + usize::from(is_member && child.is_member);
                    }
                    last = Some(step);
                }
            }
            *text = text.strip_prefix(',').unwrap_or(text);
        }
        *text = &text[1..];
        Some((count, is_marked || last.is_none()))
    }

    /// Removes these dotted paths of field names, and all that lies below them.
    pub fn remove_whole(&mut self, paths: &[&str]) {
        paths.iter().for_each(|path| self.remove_at(path));
    }

    fn remove_at(&mut self, path: &str) {
        let (name, rest) = path.split_once('.').unwrap_or((path, ""));
        if let Ok(at) = self.position(&field_step(name)) {
            let child = &mut self.children[at].1;
            if !rest.is_empty() {
                child.remove_at(rest);
            }
            if rest.is_empty() || child.is_empty() {
                self.children.remove(at);
            }
        }
    }

    /// Reads `FieldsV1`; `None` if it is malformed.
    pub fn read(fields: &Value) -> Option<FieldSet> {
        let whole = |mut text: &str| FieldSet::take(&mut text, 2 * json::MAX_DEPTH);
        match fields {
            Value::Raw(text) if let Some(set) = whole(text) => Some(set),
            // What another server stored need not be compact.
            _ => whole(&fields.expanded().to_string()),
        }
    }

    /// Reads the object that `text`, which is compact JSON, starts with. No tree is made on the way.
    fn take(text: &mut &str, levels: usize) -> Option<FieldSet> {
        let mut set = FieldSet::default();
        *text = text.strip_prefix('{')?;
        while !text.starts_with('}') {
            match take_step(text)? {
                Step::To(step) => {
                    let mut child = FieldSet::take(text, levels.checked_sub(1)?)?;
                    child.is_member |= !child.has_children();
                    set.children.push((step, child));
                }
                Step::Itself => set.is_member = true,
                Step::Unknown => {}
            }
            *text = text.strip_prefix(',').unwrap_or(text);
        }
        *text = &text[1..];
        let is_before = |left: &(Str, _), right: &(Str, _)| order(&left.0, &right.0).is_lt();
        if !set.children.is_sorted_by(is_before) {
            // Of a step's repeats the last stands.
            set.children.reverse();
            set.sort();
            set.children.dedup_by(|later, earlier| later.0 == earlier.0);
        }
        Some(set)
    }

    /// Spells it as `FieldsV1`.
    pub fn to_value(&self) -> Value {
        let mut out = Vec::with_capacity(4096);
        self.write(&mut out);
        Value::Raw(std::str::from_utf8(&out).unwrap_or("{}").into())
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        if self.is_member && self.has_children() {
            out.extend_from_slice(br#"".":{},"#);
        }
        for (position, (step, child)) in self.children.iter().enumerate() {
            if position > 0 {
                out.push(b',');
            }
            json::write_str(step, out);
            if child.has_children() {
                out.push(b':');
                child.write(out);
            } else {
                out.extend_from_slice(b":{}");
            }
        }
        out.push(b'}');
    }

    /// The members as people read them: `.spec.containers[name="a"].image`.
    pub fn paths(&self) -> Vec<String> {
        let below = self
            .children
            .iter()
            .flat_map(|(step, child)| child.paths().into_iter().map(|rest| spell(step) + &rest));
        self.is_member
            .then(String::new)
            .into_iter()
            .chain(below)
            .collect()
    }
}

/// A step as people read it.
pub(crate) fn spell(step: &str) -> String {
    let parsed = |text: &str| json::parse(text.as_bytes()).unwrap_or_default();
    let show = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), |text| format!("{text:?}"))
    };
    match step.split_at_checked(2).unwrap_or_default() {
        ("f:", name) => format!(".{name}"),
        ("v:", value) => format!("[={}]", show(&parsed(value))),
        ("k:", keys) => {
            let mut text = String::new();
            for (name, value) in parsed(keys).fields().iter() {
                let _ = write!(text, ",{name}={}", show(value));
            }
            format!("[{}]", text.trim_start_matches(','))
        }
        (_, position) => format!("[{position}]"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn any_set() -> impl Strategy<Value = FieldSet> {
        let steps = vec![
            "f:a",
            "f:b",
            "f:\"é",
            r#"k:{"name":"a"}"#,
            r#"k:{"port":9}"#,
            r#"k:{"port":80}"#,
        ];
        Just(FieldSet::leaf()).prop_recursive(3, 30, 4, move |inner| {
            let children =
                prop::collection::btree_map(prop::sample::select(steps.clone()), inner, 0..5);
            (any::<bool>(), children).prop_map(|(is_member, children)| {
                let mut set = FieldSet {
                    is_member,
                    children: Vec::new(),
                };
                children
                    .into_iter()
                    .for_each(|(step, child)| set.push(|| step.into(), child));
                set.sort();
                set
            })
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn counting_in_the_text_agrees_with_the_sets(mut one in any_set(), other in any_set()) {
            one.is_member = false;
            let text = other.to_value().to_string();
            let common = one.intersection(&other);
            prop_assert_eq!(one.count_in(&text), Some(common.len()));
            prop_assert!(common.is_empty() || one.may_meet(&text));
        }
    }

    #[test]
    fn a_text_with_a_repeated_step_is_not_counted_in() {
        let set = FieldSet::of_path(["a", "b"].into_iter());
        assert_eq!(set.count_in(r#"{"f:a":{"f:b":{}},"f:a":{}}"#), None);
    }

    #[test]
    fn any_spelling_is_read_and_written_in_the_usual_one() {
        for (text, expected) in [
            (
                r#"{"f:b":{},"f:a":{".":{},"i:1":{}}}"#,
                Some(r#"{"f:a":{".":{},"i:1":{}},"f:b":{}}"#),
            ),
            (r#"{"f:a":{"f:b":{}},"f:a":{}}"#, Some(r#"{"f:a":{}}"#)),
            (r#"{"f:\u00e9\\\"":{}}"#, Some(r#"{"f:é\\\"":{}}"#)),
            (
                r#"{"k:{\"b\":1, \"a\":\"x\"}":{}}"#,
                Some(r#"{"k:{\"a\":\"x\",\"b\":1}":{}}"#),
            ),
            (
                r#"{"k:{\"b\":\"y\",\"a\":\"x\"}":{}}"#,
                Some(r#"{"k:{\"a\":\"x\",\"b\":\"y\"}":{}}"#),
            ),
            (
                r#"{"z:new":[{"}":"é"},1],"v:\"a\"":{}}"#,
                Some(r#"{"v:\"a\"":{}}"#),
            ),
            (r#"{"f:a": { }}"#, Some(r#"{"f:a":{}}"#)),
            (r#"{"f:a":null}"#, None),
            (r#"{"k:{":{}}"#, None),
            (r#"{"a":{}}"#, None),
            ("[]", None),
        ] {
            let tree = json::parse(text.as_bytes()).unwrap();
            for fields in [Value::Raw(text.into()), tree] {
                let written = FieldSet::read(&fields).map(|set| set.to_value().to_string());
                assert_eq!(written.as_deref(), expected, "{text}");
            }
        }
    }
}
