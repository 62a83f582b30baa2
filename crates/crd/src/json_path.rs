//! Kubernetes' dialect of JSONPath, as printer columns use it.

use std::cmp::Ordering;

use pintle_value::{Value, json};

/// Repeated `..` and unions multiply matches, so each step keeps only so many.
const MAX_MATCHES: usize = 10_000;

pub(crate) struct JsonPath(Vec<Step>);

enum Step {
    Field(String),
    Children,
    /// The value and every container below it.
    Descendants,
    /// The items that any of these pick, such as `[0,2:4]`.
    Items(Vec<Pick>),
    Filter(JsonPath, Option<(&'static [Ordering], Operand)>),
}

enum Pick {
    One(i64),
    Slice {
        start: Option<i64>,
        end: Option<i64>,
        step: usize,
    },
}

enum Operand {
    Constant(Value),
    Path(JsonPath),
}

/// Each comparison, with the orders that satisfy it. Longer symbols come first.
const COMPARISONS: [(&str, &[Ordering]); 6] = [
    ("==", &[Ordering::Equal]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("<", &[Ordering::Less]),
    (">", &[Ordering::Greater]),
];

impl JsonPath {
    /// A filter ends at the first `)]`, so filters cannot nest and parsing does not recurse deeply.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut steps, mut rest) = (Vec::new(), text.trim().trim_start_matches(['$', '@']));
        while !rest.is_empty() {
            rest = if let Some(after) = rest.strip_prefix("..") {
                steps.push(Step::Descendants);
                read_field(after, &mut steps)
            } else if let Some(after) = rest.strip_prefix('.') {
                read_field(after, &mut steps)
            } else if let Some(after) = rest.strip_prefix("[?(") {
                let (condition, after) = after.split_once(")]")?;
                steps.push(read_filter(condition)?);
                after
            } else {
                let (inside, after) = rest.strip_prefix('[')?.split_once(']')?;
                read_brackets(inside, &mut steps)?;
                after
            }
            .trim_start();
        }
        Some(Self(steps))
    }

    /// The first match.
    pub fn first<'v>(&self, root: &'v Value) -> Option<&'v Value> {
        let mut matches = vec![root];
        for step in &self.0 {
            let mut next = Vec::new();
            for value in matches {
                step.apply(value, &mut next);
            }
            next.truncate(MAX_MATCHES);
            matches = next;
        }
        matches.first().copied()
    }
}

/// Reads a name up to the next punctuation that no backslash escapes, and returns what follows it.
fn read_field<'t>(text: &'t str, steps: &mut Vec<Step>) -> &'t str {
    let (mut name, mut rest) = (String::new(), text.chars());
    while let Some(next) = rest
        .clone()
        .next()
        .filter(|c| !c.is_whitespace() && !".,[]$@{}".contains(*c))
    {
        rest.next();
        name.extend(if next == '\\' {
            rest.next()
        } else {
            Some(next)
        });
    }
    match name.as_str() {
        "" => {}
        "*" => steps.push(Step::Children),
        _ => steps.push(Step::Field(name)),
    }
    rest.as_str()
}

fn read_brackets(inside: &str, steps: &mut Vec<Step>) -> Option<()> {
    if let Some(mut name) = inside
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''))
    {
        // Even in quotes a dot separates fields unless it is escaped.
        while let Some(more) = read_field(name, steps).strip_prefix('.') {
            name = more;
        }
        return Some(());
    }
    let pick = |text: &str| {
        let numbers = text.split(':').map(|number| {
            if number.is_empty() {
                Some(None)
            } else {
                number.parse().ok().map(Some)
            }
        });
        match numbers.collect::<Option<Vec<Option<i64>>>>()?[..] {
            [Some(index)] => Some(Pick::One(index)),
            [start, end] | [start, end, None] => Some(Pick::Slice {
                start,
                end,
                step: 1,
            }),
            [start, end, Some(step @ 1..)] => Some(Pick::Slice {
                start,
                end,
                step: step as usize,
            }),
            _ => None,
        }
    };
    let picks = inside
        .split(',')
        .map(str::trim)
        .map(|text| pick(if text == "*" { ":" } else { text }));
    steps.push(Step::Items(picks.collect::<Option<_>>()?));
    Some(())
}

fn read_filter(condition: &str) -> Option<Step> {
    let Some(at) = condition.find(['=', '!', '<', '>']) else {
        return Some(Step::Filter(JsonPath::parse(condition)?, None));
    };
    let (left, rest) = condition.split_at(at);
    let (orders, right) = COMPARISONS
        .iter()
        .find_map(|(symbol, orders)| Some((*orders, rest.strip_prefix(symbol)?.trim())))?;
    let operand = match right
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''))
    {
        Some(text) => Operand::Constant(text.into()),
        None if right.starts_with(['@', '.']) => Operand::Path(JsonPath::parse(right)?),
        None => Operand::Constant(json::parse(right.as_bytes()).ok()?),
    };
    Some(Step::Filter(
        JsonPath::parse(left)?,
        Some((orders, operand)),
    ))
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.items().iter().chain(value.fields().values())
}

impl Step {
    fn apply<'v>(&self, value: &'v Value, found: &mut Vec<&'v Value>) {
        match self {
            _ if found.len() >= MAX_MATCHES => {}
            Self::Field(name) => found.extend(value.get(name)),
            Self::Children => found.extend(children(value)),
            Self::Descendants => {
                found.extend(children(value).next().map(|_| value));
                children(value).for_each(|child| self.apply(child, found));
            }
            Self::Items(picks) => found.extend(
                picks
                    .iter()
                    .flat_map(|pick| pick.of(value.items()))
                    .take(MAX_MATCHES),
            ),
            Self::Filter(left, comparison) => found.extend(value.items().iter().filter(|item| {
                let Some(left) = left.first(item) else {
                    return false;
                };
                comparison.as_ref().is_none_or(|(orders, operand)| {
                    let right = match operand {
                        Operand::Constant(constant) => Some(constant),
                        Operand::Path(path) => path.first(item),
                    };
                    right
                        .and_then(|right| compare(left, right))
                        .is_some_and(|order| orders.contains(&order))
                })
            })),
        }
    }
}

impl Pick {
    fn of<'v>(&self, items: &'v [Value]) -> impl Iterator<Item = &'v Value> + use<'v> {
        let position = |index: i64| {
            usize::try_from(if index < 0 {
                index + items.len() as i64
            } else {
                index
            })
            .ok()
        };
        let (range, step) = match *self {
            Self::One(index) => (position(index).map(|at| at..at + 1), 1),
            Self::Slice { start, end, step } => (
                position(start.unwrap_or(0))
                    .zip(end.map_or(Some(items.len()), position))
                    .map(|(start, end)| start..end),
                step,
            ),
        };
        range
            .and_then(|range| items.get(range))
            .unwrap_or_default()
            .iter()
            .step_by(step)
    }
}

fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}
