//! The types that Kubernetes' libraries add to the language.

pub(crate) mod access;
pub(crate) mod amount;
pub(crate) mod semver;
pub(crate) mod url;
pub(crate) mod zones;

use pintle_value::names::Verdict;

pub(crate) struct NamedFormat {
    pub name: &'static str,
    pub check: fn(&str) -> Verdict,
}
