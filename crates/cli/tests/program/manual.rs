//! The manual's commands and the files in `deploy/`, run as they are written.

use std::fs;
use std::path::Path;
use std::process::Command;

use pintle_value::json;

use crate::support::{MAPS, PATIENCE, Running, eventually, pintle, pintle_in, printed};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Here `pintle up` returns once the server is ready, and stops the one before it.
const SHELL: &str = r#"
stop() { if [ -n "${server-}" ]; then kill $server; wait $server || true; server=; fi; }
trap stop EXIT
pintle() {
  if [ "$1" != up ]; then "$PINTLE" "$@"; return; fi
  stop; rm -f ready; mkfifo ready
  "$PINTLE" "$@" --bind-address=127.0.0.1 --secure-port=0 > ready &
  server=$!
  exec 3< ready
  eval "$(grep -m 1 '^export KUBECONFIG=' <&3 || echo false)"
}
pintle up
"#;

/// What a script prints, in a home of its own where a server runs.
fn run(script: &str) -> String {
    let home = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(Path::new(ROOT).join("deploy"), home.path().join("deploy")).unwrap();
    printed(
        Command::new("sh")
            .args(["-ec", &format!("{SHELL}{script}")])
            .env("PINTLE", pintle().get_program())
            .env("HOME", home.path())
            .env_remove("XDG_DATA_HOME")
            .current_dir(&home),
    )
}

/// Runs a page's shell blocks in their order, but for those with a program that is `absent`.
fn check(page: &str, before: &str, absent: &[&str], expected: &[&str]) {
    let text = fs::read_to_string(format!("{ROOT}/docs/{page}.md")).unwrap();
    let blocks = text.split("```sh\n").skip(1);
    let script: String = blocks
        .map(|rest| rest.split("```").next().unwrap())
        .filter(|block| !absent.iter().any(|program| block.contains(program)))
        .collect();
    let shown = run(&format!("{before}\n{script}"));
    for text in expected {
        assert!(shown.contains(text), "{text} is not in {shown}");
    }
}

#[test]
fn chores_that_need_only_pintle() {
    let expected = [
        "--tls-san=api.example.com",
        "--kubelet-preferred-address-types=InternalIP",
        "PER-SECOND",
        "copied and verified",
    ];
    check("operations", "", &["kubectl"], &expected);
    let expected = ["Earlier signing keys whose tokens are accepted: 0"];
    check("access", "", &["kubectl", "kubelet --"], &expected);
}

#[test]
#[ignore = "needs kubectl"]
fn chores_with_kubectl() {
    let expected = [
        "readyz check passed",
        "pintle_store_quota_bytes ",
        "pintle_certificate_expiration_timestamp_seconds{",
        "\"verb\":\"list\"",
    ];
    check("operations", "", &[], &expected);
    check(
        "access",
        "",
        &["kubelet --"],
        &["developers created", "accepted: 0"],
    );
    let secret = "kubectl create secret generic a --from-literal=k=v";
    let expected = ["secretbox:second", "under_old_key{prefix=\"secrets\"} 0"];
    check("encryption", secret, &[], &expected);
}

#[tokio::test]
async fn the_audit_policy_keeps_changes_to_access_and_no_secret() {
    let home = tempfile::tempdir().unwrap();
    let server = Running::start(
        pintle_in(home.path(), "up --secure-port=0 --audit-log-path=audit.log").arg(format!(
            "--audit-policy-file={ROOT}/deploy/audit-policy.yaml"
        )),
    );
    let hidden = r#"{"metadata": {"name": "a"}, "data": {"k": "aGlkZGVu"}}"#;
    let role =
        r#"{"metadata": {"name": "a"}, "rules": [{"verbs": ["get"], "nonResourceURLs": ["/a"]}]}"#;
    for (method, path, body) in [
        ("GET", "/version", ""),
        (
            "GET",
            "/apis/coordination.k8s.io/v1/namespaces/default/leases/a",
            "",
        ),
        ("POST", "/api/v1/namespaces/default/secrets", hidden),
        ("POST", MAPS, hidden),
        ("GET", "/api/v1/namespaces/default/secrets/a", ""),
        (
            "POST",
            "/apis/rbac.authorization.k8s.io/v1/clusterroles",
            role,
        ),
    ] {
        server.send(method, path, body).await;
    }
    server.stop();
    let log = fs::read_to_string(home.path().join("audit.log")).unwrap();
    let events = log
        .lines()
        .map(|line| json::parse(line.as_bytes()).unwrap());
    let mut seen: Vec<_> = events
        .filter(|event| event["user"]["username"] == "pintle-admin")
        .map(|event| {
            let (verb, resource) = (event["verb"].text(), event["objectRef"]["resource"].text());
            format!("{verb} {resource} {}", event["requestObject"].name())
        })
        .collect();
    seen.sort();
    assert_eq!(
        seen,
        [
            "create clusterroles a",
            "create configmaps ",
            "create secrets ",
            "get secrets "
        ]
    );
    assert!(!log.contains("aGlkZGVu"));
}

#[tokio::test]
async fn the_alerts_name_metrics_that_exist() {
    let home = tempfile::tempdir().unwrap();
    let flags = "up --secure-port=0 --backup-dir=backups --backup-interval=1s";
    let server = Running::start(&mut pintle_in(home.path(), flags));
    let rules = fs::read_to_string(format!("{ROOT}/deploy/prometheus-rules.yaml")).unwrap();
    let words = rules.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let names: Vec<_> = words.filter(|word| word.starts_with("pintle_")).collect();
    assert!(names.len() > 4);
    eventually(async || {
        let request = http::Request::get("/metrics").body("".into()).unwrap();
        let reply = server
            .client
            .call(&server.endpoint, request, PATIENCE)
            .await;
        let text = String::from_utf8(reply.unwrap().body.into()).unwrap();
        names.iter().all(|name| text.contains(&format!("\n{name}")))
    })
    .await;
}
