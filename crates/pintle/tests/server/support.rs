use std::fmt::Debug;
use std::time::Duration;

use futures_util::TryStreamExt;
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, WatchEvent, WatchParams};
use kube::{Client, Resource};
use pintle::TestServer;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Far longer than anything here takes. It only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const WIDGETS: &str = "/apis/example.com/v1/namespaces/default/widgets";
pub const MAPS: &str = "/api/v1/namespaces/default/configmaps";

pub async fn config_maps() -> (TestServer, Api<ConfigMap>) {
    let server = TestServer::start().await.unwrap();
    let maps = Api::default_namespaced(server.client());
    (server, maps)
}

pub fn object<K: DeserializeOwned>(value: Value) -> K {
    serde_json::from_value(value).unwrap()
}

pub async fn create<K>(api: &Api<K>, value: Value) -> K
where
    K: Resource + Clone + Debug + DeserializeOwned + serde::Serialize,
{
    api.create(&Default::default(), &object(value))
        .await
        .unwrap()
}

pub fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

pub fn code_of<T: Debug>(outcome: kube::Result<T>) -> u16 {
    match outcome {
        Err(kube::Error::Api(status)) => status.code,
        other => panic!("expected a Status, got {other:?}"),
    }
}

pub struct Reply {
    pub code: u16,
    pub headers: http::HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

/// Sends `line`, which is a method and a path, with any headers and body.
pub async fn send(
    client: &Client,
    line: &str,
    headers: &[(&str, &str)],
    body: impl Into<Vec<u8>>,
) -> Reply {
    let (method, path) = line.split_once(' ').unwrap();
    let request = headers.iter().fold(
        http::Request::builder().method(method).uri(path),
        |request, (name, value)| request.header(*name, *value),
    );
    let (head, body) = client
        .send(request.body(body.into().into()).unwrap())
        .await
        .unwrap()
        .into_parts();
    Reply {
        code: head.status.as_u16(),
        headers: head.headers,
        body: body.collect().await.unwrap().to_bytes().into(),
    }
}

/// Sends JSON, which for PATCH is a merge patch. Null is no body.
pub async fn call(client: &Client, method: &str, path: &str, body: Value) -> Reply {
    let media = if method == "PATCH" {
        "application/merge-patch+json"
    } else {
        "application/json"
    };
    let body = if body.is_null() {
        String::new()
    } else {
        body.to_string()
    };
    send(
        client,
        &format!("{method} {path}"),
        &[("content-type", media)],
        body,
    )
    .await
}

pub async fn get(client: &Client, path: &str) -> Reply {
    call(client, "GET", path, Value::Null).await
}

/// For what no watch can show.
pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        let mut ticks = tokio::time::interval(Duration::from_millis(20));
        while !holds().await {
            ticks.tick().await;
        }
    };
    tokio::time::timeout(PATIENCE, polling).await.unwrap();
}

/// Watches one object, or its absence, until `holds`.
pub async fn until<K>(api: &Api<K>, name: &str, holds: impl Fn(Option<&K>) -> bool)
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let selector = format!("metadata.name={name}");
    let waiting = async {
        let listed = api
            .list(&kube::api::ListParams::default().fields(&selector))
            .await
            .unwrap();
        let version = listed.metadata.resource_version.unwrap();
        let mut events = std::pin::pin!(
            api.watch(&WatchParams::default().fields(&selector), &version)
                .await
                .unwrap()
        );
        let mut state = listed.items.into_iter().next();
        while !holds(state.as_ref()) {
            state = match events.try_next().await.unwrap().unwrap() {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => Some(object),
                WatchEvent::Deleted(_) => None,
                _ => state,
            };
        }
    };
    tokio::time::timeout(PATIENCE, waiting)
        .await
        .unwrap_or_else(|_| panic!("{name} never came to the expected state"));
}

pub async fn until_gone<K>(api: &Api<K>, name: &str)
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    until(api, name, |object| object.is_none()).await;
}

pub fn widget_definition() -> Value {
    let schema = json!({
        "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}
