//! Chains of every shape, and calls to a server on loopback.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::ExtendedKeyUsagePurpose::{Any, ServerAuth};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DnType, IsCa, Issuer, KeyPair, date_time_ymd,
};
use rustls::pki_types::UnixTime;
use tokio::net::TcpListener;

use crate::*;

type Edit = fn(&mut CertificateParams);

struct Issued {
    params: CertificateParams,
    key: KeyPair,
    certificate: Certificate,
}

impl Issued {
    fn new(name: &str, parent: Option<&Issued>, edits: &[Edit]) -> Issued {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        let key = KeyPair::generate().unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        edits.iter().for_each(|edit| edit(&mut params));
        let certificate = match parent {
            Some(parent) => {
                params.signed_by(&key, &Issuer::from_params(&parent.params, &parent.key))
            }
            None => params.self_signed(&key),
        };
        Issued {
            params,
            key,
            certificate: certificate.unwrap(),
        }
    }

    fn roots(&self) -> Roots {
        Roots::from_pem(self.certificate.pem().as_bytes()).unwrap()
    }

    fn identity(&self) -> Reloaded<Identity> {
        Reloaded::fixed(
            Identity::from_pem(
                self.certificate.pem().as_bytes(),
                self.key.serialize_pem().as_bytes(),
            )
            .unwrap(),
        )
    }
}

const CA: Edit = |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
const LAST_CA: Edit = |params| params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
const EXPIRED: Edit = |params| params.not_after = date_time_ymd(2001, 1, 1);
const ANY_USE: Edit = |params| params.extended_key_usages = vec![Any];
const FOR_SERVERS: Edit = |params| params.extended_key_usages = vec![ServerAuth];
const PLAIN: Edit = |_| {};

fn accepts(root: &Issued, chain: &[&Issued]) -> bool {
    let chain: Vec<_> = chain
        .iter()
        .map(|issued| issued.certificate.der().clone())
        .collect();
    root.roots()
        .verify(&chain, Usage::Client, UnixTime::now())
        .is_ok()
}

#[test]
fn both_paths_accept_and_refuse_the_same_chains() {
    for shape in [PLAIN, CA, ANY_USE] {
        let root = Issued::new("root", None, &[CA]);
        let leaf = |parent: &Issued, edit: Edit| Issued::new("leaf", Some(parent), &[shape, edit]);
        assert!(accepts(&root, &[&leaf(&root, PLAIN)]));
        assert!(!accepts(&root, &[&leaf(&root, EXPIRED)]));
        assert!(!accepts(&root, &[&leaf(&root, FOR_SERVERS)]));

        let impostor = Issued::new("root", None, &[CA]);
        assert!(!accepts(&root, &[&leaf(&impostor, PLAIN), &impostor]));
        assert!(!accepts(&root, &[&leaf(&impostor, PLAIN), &root]));
        for edits in [
            [CA, EXPIRED],
            [PLAIN, |params| params.is_ca = IsCa::ExplicitNoCa],
        ] {
            let unfit = Issued::new("root", None, &edits);
            assert!(!accepts(&unfit, &[&leaf(&unfit, PLAIN)]));
        }

        for (edits, expected) in [
            ([CA, PLAIN], true),
            ([PLAIN, PLAIN], false),
            ([CA, EXPIRED], false),
            ([CA, FOR_SERVERS], false),
        ] {
            let middle = Issued::new("middle", Some(&root), &edits);
            assert_eq!(accepts(&root, &[&leaf(&middle, PLAIN), &middle]), expected);
            assert!(!accepts(&root, &[&leaf(&middle, PLAIN)]));
        }
        let last = Issued::new("last", Some(&root), &[LAST_CA]);
        let too_deep = Issued::new("deep", Some(&last), &[CA]);
        assert!(!accepts(
            &root,
            &[&leaf(&too_deep, PLAIN), &too_deep, &last]
        ));
    }
}

#[test]
fn a_key_must_fit_its_certificate() {
    let one = Issued::new("one", None, &[]);
    let other = Issued::new("other", None, &[]);
    let error = Identity::from_pem(
        one.certificate.pem().as_bytes(),
        other.key.serialize_pem().as_bytes(),
    )
    .unwrap_err();
    assert!(error.contains("does not belong"), "{error}");
}

