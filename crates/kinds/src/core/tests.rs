use pintle_api::View;
use pintle_api::core_v1::ServiceMut;

use crate::service::{choose_families, keep_allocations};
use crate::testing::*;
use crate::{Features, Release};

#[test]
fn config_maps_and_secrets() {
    let maps = subject("configmaps", "{immutable: true, data: {a: b}}");
    maps.check_creates(&[
        ("data: {a/b: c}", "data[a/b]: Invalid value"),
        ("binaryData: {a: aGk=}", "data[a]: Invalid value"),
    ]);
    maps.check_updates(
        "",
        &[
            ("data: {a: c}", "data: Forbidden"),
            ("immutable: false", "immutable: Forbidden"),
            ("metadata: {labels: {a: b}}", ""),
        ],
    );
    let secrets = subject("secrets", "stringData: {a: hi}");
    assert_has(
        &secrets.create("{}").object,
        "{type: Opaque, data: {a: aGk=}, stringData: null}",
    );
    secrets.check_creates(&[(
        "type: kubernetes.io/tls",
        "data[tls.crt]: Required value; data[tls.key]: Required value",
    )]);
}

#[test]
fn a_namespace_keeps_its_finalizer_until_it_is_finalized() {
    let namespaces = subject("namespaces", "{}");
    let emptied = "spec: {finalizers: []}";
    assert_has(
        &namespaces.update(&[("", emptied)]).object,
        "{metadata: {labels: {kubernetes.io/metadata.name: a}}, spec: {finalizers: [kubernetes]}}",
    );
    assert_has(
        &namespaces.update(&[("finalize", emptied)]).object,
        "spec: {finalizers: null}",
    );
}

#[test]
fn events_are_shared_by_two_groups() {
    let base = "{eventTime: '2001-02-03T04:05:06.000000Z', type: Normal, reason: R, action: A, note: hi, reportingController: c, reportingInstance: i}";
    let events = subject("events.k8s.io/v1/events", base);
    events.check_creates(&[
        ("deprecatedCount: 2", "count: Invalid value"),
        ("reason: null", "reason: Required value"),
    ]);
    events.check_updates("", &[("note: bye", "message: Invalid value")]);
    let event = events.create("{}").object;
    let core = events.row.rules.convert(event.clone(), "v1").unwrap();
    assert_has(&core, "{message: hi, reportingComponent: c}");
    assert_eq!(
        events.row.rules.convert(core, "events.k8s.io/v1"),
        Ok(event)
    );
}

#[test]
fn services() {
    let services = subject(
        "services",
        "spec: {type: NodePort, clusterIP: 10.0.0.5, clusterIPs: [10.0.0.5], ports: [{port: 80, nodePort: 30000}]}",
    );
    services.check_creates(&[
        (
            "spec: {type: ClusterIP}",
            "spec.ports[0].nodePort: Forbidden",
        ),
        (
            "spec: {externalIPs: [127.0.0.1]}",
            "spec.externalIPs[0]: Invalid value",
        ),
        (
            "spec: {ipFamilies: [IPv6]}",
            "spec.clusterIPs[0]: Invalid value",
        ),
    ]);
    services.check_updates(
        "",
        &[(
            "spec: {clusterIP: 10.0.0.6, clusterIPs: [10.0.0.6]}",
            "spec.clusterIPs[0]: Invalid value",
        )],
    );
    let renamed = services.update(&[("", "spec: {type: ExternalName, externalName: a.b}")]);
    assert_has(
        &renamed.object,
        "spec: {clusterIP: null, externalTrafficPolicy: null, ports: [{nodePort: null, targetPort: 80}]}",
    );
}

#[test]
fn families_follow_the_policy_and_the_cluster() {
    let dual = "{type: ClusterIP, clusterIP: 10.0.0.5, clusterIPs: [10.0.0.5, 'fd00::5'], ipFamilies: [IPv4, IPv6], ipFamilyPolicy: RequireDualStack}";
    for (old, sent, configured, expected) in [
        ("null", "{}", &["IPv6", "IPv4"][..], Some("[IPv6]")),
        (
            "null",
            "{ipFamilyPolicy: PreferDualStack}",
            &["IPv4"],
            Some("[IPv4]"),
        ),
        (
            "null",
            "{ipFamilyPolicy: RequireDualStack}",
            &["IPv4"],
            None,
        ),
        ("null", "{clusterIP: None}", &["IPv4"], Some("[IPv4, IPv6]")),
        (
            "null",
            "{clusterIP: 'fd00::5', ipFamilyPolicy: PreferDualStack}",
            &["IPv4", "IPv6"],
            Some("[IPv6, IPv4]"),
        ),
        (dual, "{}", &["IPv4", "IPv6"], Some("[IPv4, IPv6]")),
        (
            dual,
            "{ipFamilyPolicy: SingleStack}",
            &["IPv4", "IPv6"],
            Some("[IPv4]"),
        ),
        (dual, "{ipFamilies: [IPv4]}", &["IPv4", "IPv6"], None),
    ] {
        let (old, mut service) = (parse(old), parse(&format!("spec: {sent}")));
        keep_allocations(ServiceMut::new(&mut service).spec(), View::new(&old));
        let (new, features) = (ServiceMut::new(&mut service), Features::of(Release::NEWEST));
        let chosen = choose_families(new, View::new(&old), configured, features)
            .ok()
            .map(|()| service["spec"]["ipFamilies"].clone());
        assert_eq!(chosen, expected.map(parse), "{sent}");
    }
}

