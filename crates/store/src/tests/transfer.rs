//! Backups, restores and migrations.

use std::fs;
use std::path::Path;
use std::process::Command;

use futures_util::FutureExt;

use super::{Place, contents, remove, set, spec};
use crate::embedded::file::NewFile;
use crate::transfer::{self, Attachment, Phase, Progress, RecordSource, migrate};
use crate::{Error, OpenError, Record, Revision, Selection, StorageOptions, Store};

const QUIET: Progress<'static> = &|_, _| {};

async fn backup(place: &Place, file: &Path) -> Result<u64, OpenError> {
    transfer::backup(RecordSource::store(&place.options).await?, file, QUIET).await
}

async fn restore(file: &Path, to: &Place) -> Result<u64, OpenError> {
    let source = RecordSource::file(file, &to.options)?;
    transfer::restore(source, &to.options, Some(to.directory.path()), QUIET).await
}

/// Returns the last revision. The order of the writes is not that of the keys.
async fn stock(place: &Place) -> Revision {
    let store = place.open().await;
    let things = store.open(spec("things"));
    for (key, data) in [("a/x", "m0"), ("a/y", "m2"), ("a/x", "m1"), ("a/z", "m3")] {
        set(&things, key, data).await;
    }
    let last = remove(&things, "a/z").await;
    store.close().await;
    last
}

/// Returns whether the objects' revisions are in the order of their writes.
async fn assert_copied(place: &Place, old: Revision) -> bool {
    let store = place.open().await;
    let things = store.open(spec("things"));
    assert_eq!(contents(&things), ["a/x=m1", "a/y=m2"]);
    let [x, y] = ["a/x", "a/y"].map(|key| things.get(key).unwrap().revision());
    assert!(y > old && x > old);
    assert!(matches!(
        things.watch(Selection::default(), old).next().await,
        Err(Error::Expired { .. })
    ));
    store.close().await;
    x > y
}

fn assert_says<T>(result: Result<T, OpenError>, words: &str) {
    let error = result.err().unwrap().to_string();
    assert!(error.contains(words), "{error}");
}

on_every_backend!(a_backup_of_a_serving_store_is_restored_once);

async fn a_backup_of_a_serving_store_is_restored_once(new: fn() -> Place) {
    let (source, destination) = (new(), Place::disk());
    let file = source.directory.path().join("pintle.bak");
    if !source.survives_restart() {
        return assert_says(backup(&source, &file).await, "nothing to copy");
    }
    stock(&source).await;
    let things = source.open().await.open(spec("things"));
    assert_eq!(backup(&source, &file).await.unwrap(), 2);
    assert_says(backup(&source, &file).await, "already has data");
    let later = set(&things, "a/z", "m3").await;
    restore(&file, &destination).await.unwrap();
    assert!(assert_copied(&destination, later).await);
    assert_says(restore(&file, &destination).await, "already has data");
}

#[tokio::test]
async fn no_cut_or_flipped_backup_restores_wrongly() {
    let source = Place::disk();
    let (last, file) = (stock(&source).await, source.directory.path().join("backup"));
    backup(&source, &file).await.unwrap();
    let (whole, destination) = (fs::read(&file).unwrap(), Place::disk());
    // The first ten bytes are gzip's header, most of which means nothing.
    for position in 10..whole.len() {
        fs::write(&file, &whole[..position]).unwrap();
        assert!(
            restore(&file, &destination).await.is_err(),
            "cut at {position}"
        );
        let mut flipped = whole.clone();
        flipped[position] ^= 1;
        fs::write(&file, flipped).unwrap();
        let other = Place::disk();
        if restore(&file, &other).await.is_ok() {
            assert_copied(&other, last).await;
        }
    }
    assert_eq!(
        fs::read_dir(&destination.directory).unwrap().count(),
        1,
        "only the lock is left"
    );
}

#[tokio::test]
async fn each_format_of_backup_restores() {
    let folder = Place::disk();
    let first = folder.directory.path().join("first?.backup");
    let script = format!(
        "{} PRAGMA journal_mode = WAL;",
        include_str!("format-1.sql")
    );
    rusqlite::Connection::open(&first)
        .unwrap()
        .execute_batch(&script)
        .unwrap();
    let second = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tests/backup-2.gz");
    for file in [first, second] {
        let destination = Place::disk();
        let source = RecordSource::file(&file, &destination.options).unwrap();
        assert_eq!(
            fs::read_dir(&folder.directory).unwrap().count(),
            1,
            "reading writes nothing beside it"
        );
        transfer::restore(source, &destination.options, None, QUIET)
            .await
            .unwrap();
        assert_eq!(
            contents(&destination.open().await.open(spec("things"))),
            ["a/x=marker"]
        );
    }
}

