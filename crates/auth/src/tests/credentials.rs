//! Certificates, the front proxy, static and bootstrap tokens, anonymous access and impersonation.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pintle_request::User;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
    date_time_ymd,
};

use super::{REFUSED, World, bearer, headers, who};
use crate::{ClientChain, jose};

fn authority(world: &World, file: &str) -> Issuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    let key = KeyPair::generate().unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    world.file(file, params.self_signed(&key).unwrap().pem());
    Issuer::new(params, key)
}

fn peer(authority: &Issuer<'_, KeyPair>, name: &str, last_year: i32) -> ClientChain {
    let mut params = CertificateParams::default();
    (params.distinguished_name, params.not_after) =
        (DistinguishedName::new(), date_time_ymd(last_year, 1, 1));
    params
        .distinguished_name
        .push(DnType::OrganizationName, "red");
    params.distinguished_name.push(DnType::CommonName, name);
    ClientChain::new(Some(&[params
        .signed_by(&KeyPair::generate().unwrap(), authority)
        .unwrap()
        .into()]))
}

#[tokio::test]
async fn certificates_and_proxy_headers_need_the_right_authority() {
    let world = World::new().await;
    let [clients, proxies, strangers] =
        ["clients", "proxies", "strangers"].map(|file| authority(&world, file));
    let auth = world.auth(
        "--client-ca-file=@clients --requestheader-client-ca-file=@proxies --requestheader-allowed-names=proxy
         --requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group",
    ).await;
    let forged = [
        ("x-remote-user", "root"),
        ("x-remote-group", "system:masters"),
    ];
    for (peer, expected) in [
        (peer(&clients, "ann", 3000), "ann red"),
        (peer(&clients, "ann", 2001), REFUSED),
        (peer(&clients, "", 3000), REFUSED),
        (peer(&clients, "proxy", 3000), "proxy red"),
        (peer(&strangers, "proxy", 3000), REFUSED),
        (peer(&proxies, "other", 3000), REFUSED),
        (peer(&proxies, "proxy", 2001), REFUSED),
        (peer(&proxies, "proxy", 3000), "root system:masters"),
        (ClientChain::default(), User::ANONYMOUS),
    ] {
        assert_eq!(
            [
                who(&auth, &peer, &forged).await,
                who(&auth, &peer, &forged).await
            ],
            [expected; 2]
        );
    }
}

#[tokio::test]
async fn an_unknown_token_is_never_anonymous() {
    let world = World::new().await;
    world.file("tokens", "secret,ann,1,red\n");
    let auth = world.auth("--token-auth-file=@tokens").await;
    for (token, expected) in [
        ("secret", "ann red"),
        ("secre", REFUSED),
        ("a.b.c", REFUSED),
        ("", User::ANONYMOUS),
    ] {
        assert_eq!(bearer(&auth, token).await, expected, "{token}");
    }
    let offer = format!(
        "base64url.bearer.authorization.k8s.io.{}",
        jose::encode("secret")
    );
    for (protocols, expected) in [
        (format!("v5.channel.k8s.io, {offer}"), "ann red"),
        (offer, REFUSED),
    ] {
        assert_eq!(
            who(
                &auth,
                &ClientChain::default(),
                &[
                    ("upgrade", "websocket"),
                    ("sec-websocket-protocol", &protocols)
                ]
            )
            .await,
            expected
        );
    }
    for flags in [
        "--authorization-mode=RBAC --anonymous-auth=false",
        "--authorization-mode=AlwaysAllow",
    ] {
        assert_eq!(
            bearer(&world.try_auth(flags).await.unwrap(), "").await,
            REFUSED,
            "{flags}"
        );
    }
}

#[tokio::test]
async fn a_bootstrap_token_is_bounded_by_its_secret() {
    let world = World::new().await;
    let auth = world.auth("--enable-bootstrap-token-auth").await;
    for (change, expected) in [
        (
            ("auth-extra-groups", "system:bootstrappers:a"),
            "system:bootstrap:abcdef system:bootstrappers system:bootstrappers:a",
        ),
        (("auth-extra-groups", "system:masters"), REFUSED),
        (("expiration", "2001-01-01T00:00:00Z"), REFUSED),
        (("usage-bootstrap-authentication", "false"), REFUSED),
        (("token-secret", "ffffffffffffffff"), REFUSED),
    ] {
        let data = [
            ("token-id", "abcdef"),
            ("token-secret", "0123456789abcdef"),
            ("usage-bootstrap-authentication", "true"),
            change,
        ];
        let data = data
            .map(|(key, text)| format!("{key}: '{}'", STANDARD.encode(text)))
            .join(", ");
        let metadata = "metadata: {namespace: kube-system, name: bootstrap-token-abcdef}";
        world
            .set(
                "secrets",
                &format!("{metadata}, type: bootstrap.kubernetes.io/token, data: {{{data}}}"),
            )
            .await;
        assert_eq!(
            bearer(&auth, "abcdef.0123456789abcdef").await,
            expected,
            "{change:?}"
        );
    }
}

#[tokio::test]
async fn each_part_of_an_impersonation_needs_permission() {
    let world = World::new().await;
    let rules = "rules: [{verbs: [impersonate], apiGroups: [''], resources: [users, groups], resourceNames: [bob, red]}]";
    world
        .set(
            "clusterroles.rbac.authorization.k8s.io",
            &format!("metadata: {{name: r}}, {rules}"),
        )
        .await;
    let binding = "metadata: {name: b}, roleRef: {kind: ClusterRole, name: r}, subjects: [{kind: User, name: ann}]";
    world
        .set("clusterrolebindings.rbac.authorization.k8s.io", binding)
        .await;
    let (auth, bob) = (world.auth("").await, ("impersonate-user", "bob"));
    for (asked, expected) in [
        (
            vec![bob, ("impersonate-group", "red")],
            Ok(User::new("bob", &["red", User::AUTHENTICATED])),
        ),
        (
            vec![
                bob,
                ("impersonate-group", "red"),
                ("impersonate-group", User::MASTERS),
            ],
            Err(403),
        ),
        (vec![bob, ("impersonate-uid", "1")], Err(403)),
        (vec![bob, ("impersonate-extra-scopes", "all")], Err(403)),
        (
            vec![("impersonate-user", "system:serviceaccount:a:bob")],
            Err(403),
        ),
        (vec![("impersonate-group", "red")], Err(400)),
    ] {
        let acted = auth
            .impersonate(
                &User::new("ann", &[]),
                Default::default(),
                &mut headers(&asked),
            )
            .await;
        let acted = acted.map(|acted| acted.map(|acted| acted.user));
        assert_eq!(
            acted
                .map(|user| User::clone(&user.unwrap()))
                .map_err(|status| status.code),
            expected,
            "{asked:?}"
        );
    }
}
