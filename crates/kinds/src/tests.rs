//! The catalog, and the groups that are one file each.

use pintle_release::Release;
use pintle_request::User;
use pintle_resource::Write;
use pintle_value::FieldErrors;

use crate::testing::*;
use crate::{Catalog, KindOptions};

fn catalog(emulated_version: Release, runtime_config: &[&str]) -> Result<Catalog, String> {
    Catalog::new(&KindOptions {
        emulated_version: Some(emulated_version),
        runtime_config: runtime_config.iter().map(ToString::to_string).collect(),
        ..KindOptions::default()
    })
}

#[test]
fn each_release_serves_its_own_resources() {
    let [older, newer] = [Release::OLDEST, Release::from_minor(34).unwrap()]
        .map(|release| catalog(release, &[]).unwrap());
    let flow_version = |catalog: &Catalog| {
        catalog
            .preferred("flowcontrol.apiserver.k8s.io", "flowschemas")
            .unwrap()
            .version
            .clone()
    };
    assert_eq!(
        [flow_version(&older), flow_version(&newer)],
        ["v1beta3", "v1"]
    );
    assert!(
        older
            .preferred("networking.k8s.io", "ipaddresses")
            .is_none()
            && older
                .preferred("", "pods")
                .unwrap()
                .subresource("resize")
                .is_none()
    );
    assert_eq!(
        newer
            .preferred("", "pods")
            .unwrap()
            .storage
            .as_ref()
            .unwrap()
            .version_hash,
        "xPOwRZ+Yhw8="
    );
}

#[test]
fn every_row_handles_an_empty_object() {
    for row in [Release::OLDEST, Release::from_minor(34).unwrap()]
        .iter()
        .flat_map(|release| catalog(*release, &[]).unwrap().resources().to_vec())
    {
        let (mut object, mut errors) = (row.schema().zero(), FieldErrors::new());
        let write = Write {
            old: None,
            subresource: "",
            user: &User::api_server(),
        };
        row.rules.default(&mut object);
        row.rules.prepare(write, &mut object);
        assert_eq!(
            row.rules.coerce(&mut object).unwrap(),
            [""; 0],
            "{}",
            row.kind
        );
        row.rules.validate(write, &object, &mut errors);
        assert!(row.storage.is_none() || !errors.is_empty(), "{}", row.kind);
        assert_eq!(
            row.rules.row(&object)["cells"].items().len(),
            row.rules.columns().len()
        );
    }
}

#[test]
fn roles_and_bindings() {
    subject(
        "rbac.authorization.k8s.io/v1/roles",
        "metadata: {name: 'A:b'}",
    )
    .check_creates(&[(
        "rules: [{verbs: [get], nonResourceURLs: [/]}]",
        "rules[0].nonResourceURLs: Invalid value",
    )]);
    let bindings = subject(
        "rbac.authorization.k8s.io/v1/clusterrolebindings",
        "{roleRef: {kind: ClusterRole, name: r}, subjects: [{kind: User, name: u}]}",
    );
    bindings.check_creates(&[(
        "subjects: [{kind: ServiceAccount, name: s}]",
        "subjects[0].namespace: Required value",
    )]);
    bindings.check_updates("", &[("roleRef: {name: other}", "roleRef: Invalid value")]);
}

#[test]
fn storage() {
    subject("storage.k8s.io/v1/storageclasses", "provisioner: a.b/c").check_updates(
        "",
        &[
            ("parameters: {a: b}", "parameters: Forbidden"),
            ("allowVolumeExpansion: true", ""),
        ],
    );
    subject("storage.k8s.io/v1/csidrivers", "{}").check_creates(&[(
        "spec: {tokenRequests: [{audience: a, expirationSeconds: 1}]}",
        "spec.tokenRequests[0].expirationSeconds: Invalid value",
    )]);
    subject(
        "storage.k8s.io/v1/volumeattachments",
        "spec: {attacher: a, nodeName: b, source: {persistentVolumeName: v}}",
    )
    .check_updates("", &[("spec: {nodeName: c}", "spec: Invalid value")]);
}

#[test]
fn budgets_classes_and_leases() {
    subject("policy/v1/poddisruptionbudgets", "spec: {minAvailable: 1}").check_creates(&[
        ("spec: {maxUnavailable: 1}", "spec: Invalid value"),
        (
            "spec: {minAvailable: 101%}",
            "spec.minAvailable: Invalid value",
        ),
    ]);
    subject("scheduling.k8s.io/v1/priorityclasses", "{}").check_creates(&[
        ("value: 1000000001", "value: Forbidden"),
        ("metadata: {name: system-a}", "metadata.name: Forbidden"),
    ]);
    subject("node.k8s.io/v1/runtimeclasses", "handler: h")
        .check_updates("", &[("handler: i", "handler: Invalid value")]);
    subject("coordination.k8s.io/v1/leases", "{}").check_creates(&[(
        "spec: {leaseDurationSeconds: 0}",
        "spec.leaseDurationSeconds: Invalid value",
    )]);
}

#[test]
fn priority_levels_rename_their_shares() {
    let levels = subject_in(
        Release::OLDEST,
        "flowcontrol.apiserver.k8s.io/v1beta2/prioritylevelconfigurations",
        "spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}",
    );
    levels.check_creates(&[(
        "spec: {limited: {limitResponse: {queuing: {handSize: 11}}}}",
        "spec.limited.limitResponse.queuing.handSize: Invalid value",
    )]);
    let stored = levels
        .row
        .rules
        .convert(
            levels.create("{}").object,
            "flowcontrol.apiserver.k8s.io/v1beta3",
        )
        .unwrap();
    assert_has(
        &stored,
        "spec: {limited: {nominalConcurrencyShares: 30, assuredConcurrencyShares: null}}",
    );
}

#[test]
fn only_the_approval_subresource_approves() {
    use base64::Engine;
    let request = rcgen::CertificateParams::default()
        .serialize_request(&rcgen::KeyPair::generate().unwrap())
        .unwrap()
        .pem()
        .unwrap();
    let base = format!(
        "spec: {{request: {}, signerName: a.b/c, usages: [any], username: forged}}",
        base64::prelude::BASE64_STANDARD.encode(request)
    );
    let requests = subject("certificates.k8s.io/v1/certificatesigningrequests", &base);
    assert_eq!(
        requests.create("{}").object["spec"]["username"].text(),
        User::api_server().name
    );
    requests.check_creates(&[("spec: {request: aGk=}", "spec.request: Invalid value")]);
    let approved = "status: {conditions: [{type: Approved, status: 'True'}]}";
    requests.check_updates("approval", &[(approved, "")]);
    requests.check_updates("status", &[(approved, "status.conditions: Forbidden")]);
}

#[test]
fn a_generation_that_the_writer_chose_does_not_overflow() {
    let base = format!("metadata: {{generation: {}}}", i64::MAX);
    let changed = subject("storage.k8s.io/v1/csidrivers", &base)
        .update(&[("", "spec: {podInfoOnMount: true}")]);
    assert_eq!(changed.object.generation(), i64::MAX);
}
