//! Asks a proxy, on a connection that is open, for a connection to somewhere else.

use std::future::{Ready, ready};
use std::io;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper_util::client::legacy::connect::proxy::SocksV5;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tower_service::Service;

/// A connection, whatever it runs over.
pub(crate) type Stream = Box<dyn Duplex>;

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub(crate) async fn http_connect(
    proxy: Stream,
    address: &str,
    host: &str,
    authorization: Option<HeaderValue>,
) -> Result<Stream, String> {
    let request = Request::connect(address)
        .header(HOST, host)
        .body(Empty::<Bytes>::new());
    let mut request = request.map_err(|error| error.to_string())?;
    request
        .headers_mut()
        .extend(authorization.map(|secret| (PROXY_AUTHORIZATION, secret)));
    let broke = |error: hyper::Error| format!("CONNECT failed: {error}");
    let handshake = http1::Builder::new()
        .title_case_headers(true)
        .handshake(TokioIo::new(proxy));
    let (mut sender, connection) = handshake.await.map_err(broke)?;
    // It ends with the upgrade, or when the request is dropped. Its errors reach the request.
    tokio::spawn(connection.with_upgrades());
    let reply = sender.send_request(request).await.map_err(broke)?;
    if reply.status() != StatusCode::OK {
        return Err(format!("it answered CONNECT with {}", reply.status()));
    }
    Ok(Box::new(TokioIo::new(
        hyper::upgrade::on(reply).await.map_err(broke)?,
    )))
}

/// The proxy resolves the name, as it does for Go.
pub(super) async fn socks(
    proxy: Stream,
    address: &str,
    credentials: Option<(String, String)>,
) -> Result<Stream, String> {
    let mut socks = SocksV5::new(Uri::default(), Opened(Some(proxy)));
    if let Some((user, password)) = credentials {
        socks = socks.with_auth(user, password);
    }
    let target = Uri::try_from(format!("http://{address}")).map_err(|error| error.to_string())?;
    let connected = socks
        .call(target)
        .await
        .map_err(|error| error.to_string())?;
    Ok(connected.into_inner())
}

/// A connector that has its one connection already.
struct Opened(Option<Stream>);

impl Service<Uri> for Opened {
    type Response = TokioIo<Stream>;
    type Error = io::Error;
    type Future = Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(
            self.0
                .take()
                .map(TokioIo::new)
                .ok_or(io::ErrorKind::NotConnected.into()),
        )
    }
}
