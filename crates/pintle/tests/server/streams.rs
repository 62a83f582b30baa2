//! Logs, exec and proxies, which reach their kubelet or pod only through an egress tunnel.

use http::Request;
use hyper_util::rt::TokioIo;
use pintle::TestServer;
use pintle_net::Kubeconfig;
use pintle_peers::{Answer, Authority, ConnectProxy, Listen, Peer, Question, answer};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

const POD: &str = "/api/v1/namespaces/default/pods/a";
const WEBSOCKET: &[(&str, &str)] = &[
    ("connection", "Upgrade"),
    ("upgrade", "websocket"),
    ("sec-websocket-version", "13"),
    ("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA=="),
];

/// A server with the pod `a` on the node `n`. One peer stands in for the kubelet and the pod.
struct Cluster {
    server: TestServer,
    tunnel: ConnectProxy,
    _peer: Peer,
}

/// Says what it was asked: in the body, or on the connection after an upgrade, which it then echoes.
async fn describe(question: Question) -> Answer {
    let header = |name| {
        question
            .headers()
            .get(name)
            .map_or("-", |text| text.to_str().unwrap())
    };
    let said = format!(
        "{} {} {} {}\n",
        question.method(),
        question.uri(),
        header("upgrade"),
        header("authorization")
    );
    let Some(protocol) = question.headers().get("upgrade").cloned() else {
        return answer(200, &[], said);
    };
    tokio::spawn(async move {
        let (mut from, mut to) =
            tokio::io::split(TokioIo::new(hyper::upgrade::on(question).await.unwrap()));
        to.write_all(said.as_bytes()).await?;
        tokio::io::copy(&mut from, &mut to).await
    });
    answer(
        101,
        &[
            ("connection", "Upgrade"),
            ("upgrade", protocol.to_str().unwrap()),
        ],
        "",
    )
}

impl Cluster {
    async fn start(release: &str) -> Cluster {
        let authority = Authority::default();
        let listen = Listen {
            authority: Some(&authority),
            ..Listen::default()
        };
        let peer = listen.serve(describe).await;
        let tunnel = ConnectProxy::start(Listen::default(), peer.port).await;
        let config = tempfile::NamedTempFile::new().unwrap();
        let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"tcp": {"url": format!("http://127.0.0.1:{}", tunnel.peer.port)}}});
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        });
        std::fs::write(&config, egress.to_string()).unwrap();
        let builder = TestServer::builder()
            .flag(format!(
                "--egress-selector-config-file={}",
                config.path().display()
            ))
            .flag(format!("--emulated-version={release}"))
            .flag("--disable-admission-plugins=ServiceAccount");
        let server = builder.start().await.unwrap();
        let reader = json!({"metadata": {"name": "reader"}, "rules": [{"apiGroups": [""], "resources": ["*"], "verbs": ["get", "list", "watch"]}]});
        let binding = json!({
            "metadata": {"name": "reader"}, "subjects": [{"kind": "User", "name": "reader"}],
            "roleRef": {"kind": "ClusterRole", "name": "reader"},
        });
        let status = json!({"addresses": [{"type": "InternalIP", "address": "192.0.2.7"}]});
        let spec = json!({"nodeName": "n", "containers": [{"name": "app", "image": "app"}]});
        for (method, path, body) in [
            (
                "POST",
                "/apis/rbac.authorization.k8s.io/v1/clusterroles",
                reader,
            ),
            (
                "POST",
                "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
                binding,
            ),
            (
                "POST",
                "/api/v1/nodes",
                json!({"metadata": {"name": "n"}, "status": status}),
            ),
            (
                "POST",
                "/api/v1/namespaces/default/pods",
                json!({"metadata": {"name": "a"}, "spec": spec}),
            ),
            (
                "PATCH",
                &format!("{POD}/status"),
                json!({"status": {"podIP": "192.0.2.8"}}),
            ),
        ] {
            assert!(
                call(&server.client(), method, path, body).await.code < 300,
                "{path}"
            );
        }
        Cluster {
            server,
            tunnel,
            _peer: peer,
        }
    }

    /// Upgrades, sends `sent`, and returns what comes back up to `end`; or else the refusal's code.
    async fn converse(
        &self,
        line: &str,
        headers: &[(&str, &str)],
        sent: &str,
        end: &[u8],
    ) -> Result<Vec<u8>, u16> {
        let own = Kubeconfig::read(self.server.kubeconfig().unwrap())
            .unwrap()
            .current()
            .unwrap();
        let (method, path) = line.split_once(' ').unwrap();
        let start = Request::builder()
            .method(method)
            .uri(format!("{POD}{path}"));
        let request = headers
            .iter()
            .fold(start, |request, (name, text)| request.header(*name, *text));
        let reply = own
            .client
            .send(&own.endpoint, request.body(pintle_net::full("")).unwrap())
            .await
            .unwrap();
        if reply.status() != 101 {
            return Err(reply.status().as_u16());
        }
        let (mut stream, mut heard) = (
            TokioIo::new(hyper::upgrade::on(reply).await.unwrap()),
            Vec::new(),
        );
        stream.write_all(sent.as_bytes()).await.unwrap();
        while !heard.ends_with(end) {
            heard.push(stream.read_u8().await.unwrap());
        }
        Ok(heard)
    }
}