/// Answers with the protocol, the number of the connection and whether the client had a certificate.
async fn serve(config: rustls::ServerConfig) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    tokio::spawn(async move {
        for number in 1.. {
            let Ok(stream) = acceptor.accept(listener.accept().await.unwrap().0).await else {
                continue;
            };
            let session = stream.get_ref().1;
            let is_http2 = session.alpn_protocol() == Some(b"h2");
            let is_known = session.peer_certificates().is_some();
            let service = service_fn(move |request: Request<Incoming>| async move {
                Ok::<_, Infallible>(Response::new(format!(
                    "{:?} {number} {is_known}",
                    request.version()
                )))
            });
            let stream = TokioIo::new(stream);
            if is_http2 {
                tokio::spawn(
                    hyper::server::conn::http2::Builder::new(TokioExecutor::new())
                        .serve_connection(stream, service),
                );
            } else {
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(stream, service),
                );
            }
        }
    });
    port
}

async fn ask(client: &Client, port: u16, name: &str) -> Result<Bytes, CallError> {
    let endpoint = Endpoint::https("127.0.0.1", port).named(name);
    Ok(client
        .post_json(
            &endpoint,
            Uri::default(),
            Bytes::new(),
            Duration::from_secs(60),
        )
        .await?
        .body)
}

fn trusting(issued: &Issued) -> ClientOptions {
    ClientOptions {
        trust: Trust::Roots(Reloaded::fixed(issued.roots())),
        ..ClientOptions::default()
    }
}

#[tokio::test]
async fn calls_share_connections_and_failures_name_the_stage() {
    let own = Issued::new("hook.test", None, &[CA]);
    let port = serve(server_config(&TlsOptions::default(), own.identity(), true).unwrap()).await;
    let client = Client::new(ClientOptions {
        identity: Some(own.identity()),
        ..trusting(&own)
    });
    for _ in 0..2 {
        assert_eq!(
            ask(&client, port, "hook.test").await.unwrap(),
            "HTTP/2.0 1 true"
        );
    }
    let older = Client::new(ClientOptions {
        http1_only: true,
        ..trusting(&own)
    });
    assert_eq!(
        ask(&older, port, "hook.test").await.unwrap(),
        "HTTP/1.1 2 false"
    );

    let misnamed = ask(&client, port, "other.test").await.unwrap_err();
    assert!(
        misnamed.stage == Stage::Tls && misnamed.detail.contains("not valid for other.test"),
        "{misnamed}"
    );
    let stranger = Client::new(trusting(&Issued::new("hook.test", None, &[CA])));
    assert!(
        ask(&stranger, port, "hook.test")
            .await
            .unwrap_err()
            .detail
            .contains("unknown authority")
    );

    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let refused = ask(&client, unheard.local_addr().unwrap().port(), "hook.test")
        .await
        .unwrap_err();
    assert!(
        refused.stage == Stage::Connect && refused.detail.contains("connection refused"),
        "{refused}"
    );
}

#[tokio::test]
async fn sni_chooses_the_certificate() {
    let main = Issued::new("main.test", None, &[]);
    let wildcard = Issued::new("*.apps.test", None, &[]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        wildcard.certificate.pem() + &wildcard.key.serialize_pem(),
    )
    .unwrap();
    let mut options = TlsOptions::default();
    options
        .tls_sni_cert_key
        .0
        .push(format!("{0},{0}", file.path().display()));
    let port = serve(server_config(&options, main.identity(), false).unwrap()).await;
    assert!(
        ask(&Client::new(trusting(&wildcard)), port, "a.apps.test")
            .await
            .is_ok()
    );
    assert!(
        ask(&Client::new(trusting(&main)), port, "main.test")
            .await
            .is_ok()
    );
}

#[test]
fn cipher_suites_are_restricted_or_refused() {
    let offered = |names: &[&str]| {
        let options = TlsOptions {
            tls_cipher_suites: names.iter().map(|name| name.to_string()).collect(),
            ..TlsOptions::default()
        };
        let config = server_config(&options, Issued::new("a", None, &[]).identity(), false)?;
        Ok::<_, ConfigError>(
            config
                .crypto_provider()
                .cipher_suites
                .iter()
                .filter(|suite| suite.tls13().is_none())
                .count(),
        )
    };
    assert_eq!(
        offered(&[
            "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
            "TLS_RSA_WITH_AES_128_CBC_SHA",
            "TLS_AES_128_GCM_SHA256"
        ]),
        Ok(1)
    );
    assert!(
        offered(&["TLS_NONSENSE"])
            .unwrap_err()
            .0
            .contains("TLS_NONSENSE")
    );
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

#[test]
fn a_kubeconfig_may_name_the_server_that_it_expects() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (given, expected) in [("other.test", "other.test"), ("", "hook.test")] {
        let cluster = format!("server: 'https://hook.test', tls-server-name: '{given}'");
        std::fs::write(&file, format!("clusters: [{{cluster: {{{cluster}}}}}]")).unwrap();
        let remote = Kubeconfig::read(file.path()).unwrap().current().unwrap();
        assert_eq!(remote.endpoint.tls_name.as_deref(), Some(expected));
    }
}
