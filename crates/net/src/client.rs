//! Outgoing HTTP/1.1 and HTTP/2, pooled.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, UPGRADE};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::client::ResolvesClientCert;
use rustls::pki_types::ServerName;
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::pool::{Pool, Sender};
use crate::verifiers::{Possession, ServerVerifier};
use crate::{CallError, Endpoint, Identity, Reloaded, Roots, Stage};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// An HTTP/2 connection with requests under way is pinged after this much silence. etcd drops
/// clients that ping more often than every five seconds.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// The most that [`Client::call`] reads of a reply.
const MAX_REPLY_BYTES: usize = 64 << 20;

/// The body of an outgoing request.
pub type Body = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;

/// A body that is already in memory.
pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into())
        .map_err(|never| match never {})
        .boxed_unsync()
}

/// A connection, with or without TLS.
trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Which servers a client believes.
#[derive(Clone, Debug, Default)]
pub enum Trust {
    /// Those that the operating system's authorities vouch for.
    #[default]
    System,
    /// Those that these authorities vouch for.
    Roots(Reloaded<Roots>),
    /// Any server: the connection is encrypted, but to nobody in particular.
    Anyone,
}

impl Trust {
    /// The authorities of a `caBundle`, or the system's if it is empty.
    pub fn from_bundle(pem: &[u8]) -> Result<Self, String> {
        if pem.is_empty() {
            Ok(Self::System)
        } else {
            Ok(Self::Roots(Reloaded::fixed(Roots::from_pem(pem)?)))
        }
    }
}

/// Whom a client trusts and how it proves who it is.
#[derive(Clone, Debug, Default)]
pub struct ClientOptions {
    /// Which servers to believe.
    pub trust: Trust,
    /// The client certificate.
    pub identity: Option<Reloaded<Identity>>,
    /// The `Authorization` header for requests that have none.
    pub authorization: Option<Reloaded<HeaderValue>>,
    /// Never use HTTP/2.
    pub http1_only: bool,
    /// Always use HTTP/2, even without TLS, as gRPC does.
    pub http2_only: bool,
}

/// A reply that has been read to its end.
#[derive(Clone, Debug)]
pub struct Reply {
    /// The status code.
    pub status: StatusCode,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
}

/// An HTTP client. It costs nothing until it is used, follows no redirect, and its clones share
/// their connections.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    options: ClientOptions,
    tls: OnceLock<Result<ClientConfig, rustls::Error>>,
    pool: Pool,
}

impl Client {
    /// A client with no connections yet.
    pub fn new(options: ClientOptions) -> Self {
        Self(Arc::new(Inner {
            options,
            tls: OnceLock::new(),
            pool: Pool::default(),
        }))
    }

