//! The server's own tokens.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pintle_request::Notes;
use pintle_value::time::Time;
use pintle_value::{Value, value};
use rcgen::KeyPair;

use super::{REFUSED, World, bearer, parse};
use crate::Auth;
use crate::jose::{self, Jwt, SigningKey};

pub(super) const ROBOT: &str =
    "system:serviceaccount:a:robot system:serviceaccounts system:serviceaccounts:a";

pub(super) fn new_key() -> (String, SigningKey) {
    let pem = KeyPair::generate().unwrap().serialize_pem();
    let key = SigningKey::from_pem(pem.as_bytes()).unwrap();
    (pem, key)
}

async fn issuer() -> (World, Auth, SigningKey) {
    let (world, (pem, key)) = (World::new().await, new_key());
    world.file("key", pem);
    world
        .set(
            "serviceaccounts",
            "metadata: {namespace: a, name: robot, uid: one}",
        )
        .await;
    let auth = world
        .auth(
            "--service-account-issuer=https://cluster.test --service-account-signing-key-file=@key",
        )
        .await;
    (world, auth, key)
}

pub(super) async fn issue(auth: &Auth, spec: &str) -> String {
    let mut request = parse(&format!("spec: {{{spec}}}"));
    auth.authenticator
        .service_accounts()
        .issue("a", "robot", &mut request, &Notes::default(), |_| async {
            Ok(())
        })
        .await
        .unwrap();
    request["status"]["token"].text().into()
}

/// Tokens with good claims that `key` did not sign, or not in the way that they say.
pub(super) fn forgeries(key: &SigningKey, claims: &Value) -> Vec<String> {
    let signed = jose::sign(key, claims).unwrap();
    let [_, payload, signature] = signed.split('.').collect::<Vec<_>>()[..] else {
        panic!("not a token")
    };
    let under = |algorithm, signature| {
        format!(
            "{}.{payload}.{signature}",
            jose::encode(value!({"alg": algorithm}).to_string())
        )
    };
    vec![
        jose::sign(&new_key().1, claims).unwrap(),
        under("none", ""),
        under("HS256", signature),
        under("ES384", signature),
    ]
}

#[tokio::test]
async fn a_token_needs_its_key_issuer_audience_and_time() {
    let ((_world, auth, key), now) = (issuer().await, Time::now().unix());
    let token = issue(&auth, "").await;
    assert_eq!(bearer(&auth, &token).await, ROBOT);
    assert_eq!(
        bearer(&auth, &issue(&auth, "audiences: [vault]").await).await,
        REFUSED
    );
    let claims = Jwt::parse(&token).unwrap().claims;
    for (claim, changed, expected) in [
        ("jti", value!("other"), ROBOT),
        ("exp", value!(now - 3600), REFUSED),
        ("exp", value!("never"), REFUSED),
        ("nbf", value!(now + 3600), REFUSED),
        ("iss", value!("https://other.test"), REFUSED),
        ("kubernetes.io", value!(null), REFUSED),
    ] {
        let mut claims = claims.clone();
        claims.set(claim, changed);
        assert_eq!(
            bearer(&auth, &jose::sign(&key, &claims).unwrap()).await,
            expected,
            "{claim}"
        );
    }
    for forgery in forgeries(&key, &claims) {
        assert_eq!(bearer(&auth, &forgery).await, REFUSED);
    }
}

#[tokio::test]
async fn a_token_ends_with_what_it_is_bound_to() {
    let (world, auth, _) = issuer().await;
    for (kind, plural, namespace) in [
        ("Pod", "pods", "a"),
        ("Secret", "secrets", "a"),
        ("Node", "nodes", ""),
    ] {
        let object = |uid| {
            format!(
                "metadata: {{namespace: '{namespace}', name: x, uid: {uid}}}, spec: {{serviceAccountName: robot}}"
            )
        };
        world.set(plural, &object("first")).await;
        let token = issue(
            &auth,
            &format!("boundObjectRef: {{apiVersion: v1, kind: {kind}, name: x}}"),
        )
        .await;
        assert_eq!(bearer(&auth, &token).await, ROBOT);
        world.delete(plural, namespace, "x").await;
        assert_eq!(bearer(&auth, &token).await, REFUSED);
        world.set(plural, &object("second")).await;
        assert_eq!(bearer(&auth, &token).await, REFUSED);
    }
    let token = issue(&auth, "").await;
    world.set("serviceaccounts", "metadata: {namespace: a, name: robot, uid: one, deletionTimestamp: '2001-01-01T00:00:00Z'}").await;
    assert_eq!(bearer(&auth, &token).await, REFUSED);
}

