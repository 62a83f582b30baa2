//! What the model does not cover: batches, expiry, slow watchers and reopening.

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;

use super::{Place, contents, put, set, spec};
use crate::{CollectionSpec, Error, EventKind, Selection, Store};

on_every_backend!(
    one_of_many_racing_creates_wins,
    an_abandoned_write_harms_no_other,
    objects_expire
);

async fn one_of_many_racing_creates_wins(new: fn() -> Place) {
    let place = new();
    let store = place.open().await;
    let things = store.open(spec("things"));
    let writes = (0..20)
        .map(|n| things.put("a/x", None, format!("m{n}").into(), None))
        .collect();
    let outcomes = store.commit_all(writes).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    assert_eq!(
        outcomes
            .iter()
            .filter(|outcome| matches!(outcome, Err(Error::Exists)))
            .count(),
        19
    );
}

async fn an_abandoned_write_harms_no_other(new: fn() -> Place) {
    let place = new();
    let things = place.open().await.open(spec("things"));
    let _ = put(&things, "a/x", None, "m1").now_or_never();
    set(&things, "a/y", "m2").await;
    assert!(contents(&things).contains(&"a/y=m2".to_owned()));
}

async fn objects_expire(new: fn() -> Place) {
    let place = new();
    let store = place.open().await;
    let events = store.open(CollectionSpec {
        ttl: Some(Duration::from_millis(1)),
        ..spec("events")
    });
    let created = set(&events, "a/x", "m").await;
    let deleted = events
        .watch(Selection::default(), created)
        .next()
        .await
        .unwrap();
    assert_eq!(deleted[0].kind(), EventKind::Deleted);
    assert!(contents(&events).is_empty());
}

#[tokio::test]
async fn a_slow_watcher_reads_on_from_history() {
    let things = Store::in_memory().open(spec("things"));
    let mut watch = things.watch(Selection::default(), things.revision());
    let mut written = Vec::new();
    for _ in 0..5000 {
        written.push(set(&things, "a/x", "m").await);
    }
    let mut seen = Vec::new();
    while seen.len() < written.len() {
        seen.extend(
            watch
                .next()
                .await
                .unwrap()
                .iter()
                .map(|event| event.revision()),
        );
    }
    assert_eq!(seen, written);
}

#[tokio::test]
async fn a_busy_collection_leaves_a_quiet_one_its_history() {
    let store = Place::memory().open_with(100_000, 0).await;
    let (busy, quiet) = (store.open(spec("busy")), store.open(spec("quiet")));
    let start = quiet.revision();
    let mut stuck = busy.watch(Selection::default(), start);
    set(&quiet, "x", "m").await;
    for _ in 0..5000 {
        set(&busy, "x", "m").await;
    }
    assert!(matches!(stuck.next().await, Err(Error::Expired { .. })));
    assert_eq!(
        quiet
            .watch(Selection::default(), start)
            .next()
            .await
            .unwrap()
            .len(),
        1
    );
}

#[tokio::test]
async fn watchers_share_an_encoding() {
    let things = Store::in_memory().open(spec("things"));
    let mut watches = [0; 2].map(|_| things.watch(Selection::default(), things.revision()));
    set(&things, "a/x", "m").await;
    let mut made = 0;
    for watch in &mut watches {
        let event = watch.next().await.unwrap().remove(0);
        for format in ["json", "protobuf"] {
            let encode = || {
                made += 1;
                Ok::<_, ()>(Bytes::from(format))
            };
            assert_eq!(event.encoded(format, encode).unwrap(), format);
        }
    }
    assert_eq!(made, 2);
}

#[tokio::test]
async fn reopening_keeps_objects_and_ends_watches() {
    let store = Store::in_memory();
    let first = store.open(spec("example.com/widgets"));
    let mut watch = first.watch(Selection::default(), first.revision());
    set(&first, "a/x", "m").await;
    let second = store.open(spec("example.com/widgets"));
    assert_eq!(watch.next().await.unwrap().len(), 1);
    assert_eq!(watch.next().await.err(), Some(Error::Closed));

    let mut watch = second.watch(Selection::default(), second.revision());
    first.close();
    set(&first, "a/y", "n").await;
    assert_eq!(watch.next().await.unwrap().len(), 1);
    second.close();
    assert_eq!(watch.next().await.err(), Some(Error::Closed));
    assert_eq!(
        contents(&store.open(spec("example.com/widgets"))),
        ["a/x=m", "a/y=n"]
    );
}
