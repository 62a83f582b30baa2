//! An OpenID issuer and the two webhooks, served on loopback.

use std::convert::Infallible;
use std::sync::Arc;

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use pintle_net::{Identity, Reloaded, TlsOptions, server_config};
use pintle_request::{Access, User};
use pintle_value::time::Time;
use pintle_value::{Value, json, value};
use tokio::net::TcpListener;

use super::service_accounts::{forgeries, new_key};
use super::{REFUSED, World, bearer};
use crate::jose;

/// Answers with what `answer` makes of its own URL, the path and the body; null is a 400. Writes the
/// files `authority` and `kubeconfig`, and returns the URL.
async fn serve(
    world: &World,
    answer: impl Fn(&str, &str, Value) -> Value + Send + Sync + 'static,
) -> String {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let identity = Identity::from_pem(
        made.cert.pem().as_bytes(),
        made.signing_key.serialize_pem().as_bytes(),
    )
    .unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(
        server_config(&TlsOptions::default(), Reloaded::fixed(identity), false).unwrap(),
    ));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    world.file("authority", made.cert.pem());
    world.file(
        "kubeconfig",
        format!("clusters: [{{cluster: {{server: '{url}', certificate-authority: authority}}}}]"),
    );
    let shared = Arc::new((url.clone(), answer));
    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let shared = shared.clone();
        async move {
            let (head, body) = request.into_parts();
            let reply = shared.1(
                &shared.0,
                head.uri.path(),
                json::parse(&body.collect().await.unwrap().to_bytes()).unwrap_or_default(),
            );
            Ok::<_, Infallible>(
                Response::builder()
                    .status(if reply.is_null() { 400 } else { 200 })
                    .body(reply.to_string())
                    .unwrap(),
            )
        }
    });
    tokio::spawn(async move {
        loop {
            let Ok(stream) = acceptor.accept(listener.accept().await.unwrap().0).await else {
                continue;
            };
            tokio::spawn(
                http2::Builder::new(TokioExecutor::new())
                    .serve_connection(TokioIo::new(stream), service.clone()),
            );
        }
    });
    url
}

#[tokio::test]
async fn an_id_token_needs_its_key_algorithm_audience_and_time() {
    let world = World::new().await;
    let (_, key) = new_key();
    let now = Time::now().unix();
    let keys = value!({"keys": [key.public.to_jwk()]});
    let issuer = move |url: &str, path: &str, _| {
        if path == "/keys" {
            keys.clone()
        } else {
            value!({"issuer": url, "jwks_uri": format!("{url}/keys")})
        }
    };
    let url = serve(&world, issuer).await;
    let flags = format!(
        "--oidc-issuer-url={url} --oidc-client-id=us --oidc-username-claim=email --oidc-groups-claim=teams --oidc-required-claim=site=lab"
    );
    let auth = world.auth(&format!("{flags} --oidc-ca-file=@authority --oidc-signing-algs=ES256,ES384 --oidc-groups-prefix=sso:"));
    let claims = value!({"iss": &url, "aud": "us", "exp": now + 600, "email": "ann@test", "teams": ["red"], "site": "lab"});
    for (claim, changed, expected) in [
        ("email_verified", value!(true), "ann@test sso:red"),
        ("email_verified", value!(false), REFUSED),
        ("exp", value!(now - 5), REFUSED),
        ("exp", value!(null), REFUSED),
        ("nbf", value!(now + 3600), REFUSED),
        ("aud", value!(["them"]), REFUSED),
        ("iss", value!("https://other.test"), REFUSED),
        ("site", value!("home"), REFUSED),
        ("teams", value!([7]), REFUSED),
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
    world.file(
        "stranger",
        rcgen::generate_simple_self_signed(["127.0.0.1".into()])
            .unwrap()
            .cert
            .pem(),
    );
    for others in [
        "--oidc-ca-file=@authority --oidc-signing-algs=RS256",
        "--oidc-ca-file=@stranger --oidc-signing-algs=ES256",
    ] {
        assert_eq!(
            bearer(
                &world.auth(&format!("{flags} {others}")),
                &jose::sign(&key, &claims).unwrap()
            )
            .await,
            REFUSED,
            "{others}"
        );
    }
}

#[tokio::test]
async fn only_a_clear_yes_from_a_webhook_counts() {
    let world = World::new().await;
    let webhook = |_: &str, _: &str, review: Value| match review["spec"]["token"]
        .as_str()
        .unwrap_or(review["spec"]["user"].text())
    {
        "good" => {
            value!({"status": {"authenticated": true, "user": {"username": "ann"}, "allowed": true}})
        }
        "muddled" => {
            value!({"status": {"authenticated": true, "audiences": ["vault"], "allowed": true, "denied": true}})
        }
        "silent" => value!({}),
        _ => Value::Null,
    };
    serve(&world, webhook).await;
    let auth = world.auth(
        "--api-audiences=cluster --authentication-token-webhook-config-file=@kubeconfig
         --authorization-mode=Webhook --authorization-webhook-config-file=@kubeconfig",
    );
    for (name, user, allowed) in [
        ("good", "ann", true),
        ("muddled", REFUSED, false),
        ("silent", REFUSED, false),
        ("failing", REFUSED, false),
    ] {
        assert_eq!(bearer(&auth, name).await, user);
        assert_eq!(
            auth.authorization
                .decide(&User::new(name, &[]), Access::default())
                .await
                .allowed,
            allowed,
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_mistake_in_a_file_names_the_file_and_the_field() {
    let world = World::new().await;
    let issuer = "issuer: {url: 'https://issuer.test', audiences: [us]}";
    for (kind, body, expected) in [
        (
            "Authentication",
            "jwt: [{issuer: {url: 'http://issuer.test'}}]".into(),
            "jwt[0]: issuer.url must be an https URL",
        ),
        (
            "Authentication",
            format!("jwt: [{{{issuer}, claimMappings: {{username: {{claim: sub}}}}}}]"),
            "username.prefix is required",
        ),
        (
            "Authentication",
            format!(
                "jwt: [{{{issuer}, claimMappings: {{username: {{expression: claims.email}}}}}}]"
            ),
            "email_verified",
        ),
        (
            "Authentication",
            format!("jwt: [{{{issuer}, claimValidationRule: []}}]"),
            "unknown field \"claimValidationRule\"",
        ),
        (
            "Authorization",
            "authorizers: [{type: Magic, name: a}]".into(),
            "authorizers[0].type",
        ),
        (
            "Authorization",
            "authorizers: [{type: Webhook, name: a, webhook: {timeout: 1s}}]".into(),
            "authorizers[0].webhook.failurePolicy",
        ),
        (
            "Authorization",
            "authorizers: [{type: Webhook, name: a, webhook: \
             {failurePolicy: Deny, connectionInfo: {kubeconfig: a}}}]"
                .into(),
            "unknown field \"authorizers[0].webhook.connectionInfo.kubeconfig\"",
        ),
    ] {
        let path = world.file("config", format!("\u{feff}apiVersion: apiserver.config.k8s.io/v1\r\n\r\nkind: {kind}Configuration\r\n{body}\r\n"));
        let error = world
            .try_auth(&format!("--{}-config=@config", kind.to_lowercase()))
            .err()
            .unwrap()
            .0;
        assert!(
            error.starts_with(path.to_str().unwrap()) && error.contains(expected),
            "{error}"
        );
    }
}
