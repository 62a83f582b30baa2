use crate::testing::*;

#[test]
fn ingresses() {
    subject(
        "networking.k8s.io/v1/ingresses",
        "spec: {defaultBackend: {service: {name: s, port: {number: 80}}}}",
    )
    .check_creates(&[
        ("spec: {defaultBackend: null}", "spec: Invalid value"),
        (
            "spec: {defaultBackend: {service: {port: {name: http}}}}",
            "spec.defaultBackend: Invalid value",
        ),
        (
            "spec: {rules: [{host: 192.0.2.1}, {host: '*.a.b'}]}",
            "spec.rules[0].host: Invalid value",
        ),
    ]);
}

#[test]
fn policies() {
    let policies = subject(
        "networking.k8s.io/v1/networkpolicies",
        "spec: {egress: [{ports: [{port: 80}]}]}",
    );
    assert_has(
        &policies.create("{}").object,
        "spec: {policyTypes: [Ingress, Egress], egress: [{ports: [{protocol: TCP}]}]}",
    );
    policies.check_creates(&[(
        "spec: {ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.0.0.0/8]}}]}]}",
        "spec.ingress[0].from[0].ipBlock.except[0]: Invalid value",
    )]);
}

#[test]
fn addresses() {
    subject(
        "networking.k8s.io/v1/servicecidrs",
        "spec: {cidrs: [10.0.0.0/24]}",
    )
    .check_updates(
        "",
        &[
            ("spec: {cidrs: [10.0.0.0/24, 'fd00::/112']}", ""),
            (
                "spec: {cidrs: [10.0.1.0/24]}",
                "spec.cidrs[0]: Invalid value",
            ),
        ],
    );
    subject(
        "networking.k8s.io/v1/ipaddresses",
        "{metadata: {name: 'fd00::1'}, spec: {parentRef: {resource: r, name: a}}}",
    )
    .check_creates(&[(
        "metadata: {name: 'FD00::1'}",
        "metadata.name: Invalid value",
    )]);
    subject("discovery.k8s.io/v1/endpointslices", "addressType: IPv4").check_creates(&[
        (
            "endpoints: [{addresses: ['fd00::1']}]",
            "endpoints[0].addresses: Invalid value",
        ),
        ("ports: [{}, {}]", "ports[1].name: Duplicate value"),
    ]);
}

#[test]
fn only_a_new_slice_of_names_is_warned_of() {
    let slices = subject("discovery.k8s.io/v1/endpointslices", "addressType: FQDN");
    assert_eq!(slices.create("{}").warnings.len(), 1);
    assert_eq!(slices.update(&[("", "ports: [{}]")]).warnings, [""; 0]);
}
