//! Backups, restores and migrations.

use super::{Place, contents, set, spec};
use crate::transfer::{Progress, backup, migrate, restore};
use crate::{Error, Revision, Selection};

const QUIET: Progress<'static> = &|_, _, _| {};

async fn assert_copied(place: &Place, old: Revision) {
    let store = place.open().await;
    let things = store.open(spec("things"));
    assert_eq!(contents(&things), ["a/x=m1", "a/y=m2"]);
    assert!(matches!(
        things.watch(Selection::default(), old).next().await,
        Err(Error::Expired { .. })
    ));
    store.close().await;
}

#[tokio::test]
async fn a_backup_of_a_serving_store_is_restored_once() {
    for source in Place::all().into_iter().filter(Place::survives_restart) {
        let things = source.open().await.open(spec("things"));
        set(&things, "a/x", "m1").await;
        set(&things, "a/y", "m2").await;
        let file = source.directory.path().join("backup");
        assert_eq!(backup(&source.options, &file, QUIET).await.unwrap(), 2);
        assert!(backup(&source.options, &file, QUIET).await.is_err());
        let later = set(&things, "a/z", "m3").await;

        let destination = Place::disk();
        restore(&file, &destination.options, QUIET).await.unwrap();
        assert_copied(&destination, later).await;
        assert!(
            restore(&file, &destination.options, QUIET)
                .await
                .unwrap_err()
                .to_string()
                .contains("already has data")
        );
    }
}

#[tokio::test]
async fn a_store_moves_to_etcd_and_back() {
    let Some(etcd) = Place::etcd(1) else { return };
    let (first, last) = (Place::disk(), Place::disk());
    let store = first.open().await;
    set(&store.open(spec("things")), "a/x", "m1").await;
    let old = set(&store.open(spec("things")), "a/y", "m2").await;
    assert!(
        migrate(&first.options, &etcd.options, QUIET)
            .await
            .unwrap_err()
            .to_string()
            .contains("in use")
    );
    store.close().await;

    etcd.open().await.close().await;
    migrate(&first.options, &etcd.options, QUIET).await.unwrap();
    assert_copied(&etcd, old).await;
    assert!(
        migrate(&first.options, &etcd.options, QUIET)
            .await
            .unwrap_err()
            .to_string()
            .contains("already has data")
    );
    migrate(&etcd.options, &last.options, QUIET).await.unwrap();
    assert_copied(&last, etcd.open().await.open(spec("things")).revision()).await;
}
