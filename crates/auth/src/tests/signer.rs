//! An external signer, working and failing.

use std::sync::Arc;

use parking_lot::Mutex;
use pintle_crypto::keys::{Curve, PrivateKey};
use pintle_peers::grpc::{Requests, failure, reply};
use pintle_peers::{Answer, Listen, Peer, Question};
use pintle_request::Notes;
use pintle_value::{Value, value};

use super::service_accounts::{ROBOT, issue};
use super::{World, bearer};
use crate::jose;
use crate::service_accounts::signer::{
    HeldKey, KeysResponse, MetadataResponse, SignRequest, SignResponse,
};

const FLAGS: &str =
    "--service-account-issuer=https://cluster.test --service-account-signing-endpoint=@socket";

/// What the signer holds, and the header that it signs under. Without one, it fails.
struct Vault {
    id: &'static str,
    key: PrivateKey,
    is_hidden: bool,
    header: Value,
}

fn vault(id: &'static str) -> Vault {
    let pem = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
        .unwrap()
        .serialize_pem();
    Vault {
        id,
        key: PrivateKey::from_pem(pem.as_bytes()).unwrap(),
        is_hidden: false,
        header: value!({"alg": "ES256", "kid": id, "typ": "JWT"}),
    }
}

async fn answer(vault: Arc<Mutex<Vault>>, question: Question) -> Answer {
    let method = question.uri().path().to_owned();
    let SignRequest { claims } = Requests::from(question).next().await.unwrap();
    let vault = vault.lock();
    match method.strip_prefix("/v1.ExternalJWTSigner/").unwrap() {
        "Metadata" => reply(MetadataResponse {
            max_token_expiration_seconds: 7200,
        }),
        "FetchKeys" => reply(KeysResponse {
            keys: vec![HeldKey {
                id: vault.id.into(),
                der: vault.key.public().to_der(),
                is_excluded_from_discovery: vault.is_hidden,
            }],
            data_timestamp: Some(()),
            refresh_hint_seconds: 3600,
        }),
        _ if vault.header.is_null() => failure(13, "the vault is sealed"),
        _ => {
            let header = jose::encode(vault.header.to_string());
            let (_, der) = vault
                .key
                .sign(format!("{header}.{claims}").as_bytes())
                .unwrap();
            let signature = jose::encode(Curve::P256.signature_from_der(&der).unwrap());
            reply(SignResponse { header, signature })
        }
    }
}

async fn start() -> (World, Arc<Mutex<Vault>>, Peer) {
    let (world, held) = (World::new().await, Arc::new(Mutex::new(vault("first"))));
    world
        .set(
            "serviceaccounts",
            "metadata: {namespace: a, name: robot, uid: one}",
        )
        .await;
    let (socket, shared) = (world.folder.path().join("socket"), held.clone());
    let listen = Listen {
        socket: Some(&socket),
        http2_streams: Some(10),
        ..Listen::default()
    };
    let peer = listen
        .serve(move |question| answer(shared.clone(), question))
        .await;
    (world, held, peer)
}

#[tokio::test]
async fn tokens_follow_the_signers_keys_and_outlast_it() {
    let (world, held, peer) = start().await;
    let [auth, other] = [world.auth(FLAGS).await, world.auth(FLAGS).await];
    *held.lock() = vault("second");
    let token = issue(&auth, "expirationSeconds: 86400").await;
    let claims = jose::Jwt::parse(&token).unwrap().claims;
    assert_eq!(
        claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(),
        7200
    );
    assert_eq!(bearer(&other, &token).await, ROBOT);

    peer.stop().await;
    assert_eq!(bearer(&auth, &token).await, ROBOT);
    let documents = auth
        .authenticator
        .service_accounts()
        .documents("")
        .await
        .unwrap();
    assert_eq!(documents.key_set["keys"][0]["kid"], "second");
}

#[tokio::test]
async fn a_token_that_would_not_work_is_not_handed_out() {
    let (world, held, _peer) = start().await;
    let auth = world.auth(FLAGS).await;
    let under = |header| Vault {
        header,
        ..vault("first")
    };
    for (vault, expected) in [
        (under(Value::Null), "the vault is sealed"),
        (
            under(value!({"alg": "none", "kid": "first", "typ": "JWT"})),
            "must name RS256",
        ),
        (
            under(value!({"alg": "ES256", "kid": "first", "typ": "JWT", "jku": "a"})),
            "nothing else",
        ),
        (
            under(value!({"alg": "ES256", "kid": "other", "typ": "JWT"})),
            "publishes no key",
        ),
        (
            Vault {
                is_hidden: true,
                ..vault("old")
            },
            "publishes no key",
        ),
    ] {
        *held.lock() = vault;
        let (accounts, notes) = (auth.authenticator.service_accounts(), Notes::default());
        let mut request = value!({"spec": {}});
        let issued = accounts
            .issue("a", "robot", &mut request, &notes, |_| async { Ok(()) })
            .await;
        let message = issued.unwrap_err().to_string();
        assert!(
            message.contains(expected) && message.contains("--service-account-signing-endpoint"),
            "{message}"
        );
    }
    for (flag, expected) in [
        ("--service-account-max-token-expiration=3h", "at most 7200s"),
        ("--service-account-key-file=@key", "cannot be used with"),
    ] {
        let error = world
            .try_auth(&format!("{FLAGS} {flag}"))
            .await
            .err()
            .unwrap();
        assert!(error.0.contains(expected), "{error}");
    }
}
