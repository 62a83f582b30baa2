use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client};
use pintle::TestServer;
use serde_json::{Value, json};

use crate::support::*;

const REGISTRATION: &str = "/apis/admissionregistration.k8s.io/v1";

fn widget(name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "metadata": {"name": name},
        "spec": spec,
    })
}

async fn with_widgets() -> (TestServer, Client) {
    let server = TestServer::start().await.unwrap();
    let client = server.client();
    assert_eq!(
        call(&client, "POST", DEFINITIONS, widget_definition())
            .await
            .code,
        201
    );
    until(
        &Api::<CustomResourceDefinition>::all(client.clone()),
        "widgets.example.com",
        |crd| {
            crd.and_then(|crd| crd.status.as_ref()?.conditions.as_ref())
                .is_some_and(|conditions| !conditions.is_empty())
        },
    )
    .await;
    (server, client)
}

#[tokio::test]
async fn a_new_schema_applies_at_once_to_reads_and_writes() {
    let (_server, client) = with_widgets().await;
    assert_eq!(
        call(
            &client,
            "POST",
            WIDGETS,
            widget("a", json!({"size": 1, "old": 1}))
        )
        .await
        .code,
        201
    );

    let size = json!({"type": "integer", "x-kubernetes-validations": [{"rule": "self < 5"}]});
    let spec = json!({
        "type": "object",
        "properties": {"size": size, "mode": {"type": "string", "default": "auto"}},
    });
    let version = json!({
        "name": "v1",
        "served": true,
        "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}},
    });
    call(
        &client,
        "PATCH",
        &format!("{DEFINITIONS}/widgets.example.com"),
        json!({"spec": {"versions": [version]}}),
    )
    .await;

    assert_eq!(
        get(&client, WIDGETS).await.json()["items"][0]["spec"],
        json!({"size": 1, "mode": "auto"})
    );
    assert_eq!(
        call(&client, "POST", WIDGETS, widget("b", json!({"size": 5})))
            .await
            .code,
        422
    );
    let published = get(&client, "/openapi/v3/apis/example.com/v1").await.json();
    assert_eq!(
        published["components"]["schemas"]["com.example.v1.Widget"]["properties"]["spec"],
        spec
    );
}

#[tokio::test]
async fn a_deleted_definition_waits_for_its_objects() {
    let (_server, client) = with_widgets().await;
    let mut held = widget("a", json!({}));
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    call(&client, "POST", WIDGETS, held).await;

    call(
        &client,
        "DELETE",
        &format!("{DEFINITIONS}/widgets.example.com"),
        json!({}),
    )
    .await;
    assert_eq!(
        call(&client, "POST", WIDGETS, widget("b", json!({})))
            .await
            .code,
        403
    );
    assert_eq!(
        call(
            &client,
            "PATCH",
            &format!("{WIDGETS}/a"),
            json!({"metadata": {"finalizers": null}})
        )
        .await
        .code,
        200
    );
    until_gone(
        &Api::<CustomResourceDefinition>::all(client),
        "widgets.example.com",
    )
    .await;
}

fn config_map_creation() -> Value {
    json!([{
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["configmaps"],
        "operations": ["CREATE"],
    }])
}

#[tokio::test]
async fn a_failing_webhook_says_where_it_failed_and_counts_what_it_let_through() {
    let server = TestServer::start().await.unwrap();
    let client = server.client();
    let configurations = format!("{REGISTRATION}/validatingwebhookconfigurations");
    let configuration = |policy: &str| {
        json!({
            "metadata": {"name": "a"},
            "webhooks": [{
                "name": "a.example.com",
                "rules": config_map_creation(),
                "failurePolicy": policy,
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
                "clientConfig": {"service": {"namespace": "default", "name": "missing"}},
            }],
        })
    };
    call(&client, "POST", &configurations, configuration("Fail")).await;
    let refusal = call(&client, "POST", MAPS, named("a")).await.json();
    let message = refusal["message"].as_str().unwrap();
    assert!(
        message.contains("failed calling webhook \"a.example.com\"")
            && message.contains("missing.default.svc:443"),
        "{message}"
    );

    call(
        &client,
        "PATCH",
        &format!("{configurations}/a"),
        configuration("Ignore"),
    )
    .await;
    assert_eq!(call(&client, "POST", MAPS, named("a")).await.code, 201);
    let metrics = String::from_utf8(get(&client, "/metrics").await.body).unwrap();
    assert!(metrics.contains(
        "apiserver_admission_webhook_fail_open_count{name=\"a.example.com\",type=\"validating\"} 1"
    ));
}

