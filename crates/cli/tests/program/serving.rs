//! Starting, serving and stopping.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use http_body_util::BodyExt;
use pintle_value::{Value, json, value};

use crate::support::{MAPS, PATIENCE, Running, pintle, refusal, up_command};

#[tokio::test]
async fn data_and_credentials_survive_a_kill() {
    let folder = tempfile::tempdir().unwrap();
    let first = Running::up(folder.path());
    let created = first
        .send("POST", MAPS, r#"{"metadata": {"name": "a"}}"#)
        .await;
    let old_client = first.client.clone();
    drop(first);
    let mut second = Running::up(folder.path());
    second.client = old_client;
    assert_eq!(second.send("GET", &format!("{MAPS}/a"), "").await, created);
    for name in ["kubeconfig", "pki/ca.key", "pki/sa.key"] {
        assert_eq!(
            folder
                .path()
                .join(name)
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o600,
            "{name}"
        );
    }
}

#[test]
fn a_clean_run_logs_a_few_lines_and_ends_on_sigterm() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Running::up(folder.path());
    server.terminate();
    let mut log = String::new();
    server
        .child
        .stderr
        .take()
        .unwrap()
        .read_to_string(&mut log)
        .unwrap();
    assert!(server.child.wait().unwrap().success());
    assert!(
        log.lines().count() < 8 && log.lines().all(|line| line.contains(" INFO ")),
        "{log}"
    );
}

#[test]
fn a_start_that_cannot_work_says_why_and_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let other = tempfile::tempdir().unwrap();
    let server = Running::up(folder.path());
    let kubeconfig = std::fs::read(folder.path().join("kubeconfig")).unwrap();
    assert!(refusal(&mut up_command(folder.path())).contains("in use by another pintle"));
    assert_eq!(
        std::fs::read(folder.path().join("kubeconfig")).unwrap(),
        kubeconfig
    );

    assert!(
        refusal(up_command(other.path()).arg(format!("--secure-port={}", server.endpoint.port)))
            .contains("cannot listen on 127.0.0.1")
    );
    assert!(
        refusal(up_command(other.path()).arg("--secure-prot=1"))
            .contains("did you mean --secure-port?")
    );
    assert!(refusal(up_command(other.path()).arg("--emulated-version=1.20")).contains("1.28"));
    assert_eq!(other.path().read_dir().unwrap().count(), 0);
}

#[test]
fn envtest_assets_answer_to_their_names() {
    let folder = tempfile::tempdir().unwrap();
    let printed = pintle()
        .arg("envtest")
        .arg(folder.path())
        .output()
        .unwrap()
        .stdout;
    assert_eq!(
        String::from_utf8(printed).unwrap(),
        format!("export KUBEBUILDER_ASSETS={}\n", folder.path().display())
    );
    let help = |name: &str| {
        String::from_utf8(
            Command::new(folder.path().join(name))
                .arg("--help")
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    assert!(help("etcd").contains("stand-in") && help("kube-apiserver").contains("--etcd-servers"));
}

#[test]
fn the_flag_reference_is_current() {
    let written =
        std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/flags.md")).unwrap();
    assert!(
        pintle().arg("flags").output().unwrap().stdout == written,
        "run: cargo run -- flags > docs/flags.md"
    );
}

#[tokio::test]
async fn a_reply_larger_than_every_buffer_arrives_whole_over_http2() {
    let folder = tempfile::tempdir().unwrap();
    let server = Running::up(folder.path());
    let text: String = (0..150_000).map(|number| format!("{number},")).collect();
    for name in ["a", "b", "c", "d", "e", "f"] {
        let body = json::to_string(&value!({"metadata": {"name": name}, "data": {"k": &text}}));
        server.send("POST", MAPS, &body).await;
    }
    let listed = server.send("GET", MAPS, "").await;
    assert_eq!(
        listed["items"]
            .items()
            .iter()
            .filter(|map| map["data"]["k"] == text.as_str())
            .count(),
        6
    );
}

#[tokio::test]
async fn sigterm_fails_readiness_first_and_a_second_one_ends_the_delay() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Running::start(up_command(folder.path()).arg("--shutdown-delay-duration=1h"));
    server.terminate();
    let unready = async { while server.code_of("/readyz").await == 200 {} };
    tokio::time::timeout(PATIENCE, unready).await.unwrap();
    for (path, code) in [("/readyz", 500), ("/livez", 200), (MAPS, 200)] {
        assert_eq!(server.code_of(path).await, code, "{path}");
    }
    server.terminate();
    assert_eq!(server.child.wait().unwrap().code(), Some(1));
}

#[tokio::test]
async fn sigterm_ends_a_watch_cleanly() {
    let folder = tempfile::tempdir().unwrap();
    let server = Running::up(folder.path());
    let request = http::Request::get(format!("{MAPS}?watch=1"))
        .body(pintle_net::full(""))
        .unwrap();
    let watch = server.client.send(&server.endpoint, request).await.unwrap();
    server.terminate();
    let events = tokio::time::timeout(PATIENCE, watch.into_body().collect()).await;
    let events = events.unwrap().unwrap().to_bytes();
    assert_eq!(json::parse(&events).unwrap()["type"], "ADDED");
}

#[tokio::test]
async fn a_start_frees_leaked_addresses_and_records_lost_ones() {
    const ADDRESSES: &str = "/apis/networking.k8s.io/v1/ipaddresses";
    let folder = tempfile::tempdir().unwrap();
    let first = Running::up(folder.path());
    for (address, manager) in [
        ("10.96.0.7", "ipallocator.k8s.io"),
        ("10.96.0.8", "another"),
    ] {
        let record = value!({
            "metadata": {
                "name": address,
                "labels": {"ipaddress.kubernetes.io/managed-by": manager},
            },
            "spec": {"parentRef": {"resource": "services", "namespace": "default", "name": "gone"}},
        });
        let made = first.send("POST", ADDRESSES, &record.to_string()).await;
        assert_eq!(made.name(), address, "{made}");
    }
    let own = format!("{ADDRESSES}/10.96.0.1");
    first.send("DELETE", &own, "").await;
    assert_eq!(first.code_of(&own).await, 404);
    drop(first);
    let listed = Running::up(folder.path()).send("GET", ADDRESSES, "").await;
    let names: Vec<_> = listed["items"].items().iter().map(Value::name).collect();
    assert_eq!(names, ["10.96.0.1", "10.96.0.8"]);
}
