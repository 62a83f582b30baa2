//! Kubeconfigs, and the reviews that are sent by them.

use pintle_peers::{ConnectProxy, answer_json, read_json};
use pintle_value::{Value, json, value};
use tempfile::TempDir;

use super::*;

fn remote(folder: &TempDir, cluster: Value, user: Value) -> Result<Callee, ConfigError> {
    let path = folder.path().join("kubeconfig");
    let config = value!({"clusters": [{"cluster": cluster}], "users": [{"user": user}]});
    std::fs::write(&path, json::to_vec(&config)).unwrap();
    Kubeconfig::read(&path)?.current()
}

fn cluster(authority: &Authority, port: u16) -> Value {
    value!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": authority.bundle()})
}

fn shell(script: &str) -> Value {
    value!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
        "command": "sh", "args": ["-c", script], "provideClusterInfo": true,
    }})
}

fn credential(status: Value) -> Value {
    value!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status})
}

#[tokio::test]
async fn a_kubeconfig_names_its_proxy_its_server_and_whom_to_act_as() {
    let (authority, folder) = (Authority::default(), TempDir::new().unwrap());
    let peer = https(&authority).serve(describe).await;
    let proxy = ConnectProxy::start(Listen::default(), peer.port).await;
    let mut cluster = cluster(&authority, 1);
    cluster.set("tls-server-name", "hook.test");
    cluster.set(
        "proxy-url",
        format!("http://a:b@127.0.0.1:{}", proxy.peer.port),
    );
    let hook = remote(
        &folder,
        cluster.clone(),
        value!({"token": "t", "as": "ann"}),
    )
    .unwrap();
    assert_eq!(
        post(&hook.client, &hook.endpoint, "/").await,
        "HTTP/2.0 1 Bearer t ann"
    );
    assert_eq!(proxy.asked(), ["127.0.0.1:1 Basic YTpi"]);

    cluster.set("proxy-url", value!(["http://gate"]));
    let mistyped = remote(&folder, cluster, Value::Null).err().unwrap();
    assert_has(
        mistyped.0,
        &["clusters[0].cluster.proxy-url must be a string"],
    );
}

#[tokio::test]
async fn a_command_runs_again_when_its_credentials_expire_or_are_refused() {
    let (authority, folder) = (Authority::default(), TempDir::new().unwrap());
    let peer = https(&authority).serve(|question: Question| async {
        match question.uri().path() {
            "/refuse" => answer(401, &[], ""),
            _ => describe(question).await,
        }
    });
    let (peer, next) = (peer.await, folder.path().join("next"));
    let prints = |status| std::fs::write(&next, json::to_vec(&credential(status))).unwrap();
    let script = format!("echo \"$KUBERNETES_EXEC_INFO\" | grep -q 127.0.0.1 && cat {next:?}");
    let hook = remote(&folder, cluster(&authority, peer.port), shell(&script)).unwrap();
    let ask = |path| post(&hook.client, &hook.endpoint, path);

    prints(value!({"token": "old", "expirationTimestamp": "2001-01-01T00:00:00Z"}));
    assert_eq!(ask("/").await, "HTTP/2.0 1 Bearer old");
    prints(value!({"token": "lasting"}));
    assert_eq!(ask("/").await, "HTTP/2.0 1 Bearer lasting");
    let pair = authority.issue(&["ann"]);
    prints(value!({"clientCertificateData": pair.certificate, "clientKeyData": pair.key}));
    assert_eq!(ask("/").await, "HTTP/2.0 1 Bearer lasting");
    ask("/refuse").await;
    assert_eq!(ask("/").await, "HTTP/2.0 2 ann");

    for (script, expected) in [
        ("exit 3", "exit status: 3"),
        ("echo secret", "did not print an ExecCredential"),
    ] {
        let hook = remote(&folder, cluster(&authority, peer.port), shell(script)).unwrap();
        let error = post(&hook.client, &hook.endpoint, "/").await;
        assert!(
            error.contains(expected) && !error.contains("secret"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn an_answer_of_another_kind_or_shape_is_a_failure() {
    let (authority, folder) = (Authority::default(), TempDir::new().unwrap());
    let peer = https(&authority)
        .serve(|question| async { answer_json(&read_json(question).await["spec"]) });
    let peer = peer.await;
    let hook = remote(&folder, cluster(&authority, peer.port), Value::Null).unwrap();
    for (echoed, is_good) in [
        (value!({"status": {"allowed": true, "other": 1}}), true),
        (value!({"kind": "Review", "apiVersion": "a/v1"}), true),
        (value!({"kind": "Review", "apiVersion": "a/v2"}), false),
        (value!({"kind": "Status"}), false),
        (value!({"status": "error"}), false),
        (value!({"status": {"allowed": "true"}}), false),
        (value!([]), false),
    ] {
        let review = value!({"apiVersion": "a/v1", "kind": "Review", "spec": echoed});
        let status = hook
            .review(
                &review,
                &JsonShape::Object(&[("allowed", JsonShape::Flag)]),
                PATIENCE,
            )
            .await;
        assert_eq!(status.is_ok(), is_good, "{review}");
    }
}
