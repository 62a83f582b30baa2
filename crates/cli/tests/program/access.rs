//! The recipes of `docs/access.md`.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pintle_crypto::x509::Certificate;
use pintle_net::{Callee, Kubeconfig};
use pintle_value::time::Time;
use pintle_value::{Value, json, value, yaml};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};

use crate::support::{PATIENCE, Running, eventually, pintle_in, printed, refusal};

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const KUBELET: &str = "kubernetes.io/kube-apiserver-client-kubelet";

fn up(folder: &Path, flags: &str) -> Running {
    Running::start(&mut pintle_in(
        folder,
        format!("up --secure-port=0 {flags}").trim_end(),
    ))
}

fn kubeconfig(folder: &Path, flags: &str) -> Value {
    yaml::parse(printed(&mut pintle_in(folder, &format!("kubeconfig {flags}"))).as_bytes()).unwrap()
}

/// `config`, with another proof of who its user is.
fn with_proof(config: &Value, proof: Value) -> Value {
    let mut config = config.clone();
    config.at("users").items_mut()[0].set("user", proof);
    config
}

fn proof_in(config: &Value) -> Value {
    config["users"].items()[0]["user"].clone()
}

/// Posts to the server, wherever it listens now. A failed handshake gives null.
async fn post(server: &Running, config: &Value, path: &str, body: Value) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, yaml::to_string(config)).unwrap();
    let Callee { client, .. } = Kubeconfig::read(file.path()).unwrap().current().unwrap();
    let reply = client
        .post_json(
            &server.endpoint,
            path.parse().unwrap(),
            body.to_string().into(),
            PATIENCE,
        )
        .await;
    reply.map_or(Value::Null, |reply| json::parse(&reply.body).unwrap())
}

/// The user's name and groups, or the status that refused it.
async fn who(server: &Running, config: &Value) -> String {
    let answer = post(
        server,
        config,
        "/apis/authentication.k8s.io/v1/selfsubjectreviews",
        value!({}),
    )
    .await;
    let user = &answer["status"]["userInfo"];
    match user["username"].as_str() {
        Some(name) => format!(
            "{name} {}",
            Vec::from_iter(user["groups"].texts()).join(" ")
        ),
        None => answer["code"].to_string(),
    }
}

/// Asks for a client certificate, and returns the key.
async fn ask(
    server: &Running,
    config: &Value,
    name: &str,
    signer: &str,
    [user, group]: [&str; 2],
) -> String {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, user);
    params
        .distinguished_name
        .push(DnType::OrganizationName, group);
    let spec = value!({
        "request": STANDARD.encode(params.serialize_request(&key).unwrap().pem().unwrap()),
        "signerName": signer,
        "usages": ["digital signature", "client auth"],
        "expirationSeconds": 600,
    });
    let made = post(
        server,
        config,
        REQUESTS,
        value!({"metadata": {"name": name}, "spec": spec}),
    )
    .await;
    assert_eq!(made.name(), name, "{made}");
    key.serialize_pem()
}

async fn status_of(server: &Running, name: &str) -> Value {
    server.send("GET", &format!("{REQUESTS}/{name}"), "").await["status"].clone()
}

async fn approve(server: &Running, name: &str) {
    let mut request = server.send("GET", &format!("{REQUESTS}/{name}"), "").await;
    request.at("status").set(
        "conditions",
        value!([{"type": "Approved", "status": "True"}]),
    );
    server
        .send(
            "PUT",
            &format!("{REQUESTS}/{name}/approval"),
            &request.to_string(),
        )
        .await;
}

async fn issued(server: &Running, name: &str, key: &str) -> Value {
    eventually(async || status_of(server, name).await.get("certificate").is_some()).await;
    value!({
        "client-certificate-data": status_of(server, name).await["certificate"].clone(),
        "client-key-data": STANDARD.encode(key),
    })
}

