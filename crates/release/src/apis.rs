//! The lifecycles of the built-in APIs, which `data/apis.txt` explains.

use std::ops::Range;
use std::sync::LazyLock;

use crate::features::Features;
use crate::gates::Gate;
use crate::release::parse_range;

static APIS: LazyLock<Vec<ApiLifecycle>> = LazyLock::new(|| read(include_str!("../data/apis.txt")));

/// A built-in API group at one version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GroupVersion {
    /// Empty for the core group.
    pub group: &'static str,
    /// The version.
    pub version: &'static str,
    /// `group/version`, or the version alone in the core group.
    pub api_version: &'static str,
    /// The `groupPriorityMinimum` of its APIService.
    pub group_priority: i32,
    /// The `versionPriority` of its APIService.
    pub version_priority: i32,
    pub(crate) is_off_by_default: bool,
}

/// One version of one built-in resource.
#[derive(Debug)]
pub struct ApiLifecycle {
    /// Its group and version.
    pub within: GroupVersion,
    /// Its name in URLs.
    pub plural: &'static str,
    releases: Range<u8>,
    gate: Option<Gate>,
    deprecated: Option<u8>,
    successor: &'static str,
    stored: Range<u8>,
}

fn read(text: &'static str) -> Vec<ApiLifecycle> {
    let (mut within, mut apis) = (GroupVersion::default(), Vec::new());
    let range = |text| parse_range(text).expect("a range of releases");
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [
                "api",
                api_version,
                group_priority,
                version_priority,
                ref flags @ ..,
            ] => {
                let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
                within = GroupVersion {
                    group,
                    version,
                    api_version,
                    group_priority: group_priority.parse().expect("a priority"),
                    version_priority: version_priority.parse().expect("a priority"),
                    is_off_by_default: flags.contains(&"off"),
                };
            }
            [plural, releases, ref flags @ ..] => {
                let flag = |name: &str| {
                    flags
                        .iter()
                        .copied()
                        .find_map(|flag: &'static str| flag.strip_prefix(name))
                };
                apis.push(ApiLifecycle {
                    within,
                    plural,
                    releases: range(releases),
                    gate: flag("gate=").map(|name| Gate::named(name).expect("a gate")),
                    deprecated: flag("deprecated=")
                        .map(|minor| minor.parse().expect("a minor version")),
                    successor: flag("use=").unwrap_or(""),
                    stored: flag("stored=").map_or(0..0, range),
                });
            }
            _ => {}
        }
    }
    apis
}

impl ApiLifecycle {
    /// Those of every release, in the order of discovery.
    pub fn all() -> &'static [ApiLifecycle] {
        &APIS
    }

    /// Whether the release has it, whatever its gate and `--runtime-config` say.
    pub(crate) fn exists(&self, features: Features) -> bool {
        features.release().is_in(&self.releases) && !self.within.version.contains("alpha")
    }

    pub(crate) fn has_its_gate(&self, features: Features) -> bool {
        self.gate.is_none_or(|gate| features.has(gate))
    }

    /// Whether the release stores the resource's objects in this version.
    pub fn is_stored(&self, features: Features) -> bool {
        match self.stored_version(features) {
            Some(stored) => stored.version == self.within.version,
            None => features.release().is_in(&self.releases),
        }
    }

    /// The version that its objects are stored in, if the data names one.
    pub fn stored_version(&self, features: Features) -> Option<GroupVersion> {
        let is_it = |other: &&ApiLifecycle| {
            (other.plural, other.within.group) == (self.plural, self.within.group)
                && features.stores_as_in(&other.stored)
        };
        Self::all().iter().find(is_it).map(|stored| stored.within)
    }

    /// The warning that every request gets, if it is deprecated.
    pub fn deprecation(&self, kind: &str, features: Features) -> Option<String> {
        let since = self
            .deprecated
            .filter(|since| *since <= features.release().minor())?;
        let mut warning = format!(
            "{} {kind} is deprecated in v1.{since}+",
            self.within.api_version
        );
        if self.releases.end != u8::MAX {
            warning += &format!(", unavailable in v1.{}+", self.releases.end);
        }
        if !self.successor.is_empty() {
            let (api_version, kind) = self
                .successor
                .split_once(',')
                .unwrap_or((self.successor, kind));
            warning += &format!("; use {api_version} {kind}");
        }
        Some(warning)
    }
}
