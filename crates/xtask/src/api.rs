//! The requests that the benchmarks make, as a user whom RBAC has to look up.

use http::Request;
use http_body_util::BodyExt;
use pintle_net::{Body, Client, ClientOptions, Endpoint, Trust};
use pintle_value::{Value, json, value};

use crate::{Outcome, objects};

pub(crate) const TOKENS: &str = "admin,admin,1,system:masters\nuser,user,2\n";
pub(crate) const JSON: &str = "application/json";
pub(crate) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub(crate) const PODS: &str = "/api/v1/namespaces/default/pods";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

/// One HTTP/2 connection.
#[derive(Clone)]
pub(crate) struct Api {
    client: Client,
    endpoint: Endpoint,
    token: &'static str,
}

impl Api {
    /// The server is a child process on loopback with a certificate of its own making.
    pub fn new(port: u16, token: &'static str) -> Api {
        let client = Client::new(ClientOptions {
            trust: Trust::Anyone,
            ..ClientOptions::default()
        });
        Api {
            client,
            endpoint: Endpoint::https("127.0.0.1", port),
            token,
        }
    }

    /// Returns the body of a successful reply, unread.
    pub async fn open(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Outcome<Body> {
        let (header, body) = if body.is_null() {
            ("accept", Vec::new())
        } else {
            ("content-type", json::to_vec(body))
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header("authorization", format!("Bearer {}", self.token));
        let (head, reply) = self
            .client
            .send(
                &self.endpoint,
                request
                    .header(header, content_type)
                    .body(pintle_net::full(body))?,
            )
            .await?
            .into_parts();
        if head.status.is_success() {
            return Ok(reply.map_err(Into::into).boxed_unsync());
        }
        Err(format!(
            "{method} {path}: {}",
            String::from_utf8_lossy(&reply.collect().await?.to_bytes())
        )
        .into())
    }

    /// Reads a reply to its end and drops it. `content_type` is the body's or, without one, the type to accept.
    pub async fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Outcome {
        let mut reply = self.open(method, path, content_type, body).await?;
        while reply.frame().await.transpose()?.is_some() {}
        Ok(())
    }

    pub async fn get(&self, path: &str, accept: &str) -> Outcome {
        self.send("GET", path, accept, &Value::Null).await
    }

    pub async fn read(&self, method: &str, path: &str, body: &Value) -> Outcome<Value> {
        Ok(json::parse(
            &self
                .open(method, path, JSON, body)
                .await?
                .collect()
                .await?
                .to_bytes(),
        )?)
    }

    /// What the administrator does first: lets the user in, and makes the account that pods need.
    pub async fn prepare(&self) -> Outcome {
        let role = value!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
        let binding = value!({"metadata": {"name": "user"}, "roleRef": role, "subjects": [{"kind": "User", "name": "user"}]});
        self.send(
            "POST",
            "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
            JSON,
            &binding,
        )
        .await?;
        self.send(
            "POST",
            "/api/v1/namespaces/default/serviceaccounts",
            JSON,
            &value!({"metadata": {"name": "default"}}),
        )
        .await
    }

    pub async fn create_pod(&self, number: usize, node: usize) -> Outcome {
        self.send("POST", PODS, JSON, &objects::pod(number, node))
            .await
    }

    pub async fn report_pod(&self, number: usize, restarts: usize) -> Outcome {
        let path = format!("{PODS}/pod-{number}/status");
        self.send(
            "PATCH",
            &path,
            "application/strategic-merge-patch+json",
            &objects::running(restarts),
        )
        .await
    }

    pub async fn apply_deployment(&self, number: usize, image_tag: usize) -> Outcome {
        let path =
            format!("/apis/apps/v1/namespaces/default/deployments/api-{number}?fieldManager=bench");
        self.send(
            "PATCH",
            &path,
            "application/apply-patch+yaml",
            &objects::deployment(number, image_tag),
        )
        .await
    }

    /// Puts a node's lease as a kubelet does, given its resourceVersion, and returns the new one.
    pub async fn renew_lease(&self, node: usize, renewal: usize, version: &str) -> Outcome<String> {
        let mut lease = objects::lease(node, renewal);
        lease
            .metadata_mut()
            .set_or_remove("resourceVersion", version);
        Ok(self
            .read("PUT", &format!("{LEASES}/node-{node}"), &lease)
            .await?
            .resource_version()
            .into())
    }
}
