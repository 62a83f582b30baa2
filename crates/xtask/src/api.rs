//! The requests that the benchmarks make, as a user whom RBAC has to look up.

use http::Request;
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE};
use http::request::Builder;
use http_body_util::BodyExt;
use pintle_api::Type;
use pintle_api::coordination_v1::Lease;
use pintle_net::{Body, Client, ClientOptions, Endpoint, Trust};
use pintle_schema::protobuf::{self, Envelope};
use pintle_value::{Value, json, value};

use crate::{Outcome, objects, pods};

pub(crate) const JSON: &str = "application/json";
pub(crate) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub(crate) const PODS: &str = "/api/v1/pods";
pub(crate) const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

/// The token file, for an administrator, a user and some nodes.
pub(crate) fn tokens(nodes: usize) -> String {
    let nodes = (0..nodes)
        .map(|node| format!("node-{node},system:node:node-{node},n{node},system:nodes\n"));
    "admin,admin,1,system:masters\nuser,user,2\n".to_owned() + &String::from_iter(nodes)
}

/// One HTTP/2 connection.
#[derive(Clone)]
pub(crate) struct Api {
    client: Client,
    endpoint: Endpoint,
    token: String,
    accepts_gzip: bool,
}

impl Api {
    /// The server is a child process on loopback with a certificate of its own making.
    pub fn new(port: u16, token: &str) -> Api {
        Api::over(port, token, false)
    }

    pub fn over(port: u16, token: &str, http1_only: bool) -> Api {
        let client = Client::new(ClientOptions {
            trust: Trust::Anyone,
            http1_only,
            ..ClientOptions::default()
        });
        Api {
            client,
            endpoint: Endpoint::https("127.0.0.1", port),
            token: token.into(),
            accepts_gzip: false,
        }
    }

    /// The same connection, for a node.
    pub fn as_node(&self, node: usize) -> Api {
        Api {
            token: format!("node-{node}"),
            ..self.clone()
        }
    }

    /// The same connection, asking for gzip as Go clients do.
    pub fn with_gzip(&self) -> Api {
        Api {
            accepts_gzip: true,
            ..self.clone()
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
        let request = Request::builder().method(method).uri(path);
        let (request, body) = match pintle_api::schema_of(body.api_version(), body.kind()) {
            _ if body.is_null() => (request.header(ACCEPT, content_type), Vec::new()),
            Some(schema) if content_type == PROTOBUF => {
                (in_protobuf(request), protobuf::encode_object(schema, body))
            }
            _ => (
                request.header(CONTENT_TYPE, content_type),
                json::to_vec(body),
            ),
        };
        self.exchange(request, body).await
    }

    async fn exchange(&self, request: Builder, body: Vec<u8>) -> Outcome<Body> {
        let mut request = request.header(AUTHORIZATION, format!("Bearer {}", self.token));
        if self.accepts_gzip {
            request = request.header(ACCEPT_ENCODING, "gzip");
        }
        let request = request.body(pintle_net::full(body))?;
        let (method, path) = (request.method().clone(), request.uri().clone());
        let (head, reply) = self
            .client
            .send(&self.endpoint, request)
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

    /// What the administrator does first: lets the user in, and makes the namespaces and accounts that
    /// so many pods need.
    pub async fn prepare(&self, pods: usize) -> Outcome {
        let role = value!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
        let binding = value!({"metadata": {"name": "user"}, "roleRef": role, "subjects": [{"kind": "User", "name": "user"}]});
        self.send(
            "POST",
            "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
            JSON,
            &binding,
        )
        .await?;
        for namespace in (0..pods)
            .step_by(pods::PODS_PER_NAMESPACE)
            .map(pods::namespace)
        {
            let named = |name: &str| value!({"metadata": {"name": name}});
            self.send("POST", "/api/v1/namespaces", JSON, &named(&namespace))
                .await?;
            let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
            self.send("POST", &accounts, JSON, &named("default"))
                .await?;
        }
        Ok(())
    }

    pub async fn create_pod(&self, number: usize, node: usize) -> Outcome {
        self.send(
            "POST",
            &pods::collection_path(number),
            JSON,
            &pods::pod(number, node),
        )
        .await
    }

    /// Creates a pod in protobuf, as a controller does, and reports that it runs.
    pub async fn run_pod(&self, number: usize, node: usize) -> Outcome {
        let mut pod = pods::pod(number, node);
        pintle_schema::normalize(pintle_api::core_v1::Pod::SCHEMA, &mut pod)?;
        self.send("POST", &pods::collection_path(number), PROTOBUF, &pod)
            .await?;
        self.report_pod(number, 0).await
    }

    pub async fn report_pod(&self, number: usize, restarts: usize) -> Outcome {
        let path = pods::path(number) + "/status";
        self.send(
            "PATCH",
            &path,
            "application/strategic-merge-patch+json",
            &pods::running(number, restarts),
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
        let request = in_protobuf(Request::put(format!("{LEASES}/node-{node}")));
        let reply = self
            .exchange(request, objects::lease(node, renewal, version))
            .await?;
        version_of_lease(&reply.collect().await?.to_bytes())
    }
}

/// For a request whose body and reply are both protobuf.
pub(crate) fn in_protobuf(request: Builder) -> Builder {
    let media = http::HeaderValue::from_static(PROTOBUF);
    request
        .header(ACCEPT, media.clone())
        .header(CONTENT_TYPE, media)
}

pub(crate) fn version_of_lease(reply: &[u8]) -> Outcome<String> {
    let (message, path) = (
        Envelope::open(reply)?.message,
        ["metadata", "resourceVersion"],
    );
    Ok(protobuf::decode_field(Lease::SCHEMA, message, &path)?
        .text()
        .into())
}
