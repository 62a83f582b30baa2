//! What only a shared backend has: other writers, and outages.

use std::time::Duration;

use super::{Place, contents, put, set, spec};
use crate::{Collection, Error, Selection, StorageOptions, Store};

/// Tries until etcd serves again.
async fn recover(things: &Collection) {
    while things.sync().await.is_err() {
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn two_servers_see_each_other() {
    let Some(place) = Place::etcd(1) else { return };
    let (first, second) = (place.open().await, place.open().await);
    let (one, other) = (first.open(spec("things")), second.open(spec("things")));
    let created = set(&one, "a/x", "m1").await;
    assert_eq!(
        put(&other, "a/x", None, "m2").await.err(),
        Some(Error::Exists)
    );
    assert_eq!(contents(&other), ["a/x=m1"]);
    put(&other, "a/x", Some(created), "m3").await.unwrap();
    set(&second.open(spec("example.com/widgets")), "w", "m4").await;
    one.sync().await.unwrap();
    assert_eq!(contents(&one), ["a/x=m3"]);
    assert_eq!(contents(&first.open(spec("example.com/widgets"))), ["w=m4"]);
    let large = put(&one, "a/y", None, &"m".repeat(1_600_000)).await;
    assert_eq!(
        large.err(),
        Some(Error::TooLarge("etcdserver: request is too large".into()))
    );
}

#[tokio::test]
async fn service_resumes_after_an_outage() {
    let Some(mut place) = Place::etcd(1) else {
        return;
    };
    let store = place.open().await;
    let things = store.open(spec("things"));
    let mut watch = things.watch(Selection::default(), set(&things, "a/x", "m1").await);
    place.members[0].kill();
    assert!(matches!(store.check().await, Err(Error::Unavailable(_))));
    assert!(matches!(
        put(&things, "a/y", None, "m2").await,
        Err(Error::Unavailable(_))
    ));
    place.members[0].restart();
    recover(&things).await;
    let written = set(&things, "a/y", "m3").await;
    assert_eq!(watch.next().await.unwrap()[0].revision(), written);
}

#[tokio::test]
async fn a_replaced_etcd_is_loaded_again() {
    let Some(mut place) = Place::etcd(1) else {
        return;
    };
    let things = place.open().await.open(spec("things"));
    let mut watch = things.watch(Selection::default(), set(&things, "a/x", "m1").await);
    place.members[0].kill();
    std::fs::remove_dir_all(place.directory.path().join("m0.etcd")).unwrap();
    place.members[0].restart();
    assert!(watch.next().await.is_err());
    assert!(contents(&things).is_empty());
}

#[tokio::test]
async fn overrides_and_prefixes_keep_data_apart() {
    let (Some(main), Some(aside)) = (Place::etcd(1), Place::etcd(1)) else {
        return;
    };
    let etcd_servers_overrides = vec![format!("/events#{}", aside.members[0].url)];
    let etcd_compaction_interval = Duration::from_millis(10);
    let options = StorageOptions {
        etcd_servers_overrides,
        etcd_compaction_interval,
        ..main.options.clone()
    };
    let store = Store::start(&options).await.unwrap();
    set(&store.open(spec("events")), "a/x", "m").await;
    store.close().await;
    assert_eq!(
        contents(&aside.open().await.open(spec("events"))),
        ["a/x=m"]
    );
    assert!(contents(&main.open().await.open(spec("events"))).is_empty());
    let elsewhere = StorageOptions {
        etcd_prefix: "/other".into(),
        ..aside.options.clone()
    };
    assert!(contents(&Store::start(&elsewhere).await.unwrap().open(spec("events"))).is_empty());
}

#[tokio::test]
async fn losing_a_member_and_a_server_loses_no_write() {
    let Some(mut place) = Place::etcd(3) else {
        return;
    };
    let stores = [place.open().await, place.open().await];
    let servers = stores.each_ref().map(|store| store.open(spec("things")));
    let mut acknowledged = Vec::new();
    for round in 0..40 {
        let live = &servers[..if round <= 20 { 2 } else { 1 }];
        let writes = (0..8).map(|n| async move {
            put(&live[n % live.len()], &format!("a/{round}-{n}"), None, "m").await
        });
        let fault = async {
            if round == 10 {
                place.members[0].kill();
            }
        };
        let (outcomes, ()) = tokio::join!(futures_util::future::join_all(writes), fault);
        acknowledged.extend(outcomes.into_iter().flatten());
        if round == 20 {
            stores[1].close().await;
        }
        recover(&servers[0]).await;
    }
    assert!(acknowledged.len() > 200, "{}", acknowledged.len());
    for things in [&servers[0], &place.open().await.open(spec("things"))] {
        for written in &acknowledged {
            assert_eq!(
                things.get(written.key()).map(|object| object.revision()),
                Some(written.revision())
            );
        }
    }
}

#[tokio::test]
async fn what_was_compacted_unseen_is_loaded_again() {
    let Some(mut place) = Place::etcd(3) else {
        return;
    };
    let through = |members: &[super::member::Member], milliseconds: u64| StorageOptions {
        etcd_servers: members.iter().map(|member| member.url.clone()).collect(),
        etcd_compaction_interval: Duration::from_millis(milliseconds),
        ..place.options.clone()
    };
    let (cut_off, compacting) = (
        through(&place.members[..1], 0),
        through(&place.members[1..], 20),
    );
    let stores = [
        Store::start(&cut_off).await.unwrap(),
        Store::start(&compacting).await.unwrap(),
    ];
    let [behind, ahead] = stores.each_ref().map(|store| store.open(spec("things")));
    set(&behind, "a/x", "m1").await;
    place.members[0].kill();
    // A write that meets the election fails, with or without effect, so each try has its own key.
    let mut tries = 0;
    let written = loop {
        recover(&ahead).await;
        tries += 1;
        if let Ok(written) = put(&ahead, &format!("a/y{tries}"), None, "m2").await {
            break written;
        }
    };
    // Each round of compaction writes its key, and compacts up to the round before.
    while ahead.reach(written.revision() + 4).await.is_err() {}
    let mut watch = behind.watch(Selection::default(), behind.revision());
    place.members[0].restart();
    while behind.sync().await.is_err() || behind.get(written.key()).is_none() {
        tokio::task::yield_now().await;
    }
    assert_eq!(contents(&behind), contents(&ahead));
    // The member may serve the missed changes before it has applied the compaction. They are never skipped in silence.
    match watch.next().await {
        Ok(events) => assert!(events[0].revision() <= written.revision()),
        Err(error) => assert!(matches!(error, Error::Expired { .. }), "{error}"),
    }
}
