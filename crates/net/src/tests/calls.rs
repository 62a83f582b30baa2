//! The pool, redirects and what is sent again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::{StreamExt, stream};
use http::{HeaderValue, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Frame;
use pintle_peers::streamed;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

#[tokio::test]
async fn calls_share_connections_and_failures_name_the_stage() {
    let authority = Authority::default();
    let peer = https(&authority).serve(describe).await;
    let to = Endpoint::https("127.0.0.1", peer.port);
    let client = Client::new(ClientOptions {
        identity: Some(identity(&authority, "ann")),
        ..trusting(&authority)
    });
    for _ in 0..4 {
        assert_eq!(post(&client, &to, "/").await, "HTTP/2.0 1 ann");
    }
    let older = Client::new(ClientOptions {
        http1_only: true,
        ..trusting(&authority)
    });
    assert_eq!(post(&older, &to, "/").await, "HTTP/1.1 2");

    let misnamed = post(&client, &to.clone().named("other.test"), "/").await;
    assert_has(
        misnamed,
        &[
            "TLS",
            "x509: certificate is valid for hook.test, not other.test",
        ],
    );
    let stranger = Client::new(trusting(&Authority::default()));
    assert_has(
        post(&stranger, &to, "/").await,
        &["TLS", "unknown authority"],
    );

    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let to = Endpoint::https("127.0.0.1", unheard.local_addr().unwrap().port());
    assert_has(
        post(&client, &to, "/").await,
        &["connect", "connection refused"],
    );
    let odd = Endpoint::http("a@127.0.0.1", peer.port);
    assert_has(post(&client, &odd, "/").await, &["not a host name"]);
}

#[tokio::test]
async fn streams_that_nobody_reads_hold_up_no_other() {
    let authority = Authority::default();
    for (limit, expected) in [(2, "HTTP/2.0 3"), (250, "HTTP/2.0 1")] {
        let listen = Listen {
            http2_streams: Some(limit),
            ..https(&authority)
        };
        let peer = listen.serve(|question: Question| async {
            let flood = stream::repeat(Bytes::from(vec![0; 1 << 20])).map(Frame::data);
            match question.uri().path() {
                "/flood" => streamed(flood),
                _ => describe(question).await,
            }
        });
        let (peer, client) = (peer.await, Client::new(trusting(&authority)));
        let (to, mut open) = (Endpoint::https("127.0.0.1", peer.port), Vec::new());
        for _ in 0..4 {
            let request = Request::get("/flood").body(full("")).unwrap();
            open.push(client.send(&to, request).await.unwrap());
        }
        assert_eq!(post(&client, &to, "/").await, expected);
    }
}

#[tokio::test]
async fn a_request_after_goaway_goes_to_a_new_connection() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let to = Endpoint::http("127.0.0.1", listener.local_addr().unwrap().port());
    // Each connection takes one request, keeps its reply open, and says that it takes no more.
    tokio::spawn(async move {
        let mut kept = Vec::new();
        while let Ok((mut stream, _)) = listener.accept().await {
            stream
                .write_all(&[0, 0, 0, 4, 0, 0, 0, 0, 0])
                .await
                .unwrap();
            stream.read_exact(&mut [0; 24]).await.unwrap();
            let mut header = [0; 9];
            while header[3] != 1 {
                stream.read_exact(&mut header).await.unwrap();
                stream
                    .read_exact(&mut vec![0; header[2].into()])
                    .await
                    .unwrap();
            }
            let goaway = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0];
            let ok = [0, 0, 1, 1, 4, 0, 0, 0, 1, 0x88];
            stream
                .write_all(&[&goaway[..], &ok].concat())
                .await
                .unwrap();
            kept.push(stream);
        }
    });
    let client = Client::new(ClientOptions {
        http2_only: true,
        ..ClientOptions::default()
    });
    let mut open: Vec<Response<Body>> = Vec::new();
    for body in ["", "", "streamed"] {
        let request = Request::post("/").body(full(body)).unwrap();
        open.push(client.send(&to, request).await.unwrap());
    }
}

