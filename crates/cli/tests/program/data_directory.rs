//! What a data directory remembers, and what a start on it refuses.

use std::fs;
use std::os::unix::net::UnixDatagram;

use pintle_value::{json, value};

use crate::support::{MAPS, PATIENCE, Running, eventually, pintle_in, printed, refusal};

#[tokio::test]
async fn lost_keys_are_not_replaced_unasked() {
    let home = tempfile::tempdir().unwrap();
    let (run, folder) = (
        |words: &str| pintle_in(home.path(), words),
        home.path().join("pintle"),
    );
    let server = Running::start(&mut run("up --secure-port=0"));
    eventually(async || server.code_of(&format!("{MAPS}/kube-root-ca.crt")).await == 200).await;
    server.stop();
    fs::remove_file(folder.join("pki/sa.key")).unwrap();
    assert!(refusal(&mut run("up --secure-port=0")).contains("sa.key is missing"));
    fs::remove_dir_all(folder.join("pki")).unwrap();
    fs::remove_file(folder.join("kubeconfig")).unwrap();
    assert!(refusal(&mut run("up --secure-port=0")).contains("--new-keys"));

    // A backup without keys says so when it is restored.
    printed(&mut run("backup file"));
    assert!(printed(&mut run("restore file --data-dir new")).contains("No keys"));
    Running::start(&mut run("up --secure-port=0 --data-dir new"));
    Running::start(&mut run("up --secure-port=0 --new-keys"));
}

#[tokio::test]
async fn scratch_servers_have_folders_of_their_own() {
    let home = tempfile::tempdir().unwrap();
    let up = |more: &str| {
        Running::start(&mut pintle_in(
            home.path(),
            &format!("up --secure-port=0{more}"),
        ))
    };
    let (lasting, path) = (up(""), home.path().join("pintle/kubeconfig"));
    let kubeconfig = fs::read(&path).unwrap();
    let _scratch = [up(" --in-memory"), up(" --in-memory --data-dir=pintle")];
    assert_eq!(fs::read(&path).unwrap(), kubeconfig);
    for folder in ["in-memory", "in-memory/in-memory-2"] {
        assert!(path.with_file_name(folder).join("kubeconfig").exists());
    }
    assert_eq!(lasting.code_of("/readyz").await, 200);
}

#[test]
fn a_flag_that_matters_is_not_forgotten() {
    let home = tempfile::tempdir().unwrap();
    let run = |words: &str| pintle_in(home.path(), words);
    Running::start(&mut run(
        "up --secure-port=0 --service-cluster-ip-range=10.0.0.0/16 --event-ttl=1h --v=1",
    ))
    .stop();
    assert!(
        refusal(&mut run("up --secure-port=0")).contains("--service-cluster-ip-range=10.0.0.0/16")
    );

    let settings = home.path().join("pintle/pintle.conf");
    fs::write(
        &settings,
        "--service-cluster-ip-range 10.0.0.0/16\n--secure-port=1\n",
    )
    .unwrap();
    let all = printed(&mut run("check up --secure-port=0"));
    for flag in [
        "--service-cluster-ip-range=10.0.0.0/16\n",
        "--secure-port=0\n",
        "--authorization-mode=Node,RBAC\n",
    ] {
        assert!(all.contains(flag), "{all}");
    }
    fs::write(&settings, all).unwrap();
    Running::start(&mut run("up"));
}

#[test]
fn a_check_finds_a_bad_file_and_writes_nothing() {
    let home = tempfile::tempdir().unwrap();
    let run = |words: &str| pintle_in(home.path(), words);
    printed(&mut run("check up"));
    for flag in [
        "audit-policy-file",
        "encryption-provider-config",
        "client-ca-file",
        "config",
    ] {
        assert!(
            refusal(&mut run(&format!(
                "check up --audit-log-path=log --{flag}=nowhere"
            )))
            .contains("nowhere"),
            "{flag}"
        );
    }
    assert!(refusal(&mut run("check --in-memory --tls-min-version=1")).starts_with("pintle: "));
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
}

