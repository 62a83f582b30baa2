//! A set of field paths, and its `FieldsV1` spelling.

use std::cmp::Ordering;
use std::fmt::Write;

use super::text::{is_one_plain_key, skip_value, take_string, unquoted};
use pintle_value::{Str, Value, format_str, json};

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
        // Each step costs a search of the text.
        self.children.len() > 4
            || self.children.iter().any(|(step, _)| {
                !step.strip_prefix("f:").is_some_and(is_word) || text.contains(step.as_str())
            })
    }

    /// Changes the set at a dotted path of field names, if it has anything there.
    pub fn edit_at(&mut self, path: &str, edit: impl FnOnce(&mut FieldSet)) {
        let (name, rest) = path.split_once('.').unwrap_or((path, ""));
        if let Ok(at) = self.position(&field_step(name)) {
            let child = &mut self.children[at].1;
            if rest.is_empty() {
                edit(child)
            } else {
                child.edit_at(rest, edit)
            }
            if child.is_empty() {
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

    /// Reads the object that `text`, which is compact JSON, starts with. Every update does this for
    /// each manager, so no tree is made on the way.
    fn take(text: &mut &str, levels: usize) -> Option<FieldSet> {
        let mut set = FieldSet::default();
        *text = text.strip_prefix('{')?;
        while !text.starts_with('}') {
            let quoted = take_string(text)?;
            *text = text.strip_prefix(':')?;
            let key = unquoted(quoted)?;
            let step = match key.split_at_checked(2) {
                Some(("f:" | "i:", _)) => Some(key),
                Some(("k:", keys)) if is_one_plain_key(keys) => Some(key),
                // Another writer may spell the same JSON differently.
                Some((prefix @ ("k:" | "v:"), text)) => Some(format_str!(
                    "{prefix}{}",
                    json::parse(text.as_bytes()).ok()?
                )),
                Some((prefix, _)) if prefix.ends_with(':') => None,
                _ if key == "." => {
                    set.is_member = true;
                    None
                }
                _ => return None,
            };
            match step {
                Some(step) => {
                    let mut child = FieldSet::take(text, levels.checked_sub(1)?)?;
                    child.is_member |= !child.has_children();
                    set.children.push((step, child));
                }
                None => skip_value(text)?,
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
    use super::*;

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