    /// Posts JSON and reads the reply, whatever its status, within `limit`.
    pub async fn post_json(
        &self,
        to: &Endpoint,
        path: Uri,
        body: Bytes,
        limit: Duration,
    ) -> Result<Reply, CallError> {
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut()) = (Method::POST, path);
        request
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        request
            .headers_mut()
            .insert(ACCEPT, HeaderValue::from_static("application/json, */*"));
        self.call(to, request, limit).await
    }

    /// Sends a request and reads the reply, whatever its status, within `limit`. If a pooled
    /// connection turns out to be dead, the request is sent once more on a new one.
    pub async fn call(
        &self,
        to: &Endpoint,
        request: Request<Bytes>,
        limit: Duration,
    ) -> Result<Reply, CallError> {
        let exchange = async {
            let pooled = match self.0.pool.take(to) {
                Some(sender) => self
                    .exchange(to, sender, request.clone().map(full))
                    .await
                    .ok(),
                None => None,
            };
            let response = match pooled {
                Some(response) => response,
                None => {
                    self.exchange(to, self.open(to, false).await?, request.map(full))
                        .await?
                }
            };
            let (head, body) = response.into_parts();
            let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
            let body = body
                .map_err(|error| CallError::caused(Stage::Reply, to, &*error))?
                .to_bytes();
            Ok(Reply {
                status: head.status,
                headers: head.headers,
                body,
            })
        };
        timeout(limit, exchange).await.unwrap_or_else(|_| {
            self.forget(to);
            Err(CallError::new(
                Stage::Timeout,
                to,
                format_args!("context deadline exceeded: no reply within {limit:?}"),
            ))
        })
    }

    /// Sends a request and returns as soon as the reply's headers are in. Only the path and query of
    /// its URI are used. One with an `Upgrade` header gets an HTTP/1.1 connection of its own, which
    /// `hyper::upgrade::on` takes over.
    pub async fn send(
        &self,
        to: &Endpoint,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, CallError> {
        let upgrades = request.headers().contains_key(UPGRADE);
        let sender = match (!upgrades).then(|| self.0.pool.take(to)).flatten() {
            Some(sender) => sender,
            None => self.open(to, upgrades).await?,
        };
        self.exchange(to, sender, request).await
    }

    /// Makes later requests to an endpoint use new connections.
    pub fn forget(&self, endpoint: &Endpoint) {
        self.0.pool.forget(endpoint);
    }

    async fn exchange(
        &self,
        to: &Endpoint,
        sender: Sender,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, CallError> {
        let is_pooled = !request.headers().contains_key(UPGRADE);
        if let Some(authorization) = &self.0.options.authorization {
            request
                .headers_mut()
                .entry(AUTHORIZATION)
                .or_insert_with(|| (*authorization.get()).clone());
        }
        address(&mut request, to, matches!(sender, Sender::Http2(_)))
            .map_err(|error| CallError::caused(Stage::Request, to, &error))?;
        let response = match sender {
            Sender::Http2(mut sender) => sender.send_request(request).await,
            Sender::Http1(mut sender) => {
                let response = sender.send_request(request).await;
                if is_pooled && response.is_ok() {
                    self.0.pool.put(to, Sender::Http1(sender));
                }
                response
            }
        };
        response.map_err(|error| {
            CallError::caused(
                if error.is_parse() {
                    Stage::Reply
                } else {
                    Stage::Request
                },
                to,
                &error,
            )
        })
    }

    /// Boxed, because an `async fn` is compiled into each crate that awaits it, and this one brings all of HTTP/2 along.
    #[inline(never)]
    fn open<'a>(
        &'a self,
        to: &'a Endpoint,
        upgrades: bool,
    ) -> Pin<Box<dyn Future<Output = Result<Sender, CallError>> + Send + 'a>> {
        Box::pin(self.handshake(to, upgrades))
    }

    async fn handshake(&self, to: &Endpoint, upgrades: bool) -> Result<Sender, CallError> {
        let options = &self.0.options;
        let protocols: &[&[u8]] = if upgrades || options.http1_only {
            &[b"http/1.1"]
        } else {
            &[b"h2", b"http/1.1"]
        };
        let (stream, chose_http2) = self.dial(to, protocols).await?;
        let stream = TokioIo::new(stream);
        let failed = |error| CallError::caused(Stage::Connect, to, &error);
        // A connection's own errors reach whoever has a request on it.
        if chose_http2 || options.http2_only {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder
                .timer(TokioTimer::new())
                .keep_alive_interval(PING_INTERVAL)
                .keep_alive_timeout(PING_INTERVAL);
            let (sender, connection) = builder
                .max_header_list_size(1 << 20)
                .handshake(stream)
                .await
                .map_err(failed)?;
            tokio::spawn(connection);
            self.0.pool.put(to, Sender::Http2(sender.clone()));
            Ok(Sender::Http2(sender))
        } else {
            let (sender, connection) = http1::Builder::new()
                .title_case_headers(true)
                .handshake(stream)
                .await
                .map_err(failed)?;
            tokio::spawn(connection.with_upgrades());
            Ok(Sender::Http1(sender))
        }
    }

    /// Also tells whether the server chose HTTP/2.
    async fn dial(
        &self,
        to: &Endpoint,
        protocols: &[&[u8]],
    ) -> Result<(Box<dyn Stream>, bool), CallError> {
        let connect = async {
            let stream = timeout(
                CONNECT_TIMEOUT,
                TcpStream::connect((to.host.as_str(), to.port)),
            )
            .await??;
            stream.set_nodelay(true).map(|()| stream)
        };
        let stream = connect
            .await
            .map_err(|error| CallError::caused(Stage::Connect, to, &error))?;
        let Some(name) = &to.tls_name else {
            return Ok((Box::new(stream), false));
        };
        let failed =
            |error: &(dyn std::error::Error + 'static)| CallError::caused(Stage::Tls, to, error);
        let mut config = self
            .0
            .tls
            .get_or_init(|| tls_config(&self.0.options))
            .clone()
            .map_err(|error| failed(&error))?;
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
        let name = ServerName::try_from(name.clone()).map_err(|error| failed(&error))?;
        let handshake = timeout(
            HANDSHAKE_TIMEOUT,
            TlsConnector::from(Arc::new(config)).connect(name, stream),
        )
        .await;
        let stream = handshake
            .map_err(|error| failed(&error))?
            .map_err(|error| failed(&error))?;
        let chose_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(stream), chose_http2))
    }
}

/// Puts the host where the protocol wants it: in a header for HTTP/1.1, in the URI for HTTP/2.
fn address(request: &mut Request<Body>, to: &Endpoint, is_http2: bool) -> Result<(), http::Error> {
    let host = match request.headers_mut().remove(HOST) {
        Some(host) => host,
        None => to.authority().try_into()?,
    };
    let mut uri = Uri::builder().path_and_query(
        request
            .uri()
            .path_and_query()
            .map_or("/", |path| path.as_str()),
    );
    if is_http2 {
        uri = uri
            .scheme(if to.tls_name.is_some() {
                "https"
            } else {
                "http"
            })
            .authority(host.as_bytes());
    } else {
        request.headers_mut().insert(HOST, host);
    }
    *request.uri_mut() = uri.build()?;
    *request.version_mut() = if is_http2 {
        Version::HTTP_2
    } else {
        Version::HTTP_11
    };
    Ok(())
}

fn tls_config(options: &ClientOptions) -> Result<ClientConfig, rustls::Error> {
    let provider = crate::crypto_provider();
    let possession = Possession(provider.signature_verification_algorithms);
    let verifier = ServerVerifier {
        trust: options.trust.clone(),
        possession,
        system: OnceLock::new(),
    };
    let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_client_cert_resolver(Arc::new(Credentials(options.identity.clone())));
    // A resumed session would outlive a change of certificate or authority.
    config.resumption = rustls::client::Resumption::disabled();
    Ok(config)
}

#[derive(Debug)]
struct Credentials(Option<Reloaded<Identity>>);

impl ResolvesClientCert for Credentials {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.0.as_ref().map(|identity| identity.get().0.clone())
    }

    fn has_certs(&self) -> bool {
        self.0.is_some()
    }
}
