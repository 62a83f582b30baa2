//! Selectors such as `app=web,tier in (a,b),!canary`.

use std::fmt;
use std::iter::Peekable;

use super::{SelectorError, check_count};
use crate::{Str, Value, names};

/// How a requirement tests its label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    /// `key=value`
    Equals,
    /// `key!=value`, which also holds without the label.
    NotEquals,
    /// `key in (a,b)`
    In,
    /// `key notin (a,b)`, which also holds without the label.
    NotIn,
    /// `key`
    Exists,
    /// `!key`
    DoesNotExist,
    /// `key>1`
    GreaterThan,
    /// `key<1`
    LessThan,
}

/// A test of one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    /// The label's key.
    pub key: Str,
    /// The test.
    pub operator: Operator,
    /// Sorted, without repeats.
    pub values: Vec<Str>,
}

impl Requirement {
    /// Checks the key, the values and their number.
    pub fn new(key: &str, operator: Operator, mut values: Vec<Str>) -> Result<Self, SelectorError> {
        let invalid = |text: &str, rule: &str| {
            SelectorError(format!("invalid label selector: {text:?}: {rule}"))
        };
        names::qualified_name(key).map_err(|rule| invalid(key, rule))?;
        values
            .iter()
            .try_for_each(|value| names::label_value(value).map_err(|rule| invalid(value, rule)))?;
        let (fits, rule) = match operator {
            Operator::Equals | Operator::NotEquals => {
                (values.len() == 1, "needs exactly one value")
            }
            Operator::In | Operator::NotIn => (!values.is_empty(), "needs at least one value"),
            Operator::Exists | Operator::DoesNotExist => {
                (values.is_empty(), "a test of existence takes no values")
            }
            Operator::GreaterThan | Operator::LessThan => (
                matches!(&values[..], [value] if value.parse::<i64>().is_ok()),
                "must be compared with one integer",
            ),
        };
        values.sort_unstable();
        values.dedup();
        if fits {
            Ok(Self {
                key: key.into(),
                operator,
                values,
            })
        } else {
            Err(invalid(key, rule))
        }
    }

    /// Whether the label's value, or its absence, passes.
    pub fn matches(&self, label: Option<&str>) -> bool {
        let listed = || {
            label.is_some_and(|label| {
                self.values
                    .binary_search_by(|value| value.as_str().cmp(label))
                    .is_ok()
            })
        };
        let numbers = || {
            Some((
                label?.parse::<i64>().ok()?,
                self.values.first()?.parse::<i64>().ok()?,
            ))
        };
        match self.operator {
            Operator::Equals | Operator::In => listed(),
            Operator::NotEquals | Operator::NotIn => !listed(),
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
            Operator::GreaterThan => numbers().is_some_and(|(label, bound)| label > bound),
            Operator::LessThan => numbers().is_some_and(|(label, bound)| label < bound),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match self.operator {
            Operator::Equals => write!(out, "{key}={values}"),
            Operator::NotEquals => write!(out, "{key}!={values}"),
            Operator::In => write!(out, "{key} in ({values})"),
            Operator::NotIn => write!(out, "{key} notin ({values})"),
            Operator::Exists => write!(out, "{key}"),
            Operator::DoesNotExist => write!(out, "!{key}"),
            Operator::GreaterThan => write!(out, "{key}>{values}"),
            Operator::LessThan => write!(out, "{key}<{values}"),
        }
    }
}

/// Requirements that must all hold. The default selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelSelector {
    requirements: Vec<Requirement>,
    nothing: bool,
}

impl LabelSelector {
    /// The selector that no object matches.
    pub const NOTHING: Self = Self {
        requirements: Vec::new(),
        nothing: true,
    };

    /// The selector with these requirements.
    pub fn new(mut requirements: Vec<Requirement>) -> Self {
        requirements.sort_by(|a, b| a.key.cmp(&b.key));
        Self {
            requirements,
            nothing: false,
        }
    }

