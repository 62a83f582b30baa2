//! Failures that a test injects.

use futures_util::TryStreamExt;
use kube::api::WatchEvent;
use pintle::{Fault, TestServer};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_fault_befalls_only_the_requests_that_it_names() {
    let (server, maps) = config_maps().await;
    let (client, path) = (server.client(), format!("{MAPS}/a"));
    server
        .inject(Fault::timeout_after_write().resource("configmaps"))
        .await
        .unwrap();
    assert_eq!(call(&client, "POST", MAPS, named("a")).await.code, 504);
    assert!(maps.get_opt("a").await.unwrap().is_some());

    server
        .inject(Fault::conflict().name("a").skip(1).times(2))
        .await
        .unwrap();
    server
        .inject(Fault::internal_error().resource("configmaps/status"))
        .await
        .unwrap();
    server
        .inject(Fault::too_many_requests().user("alice"))
        .await
        .unwrap();
    for expected in [200, 409, 409, 200] {
        assert_eq!(get(&client, &path).await.code, 200);
        assert_eq!(
            call(&client, "PATCH", &path, json!({})).await.code,
            expected
        );
    }
    let throttled = get(
        &server.client_as("alice", &["system:masters"]).unwrap(),
        &path,
    )
    .await;
    assert_eq!(
        (throttled.code, throttled.headers["retry-after"].as_bytes()),
        (429, &b"1"[..])
    );
    assert_eq!(server.faults_fired().await.unwrap(), 4);

    server
        .inject(Fault::delay(PATIENCE).times(2))
        .await
        .unwrap();
    assert_eq!(
        get(&client, &format!("{path}?timeout=10ms")).await.code,
        504
    );
    server.clear_faults().await.unwrap();
    assert_eq!(get(&client, &path).await.code, 200);
}

#[tokio::test]
async fn watches_expire() {
    let (server, maps) = config_maps().await;
    let version = create(&maps, named("a"))
        .await
        .metadata
        .resource_version
        .unwrap();
    let mut events = std::pin::pin!(maps.watch(&Default::default(), &version).await.unwrap());
    server
        .inject(Fault::expire_watches().resource("configmaps"))
        .await
        .unwrap();
    assert!(
        matches!(events.try_next().await.unwrap(), Some(WatchEvent::Error(status)) if status.code == 410)
    );
}

#[tokio::test]
async fn faults_need_a_server_in_memory_and_permission() {
    let (folder, fault) = (tempfile::tempdir().unwrap(), json!({"fault": "conflict"}));
    let lasting = TestServer::builder()
        .flag(format!("--data-dir={}", folder.path().display()))
        .start()
        .await
        .unwrap();
    assert!(
        lasting
            .inject(Fault::conflict())
            .await
            .unwrap_err()
            .to_string()
            .contains("--in-memory")
    );
    let server = TestServer::start().await.unwrap();
    assert_eq!(
        call(
            &server.client_as("alice", &[]).unwrap(),
            "POST",
            "/debug/pintle/faults",
            fault
        )
        .await
        .code,
        403
    );
    for bad in [
        json!({"fault": "fire"}),
        json!({"fault": "delay"}),
        json!({"fault": "conflict", "verbs": "get"}),
        Value::from(1),
    ] {
        assert_eq!(
            call(&server.client(), "POST", "/debug/pintle/faults", bad)
                .await
                .code,
            400
        );
    }
}
