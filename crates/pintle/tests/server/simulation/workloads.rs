use super::*;

const SETS: &str = "/apis/apps/v1/namespaces/default/replicasets";
const STATEFUL_SETS: &str = "/apis/apps/v1/namespaces/default/statefulsets";
const DAEMON_SETS: &str = "/apis/apps/v1/namespaces/default/daemonsets";
const REVISION: &str = "/metadata/annotations/deployment.kubernetes.io~1revision";

fn progress(reason: &str) -> impl Fn(&Value) -> bool {
    move |it| {
        it["status"]["observedGeneration"] == it["metadata"]["generation"]
            && condition(it, "Progressing")["reason"] == reason
    }
}

#[tokio::test]
async fn a_broken_rollout_stalls_within_its_limits_and_is_undone() {
    let cluster = Cluster::of(2).await;
    cluster
        .create(
            DEPLOYMENTS,
            workload(
                "web",
                json!({}),
                json!({"replicas": 4, "progressDeadlineSeconds": 1, "revisionHistoryLimit": 1}),
            ),
        )
        .await;
    assert_eq!(
        at(&cluster.ready_pods(4).await, "/spec/nodeName"),
        ["node-1", "node-1", "node-2", "node-2"]
    );
    cluster
        .patch(
            DEPLOYMENTS,
            "web",
            new_template("app:2", Some("image-pull-error")),
        )
        .await;
    let is_stuck = |it: &Value| {
        progress("ProgressDeadlineExceeded")(it) && it["status"]["updatedReplicas"] == 2
    };
    let stalled = cluster.one(DEPLOYMENTS, "web", is_stuck).await;
    assert_eq!(
        (
            &stalled["status"]["replicas"],
            &stalled["status"]["availableReplicas"]
        ),
        (&json!(5), &json!(3))
    );

    cluster
        .patch(DEPLOYMENTS, "web", new_template("app:1", None))
        .await;
    cluster
        .one(DEPLOYMENTS, "web", progress("NewReplicaSetAvailable"))
        .await;
    assert_eq!(at(&cluster.all(SETS, |_| true).await, REVISION), ["2", "3"]);
    cluster
        .patch(DEPLOYMENTS, "web", new_template("app:3", None))
        .await;
    cluster.all(PODS, all_run("app:3", 4)).await;
    cluster
        .all(SETS, |sets| at(sets, REVISION) == ["3", "4"])
        .await;
}

#[tokio::test]
async fn a_paused_deployment_scales_and_recreates_when_resumed() {
    let cluster = Cluster::of(1).await;
    cluster
        .create(
            DEPLOYMENTS,
            workload("web", json!({}), json!({"strategy": {"type": "Recreate"}})),
        )
        .await;
    cluster.ready_pods(1).await;
    let mut paused = new_template("app:2", None);
    paused["spec"] = merged(
        paused["spec"].take(),
        json!({"paused": true, "replicas": 2}),
    );
    cluster.patch(DEPLOYMENTS, "web", paused).await;
    cluster.all(PODS, all_run("app:1", 2)).await;
    cluster
        .one(DEPLOYMENTS, "web", progress("DeploymentPaused"))
        .await;
    cluster
        .patch(DEPLOYMENTS, "web", json!({"spec": {"paused": false}}))
        .await;
    cluster
        .all(PODS, |pods| {
            let images = at(pods, "/spec/containers/0/image");
            assert_eq!(images.first(), images.last());
            all_run("app:2", 2)(pods)
        })
        .await;
}

#[tokio::test]
async fn a_replica_set_adopts_and_lets_go() {
    let cluster = Cluster::of(1).await;
    cluster.create(PODS, pod("web", "", json!({}))).await;
    cluster
        .create(SETS, workload("web", json!({}), json!({})))
        .await;
    cluster
        .one(PODS, "web", |pod| {
            pod["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet"
        })
        .await;
    cluster
        .patch(
            PODS,
            "web",
            json!({"metadata": {"labels": {"app": "quarantined"}}}),
        )
        .await;
    let pods = cluster.ready_pods(2).await;
    assert_eq!(at(&pods, "/metadata/ownerReferences/0/name"), ["web"]);
    assert_eq!(
        at(&pods[1..], "/metadata/managedFields/0/manager"),
        ["kube-controller-manager"]
    );
    assert_eq!(
        cluster.event("SuccessfulCreate").await["source"]["component"],
        "replicaset-controller"
    );
}

#[tokio::test]
async fn a_stateful_set_keeps_order_its_partition_and_its_retention_policy() {
    let (cluster, claims) = (
        Cluster::of(1).await,
        &format!("{CORE}/persistentvolumeclaims"),
    );
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let spec = json!({
        "replicas": 3, "serviceName": "db", "volumeClaimTemplates": [claim], "template": template("db", "unready", json!({})),
        "updateStrategy": {"rollingUpdate": {"partition": 2}}, "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
    });
    cluster
        .create(STATEFUL_SETS, workload("db", json!({}), spec))
        .await;
    for (count, name) in ["db-0", "db-1", "db-2"].into_iter().enumerate() {
        cluster
            .one(PODS, name, |pod| pod["status"]["phase"] == "Running")
            .await;
        assert_eq!(cluster.all(PODS, |_| true).await.len(), count + 1);
        cluster
            .patch(PODS, name, json!({"metadata": {"annotations": null}}))
            .await;
    }
    cluster
        .patch(STATEFUL_SETS, "db", new_template("app:2", None))
        .await;
    cluster
        .one(STATEFUL_SETS, "db", |set| {
            set["status"]["observedGeneration"] == 2 && set["status"]["updatedReplicas"] == 1
        })
        .await;
    assert_eq!(
        at(&cluster.ready_pods(3).await, "/spec/containers/0/image"),
        ["app:1", "app:1", "app:2"]
    );
    cluster
        .patch(STATEFUL_SETS, "db", json!({"spec": {"replicas": 1}}))
        .await;
    cluster
        .all(claims, |all| at(all, "/metadata/name") == ["data-db-0"])
        .await;
    cluster
        .all("/api/v1/persistentvolumes", |all| {
            at(all, "/status/phase") == ["Bound"]
        })
        .await;
}

#[tokio::test]
async fn a_daemon_set_follows_the_nodes_and_rolls_either_way() {
    let cluster = Cluster::of(2).await;
    cluster
        .create(DAEMON_SETS, workload("agent", json!({}), json!({})))
        .await;
    cluster
        .create("/api/v1/nodes", json!({"metadata": {"name": "foreign"}}))
        .await;
    cluster
        .create(
            "/api/v1/nodes",
            json!({"metadata": {"name": "added", "labels": {"pintle/simulated": "true"}}}),
        )
        .await;
    assert_eq!(
        at(&cluster.ready_pods(3).await, "/spec/nodeName"),
        ["added", "node-1", "node-2"]
    );
    cluster
        .patch(DAEMON_SETS, "agent", new_template("app:2", Some("unready")))
        .await;
    cluster
        .one(DAEMON_SETS, "agent", |set| {
            set["status"]["updatedNumberScheduled"] == 1 && set["status"]["numberAvailable"] == 2
        })
        .await;
    let mut surging = new_template("app:3", None);
    surging["spec"]["updateStrategy"] =
        json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    cluster.patch(DAEMON_SETS, "agent", surging).await;
    cluster.all(PODS, all_run("app:3", 3)).await;
    cluster.delete("/api/v1/nodes", "added").await;
    cluster.ready_pods(2).await;
}
