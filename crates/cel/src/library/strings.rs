//! Searching and rewriting strings. Positions count characters, not bytes.

use pintle_value::go_regex::Regex;

use super::{Function, function};
use crate::price::{Price, reading};
use crate::runtime::Val::{self, Bool, Int, List, Pattern, Str};
use crate::runtime::{self, EvalError, Meter, Outcome, failure};

const PARTS: &str = "string.(string) list<string>; string.(string, int) list<string>";
const REPLACE: &str = "string.(string, string) string; string.(string, string, int) string";
const SEARCH: &str = "string.(string) int; string.(string, int) int";

pub(super) static FUNCTIONS: &[Function] = &[
    function(
        "jsonpatch.escapeKey",
        "(string) string",
        on!(_ => [Val::Str(key)] => Val::text(key.replace('~', "~0").replace('/', "~1"))),
    ),
    function(
        "contains",
        "string.(string) bool",
        on!(_ =>
            [Str(text), Str(part)] => Bool(text.contains(&**part)),
        ),
    )
    .costs(Price::Substring),
    function(
        "startsWith",
        "string.(string) bool",
        on!(_ =>
            [Str(text), Str(part)] => Bool(text.starts_with(&**part)),
        ),
    )
    .costs(Price::Reads(1)),
    function(
        "endsWith",
        "string.(string) bool",
        on!(_ =>
            [Str(text), Str(part)] => Bool(text.ends_with(&**part)),
        ),
    )
    .costs(Price::Reads(1)),
    function("matches", "string.(string) bool", matches).costs(Price::Pattern),
    function("matches", "(string, string) bool", matches).costs(Price::UnestimatedPattern),
    function(
        "find",
        "string.(string) string",
        on!(context =>
            [Str(text), pattern] => find(text, pattern, context)?,
        ),
    )
    .costs(Price::Pattern),
    function(
        "findAll",
        PARTS,
        on!(context =>
            [Str(text), pattern] => find_all(text, pattern, -1, context)?,
            [Str(text), pattern, Int(most)] => find_all(text, pattern, *most, context)?,
        ),
    )
    .costs(Price::Pattern),
    function(
        "charAt",
        "string.(int) string",
        on!(context =>
            [Str(text), Int(at)] => {
                context.work(reading(text.len() as u64))?;
                Val::text(split_at(text, *at)?.1.chars().take(1).collect::<String>())
            },
        ),
    ),
    function(
        "indexOf",
        SEARCH,
        on!(_ =>
            [Str(text), Str(part)] => position(text, text.find(&**part)),
            [Str(text), Str(part), Int(from)] if is_trivial(text, part, *from) => {
                Int(if part.is_empty() { *from } else { -1 })
            },
            [Str(text), Str(part), Int(from)] => {
                let (before, after) = split_at(text, *from)?;
                position(text, after.find(&**part).map(|at| before.len() + at))
            },
        ),
    )
    .costs(Price::Reads(0)),
    function(
        "lastIndexOf",
        SEARCH,
        on!(_ =>
            [Str(text), Str(part)] => position(text, text.rfind(&**part)),
            [Str(text), Str(part), Int(until)] if is_trivial(text, part, *until) => {
                Int(if part.is_empty() { *until } else { -1 })
            },
            [Str(text), Str(part), Int(until)] => {
                let end = text.floor_char_boundary(split_at(text, *until)?.0.len() + part.len());
                position(text, text.split_at(end).0.rfind(&**part))
            },
        ),
    )
    .costs(Price::Reads(0)),
    function(
        "lowerAscii",
        "string.() string",
        on!(_ =>
            [Str(text)] => Val::text(text.to_ascii_lowercase()),
        ),
    )
    .costs(Price::Rewrites(1)),
    function(
        "upperAscii",
        "string.() string",
        on!(_ =>
            [Str(text)] => Val::text(text.to_ascii_uppercase()),
        ),
    )
    .costs(Price::Rewrites(1)),
    function(
        "trim",
        "string.() string",
        on!(_ =>
            [Str(text)] => Val::text(text.trim()),
        ),
    )
    .costs(Price::Rewrites(1)),
    function(
        "substring",
        "string.(int) string; string.(int, int) string",
        on!(_ =>
            [Str(text), Int(start)] => Val::text(split_at(text, *start)?.1),
            [Str(text), Int(start), Int(end)] => {
                Val::text(split_at(split_at(text, *end)?.0, *start)?.1)
            },
        ),
    )
    .costs(Price::Rewrites(1)),
    function(
        "replace",
        REPLACE,
        on!(context =>
            [Str(text), Str(old), Str(new)] => replace(text, old, new, -1, context)?,
            [Str(text), Str(old), Str(new), Int(most)] => replace(text, old, new, *most, context)?,
        ),
    )
    .costs(Price::Replace),
    function(
        "split",
        PARTS,
        on!(_ =>
            [Str(text), Str(separator)] => split(text, separator, -1),
            [Str(text), Str(separator), Int(most)] => split(text, separator, *most),
        ),
    )
    .costs(Price::Split),
    function(
        "join",
        "list<string>.() string; list<string>.(string) string",
        on!(context =>
            [List(parts)] => join(parts, "", context)?,
            [List(parts), Str(separator)] => join(parts, separator, context)?,
        ),
    )
    .costs(Price::Join),
    function(
        "strings.quote",
        "(string) string",
        on!(_ =>
            [Str(text)] => Val::text(quote(text)),
        ),
    )
    .since(29)
    .costs(Price::Rewrites(2)),
];

