use super::*;

const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";

fn job(name: &str, script: &str, restart_policy: &str, spec: Value) -> Value {
    let template = template(name, script, json!({"restartPolicy": restart_policy}));
    json!({"metadata": {"name": name}, "spec": merged(json!({"template": template}), spec)})
}

#[tokio::test]
async fn each_way_of_ending() {
    let cluster = Cluster::of(1).await;
    let fatal = json!({"podFailurePolicy": {"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}]}});
    let per_index = json!({"completions": 2, "parallelism": 2, "completionMode": "Indexed", "backoffLimitPerIndex": 1});
    let leader = json!({"completions": 9, "completionMode": "Indexed", "successPolicy": {"rules": [{"succeededIndexes": "0"}]}});
    for (script, policy, spec, ending, reason, counts) in [
        (
            "exit=0,after=10ms",
            "Never",
            json!({"completions": 5, "parallelism": 2}),
            "Complete",
            "CompletionsReached",
            json!([5, null]),
        ),
        (
            "exit=1",
            "Never",
            json!({"backoffLimit": 2}),
            "Failed",
            "BackoffLimitExceeded",
            json!([null, 3]),
        ),
        (
            "crash-loop",
            "OnFailure",
            json!({"backoffLimit": 2}),
            "Failed",
            "BackoffLimitExceeded",
            json!([null, 1]),
        ),
        (
            "exit=42",
            "Never",
            fatal,
            "Failed",
            "PodFailurePolicy",
            json!([null, 1]),
        ),
        (
            "run",
            "Never",
            json!({"activeDeadlineSeconds": 2}),
            "Failed",
            "DeadlineExceeded",
            json!([null, 1]),
        ),
        (
            "exit=1",
            "Never",
            per_index,
            "Failed",
            "FailedIndexes",
            json!([null, 4]),
        ),
        (
            "",
            "Never",
            leader,
            "Complete",
            "SuccessPolicy",
            json!([1, null]),
        ),
    ] {
        cluster
            .create(JOBS, job("work", script, policy, spec))
            .await;
        let ended = cluster
            .one(JOBS, "work", |job| {
                condition(job, ending)["status"] == "True"
            })
            .await;
        assert_eq!(condition(&ended, ending)["reason"], reason);
        assert_eq!(
            json!([ended["status"]["succeeded"], ended["status"]["failed"]]),
            counts,
            "{reason}"
        );
        cluster
            .patch(
                JOBS,
                "work",
                json!({"spec": {"ttlSecondsAfterFinished": 0}}),
            )
            .await;
        cluster.all(JOBS, <[_]>::is_empty).await;
        cluster.all(PODS, <[_]>::is_empty).await;
    }
}

#[tokio::test]
async fn suspension_and_deletion_leave_no_pod_and_count_no_failure() {
    let cluster = Cluster::of(1).await;
    cluster
        .create(JOBS, job("work", "run", "Never", json!({})))
        .await;
    for (is_suspended, pods) in [(false, 1), (true, 0), (false, 1)] {
        cluster
            .patch(JOBS, "work", json!({"spec": {"suspend": is_suspended}}))
            .await;
        cluster.ready_pods(pods).await;
    }
    let resumed = cluster
        .one(JOBS, "work", |job| {
            job["status"]["ready"] == 1 && condition(job, "Suspended")["reason"] == "JobResumed"
        })
        .await;
    assert!(resumed["status"]["failed"].is_null());
    cluster
        .delete(JOBS, "work?propagationPolicy=Background")
        .await;
    cluster.ready_pods(0).await;
}

#[tokio::test]
async fn a_cron_job_makes_up_for_the_last_time_that_it_missed() {
    let (cluster, path) = (
        Cluster::of(1).await,
        "/apis/batch/v1/namespaces/default/cronjobs",
    );
    let spec = json!({"schedule": "@yearly", "jobTemplate": {"spec": job("", "", "Never", json!({}))["spec"]}});
    cluster
        .create(path, json!({"metadata": {"name": "yearly"}, "spec": spec}))
        .await;
    cluster
        .patch(
            path,
            "yearly/status",
            json!({"status": {"lastScheduleTime": "2001-01-01T00:00:00Z"}}),
        )
        .await;
    let done = cluster
        .one(path, "yearly", |it| {
            it["status"]["lastSuccessfulTime"].is_string() && it["status"]["active"].is_null()
        })
        .await;
    assert!(
        done["status"]["lastScheduleTime"]
            .as_str()
            .unwrap()
            .ends_with("-01-01T00:00:00Z")
    );
    assert_eq!(
        at(
            &cluster.all(JOBS, |_| true).await,
            "/metadata/ownerReferences/0/name"
        ),
        ["yearly"]
    );
}
