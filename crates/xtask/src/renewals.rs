//! Renews leases straight on HTTP/2. At 13,000 a second, a whole client takes too much of the server's cores.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use http::Request;
use http::header::AUTHORIZATION;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::api::{LEASES, in_protobuf, version_of_lease};
use crate::server::Server;
use crate::{Outcome, objects};

const WINDOW: u32 = 16 << 20;

/// One connection, which any node may use.
pub(crate) struct Renewals(SendRequest<Bytes>);

impl Renewals {
    pub async fn connect(server: &Server) -> Outcome<Renewals> {
        let (host, mut roots) = (IpAddr::from(Ipv4Addr::LOCALHOST), RootCertStore::empty());
        roots.add(server.certificate.clone())?;
        let mut config = ClientConfig::builder_with_provider(pintle_crypto::tls::provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"h2".into()];
        let socket = TcpStream::connect((host, server.port())).await?;
        socket.set_nodelay(true)?;
        let stream = TlsConnector::from(Arc::new(config))
            .connect(host.into(), socket)
            .await?;
        let (sender, connection) = Builder::new()
            .initial_connection_window_size(WINDOW)
            .handshake(stream)
            .await?;
        tokio::spawn(connection);
        Ok(Renewals(sender))
    }

    /// Puts a node's lease as that node, given its resourceVersion, and returns the new one.
    pub async fn renew(&self, node: usize, renewal: usize, version: &str) -> Outcome<String> {
        let request = in_protobuf(Request::put(format!(
            "https://127.0.0.1{LEASES}/node-{node}"
        )))
        .header(AUTHORIZATION, format!("Bearer node-{node}"))
        .body(())?;
        let (reply, mut sent) = self.0.clone().ready().await?.send_request(request, false)?;
        sent.send_data(objects::lease(node, renewal, version).into(), true)?;
        let ((head, mut reply), mut body) = (reply.await?.into_parts(), Vec::new());
        while let Some(piece) = reply.data().await.transpose()? {
            reply.flow_control().release_capacity(piece.len())?;
            body.extend_from_slice(&piece);
        }
        if !head.status.is_success() {
            return Err(format!("node-{node}: {}", String::from_utf8_lossy(&body)).into());
        }
        version_of_lease(&body)
    }
}
