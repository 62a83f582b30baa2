//! What is charged to a quota.

use pintle_value::value;

use super::Cluster;

async fn with_quota(spec: &str, hard: &str, used: &str) -> Cluster {
    let cluster = Cluster::new().await;
    cluster
        .set(
            "resourcequotas",
            &format!("spec: {{{spec}}}, status: {{hard: {{{hard}}}, used: {{{used}}}}}"),
        )
        .await;
    cluster
}

#[tokio::test]
async fn usage_adds_up_to_the_limit() {
    let cluster = with_quota("", "cpu: 1, pods: 9, secrets: 1", "cpu: 0, pods: 0").await;
    let pod = "spec: {containers: [{resources: {requests: {cpu: 600m}}}]}";
    let cases = [
        (pod, ""),
        (
            pod,
            "exceeded quota: x, requested: cpu=600m, used: cpu=600m, limited: cpu=1",
        ),
        ("spec: {containers: [{name: c}]}", "must specify cpu for: c"),
    ];
    cluster.check("pods", &cases).await;
    cluster.check("secrets", &[("", "status unknown")]).await;
    assert_eq!(
        cluster
            .table("resourcequotas")
            .get("a", "x")
            .unwrap()
            .unwrap()["status"]["used"],
        value!({"cpu": "600m", "pods": "1"})
    );
}

#[tokio::test]
async fn racing_creates_never_exceed_it() {
    let cluster = with_quota("", "count/configmaps: 5", "count/configmaps: 0").await;
    let verdicts =
        futures_util::future::join_all((0..20).map(|_| cluster.admit("configmaps", ""))).await;
    assert_eq!(verdicts.iter().flatten().count(), 5);
}

#[tokio::test]
async fn an_update_is_charged_what_it_adds_or_brings_into_scope() {
    let cluster = with_quota("", "services.nodeports: 1", "services.nodeports: 1").await;
    cluster
        .set("services", "spec: {type: NodePort, ports: [{port: 1}]}")
        .await;
    cluster
        .check(
            "services",
            &[
                ("spec: {type: NodePort, ports: [{port: 2}]}", ""),
                (
                    "spec: {type: NodePort, ports: [{port: 1}, {port: 2}]}",
                    "exceeded",
                ),
            ],
        )
        .await;

    let cluster = with_quota("scopes: [Terminating]", "pods: 0", "pods: 0").await;
    let cases = [
        ("", ""),
        ("spec: {activeDeadlineSeconds: 5}", "exceeded quota"),
    ];
    cluster.check("pods", &cases).await;
    cluster.set("pods", "").await;
    cluster.check("pods", &cases).await;
}