#[test]
fn only_a_new_cluster_ip_is_refused_for_its_leading_zeros() {
    let faults = |old: &str, address: &str| {
        let spec = format!("spec: {{clusterIP: {address}, clusterIPs: [192.0.2.07]}}");
        let (old, mut service) = (parse(old), parse(&spec));
        let (new, features) = (ServiceMut::new(&mut service), Features::of(Release::NEWEST));
        let chosen = choose_families(new, View::new(&old), &["IPv4"], features);
        chosen.err().map_or(0, |errors| errors.len())
    };
    assert_eq!(faults("{}", "192.0.2.07"), 1);
    assert_eq!(faults("{}", "192.0.2.8"), 2);
    assert_eq!(faults("clusterIPs: [192.0.2.07]", "192.0.2.07"), 0);
}

#[test]
fn a_claim_grows_only_once_it_is_bound() {
    let claims = subject(
        "persistentvolumeclaims",
        "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
    );
    let (grown, bound) = (
        ("", "spec: {resources: {requests: {storage: 2Gi}}}"),
        ("status", "status: {phase: Bound}"),
    );
    assert_eq!(claims.update(&[grown]).faults, "spec: Forbidden");
    assert_eq!(claims.update(&[bound, grown]).faults, "");
    claims.check_updates(
        "",
        &[(
            "spec: {volumeName: v, resources: {requests: {storage: 1073741824}}}",
            "",
        )],
    );
}

#[test]
fn volumes_nodes_limits_and_quotas() {
    let volumes = subject(
        "persistentvolumes",
        "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /}}",
    );
    volumes.check_creates(&[
        ("spec: {hostPath: null}", "spec: Required value"),
        (
            "spec: {persistentVolumeReclaimPolicy: Recycle}",
            "spec.persistentVolumeReclaimPolicy: Forbidden",
        ),
    ]);
    volumes.check_updates(
        "",
        &[(
            "spec: {hostPath: {path: /a}}",
            "spec.persistentvolumesource: Forbidden",
        )],
    );
    let nodes = subject(
        "nodes",
        "{spec: {podCIDR: 10.1.0.0/24}, status: {capacity: {cpu: 2}}}",
    );
    assert_has(
        &nodes.create("{}").object,
        "{spec: {podCIDRs: [10.1.0.0/24]}, status: {allocatable: {cpu: '2'}}}",
    );
    nodes.check_updates(
        "",
        &[("spec: {podCIDR: 10.2.0.0/24}", "spec.podCIDRs: Forbidden")],
    );
    subject("limitranges", "spec: {limits: []}").check_creates(&[(
        "spec: {limits: [{type: Pod, min: {cpu: 2}, max: {cpu: 1}}]}",
        "spec.limits[0].min[cpu]: Invalid value",
    )]);
    subject("resourcequotas", "spec: {hard: {cpu: 1}}").check_creates(&[
        ("spec: {scopes: [BestEffort]}", "spec.scopes: Invalid value"),
        (
            "spec: {hard: {pods: 500m}}",
            "spec.hard[pods]: Invalid value",
        ),
    ]);
    subject("endpoints", "{}").check_creates(&[(
        "subsets: [{addresses: [{ip: 169.254.0.1}]}]",
        "subsets[0].addresses[0].ip: Invalid value",
    )]);
}

#[test]
fn a_volumes_affinity_may_only_leave_a_beta_label() {
    const REFUSED: &str = "nodeAffinity: Invalid value";
    let affinity = |key| {
        let term = format!("{{matchExpressions: [{{key: {key}, operator: Exists}}]}}");
        format!("spec: {{nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}}}")
    };
    let volumes = subject(
        "persistentvolumes",
        "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /}}",
    );
    for (from, to, faults) in [
        ("beta.kubernetes.io/os", "kubernetes.io/os", ""),
        ("kubernetes.io/os", "beta.kubernetes.io/os", REFUSED),
        ("beta.kubernetes.io/a", "kubernetes.io/a", REFUSED),
    ] {
        let moved = volumes.update(&[("", &affinity(from)), ("", &affinity(to))]);
        assert_eq!(moved.faults, faults, "{from}");
    }
}

#[test]
fn a_node_holds_whole_pods() {
    subject("nodes", "status: {capacity: {pods: 1k, cpu: 1500m}}").check_creates(&[(
        "status: {allocatable: {pods: 1500m}}",
        "status.allocatable.pods: Invalid value",
    )]);
}

#[test]
fn the_table_of_endpoints_pairs_ports_with_addresses() {
    let endpoints = subject(
        "endpoints",
        "subsets: [{addresses: [{ip: 10.0.0.1}, {ip: 'fd00::1'}], \
         ports: [{name: a, port: 1}, {name: b, port: 2}]}, {addresses: [{ip: 10.0.0.2}]}]",
    );
    assert_eq!(
        endpoints.cells(&endpoints.create("{}").object)[0],
        "10.0.0.1:1,[fd00::1]:1,10.0.0.1:2 + 2 more..."
    );
}