#[tokio::test]
async fn proxies_and_logs_go_through_the_tunnel_without_the_clients_credentials() {
    let cluster = Cluster::start("1.34").await;
    for (line, expected) in [
        (
            format!("GET {POD}/log?tailLines=2"),
            "GET /containerLogs/default/a/app?tailLines=2 - -\n",
        ),
        (
            "PUT /api/v1/namespaces/default/pods/https:a:8443/proxy/x%20y/?z=1".into(),
            "PUT /x%20y/?z=1 - -\n",
        ),
        (
            "GET /api/v1/nodes/n/proxy/healthz".into(),
            "GET /healthz - -\n",
        ),
    ] {
        let reply = send(
            &cluster.server.client(),
            &line,
            &[("authorization", "Bearer secret")],
            "",
        )
        .await;
        assert_eq!(String::from_utf8(reply.body).unwrap(), expected);
    }
    let mut asked = cluster.tunnel.asked();
    asked.sort();
    asked.dedup();
    assert_eq!(asked, ["192.0.2.7:10250", "192.0.2.8:8443"]);

    let reader = cluster.server.client_as("reader", &[]).unwrap();
    for (line, code) in [
        ("POST /api/v1/nodes/n/proxy/run", 403),
        ("POST /api/v1/watch/nodes/n/proxy/run", 404),
    ] {
        assert_eq!(send(&reader, line, &[], "").await.code, code);
    }
}

#[tokio::test]
async fn exec_is_spliced_to_the_kubelet() {
    let cluster = Cluster::start("1.34").await;
    let spdy = [("connection", "Upgrade"), ("upgrade", "SPDY/3.1")];
    let heard = cluster
        .converse("POST /exec?command=ls&stdout=true", &spdy, "ping", b"ping")
        .await;
    assert_eq!(
        heard.unwrap(),
        b"POST /exec/default/a/app?command=ls&output=1 SPDY/3.1 -\nping"
    );
    assert_eq!(
        cluster
            .converse("POST /exec?command=ls&dryRun=All", &spdy, "", b"")
            .await,
        Err(400)
    );
    assert_eq!(
        cluster
            .converse("POST /exec?command=ls&container=b", &spdy, "", b"")
            .await,
        Err(400)
    );
}

#[tokio::test]
async fn later_releases_want_create_for_a_websocket_and_pass_it_to_a_node_that_speaks_it() {
    let as_reader = [WEBSOCKET, &[("impersonate-user", "reader")]].concat();
    for (release, expected) in [("1.34", Ok(Vec::new())), ("1.35", Err(403))] {
        let cluster = Cluster::start(release).await;
        assert_eq!(
            cluster
                .converse("GET /exec?command=ls", &as_reader, "", b"")
                .await,
            expected
        );
    }

    let cluster = Cluster::start("1.36").await;
    let declared = json!({"status": {"declaredFeatures": ["ExtendWebSocketsToKubelet"]}});
    call(
        &cluster.server.client(),
        "PATCH",
        "/api/v1/nodes/n/status",
        declared,
    )
    .await;
    let newest = [
        WEBSOCKET,
        &[("sec-websocket-protocol", "v5.channel.k8s.io")],
    ]
    .concat();
    let heard = cluster
        .converse("GET /exec?command=ls", &newest, "", b"\n")
        .await;
    assert_eq!(
        heard.unwrap(),
        b"GET /exec/default/a/app?command=ls websocket -\n"
    );
}

#[tokio::test]
async fn a_log_comes_over_a_websocket_in_either_encoding() {
    let cluster = Cluster::start("1.34").await;
    let read = async |protocol| {
        let headers = [WEBSOCKET, &[("sec-websocket-protocol", protocol)]].concat();
        cluster
            .converse("GET /log", &headers, "", b"\x88\x02\x03\xe8")
            .await
    };
    assert!(
        read("binary.k8s.io")
            .await
            .unwrap()
            .starts_with(b"\x82\x00\x82\x25GET /containerLogs/")
    );
    assert!(
        read("other, base64.binary.k8s.io")
            .await
            .unwrap()
            .starts_with(b"\x81\x00\x81\x34R0VU")
    );
    assert_eq!(read("other").await, Err(403));
}