#[tokio::test]
async fn a_policy_reads_its_parameters_and_asks_the_authorizer() {
    let server = TestServer::start().await.unwrap();
    let client = server.client();
    call(
        &client,
        "POST",
        MAPS,
        json!({"metadata": {"name": "limit"}, "data": {"longest": "3"}}),
    )
    .await;
    let expression = "size(object.metadata.name) <= int(params.data.longest) \
                      && authorizer.requestResource.check('bless').allowed()";
    let policy = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {"resourceRules": config_map_creation()},
        "validations": [{"expression": expression, "reason": "Forbidden"}],
    });
    let binding = json!({
        "policyName": "a",
        "validationActions": ["Deny"],
        "paramRef": {"name": "limit", "parameterNotFoundAction": "Deny"},
    });
    for (plural, spec) in [
        ("validatingadmissionpolicies", policy),
        ("validatingadmissionpolicybindings", binding),
    ] {
        assert_eq!(
            call(
                &client,
                "POST",
                &format!("{REGISTRATION}/{plural}"),
                json!({"metadata": {"name": "a"}, "spec": spec})
            )
            .await
            .code,
            201
        );
    }
    for (name, code) in [("abc", 201), ("abcd", 403)] {
        assert_eq!(call(&client, "POST", MAPS, named(name)).await.code, code);
    }
}

#[tokio::test]
async fn a_missing_extension_server_fails_only_its_own_group() {
    let server = TestServer::start().await.unwrap();
    let client = server.client();
    let spec = json!({
        "group": "metrics.example.com",
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "service": {"namespace": "default", "name": "missing"},
        "insecureSkipTLSVerify": true,
    });
    call(
        &client,
        "POST",
        "/apis/apiregistration.k8s.io/v1/apiservices",
        json!({"metadata": {"name": "v1.metrics.example.com"}, "spec": spec}),
    )
    .await;
    for (path, code) in [
        ("/apis/metrics.example.com/v1/nodes", 503),
        ("/apis/metrics.example.com", 200),
        ("/apis", 200),
        ("/openapi/v3", 200),
        ("/readyz", 200),
    ] {
        assert_eq!(get(&client, path).await.code, code, "{path}");
    }
}

#[tokio::test]
async fn odd_queries_and_paths_get_kubernetes_answers() {
    let server = TestServer::start().await.unwrap();
    let climbing_token = "eyJ2IjoibWV0YS5rOHMuaW8vdjEiLCJydiI6LTEsInN0YXJ0IjoiLi4veCJ9";
    for (path, code) in [
        ("/api/v1/bindings".into(), 404),
        ("/index.html".into(), 200),
        (format!("{MAPS}?limit="), 400),
        (format!("{MAPS}/a?export=true"), 400),
        (format!("{MAPS}?continue={climbing_token}"), 400),
        (format!("{MAPS}?watch=1&continue={climbing_token}"), 422),
    ] {
        assert_eq!(get(&server.client(), &path).await.code, code, "{path}");
    }
}

#[tokio::test]
async fn aggregator_routing_calls_a_services_endpoints() {
    let server = TestServer::builder()
        .flag("--enable-aggregator-routing")
        .start()
        .await
        .unwrap();
    let client = server.client();
    let headless = json!({
        "metadata": {"name": "empty"},
        "spec": {"clusterIP": "None", "ports": [{"port": 443}]},
    });
    call(
        &client,
        "POST",
        "/api/v1/namespaces/default/services",
        headless,
    )
    .await;
    let configurations = format!("{REGISTRATION}/validatingwebhookconfigurations");
    // The one endpoint of `kubernetes` is this server, whose certificate the webhook does not trust.
    let url = server.url();
    for (service, expected) in [
        ("empty", "no endpoints available"),
        ("kubernetes", url.trim_start_matches("https://")),
    ] {
        let configuration = json!({
            "metadata": {"name": "a"},
            "webhooks": [{
                "name": "a.example.com",
                "rules": config_map_creation(),
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
                "clientConfig": {"service": {"namespace": "default", "name": service}},
            }],
        });
        call(&client, "POST", &configurations, configuration).await;
        let refusal = call(&client, "POST", MAPS, named("a")).await.json();
        assert!(
            refusal["message"].as_str().unwrap().contains(expected),
            "{refusal}"
        );
        call(
            &client,
            "DELETE",
            &format!("{configurations}/a"),
            Value::Null,
        )
        .await;
    }
}

#[tokio::test]
async fn each_release_has_its_own_openapi_urls() {
    let mut urls = Vec::new();
    for release in ["1.28", "1.34"] {
        let server = TestServer::builder()
            .flag(format!("--emulated-version={release}"))
            .start()
            .await
            .unwrap();
        let index = get(&server.client(), "/openapi/v3").await.json();
        urls.push(index["paths"]["apis/apps/v1"]["serverRelativeURL"].clone());
    }
    assert_ne!(
        urls[0], urls[1],
        "clients keep a document for as long as its URL stays"
    );
}
