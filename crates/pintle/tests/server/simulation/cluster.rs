use base64::Engine;

use super::*;

#[tokio::test]
async fn pods_follow_their_scripts() {
    let cluster = Cluster::of(1).await;
    let secret = json!({"containers": [{"name": "main", "image": "app:1", "envFrom": [{"secretRef": {"name": "key"}}]}]});
    for (name, script, spec, phase, reason) in [
        ("a", "pending", json!({}), "Pending", "ContainerCreating"),
        (
            "b",
            "image-pull-error",
            json!({}),
            "Pending",
            "ImagePullBackOff",
        ),
        ("c", "crash-loop", json!({}), "Running", "CrashLoopBackOff"),
        ("d", "crash", json!({}), "Pending", "InvalidSimulation"),
        ("e", "", secret, "Pending", "CreateContainerConfigError"),
    ] {
        cluster.create(PODS, pod(name, script, spec)).await;
        let stuck = cluster
            .one(PODS, name, |pod| {
                pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == reason
            })
            .await;
        assert_eq!(stuck["status"]["phase"], phase);
        cluster
            .patch(PODS, name, json!({"metadata": {"annotations": null}}))
            .await;
    }
    cluster
        .create(
            &format!("{CORE}/secrets"),
            json!({"metadata": {"name": "key"}}),
        )
        .await;
    let pods = cluster.ready_pods(5).await;
    assert!(
        at(&pods, "/status/podIP")
            .windows(2)
            .all(|pair| pair[0] != pair[1])
    );
    assert_eq!(condition(&pods[0], "Initialized")["status"], "True");
    assert_eq!(
        pods[2]["status"]["containerStatuses"][0]["lastState"]["terminated"]["exitCode"],
        1
    );
    for path in ["a/log", "a/exec?command=ls&stdout=true", "a/proxy/"] {
        let refusal = get(&cluster.client, &format!("{PODS}/{path}")).await.json();
        assert!(
            refusal["message"]
                .as_str()
                .unwrap()
                .contains("no container runs"),
            "{refusal}"
        );
    }
}

#[tokio::test]
async fn a_service_has_its_pods_in_slices() {
    let (cluster, slices) = (
        Cluster::of(2).await,
        "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
    );
    let sizes = |slices: &[Value]| {
        let own = slices
            .iter()
            .filter(|it| it["metadata"]["generateName"] == "web-");
        let mut sizes =
            Vec::from_iter(own.map(|it| it["endpoints"].as_array().map_or(0, Vec::len)));
        sizes.sort_unstable();
        sizes
    };
    let service = json!({"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": "http"}]}});
    cluster.create(&format!("{CORE}/services"), service).await;
    let serving = json!({"containers": [{"name": "main", "image": "app:1", "ports": [{"name": "http", "containerPort": 8080}]}]});
    cluster
        .create(
            DEPLOYMENTS,
            workload("web", serving, json!({"replicas": 103})),
        )
        .await;
    cluster.all(slices, |all| sizes(all) == [3, 100]).await;
    let endpoints = &format!("{CORE}/endpoints");
    let found = cluster
        .one(endpoints, "web", |it| {
            it["subsets"][0]["addresses"][102].is_object()
        })
        .await;
    assert_eq!(
        found["subsets"][0]["ports"],
        json!([{"port": 8080, "protocol": "TCP"}])
    );
    cluster.delete(DEPLOYMENTS, "web").await;
    cluster.all(slices, |all| sizes(all) == [0]).await;
    cluster.delete(&format!("{CORE}/services"), "web").await;
    cluster
        .all(endpoints, |all| at(all, "/metadata/name") == ["kubernetes"])
        .await;
}

#[tokio::test]
async fn a_quota_is_given_back_and_a_budget_limits_evictions() {
    let (cluster, quotas) = (Cluster::of(1).await, &format!("{CORE}/resourcequotas"));
    let budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
    cluster
        .create(
            quotas,
            json!({"metadata": {"name": "team"}, "spec": {"hard": {"pods": "2"}}}),
        )
        .await;
    cluster
        .one(quotas, "team", |it| it["status"]["used"]["pods"] == "0")
        .await;
    cluster
        .create(
            DEPLOYMENTS,
            workload("web", json!({}), json!({"replicas": 3})),
        )
        .await;
    cluster
        .one(DEPLOYMENTS, "web", |it| {
            condition(it, "ReplicaFailure")["reason"] == "FailedCreate"
        })
        .await;
    let name = at(&cluster.ready_pods(2).await, "/metadata/name")[0].to_owned();
    let budget = json!({"metadata": {"name": "web"}, "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}});
    cluster.create(budgets, budget).await;
    cluster
        .one(budgets, "web", |it| {
            it["status"]["expectedPods"] == 3 && it["status"]["currentHealthy"] == 2
        })
        .await;
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    assert_eq!(
        call(
            &cluster.client,
            "POST",
            &format!("{PODS}/{name}/eviction"),
            eviction
        )
        .await
        .code,
        429
    );
    cluster
        .patch(DEPLOYMENTS, "web", json!({"spec": {"replicas": 1}}))
        .await;
    cluster
        .one(quotas, "team", |it| it["status"]["used"]["pods"] == "1")
        .await;
    cluster
        .one(budgets, "web", |it| it["status"]["disruptionsAllowed"] == 1)
        .await;
}

#[tokio::test]
async fn a_token_secret_logs_in_until_its_account_goes() {
    let (cluster, secrets) = (Cluster::of(1).await, &format!("{CORE}/secrets"));
    cluster
        .create(
            &format!("{CORE}/serviceaccounts"),
            json!({"metadata": {"name": "robot"}}),
        )
        .await;
    let metadata =
        json!({"name": "key", "annotations": {"kubernetes.io/service-account.name": "robot"}});
    cluster
        .create(
            secrets,
            json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"}),
        )
        .await;
    let secret = cluster
        .one(secrets, "key", |it| it["data"]["token"].is_string())
        .await;
    let token = base64::engine::general_purpose::STANDARD
        .decode(secret["data"]["token"].as_str().unwrap())
        .unwrap();
    let review = json!({"spec": {"token": String::from_utf8(token).unwrap()}});
    let review = cluster
        .must(
            "POST",
            "/apis/authentication.k8s.io/v1/tokenreviews",
            review,
        )
        .await;
    assert_eq!(
        review["status"]["user"]["username"],
        "system:serviceaccount:default:robot"
    );
    cluster
        .delete(&format!("{CORE}/serviceaccounts"), "robot")
        .await;
    cluster.all(secrets, <[_]>::is_empty).await;
}

#[tokio::test]
async fn it_is_refused_near_a_real_cluster() {
    let on_etcd = TestServer::builder()
        .simulate(1)
        .flag("--etcd-servers=http://127.0.0.1:1")
        .start()
        .await;
    assert!(
        on_etcd
            .unwrap_err()
            .to_string()
            .contains("--simulate is refused")
    );
    let too_many = TestServer::builder().simulate(3001).start().await;
    assert!(too_many.unwrap_err().to_string().contains("at most 3000"));
}
