//! A gRPC server on a Unix socket, to stand in for a plugin or to stand before etcd.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, BodyStream};
use pintle_net::{Body, Client, ClientOptions, Endpoint};
use pintle_peers::{Listen, Peer, Question, grpc, streamed};
use tempfile::TempDir;

use crate::StorageOptions;

/// A message, or a status code and its text.
pub type Outcome = Result<Bytes, (u8, String)>;

pub struct StandIn {
    pub url: String,
    _peer: Peer,
    _folder: TempDir,
}

impl StandIn {
    /// `answer` gets each unary call's method and message. Watches go to the etcd at `watched`.
    pub async fn start<F: Future<Output = Outcome> + Send + 'static>(
        answer: impl Fn(String, Bytes) -> F + Send + Sync + 'static,
        watched: Option<&str>,
    ) -> StandIn {
        let shared = Arc::new((answer, watched.map(String::from)));
        let handle = move |question: Question| {
            let (shared, path) = (shared.clone(), question.uri().path().to_owned());
            async move {
                let (answer, watched) = &*shared;
                let body = question.into_body().map_err(Into::into).boxed_unsync();
                let answered = match watched.as_ref().filter(|_| path.ends_with("/Watch")) {
                    Some(url) => send(url, &path, body).await.map(|reply| {
                        let frames = BodyStream::new(reply.into_body());
                        streamed(frames.scan((), |(), frame| ready(frame.ok())))
                    }),
                    None => match body.collect().await {
                        Ok(body) => answer(path, body.to_bytes().slice(5..))
                            .await
                            .map(|message| {
                                let done = HeaderMap::from_iter([(
                                    "grpc-status".parse().unwrap(),
                                    0.into(),
                                )]);
                                streamed(stream::iter([
                                    Frame::data(frame(&message)),
                                    Frame::trailers(done),
                                ]))
                            }),
                        Err(error) => Err((1, error.to_string())),
                    },
                };
                answered.unwrap_or_else(|(code, text)| grpc::failure(code, &text))
            }
        };
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("socket");
        let listen = Listen {
            socket: Some(&path),
            http2_streams: Some(1000),
            ..Listen::default()
        };
        StandIn {
            _peer: listen.serve(handle).await,
            url: format!("unix://{}", path.display()),
            _folder: folder,
        }
    }

    /// A relay to etcd that takes unary calls only while the flag is set.
    pub async fn gate(url: &str) -> (Arc<AtomicBool>, StandIn) {
        let (gate, target) = (Arc::new(AtomicBool::new(true)), url.to_owned());
        let is_open = gate.clone();
        let relay = move |path: String, request| {
            let (is_open, target) = (is_open.load(Ordering::SeqCst), target.clone());
            async move {
                match is_open {
                    true => forward(&target, &path, request).await,
                    false => Err((14, "etcdserver: no leader".into())),
                }
            }
        };
        (gate, StandIn::start(relay, Some(url)).await)
    }

    /// For a store that takes it for etcd.
    pub fn options(&self) -> StorageOptions {
        StorageOptions {
            etcd_servers: vec![self.url.clone()],
            ..StorageOptions::default()
        }
    }
}

fn frame(message: &[u8]) -> Bytes {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message]
        .concat()
        .into()
}

async fn send(url: &str, path: &str, body: Body) -> Result<Response<Body>, (u8, String)> {
    let client = Client::new(ClientOptions {
        http2_only: true,
        ..ClientOptions::default()
    });
    let request = Request::post(path)
        .header("content-type", "application/grpc")
        .header("te", "trailers");
    let sent = client
        .send(
            &Endpoint::from_url(url).unwrap().0,
            request.body(body).unwrap(),
        )
        .await;
    sent.map_err(|error| (14, error.to_string()))
}

/// Makes a unary call to the etcd at `url`.
pub async fn forward(url: &str, path: &str, request: Bytes) -> Outcome {
    let (head, body) = send(url, path, pintle_net::full(frame(&request)))
        .await?
        .into_parts();
    let body = body
        .collect()
        .await
        .map_err(|error| (14, error.to_string()))?;
    let status = body.trailers().unwrap_or(&head.headers);
    let field = |name: &str| status.get(name).map_or("", |text| text.to_str().unwrap());
    match field("grpc-status").parse().unwrap_or(14) {
        0 => Ok(body.to_bytes().slice(5..)),
        code => Err((code, field("grpc-message").into())),
    }
}
