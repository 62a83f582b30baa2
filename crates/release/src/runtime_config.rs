//! `--runtime-config`: which built-in group-versions and resources are served.

use super::switches;

/// Prerelease versions that kube-apiserver can serve and pintle cannot.
const PRERELEASE: [&str; 7] = [
    "v1alpha1", "v1alpha2", "v1alpha3", "v1beta1", "v1beta2", "v1beta3", "v2beta2",
];
/// Groups of kube-apiserver that have no version here, in one release or in both.
const UNSERVED_GROUPS: [&str; 3] = [
    "internal.apiserver.k8s.io",
    "resource.k8s.io",
    "storagemigration.k8s.io",
];
/// The server cannot run without these groups.
const ESSENTIAL_GROUPS: [&str; 8] = [
    "",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
];

/// A resource, as the flag names it.
#[derive(Clone, Copy)]
pub struct Served<'a> {
    /// Empty for the core group.
    pub group: &'a str,
    /// The version.
    pub version: &'a str,
    /// The name in URLs.
    pub plural: &'a str,
}

/// The flag's settings.
pub struct RuntimeConfig<'a>(Vec<(&'a str, bool)>);

impl<'a> RuntimeConfig<'a> {
    /// Reads the settings, and checks them against the resources that the release has.
    pub fn parse(settings: &'a [String], known: &[Served<'_>]) -> Result<Self, String> {
        let config = Self(switches(settings).collect::<Result<_, _>>()?);
        for &(key, on) in &config.0 {
            if matches!(key, "api/all" | "api/alpha" | "api/beta")
                && on
                && config.0.iter().all(|(_, on)| *on)
            {
                return Err(format!(
                    "{key} cannot be turned on: pintle serves only the APIs that are on by default"
                ));
            }
            let (group, rest) = key.split_once('/').unwrap_or(("", key));
            let version = rest.split('/').next().unwrap_or("");
            let is_known_group = UNSERVED_GROUPS.contains(&group)
                || known.iter().any(|served| served.group == group);
            if group == "api" && matches!(rest, "all" | "ga" | "beta" | "alpha")
                || known.iter().any(|served| served.rank(key).is_some())
            {
                continue;
            }
            if !(is_known_group && (PRERELEASE.contains(&version) || rest.contains('/'))) {
                return Err(format!(
                    "{key:?} is not a group-version or resource of this Kubernetes release"
                ));
            }
            if on {
                return Err(format!(
                    "{key} cannot be turned on: pintle does not implement it"
                ));
            }
        }
        match known
            .iter()
            .find(|served| ESSENTIAL_GROUPS.contains(&served.group) && !config.serves(**served))
        {
            Some(served) => Err(format!(
                "{} cannot be turned off: the server itself uses its group",
                served.plural
            )),
            None => Ok(config),
        }
    }

    /// Whether the resource is served. The most specific setting decides.
    pub fn serves(&self, served: Served<'_>) -> bool {
        let ranked = self
            .0
            .iter()
            .filter_map(|(key, on)| Some((served.rank(key)?, *on)));
        ranked
            .max_by_key(|(rank, _)| *rank)
            .is_none_or(|(_, on)| on)
    }
}

impl Served<'_> {
    /// How specifically `key` names this resource, if it does.
    fn rank(self, key: &str) -> Option<u8> {
        let (group, rest) = key.split_once('/').unwrap_or(("", key));
        let maturity = if self.version.contains("beta") {
            "beta"
        } else {
            "ga"
        };
        match (group, rest.split_once('/')) {
            ("api", None) if rest == "all" => Some(0),
            ("api", None) if rest == maturity => Some(1),
            _ if self.group != if group == "api" { "" } else { group } => None,
            (_, None) => (rest == self.version).then_some(2),
            (_, Some(pair)) => (pair == (self.version, self.plural)).then_some(3),
        }
    }
}
