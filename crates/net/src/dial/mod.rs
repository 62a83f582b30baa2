//! Opens connections: directly, through a tunnel, through a proxy, or through both.

mod handshakes;
mod no_proxy;
mod proxy;

use std::fmt::Debug;
use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tower_service::Service;

pub(crate) use self::handshakes::{Stream, http_connect};
pub use self::proxy::Proxy;
use self::proxy::{Choices, Hop};
use crate::endpoint::{Endpoint, host_port};
use crate::error::{CallError, CallStage};
use crate::tls::{Presents, Trust, client_config};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// As client-go has it. A peer that has vanished is noticed after about three minutes.
const KEEP_ALIVE: Duration = Duration::from_secs(30);
const KEEP_ALIVE_PROBES: u32 = 5;

pub(crate) type Dialing<'a> = Pin<Box<dyn Future<Output = Result<Stream, String>> + Send + 'a>>;

/// A way to reach addresses that this host cannot, or must not, dial.
pub(crate) trait Carries: Debug + Send + Sync {
    /// Opens a connection to a `host:port`.
    fn dial<'a>(&'a self, address: &'a str) -> Dialing<'a>;
}

/// A Konnectivity server or the like. A client that has one opens no TCP connection of its own.
#[derive(Clone, Debug)]
pub struct Tunnel(pub(crate) Arc<dyn Carries>);

/// An open connection.
pub(crate) struct Dialed {
    pub stream: Stream,
    pub chose_http2: bool,
    /// Whether the peer is a proxy that wants whole URLs in requests.
    pub is_forwarded: bool,
}

pub(crate) struct Dialer {
    trust: Trust,
    own: Option<Arc<dyn Presents>>,
    tunnel: Option<Tunnel>,
    proxy: Proxy,
    choices: OnceLock<Choices>,
    tls: OnceLock<Result<ClientConfig, rustls::Error>>,
}

impl Dialer {
    pub fn new(
        trust: Trust,
        own: Option<Arc<dyn Presents>>,
        tunnel: Option<Tunnel>,
        proxy: Proxy,
    ) -> Self {
        Self {
            trust,
            own,
            tunnel,
            proxy,
            choices: OnceLock::new(),
            tls: OnceLock::new(),
        }
    }

    fn hop_for(&self, to: &Endpoint) -> Result<Option<&Hop>, CallError> {
        let choices = self.choices.get_or_init(|| self.proxy.choices());
        choices
            .hop_for(to)
            .map_err(|problem| CallError::new(CallStage::Connect, to, problem))
    }

    /// What a request without TLS must show the proxy that forwards it.
    pub fn proxy_authorization(&self, to: &Endpoint) -> Option<HeaderValue> {
        let hop = self.hop_for(to).ok()?.filter(|hop| !hop.is_socks)?;
        hop.authorization()
    }

    /// With `may_forward`, a proxy passes on plain requests instead of being asked for a connection.
    pub async fn dial(
        &self,
        to: &Endpoint,
        protocols: &[&[u8]],
        may_forward: bool,
    ) -> Result<Dialed, CallError> {
        let hop = self.hop_for(to)?;
        let is_forwarded =
            may_forward && to.tls_name.is_none() && hop.is_some_and(|hop| !hop.is_socks);
        let connect = async {
            let Some(hop) = hop else {
                return self.reach(to).await;
            };
            let through = self.through(hop, to, is_forwarded).await;
            through.map_err(|problem| format!("proxyconnect to {}: {problem}", hop.endpoint))
        };
        let stream = timeout(CONNECT_TIMEOUT, connect)
            .await
            .unwrap_or_else(|_| Err("i/o timeout".into()))
            .map_err(|problem| CallError::new(CallStage::Connect, to, problem))?;
        let (stream, chose_http2) = self.secure(stream, to, protocols).await?;
        Ok(Dialed {
            stream,
            chose_http2,
            is_forwarded,
        })
    }