fn matches<'a>(args: &[Val<'a>], context: &Meter<'a>) -> Outcome<'a> {
    let [Str(text), pattern] = args else {
        return Err(EvalError::NoOverload);
    };
    with_pattern(pattern, context, |regex| Bool(regex.is_match(text)))
}

/// Whether a search looks for nothing, or starts where there is nothing to look through.
fn is_trivial(text: &str, part: &str, start: i64) -> bool {
    usize::try_from(start).is_ok_and(|start| part.is_empty() || start >= text.chars().count())
}

/// A negative limit is no limit.
fn limit(most: i64) -> usize {
    usize::try_from(most).unwrap_or(usize::MAX)
}

fn with_pattern<'a>(
    pattern: &Val<'a>,
    context: &Meter<'a>,
    apply: impl FnOnce(&Regex) -> Val<'a>,
) -> Outcome<'a> {
    match pattern {
        Pattern(regex, _) => Ok(apply(regex)),
        Str(text) => Ok(apply(&*context.pattern(text)?)),
        _ => Err(EvalError::NoOverload),
    }
}

fn find<'a>(text: &str, pattern: &Val<'a>, context: &Meter<'a>) -> Outcome<'a> {
    with_pattern(pattern, context, |regex| {
        Val::text(regex.matches(text).next().unwrap_or(""))
    })
}

fn find_all<'a>(text: &str, pattern: &Val<'a>, most: i64, context: &Meter<'a>) -> Outcome<'a> {
    // Each match can take a pass over the rest of the text.
    let in_time = |_: &_| context.work(reading(text.len() as u64)).is_ok();
    let found = with_pattern(pattern, context, |regex| {
        Val::list(
            regex
                .matches(text)
                .take(limit(most))
                .take_while(in_time)
                .map(Val::text),
        )
    });
    context.work(0).and(found)
}

fn split_at(text: &str, characters: i64) -> Result<(&str, &str), EvalError> {
    let mut boundaries = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    let at = usize::try_from(characters)
        .ok()
        .and_then(|count| boundaries.nth(count));
    at.map(|at| text.split_at(at))
        .ok_or_else(|| failure(format_args!("index out of range: {characters}")))
}

fn position<'a>(text: &str, byte: Option<usize>) -> Val<'a> {
    byte.and_then(|byte| text.get(..byte))
        .map_or(Int(-1), |before| Val::count(before.chars().count()))
}

fn replace<'a>(text: &str, old: &str, new: &str, most: i64, context: &Meter<'a>) -> Outcome<'a> {
    // The price covers a result twice as long as the text. More is paid for before it is allocated.
    let added = text
        .matches(old)
        .take(limit(most))
        .count()
        .saturating_mul(new.len());
    context.charge(reading(added.saturating_sub(text.len()) as u64))?;
    Ok(Val::text(text.replacen(old, new, limit(most))))
}

fn split<'a>(text: &str, separator: &str, most: i64) -> Val<'a> {
    if !separator.is_empty() {
        return Val::list(text.splitn(limit(most), separator).map(Val::text));
    }
    let starts: Vec<_> = text
        .char_indices()
        .map(|(at, _)| at)
        .take(limit(most))
        .chain([text.len()])
        .collect();
    Val::list(
        starts
            .array_windows()
            .filter_map(|[start, end]| text.get(*start..*end))
            .map(Val::text),
    )
}

fn join<'a>(parts: &runtime::List<'a>, separator: &str, context: &Meter<'a>) -> Outcome<'a> {
    let mut joined = String::new();
    for (index, part) in parts.iter().enumerate() {
        let Str(part) = part? else {
            return Err(EvalError::NoOverload);
        };
        context.charge((part.len() + separator.len()) as u64 / 5)?;
        joined.push_str(if index == 0 { "" } else { separator });
        joined.push_str(&part);
    }
    Ok(Val::text(joined))
}

pub(super) fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '\x07' => quoted.push_str("\\a"),
            '\x08' => quoted.push_str("\\b"),
            '\x0b' => quoted.push_str("\\v"),
            '\x0c' => quoted.push_str("\\f"),
            '\n' | '\r' | '\t' | '\\' | '"' => quoted.extend(character.escape_default()),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}
