//! Policies, quotas and namespaces under racing writes, and the server's own writes.

use futures_util::future::{join, join_all};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
use pintle::TestServer;
use serde_json::{Value, json};

use crate::support::*;

const REGISTRATION: &str = "/apis/admissionregistration.k8s.io/v1";

/// Makes a `validating` or `mutating` policy for creates of a resource, and binds it.
async fn enforce(client: &Client, sort: &str, resource: &str, mut spec: Value, mut binding: Value) {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [resource]});
    spec["matchConstraints"] = json!({"resourceRules": [rule]});
    binding["policyName"] = "p".into();
    for (plural, spec) in [("policies", spec), ("policybindings", binding)] {
        let path = format!("{REGISTRATION}/{sort}admission{plural}");
        let reply = call(
            client,
            "POST",
            &path,
            json!({"metadata": {"name": "p"}, "spec": spec}),
        )
        .await;
        assert_eq!(reply.code, 201, "{}", reply.json());
    }
}

#[tokio::test]
async fn a_mutating_policy_applies_and_patches_with_its_parameters() {
    let server = TestServer::start().await.unwrap();
    let client = server.client();
    call(
        &client,
        "POST",
        MAPS,
        json!({"metadata": {"name": "settings"}, "data": {"image": "proxy:1"}}),
    )
    .await;
    let applied = "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'proxy', image: params.data.image}]}}";
    let patched = "[JSONPatch{op: 'add', path: '/metadata/labels', value: {'containers': string(size(object.spec.containers))}}]";
    let spec = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "reinvocationPolicy": "Never",
        "matchConditions": [{"name": "wanted", "expression": "object.metadata.name != 'plain'"}],
        "mutations": [
            {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": applied}},
            {"patchType": "JSONPatch", "jsonPatch": {"expression": patched}},
        ],
    });
    let binding = json!({"paramRef": {"name": "settings", "parameterNotFoundAction": "Deny"}});
    enforce(&client, "mutating", "pods", spec, binding).await;
    let create = async |name: &str| {
        let pod = json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "app", "image": "i"}]}});
        call(&client, "POST", "/api/v1/namespaces/default/pods", pod).await
    };

    let pod = create("a").await.json();
    assert_eq!(pod["metadata"]["labels"]["containers"], "2");
    let containers = pod["spec"]["containers"].as_array().unwrap();
    let added = containers
        .iter()
        .find(|container| container["name"] == "proxy")
        .unwrap();
    assert_eq!(
        [&added["image"], &added["imagePullPolicy"]],
        ["proxy:1", "IfNotPresent"]
    );
    assert_eq!(
        create("plain").await.json()["metadata"]["labels"],
        Value::Null
    );

    call(&client, "DELETE", &format!("{MAPS}/settings"), Value::Null).await;
    assert!(create("b").await.code >= 400);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_of_creates_gets_exactly_its_quota() {
    let server = TestServer::builder()
        .housekeeping(false)
        .start()
        .await
        .unwrap();
    let (client, quotas) = (server.client(), "/api/v1/namespaces/default/resourcequotas");
    let (quota, hard) = (format!("{quotas}/q/status"), json!({"configmaps": "25"}));
    call(
        &client,
        "POST",
        quotas,
        json!({"metadata": {"name": "q"}, "spec": {"hard": hard}}),
    )
    .await;
    call(
        &client,
        "PATCH",
        &quota,
        json!({"status": {"hard": hard, "used": {"configmaps": "0"}}}),
    )
    .await;

    let creates = (0..60).map(|number| call(&client, "POST", MAPS, named(&format!("m{number}"))));
    let replies = join_all(creates).await;
    let count = |code| replies.iter().filter(|reply| reply.code == code).count();
    assert_eq!((count(201), count(403)), (25, 35));
    assert_eq!(get(&client, &quota).await.json()["status"]["used"], hard);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_create_outlives_its_namespace() {
    let server = TestServer::start().await.unwrap();
    let client = server.client();
    let namespaces = Api::<Namespace>::all(client.clone());
    for round in 0..5 {
        let name = format!("short{round}");
        create(&namespaces, named(&name)).await;
        let (path, maps) = (
            format!("/api/v1/namespaces/{name}"),
            format!("/api/v1/namespaces/{name}/configmaps"),
        );
        let writer = async || {
            let map = json!({"metadata": {"generateName": "m"}});
            while call(&client, "POST", &maps, map.clone()).await.code == 201 {}
        };
        join(
            join_all((0..8).map(|_| writer())),
            call(&client, "DELETE", &path, Value::Null),
        )
        .await;
        until_gone(&namespaces, &name).await;
        assert_eq!(get(&client, &maps).await.json()["items"], json!([]));
    }
}

#[tokio::test]
async fn the_servers_own_writes_are_admitted_and_audited() {
    let folder = tempfile::tempdir().unwrap();
    let [policy, log] = ["policy", "log"].map(|name| folder.path().join(name));
    let rules = json!([{"level": "Metadata", "resources": [{"group": "networking.k8s.io"}]}]);
    let config = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules});
    std::fs::write(&policy, config.to_string()).unwrap();
    let builder = TestServer::builder()
        .flag(format!("--audit-policy-file={}", policy.display()))
        .flag(format!("--audit-log-path={}", log.display()));
    let server = builder.start().await.unwrap();
    let client = server.client();
    let spec = json!({"validations": [{"expression": "object.metadata.name != '10.96.0.8'"}]});
    enforce(
        &client,
        "validating",
        "ipaddresses",
        spec,
        json!({"validationActions": ["Deny"]}),
    )
    .await;

    for (name, address, is_made) in [("a", "10.96.0.7", true), ("b", "10.96.0.8", false)] {
        let service = json!({"metadata": {"name": name}, "spec": {"clusterIP": address, "ports": [{"port": 80}]}});
        let reply = call(
            &client,
            "POST",
            "/api/v1/namespaces/default/services",
            service,
        )
        .await;
        assert_eq!(reply.code == 201, is_made, "{}", reply.json());
    }
    let is_the_create = |line: &str| {
        let event: Value = serde_json::from_str(line).unwrap_or_default();
        event["user"]["username"] == "system:apiserver"
            && event["verb"] == "create"
            && event["objectRef"]["name"] == "10.96.0.7"
    };
    eventually(async || {
        std::fs::read_to_string(&log)
            .unwrap_or_default()
            .lines()
            .any(is_the_create)
    })
    .await;
}
