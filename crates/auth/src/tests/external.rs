//! An OpenID issuer and the two webhooks, served on loopback.

use http_body_util::BodyExt;
use pintle_peers::{Authority, Listen, Peer, Question};
use pintle_request::{Access, User};
use pintle_value::time::Time;
use pintle_value::{Value, json, value};

use super::service_accounts::{forgeries, new_key};
use super::{REFUSED, World, bearer};
use crate::jose;

/// Answers with what `answer` makes of its own URL, the path and the body: null is a 400, and a string
/// is sent as it is. The path has any bearer token appended, and `/moved/PATH` leads to `/PATH`.
/// Writes the files `authority` and `kubeconfig`, and returns the URL.
async fn serve(
    world: &World,
    answer: impl Fn(&str, &str, Value) -> Value + Clone + Send + Sync + 'static,
) -> (String, Peer) {
    let authority = Authority::default();
    let listen = Listen {
        authority: Some(&authority),
        ..Listen::default()
    };
    let peer = listen.serve(move |question: Question| {
        let (answer, (head, body)) = (answer.clone(), question.into_parts());
        async move {
            if let Some(path) = head.uri.path().strip_prefix("/moved") {
                return pintle_peers::answer(302, &[("location", path)], "");
            }
            let header = |name| {
                head.headers
                    .get(name)
                    .map_or("", |text| text.to_str().unwrap())
            };
            let body = json::parse(&body.collect().await.unwrap().to_bytes()).unwrap_or_default();
            let path = format!("{}{}", head.uri.path(), header("authorization"));
            let reply = answer(&format!("https://{}", header("host")), &path, body);
            let text = reply
                .as_str()
                .map_or_else(|| reply.to_string(), String::from);
            pintle_peers::answer(if reply.is_null() { 400 } else { 200 }, &[], text)
        }
    });
    let peer = peer.await;
    let url = format!("https://127.0.0.1:{}", peer.port);
    world.file("authority", &authority.pem);
    world.file(
        "kubeconfig",
        format!("clusters: [{{cluster: {{server: '{url}', certificate-authority: authority}}}}]"),
    );
    (url, peer)
}

#[tokio::test]
async fn claims_are_doubles_and_groups_may_come_from_elsewhere() {
    let (world, [(_, key), (_, other), (_, stranger)]) =
        (World::new().await, [0; 3].map(|_| new_key()));
    let expiry = Time::now().unix() + 600;
    let sets = [&key, &other].map(|key| value!({"keys": [key.public.to_jwk()]}));
    let signers = std::sync::Arc::new([other, stranger]);
    let (url, _peer) = serve(&world, move |url: &str, path: &str, _| {
        let groups = |signer: usize, audience: &str| {
            let claims = value!({"iss": format!("{url}/other"), "aud": audience, "exp": expiry, "teams": ["far"]});
            jose::sign(&signers[signer], &claims).into()
        };
        match path.strip_suffix("/.well-known/openid-configuration") {
            Some(prefix) => value!({"issuer": format!("{url}{prefix}"), "jwks_uri": format!("{url}/moved{prefix}/keys")}),
            None if path == "/keys" => sets[0].clone(),
            None if path == "/other/keys" => sets[1].clone(),
            None if path == "/teamsBearer pass" => groups(0, "us"),
            None if path == "/forged" => groups(1, "us"),
            None if path == "/misdirected" => groups(0, "them"),
            None => Value::Null,
        }
    })
    .await;
    let authority = std::fs::read_to_string(world.folder.path().join("authority")).unwrap();
    let config = value!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthenticationConfiguration", "jwt": [{
        "issuer": {"url": &url, "certificateAuthority": authority, "audiences": ["us"]},
        "claimMappings": {"username": {"expression": "string(claims.id + 0.5)"}, "groups": {"claim": "teams", "prefix": ""}},
    }]});
    world.file("config", config.to_string());
    let auth = world.auth("--authentication-config=@config").await;
    let at = |path: &str, token: &str| value!({"s": {"endpoint": format!("{url}{path}"), "access_token": token}});
    for (sources, expected) in [
        (at("/teams", "pass"), "7.5 far"),
        (at("/teams", "wrong"), REFUSED),
        (at("/forged", ""), REFUSED),
        (at("/misdirected", ""), REFUSED),
        (value!({"s": {"JWT": "aggregated"}}), "7.5"),
        (value!({}), REFUSED),
    ] {
        let claims = value!({"iss": &url, "aud": "us", "exp": expiry, "id": 7, "_claim_names": {"teams": "s"}, "_claim_sources": sources});
        assert_eq!(
            bearer(&auth, &jose::sign(&key, &claims).unwrap()).await,
            expected,
            "{claims}"
        );
    }
    let (issuer, fetches) = auth.authenticator.key_fetches().remove(0);
    assert!(issuer == url && fetches.success.is_some() && fetches.failure.is_none());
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
    let (url, _peer) = serve(&world, issuer).await;
    let flags = format!(
        "--oidc-issuer-url={url} --oidc-client-id=us --oidc-username-claim=email --oidc-groups-claim=teams --oidc-required-claim=site=lab"
    );
    let auth = world.auth(&format!("{flags} --oidc-ca-file=@authority --oidc-signing-algs=ES256,ES384 --oidc-groups-prefix=sso:")).await;
    let claims = value!({"iss": &url, "aud": "us", "exp": now + 600, "email": "ann@test", "teams": ["red"], "site": "lab"});
    for (claim, changed, expected) in [
        ("email_verified", value!(true), "ann@test sso:red"),
        ("email_verified", value!(false), REFUSED),
        ("exp", value!(now - 5), REFUSED),
        ("exp", value!(null), REFUSED),
        ("nbf", value!(now + 280), REFUSED),
        ("nbf", value!(now + 30), "ann@test sso:red"),
        ("sub", value!(7), REFUSED),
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
                &world.auth(&format!("{flags} {others}")).await,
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
        "mistyped" => {
            value!({"status": {"authenticated": true, "audiences": "vault", "allowed": true, "denied": "true"}})
        }
        _ => Value::Null,
    };
    let _peer = serve(&world, webhook).await;
    let auth = world
        .auth(
            "--api-audiences=cluster --authentication-token-webhook-config-file=@kubeconfig
         --authorization-mode=Webhook --authorization-webhook-config-file=@kubeconfig",
        )
        .await;
    for (name, user, allowed) in [
        ("good", "ann", true),
        ("muddled", REFUSED, false),
        ("silent", REFUSED, false),
        ("mistyped", REFUSED, false),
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
            "Authentication",
            "jwt: [{issuer: {url: 'https://issuer.test', audiences: [us], egressSelectorType: cluster}}]".into(),
            "--egress-selector-config-file has no selection named cluster",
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
            .try_auth(&format!("--{}-config=@config", kind.to_lowercase())).await
            .err()
            .unwrap()
            .0;
        assert!(
            error.starts_with(path.to_str().unwrap()) && error.contains(expected),
            "{error}"
        );
    }
}
