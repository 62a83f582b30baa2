//! Semantic versions.

use super::{Function, function};
use crate::cost::Price;
use crate::eval::Val::{self, Bool, Int, Str};
use crate::eval::{Outcome, failure};

pub(super) static FUNCTIONS: &[Function] = &[
    function(
        "semver",
        "(string) semver; (string, bool) semver",
        on!(_ =>
            [Str(text)] => version(text, false)?,
            [Str(text), Bool(lenient)] => version(text, *lenient)?,
        ),
    )
    .costs(Price::Reads(0)),
    function(
        "isSemver",
        "(string) bool; (string, bool) bool",
        on!(_ =>
            [Str(text)] => Bool(Semver::parse(text, false).is_some()),
            [Str(text), Bool(lenient)] => Bool(Semver::parse(text, *lenient).is_some()),
        ),
    )
    .costs(Price::Reads(0)),
    function(
        "major",
        "semver.() int",
        on!(_ => [Val::Semver(version)] => Int(version.numbers[0] as i64)),
    ),
    function(
        "minor",
        "semver.() int",
        on!(_ => [Val::Semver(version)] => Int(version.numbers[1] as i64)),
    ),
    function(
        "patch",
        "semver.() int",
        on!(_ => [Val::Semver(version)] => Int(version.numbers[2] as i64)),
    ),
    function(
        "isGreaterThan",
        "semver.(semver) bool",
        on!(_ => [Val::Semver(a), Val::Semver(b)] => Bool(a > b)),
    ),
    function(
        "isLessThan",
        "semver.(semver) bool",
        on!(_ => [Val::Semver(a), Val::Semver(b)] => Bool(a < b)),
    ),
    function(
        "compareTo",
        "semver.(semver) int",
        on!(_ => [Val::Semver(a), Val::Semver(b)] => Int(a.cmp(b) as i64)),
    ),
];

fn version<'a>(text: &str, lenient: bool) -> Outcome<'a> {
    let version = Semver::parse(text, lenient)
        .ok_or_else(|| failure(format_args!("{text:?} is not a semantic version")))?;
    Ok(Val::Semver(version.into()))
}

/// The fields are declared in their order of precedence. The build does not count, so it is not kept.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Semver {
    numbers: [u64; 3],
    released: bool,
    pre_release: Vec<Identifier>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Word(String),
}

impl Semver {
    /// A lenient reading allows a `v`, leading zeros, and a missing minor or patch number.
    fn parse(text: &str, lenient: bool) -> Option<Self> {
        let text = text.strip_prefix('v').filter(|_| lenient).unwrap_or(text);
        let (rest, build) = text
            .split_once('+')
            .map_or((text, None), |(rest, build)| (rest, Some(build)));
        let (core, pre_release) = rest
            .split_once('-')
            .map_or((rest, None), |(core, pre)| (core, Some(pre)));
        if build.is_some_and(|build| !build.split('.').all(is_identifier)) {
            return None;
        }
        let mut numbers = core
            .split('.')
            .map(|part| number(part, lenient))
            .collect::<Option<Vec<_>>>()?;
        if lenient && core == text && numbers.len() < 3 {
            numbers.resize(3, 0);
        }
        let identifiers = pre_release
            .into_iter()
            .flat_map(|pre| pre.split('.'))
            .map(|part| match part {
                _ if is_digits(part) => number(part, false).map(Identifier::Number),
                _ => is_identifier(part).then(|| Identifier::Word(part.into())),
            });
        Some(Self {
            numbers: numbers.try_into().ok()?,
            released: pre_release.is_none(),
            pre_release: identifiers.collect::<Option<_>>()?,
        })
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn number(text: &str, leading_zeros: bool) -> Option<u64> {
    text.parse()
        .ok()
        .filter(|_| is_digits(text) && (leading_zeros || text == "0" || !text.starts_with('0')))
}
