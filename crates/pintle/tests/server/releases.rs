//! What differs between releases, their gates, and the lists that today's clients stream.

use std::collections::BTreeMap;

use futures_util::future::join;
use http_body_util::BodyExt;
use kube::Client;
use pintle::TestServer;
use serde_json::{Value, json};

use crate::support::*;

const PODS: &str = "/api/v1/namespaces/default/pods";

async fn server_with(flags: &str) -> TestServer {
    let flags = flags.split_whitespace();
    let builder = flags.fold(TestServer::builder(), |builder, flag| builder.flag(flag));
    builder.start().await.unwrap()
}

async fn grant(client: &Client, name: &str, user: &str, rules: Value) {
    let role = json!({"metadata": {"name": name}, "rules": rules});
    let binding = json!({"metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": user}]});
    for (plural, object) in [("clusterroles", role), ("clusterrolebindings", binding)] {
        let path = format!("/apis/rbac.authorization.k8s.io/v1/{plural}");
        assert_eq!(call(client, "POST", &path, object).await.code, 201);
    }
}

#[tokio::test]
async fn a_field_is_unknown_then_dropped_then_kept() {
    for (flags, code, kept) in [
        ("--emulated-version=1.33", 400, Value::Null),
        ("--emulated-version=1.34", 201, Value::Null),
        ("--emulated-version=1.35", 201, json!("h")),
        ("--feature-gates=HostnameOverride=false", 201, Value::Null),
    ] {
        let server = server_with(flags).await;
        let client = server.client();
        let pod = json!({"metadata": {"name": "a"}, "spec": {"hostnameOverride": "h", "containers": [{"name": "c", "image": "i"}]}});
        let reply = call(
            &client,
            "POST",
            &format!("{PODS}?fieldValidation=Strict"),
            pod,
        )
        .await;
        assert_eq!(
            (reply.code, &reply.json()["spec"]["hostnameOverride"]),
            (code, &kept),
            "{flags}"
        );
        let published = String::from_utf8(get(&client, "/openapi/v3/api/v1").await.body).unwrap();
        assert_eq!(
            published.contains("\"hostnameOverride\""),
            code == 201,
            "{flags}"
        );
    }
}

#[tokio::test]
async fn every_beta_can_be_turned_on_and_every_beta_gate_off() {
    for (release, switch) in ["1.34", "1.35", "1.36"]
        .into_iter()
        .flat_map(|release| [(release, true), (release, false)])
    {
        let flags = format!(
            "--emulated-version={release} --feature-gates=AllBeta={switch} --runtime-config=api/beta=true"
        );
        let server = server_with(&flags).await;
        let client = server.client();
        let mut listed = 0;
        for group in get(&client, "/apis").await.json()["groups"]
            .as_array()
            .unwrap()
        {
            let versions = group["versions"].as_array().unwrap().iter();
            let versions = versions.map(|version| version["groupVersion"].as_str().unwrap());
            for version in versions.filter(|version| version.contains("beta")) {
                let resources = get(&client, &format!("/apis/{version}")).await.json();
                let names = resources["resources"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|resource| resource["name"].as_str().unwrap());
                for plural in names.filter(|name| !name.contains('/')) {
                    assert_eq!(
                        get(&client, &format!("/apis/{version}/{plural}"))
                            .await
                            .code,
                        200,
                        "{flags}"
                    );
                    listed += 1;
                }
            }
        }
        let candidates = get(&client, "/apis/coordination.k8s.io/v1beta1/leasecandidates").await;
        assert!(
            listed >= 10 && (candidates.code == 200) == switch,
            "{flags}"
        );
    }
}

#[tokio::test]
async fn constrained_impersonation_allows_only_the_named_actions() {
    let server = TestServer::builder()
        .housekeeping(false)
        .start()
        .await
        .unwrap();
    let admin = server.client();
    let maps =
        |verbs: Value| json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs});
    grant(&admin, "owner", "bob", json!([maps(json!(["*"]))])).await;
    let identity = json!({"apiGroups": ["authentication.k8s.io"], "resources": ["users"], "resourceNames": ["bob"], "verbs": ["impersonate:user-info"]});
    let rules = json!([identity, maps(json!(["impersonate-on:user-info:list"]))]);
    grant(
        &admin,
        "deputy",
        "system:serviceaccount:default:deputy",
        rules,
    )
    .await;
    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    call(&admin, "POST", accounts, named("deputy")).await;
    let token = call(
        &admin,
        "POST",
        &format!("{accounts}/deputy/token"),
        json!({}),
    )
    .await
    .json();

    let login = pintle_net::Kubeconfig::read(server.kubeconfig().unwrap())
        .unwrap()
        .current()
        .unwrap();
    let root = get(
        &admin,
        "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication",
    )
    .await
    .json();
    let trust =
        pintle_net::Trust::from_bundle(root["data"]["client-ca-file"].as_str().unwrap().as_bytes())
            .unwrap();
    let client = pintle_net::Client::new(pintle_net::ClientOptions {
        trust,
        ..Default::default()
    });
    for (method, user, code) in [
        ("GET", "bob", 200),
        ("DELETE", "bob", 403),
        ("GET", "ann", 403),
    ] {
        let request = http::Request::builder()
            .method(method)
            .uri(MAPS)
            .header(
                "authorization",
                format!("Bearer {}", token["status"]["token"].as_str().unwrap()),
            )
            .header("impersonate-user", user);
        let reply = client
            .call(&login.endpoint, request.body("".into()).unwrap(), PATIENCE)
            .await;
        assert_eq!(reply.unwrap().status, code, "{method} as {user}");
    }
}

