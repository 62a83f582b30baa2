//! What a store has no room for.

use super::{Place, put, remove, set, spec};
use crate::{Collection, Error, WriteResult};

async fn grow(things: &Collection, key: &str, by: usize, is_essential: bool) -> WriteResult {
    let old = things.get(key).unwrap();
    let data = "m".repeat(old.size() + by);
    things
        .commit(
            things
                .put(key, Some(old.revision()), data.into(), None)
                .essential(is_essential),
        )
        .await
}

/// The size of the largest object that an embedded store takes, even on its way to deletion.
async fn largest(key: &str) -> usize {
    let things = Place::memory().open().await.open(spec("things"));
    set(&things, key, &"m".repeat(1_570_000)).await;
    for is_essential in [false, true] {
        let before = things.get(key).unwrap().size();
        for step in [512, 64, 8, 1] {
            while grow(&things, key, step, is_essential).await.is_ok() {}
        }
        assert!(things.get(key).unwrap().size() > before + 100);
    }
    assert!(matches!(
        grow(&things, key, 1, true).await,
        Err(Error::TooLarge(_))
    ));
    assert!(grow(&things, key, 0, false).await.is_ok());
    things.get(key).unwrap().size()
}

#[tokio::test]
async fn the_largest_object_can_still_be_marked_for_deletion() {
    assert!(largest("a/x").await < 3 << 19);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn etcd_takes_the_largest_object() {
    let place = Place::etcd(1);
    let things = place.open().await.open(spec("things"));
    for key in ["x", &"long".repeat(80)] {
        set(&things, key, "m").await;
        set(&things, key, &"m".repeat(largest(key).await)).await;
    }
}

#[tokio::test]
async fn past_the_quota_only_growth_is_refused() {
    let mut place = Place::disk();
    place.options.quota_backend_bytes = 100_000;
    let store = place.open().await;
    let things = store.open(spec("things"));
    set(&things, "lease", "m").await;
    set(&things, "large", &"m".repeat(98_000)).await;
    let refusal = put(&things, "more", None, &"m".repeat(1000))
        .await
        .unwrap_err();
    assert!(
        matches!(&refusal, Error::Full(why) if why.contains("--quota-backend-bytes")),
        "{refusal}"
    );
    store.close().await;

    place.options.quota_backend_bytes = 1000;
    let things = place.open().await.open(spec("things"));
    assert!(grow(&things, "large", 1, false).await.is_err());
    assert!(grow(&things, "large", 5000, true).await.is_err());
    for (key, by, is_essential) in [
        ("large", 0, false),
        ("large", 100, true),
        ("lease", 10, true),
    ] {
        grow(&things, key, by, is_essential).await.unwrap();
    }
    remove(&things, "large").await;
    grow(&things, "lease", 10, false).await.unwrap();
}
