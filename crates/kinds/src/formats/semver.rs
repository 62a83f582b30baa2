//! Versions as semver.org defines them.

use pintle_value::names::Verdict;

pub(crate) fn semantic_version(text: &str) -> Verdict {
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let is_number =
        |part: &str| !part.is_empty() && is_digits(part) && (part == "0" || !part.starts_with('0'));
    let is_word = |part: &str| {
        !part.is_empty()
            && part
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let (text, build) = text.split_once('+').unwrap_or((text, "0"));
    let (core, prerelease) = text.split_once('-').unwrap_or((text, "0"));
    let is_valid = core.split('.').count() == 3
        && core.split('.').all(is_number)
        && prerelease
            .split('.')
            .all(|part| is_number(part) || is_word(part) && !is_digits(part))
        && build.split('.').all(is_word);
    is_valid
        .then_some(())
        .ok_or("must be a version as semver.org 2.0.0 defines it")
}

type Parts<'a> = Vec<Result<u64, &'a str>>;

/// What valid versions sort by. A prerelease comes before its release, and its numbers before its words.
pub(crate) fn precedence(version: &str) -> (Parts<'_>, bool, Parts<'_>) {
    let version = version.split('+').next().unwrap_or("");
    let (core, prerelease) = version.split_once('-').unwrap_or((version, ""));
    let parts = |text| {
        str::split(text, '.')
            .map(|part| part.parse::<u64>().or(Err(part)))
            .collect::<Vec<_>>()
    };
    (parts(core), prerelease.is_empty(), parts(prerelease))
}
