//! Servers on one etcd that pass each other requests. See `etcd.rs` for the tools that they need.

use pintle_net::Reply;
use pintle_value::{json, value};

use crate::etcd::{Cluster, PINTLE, Server};
use crate::support::{PATIENCE, Running, eventually, pintle_in, refusal, up_command};

const PEERING: &str = "--authorization-mode=RBAC --peer-ca-file=tls.crt \
    --peer-advertise-ip=127.0.0.1 --peer-advertise-port=$PORT \
    --proxy-client-cert-file=tls.crt --proxy-client-key-file=tls.key \
    --requestheader-client-ca-file=tls.crt --requestheader-username-headers=X-Remote-User \
    --requestheader-group-headers=X-Remote-Group";
const WITHOUT_JOBS: &str = "--runtime-config=batch/v1=false";
const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

async fn get(server: &Server, token: &str, path: &str, header: (&str, &str)) -> Reply {
    let request = http::Request::get(path)
        .header("authorization", format!("Bearer {token}"))
        .header(header.0, header.1);
    let request = request.body("".into()).unwrap();
    server
        .client
        .call(&server.endpoint, request, PATIENCE)
        .await
        .unwrap()
}

async fn lists_jobs(server: &Server, accept: &str) -> bool {
    let reply = get(server, "t", "/apis", ("accept", accept)).await;
    let groups = json::parse(&reply.body).unwrap()["items"].clone();
    groups.items().iter().any(|group| group.name() == "batch")
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_request_goes_once_to_the_peer_that_has_its_resource() {
    let cluster = Cluster::start(1);
    let lacking = cluster
        .serve(PINTLE, &format!("{PEERING} {WITHOUT_JOBS}"))
        .await;
    let plain = ("accept", "*/*");
    assert_eq!(get(&lacking, "t", JOBS, plain).await.status, 404);
    let having = cluster.serve(PINTLE, PEERING).await;
    lacking.until_it_serves(JOBS).await;

    let pod = value!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
    let job = value!({"metadata": {"name": "a"}, "spec": {"template": {"spec": pod}}});
    let created = lacking.send("POST", JOBS, json::to_vec(&job)).await;
    assert_eq!(
        created,
        Some(having.until_it_serves(&format!("{JOBS}/a")).await)
    );
    assert_eq!(get(&lacking, "u", JOBS, plain).await.status, 403);
    let passed_on = ("x-kubernetes-peer-proxied", "true");
    assert_eq!(get(&lacking, "t", JOBS, passed_on).await.status, 404);
    assert!(lists_jobs(&lacking, DISCOVERY).await);
    assert!(!lists_jobs(&lacking, &format!("{DISCOVERY};profile=nopeer")).await);

    // A 404 would say that the Job is gone.
    drop(having);
    assert_eq!(
        get(&lacking, "t", &format!("{JOBS}/a"), plain).await.status,
        503
    );
}

#[tokio::test]
#[ignore = "needs etcd and kube-apiserver"]
async fn kube_apiserver_is_a_peer_too() {
    let reference =
        std::env::var_os("PINTLE_TEST_KUBE_APISERVER").unwrap_or("kube-apiserver".into());
    let cluster = Cluster::start(1);
    // kube-apiserver 1.34 gives peers its --advertise-address, whatever the flags for them say.
    let gate = "--feature-gates=UnknownVersionInteroperabilityProxy=true \
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none";
    let own = cluster
        .serve(PINTLE, &format!("{PEERING} {WITHOUT_JOBS}"))
        .await;
    let _upstream = cluster.serve(reference, &format!("{PEERING} {gate}")).await;
    eventually(async || lists_jobs(&own, DISCOVERY).await).await;
    assert_eq!(own.until_it_serves(JOBS).await.kind(), "JobList");
}

#[test]
fn the_flags_need_a_release_that_has_peers() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--emulated-version=1.35", "--peer-advertise-port=1"];
    assert!(refusal(up_command(folder.path()).args(flags)).contains("on from 1.36"));
}

#[test]
fn empty_flags_ask_for_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let empty = "--peer-ca-file= --peer-advertise-ip= --peer-advertise-port=";
    let words = format!("up --secure-port=0 --emulated-version=1.35 {empty}");
    Running::start(&mut pintle_in(folder.path(), &words)).stop();
}
