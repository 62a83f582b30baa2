use crate::testing::*;

fn workload(plural: &str) -> Subject {
    subject(
        &format!("apps/v1/{plural}"),
        "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: b}]}}}",
    )
}

#[test]
fn every_workload_selects_its_lasting_pods() {
    for plural in ["deployments", "daemonsets", "replicasets", "statefulsets"] {
        workload(plural).check_creates(&[
            (
                "spec: {selector: {matchLabels: {a: c}}}",
                "spec.template.metadata.labels: Invalid value",
            ),
            (
                "spec: {selector: {matchLabels: null}}",
                "spec.selector: Invalid value",
            ),
            (
                "spec: {template: {spec: {restartPolicy: Never}}}",
                "spec.template.spec.restartPolicy: Unsupported value",
            ),
        ]);
        let generation = |subresource, patch| {
            workload(plural)
                .update(&[(subresource, patch)])
                .object
                .generation()
        };
        let slower = "spec: {minReadySeconds: 5}";
        assert_eq!(
            [
                generation("", slower),
                generation("status", slower),
                generation("", "metadata: {labels: {a: b}}")
            ],
            [2, 1, 1]
        );
    }
}

#[test]
fn strategies() {
    assert_has(
        &workload("deployments").create("{}").object,
        "spec: {replicas: 1, strategy: {rollingUpdate: {maxSurge: 25%}}}",
    );
    workload("deployments").check_creates(&[(
        "spec: {strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0%}}}",
        "spec.strategy.rollingUpdate.maxUnavailable: Invalid value",
    )]);
    workload("daemonsets").check_creates(&[(
        "spec: {updateStrategy: {rollingUpdate: {maxSurge: 1}}}",
        "spec.updateStrategy.rollingUpdate.maxSurge: Invalid value",
    )]);
}

#[test]
fn a_stateful_set_mounts_its_claims_and_cannot_change_them() {
    let claims = "volumeClaimTemplates: [{metadata: {name: v}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]";
    let mount = "template: {spec: {containers: [{name: a, image: b, volumeMounts: [{name: v, mountPath: /v}]}]}}";
    workload("statefulsets").check_creates(&[(&format!("spec: {{{claims}, {mount}}}"), "")]);
    workload("statefulsets").check_updates(
        "",
        &[
            (&format!("spec: {{{claims}}}"), "spec: Forbidden"),
            ("spec: {replicas: 3}", ""),
        ],
    );
}

#[test]
fn counts_in_a_status_agree() {
    workload("replicasets").check_updates(
        "status",
        &[(
            "status: {replicas: 1, readyReplicas: 2}",
            "status.readyReplicas: Invalid value",
        )],
    );
}