#[tokio::test]
async fn a_legacy_token_is_tracked_and_ends_with_its_secret() {
    let (world, auth, key) = issuer().await;
    let mut claims =
        value!({"iss": "kubernetes/serviceaccount", "sub": "system:serviceaccount:a:robot"});
    for (claim, text) in [
        ("namespace", "a"),
        ("secret.name", "s"),
        ("service-account.name", "robot"),
        ("service-account.uid", "one"),
    ] {
        claims.set(&format!("kubernetes.io/serviceaccount/{claim}"), text);
    }
    let token = jose::sign(&key, &claims).unwrap();
    assert_eq!(bearer(&auth, &token).await, REFUSED);
    for (stored, expected) in [("other", REFUSED), (&token, ROBOT)] {
        world
            .set(
                "secrets",
                &format!(
                    "metadata: {{namespace: a, name: s}}, data: {{token: '{}'}}",
                    STANDARD.encode(stored)
                ),
            )
            .await;
        assert_eq!(bearer(&auth, &token).await, expected);
    }
    let secret = world
        .registry
        .table("", "secrets")
        .unwrap()
        .get("a", "s")
        .unwrap()
        .unwrap();
    assert!(
        secret
            .label("kubernetes.io/legacy-token-last-used")
            .is_some()
    );
}

#[tokio::test]
async fn a_token_names_a_known_key_and_has_claims_of_the_right_types() {
    let (_world, auth, mut key) = issuer().await;
    let token = issue(&auth, "").await;
    let claims = Jwt::parse(&token).unwrap().claims;
    for (claim, changed) in [("jti", value!(7)), ("sub", value!(7))] {
        let mut claims = claims.clone();
        claims.set(claim, changed);
        assert_eq!(
            bearer(&auth, &jose::sign(&key, &claims).unwrap()).await,
            REFUSED
        );
    }
    for (id, expected) in [("", ROBOT), ("unknown", REFUSED)] {
        key.public.id = id.into();
        assert_eq!(
            bearer(&auth, &jose::sign(&key, &claims).unwrap()).await,
            expected
        );
    }
}

#[tokio::test]
async fn a_pods_extended_token_lives_a_year_and_may_be_signed_on_p521() {
    let (world, ..) = issuer().await;
    let secret = [
        &b"\x30\x50\x02\x01\x01\x04\x42"[..],
        &[1; 66],
        b"\xa0\x07\x06\x05\x2b\x81\x04\x00\x23",
    ]
    .concat();
    world.file("key", pintle_crypto::pem::encode("EC PRIVATE KEY", &secret));
    world
        .set(
            "pods",
            "metadata: {namespace: a, name: p, uid: two}, spec: {serviceAccountName: robot}",
        )
        .await;
    let flags = "--service-account-issuer=https://cluster.test --service-account-signing-key-file=@key \
                 --service-account-max-token-expiration=2h";
    let auth = world.auth(flags).await;
    let token = issue(
        &auth,
        "expirationSeconds: 3607, boundObjectRef: {apiVersion: v1, kind: Pod, name: p}",
    )
    .await;
    let jwt = Jwt::parse(&token).unwrap();
    let life = jwt.claims["exp"].as_i64().unwrap() - jwt.claims["iat"].as_i64().unwrap();
    assert_eq!((jwt.algorithm(), life), ("ES512", 365 * 86_400));
    assert_eq!(bearer(&auth, &token).await, ROBOT);
    let published = auth
        .authenticator
        .service_accounts()
        .documents("")
        .await
        .unwrap()
        .key_set;
    assert!(jwt.is_signed_by(&jose::TokenKey::from_jwk(&published["keys"][0]).unwrap()));
}