    /// Reads the syntax of the `labelSelector` parameter.
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        let mut tokens = Tokens(text).peekable();
        let mut requirements = Vec::new();
        while tokens.peek().is_some() {
            if !requirements.is_empty() && tokens.next_if_eq(&",").is_none() {
                return Err(unexpected(tokens.next(), "',' or the end"));
            }
            requirements.push(parse_requirement(&mut tokens)?);
            check_count(requirements.len())?;
        }
        Ok(Self::new(requirements))
    }

    /// Reads an object with `matchLabels` and `matchExpressions`. As in the API, an empty object
    /// selects everything and null selects nothing.
    pub fn from_value(selector: &Value) -> Result<Self, SelectorError> {
        if selector.is_null() {
            return Ok(Self::NOTHING);
        }
        let text = |value: &Value| Str::from(value.as_str().unwrap_or(""));
        let mut requirements = Vec::new();
        for (key, value) in selector["matchLabels"].fields().iter() {
            requirements.push(Requirement::new(key, Operator::Equals, vec![text(value)])?);
        }
        for expression in selector["matchExpressions"].items() {
            let operator = match text(&expression["operator"]).as_str() {
                "In" => Operator::In,
                "NotIn" => Operator::NotIn,
                "Exists" => Operator::Exists,
                "DoesNotExist" => Operator::DoesNotExist,
                other => {
                    return Err(SelectorError(format!(
                        "{other:?} is not a valid label selector operator"
                    )));
                }
            };
            let values = expression["values"].items().iter().map(text).collect();
            requirements.push(Requirement::new(
                &text(&expression["key"]),
                operator,
                values,
            )?);
        }
        Ok(Self::new(requirements))
    }

    /// Whether everything is selected.
    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty() && !self.nothing
    }

    /// The requirements, sorted by key.
    pub fn requirements(&self) -> &[Requirement] {
        &self.requirements
    }

    /// Whether the object with these labels is selected.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        !self.nothing
            && self
                .requirements
                .iter()
                .all(|requirement| requirement.matches(label(&requirement.key)))
    }

    /// Whether an object whose `metadata.labels` is `labels` is selected.
    pub fn matches_labels(&self, labels: &Value) -> bool {
        self.matches(|key| labels[key].as_str())
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut requirements = self.requirements.iter().enumerate();
        requirements.try_for_each(|(index, requirement)| {
            write!(out, "{}{requirement}", if index > 0 { "," } else { "" })
        })
    }
}

const SYMBOLS: [char; 7] = ['=', '!', '(', ')', ',', '<', '>'];
const SPACES: [char; 4] = [' ', '\t', '\r', '\n'];

struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let text = self.0.trim_start_matches(SPACES);
        let length = match text.find(|char| SYMBOLS.contains(&char) || SPACES.contains(&char)) {
            Some(0) if text.starts_with("==") || text.starts_with("!=") => 2,
            Some(end) => end.max(1),
            None => text.len(),
        };
        let token;
        (token, self.0) = text.split_at(length);
        (length > 0).then_some(token)
    }
}

fn unexpected(found: Option<&str>, expected: &str) -> SelectorError {
    let found = found.map_or("the end".to_owned(), |token| format!("{token:?}"));
    SelectorError(format!(
        "unable to parse requirement: found {found}, expected {expected}"
    ))
}

fn word<'a>(tokens: &mut Peekable<Tokens<'a>>) -> Option<&'a str> {
    tokens.next_if(|token| !token.starts_with(SYMBOLS))
}

fn parse_requirement(tokens: &mut Peekable<Tokens<'_>>) -> Result<Requirement, SelectorError> {
    let negated = tokens.next_if_eq(&"!").is_some();
    let key = word(tokens).ok_or_else(|| unexpected(tokens.next(), "a label's key"))?;
    if negated {
        return Requirement::new(key, Operator::DoesNotExist, Vec::new());
    }
    let operator = match tokens.next_if(|token| *token != ",") {
        None => return Requirement::new(key, Operator::Exists, Vec::new()),
        Some("=" | "==") => Operator::Equals,
        Some("!=") => Operator::NotEquals,
        Some(">") => Operator::GreaterThan,
        Some("<") => Operator::LessThan,
        Some("in") => Operator::In,
        Some("notin") => Operator::NotIn,
        other => return Err(unexpected(other, "one of =, ==, !=, <, >, in and notin")),
    };
    if !matches!(operator, Operator::In | Operator::NotIn) {
        return Requirement::new(key, operator, vec![word(tokens).unwrap_or("").into()]);
    }
    tokens
        .next_if_eq(&"(")
        .ok_or_else(|| unexpected(tokens.next(), "'('"))?;
    let mut values = Vec::new();
    loop {
        values.push(word(tokens).unwrap_or("").into());
        match tokens.next() {
            Some(",") => {}
            Some(")") => return Requirement::new(key, operator, values),
            other => return Err(unexpected(other, "',' or ')'")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_select_or_are_refused() {
        let labels = crate::yaml::parse(b"{app: web, rank: '3'}").unwrap();
        for (text, expected) in [
            ("", Some(true)),
            (" app == web , !tier ", Some(true)),
            ("tier!=a,tier notin (b)", Some(true)),
            ("app in (db,)", Some(false)),
            ("rank>2,rank<4,app", Some(true)),
            ("app=", Some(false)),
            ("app>1", Some(false)),
            ("rank<high", None),
            ("app in (web", None),
            ("app=web,", None),
            ("app=we*", None),
            ("!app=web", None),
            (",", None),
        ] {
            assert_eq!(
                LabelSelector::parse(text)
                    .ok()
                    .map(|selector| selector.matches_labels(&labels)),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn objects_become_queries() {
        let object =
            b"{matchLabels: {b: c}, matchExpressions: [{key: a, operator: NotIn, values: [z, x]}]}";
        let selector = LabelSelector::from_value(&crate::yaml::parse(object).unwrap()).unwrap();
        assert_eq!(selector.to_string(), "a notin (x,z),b=c");
        assert_eq!(LabelSelector::parse(&selector.to_string()), Ok(selector));
        assert!(
            !LabelSelector::from_value(&Value::Null)
                .unwrap()
                .matches(|_| None)
        );
    }
}
