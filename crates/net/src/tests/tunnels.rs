//! Proxies and the egress selector.

use futures_util::stream;
use pintle_peers::ConnectProxy;
use pintle_peers::grpc::{Requests, replies};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use super::*;
use crate::egress::konnectivity::{self as packets, Data, DialResponse, Packet};

fn egress(selections: &str) -> Result<Egress, String> {
    let head = "apiVersion: apiserver.k8s.io/v1beta1\nkind: EgressSelectorConfiguration";
    Egress::parse(&parse_config(
        format!("{head}\negressSelections: [{selections}]").as_bytes(),
    )?)
}

fn tunnelled(authority: &Authority, connection: &str) -> Client {
    let egress = egress(&format!("{{name: cluster, connection: {connection}}}")).unwrap();
    Client::new(ClientOptions {
        tunnel: egress.cluster,
        ..trusting(authority)
    })
}

#[test]
fn a_mistake_in_the_configuration_names_its_field() {
    let direct = "connection: {proxyProtocol: Direct}";
    assert!(
        egress(&format!("{{name: Master, {direct}}}"))
            .unwrap()
            .control_plane
            .is_none()
    );
    for (selection, expected) in [
        (format!("name: nodes, {direct}"), "[0].name must be"),
        (format!("name: etcd, {direct}}}, {{name: ETCD, {direct}"), "[1].name repeats"),
        ("name: etcd".into(), "proxyProtocol must be"),
        ("name: etcd, connection: {proxyProtocol: GRPC, transport: {tcp: {}}}".into(), "uds is required"),
        ("name: etcd, connection: {proxyProtocol: Direct, transport: {uds: {}}}".into(), "must be absent"),
        ("name: etcd, connection: {proxyProtocol: HTTPConnect, transport: {tcp: {url: 'https://a'}}}".into(), "clientCert"),
    ] {
        assert_has(egress(&format!("{{{selection}}}")).unwrap_err(), &[expected]);
    }
}

#[tokio::test]
async fn connect_tunnels_carry_calls_and_nothing_goes_around_them() {
    let (authority, folder) = (Authority::default(), tempfile::tempdir().unwrap());
    let peer = https(&authority).serve(describe).await;
    let (socket, bundle, own) = (
        folder.path().join("socket"),
        folder.path().join("ca"),
        folder.path().join("own"),
    );
    let pair = authority.issue(&["server"]);
    std::fs::write(&bundle, &authority.pem).unwrap();
    std::fs::write(&own, pair.certificate + &pair.key).unwrap();
    let over_unix = Listen {
        socket: Some(&socket),
        ..Listen::default()
    };
    for (listen, shown) in [(over_unix, ""), (https(&authority), " server")] {
        let proxy = ConnectProxy::start(listen, peer.port).await;
        let transport = match proxy.peer.port {
            0 => format!("uds: {{udsName: {socket:?}}}"),
            port => format!(
                "tcp: {{url: 'https://127.0.0.1:{port}', tlsConfig: {{caBundle: {bundle:?}, clientCert: {own:?}, clientKey: {own:?}}}}}"
            ),
        };
        let client = tunnelled(
            &authority,
            &format!("{{proxyProtocol: HTTPConnect, transport: {{{transport}}}}}"),
        );
        assert_has(
            post(&client, &Endpoint::https("hook.test", 443), "/").await,
            &["HTTP/2.0"],
        );
        assert_eq!(proxy.asked(), [format!("hook.test:443{shown}")]);
        assert_has(
            post(&client, &Endpoint::https("refused.test", 443), "/").await,
            &["CONNECT with 503"],
        );

        proxy.peer.stop().await;
        let reachable = Endpoint::https("127.0.0.1", peer.port);
        assert_has(
            post(&client, &reachable, "/").await,
            &["--egress-selector-config-file", "the tunnel at"],
        );
    }
}

