//! Calls to stand-ins on loopback.

mod calls;
mod credentials;
mod listener;
mod rpc;
mod tunnels;

use std::time::Duration;

use bytes::Bytes;
use http::Uri;
use pintle_peers::{Answer, Authority, Listen, Question, answer};

use crate::*;

const PATIENCE: Duration = Duration::from_secs(60);

fn trusting(authority: &Authority) -> ClientOptions {
    ClientOptions {
        trust: Trust::from_bundle(authority.pem.as_bytes()).unwrap(),
        proxy: Proxy::Direct,
        ..ClientOptions::default()
    }
}

fn identity(authority: &Authority, name: &str) -> Reloaded<Identity> {
    let pair = authority.issue(&[name]);
    Reloaded::fixed(Identity::from_pem(pair.certificate.as_bytes(), pair.key.as_bytes()).unwrap())
}

fn https(authority: &Authority) -> Listen<'_> {
    Listen {
        authority: Some(authority),
        names: &["hook.test"],
        http2_streams: Some(2),
        ..Listen::default()
    }
}

/// Answers with the protocol, the number of the connection and the client's credentials.
async fn describe(question: Question) -> Answer {
    let names = [
        "x-peer-connection",
        "x-peer-client",
        "authorization",
        "impersonate-user",
    ];
    let shown = names
        .into_iter()
        .filter_map(|name| question.headers().get(name)?.to_str().ok());
    answer(
        200,
        &[],
        format!(
            "{:?} {}",
            question.version(),
            Vec::from_iter(shown).join(" ")
        ),
    )
}

/// The body of the reply to a POST, or its error.
async fn post(client: &Client, to: &Endpoint, path: &'static str) -> String {
    let body = Bytes::from_static(b"{}");
    match client
        .post_json(to, Uri::from_static(path), body, PATIENCE)
        .await
    {
        Ok(reply) => String::from_utf8_lossy(&reply.body).into(),
        Err(error) => error.to_string(),
    }
}

#[track_caller]
fn assert_has(text: String, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}
