//! A server that answers with a function.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use pintle_crypto::x509::Certificate;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::authority::Authority;
use crate::messages::{Answer, Question};

/// How a peer listens. The default is plain HTTP/1.1 on a free port of 127.0.0.1.
#[derive(Clone, Copy, Default)]
pub struct Listen<'a> {
    /// Speak TLS, with a certificate from this authority, and take clients' from it too.
    pub authority: Option<&'a Authority>,
    /// The certificate's names beside 127.0.0.1.
    pub names: &'a [&'a str],
    /// Listen on this Unix socket.
    pub socket: Option<&'a Path>,
    /// Speak HTTP/2 with this limit on streams: without TLS always, and with it if the client can.
    pub http2_streams: Option<u32>,
}

/// A running server. Dropping it closes its connections.
pub struct Peer {
    /// Its port, or 0 on a Unix socket.
    pub port: u16,
    task: JoinHandle<()>,
}

#[derive(Clone)]
struct Speaker {
    tls: Option<TlsAcceptor>,
    http2_streams: Option<u32>,
    handler: Arc<dyn Fn(Question) -> BoxFuture<'static, Answer> + Send + Sync>,
}

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

impl Listen<'_> {
    /// Starts the server.
    pub async fn serve<F>(self, handler: impl Fn(Question) -> F + Send + Sync + 'static) -> Peer
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        let served = Speaker {
            tls: self.authority.map(|authority| self.acceptor(authority)),
            http2_streams: self.http2_streams,
            handler: Arc::new(move |question| handler(question).boxed()),
        };
        let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let unix = self.socket.map(|path| {
            let _absent = std::fs::remove_file(path);
            UnixListener::bind(path).unwrap()
        });
        let port = if unix.is_some() {
            0
        } else {
            tcp.local_addr().unwrap().port()
        };
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            for number in 1_usize.. {
                let stream: Box<dyn Duplex> = match &unix {
                    Some(unix) => Box::new(unix.accept().await.unwrap().0),
                    None => Box::new(tcp.accept().await.unwrap().0),
                };
                connections.spawn(served.clone().speak(stream, number));
            }
        });
        Peer { port, task }
    }

    fn acceptor(&self, authority: &Authority) -> TlsAcceptor {
        let provider = Arc::new(pintle_crypto::tls::provider());
        let der = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(der(&authority.pem)).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let own = authority.issue(&[&["127.0.0.1"], self.names].concat());
        let key = PrivateKeyDer::from_pem_slice(own.key.as_bytes()).unwrap();
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients.allow_unauthenticated().build().unwrap())
            .with_single_cert(vec![der(&own.certificate)], key)
            .unwrap();
        config
            .alpn_protocols
            .extend(self.http2_streams.map(|_| b"h2".to_vec()));
        config.alpn_protocols.push(b"http/1.1".to_vec());
        Arc::new(config).into()
    }
}

impl Speaker {
    async fn speak(mut self, mut stream: Box<dyn Duplex>, number: usize) {
        let mut client = None;
        if let Some(tls) = self.tls {
            let Ok(secured) = tls.accept(stream).await else {
                return;
            };
            let (_, session) = secured.get_ref();
            self.http2_streams
                .take_if(|_| session.alpn_protocol() != Some(b"h2"));
            client = session
                .peer_certificates()
                .map(|chain| Certificate::from_der(&chain[0]).unwrap());
            stream = Box::new(secured);
        }
        let service = service_fn(move |mut question: Question| {
            let headers = question.headers_mut();
            headers.insert("x-peer-connection", number.into());
            if let Some(client) = &client {
                headers.insert(
                    "x-peer-client",
                    client.subject.common_name().parse().unwrap(),
                );
            }
            (self.handler)(question).map(Ok::<_, Infallible>)
        });
        let stream = TokioIo::new(stream);
        let _ended = match self.http2_streams {
            Some(limit) => {
                let mut builder = http2::Builder::new(TokioExecutor::new());
                builder
                    .max_concurrent_streams(limit)
                    .serve_connection(stream, service)
                    .await
            }
            None => {
                http1::Builder::new()
                    .serve_connection(stream, service)
                    .with_upgrades()
                    .await
            }
        };
    }
}

impl Peer {
    /// Stops it, and waits until it no longer listens.
    pub async fn stop(mut self) {
        self.task.abort();
        let _cancelled = (&mut self.task).await;
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.task.abort();
    }
}
