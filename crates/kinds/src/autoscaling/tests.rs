use crate::testing::*;

fn autoscalers(version: &str) -> Subject {
    subject(
        &format!("autoscaling/{version}/horizontalpodautoscalers"),
        "spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}",
    )
}

#[test]
fn both_versions_have_the_rules_of_v2() {
    autoscalers("v2").check_creates(&[
        ("spec: {minReplicas: 6}", "spec.maxReplicas: Invalid value"),
        (
            "spec: {metrics: [{type: Pods}]}",
            "spec.metrics[0].pods: Required value",
        ),
    ]);
    autoscalers("v1").check_creates(&[(
        "spec: {targetCPUUtilizationPercentage: 0}",
        "spec.metrics[0].resource.target.averageUtilization: Invalid value",
    )]);
    assert_eq!(
        autoscalers("v1").cells(&autoscalers("v1").create("{}").object)[..2],
        ["Deployment/a", "cpu: <unknown>/80%"]
    );
}

#[test]
fn nothing_is_lost_through_v1() {
    let newer = autoscalers("v2");
    for spec in [
        "{behavior: {}}",
        "{metrics: [{type: Pods, pods: {metric: {name: m, selector: {matchLabels: {a: b}}}, target: {type: AverageValue, averageValue: 10}}}]}",
        "{metrics: [{type: Object, object: {describedObject: {kind: Service, name: s}, metric: {name: m}, target: {type: Value, value: 2k}}}]}",
        "{metrics: [{type: External, external: {metric: {name: m}, target: {type: AverageValue, averageValue: 3}}}]}",
    ] {
        let created = newer.create(&format!("spec: {spec}"));
        let older = newer
            .row
            .rules
            .convert(created.object.clone(), "autoscaling/v1")
            .unwrap();
        assert_eq!(
            (created.faults.as_str(), older.annotations().len()),
            ("", 1)
        );
        assert_eq!(
            newer.row.rules.convert(older, "autoscaling/v2"),
            Ok(created.object)
        );
    }
}
