use crate::testing::*;

const SPEC: &str = "{template: {spec: {restartPolicy: Never, containers: [{name: a, image: b}]}}}";

fn jobs() -> Subject {
    subject("batch/v1/jobs", &format!("spec: {SPEC}"))
}

#[test]
fn jobs_get_a_selector() {
    let expected = "spec: {completions: 1, backoffLimit: 6, selector: {matchLabels: {batch.kubernetes.io/controller-uid: u}}, template: {metadata: {labels: {job-name: a}}}}";
    assert_has(&jobs().create("{}").object, expected);
    jobs().check_creates(&[
        (
            "spec: {backoffLimitPerIndex: 1}",
            "spec.backoffLimitPerIndex: Invalid value",
        ),
        (
            "spec: {completionMode: Indexed, successPolicy: {rules: [{succeededIndexes: '1'}]}}",
            "spec.successPolicy.rules[0].succeededIndexes: Invalid value",
        ),
        (
            "spec: {podFailurePolicy: {rules: [{action: Ignore}]}}",
            "spec.podFailurePolicy.rules[0]: Invalid value",
        ),
    ]);
}

#[test]
fn only_a_suspended_job_can_be_moved() {
    let moved = ("", "spec: {template: {spec: {nodeSelector: {a: b}}}}");
    assert_eq!(
        jobs().update(&[moved]).faults,
        "spec.template: Invalid value"
    );
    assert_eq!(
        jobs()
            .update(&[("", "spec: {suspend: true}"), moved])
            .faults,
        ""
    );
}

#[test]
fn a_status_is_consistent_and_moves_forward() {
    jobs().check_updates(
        "status",
        &[
            ("status: {ready: 1}", "status.ready: Invalid value"),
            (
                "status: {completedIndexes: '0'}",
                "status.completedIndexes: Invalid value",
            ),
        ],
    );
    assert_eq!(
        jobs()
            .update(&[
                ("status", "status: {failed: 2}"),
                ("status", "status: {failed: 1}")
            ])
            .faults,
        "status.failed: Invalid value"
    );
}

#[test]
fn cron_jobs() {
    subject(
        "batch/v1/cronjobs",
        &format!("spec: {{schedule: '@daily', jobTemplate: {{spec: {SPEC}}}}}"),
    )
    .check_creates(&[
        ("spec: {timeZone: Europe/Paris}", ""),
        ("spec: {timeZone: Local}", "spec.timeZone: Invalid value"),
        (
            "spec: {schedule: 'TZ=UTC @daily'}",
            "spec.schedule: Invalid value",
        ),
    ]);
}
