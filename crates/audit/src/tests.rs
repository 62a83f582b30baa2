//! Events as the backends deliver them.

use std::convert::Infallible;
use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use http::{HeaderMap, Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use pintle_metrics::Metrics;
use pintle_request::{Notes, RequestInfo, User};
use pintle_value::{Status, Value, json, value};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::mpsc;

use crate::{Arrival, AuditOptions, Auditor, Stage};

fn auditor(folder: &Path, level: &str, options: AuditOptions) -> Auditor {
    let policy = folder.join("policy");
    fs::write(
        &policy,
        format!("{{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{{level: {level}}}]}}"),
    )
    .unwrap();
    Auditor::new(
        &AuditOptions {
            audit_policy_file: Some(policy),
            ..options
        },
        Default::default(),
        &Default::default(),
        &Metrics::default(),
    )
    .unwrap()
    .unwrap()
}

fn with_webhook(folder: &Path, port: u16, mode: &str) -> Auditor {
    let kubeconfig = folder.join("kubeconfig");
    fs::write(
        &kubeconfig,
        format!("clusters: [{{cluster: {{server: 'http://127.0.0.1:{port}'}}}}]"),
    )
    .unwrap();
    let options = AuditOptions {
        audit_webhook_config_file: Some(kubeconfig),
        audit_webhook_mode: mode.into(),
        // A rate means nothing while the throttle is off.
        audit_webhook_batch_throttle_enable: false,
        audit_webhook_batch_throttle_qps: 0.0,
        ..AuditOptions::default()
    };
    auditor(folder, "Metadata", options)
}

async fn create_a_secret(auditor: &Auditor) -> Result<(), Status> {
    let (uri, notes) = ("/api/v1/namespaces/a/secrets", Notes::new(true));
    let info = &RequestInfo::parse(&Method::POST, &uri.parse().unwrap());
    let user = &User::new("ann\nforged", &[]);
    let arrival = Arrival {
        id: "1",
        uri,
        info,
        headers: &HeaderMap::new(),
        peer: Ipv4Addr::LOCALHOST.into(),
        user,
    };
    let mut trail = auditor.trail(arrival).unwrap();
    auditor.received(&trail, &notes).await?;
    let secret =
        value!({"kind": "Secret", "metadata": {"name": "s"}, "stringData": {"key": "hunter2"}});
    notes.annotate("patch.webhook.admission.k8s.io/round_0_index_0", "hunter2");
    trail.received(secret.clone());
    trail.answered(201, Some(secret));
    auditor.record(&trail, Stage::ResponseComplete, &notes);
    Ok(())
}

#[tokio::test]
async fn the_level_decides_whether_objects_are_logged() {
    for (level, format, copies) in [
        ("Metadata", "json", 0),
        ("Request", "json", 2),
        ("RequestResponse", "json", 3),
        ("Request", "legacy", 0),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("audit.log");
        let options = AuditOptions {
            audit_log_path: Some(path.clone()),
            audit_log_format: format.into(),
            ..AuditOptions::default()
        };
        create_a_secret(&auditor(folder.path(), level, options))
            .await
            .unwrap();
        let log = fs::read_to_string(path).unwrap();
        assert_eq!(
            (log.lines().count(), log.matches("hunter2").count()),
            (2, copies),
            "{log}"
        );
    }
}

#[tokio::test]
async fn a_batch_is_sent_when_the_server_stops() {
    let folder = tempfile::tempdir().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let auditor = with_webhook(
        folder.path(),
        listener.local_addr().unwrap().port(),
        "batch",
    );
    let (sender, mut batches) = mpsc::channel::<Value>(1);
    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let sender = sender.clone();
        async move {
            sender
                .send(json::parse(&request.collect().await.unwrap().to_bytes()).unwrap())
                .await
                .unwrap();
            Ok::<_, Infallible>(Response::new(String::new()))
        }
    });
    tokio::spawn(async move {
        hyper::server::conn::http1::Builder::new()
            .serve_connection(TokioIo::new(listener.accept().await.unwrap().0), service)
            .await
    });
    create_a_secret(&auditor).await.unwrap();
    auditor.flush().await;
    let batch = batches.recv().await.unwrap();
    assert_eq!(
        (
            batch.kind(),
            batch["items"].items().len(),
            batch["items"][1]["objectRef"]["name"].text()
        ),
        ("EventList", 2, "s")
    );
}

#[tokio::test]
async fn only_a_strict_backend_fails_the_request() {
    let (folder, unheard) = (tempfile::tempdir().unwrap(), TcpSocket::new_v4().unwrap());
    unheard.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    for (mode, goes_on) in [
        ("batch", true),
        ("blocking", true),
        ("blocking-strict", false),
    ] {
        let auditor = with_webhook(folder.path(), unheard.local_addr().unwrap().port(), mode);
        assert_eq!(create_a_secret(&auditor).await.is_ok(), goes_on, "{mode}");
    }
}
