//! Encryption over a store's life, and a KMS plugin that works and fails.

use std::fs;
use std::sync::Arc;

use parking_lot::Mutex;
use prost::Message;

use super::stand_in::StandIn;
use super::{Place, contents, eventually, put, set, spec};
use crate::encryption::kms::{CipherReply, CipherRequest, StatusReply};
use crate::transfer::RecordSource;
use crate::{Collection, ENCRYPTED, Store, key_name};

fn key(name: &str) -> String {
    format!(
        "{{aesgcm: {{keys: [{{name: {name}, secret: {}=}}]}}}}",
        name.repeat(42) + "A"
    )
}

fn configure(place: &mut Place, resource: &str, providers: &[&str]) {
    let path = place.directory.path().join("encryption.yaml");
    let text = format!(
        "{{apiVersion: apiserver.config.k8s.io/v1, kind: EncryptionConfiguration,
          resources: [{{resources: [{resource}], providers: [{}]}}]}}",
        providers.join(", ")
    );
    fs::write(path.with_extension("new"), text).unwrap();
    fs::rename(path.with_extension("new"), &path).unwrap();
    place.options.encryption_provider_config = Some(path);
}

async fn refusal(place: &Place) -> String {
    Store::start(&place.options)
        .await
        .err()
        .unwrap()
        .to_string()
}

/// The keys that the stored Secrets are encrypted with.
async fn stored_keys(place: &Place) -> Vec<Option<String>> {
    let mut records = RecordSource::store(&place.options)
        .await
        .unwrap()
        .next_batch()
        .await
        .unwrap();
    records.retain(|record| record.key.starts_with("secrets/"));
    records
        .iter()
        .map(|record| key_name(&record.data))
        .collect()
}

fn is_outdated(secrets: &Collection, key: &str) -> bool {
    secrets.get(key).unwrap().key_mark() != secrets.key_mark()
}

#[tokio::test]
async fn an_encrypted_store_is_not_served_in_plain_text() {
    let mut place = Place::disk();
    configure(&mut place, "secrets", &[&key("A")]);
    place.open().await.close().await;
    let configuration = place.options.encryption_provider_config.take();
    assert!(
        refusal(&place)
            .await
            .contains("--encryption-provider-config")
    );

    place.options.encryption_provider_config = configuration;
    let store = place.open().await;
    set(&store.open(spec("secrets")), "a/x", "m").await;
    store.close().await;
    place.options.etcd_prefix = "/other".into();
    assert!(refusal(&place).await.contains("--etcd-prefix=/registry/"));
    place.options.etcd_prefix = "/registry".into();
    configure(&mut place, "configmaps", &[&key("A")]);
    assert!(refusal(&place).await.contains("does not list secrets"));

    configure(&mut place, "secrets", &["{identity: {}}", &key("A")]);
    let store = place.open().await;
    set(&store.open(spec("secrets")), "a/x", "m").await;
    store.close().await;
    place.options.encryption_provider_config = None;
    assert_eq!(
        contents(&place.open().await.open(spec("secrets"))),
        ["a/x=m"]
    );
}

#[tokio::test]
async fn a_reload_takes_a_new_key_and_keeps_one_that_is_in_use() {
    let mut place = Place::disk();
    place.options.encryption_provider_config_automatic_reload = true;
    configure(&mut place, "secrets", &[&key("A")]);
    let (store, metrics) = (place.open().await, pintle_metrics::Metrics::default());
    store.export_metrics(&metrics);
    let secrets = store.open(spec("secrets"));
    set(&secrets, "a/x", "m1").await;
    configure(&mut place, "secrets", &[&key("B")]);
    eventually(async || {
        metrics
            .render()
            .contains("reloads_total{status=\"failure\"} 1")
    })
    .await;
    assert!(!is_outdated(&secrets, "a/x"));

    configure(&mut place, "secrets", &[&key("B"), &key("A")]);
    eventually(async || {
        metrics
            .render()
            .contains("reloads_total{status=\"success\"} 1")
    })
    .await;
    assert!(
        metrics
            .render()
            .contains("under_old_key{prefix=\"secrets\"} 1")
    );
    set(&secrets, "a/x", "m1").await;
    assert!(
        metrics
            .render()
            .contains("under_old_key{prefix=\"secrets\"} 0")
    );
    assert_eq!(stored_keys(&place).await, [Some("aesgcm:B".into())]);
}

