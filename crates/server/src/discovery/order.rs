//! The order of groups and versions, from which clients take their preferences.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::routes::{Directory, GroupVersion};

/// The versions of each named group: the groups by priority, then by name.
pub(super) fn groups(directory: &Directory) -> Vec<Vec<&GroupVersion>> {
    let names: BTreeSet<&str> = directory
        .all()
        .map(|served| served.group.as_str())
        .filter(|name| !name.is_empty())
        .collect();
    let mut groups: Vec<_> = names
        .into_iter()
        .map(|name| versions(directory, name))
        .collect();
    groups
        .sort_by_key(|versions| Reverse(versions.iter().map(|served| served.group_priority).max()));
    groups
}

/// A group's versions, the preferred one first.
pub(super) fn versions<'a>(directory: &'a Directory, group: &str) -> Vec<&'a GroupVersion> {
    let mut versions: Vec<&GroupVersion> =
        directory.versions(group).map(|served| &**served).collect();
    versions.sort_by_key(|served| {
        (
            Reverse((served.version_priority, maturity(&served.version))),
            &served.version,
        )
    });
    versions
}

/// Ranks `v2` above `v1` above `v2beta1` above `v1alpha1` above any name of another form.
fn maturity(version: &str) -> Option<(u8, u64, u64)> {
    let number = |digits: &str| digits.parse().ok().filter(|_| !digits.starts_with('+'));
    let version = version.strip_prefix('v')?;
    match (version.split_once("beta"), version.split_once("alpha")) {
        (Some((major, minor)), _) => Some((1, number(major)?, number(minor)?)),
        (_, Some((major, minor))) => Some((0, number(major)?, number(minor)?)),
        _ => Some((2, number(version)?, 0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_go_from_stable_to_odd() {
        let expected = [
            "v10",
            "v2",
            "v1",
            "v11beta2",
            "v3beta1",
            "v12alpha1",
            "foo1",
            "v1-10-0",
        ];
        let mut directory = Directory::default();
        expected
            .iter()
            .for_each(|version| _ = directory.entry("example.com", version));
        assert!(
            versions(&directory, "example.com")
                .iter()
                .map(|served| &served.version)
                .eq(expected)
        );
    }
}
