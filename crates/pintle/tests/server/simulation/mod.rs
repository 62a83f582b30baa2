//! The simulated cluster.

mod cluster;
mod jobs;
mod scheduling;
mod workloads;

use futures_util::{AsyncBufReadExt, TryStreamExt};
use kube::Client;
use pintle::TestServer;
use serde_json::{Value, json};

use crate::support::{PATIENCE, call, get};

const CORE: &str = "/api/v1/namespaces/default";
const PODS: &str = "/api/v1/namespaces/default/pods";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

struct Cluster {
    _server: TestServer,
    client: Client,
}

impl Cluster {
    async fn of(nodes: u32) -> Cluster {
        let server = TestServer::builder().simulate(nodes).start().await.unwrap();
        Cluster {
            client: server.client(),
            _server: server,
        }
    }

    async fn must(&self, method: &str, path: &str, body: Value) -> Value {
        let reply = call(&self.client, method, path, body).await;
        assert!(reply.code < 300, "{}", reply.json());
        reply.json()
    }

    async fn create(&self, path: &str, object: Value) {
        self.must("POST", path, object).await;
    }

    async fn patch(&self, path: &str, name: &str, patch: Value) {
        self.must("PATCH", &format!("{path}/{name}"), patch).await;
    }

    async fn delete(&self, path: &str, name: &str) {
        self.must("DELETE", &format!("{path}/{name}"), Value::Null)
            .await;
    }

    /// A collection, once it is as wanted. It is listed again after each change.
    async fn all(&self, path: &str, holds: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        let mut last = Vec::new();
        let waiting = async {
            loop {
                let list = get(&self.client, path).await.json();
                last = list["items"].as_array().unwrap().clone();
                if holds(&last) {
                    return;
                }
                let watch = format!(
                    "{path}?watch=1&resourceVersion={}",
                    list["metadata"]["resourceVersion"].as_str().unwrap()
                );
                let events = self
                    .client
                    .request_stream(http::Request::get(watch).body(Vec::new()).unwrap())
                    .await
                    .unwrap();
                std::pin::pin!(events.lines()).try_next().await.unwrap();
            }
        };
        let outcome = tokio::time::timeout(PATIENCE, waiting).await;
        assert!(
            outcome.is_ok(),
            "{:#?}",
            Vec::from_iter(
                last.iter()
                    .map(|it| format!("{} {}", it["metadata"]["name"], it["status"]))
            )
        );
        last
    }

    async fn one(&self, path: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let is_it = |object: &Value| object["metadata"]["name"] == name && holds(object);
        self.all(path, |all| all.iter().any(is_it))
            .await
            .into_iter()
            .find(is_it)
            .unwrap()
    }

    /// The pods, once there are just so many and all are ready.
    async fn ready_pods(&self, count: usize) -> Vec<Value> {
        self.all(PODS, |pods| {
            pods.len() == count && pods.iter().all(is_ready)
        })
        .await
    }

    async fn event(&self, reason: &str) -> Value {
        let is_it = |event: &Value| event["reason"] == reason;
        self.all(&format!("{CORE}/events"), |all| all.iter().any(is_it))
            .await
            .into_iter()
            .find(is_it)
            .unwrap()
    }
}

fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|it| it["type"] == name)
        .unwrap_or(&Value::Null)
}

fn is_ready(pod: &Value) -> bool {
    condition(pod, "Ready")["status"] == "True" && pod["metadata"]["deletionTimestamp"].is_null()
}

fn at<'a>(objects: &'a [Value], pointer: &str) -> Vec<&'a str> {
    let mut found = Vec::from_iter(
        objects
            .iter()
            .filter_map(|it| it.pointer(pointer)?.as_str()),
    );
    found.sort_unstable();
    found
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    base
}

/// `script` is the annotation, if it is not empty.
fn template(app: &str, script: &str, spec: Value) -> Value {
    let annotations = if script.is_empty() {
        json!({})
    } else {
        json!({"pintle/simulate": script})
    };
    let containers = json!({"containers": [{"name": "main", "image": "app:1"}]});
    json!({"metadata": {"labels": {"app": app}, "annotations": annotations}, "spec": merged(containers, spec)})
}

fn pod(name: &str, script: &str, spec: Value) -> Value {
    let mut pod = template(name, script, spec);
    pod["metadata"]["name"] = name.into();
    pod
}

fn workload(name: &str, pod_spec: Value, spec: Value) -> Value {
    let usual = json!({"selector": {"matchLabels": {"app": name}}, "template": template(name, "", pod_spec)});
    json!({"metadata": {"name": name}, "spec": merged(usual, spec)})
}

/// A merge patch that changes a workload's image, and its pods' script.
fn new_template(image: &str, script: Option<&str>) -> Value {
    let template = json!({"metadata": {"annotations": {"pintle/simulate": script}}, "spec": {"containers": [{"name": "main", "image": image}]}});
    json!({"spec": {"template": template}})
}

fn all_run(image: &str, count: usize) -> impl Fn(&[Value]) -> bool {
    move |pods| {
        pods.len() == count
            && pods
                .iter()
                .all(|pod| is_ready(pod) && pod["spec"]["containers"][0]["image"] == image)
    }
}