fn seconds_left(proof: &Value) -> i64 {
    let pem = STANDARD
        .decode(proof["client-certificate-data"].text())
        .unwrap();
    Certificate::from_pem(&pem).unwrap()[0].not_after - Time::now().unix()
}

#[tokio::test]
async fn a_colleague_gets_a_kubeconfig_or_has_a_request_signed() {
    let home = tempfile::tempdir().unwrap();
    assert!(refusal(&mut pintle_in(home.path(), "kubeconfig --user ann")).contains("ca.crt"));
    let server = up(home.path(), "--tls-san=api.test,192.0.2.7");
    let ann = kubeconfig(home.path(), "--user ann --group dev --group a,b --ttl 2h");
    assert_eq!(who(&server, &ann).await, "ann dev a,b system:authenticated");
    assert!((7000..=7200).contains(&seconds_left(&proof_in(&ann))));
    assert!(ann["current-context"].text().starts_with("ann@pintle-"));

    let mut far = kubeconfig(home.path(), "--user ann --server https://api.test:1");
    let cluster = far.at("clusters").items_mut()[0].at("cluster");
    assert_eq!(cluster["server"], "https://api.test:1");
    cluster.set("tls-server-name", "api.test");
    assert_eq!(who(&server, &far).await, "ann system:authenticated");
    for (flags, named) in [
        ("--ttl 0s", "--ttl"),
        ("--ttl 999999h", "--ttl"),
        ("--server a.test", "--server"),
        ("--bootstrap", "usage"),
    ] {
        let error = refusal(&mut pintle_in(
            home.path(),
            &format!("kubeconfig --user ann {flags}"),
        ));
        assert!(error.contains(named), "{error}");
    }

    let admin = kubeconfig(home.path(), "--user root --group system:masters");
    let key = ask(
        &server,
        &admin,
        "bob",
        "kubernetes.io/kube-apiserver-client",
        ["bob", "ops"],
    )
    .await;
    approve(&server, "bob").await;
    let proof = issued(&server, "bob", &key).await;
    assert!(seconds_left(&proof) <= 600);
    assert_eq!(
        who(&server, &with_proof(&ann, proof)).await,
        "bob ops system:authenticated"
    );
}

#[tokio::test]
async fn a_kubelet_joins_by_a_token_and_renews_only_its_own_certificate() {
    let home = tempfile::tempdir().unwrap();
    let server = up(home.path(), "");
    kubeconfig(home.path(), "--bootstrap");
    let token = kubeconfig(home.path(), "--bootstrap");
    ask(
        &server,
        &token,
        "master",
        KUBELET,
        ["system:node:a", "system:masters"],
    )
    .await;
    let key = ask(
        &server,
        &token,
        "first",
        KUBELET,
        ["system:node:a", "system:nodes"],
    )
    .await;
    let node = with_proof(&token, issued(&server, "first", &key).await);
    assert_eq!(
        who(&server, &node).await,
        "system:node:a system:nodes system:authenticated"
    );
    let key = ask(
        &server,
        &node,
        "again",
        KUBELET,
        ["system:node:a", "system:nodes"],
    )
    .await;
    issued(&server, "again", &key).await;

    // Nobody approved it, and it is not signed even if someone does.
    assert!(status_of(&server, "master").await["conditions"].is_null());
    approve(&server, "master").await;
    eventually(async || {
        status_of(&server, "master")
            .await
            .to_string()
            .contains("SignerValidationFailure")
    })
    .await;

    let published = server
        .send(
            "GET",
            "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication",
            "",
        )
        .await;
    let own = std::fs::read_to_string(home.path().join("pintle/pki/front-proxy-ca.crt")).unwrap();
    assert_eq!(published["data"]["requestheader-client-ca-file"], *own);
    server.stop();
    assert!(refusal(&mut pintle_in(home.path(), "kubeconfig --bootstrap")).contains("running"));
}

