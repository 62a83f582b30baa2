//! What only a shared backend has: other writers, and outages.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use prost::Message;

use super::stand_in::{self, StandIn};
use super::{Place, contents, put, remove, set, spec};
use crate::etcd::messages::{Compact, Range};
use crate::{Collection, Error, Selection, StorageOptions, Store};

/// Tries until etcd serves again.
async fn recover(things: &Collection) {
    while things.sync().await.is_err() {
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn two_servers_see_each_other() {
    let place = Place::etcd(1);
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
#[ignore = "needs etcd"]
async fn service_resumes_after_an_outage() {
    let mut place = Place::etcd(1);
    let store = place.open().await;
    let things = store.open(spec("things"));
    let mut watch = things.watch(Selection::default(), set(&things, "a/x", "m1").await);
    place.members[0].kill();
    assert!(matches!(store.check().await, Err(Error::Unavailable(_))));
    // Calls wait for the member.
    let restart = async { place.members[0].restart() };
    let (written, read, ()) = tokio::join!(set(&things, "a/y", "m3"), things.sync(), restart);
    assert_eq!(read, Ok(()));
    assert_eq!(watch.next().await.unwrap()[0].revision(), written);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_replaced_etcd_is_loaded_again() {
    let mut place = Place::etcd(1);
    let things = place.open().await.open(spec("things"));
    let mut watch = things.watch(Selection::default(), set(&things, "a/x", "m1").await);
    place.members[0].kill();
    std::fs::remove_dir_all(place.directory.path().join("m0.etcd")).unwrap();
    place.members[0].restart();
    assert!(watch.next().await.is_err());
    assert!(contents(&things).is_empty());
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn overrides_and_prefixes_keep_data_apart() {
    let (main, aside) = (Place::etcd(1), Place::etcd(1));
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
#[ignore = "needs etcd"]
async fn losing_a_member_and_a_server_loses_no_write() {
    let mut place = Place::etcd(3);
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
#[ignore = "needs etcd"]
async fn what_was_compacted_unseen_is_loaded_again() {
    let mut place = Place::etcd(3);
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

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_restore_is_noticed_after_etcd_has_passed_its_old_revision() {
    let mut place = Place::etcd(3);
    let (gate, relay) = StandIn::gate(&place.members[0].url).await;
    let things = Store::start(&relay.options())
        .await
        .unwrap()
        .open(spec("things"));
    set(&things, "a/x", "m1").await;
    place.copy_members("etcd", "saved");
    set(&things, "a/gone", "m2").await;
    gate.store(false, Ordering::SeqCst);
    place.copy_members("saved", "etcd");
    let others = place.open().await.open(spec("things"));
    for _ in 0..20 {
        set(&others, "a/x", "m3").await;
    }
    gate.store(true, Ordering::SeqCst);
    things.sync().await.unwrap();
    assert_eq!(contents(&things), ["a/x=m3"]);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn calls_and_the_watch_leave_a_silent_member() {
    let place = Place::etcd(3);
    let things = place.open().await.open(spec("things"));
    let mut watch = things.watch(Selection::default(), set(&things, "a/x", "m1").await);
    place.members[0].signal("STOP");
    things.sync().await.unwrap();
    let written = set(&things, "a/y", "m2").await;
    assert_eq!(watch.next().await.unwrap()[0].revision(), written);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_learner_is_passed_over() {
    let place = Place::etcd(3);
    let learner = StandIn::start(
        |_, _| async { Err((9, "etcdserver: rpc not supported for learner".into())) },
        None,
    )
    .await;
    let mut options = learner.options();
    options
        .etcd_servers
        .extend(place.options.etcd_servers.clone());
    let things = Store::start(&options).await.unwrap().open(spec("things"));
    set(&things, "a/x", "m").await;
    assert_eq!(contents(&things), ["a/x=m"]);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_write_whose_reply_is_lost_takes_effect_once() {
    let place = Place::etcd(1);
    let (url, writes) = (place.members[0].url.clone(), Arc::new(AtomicUsize::new(0)));
    let losses = writes.clone();
    // 1 loses the next write on its way there, and 2 its reply.
    let lose = move |path: String, request| {
        let (url, loss) = (
            url.clone(),
            if path.ends_with("Txn") {
                losses.swap(0, Ordering::SeqCst)
            } else {
                0
            },
        );
        async move {
            let reply = if loss == 1 {
                None
            } else {
                Some(stand_in::forward(&url, &path, request).await)
            };
            reply
                .filter(|_| loss == 0)
                .unwrap_or(Err((14, "etcdserver: leader changed".into())))
        }
    };
    let relay = StandIn::start(lose, Some(&place.members[0].url)).await;
    let things = Store::start(&relay.options())
        .await
        .unwrap()
        .open(spec("things"));
    for loss in [1, 2] {
        writes.store(loss, Ordering::SeqCst);
        let created = set(&things, "a/x", "m1").await;
        writes.store(loss, Ordering::SeqCst);
        // Another client may have made that very update, so its success cannot be claimed.
        assert_eq!(
            put(&things, "a/x", Some(created), "m2").await.is_ok(),
            loss == 1
        );
        assert_eq!(contents(&things), ["a/x=m2"]);
        writes.store(loss, Ordering::SeqCst);
        remove(&things, "a/x").await;
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_full_etcd_is_read_and_deleted_from() {
    let place = Place::etcd_with(3, &["--quota-backend-bytes=3000000"]);
    let (things, mut count) = (place.open().await.open(spec("things")), 0);
    let refusal = loop {
        match put(&things, &format!("a/{count}"), None, &"m".repeat(900_000)).await {
            Ok(_) => count += 1,
            Err(error) => break error,
        }
    };
    assert!(matches!(refusal, Error::Full(_)), "{refusal}");
    let things = place.open().await.open(spec("things"));
    remove(&things, "a/0").await;
    assert_eq!(things.sync().await, Ok(()));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_load_survives_compactions_and_heavy_pages() {
    let place = Place::etcd(3);
    let store = place.open().await;
    let things = store.open(spec("things"));
    let size = |n: usize| if n < 100 { 1 } else { 900_000 };
    let writes =
        (0..125).map(|n| things.put(&format!("a/{n:03}"), None, "m".repeat(size(n)).into(), None));
    assert!(
        store
            .commit_all(writes.collect())
            .await
            .iter()
            .all(Result::is_ok)
    );
    let (url, writer, pages) = (
        place.members[0].url.clone(),
        things.clone(),
        Arc::new(AtomicUsize::new(0)),
    );
    let compact_between_pages = move |path: String, request: bytes::Bytes| {
        let (url, writer, pages) = (url.clone(), writer.clone(), pages.clone());
        async move {
            let is_later_page = Range::decode(&request[..])
                .is_ok_and(|range| range.limit > 0 && range.revision > 0);
            if is_later_page && let page @ ..3 = pages.fetch_add(1, Ordering::SeqCst) {
                remove(&writer, &format!("a/00{page}")).await;
                let compact = Compact {
                    revision: set(&writer, "a/009", &format!("n{page}")).await,
                };
                stand_in::forward(
                    &url,
                    "/etcdserverpb.KV/Compact",
                    compact.encode_to_vec().into(),
                )
                .await?;
            }
            stand_in::forward(&url, &path, request).await
        }
    };
    let relay = StandIn::start(compact_between_pages, Some(&place.members[0].url)).await;
    let loaded = Store::start(&relay.options())
        .await
        .unwrap()
        .open(spec("things"));
    assert!(contents(&loaded) == contents(&things) && loaded.snapshot().len() < 125);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_page_from_before_the_start_is_read_from_etcd() {
    let place = Place::etcd(1);
    let things = place.open().await.open(spec("things"));
    let first = set(&things, "a/x", "m1").await;
    let second = set(&things, "a/x", "m2").await;
    let things = place.open().await.open(spec("things"));
    assert_eq!(
        super::text(
            things
                .snapshot_at(first, "a")
                .await
                .unwrap()
                .get("a/x")
                .unwrap()
        ),
        "m1"
    );
    let compact = Compact { revision: second }.encode_to_vec();
    stand_in::forward(
        &place.members[0].url,
        "/etcdserverpb.KV/Compact",
        compact.into(),
    )
    .await
    .unwrap();
    assert!(matches!(
        things.snapshot_at(first, "").await,
        Err(Error::Expired { .. })
    ));
}