#[tokio::test]
async fn a_write_that_may_have_arrived_is_not_sent_again() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let to = Endpoint::http("127.0.0.1", listener.local_addr().unwrap().port());
    let arrived = Arc::new(AtomicUsize::new(0));
    let count = arrived.clone();
    // Each connection answers one request, and hangs up when it has read the next.
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            for reply in ["HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", ""] {
                let mut request = Vec::new();
                while !request.ends_with(b"\r\n\r\n") {
                    request.push(stream.read_u8().await.unwrap());
                }
                count.fetch_add(1, Relaxed);
                stream.write_all(reply.as_bytes()).await.unwrap();
            }
        }
    });
    let client = Client::new(ClientOptions::default());
    for (method, is_answered, total) in [("GET", true, 1), ("GET", true, 3), ("POST", false, 4)] {
        let request = Request::builder()
            .method(method)
            .body(Bytes::new())
            .unwrap();
        let reply = client.call(&to, request, PATIENCE).await;
        assert_eq!((reply.is_ok(), arrived.load(Relaxed)), (is_answered, total));
        assert!(reply.err().is_none_or(|error| error.may_have_arrived()));
        // The pool takes the connection back in a task of its own.
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn redirects_and_pauses_are_followed_within_bounds() {
    let (authority, calls) = (Authority::default(), Arc::new(AtomicUsize::new(0)));
    let plain = Listen::default().serve(describe).await;
    let (elsewhere, count) = (format!("http://127.0.0.1:{}/", plain.port), calls.clone());
    let peer = https(&authority).serve(move |question: Question| {
        let (calls, elsewhere) = (count.fetch_add(1, Relaxed), elsewhere.clone());
        async move {
            let (head, body) = question.into_parts();
            let (body, token) = (
                body.collect().await.unwrap().to_bytes(),
                &head.headers["authorization"],
            );
            match head.uri.path() {
                "/kept" => answer(307, &[("location", "end")], ""),
                "/seen" => answer(303, &[("location", "/end")], ""),
                "/away" => answer(308, &[("location", &elsewhere)], ""),
                "/loop" => answer(307, &[("location", "/loop")], ""),
                "/busy" if calls < 2 => answer(503, &[("retry-after", "0")], ""),
                "/full" => answer(429, &[("retry-after", "0")], "full"),
                "/down" => answer(503, &[], "down"),
                _ => answer(
                    200,
                    &[],
                    format!("{} {} {token:?}", head.method, body.len()),
                ),
            }
        }
    });
    let peer = peer.await;
    let (to, client) = (
        Endpoint::https("127.0.0.1", peer.port),
        Client::new(ClientOptions {
            authorization: Some(Reloaded::fixed(HeaderValue::from_static("key"))),
            ..trusting(&authority)
        }),
    );
    for (path, expected, count) in [
        ("/kept", "POST 2 \"key\"", 2),
        ("/seen", "GET 0 \"key\"", 2),
        ("/away", "HTTP/1.1 1", 1),
        ("/loop", "stopped after 10 redirects", 10),
        ("/busy", "POST 2 \"key\"", 3),
        ("/full", "full", 11),
        ("/down", "down", 1),
    ] {
        let reply = post(&client, &to, path).await;
        assert!(reply.ends_with(expected), "{path}: {reply}");
        assert_eq!(calls.swap(0, Relaxed), count, "{path}");
    }
    let request = Request::get("/away").body(Bytes::new()).unwrap();
    let downgraded = client.fetch(&to, request, PATIENCE).await;
    assert_has(downgraded.unwrap_err().detail, &["from https to http"]);
}

#[test]
fn a_url_gives_its_port_or_the_default() {
    for (url, expected) in [
        ("https://hook.test/a", Some("hook.test:443")),
        ("http://hook.test:", Some("hook.test:80")),
        ("https://[::1]", Some("[::1]:443")),
        ("https://[::1]:8443", Some("[::1]:8443")),
        ("https://hook.test:84430", None),
        ("hook.test:443", None),
    ] {
        let endpoint = Endpoint::from_url(url).map(|(endpoint, _)| endpoint.to_string());
        assert_eq!(endpoint.ok().as_deref(), expected, "{url}");
    }
}
