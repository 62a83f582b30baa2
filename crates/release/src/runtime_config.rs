//! `--runtime-config`: which built-in group-versions and resources are served.

use crate::apis::ApiLifecycle;
use crate::features::Features;
use crate::switches::switches;

/// Prerelease versions that some group of kube-apiserver has had.
const PRERELEASE: [&str; 7] = [
    "v1alpha1", "v1alpha2", "v1alpha3", "v1beta1", "v1beta2", "v1beta3", "v2beta2",
];
/// The group of kube-apiserver that has only alpha versions.
const INTERNAL_GROUP: &str = "internal.apiserver.k8s.io";
/// The server cannot run without the stable versions of these groups.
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

/// The APIs that a server with these features and these settings of `--runtime-config` serves, in the order of discovery.
pub fn served_apis(
    features: Features,
    settings: &[String],
) -> Result<Vec<&'static ApiLifecycle>, String> {
    let settings = switches(settings)?;
    let known: Vec<&ApiLifecycle> = ApiLifecycle::all()
        .iter()
        .filter(|api| api.exists(features))
        .collect();
    for &(key, is_on) in &settings {
        check_setting(key, is_on, &known)?;
    }
    let mut served = Vec::new();
    for api in known.into_iter().filter(|api| api.has_its_gate(features)) {
        // The most specific setting decides.
        let ranked = settings
            .iter()
            .filter_map(|(key, is_on)| Some((rank(api, key)?, *is_on)));
        let chosen = ranked.max_by_key(|(rank, _)| *rank);
        if chosen.map_or(!api.within.is_off_by_default, |(_, is_on)| is_on) {
            served.push(api);
        } else if ESSENTIAL_GROUPS.contains(&api.within.group) && !api.within.is_off_by_default {
            return Err(format!(
                "{} cannot be turned off: the server itself uses its group",
                api.plural
            ));
        }
    }
    Ok(served)
}

fn check_setting(key: &str, is_on: bool, known: &[&ApiLifecycle]) -> Result<(), String> {
    if matches!(key, "api/all" | "api/ga" | "api/beta")
        || known.iter().any(|api| rank(api, key).is_some())
    {
        return Ok(());
    }
    let (group, rest) = key.split_once('/').unwrap_or(("", key));
    let version = rest.split('/').next().unwrap_or("");
    let is_known_group = group == INTERNAL_GROUP
        || ApiLifecycle::all()
            .iter()
            .any(|api| api.within.group == group);
    if key != "api/alpha"
        && !(is_known_group && (PRERELEASE.contains(&version) || rest.contains('/')))
    {
        return Err(format!(
            "{key:?} is not a group-version or resource of this Kubernetes release"
        ));
    }
    match is_on {
        true if key.contains("alpha") => Err(format!(
            "{key} cannot be turned on: pintle has no alpha APIs"
        )),
        true => Err(format!(
            "{key} cannot be turned on: pintle does not serve it in this release"
        )),
        false => Ok(()),
    }
}

/// How specifically `key` names this resource, if it does.
fn rank(api: &ApiLifecycle, key: &str) -> Option<u8> {
    let (group, rest) = key.split_once('/').unwrap_or(("", key));
    let version = api.within.version;
    let maturity = if version.contains("beta") {
        "beta"
    } else {
        "ga"
    };
    match (group, rest.split_once('/')) {
        ("api", None) if rest == "all" => Some(0),
        ("api", None) if rest == maturity => Some(1),
        _ if api.within.group != if group == "api" { "" } else { group } => None,
        (_, None) => (rest == version).then_some(2),
        (_, Some(pair)) => (pair == (version, api.plural)).then_some(3),
    }
}
