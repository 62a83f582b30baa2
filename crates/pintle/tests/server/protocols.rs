//! The less common ways to ask: WebSockets, CORS, aggregated discovery, whole collections.

use hyper_util::rt::TokioIo;
use pintle::TestServer;
use pintle_net::Kubeconfig;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::support::*;

fn names(list: &Value) -> Vec<&str> {
    let items = list["items"].as_array().unwrap().iter();
    items
        .map(|item| item["metadata"]["name"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn a_collection_is_deleted_by_its_selector_and_finalizers_hold() {
    let server = TestServer::builder()
        .housekeeping(false)
        .start()
        .await
        .unwrap();
    let client = &server.client();
    for (name, tier, finalizers) in [
        ("a", "x", json!([])),
        ("b", "x", json!(["example.com/hold"])),
        ("c", "y", json!([])),
    ] {
        let map =
            json!({"metadata": {"name": name, "labels": {"tier": tier}, "finalizers": finalizers}});
        assert_eq!(call(client, "POST", MAPS, map).await.code, 201);
    }
    for (query, left) in [("&dryRun=All", &["a", "b", "c"][..]), ("", &["b", "c"])] {
        let path = format!("{MAPS}?labelSelector=tier%3Dx{query}");
        let deleted = call(client, "DELETE", &path, Value::Null).await.json();
        assert_eq!(names(&deleted), ["a", "b"]);
        assert_eq!(names(&get(client, MAPS).await.json()), left);
    }
}

#[tokio::test]
async fn a_watch_over_a_websocket_has_an_event_in_each_message() {
    let server = TestServer::builder()
        .housekeeping(false)
        .start()
        .await
        .unwrap();
    call(&server.client(), "POST", MAPS, named("before")).await;
    let own = Kubeconfig::read(server.kubeconfig().unwrap())
        .unwrap()
        .current()
        .unwrap();
    let request = http::Request::get(format!("{MAPS}?watch=1"))
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==")
        .header("origin", "https://example.com");
    let request = request.body(pintle_net::full("")).unwrap();
    let reply = own.client.send(&own.endpoint, request).await.unwrap();
    assert_eq!(reply.status(), 101);
    let mut socket = TokioIo::new(hyper::upgrade::on(reply).await.unwrap());
    call(&server.client(), "POST", MAPS, named("after")).await;
    for name in ["before", "after"] {
        // A whole text message, whose length takes two more bytes.
        assert_eq!(socket.read_u16().await.unwrap(), 0x817e);
        let mut message = vec![0; socket.read_u16().await.unwrap().into()];
        socket.read_exact(&mut message).await.unwrap();
        let event: Value = serde_json::from_slice(&message).unwrap();
        assert_eq!(event["type"], "ADDED");
        assert_eq!(event["object"]["metadata"]["name"], name);
    }
}

#[tokio::test]
async fn only_the_listed_origins_get_cors_headers() {
    let builder = TestServer::builder().flag(r"--cors-allowed-origins=//good\.example$");
    let server = builder.start().await.unwrap();
    for (method, origin, code, is_allowed) in [
        ("GET", "https://good.example", 200, true),
        ("OPTIONS", "https://good.example", 204, true),
        ("GET", "https://good.example.evil", 200, false),
    ] {
        let line = format!("{method} {MAPS}");
        let reply = send(&server.client(), &line, &[("origin", origin)], "").await;
        let allowed = reply.headers.get("access-control-allow-origin");
        assert_eq!(
            (reply.code, allowed.map(|text| text.to_str().unwrap())),
            (code, is_allowed.then_some(origin))
        );
    }
}

#[tokio::test]
async fn aggregated_discovery_follows_definitions_and_honours_its_tag() {
    let server = TestServer::start().await.unwrap();
    let client = server.client();
    // As kubectl asks from 1.35 on.
    let accept =
        "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList;profile=nopeer";
    let ask = async |tag: &str| {
        send(
            &client,
            "GET /apis",
            &[("accept", accept), ("if-none-match", tag)],
            "",
        )
        .await
    };
    let first = ask("\"none\"").await;
    let tag = first.headers["etag"].to_str().unwrap();
    assert!(names(&first.json()).contains(&"apps"));
    assert_eq!(ask(tag).await.code, 304);

    call(&client, "POST", DEFINITIONS, widget_definition()).await;
    eventually(async || ask(tag).await.code == 200).await;
    eventually(async || names(&ask(tag).await.json()).contains(&"example.com")).await;
    let groups = ask(tag).await.json();
    let widgets =
        &groups["items"].as_array().unwrap().last().unwrap()["versions"][0]["resources"][0];
    assert_eq!(widgets["responseKind"]["kind"], "Widget");
}

#[tokio::test]
async fn an_indented_list_is_the_same_list() {
    let server = TestServer::start().await.unwrap();
    let client = server.client();
    for path in ["/apis/rbac.authorization.k8s.io/v1/roles", "/api/v1/pods"] {
        let plain = get(&client, path).await;
        let pretty = get(&client, &format!("{path}?pretty=true")).await;
        assert_eq!(plain.json()["items"], pretty.json()["items"]);
        assert!(pretty.body.starts_with(b"{\n  \"kind\": "));
    }
}