/// A Konnectivity server that dials `port`, and tells `closed` when it is asked to hang up.
async fn konnectivity(question: Question, port: u16, closed: mpsc::Sender<i64>) -> Answer {
    let mut requests = Requests::from(question);
    let dial = requests
        .next::<Packet>()
        .await
        .unwrap()
        .dial_request
        .unwrap();
    let dialed = Packet {
        kind: packets::DIAL_RESPONSE,
        dial_response: Some(DialResponse {
            error: if dial.address == "hook.test:443" {
                ""
            } else {
                "No agent available"
            }
            .into(),
            connection: 7,
            random: dial.random,
        }),
        ..Packet::default()
    };
    let (from_far, mut to_far) = TcpStream::connect(("127.0.0.1", port))
        .await
        .unwrap()
        .into_split();
    tokio::spawn(async move {
        while let Some(packet) = requests.next::<Packet>().await {
            match (packet.data, packet.close_request) {
                (
                    Some(Data {
                        connection: 7,
                        data,
                    }),
                    _,
                ) => to_far.write_all(&data).await.unwrap(),
                (_, close) => closed.send(close.unwrap().connection).await.unwrap(),
            }
        }
    });
    let inward = stream::unfold(from_far, |mut far| async {
        let mut data = Vec::with_capacity(10_000);
        far.read_buf(&mut data)
            .await
            .ok()
            .filter(|length| *length > 0)?;
        let data = Some(Data {
            connection: 7,
            data,
        });
        Some((
            Packet {
                kind: packets::DATA,
                data,
                ..Packet::default()
            },
            far,
        ))
    });
    replies(futures_util::StreamExt::chain(
        stream::iter([dialed]),
        inward,
    ))
}

#[tokio::test]
async fn konnectivity_carries_calls_and_is_told_when_they_end() {
    let (authority, folder) = (Authority::default(), tempfile::tempdir().unwrap());
    let peer = https(&authority)
        .serve(|_| async { answer(200, &[], "x".repeat(500_000)) })
        .await;
    let (socket, port, (closed, mut closings)) =
        (folder.path().join("socket"), peer.port, mpsc::channel(4));
    let client = tunnelled(
        &authority,
        &format!("{{proxyProtocol: GRPC, transport: {{uds: {{udsName: {socket:?}}}}}}}"),
    );
    let reachable = Endpoint::https("127.0.0.1", port);
    assert_has(
        post(&client, &reachable, "/").await,
        &["--egress-selector-config-file", "socket"],
    );

    let listen = Listen {
        socket: Some(&socket),
        http2_streams: Some(10),
        ..Listen::default()
    };
    let _server = listen
        .serve(move |question| konnectivity(question, port, closed.clone()))
        .await;
    assert_has(
        post(&client, &reachable, "/").await,
        &["No agent available"],
    );
    let hook = Endpoint::https("hook.test", 443);
    assert_eq!(post(&client, &hook, "/").await.len(), 500_000);
    client.forget(&hook);
    assert_eq!(closings.recv().await, Some(7));
}

#[tokio::test]
async fn a_proxy_is_asked_for_the_urls_host() {
    let authority = Authority::default();
    let peer = https(&authority).serve(describe).await;
    let through = |url: String| {
        let proxy = Proxy::from_url(&url).unwrap();
        Client::new(ClientOptions {
            proxy,
            ..trusting(&authority)
        })
    };
    let hook = Endpoint::https("192.0.2.1", 1)
        .named("hook.test")
        .standing_for("hook.test", 443);
    for (scheme, listen) in [("http", Listen::default()), ("https", https(&authority))] {
        let proxy = ConnectProxy::start(listen, peer.port).await;
        let client = through(format!("{scheme}://a:b@127.0.0.1:{}", proxy.peer.port));
        assert_has(post(&client, &hook, "/").await, &["HTTP/2.0"]);
        assert_eq!(
            post(&client, &Endpoint::http("plain.test", 80), "/a").await,
            "forwarded"
        );
        assert_eq!(
            proxy.asked(),
            ["hook.test:443 Basic YTpi", "http://plain.test/a Basic YTpi"]
        );
    }

    let socks = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = through(format!("socks5://{}", socks.local_addr().unwrap()));
    let port = peer.port;
    tokio::spawn(async move {
        let (mut near, _) = socks.accept().await.unwrap();
        let script: [(&[u8], &[u8]); 2] = [
            (&[5, 1, 0], &[5, 0]),
            (
                b"\x05\x01\x00\x03\x09hook.test\x01\xbb",
                &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0],
            ),
        ];
        for (expected, reply) in script {
            let mut heard = vec![0; expected.len()];
            near.read_exact(&mut heard).await.unwrap();
            assert_eq!(heard, expected);
            near.write_all(reply).await.unwrap();
        }
        let mut far = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        tokio::io::copy_bidirectional(&mut near, &mut far).await
    });
    assert_has(post(&client, &hook, "/").await, &["HTTP/2.0"]);
}
