//! A release, and ranges of them.

use std::fmt;
use std::ops::Range;

use pintle_flags::FlagValue;

/// The minor and patch version of each release, oldest first and without gaps.
const VERSIONS: &[(u8, u8)] = include!(concat!(env!("OUT_DIR"), "/releases.rs"));

/// A minor release of Kubernetes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Release(u8);

impl Release {
    /// The oldest that pintle can be.
    pub const OLDEST: Self = Self(VERSIONS[0].0);
    /// The newest that pintle can be.
    pub const NEWEST: Self = Self(VERSIONS[VERSIONS.len() - 1].0);

    /// The release 1.`minor`, if pintle can be it.
    pub fn from_minor(minor: u8) -> Option<Self> {
        (Self::OLDEST.0..=Self::NEWEST.0)
            .contains(&minor)
            .then_some(Self(minor))
    }

    /// Every release, oldest first.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> {
        VERSIONS.iter().map(|(minor, _)| Self(*minor))
    }

    /// The minor version, such as 34.
    pub const fn minor(self) -> u8 {
        self.0
    }

    /// The patch release whose behaviour is followed.
    pub const fn patch(self) -> u8 {
        VERSIONS[(self.0 - Self::OLDEST.0) as usize].1
    }

    /// Whether it is in a range of minor versions that comes from data.
    pub fn is_in(self, minors: &Range<u8>) -> bool {
        minors.contains(&self.0)
    }

    /// Whether it came after another. That matters when a store changes its release, and never to behaviour.
    pub fn follows(self, other: Self) -> bool {
        self.0 > other.0
    }
}

impl Default for Release {
    fn default() -> Self {
        Self::NEWEST
    }
}

impl FlagValue for Release {
    const PLACEHOLDER: &'static str = "version";

    /// Takes `1.28` or, as kube-apiserver does, `kube=1.28`.
    fn parse(text: &str) -> Result<Self, String> {
        let version = text.strip_prefix("kube=").unwrap_or(text);
        let minor = version
            .strip_prefix("1.")
            .and_then(|minor| minor.parse().ok());
        minor.and_then(Self::from_minor).ok_or_else(|| {
            format!(
                "version {version:?} cannot be emulated; the supported versions are {} to {}",
                Self::OLDEST,
                Self::NEWEST
            )
        })
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "1.{}", self.0)
    }
}

/// Reads `35..`, `..32` or `30..33`. As in Rust, the end is not part of the range.
pub(crate) fn parse_range(text: &str) -> Option<Range<u8>> {
    let bound = |text: &str, open| {
        if text.is_empty() {
            Some(open)
        } else {
            text.parse().ok()
        }
    };
    let (first, end) = text.split_once("..")?;
    Some(bound(first, 0)?..bound(end, u8::MAX)?)
}
