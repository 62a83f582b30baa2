//! Selectors such as `spec.nodeName=a,status.phase!=Failed`.

use std::fmt::{self, Write};

use super::{SelectorError, check_count};
use crate::Str;

/// One comparison of a field with a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldRequirement {
    /// The field's name, such as `spec.nodeName`.
    pub field: Str,
    /// True for `=` and `==`, false for `!=`.
    pub equal: bool,
    /// The value, without escapes.
    pub value: Str,
}

/// Comparisons that must all hold. The default selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldSelector(Vec<FieldRequirement>);

impl FieldSelector {
    /// Reads the syntax of the `fieldSelector` parameter.
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        let mut escaped = false;
        let is_separator = |char| {
            let separates = char == ',' && !escaped;
            escaped = char == '\\' && !escaped;
            separates
        };
        let mut terms: Vec<&str> = text
            .split(is_separator)
            .filter(|term| !term.is_empty())
            .collect();
        check_count(terms.len())?;
        terms.sort_unstable();
        let mut requirements = terms
            .into_iter()
            .map(parse_term)
            .collect::<Result<Vec<_>, _>>()?;
        requirements.retain(|term| !(term.field.is_empty() && term.value.is_empty()));
        Ok(Self(requirements))
    }

    /// Adds the requirement that `field` equals `value`.
    pub fn require(&mut self, field: &str, value: &str) {
        self.0.push(FieldRequirement {
            field: field.into(),
            equal: true,
            value: value.into(),
        });
    }

    /// Whether everything is selected.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The comparisons.
    pub fn requirements(&self) -> &[FieldRequirement] {
        &self.0
    }

    /// The comparisons, for renaming their fields.
    pub fn requirements_mut(&mut self) -> &mut [FieldRequirement] {
        &mut self.0
    }

    /// The value that `field` must equal, if the selector fixes one.
    pub fn exact(&self, field: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|term| term.equal && term.field == field)
            .map(|term| term.value.as_str())
    }

    /// Whether an object is selected. A field that it lacks counts as empty.
    pub fn matches<'a>(&self, field: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0
            .iter()
            .all(|term| (field(&term.field).unwrap_or("") == term.value) == term.equal)
    }
}

fn parse_term(term: &str) -> Result<FieldRequirement, SelectorError> {
    let invalid = |why: &str| SelectorError(format!("invalid selector: {term:?}: {why}"));
    let (left, right) = term
        .split_once('=')
        .ok_or_else(|| invalid("expected =, == or != after the field's name"))?;
    let (field, equal, right) = match left.strip_suffix('!') {
        Some(field) => (field, false, right),
        None => (left, true, right.strip_prefix('=').unwrap_or(right)),
    };
    let mut value = Str::default();
    let mut chars = right.chars();
    while let Some(char) = chars.next() {
        value.push(match char {
            '\\' => chars
                .next()
                .filter(|next| r"\,=".contains(*next))
                .ok_or_else(|| invalid("only \\, ',' and '=' may be escaped"))?,
            '=' => return Err(invalid("'=' in a value must be escaped with a backslash")),
            _ => char,
        });
    }
    Ok(FieldRequirement {
        field: field.into(),
        equal,
        value,
    })
}

impl fmt::Display for FieldSelector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, term) in self.0.iter().enumerate() {
            write!(
                out,
                "{}{}{}",
                if index > 0 { "," } else { "" },
                term.field,
                if term.equal { "=" } else { "!=" }
            )?;
            for char in term.value.chars() {
                if r"\,=".contains(char) {
                    out.write_char('\\')?;
                }
                out.write_char(char)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn syntax() {
        for (text, expected) in [
            ("", Some("")),
            ("b==1,,a!=", Some("a!=,b=1")),
            (r"a=x\,y\=\\,b=1", Some(r"a=x\,y\=\\,b=1")),
            ("a", None),
            ("a in (b)", None),
            ("a=b=c", None),
            (r"a=\n", None),
        ] {
            assert_eq!(
                FieldSelector::parse(text)
                    .ok()
                    .map(|selector| selector.to_string())
                    .as_deref(),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn matching() {
        let selector = FieldSelector::parse("a=1,b!=2,c=").unwrap();
        assert_eq!(
            (selector.exact("a"), selector.exact("b")),
            (Some("1"), None)
        );
        assert!(selector.matches(|field| (field == "a").then_some("1")));
        assert!(!selector.matches(|_| Some("1")));
    }
}
