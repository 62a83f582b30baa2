//! The listener's side of TLS.

use pintle_crypto::pem;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use super::*;

/// Answers one request on each connection with the key exchange and whether a certificate came.
async fn listen(tls: ServerTls) -> Endpoint {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(mut stream) = tls.accept(stream, |stream| stream).await else {
                continue;
            };
            let (_, session) = stream.get_ref();
            let group = session.negotiated_key_exchange_group().unwrap().name();
            let body = format!("{group:?} {}", session.peer_certificates().is_some());
            let reply = format!(
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
            tokio::spawn(async move {
                tokio::io::AsyncReadExt::read_u8(&mut stream).await?;
                stream.write_all(reply.as_bytes()).await?;
                tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
            });
        }
    });
    Endpoint::https("127.0.0.1", port)
}

#[test]
fn a_key_must_fit_its_certificate() {
    let authority = Authority::default();
    let [one, other] = ["one", "other"].map(|name| authority.issue(&[name]));
    let mixed = Identity::from_pem(one.certificate.as_bytes(), other.key.as_bytes());
    assert_has(mixed.unwrap_err(), &["does not belong"]);
}

#[tokio::test]
async fn a_certificate_is_chosen_by_name_or_else_by_address() {
    let [main, named] = [Authority::default(), Authority::default()];
    let (folder, mut options) = (tempfile::tempdir().unwrap(), TlsOptions::default());
    for (name, suffix) in [("*.apps.test", ""), ("127.0.0.1", ":127.0.0.1")] {
        let (pair, path) = (named.issue(&[name]), folder.path().join(name));
        std::fs::write(&path, pair.certificate + &pair.key).unwrap();
        options
            .tls_sni_cert_key
            .0
            .push(format!("{0},{0}{suffix}", path.display()));
    }
    let to =
        listen(ServerTls::new(&options, identity(&main, "main.test"), Vec::new(), false).unwrap())
            .await;
    for (name, authority) in [
        ("a.apps.test", &named),
        ("127.0.0.1", &named),
        ("main.test", &main),
    ] {
        let reply = post(
            &Client::new(trusting(authority)),
            &to.clone().named(name),
            "/",
        )
        .await;
        assert!(reply.ends_with(" false"), "{name}: {reply}");
    }
}

#[tokio::test]
async fn p521_serves_for_keys_and_for_the_exchange() {
    struct Key(pintle_crypto::keys::PrivateKey, Vec<u8>);
    impl rcgen::PublicKeyData for Key {
        fn der_bytes(&self) -> &[u8] {
            &self.1
        }
        fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
            &rcgen::PKCS_ECDSA_P384_SHA384
        }
    }
    // A SEC 1 key, and a certificate for it. rcgen lacks the curve, so its name is corrected by
    // hand. That spoils the signature, which does not matter for a certificate that is trusted as it is.
    let secret = [
        &b"\x30\x50\x02\x01\x01\x04\x42"[..],
        &[1; 66],
        b"\xa0\x07\x06\x05\x2b\x81\x04\x00\x23",
    ]
    .concat();
    let secret = pem::encode("EC PRIVATE KEY", &secret);
    let key = pintle_crypto::keys::PrivateKey::from_pem(secret.as_bytes()).unwrap();
    let key = Key(key.clone(), key.public().bits());
    let params = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap();
    let issuer = rcgen::Issuer::from_params(&params, rcgen::KeyPair::generate().unwrap());
    let mut der = params.signed_by(&key, &issuer).unwrap().der().to_vec();
    let curve = der
        .windows(5)
        .position(|oid| oid == b"\x2b\x81\x04\x00\x22")
        .unwrap();
    der[curve + 4] = 0x23;
    let certificate = pem::encode("CERTIFICATE", &der);
    let own = Identity::from_pem(certificate.as_bytes(), secret.as_bytes()).unwrap();
    assert_eq!(own.leaf().key.as_ref(), Some(key.0.public()));

    let (own, roots) = (
        Reloaded::fixed(own),
        Reloaded::fixed(Roots::from_pem(certificate.as_bytes()).unwrap()),
    );
    let options = TlsOptions {
        tls_curve_preferences: vec![25],
        ..TlsOptions::default()
    };
    let to =
        listen(ServerTls::new(&options, own.clone(), vec![roots.clone()], false).unwrap()).await;
    let client = Client::new(ClientOptions {
        trust: Trust::Roots(roots),
        identity: Some(own),
        ..ClientOptions::default()
    });
    assert_eq!(post(&client, &to, "/").await, "secp521r1 true");
}

#[test]
fn unknown_suites_and_curves_are_refused() {
    let own = identity(&Authority::default(), "a");
    for (suite, curves, problem) in [
        ("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305", &[4588, 29][..], ""),
        ("TLS_RSA_WITH_AES_128_CBC_SHA", &[], ""),
        ("TLS_NONSENSE", &[], "TLS_NONSENSE"),
        ("TLS_AES_128_GCM_SHA256", &[30], "30 is not one of"),
        ("TLS_AES_128_GCM_SHA256", &[23, 23], "23 is repeated"),
    ] {
        let options = TlsOptions {
            tls_cipher_suites: vec![suite.into()],
            tls_curve_preferences: curves.into(),
            ..TlsOptions::default()
        };
        let error = ServerTls::new(&options, own.clone(), Vec::new(), true).err();
        assert_eq!(error.is_none(), problem.is_empty());
        assert_has(error.map(|error| error.0).unwrap_or_default(), &[problem]);
    }
}
