//! A gRPC server on a Unix socket, to stand in for a plugin or to stand before etcd.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use pintle_net::{Body, Client, ClientOptions, Endpoint};
use tempfile::TempDir;
use tokio::net::UnixListener;
use tokio::task::AbortHandle;

use crate::StorageOptions;

/// A message, or a status code and its text.
pub type Answer = Result<Bytes, (u8, String)>;

pub struct Peer {
    pub url: String,
    task: AbortHandle,
    _folder: TempDir,
}

impl Peer {
    /// `answer` gets each unary call's method and message. Watches go to the etcd at `watched`.
    pub async fn start<F: Future<Output = Answer> + Send + 'static>(
        answer: impl Fn(String, Bytes) -> F + Send + Sync + 'static,
        watched: Option<&str>,
    ) -> Peer {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("socket");
        let (listener, shared) = (
            UnixListener::bind(&path).unwrap(),
            Arc::new((answer, watched.map(String::from))),
        );
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let shared = shared.clone();
            async move {
                let path = request.uri().path().to_owned();
                Ok::<_, Infallible>(
                    match shared.1.as_ref().filter(|_| path.ends_with("/Watch")) {
                        Some(url) => send(
                            url,
                            &path,
                            request.into_body().map_err(Into::into).boxed_unsync(),
                        )
                        .await
                        .unwrap_or_else(|failure| reply(Err(failure))),
                        None => match request.into_body().collect().await {
                            Ok(body) => reply(shared.0(path, body.to_bytes().slice(5..)).await),
                            Err(error) => reply(Err((1, error.to_string()))),
                        },
                    },
                )
            }
        });
        let task = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
                tokio::spawn(server.serve_connection(TokioIo::new(socket), service.clone()));
            }
        });
        Peer {
            url: format!("unix://{}", path.display()),
            task: task.abort_handle(),
            _folder: folder,
        }
    }

    /// A relay to etcd that takes unary calls only while the flag is set.
    pub async fn gate(url: &str) -> (Arc<AtomicBool>, Peer) {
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
        (gate, Peer::start(relay, Some(url)).await)
    }

    /// For a store that takes it for etcd.
    pub fn options(&self) -> StorageOptions {
        StorageOptions {
            etcd_servers: vec![self.url.clone()],
            ..StorageOptions::default()
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn frame(message: &[u8]) -> Bytes {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message]
        .concat()
        .into()
}

fn reply(answer: Answer) -> Response<Body> {
    let (bytes, (code, text)) = match answer {
        Ok(message) => (frame(&message), (0, String::new())),
        Err(failure) => (Bytes::new(), failure),
    };
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", u16::from(code).into());
    trailers.insert("grpc-message", text.try_into().unwrap());
    let body = Full::new(bytes).with_trailers(std::future::ready(Some(Ok(trailers))));
    Response::new(body.map_err(Into::into).boxed_unsync())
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
pub async fn forward(url: &str, path: &str, request: Bytes) -> Answer {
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