#[test]
fn each_command_has_its_own_help() {
    let home = tempfile::tempdir().unwrap();
    for command in ["up", "backup", "objects"] {
        let help = printed(&mut pintle_in(home.path(), &format!("{command} --help")));
        assert!(
            help.contains(&format!("Usage: pintle {command} ")) && help.lines().count() < 25,
            "{help}"
        );
    }
    assert!(printed(&mut pintle_in(home.path(), "--version")).starts_with("pintle "));
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn the_supervisor_is_told_and_a_hangup_is_survived() {
    let home = tempfile::tempdir().unwrap();
    let (path, mut heard) = (home.path().join("notify"), [0; 32]);
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let server =
        Running::start(pintle_in(home.path(), "up --secure-port=0").env("NOTIFY_SOCKET", path));
    server.signal("HUP");
    assert_eq!(server.code_of("/readyz").await, 200);
    server.stop();
    for state in ["READY=1", "STOPPING=1"] {
        let length = socket.recv(&mut heard).unwrap();
        assert_eq!(&heard[..length], state.as_bytes());
    }
}

#[tokio::test]
async fn a_full_store_starts_renews_leases_and_deletes() {
    const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
    let home = tempfile::tempdir().unwrap();
    let up = |quota: u32| {
        Running::start(&mut pintle_in(
            home.path(),
            &format!("up --secure-port=0 --quota-backend-bytes={quota}"),
        ))
    };
    let map = |name: &str| {
        json::to_string(
            &value!({"metadata": {"name": name, "finalizers": ["a.io/b"]}, "data": {"a": "x".repeat(900_000)}}),
        )
    };
    let server = up(1_600_000);
    server
        .send("POST", LEASES, r#"{"metadata": {"name": "a"}}"#)
        .await;
    assert_eq!(server.send("POST", MAPS, &map("a")).await.name(), "a");
    assert!(
        server.send("POST", MAPS, &map("b")).await["message"]
            .text()
            .contains("--quota-backend-bytes")
    );
    server.stop();

    let server = up(1000);
    let renewal = r#"{"metadata": {"name": "a", "resourceVersion": "VERSION"}, "spec": {"holderIdentity": "someone"}}"#;
    let lease = server.send("GET", &format!("{LEASES}/a"), "").await;
    let renewal = renewal.replace("VERSION", lease["metadata"]["resourceVersion"].text());
    assert_eq!(
        server.send("PUT", &format!("{LEASES}/a"), &renewal).await["spec"]["holderIdentity"],
        "someone"
    );
    assert!(
        !server.send("DELETE", &format!("{MAPS}/a"), "").await["metadata"]["deletionTimestamp"]
            .is_null()
    );
}

#[tokio::test]
async fn a_page_expires_by_age_with_a_token_to_go_on_from() {
    const NAMESPACES: &str = "/api/v1/namespaces?limit=1&continue=";
    let home = tempfile::tempdir().unwrap();
    let server = Running::start(&mut pintle_in(
        home.path(),
        "up --secure-port=0 --in-memory --etcd-compaction-interval=1s",
    ));
    let first = server.send("GET", NAMESPACES, "").await;
    let next = format!("{NAMESPACES}{}", first["metadata"]["continue"].text());
    eventually(async || server.code_of(&next).await == 410).await;
    let expired = server.send("GET", &next, "").await;
    let rest = server
        .send(
            "GET",
            &format!("{NAMESPACES}{}", expired["metadata"]["continue"].text()),
            "",
        )
        .await;
    assert_eq!(rest["items"].items()[0].name(), "kube-node-lease");
    assert_ne!(
        rest["metadata"]["resourceVersion"],
        first["metadata"]["resourceVersion"]
    );
}

#[tokio::test]
async fn a_watch_from_lost_history_ends_in_410() {
    let home = tempfile::tempdir().unwrap();
    let up = || Running::start(&mut pintle_in(home.path(), "up --secure-port=0"));
    up().stop();
    let event = up()
        .send("GET", &format!("{MAPS}?watch=1&resourceVersion=2"), "")
        .await;
    assert!(
        event["type"] == "ERROR" && event["object"]["code"].as_i64() == Some(410),
        "{event}"
    );
}
