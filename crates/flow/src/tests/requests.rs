//! Requests, as the server brings them: with Priority and Fairness, and with the plain limits.

use std::task::{Context, Waker};
use std::time::Duration;

use http::HeaderMap;
use pintle_kinds::Catalog;
use pintle_metrics::Metrics;
use pintle_registry::Registry;
use pintle_release::Features;
use pintle_request::{RequestInfo, User};
use pintle_value::{Status, Value, value};

use crate::{FlowControl, FlowOptions, GROUP, Permit, builtin};

const READ: &str = "GET /api/v1/nodes/a";
const WRITE: &str = "POST /api/v1/nodes";
const WATCH: &str = "GET /api/v1/nodes?watch=1";
/// What [`Server::fill`] takes for no limit.
const PLENTY: usize = 100;

struct Server {
    registry: Registry,
    metrics: Metrics,
    flow: FlowControl,
}

impl Server {
    async fn new(is_fair: bool, reads: u32, writes: u32) -> Server {
        let options = FlowOptions {
            enable_priority_and_fairness: is_fair,
            max_requests_inflight: reads,
            max_mutating_requests_inflight: writes,
        };
        let registry =
            Registry::in_memory(Catalog::new(&Default::default()).unwrap().resources()).await;
        let metrics = Metrics::default();
        let flow = FlowControl::new(&options, &registry, &metrics).unwrap();
        Server {
            registry,
            metrics,
            flow,
        }
    }

    /// An object's uid is its name, so that the reply's headers can be read.
    async fn store(&self, group: &str, plural: &str, objects: Vec<Value>) {
        for mut object in objects {
            let uid = object.name().to_owned();
            object.metadata_mut().set("uid", uid);
            self.registry
                .table(group, plural)
                .unwrap()
                .set(object)
                .await
                .unwrap();
        }
    }

    async fn store_builtins(&self) {
        self.store(
            GROUP,
            "prioritylevelconfigurations",
            builtin::levels(Features::default()),
        )
        .await;
        self.store(GROUP, "flowschemas", builtin::schemas(Features::default()))
            .await;
    }

    async fn admit(&self, user: &User, line: &str, patience: Duration) -> Result<Permit, Status> {
        let request = request(line);
        let class = self.flow.classify(user, &request);
        self.flow
            .admit(class.as_ref(), user, &request, patience)
            .await
    }

    /// Lets the same request in for as long as it need not wait.
    async fn fill(&self, user: &User, line: &str) -> Vec<Permit> {
        let mut permits = Vec::new();
        while permits.len() < PLENTY {
            match self.admit(user, line, Duration::ZERO).await {
                Ok(permit) => permits.push(permit),
                Err(status) => {
                    assert_eq!(status.code, 429);
                    assert_eq!(
                        status.to_value()["details"]["retryAfterSeconds"].as_i64(),
                        Some(1)
                    );
                    break;
                }
            }
        }
        permits
    }

    /// The value of a flow-control metric that has one series.
    fn metric(&self, name: &str) -> String {
        let text = self.metrics.render();
        let prefix = format!("apiserver_flowcontrol_{name}");
        let line = text.lines().find(|line| line.starts_with(&prefix)).unwrap();
        line.rsplit(' ').next().unwrap().into()
    }
}

fn request(line: &str) -> RequestInfo {
    let (method, uri) = line.split_once(' ').unwrap();
    RequestInfo::parse(&method.parse().unwrap(), &uri.parse().unwrap())
}

fn ann() -> User {
    User::new("ann", &[User::AUTHENTICATED])
}

#[tokio::test]
async fn the_plain_limits_count_reads_and_writes_apart() {
    let server = Server::new(false, 3, 2).await;
    let mut reads = server.fill(&ann(), READ).await;
    let writes = server.fill(&ann(), WRITE).await;
    assert_eq!((reads.len(), writes.len()), (3, 2));
    reads.pop();
    assert_eq!(server.fill(&ann(), WRITE).await.len(), 0);
    assert_eq!(server.fill(&ann(), "GET /version").await.len(), 1);
}