#[tokio::test]
async fn files_go_with_a_backup_and_replace_no_others() {
    let (place, destination) = (Place::disk(), Place::disk());
    stock(&place).await;
    let with_file = async |name: &str| {
        let (mut source, mut bytes) = (
            RecordSource::store(&place.options).await.unwrap(),
            Vec::new(),
        );
        source.origin.attachments.push(Attachment {
            name: name.into(),
            data: "key".into(),
        });
        transfer::backup_to_stream(source, &mut bytes, QUIET)
            .await
            .unwrap();
        let source = RecordSource::stream(Box::new(std::io::Cursor::new(bytes)), Path::new("-"))?;
        transfer::restore(
            source,
            &destination.options,
            Some(destination.directory.path()),
            QUIET,
        )
        .await
    };
    assert_says(with_file("../key").await, "not a path");
    fs::write(destination.directory.path().join("taken"), "other").unwrap();
    assert_says(with_file("taken").await, "differs");
    with_file("pki/ca.key").await.unwrap();
    assert_eq!(
        fs::read(destination.directory.path().join("pki/ca.key")).unwrap(),
        b"key"
    );
}

on_every_backend!(an_interrupted_restore_is_not_served_and_can_be_run_again);

async fn an_interrupted_restore_is_not_served_and_can_be_run_again(new: fn() -> Place) {
    let (source, destination) = (Place::disk(), new());
    let (last, file) = (stock(&source).await, source.directory.path().join("backup"));
    backup(&source, &file).await.unwrap();
    if !destination.survives_restart() {
        return assert_says(restore(&file, &destination).await, "cannot be filled");
    }
    let die = |phase, _| {
        if phase == Phase::Copying {
            std::panic::resume_unwind(Box::new(()))
        }
    };
    let copy = transfer::restore(
        RecordSource::file(&file, &source.options).unwrap(),
        &destination.options,
        None,
        &die,
    );
    assert!(
        std::panic::AssertUnwindSafe(copy)
            .catch_unwind()
            .await
            .is_err()
    );
    assert_says(
        Store::start(&destination.options).await,
        "run that command again",
    );
    restore(&file, &destination).await.unwrap();
    assert_copied(&destination, last).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_store_moves_to_etcd_and_back() {
    let (first, etcd, last) = (Place::disk(), Place::etcd(1), Place::disk());
    let (old, store) = (stock(&first).await, first.open().await);
    assert_says(
        migrate(&first.options, &etcd.options, QUIET).await,
        "in use",
    );
    store.close().await;
    migrate(&first.options, &etcd.options, QUIET).await.unwrap();
    assert_copied(&etcd, old).await;
    assert_says(
        migrate(&first.options, &etcd.options, QUIET).await,
        "already has data",
    );
    migrate(&etcd.options, &last.options, QUIET).await.unwrap();
    assert_copied(&last, etcd.open().await.revision()).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn an_object_that_etcd_refuses_is_named_and_nothing_stays() {
    let (old, etcd) = (Place::disk(), Place::etcd(1));
    let file = NewFile::begin(old.directory.path().join("pintle.db")).unwrap();
    for (revision, key, size) in [(2, "things/small", 1), (3, "things/huge", 2 << 20)] {
        let (key, data) = (key.into(), "m".repeat(size).into());
        file.add(&Record {
            key,
            revision,
            expires: 0,
            data,
        })
        .unwrap();
    }
    file.seal(3).unwrap();
    assert_says(
        migrate(&old.options, &etcd.options, QUIET).await,
        "things/huge",
    );
    assert!(etcd.open().await.was_empty());
    set(
        &old.open().await.open(spec("things")),
        "huge",
        &"n".repeat(2 << 20),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs etcd and etcdctl"]
async fn a_snapshot_of_etcd_restores() {
    let (etcd, destination) = (Place::etcd(1), Place::disk());
    // Enough for the tree to have branches.
    let store = etcd.open().await;
    let others = store.open(spec("others"));
    store
        .commit_all(
            (0..300)
                .map(|n| others.put(&n.to_string(), None, "m".repeat(n * 30 + 1).into(), None))
                .collect(),
        )
        .await;
    let (last, file) = (stock(&etcd).await, etcd.directory.path().join("snapshot"));
    let mut save = Command::new("etcdctl");
    save.args(["--endpoints", &etcd.members[0].url, "snapshot", "save"])
        .arg(&file);
    assert!(
        save.output()
            .expect("etcdctl is installed")
            .status
            .success()
    );
    assert_eq!(restore(&file, &destination).await.unwrap(), 302);
    assert_copied(&destination, last).await;
    assert!(contents(&destination.open().await.open(spec("others"))) == contents(&others));

    let etcd_prefix = "/other".into();
    assert_says(
        RecordSource::file(
            &file,
            &StorageOptions {
                etcd_prefix,
                ..StorageOptions::default()
            },
        ),
        "--etcd-prefix",
    );
    let mut bytes = fs::read(&file).unwrap();
    bytes[10_000] ^= 1;
    fs::write(&file, bytes).unwrap();
    assert_says(restore(&file, &Place::disk()).await, "checksum");
}