#[derive(Default)]
struct Vault {
    key_id: String,
    is_down: bool,
    garbles: bool,
    calls: usize,
}

/// A plugin that wraps a secret by reversing it, and the provider that names it.
async fn plugin() -> (Arc<Mutex<Vault>>, StandIn, String) {
    let key_id = "one".into();
    let vault = Arc::new(Mutex::new(Vault {
        key_id,
        ..Vault::default()
    }));
    let shared = vault.clone();
    let answer = move |path: String, request: bytes::Bytes| {
        let (mut vault, mut request) = (shared.lock(), CipherRequest::decode(request).unwrap());
        request.text.reverse();
        let reply = if path.ends_with("Status") {
            let (version, healthz, key_id) = ("v2".into(), "ok".into(), vault.key_id.clone());
            StatusReply {
                version,
                healthz,
                key_id,
            }
            .encode_to_vec()
        } else {
            vault.calls += 1;
            assert!(
                path.ends_with("Encrypt") || request.annotations.contains_key("region.example.com")
            );
            CipherReply {
                text: if vault.garbles {
                    vec![0; 32]
                } else {
                    request.text
                },
                key_id: vault.key_id.clone(),
                annotations: [("region.example.com".into(), vec![1])].into(),
            }
            .encode_to_vec()
        };
        std::future::ready(if vault.is_down {
            Err((14, "the vault is sealed".into()))
        } else {
            Ok(reply.into())
        })
    };
    let peer = StandIn::start(answer, None).await;
    let provider = format!(
        "{{kms: {{apiVersion: v2, name: vault, timeout: 60s, endpoint: '{}'}}}}",
        peer.url
    );
    (vault, peer, provider)
}

#[tokio::test]
async fn secrets_outlast_a_plugins_outage_and_follow_its_key() {
    let (mut place, (vault, peer, provider)) = (Place::disk(), plugin().await);
    configure(&mut place, "secrets", &[&provider, "{identity: {}}"]);
    let store = place.open().await;
    let secrets = store.open(spec("secrets"));
    vault.lock().is_down = true;
    for _ in 0..5 {
        set(&secrets, "a/x", "m1").await;
    }
    assert_eq!(
        (vault.lock().calls, contents(&secrets)),
        (2, vec!["a/x=m1".into()])
    );
    store.close().await;

    let store = place.open().await;
    let secrets = store.open(spec("secrets"));
    assert!(
        store
            .check_keys()
            .await
            .unwrap_err()
            .contains(peer.url.trim_start_matches("unix://"))
    );
    assert!(secrets.get("a/x").unwrap().data().starts_with(ENCRYPTED));
    let refusal = put(&secrets, "a/y", None, "m2")
        .await
        .unwrap_err()
        .to_string();
    assert!(
        refusal.contains("--encryption-provider-config"),
        "{refusal}"
    );

    *vault.lock() = Vault {
        key_id: "two".into(),
        ..Vault::default()
    };
    eventually(async || contents(&secrets) == ["a/x=m1"]).await;
    assert!(is_outdated(&secrets, "a/x"));
    set(&secrets, "a/y", "m2").await;
    let expected = ["kms:vault:one", "kms:vault:two"].map(|name| Some(name.to_owned()));
    assert_eq!(stored_keys(&place).await, expected);
}

#[tokio::test]
async fn a_plugin_that_cannot_undo_its_work_is_not_written_with() {
    let (mut place, (vault, _peer, provider)) = (Place::disk(), plugin().await);
    vault.lock().garbles = true;
    configure(&mut place, "secrets", &[&provider, "{identity: {}}"]);
    let store = place.open().await;
    assert!(
        store
            .check_keys()
            .await
            .unwrap_err()
            .contains("does not decrypt")
    );
    assert!(
        put(&store.open(spec("secrets")), "a/x", None, "m")
            .await
            .is_err()
    );
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn each_server_reads_what_the_other_wrapped() {
    let (mut place, (_vault, _peer, provider)) = (Place::etcd(1), plugin().await);
    configure(&mut place, "secrets", &[&provider]);
    let stores = [place.open().await, place.open().await];
    let [one, other] = stores.each_ref().map(|store| store.open(spec("secrets")));
    set(&one, "a/x", "m").await;
    other.sync().await.unwrap();
    assert!(contents(&other) == ["a/x=m"] && !is_outdated(&other, "a/x"));
}