#[tokio::test]
async fn the_authority_is_rotated_with_no_moment_at_which_nothing_works() {
    let home = tempfile::tempdir().unwrap();
    let step = |server: Running, words: &str| {
        printed(&mut pintle_in(home.path(), &format!("rotate {words}")));
        server.stop();
        (up(home.path(), ""), kubeconfig(home.path(), "--user ann"))
    };
    let refused = |words: &str| {
        refusal(&mut pintle_in(
            home.path(),
            &format!("rotate authority {words}"),
        ))
    };
    let ann = "ann system:authenticated";
    let server = up(home.path(), "");
    let oldest = kubeconfig(home.path(), "--user ann");
    assert!(refused("switch").contains("prepare") && refused("finish").contains("prepare"));

    let (server, prepared) = step(server, "authority prepare");
    assert!(refused("prepare").contains("switch") && refused("finish").contains("switch"));
    assert!(printed(&mut pintle_in(home.path(), "rotate status")).contains("signs after"));
    assert_eq!(
        [who(&server, &oldest).await, who(&server, &prepared).await],
        [ann, ann]
    );

    let (server, switched) = step(server, "authority switch");
    assert_eq!(
        [who(&server, &prepared).await, who(&server, &switched).await],
        [ann, ann]
    );
    assert_eq!(who(&server, &oldest).await, "null");

    let (server, finished) = step(server, "authority finish");
    assert_eq!(
        [who(&server, &prepared).await, who(&server, &switched).await],
        ["401", ann]
    );
    assert_eq!(finished["current-context"], oldest["current-context"]);
    let published = server
        .send(
            "GET",
            "/api/v1/namespaces/default/configmaps/kube-root-ca.crt",
            "",
        )
        .await;
    assert_eq!(
        published["data"]["ca.crt"].text().matches("BEGIN").count(),
        1
    );
}

#[tokio::test]
async fn tokens_outlast_their_signing_key_until_its_rotation_is_finished() {
    let home = tempfile::tempdir().unwrap();
    let mut server = up(home.path(), "");
    let config = kubeconfig(home.path(), "--user ann");
    let mut tokens = Vec::new();
    for (step, expected) in [("switch", &[true][..]), ("finish", &[false, true])] {
        let made = server
            .send(
                "POST",
                "/api/v1/namespaces/default/serviceaccounts/default/token",
                "{}",
            )
            .await;
        tokens.push(with_proof(
            &config,
            value!({"token": made["status"]["token"].clone()}),
        ));
        printed(&mut pintle_in(
            home.path(),
            &format!("rotate signing-key {step}"),
        ));
        server.stop();
        server = up(home.path(), "");
        for (token, is_accepted) in tokens.iter().zip(expected) {
            assert_eq!(who(&server, token).await != "401", *is_accepted, "{step}");
        }
    }
}

#[tokio::test]
async fn a_restart_keeps_edits_to_the_kubeconfig_and_certificates_ends_are_in_the_metrics() {
    let home = tempfile::tempdir().unwrap();
    up(home.path(), "").stop();
    let path = home.path().join("pintle/kubeconfig");
    let read = || yaml::parse(&std::fs::read(&path).unwrap()).unwrap();
    let mut edited = read();
    assert!(seconds_left(&proof_in(&edited)) <= 365 * 24 * 3600);
    edited.at("contexts").items_mut()[0]
        .at("context")
        .set("namespace", "mine");
    std::fs::write(&path, yaml::to_string(&edited)).unwrap();

    let server = up(home.path(), "");
    assert_eq!(read()["contexts"], edited["contexts"]);
    let request = http::Request::get("/metrics").body("".into()).unwrap();
    let metrics = server
        .client
        .call(&server.endpoint, request, PATIENCE)
        .await
        .unwrap()
        .body;
    for source in [
        "serving",
        "client-authority",
        "kubelet-client",
        "front-proxy-client",
    ] {
        let series =
            format!("pintle_certificate_expiration_timestamp_seconds{{source=\"{source}\"");
        assert!(
            String::from_utf8_lossy(&metrics).contains(&series),
            "{source}"
        );
    }
}
