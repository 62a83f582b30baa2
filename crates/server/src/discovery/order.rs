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
    versions.sort_by(|left, right| {
        right
            .version_priority
            .cmp(&left.version_priority)
            .then_with(|| pintle_crd::compare_versions(&left.version, &right.version))
    });
    versions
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