    async fn through(
        &self,
        hop: &Hop,
        to: &Endpoint,
        is_forwarded: bool,
    ) -> Result<Stream, String> {
        let stream = self.reach(&hop.endpoint).await?;
        // As in Go, a proxy's certificate is checked against the same authorities as the server's.
        let secured = self.secure(stream, &hop.endpoint, &[]).await;
        let (stream, _) = secured.map_err(|error| error.detail)?;
        let (host, port) = to.origin();
        let address = host_port(host, port);
        if is_forwarded {
            Ok(stream)
        } else if hop.is_socks {
            handshakes::socks(stream, &address, hop.credentials.clone()).await
        } else {
            http_connect(stream, &address, &address, hop.authorization()).await
        }
    }

    async fn reach(&self, to: &Endpoint) -> Result<Stream, String> {
        let describe = |error: &(dyn std::error::Error + 'static)| {
            CallError::caused(CallStage::Connect, to, error).detail
        };
        if let Some(path) = &to.socket {
            return connect_unix(path).await.map_err(|error| describe(&error));
        }
        let address = host_port(&to.host, to.port);
        if let Some(Tunnel(tunnel)) = &self.tunnel {
            return tunnel.dial(&address).await;
        }
        let uri = Uri::try_from(format!("http://{address}")).ok();
        // A node's address is any text, and must not be read as another host with a user or a path.
        let uri = uri
            .filter(|uri| uri.host().map(|host| host.trim_matches(['[', ']'])) == Some(&to.host))
            .ok_or("that is not a host name or an IP address")?;
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_keepalive(Some(KEEP_ALIVE));
        connector.set_keepalive_interval(Some(KEEP_ALIVE));
        connector.set_keepalive_retries(Some(KEEP_ALIVE_PROBES));
        match connector.call(uri).await {
            Ok(stream) => Ok(Box::new(stream.into_inner())),
            // Programs look for Go's "connect: connection refused".
            Err(error) => Err(format!(
                "dial tcp: {}",
                describe(&error).replace("tcp connect error", "connect")
            )),
        }
    }

    /// Adds TLS if the endpoint has it, and tells whether the server chose HTTP/2.
    async fn secure(
        &self,
        stream: Stream,
        to: &Endpoint,
        protocols: &[&[u8]],
    ) -> Result<(Stream, bool), CallError> {
        let Some(name) = &to.tls_name else {
            return Ok((stream, false));
        };
        let failed = |error: &(dyn std::error::Error + 'static)| {
            CallError::caused(CallStage::Tls, to, error)
        };
        let config = self
            .tls
            .get_or_init(|| client_config(self.trust.clone(), self.own.clone()));
        let mut config = config.clone().map_err(|error| failed(&error))?;
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
        let name = ServerName::try_from(name.clone()).map_err(|error| failed(&error))?;
        let handshake = TlsConnector::from(Arc::new(config)).connect(name, stream);
        let stream = timeout(HANDSHAKE_TIMEOUT, handshake)
            .await
            .map_err(|_| CallError::new(CallStage::Tls, to, "TLS handshake timeout"))?
            .map_err(
                |error| match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                    Some(rustls::Error::InvalidCertificate(rustls::CertificateError::Other(
                        why,
                    ))) => CallError::new(
                        CallStage::Tls,
                        to,
                        format_args!("tls: failed to verify certificate: {why}"),
                    ),
                    _ => failed(&error),
                },
            )?;
        let chose_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(stream), chose_http2))
    }
}

#[cfg(unix)]
async fn connect_unix(path: &Path) -> io::Result<Stream> {
    let name = path.to_str().and_then(|path| path.strip_prefix('@'));
    let path = name.map_or_else(|| path.to_owned(), |name| format!("\0{name}").into());
    Ok(Box::new(tokio::net::UnixStream::connect(path).await?))
}

#[cfg(not(unix))]
async fn connect_unix(_: &Path) -> io::Result<Stream> {
    Err(io::ErrorKind::Unsupported.into())
}
