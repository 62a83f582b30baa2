//! The release that a store is served as, and the way up and back.

use std::collections::BTreeMap;

use base64::Engine;
use pintle_release::Release;
use pintle_value::{Value, value, yaml};

use crate::support::{Running, pintle_in, printed, refusal};

#[tokio::test]
async fn a_store_keeps_its_release_until_another_is_named() {
    let home = tempfile::tempdir().unwrap();
    let newest = Release::default().minor().to_string();
    for (flags, minor) in [
        (" --in-memory", newest.as_str()),
        (" --emulated-version=1.33", "33"),
        ("", "33"),
        (" --emulated-version=1.35", "35"),
        ("", "35"),
        (" --emulated-version=1.34", "34"),
        ("", "34"),
    ] {
        let server = Running::start(&mut pintle_in(
            home.path(),
            &format!("up --secure-port=0{flags}"),
        ));
        assert_eq!(
            server.send("GET", "/version", "").await["minor"],
            minor,
            "{flags}"
        );
    }
}

#[tokio::test]
async fn a_store_without_a_record_is_1_34_unless_a_later_release_wrote_it() {
    for (release, is_served) in [("1.34", true), ("1.35", false)] {
        let home = tempfile::tempdir().unwrap();
        let run = |words: &str| pintle_in(home.path(), words);
        Running::start(&mut run(&format!(
            "up --secure-port=0 --emulated-version={release}"
        )))
        .stop();
        printed(&mut run("objects remove pintle/served-as"));
        if is_served {
            let server = Running::start(&mut run("up --secure-port=0"));
            assert_eq!(server.send("GET", "/version", "").await["minor"], "34");
        } else {
            assert!(refusal(&mut run("up --secure-port=0")).contains("--emulated-version"));
        }
    }
}

/// The path of each stored resource's objects, in the first version that has it.
async fn collections(server: &Running) -> BTreeMap<String, String> {
    let groups = server.send("GET", "/apis", "").await;
    let versions = groups["groups"]
        .items()
        .iter()
        .map(|group| format!("/apis/{}", group["preferredVersion"]["groupVersion"].text()));
    let mut found = BTreeMap::new();
    for version in ["/api/v1".to_owned()].into_iter().chain(versions) {
        for resource in server.send("GET", &version, "").await["resources"].items() {
            if resource["verbs"].items().iter().any(|verb| verb == "watch") {
                let (plural, is_namespaced) = (
                    resource["name"].text(),
                    resource["namespaced"].as_bool() == Some(true),
                );
                let scope = if is_namespaced {
                    "/namespaces/default"
                } else {
                    ""
                };
                found
                    .entry(plural.into())
                    .or_insert(format!("{version}{scope}/{plural}"));
            }
        }
    }
    found
}

/// Whether all of `part` is in `whole`, which may have defaults too.
fn holds(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(_) => part
            .fields()
            .iter()
            .all(|(name, field)| holds(&whole[name], field)),
        _ if part.as_array().is_some() => {
            whole.items().len() == part.items().len()
                && whole
                    .items()
                    .iter()
                    .zip(part.items())
                    .all(|(whole, part)| holds(whole, part))
        }
        _ => whole == part,
    }
}

#[tokio::test]
async fn objects_of_every_kind_go_up_through_each_release_and_back() {
    let home = tempfile::tempdir().unwrap();
    let (samples, mut uids) = (
        yaml::parse_strict(include_bytes!("every-kind.yaml")).unwrap(),
        BTreeMap::new(),
    );
    let request = rcgen::CertificateParams::default()
        .serialize_request(&rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
    let request = base64::engine::general_purpose::STANDARD.encode(request.unwrap().pem().unwrap());
    for (step, release) in Release::all()
        .chain(Release::all().rev().skip(1))
        .chain([Release::NEWEST])
        .enumerate()
    {
        let flags = format!(
            "--emulated-version={release} --housekeeping=false --disable-admission-plugins=ServiceAccount"
        );
        let server = Running::start(&mut pintle_in(
            home.path(),
            &format!("up --secure-port=0 {flags}"),
        ));
        for (plural, collection) in collections(&server).await {
            let mut sample = samples.get(&plural).cloned().unwrap_or(value!({}));
            if sample.name().is_empty() {
                sample.metadata_mut().set("name", "sample");
            }
            if !uids.contains_key(&plural) {
                let text = sample.to_string().replace(
                    "\"signerName\"",
                    &format!("\"request\":\"{request}\",\"signerName\""),
                );
                let created = server.send("POST", &collection, &text).await;
                assert_ne!(created.uid(), "", "{release} {plural}: {created}");
                uids.insert(plural.clone(), created.uid().to_owned());
            }
            // A write stores it as this release does.
            let path = format!("{collection}/{}", sample.name());
            let written = loop {
                let mut object = server.send("GET", &path, "").await;
                assert!(
                    object.uid() == uids[&plural] && holds(&object, &sample),
                    "{release} {plural}: {object}"
                );
                object
                    .metadata_mut()
                    .set("annotations", value!({"step": step.to_string()}));
                let written = server.send("PUT", &path, &object.to_string()).await;
                // A controller may have written its status meanwhile.
                if written["reason"] != "Conflict" {
                    break written;
                }
            };
            assert_eq!(
                written.uid(),
                uids[&plural],
                "{release} {plural}: {written}"
            );
        }
    }
    assert!(
        samples
            .fields()
            .iter()
            .all(|(plural, _)| uids.contains_key(plural))
    );
}
