//! The groups, versions and resources that are served at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use pintle_value::{Str, format_str};

use crate::peers::PeerServer;
use crate::remote::Remote;
use crate::served::Served;

/// One version of one group.
#[derive(Clone, Default)]
pub struct ServedVersion {
    /// Empty for the core group.
    pub group: Str,
    /// The version.
    pub version: Str,
    /// Discovery lists groups by the highest of their versions' values, then by name.
    pub group_priority: i64,
    /// Discovery lists a group's versions by this, then from stable to alpha.
    pub version_priority: i64,
    /// By plural name.
    pub resources: BTreeMap<Str, Arc<Served>>,
    /// If set, it gets every request, and `resources` are hidden.
    pub remote: Option<Arc<dyn Remote>>,
}

impl ServedVersion {
    /// `group/version`, or the version alone in the core group.
    pub fn api_version(&self) -> Str {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format_str!("{}/{}", self.group, self.version)
        }
    }

    /// Its path, without the first slash.
    pub fn root(&self) -> String {
        let api = if self.group.is_empty() { "api" } else { "apis" };
        format!("{api}/{}", self.api_version())
    }

    /// Whether CRDs define its resources. Built-in and custom ones never share a group-version.
    pub fn has_definitions(&self) -> bool {
        let first = self.resources.values().next();
        first.is_some_and(|served| served.definition.is_some())
    }

    /// The resource of a kind.
    pub fn of_kind(&self, kind: &str) -> Option<&Arc<Served>> {
        self.resources
            .values()
            .find(|served| served.resource.kind == kind)
    }
}

/// Everything that is served. It never changes: the directory puts another in its place.
#[derive(Clone, Default)]
pub struct Listing {
    groups: BTreeMap<Str, BTreeMap<Str, Arc<ServedVersion>>>,
    /// The servers that take requests for what this one lacks.
    pub peers: Vec<PeerServer>,
    /// Rises with each change, so that documents made from it can be kept until then.
    pub generation: u64,
}

impl Listing {
    /// One version of one group.
    pub fn group_version(&self, group: &str, version: &str) -> Option<&Arc<ServedVersion>> {
        self.groups.get(group)?.get(version)
    }

    /// The same, by an object's `apiVersion`.
    pub fn api_version(&self, api_version: &str) -> Option<&Arc<ServedVersion>> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        self.group_version(group, version)
    }

    /// The versions of a group, in no useful order.
    pub fn versions(&self, group: &str) -> impl Iterator<Item = &Arc<ServedVersion>> + use<'_> {
        self.groups
            .get(group)
            .into_iter()
            .flat_map(BTreeMap::values)
    }

    /// All group-versions, those of a group together.
    pub fn all(&self) -> impl Iterator<Item = &Arc<ServedVersion>> {
        self.groups.values().flat_map(BTreeMap::values)
    }

    /// A group-version for changing, added without resources or priorities if it is missing.
    pub fn entry(&mut self, group: &str, version: &str) -> &mut ServedVersion {
        let missing = || {
            Arc::new(ServedVersion {
                group: group.into(),
                version: version.into(),
                ..ServedVersion::default()
            })
        };
        let versions = self.groups.entry(group.into()).or_default();
        Arc::make_mut(versions.entry(version.into()).or_insert_with(missing))
    }

    /// Drops the group-versions that have neither resources nor a remote.
    pub(crate) fn prune(&mut self) {
        self.groups.retain(|_, versions| {
            versions.retain(|_, version| version.remote.is_some() || !version.resources.is_empty());
            !versions.is_empty()
        });
    }
}
