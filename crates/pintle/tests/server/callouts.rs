//! Admission and conversion webhooks, called by a real server.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pintle::TestServer;
use pintle_peers::{Authority, Listen, Peer, Question, answer, read_json};
use serde_json::{Value, json};

use crate::support::*;

const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

/// A webhook that echoes each review with what `respond` makes of its request, and its `clientConfig`.
async fn webhook(respond: fn(&Value) -> Value) -> (Peer, Value) {
    let authority = Authority::default();
    let listen = Listen {
        authority: Some(&authority),
        ..Listen::default()
    };
    let peer = listen.serve(move |question: Question| async move {
        let mut review: Value =
            serde_json::from_str(&read_json(question).await.to_string()).unwrap();
        review["response"] = respond(&review["request"]);
        review["response"]["uid"] = review["request"]["uid"].clone();
        // As deep as a request may be, and then wrapped.
        let deep = format!("{{\"echo\":{}{},", "[".repeat(260), "]".repeat(260));
        answer(200, &[], review.to_string().replacen('{', &deep, 1))
    });
    let peer = peer.await;
    let config = json!({"url": format!("https://127.0.0.1:{}/hook", peer.port), "caBundle": authority.bundle()});
    (peer, config)
}

/// Answers with the response and the patch that a ConfigMap's own data holds.
fn as_told(request: &Value) -> Value {
    let told = |key: &str| request["object"]["data"][key].as_str();
    let mut response: Value =
        serde_json::from_str(told("response").unwrap_or(r#"{"allowed": true}"#)).unwrap();
    if let Some(patch) = told("patch") {
        response["patch"] = BASE64_STANDARD.encode(patch).into();
        response["patchType"] = "JSONPatch".into();
    }
    response
}

async fn mutated_by(config: Value, failure_policy: &str) -> TestServer {
    let server = TestServer::start().await.unwrap();
    register(&server, config, failure_policy).await;
    server
}

async fn register(server: &TestServer, config: Value, failure_policy: &str) {
    let hook = json!({
        "name": "hook.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "failurePolicy": failure_policy, "timeoutSeconds": 30, "clientConfig": config,
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
        "objectSelector": {"matchLabels": {"hooked": "yes"}},
    });
    let configuration = json!({"metadata": {"name": "a"}, "webhooks": [hook]});
    assert_eq!(
        call(&server.client(), "POST", MUTATING, configuration)
            .await
            .code,
        201
    );
}

async fn create_map(server: &TestServer, data: Value) -> Reply {
    let map = json!({"metadata": {"generateName": "a", "labels": {"hooked": "yes"}}, "data": data});
    call(&server.client(), "POST", MAPS, map).await
}

#[tokio::test]
async fn a_patch_is_applied_and_stored() {
    let (_peer, config) = webhook(as_told).await;
    let server = mutated_by(config, "Fail").await;
    let patch = r#"[{"op": "add", "path": "/data/added", "value": "yes"}, {"op": "remove", "path": "/data/patch"}]"#;
    let reply = create_map(
        &server,
        json!({"patch": patch, "response": r#"{"allowed": true, "warnings": ["seen"]}"#}),
    )
    .await;
    assert_eq!(reply.headers["warning"], "299 - \"seen\"");
    let name = reply.json()["metadata"]["name"].clone();
    let stored = get(
        &server.client(),
        &format!("{MAPS}/{}", name.as_str().unwrap()),
    )
    .await
    .json();
    assert_eq!(
        (&stored["data"]["added"], &stored["data"]["patch"]),
        (&json!("yes"), &Value::Null)
    );
}

#[tokio::test]
async fn a_webhook_gets_the_trace_of_a_small_write_and_of_a_costly_one() {
    const TRACE: &str = "00-11111111111111111111111111111111-";
    let authority = Authority::default();
    let listen = Listen {
        authority: Some(&authority),
        ..Listen::default()
    };
    let hook = listen.serve(async |question: Question| {
        let seen = format!("{:?}", question.headers().get("traceparent"));
        let mut review: Value =
            serde_json::from_str(&read_json(question).await.to_string()).unwrap();
        review["response"] =
            json!({"uid": review["request"]["uid"], "allowed": true, "warnings": [seen]});
        answer(200, &[], review.to_string())
    });
    let hook = hook.await;
    let collector = Listen::default()
        .serve(async |_| answer(503, &[], ""))
        .await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let tracing = json!({
        "apiVersion": "apiserver.config.k8s.io/v1", "kind": "TracingConfiguration",
        "endpoint": format!("127.0.0.1:{}", collector.port),
    });
    std::fs::write(&file, tracing.to_string()).unwrap();
    let flag = format!("--tracing-config-file={}", file.path().display());
    let server = TestServer::builder().flag(flag).start().await.unwrap();
    let config =
        json!({"url": format!("https://127.0.0.1:{}", hook.port), "caBundle": authority.bundle()});
    register(&server, config, "Fail").await;

    let parent = format!("{TRACE}2222222222222222-01");
    let headers = [
        ("content-type", "application/json"),
        ("traceparent", &parent),
    ];
    for size in [1, 900_000] {
        let metadata = json!({"generateName": "a", "labels": {"hooked": "yes"}});
        let map = json!({"metadata": metadata, "data": {"a": "a".repeat(size)}});
        let reply = send(
            &server.client(),
            &format!("POST {MAPS}"),
            &headers,
            map.to_string(),
        )
        .await;
        let seen = reply.headers["warning"].to_str().unwrap();
        assert!(seen.contains(TRACE), "{size}: {seen}");
    }
}

#[tokio::test]
async fn only_a_failed_call_is_ignored() {
    let (_peer, config) = webhook(as_told).await;
    let servers = [
        mutated_by(config.clone(), "Fail").await,
        mutated_by(config, "Ignore").await,
    ];
    for (data, expected) in [
        (
            json!({"response": r#"{"allowed": false, "status": {"code": 403}}"#, "patch": "junk"}),
            [403, 403],
        ),
        (json!({"response": r#"{"allowed": "true"}"#}), [500, 201]),
        (
            json!({"response": r#"{"allowed": true, "status": "ok"}"#}),
            [500, 201],
        ),
        (json!({"patch": "{}"}), [500, 201]),
        (
            json!({"patch": r#"[{"op": "replace", "path": "/kind", "value": "Secret"}]"#}),
            [500, 500],
        ),
        (
            json!({"patch": r#"[{"op": "remove", "path": "/absent"}]"#}),
            [500, 500],
        ),
    ] {
        for (server, code) in servers.iter().zip(expected) {
            assert_eq!(create_map(server, data.clone()).await.code, code, "{data}");
        }
    }
}

#[tokio::test]
async fn a_failure_names_the_url_as_programs_expect() {
    let (peer, config) = webhook(as_told).await;
    let url = config["url"].as_str().unwrap().to_owned();
    let untrusting = json!({"url": url, "caBundle": Authority::default().bundle()});
    let by_service = json!({"service": {"namespace": "a", "name": "b", "path": "/c"}});
    for (config, expected) in [
        (
            untrusting,
            format!(
                "Post \"{url}?timeout=30s\": tls: failed to verify certificate: x509: certificate signed by unknown authority"
            ),
        ),
        (
            by_service,
            "Post \"https://b.a.svc:443/c?timeout=30s\": service \"b\" not found".into(),
        ),
    ] {
        let message = create_map(&mutated_by(config, "Fail").await, json!({}))
            .await
            .json()["message"]
            .clone();
        assert!(message.as_str().unwrap().contains(&expected), "{message}");
    }
    drop(peer);
}

/// `size` in v1 is `length` in v2. A size of 0 cannot be converted.
fn convert(request: &Value) -> Value {
    let mut objects = request["objects"].clone();
    for object in objects.as_array_mut().unwrap() {
        let (from, to) = if object["apiVersion"] == "example.com/v1" {
            ("size", "length")
        } else {
            ("length", "size")
        };
        object[to] = object.as_object_mut().unwrap().remove(from).unwrap();
        object["apiVersion"] = request["desiredAPIVersion"].clone();
        if object[to] == 0 {
            return json!({"result": {"status": "Failure", "message": "it has no size"}});
        }
    }
    json!({"result": {"status": "Success"}, "convertedObjects": objects})
}

#[tokio::test]
async fn a_conversion_webhook_serves_the_other_version() {
    let (_peer, config) = webhook(convert).await;
    let mut definition = widget_definition();
    let mut second = definition["spec"]["versions"][0].clone();
    (second["name"], second["storage"]) = ("v2".into(), false.into());
    definition["spec"]["versions"]
        .as_array_mut()
        .unwrap()
        .push(second);
    definition["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": config}});
    let server = TestServer::builder()
        .crd(&definition)
        .start()
        .await
        .unwrap();
    let (client, newer) = (server.client(), WIDGETS.replace("/v1/", "/v2/"));
    let widget = |name: &str, length: u8| json!({"apiVersion": "example.com/v2", "kind": "Widget", "metadata": {"name": name}, "length": length});

    assert_eq!(
        call(&client, "POST", &newer, widget("a", 3)).await.json()["length"],
        3
    );
    assert_eq!(
        get(&client, &format!("{WIDGETS}/a")).await.json()["size"],
        3
    );
    assert_eq!(get(&client, &newer).await.json()["items"][0]["length"], 3);
    let refused = call(&client, "POST", &newer, widget("b", 0)).await.json();
    assert!(
        refused["message"]
            .as_str()
            .unwrap()
            .contains("failed: it has no size"),
        "{refused}"
    );
    assert_eq!(get(&client, &format!("{WIDGETS}/b")).await.code, 404);
}
