use std::path::Path;

use crate::gates::{Mark, RECORDS, Stage};
use crate::*;

fn features(minor: u8, settings: &str) -> Result<Features, String> {
    let settings: Vec<String> = settings.split(',').map(String::from).collect();
    Features::parse(Release::from_minor(minor).unwrap(), &settings)
}

#[test]
fn settings_are_applied_or_refused() {
    for (minor, settings, image_volumes) in [
        (34, "", Ok(false)),
        (35, "", Ok(true)),
        (34, "ImageVolume=true", Ok(true)),
        (35, "ImageVolume=true,ImageVolume=false", Ok(false)),
        (34, "kube:NodeSwap=false", Ok(false)),
        (28, "CPUManager=true", Ok(false)),
        (36, "ImageVolume=true", Ok(true)),
        (36, "ImageVolume=false", Err("locked")),
        (28, "ImageVolume=true", Err("no feature gate")),
        (36, "LoadBalancerIPMode=true", Err("no feature gate")),
        (34, "PodGeneration=false", Err("no feature gate")),
        (34, "CBORServingAndStorage=true", Err("lacks")),
        (32, "DRAAdminAccess=true", Err("alpha")),
        (34, "AllAlpha=true", Err("alpha")),
        (36, "PodLevelResources=false", Err("depends on")),
        (34, "ImageVolume=maybe", Err("true or false")),
    ] {
        match (features(minor, settings), image_volumes) {
            (Ok(found), Ok(expected)) => {
                assert_eq!(found.has(Gate::ImageVolume), expected, "{settings}")
            }
            (Err(found), Err(expected)) => assert!(found.contains(expected), "{settings}: {found}"),
            (found, _) => panic!("{settings}: {found:?}"),
        }
    }
}

#[test]
fn a_gate_that_is_gone_stays_as_it_was() {
    let newest = Features::of(Release::NEWEST);
    assert!(newest.has(Gate::LoadBalancerIPMode) && !newest.has(Gate::SecurityContextDeny));
}

#[test]
fn lines_of_data_name_ranges_and_gates() {
    let features = features(34, "").unwrap();
    for (line, expected) in [
        ("a", Some("a")),
        ("a @34..", Some("a")),
        ("a @..34", None),
        ("a@30..35,!ImageVolume", Some("a")),
        ("a @30..,ImageVolume", None),
    ] {
        assert_eq!(features.applicable(line), expected, "{line}");
    }
}

#[test]
fn the_most_specific_setting_decides_what_is_served() {
    let has = |settings: &str, api_version: &str, plural: &str| {
        let settings: Vec<String> = settings.split(',').map(String::from).collect();
        let served = served_apis(features(34, "").unwrap(), &settings).ok()?;
        Some(
            served
                .iter()
                .any(|api| (api.within.api_version, api.plural) == (api_version, plural)),
        )
    };
    for (settings, expected) in [
        ("batch/v1=false", Some(false)),
        ("batch/v1=false,batch/v1/cronjobs=true", Some(true)),
        ("api/beta=false,storage.k8s.io/v1alpha1=false", Some(true)),
        ("storage.k8s.io/v1alpha1=true", None),
        ("api/alpha=true", None),
        ("v1=false", None),
        ("example.com/v1=false", None),
    ] {
        assert_eq!(
            has(settings, "batch/v1", "cronjobs"),
            expected,
            "{settings}"
        );
    }
    for (settings, expected) in [
        ("", false),
        ("api/all=true", true),
        ("resource.k8s.io/v1beta2", true),
    ] {
        assert_eq!(
            has(settings, "resource.k8s.io/v1beta2", "deviceclasses"),
            Some(expected),
            "{settings}"
        );
    }
    // Its gate is off.
    assert_eq!(
        has(
            "api/beta=true",
            "certificates.k8s.io/v1beta1",
            "clustertrustbundles"
        ),
        Some(false)
    );
}

