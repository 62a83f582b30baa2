//! A server that may send only what kube-apiserver sends, and touch only its prefix.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use prost::Message;

use super::stand_in::{self, StandIn};
use super::{Place, contents, eventually, remove, set, spec};
use crate::etcd::messages::{Range, StatusReply, Txn};
use crate::{StorageOptions, Store};

const ROUNDS: usize = 10;

/// What kine and a user of one prefix are allowed, in front of a real etcd that says it is
/// `version`. Returns whether each read that had to be current wrote the fence.
async fn serve_through_kine(version: &'static str) -> bool {
    let place = Place::etcd(1);
    let url = place.members[0].url.clone();
    let written = Arc::new(AtomicUsize::new(0));
    let fences = written.clone();
    let restrict = move |path: String, request: bytes::Bytes| {
        let (url, fences) = (url.clone(), fences.clone());
        let is_allowed = match path.rsplit('/').next() {
            Some("Range") => Range::decode(&request[..]).is_ok_and(|range| {
                !range.keys_only
                    && range.key.starts_with(b"/registry/")
                    && *range.end <= b"/registry0"[..]
            }),
            Some("Txn") => Txn::decode(&request[..]).is_ok_and(|txn| {
                txn.compare.len() == 1
                    && txn.success.len() == 1
                    && txn.failure.iter().all(|each| each.range.is_some())
            }),
            other => other == Some("LeaseGrant"),
        };
        async move {
            if path.ends_with("Status") {
                return Ok(StatusReply {
                    version: version.into(),
                }
                .encode_to_vec()
                .into());
            }
            if path.ends_with("Txn") && request.windows(5).any(|bytes| bytes == b"fence") {
                fences.fetch_add(1, Ordering::SeqCst);
            }
            match is_allowed {
                true => stand_in::forward(&url, &path, request).await,
                false => Err((12, format!("{path} is not implemented by kine"))),
            }
        }
    };
    let kine = StandIn::start(restrict, Some(&place.members[0].url)).await;
    let etcd_prefix = "/neighbour".into();
    let neighbour = Store::start(&StorageOptions {
        etcd_prefix,
        ..place.options.clone()
    })
    .await
    .unwrap();
    let (neighbour, direct) = (
        neighbour.open(spec("things")),
        place.open().await.open(spec("things")),
    );
    let mut wanted = "m".to_owned();
    set(&direct, "a/x", &wanted).await;
    let store = Store::start(&kine.options()).await.unwrap();
    let things = store.open(spec("things"));
    for round in 0..ROUNDS {
        // The etcd behind may be older than it says, and would then report progress ahead of this event.
        if version.is_empty() {
            wanted = format!("m{round}");
            set(&direct, "a/x", &wanted).await;
        }
        let foreign = set(&neighbour, "a/y", "n").await;
        things.sync().await.unwrap();
        assert_eq!(contents(&things), [format!("a/x={wanted}")]);
        assert!(things.revision() >= foreign);
    }
    let ttl = Some(Duration::from_secs(60));
    set(
        &store.open(crate::CollectionSpec {
            ttl,
            ..spec("events")
        }),
        "a/x",
        "m",
    )
    .await;
    let source = crate::transfer::RecordSource::store(&kine.options())
        .await
        .unwrap();
    assert_eq!(
        crate::transfer::verify(source, &|_, _| {}).await.unwrap(),
        2
    );
    remove(&things, "a/x").await;
    eventually(async || contents(&direct).is_empty()).await;
    written.load(Ordering::SeqCst) >= ROUNDS
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn reads_are_current_by_the_fence_where_progress_is_not_reported() {
    assert!(serve_through_kine("").await);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn reads_are_current_by_reports_of_progress_where_there_are_any() {
    assert!(!serve_through_kine("3.5.13").await);
}
