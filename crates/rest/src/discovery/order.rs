//! The order of groups and versions, from which clients take their preferences.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use pintle_directory::{Listing, ServedVersion};

/// The versions of each named group: the groups by priority, then by name.
pub(super) fn groups(listing: &Listing) -> Vec<Vec<&ServedVersion>> {
    let names: BTreeSet<&str> = listing
        .all()
        .map(|served| served.group.as_str())
        .filter(|name| !name.is_empty())
        .collect();
    let mut groups: Vec<_> = names
        .into_iter()
        .map(|name| versions(listing, name))
        .collect();
    groups
        .sort_by_key(|versions| Reverse(versions.iter().map(|served| served.group_priority).max()));
    groups
}

/// A group's versions, the preferred one first.
pub(super) fn versions<'a>(listing: &'a Listing, group: &str) -> Vec<&'a ServedVersion> {
    let mut versions: Vec<&ServedVersion> =
        listing.versions(group).map(|served| &**served).collect();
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
        let mut listing = Listing::default();
        expected
            .iter()
            .for_each(|version| _ = listing.entry("example.com", version));
        assert!(
            versions(&listing, "example.com")
                .iter()
                .map(|served| &served.version)
                .eq(expected)
        );
    }
}
