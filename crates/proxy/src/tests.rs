use std::io::Read;

use futures_util::{SinkExt, StreamExt};
use http::{Method, Request, Uri};
use pintle_request::RequestInfo;
use pintle_value::{ip, value};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tokio::io::{AsyncWriteExt, duplex};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{Message, protocol::Role};

use crate::links::Links;
use crate::spdy::{Frame, Writer, read_frame};
use crate::{channels, connect_options, kubelet, relay, targets};

const LINKS: Links<'_> = Links {
    prefix: "/proxy",
    host: "pod:80",
};

#[test]
fn options_become_the_kubelets_query() {
    let pod = value!({
        "metadata": {"namespace": "n", "name": "p"},
        "spec": {"containers": [{"name": "c"}]},
    });
    for (asked, expected) in [
        (
            "exec?command=ls&command=a%26b&stdout=true&tty=false",
            Ok("/exec/n/p/c?command=ls&command=a%26b&output=1"),
        ),
        (
            "log?tailLines=0&follow=true",
            Ok("/containerLogs/n/p/c?follow=true&tailLines=0"),
        ),
        ("portforward", Ok("/portForward/n/p")),
        ("log?container=../x", Err(400)),
        ("log?tailLines=many", Err(400)),
    ] {
        let info = RequestInfo::parse(
            &Method::GET,
            &Uri::try_from(format!("/api/v1/namespaces/n/pods/p/{asked}")).unwrap(),
        );
        let path = connect_options(&info)
            .and_then(|options| kubelet::path_for(&info.subresource, &pod, &options));
        assert_eq!(
            path.as_deref().map_err(|status| status.code),
            expected,
            "{asked}"
        );
    }
}

#[test]
fn the_clients_identity_is_never_forwarded() {
    let mut request = Request::builder();
    for name in [
        "authorization",
        "impersonate-user",
        "x-remote-user",
        "x-remote-extra-scopes",
        "x-named",
        "x-kept",
        "audit-id",
    ] {
        request = request.header(name, "x");
    }
    let protocols = "base64url.bearer.authorization.k8s.io.c2VjcmV0, v4.channel.k8s.io";
    let mut request = request
        .header("connection", "x-named, Audit-ID")
        .header("sec-websocket-protocol", protocols)
        .body(pintle_net::full(""))
        .unwrap();
    relay::retarget(&mut request, "/").unwrap();
    let mut left: Vec<_> = request
        .headers()
        .iter()
        .map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()))
        .collect();
    left.sort();
    assert_eq!(
        left,
        [
            "audit-id: x",
            "sec-websocket-protocol: v4.channel.k8s.io",
            "x-kept: x"
        ]
    );
}

#[test]
fn only_routable_addresses_pass_the_check() {
    for (address, allowed) in [
        ("10.1.2.3", true),
        ("2001:db8::1", true),
        ("127.0.0.1", false),
        ("::ffff:127.0.0.1", false),
        ("fe80::1", false),
        ("", false),
    ] {
        assert_eq!(
            targets::check_proxyable(ip::parse(address)).is_ok(),
            allowed,
            "{address}"
        );
    }
}

#[test]
fn links_stay_under_the_proxy() {
    let page = r#"<a title="/t" HREF='/a'>src="/b"</a><img src=http://pod:80/c>
        <a href="//far/d"><!-- <a href="/e"> --><script>"<a href='/f'>"</script>"#;
    let expected = page
        .replace("'/a'", "'/proxy/a'")
        .replace("http://pod:80/c", "/proxy/c");
    assert_eq!(
        String::from_utf8(LINKS.rewrite_html(page.as_bytes())).unwrap(),
        expected
    );
}

#[tokio::test]
async fn header_blocks_form_one_zlib_stream() {
    let mut sent = Vec::new();
    let mut writer = Writer::new(&mut sent);
    assert_eq!(
        (
            writer.open("error").await.unwrap(),
            writer.open("stdin").await.unwrap()
        ),
        (1, 3)
    );
    let (first, second) = sent.split_at(8 + usize::from(sent[7]));
    let mut inflated = Vec::new();
    // The stream is never finished, so the reader ends in an error.
    let _ = flate2::read::ZlibDecoder::new(&[&first[18..], &second[18..]].concat()[..])
        .read_to_end(&mut inflated);
    assert_eq!(
        inflated,
        b"\0\0\0\x01\0\0\0\x0astreamtype\0\0\0\x05error\
          \0\0\0\x01\0\0\0\x0astreamtype\0\0\0\x05stdin"
    );
}

#[tokio::test]
async fn channels_carry_input_resizes_output_and_the_status() {
    let (client, near) = duplex(4096);
    let (far, mut node) = duplex(4096);
    let wanted =
        channels::wanted_by(&value!({"stdin": true, "stdout": true, "stderr": true, "tty": true}));
    tokio::spawn(channels::translate(
        WebSocketStream::from_raw_socket(near, Role::Server, None).await,
        far,
        wanted,
    ));
    let mut client = WebSocketStream::from_raw_socket(client, Role::Client, None).await;
    // The Python client sends its input as text.
    for message in [
        Message::text("\0in"),
        Message::binary(&b"\x04size"[..]),
        Message::binary(&b"\xff\0"[..]),
    ] {
        client.send(message).await.unwrap();
    }
    for stream in [1, 3, 5, 7] {
        assert_eq!(read_frame(&mut node).await.unwrap(), Some(Frame::Other));
        node.write_all(&[0x80, 3, 0, 2, 0, 0, 0, 4, 0, 0, 0, stream])
            .await
            .unwrap();
    }
    for (stream, data, last) in [(3, "in", false), (7, "size", false), (3, "", true)] {
        assert_eq!(
            read_frame(&mut node).await.unwrap(),
            Some(Frame::Data {
                stream,
                data: data.into(),
                last
            })
        );
    }
    let mut node = Writer::new(node);
    for (stream, data) in [(1, "{}"), (5, "out")] {
        node.send(stream, data.as_bytes()).await.unwrap();
        node.finish(stream).await.unwrap();
    }
    for expected in [&b"\x01"[..], b"\x01out", b"\x03{}"] {
        assert_eq!(
            client.next().await.unwrap().unwrap(),
            Message::binary(expected)
        );
    }
    assert!(client.next().await.unwrap().unwrap().is_close());
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn rewriting_a_page_only_adds_the_prefix(page in r#"(<a|<!--|-->|<script|</script| href| |=|"|'|/x|>|<|ž){0,16}"#) {
        let rewritten = String::from_utf8(LINKS.rewrite_html(page.as_bytes())).unwrap();
        prop_assert_eq!(rewritten.replace("/proxy", ""), page);
    }
}
