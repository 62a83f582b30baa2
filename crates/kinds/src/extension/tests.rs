use crate::testing::*;

#[test]
fn webhooks() {
    let configurations = subject(
        "admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
        "{}",
    );
    for (fields, fault) in [
        (
            "clientConfig: {url: 'http://a'}",
            "clientConfig.url: Invalid value",
        ),
        ("clientConfig: {}", "clientConfig: Required value"),
        (
            "clientConfig: {url: 'https://a'}, matchConditions: [{name: a, expression: '1 + 1'}]",
            "matchConditions[0].expression: Invalid value",
        ),
        (
            "clientConfig: {url: 'https://a'}, rules: [{operations: ['*'], apiGroups: [''], apiVersions: [v1], resources: ['*', pods]}]",
            "rules[0].resources: Invalid value",
        ),
    ] {
        let sent = format!(
            "webhooks: [{{name: a.b.c, sideEffects: None, admissionReviewVersions: [v1], {fields}}}]"
        );
        assert_eq!(
            configurations.create(&sent).faults,
            format!("webhooks[0].{fault}")
        );
    }
}

#[test]
fn expressions_see_only_what_the_policy_declares() {
    let base = "spec: {matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [pods]}]}, validations: [{expression: 'true'}]}";
    subject("admissionregistration.k8s.io/v1/validatingadmissionpolicies", base).check_creates(&[
        ("spec: {validations: [{expression: 'params.a'}]}", "spec.validations[0].expression: Invalid value"),
        ("spec: {variables: [{name: v, expression: '1'}], validations: [{expression: 'variables.v > 0'}]}", ""),
    ]);
}

#[test]
fn api_services() {
    let services = subject(
        "apiregistration.k8s.io/v1/apiservices",
        "{metadata: {name: v1.a.b}, spec: {group: a.b, version: v1, groupPriorityMinimum: 1, versionPriority: 1}}",
    );
    services.check_creates(&[("spec: {version: v2}", "metadata.name: Invalid value")]);
    assert_eq!(
        services.cells(&services.create("{}").object)[..2],
        ["Local", "True"]
    );
}