#[tokio::test]
async fn the_plain_limits_spare_administrators_and_streams() {
    let server = Server::new(false, 1, 1).await;
    let _running = (
        server.fill(&ann(), READ).await,
        server.fill(&ann(), WRITE).await,
    );
    for (user, line) in [
        (User::api_server(), READ),
        (User::api_server(), WRITE),
        (ann(), WATCH),
        (ann(), "POST /api/v1/namespaces/a/pods/b/exec"),
    ] {
        assert_eq!(server.fill(&user, line).await.len(), PLENTY, "{line}");
    }
}

#[tokio::test]
async fn a_plain_limit_of_zero_is_none() {
    let server = Server::new(false, 0, 1).await;
    assert_eq!(server.fill(&ann(), READ).await.len(), PLENTY);
    assert_eq!(server.fill(&ann(), WRITE).await.len(), 1);
}

#[tokio::test]
async fn the_first_schema_that_matches_names_the_level() {
    let server = Server::new(true, 400, 200).await;
    server.store_builtins().await;
    let node = User::new("system:node:a", &["system:nodes"]);
    let scheduler = User::new("system:kube-scheduler", &[]);
    let account = |namespace| {
        User::new(
            &format!("system:serviceaccount:{namespace}:a"),
            &["system:serviceaccounts"],
        )
    };
    let lease = "PUT /apis/coordination.k8s.io/v1/namespaces/kube-system/leases/a";
    for (user, line, expected) in [
        (User::api_server(), WRITE, "exempt exempt"),
        (User::anonymous(), "GET /readyz", "probes exempt"),
        (
            User::anonymous(),
            "GET /version",
            "global-default global-default",
        ),
        (
            node.clone(),
            "PATCH /api/v1/nodes/a/status",
            "system-node-high node-high",
        ),
        (node, "GET /api/v1/pods", "system-nodes system"),
        (
            scheduler.clone(),
            lease,
            "system-leader-election leader-election",
        ),
        (scheduler, WATCH, "kube-scheduler workload-high"),
        (
            account("kube-system"),
            READ,
            "kube-system-service-accounts workload-high",
        ),
        (account("other"), lease, "service-accounts workload-low"),
        (User::new("groupless", &[]), READ, "catch-all catch-all"),
    ] {
        let mut headers = HeaderMap::new();
        server
            .flow
            .classify(&user, &request(line))
            .unwrap()
            .add_headers(&mut headers);
        let named = ["flowschema", "prioritylevel"].map(|part| {
            headers[format!("x-kubernetes-pf-{part}-uid")]
                .to_str()
                .unwrap()
        });
        assert_eq!(named.join(" "), expected, "{line}");
    }
}

#[tokio::test]
async fn a_list_takes_seats_by_what_it_reads() {
    // With nothing stored, the catch-all level has every seat.
    let server = Server::new(true, 20, 0).await;
    let nodes = (0..150).map(|number| value!({"metadata": {"name": format!("n{number}")}}));
    server.store("", "nodes", nodes.collect()).await;
    for (query, expected) in [
        ("", 10),
        ("limit=50", 20),
        ("limit=50&labelSelector=a", 10),
        ("fieldSelector=metadata.name=n1", 20),
    ] {
        let line = format!("GET /api/v1/nodes?{query}");
        assert_eq!(server.fill(&ann(), &line).await.len(), expected, "{query}");
    }
}

#[tokio::test]
async fn a_request_that_is_abandoned_keeps_neither_its_place_nor_its_seat() {
    let server = Server::new(true, 1, 0).await;
    server.store_builtins().await;
    let user = ann();
    let seats = server.fill(&user, READ).await.len();
    for is_seated_first in [false, true] {
        let mut running = server.fill(&user, READ).await;
        assert_eq!(running.len(), seats);
        let mut waiting = Box::pin(server.admit(&user, READ, Duration::from_secs(600)));
        assert!(
            waiting
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        );
        assert_eq!(server.metric("current_inqueue_requests"), "1");
        if is_seated_first {
            running.clear();
        }
        drop(waiting);
        drop(running);
        assert_eq!(server.metric("current_inqueue_requests"), "0");
        assert_eq!(server.metric("current_executing_seats"), "0");
    }
    assert_eq!(server.fill(&user, READ).await.len(), seats);
}