#[test]
fn objects_are_stored_so_that_the_oldest_compatible_release_reads_them() {
    let claims = ApiLifecycle::all()
        .iter()
        .find(|api| api.plural == "resourceclaims")
        .unwrap();
    let stored = |minor, oldest| {
        let features = features(minor, "")
            .unwrap()
            .compatible_with(Release::from_minor(oldest).unwrap());
        features
            .map(|features| claims.stored_version(features).unwrap().version)
            .ok()
    };
    assert_eq!(
        [
            stored(34, 33),
            stored(35, 34),
            stored(35, 33),
            stored(34, 34),
            stored(34, 35)
        ],
        [
            Some("v1beta2"),
            Some("v1"),
            Some("v1beta2"),
            Some("v1"),
            None
        ]
    );
}

#[test]
fn no_release_needs_a_gate_that_pintle_lacks() {
    let mut missing = Vec::new();
    for (release, record) in
        Release::all().flat_map(|release| RECORDS.iter().map(move |record| (release, record)))
    {
        let (is_on, step) = (record.is_on_by_default(release), record.named_in(release));
        // Releases that upstream no longer supports need only their defaults.
        let can_change = release.is_in(&(34..u8::MAX)) && step.is_some_and(|step| !step.is_locked);
        let is_beta = step.is_some_and(|step| step.stage == Stage::Beta);
        if (record.mark == Mark::Lacking && (is_on || (can_change && is_beta)))
            || (record.mark == Mark::Always && can_change)
        {
            missing.push(format!("{} in {release}", record.name));
        }
    }
    assert_eq!(missing, [""; 0]);
}

/// The code and data of the other crates, without their tests, and this crate's own `apis.txt` and `features.rs`.
fn sources(folder: &Path, found: &mut Vec<(String, String)>) {
    for path in std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let name = path.to_string_lossy().into_owned();
        let is_own = name.contains("../release/")
            && !["/data", "/src", "apis.txt", "features.rs"]
                .iter()
                .any(|end| name.ends_with(end));
        if is_own || path.file_name().unwrap().to_string_lossy().contains("test") {
        } else if path.is_dir() {
            sources(&path, found);
        } else if name.ends_with(".rs") || name.ends_with(".txt") {
            let text = std::fs::read_to_string(&path).unwrap();
            found.push((
                name,
                text.split("#[cfg(test)]\nmod tests {")
                    .next()
                    .unwrap()
                    .into(),
            ));
        }
    }
}

fn workspace() -> Vec<(String, String)> {
    let mut found = Vec::new();
    sources(Path::new(".."), &mut found);
    found
}

#[test]
fn a_gate_that_is_marked_as_asked_is_asked() {
    let all: String = workspace().into_iter().map(|(_, text)| text).collect();
    let after = |prefix| {
        all.split(prefix).map(|rest| {
            rest.split(|char: char| !char.is_alphanumeric() && char != ',')
                .next()
                .unwrap()
        })
    };
    let asked: Vec<&str> = ["Gate::", "gate=", "@", "@!"]
        .into_iter()
        .flat_map(after)
        .flat_map(|names| names.split(','))
        .collect();
    let marked = RECORDS
        .iter()
        .filter(|record| matches!(record.mark, Mark::Asked | Mark::AskedAlpha));
    assert_eq!(
        marked
            .map(|record| record.name)
            .filter(|name| !asked.contains(name))
            .collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn no_other_crate_compares_releases() {
    let comparisons = [
        "minor() <",
        "minor() >",
        "minor() ==",
        "minor() !=",
        "== Release::",
        "!= Release::",
        "release() ==",
        "release() !=",
    ];
    let compares = |(name, text): &(String, String)| {
        !name.contains("../release/") && comparisons.iter().any(|sign| text.contains(sign))
    };
    assert_eq!(
        workspace()
            .into_iter()
            .filter(compares)
            .map(|(name, _)| name)
            .collect::<Vec<_>>(),
        [""; 0],
        "ask for a gate"
    );
}
