use super::*;

const NODES: &str = "/api/v1/nodes";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn hungry(cpu: &str, spec: Value) -> Value {
    merged(
        json!({"containers": [{"name": "main", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}]}),
        spec,
    )
}

impl Cluster {
    async fn refusal(&self, name: &str) -> Value {
        let pod = self
            .one(PODS, name, |pod| {
                condition(pod, "PodScheduled")["reason"] == "Unschedulable"
            })
            .await;
        condition(&pod, "PodScheduled")["message"].clone()
    }
}

#[tokio::test]
async fn a_pod_that_does_not_fit_says_why_and_is_placed_when_it_does() {
    let cluster = Cluster::of(2).await;
    cluster
        .patch(
            NODES,
            "node-2",
            json!({"spec": {"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]}}),
        )
        .await;
    cluster
        .create(PODS, pod("first", "", hungry("3", json!({}))))
        .await;
    cluster.ready_pods(1).await;
    cluster
        .create(PODS, pod("second", "", hungry("2", json!({}))))
        .await;
    let message =
        "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint {gpu: yes}.";
    assert_eq!(cluster.refusal("second").await, message);
    assert_eq!(cluster.event("FailedScheduling").await["message"], message);
    cluster.delete(PODS, "first").await;
    cluster.one(PODS, "second", is_ready).await;

    cluster
        .create(
            PODS,
            pod(
                "critical",
                "",
                hungry("3", json!({"priorityClassName": "system-node-critical"})),
            ),
        )
        .await;
    cluster.one(PODS, "critical", is_ready).await;
    assert_eq!(
        cluster.event("Preempted").await["involvedObject"]["name"],
        "second"
    );
}

#[tokio::test]
async fn pods_keep_apart_together_and_spread() {
    let cluster = Cluster::of(3).await;
    let term = |app: &str| json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}}]);
    cluster
        .create(
            PODS,
            pod(
                "friend",
                "",
                json!({"affinity": {"podAffinity": {REQUIRED: term("loner")}}}),
            ),
        )
        .await;
    assert_eq!(
        cluster.refusal("friend").await,
        "0/3 nodes are available: 3 node(s) didn't match pod affinity rules."
    );
    let lonely = json!({"nodeSelector": {"kubernetes.io/hostname": "node-3"}, "affinity": {"podAntiAffinity": {REQUIRED: term("web")}}});
    cluster.create(PODS, pod("loner", "", lonely)).await;
    assert_eq!(
        at(&cluster.ready_pods(2).await, "/spec/nodeName"),
        ["node-3", "node-3"]
    );

    let spread = merged(
        term("web")[0].take(),
        json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}),
    );
    cluster
        .create(
            DEPLOYMENTS,
            workload(
                "web",
                json!({"topologySpreadConstraints": [spread]}),
                json!({"replicas": 3}),
            ),
        )
        .await;
    let pods = cluster
        .all(PODS, |pods| {
            pods.iter()
                .any(|pod| condition(pod, "PodScheduled")["status"] == "False")
        })
        .await;
    assert_eq!(pods.len(), 5);
    let pods = cluster
        .all(PODS, |pods| {
            pods.iter().filter(|pod| is_ready(pod)).count() == 4
        })
        .await;
    assert_eq!(
        at(&pods, "/spec/nodeName"),
        ["node-1", "node-2", "node-3", "node-3"]
    );
}

#[tokio::test]
async fn a_local_volume_draws_its_pod() {
    let cluster = Cluster::of(2).await;
    let class = json!({"metadata": {"name": "local"}, "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
    cluster
        .create("/apis/storage.k8s.io/v1/storageclasses", class)
        .await;
    let shared = json!({"storageClassName": "local", "accessModes": ["ReadWriteOnce"]});
    let claim = merged(
        shared.clone(),
        json!({"resources": {"requests": {"storage": "1Gi"}}}),
    );
    cluster.create(PODS, pod("user", "", json!({"volumes": [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]}))).await;
    cluster.refusal("user").await;
    let place = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-2"]}]}]}});
    let volume = merged(
        shared,
        json!({"capacity": {"storage": "2Gi"}, "local": {"path": "/data"}, "nodeAffinity": place}),
    );
    cluster
        .create(
            "/api/v1/persistentvolumes",
            json!({"metadata": {"name": "disk"}, "spec": volume}),
        )
        .await;
    assert_eq!(
        cluster.one(PODS, "user", is_ready).await["spec"]["nodeName"],
        "node-2"
    );
    cluster.delete(PODS, "user").await;
    cluster
        .one("/api/v1/persistentvolumes", "disk", |it| {
            it["status"]["phase"] == "Released"
        })
        .await;
}

#[tokio::test]
async fn a_silent_node_loses_its_pods_and_others_are_left_alone() {
    let cluster = Cluster::of(2).await;
    let impatient = json!({"tolerations": [{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}]});
    cluster
        .create(DEPLOYMENTS, workload("web", impatient, json!({})))
        .await;
    assert_eq!(
        at(&cluster.ready_pods(1).await, "/spec/nodeName"),
        ["node-1"]
    );
    cluster
        .create(PODS, pod("abroad", "", json!({"nodeName": "foreign"})))
        .await;
    cluster
        .patch(
            NODES,
            "node-1",
            json!({"metadata": {"annotations": {"pintle/simulate": "unreachable"}}}),
        )
        .await;
    cluster
        .all(PODS, |pods| {
            pods.len() == 3
                && pods
                    .iter()
                    .any(|pod| is_ready(pod) && pod["spec"]["nodeName"] == "node-2")
        })
        .await;
    cluster
        .patch(
            NODES,
            "node-1",
            json!({"metadata": {"annotations": {"pintle/simulate": null}}}),
        )
        .await;
    assert_eq!(
        at(
            &cluster.all(PODS, |pods| pods.len() == 2).await,
            "/status/phase"
        ),
        ["Pending", "Running"]
    );
    cluster
        .one(NODES, "node-1", |node| node["spec"]["taints"].is_null())
        .await;
}
