//! The functions of semantic versions.

use super::{Function, function};
use crate::price::Price;
use crate::runtime::Val::{self, Bool, Int, Str};
use crate::runtime::{Outcome, failure};
use crate::scalars::semver::Semver;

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