#[tokio::test]
async fn allocating_a_claim_takes_the_binding_subresource() {
    let server = TestServer::start().await.unwrap();
    let (admin, ann) = (server.client(), server.client_as("ann", &[]).unwrap());
    let claims = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
    let requests = json!([{"name": "r", "exactly": {"deviceClassName": "gpu"}}]);
    call(
        &admin,
        "POST",
        claims,
        json!({"metadata": {"name": "c"}, "spec": {"devices": {"requests": requests}}}),
    )
    .await;
    let device = json!({"driver": "d.example.com", "pool": "p", "device": "d"});
    let mut result = device.clone();
    result["request"] = "r".into();
    let allocation = json!({"status": {"allocation": {"devices": {"results": [result]}}}});
    let report = json!({"status": {"devices": [device]}});

    for (subresource, verb, codes) in [
        ("status", "patch", [422, 422]),
        ("binding", "patch", [200, 422]),
        ("driver", "arbitrary-node:patch", [200, 200]),
    ] {
        let rule = json!({"apiGroups": ["resource.k8s.io"], "resources": [format!("resourceclaims/{subresource}")], "verbs": [verb]});
        grant(&admin, subresource, "ann", json!([rule])).await;
        for (patch, code) in [&allocation, &report].into_iter().zip(codes) {
            let reply = call(&ann, "PATCH", &format!("{claims}/c/status"), patch.clone()).await;
            assert_eq!(reply.code, code, "with {subresource}: {}", reply.json());
        }
    }
}

/// The objects of a streamed list by name, and the version of the bookmark that ends them.
async fn streamed(client: &Client, path: &str, query: &str) -> (BTreeMap<String, Value>, String) {
    let uri = format!(
        "{path}?watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true&{query}"
    );
    let request = http::Request::get(uri).body(Vec::new().into()).unwrap();
    let mut body = client.send(request).await.unwrap().into_body();
    let (mut objects, mut unread) = (BTreeMap::new(), Vec::new());
    loop {
        unread.extend(body.frame().await.unwrap().unwrap().into_data().unwrap());
        while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
            let event: Value =
                serde_json::from_slice(&Vec::from_iter(unread.drain(..=end))).unwrap();
            let metadata = &event["object"]["metadata"];
            if event["type"] == "BOOKMARK" {
                assert_eq!(metadata["annotations"]["k8s.io/initial-events-end"], "true");
                return (
                    objects,
                    metadata["resourceVersion"].as_str().unwrap().into(),
                );
            }
            assert_eq!(event["type"], "ADDED", "{event}");
            let name = metadata["name"].as_str().unwrap().to_owned();
            assert_eq!(objects.insert(name, metadata.clone()), None);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_streamed_list_is_the_list_at_its_bookmark_whatever_is_written_meanwhile() {
    let builder = TestServer::builder()
        .housekeeping(false)
        .crd(&widget_definition());
    let server = builder.start().await.unwrap();
    let client = server.client();
    for (path, api_version, kind) in [
        (MAPS, "v1", "ConfigMap"),
        (WIDGETS, "example.com/v1", "Widget"),
    ] {
        let writes = async {
            for number in 0..120 {
                let metadata = json!({"name": format!("o{number}"), "labels": {"third": (number % 3).to_string()}});
                call(
                    &client,
                    "POST",
                    path,
                    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}),
                )
                .await;
                let (method, body) = match number % 2 {
                    0 => ("PATCH", json!({"metadata": {"labels": {"third": "0"}}})),
                    _ => ("DELETE", Value::Null),
                };
                call(
                    &client,
                    method,
                    &format!("{path}/o{}", number * 2 / 3),
                    body,
                )
                .await;
            }
        };
        let reads = async {
            let selectors = [
                "",
                "labelSelector=third%3D0",
                "fieldSelector=metadata.name%21%3Do1",
            ];
            for (round, selector) in selectors.iter().cycle().take(30).enumerate() {
                let since = ["", "0"][round % 2];
                let (objects, version) = streamed(
                    &client,
                    path,
                    &format!("{selector}&resourceVersion={since}"),
                )
                .await;
                let exact = format!(
                    "{path}?{selector}&resourceVersionMatch=Exact&resourceVersion={version}"
                );
                let list = get(&client, &exact).await.json();
                let listed = list["items"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|item| &item["metadata"]);
                assert_eq!(
                    Vec::from_iter(objects.values()),
                    Vec::from_iter(listed),
                    "{exact}"
                );
            }
        };
        tokio::time::timeout(PATIENCE, join(writes, reads))
            .await
            .unwrap();
    }
}
