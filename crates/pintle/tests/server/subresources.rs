//! Scaling, binding, evicting, and Services' addresses and ports.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use pintle::TestServer;
use serde_json::{Value, json};

use crate::support::call;

const SERVICES: &str = "/api/v1/namespaces/default/services";
const PODS: &str = "/api/v1/namespaces/default/pods";

fn node_port_service(name: &str, address: &Value, port: &Value) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {
            "type": "NodePort",
            "clusterIP": address,
            "ports": [{"port": 80, "nodePort": port}],
        },
    })
}

#[tokio::test]
async fn concurrent_services_get_distinct_addresses_and_ports() {
    let server = TestServer::start().await.unwrap();
    let client = server.client();
    let creates = (0..40).map(|number| {
        call(
            &client,
            "POST",
            SERVICES,
            node_port_service(&format!("s{number}"), &Value::Null, &Value::Null),
        )
    });
    let specs: Vec<Value> = join_all(creates)
        .await
        .iter()
        .map(|reply| reply.json()["spec"].clone())
        .collect();
    let distinct: BTreeSet<String> = specs
        .iter()
        .flat_map(|spec| {
            [
                spec["clusterIP"].to_string(),
                spec["ports"][0]["nodePort"].to_string(),
            ]
        })
        .collect();
    assert_eq!(distinct.len(), 80);
}

#[tokio::test]
async fn an_allocation_lasts_exactly_as_long_as_its_service() {
    let server = TestServer::start().await.unwrap();
    let client = server.client();
    let dry_run = format!("{SERVICES}?dryRun=All");
    let free = call(
        &client,
        "POST",
        &dry_run,
        node_port_service("a", &Value::Null, &Value::Null),
    )
    .await
    .json();
    let wanting = |name| {
        node_port_service(
            name,
            &free["spec"]["clusterIP"],
            &free["spec"]["ports"][0]["nodePort"],
        )
    };
    let record = format!(
        "/apis/networking.k8s.io/v1/ipaddresses/{}",
        free["spec"]["clusterIP"].as_str().unwrap()
    );
    for (method, path, body, code) in [
        ("POST", SERVICES, wanting("Invalid"), 422),
        ("POST", SERVICES, wanting("kubernetes"), 409),
        ("GET", &record, Value::Null, 404),
        ("POST", SERVICES, wanting("a"), 201),
        ("POST", SERVICES, wanting("b"), 422),
        ("DELETE", &record, Value::Null, 200),
        ("POST", SERVICES, wanting("b"), 422),
        ("DELETE", &format!("{SERVICES}/a"), Value::Null, 200),
        ("POST", SERVICES, wanting("b"), 201),
        (
            "PATCH",
            &format!("{SERVICES}/b"),
            json!({"spec": {"type": "ExternalName", "externalName": "example.com"}}),
            200,
        ),
        ("POST", SERVICES, wanting("c"), 201),
    ] {
        assert_eq!(
            call(&client, method, path, body.clone()).await.code,
            code,
            "{method} {path} {body}"
        );
    }
}

#[tokio::test]
async fn a_scale_changes_the_replicas() {
    let server = TestServer::start().await.unwrap();
    let client = server.client();
    let path = "/api/v1/namespaces/default/replicationcontrollers";
    let template = json!({
        "metadata": {"labels": {"a": "b"}},
        "spec": {"containers": [{"name": "a", "image": "b"}]},
    });
    call(
        &client,
        "POST",
        path,
        json!({"metadata": {"name": "a"}, "spec": {"template": template}}),
    )
    .await;
    let scale = call(
        &client,
        "PATCH",
        &format!("{path}/a/scale"),
        json!({"spec": {"replicas": 3}}),
    )
    .await
    .json();
    assert_eq!(scale["status"], json!({"replicas": 0, "selector": "a=b"}));
    assert_eq!(
        call(&client, "GET", &format!("{path}/a"), Value::Null)
            .await
            .json()["spec"]["replicas"],
        3
    );
}

#[tokio::test]
async fn concurrent_evictions_stay_within_the_budget() {
    let server = TestServer::start().await.unwrap();
    let client = server.client();
    let budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
    let names = ["a", "b", "c", "d"];
    call(
        &client,
        "POST",
        "/api/v1/namespaces/default/serviceaccounts",
        json!({"metadata": {"name": "default"}}),
    )
    .await;
    call(
        &client,
        "POST",
        budgets,
        json!({"metadata": {"name": "all"}, "spec": {"selector": {}, "minAvailable": 2}}),
    )
    .await;
    call(
        &client,
        "PATCH",
        &format!("{budgets}/all/status"),
        json!({"status": {"observedGeneration": 1, "disruptionsAllowed": 2}}),
    )
    .await;
    for name in names {
        call(
            &client,
            "POST",
            PODS,
            json!({
                "metadata": {"name": name},
                "spec": {"containers": [{"name": "a", "image": "b"}]},
            }),
        )
        .await;
        for code in [201, 409] {
            assert_eq!(
                call(
                    &client,
                    "POST",
                    &format!("{PODS}/{name}/binding"),
                    json!({"metadata": {"name": name}, "target": {"name": "node"}})
                )
                .await
                .code,
                code
            );
        }
        call(
            &client,
            "PATCH",
            &format!("{PODS}/{name}/status"),
            json!({
                "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
            }),
        )
        .await;
    }
    let evict = async |name| {
        call(
            &client,
            "POST",
            &format!("{PODS}/{name}/eviction"),
            json!({"metadata": {"name": name}}),
        )
        .await
        .code
    };
    let mut codes = join_all(names.map(evict)).await;
    codes.sort_unstable();
    assert_eq!(codes, [201, 201, 429, 429]);
}

#[tokio::test]
async fn admin_access_to_devices_needs_a_labelled_namespace() {
    let server = TestServer::start().await.unwrap();
    let client = server.client();
    let claims = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
    let claim = json!({
        "metadata": {"name": "a"},
        "spec": {
            "devices": {
                "requests": [{
                    "name": "r",
                    "exactly": {"deviceClassName": "c", "adminAccess": true},
                }],
            },
        },
    });
    assert_eq!(call(&client, "POST", claims, claim.clone()).await.code, 422);
    call(
        &client,
        "PATCH",
        "/api/v1/namespaces/default",
        json!({"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}}),
    )
    .await;
    assert_eq!(call(&client, "POST", claims, claim).await.code, 201);
}
