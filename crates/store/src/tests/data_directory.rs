//! What is refused at start, and what a directory keeps.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Place, contents, eventually, remove, set, spec};
use crate::transfer;
use crate::{OpenError, StorageOptions, Store};

fn file_in(directory: &Path) -> PathBuf {
    directory.join("pintle.db")
}

/// Whether any file of the directory has these bytes.
fn shows(directory: &Path, text: &str) -> bool {
    let files = fs::read_dir(directory)
        .unwrap()
        .map(|file| fs::read(file.unwrap().path()).unwrap_or_default());
    files
        .into_iter()
        .any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
}

async fn open(directory: &TempDir) -> Result<Store, OpenError> {
    Store::start(&StorageOptions {
        data_dir: Some(directory.path().into()),
        ..StorageOptions::default()
    })
    .await
}

async fn stocked() -> TempDir {
    let directory = TempDir::new().unwrap();
    let store = open(&directory).await.unwrap();
    set(&store.open(spec("things")), "a/x", "marker").await;
    store.close().await;
    directory
}

fn run_sql(directory: &Path, sql: &str) {
    rusqlite::Connection::open(file_in(directory))
        .unwrap()
        .execute_batch(sql)
        .unwrap();
}

#[tokio::test]
async fn a_directory_in_use_is_refused() {
    let directory = TempDir::new().unwrap();
    let _first = open(&directory).await.unwrap();
    let error = open(&directory).await.err().unwrap().to_string();
    assert!(
        error.contains("in use") && error.contains(directory.path().to_str().unwrap()),
        "{error}"
    );
}

#[tokio::test]
async fn a_damaged_or_newer_file_is_refused_and_left_alone() {
    type Harm = fn(&Path);
    let cases: [(Harm, &str); 5] = [
        (
            |directory| fs::write(file_in(directory), "").unwrap(),
            "is damaged",
        ),
        (
            |directory| fs::write(file_in(directory), [7; 9000]).unwrap(),
            "is damaged",
        ),
        (
            |directory| run_sql(directory, "DROP TABLE objects"),
            "is damaged",
        ),
        (
            |directory| run_sql(directory, "UPDATE objects SET data = x'00'"),
            "checksum of \"things/a/x\"",
        ),
        (
            |directory| run_sql(directory, "PRAGMA user_version = 2"),
            "newer pintle",
        ),
    ];
    for (harm, expected) in cases {
        let directory = stocked().await;
        harm(directory.path());
        let before = fs::read(file_in(directory.path())).unwrap();
        let error = open(&directory).await.err().unwrap().to_string();
        assert!(error.contains(expected) && !error.contains('\n'), "{error}");
        assert!(
            fs::read(file_in(directory.path())).unwrap() == before,
            "{expected}: the file changed"
        );
    }
}

#[tokio::test]
async fn the_first_format_is_still_read() {
    let directory = TempDir::new().unwrap();
    run_sql(directory.path(), include_str!("format-1.sql"));
    let things = open(&directory).await.unwrap().open(spec("things"));
    assert_eq!(
        (contents(&things), things.revision()),
        (vec!["a/x=marker".to_owned()], 9)
    );
}

#[tokio::test]
async fn the_file_shrinks_with_the_data() {
    let directory = TempDir::new().unwrap();
    let store = open(&directory).await.unwrap();
    let things = store.open(spec("things"));
    for n in 0..30 {
        set(&things, &format!("a/{n}"), &"m".repeat(1 << 20)).await;
    }
    for object in things.snapshot().iter() {
        things
            .commit(things.delete(object.key(), object.revision(), None))
            .await
            .unwrap();
    }
    let size = || fs::metadata(file_in(directory.path())).unwrap().len();
    eventually(async || size() < 10 << 20).await;
}

#[tokio::test]
async fn no_byte_of_a_replaced_or_deleted_secret_stays() {
    let (place, mut rng) = (Place::disk(), fastrand::Rng::with_seed(1));
    let store = place.open().await;
    let (secrets, others) = (store.open(spec("secrets")), store.open(spec("others")));
    // Rows of mixed sizes that come and go make SQLite move the rest about.
    for _ in 0..20 {
        let mut writes = Vec::new();
        for n in (0..100).filter(|_| rng.bool()).collect::<Vec<_>>() {
            let (collection, word) = if n % 2 == 0 {
                (&secrets, "hush")
            } else {
                (&others, "else")
            };
            let (key, size) = (format!("a/{n}"), 1 << rng.u8(..12));
            let expected = collection.get(&key).map(|object| object.revision());
            writes.push(collection.put(&key, expected, word.repeat(size).into(), None));
        }
        assert!(store.commit_all(writes).await.iter().all(Result::is_ok));
    }
    for secret in secrets.snapshot().iter() {
        remove(&secrets, secret.key()).await;
    }
    set(&secrets, "a/last", "whisper").await;
    // Reading the files drops SQLite's locks on them, which nobody contests here.
    eventually(async || {
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        !shows(place.directory.path(), "hush")
    })
    .await;
    assert!(shows(place.directory.path(), "whisper"));
    remove(&secrets, "a/last").await;
    store.close().await;
    assert!(!shows(place.directory.path(), "whisper"));
}

#[tokio::test]
async fn what_the_first_release_left_in_free_space_goes() {
    let directory = TempDir::new().unwrap();
    run_sql(directory.path(), include_str!("format-1.sql"));
    let leave = "PRAGMA secure_delete = OFF; INSERT INTO objects VALUES (5, 'secrets/a/x', 0, 0, 'hush'); DELETE FROM objects WHERE revision = 5";
    run_sql(directory.path(), leave);
    assert!(shows(directory.path(), "hush"));
    open(&directory).await.unwrap().close().await;
    assert!(!shows(directory.path(), "hush") && shows(directory.path(), "marker"));
}

#[tokio::test]
async fn a_damaged_log_is_refused_until_its_loss_is_accepted() {
    let (place, crashed) = (Place::disk(), TempDir::new().unwrap());
    let things = place.open().await.open(spec("things"));
    // A reader keeps the log from being folded in.
    let _reader = transfer::RecordSource::store(&place.options).await.unwrap();
    let mut last = 0;
    for n in 0..20 {
        last = set(&things, &format!("a/{n}"), "m").await;
    }
    for name in ["pintle.db", "pintle.db-wal", "pintle.db-acknowledged"] {
        fs::copy(place.directory.path().join(name), crashed.path().join(name)).unwrap();
    }
    let log = crashed.path().join("pintle.db-wal");
    let mut bytes = fs::read(&log).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&log, &bytes).unwrap();
    for _ in 0..2 {
        let error = open(&crashed).await.err().unwrap().to_string();
        assert!(
            error.contains("pintle recover") && !error.contains('\n'),
            "{error}"
        );
        assert!(fs::read(&log).unwrap() == bytes);
    }
    let lost = transfer::recover(crashed.path()).unwrap();
    let things = open(&crashed).await.unwrap().open(spec("things"));
    assert!(lost > 0 && contents(&things).len() as u64 == 20 - lost && things.revision() > last);
}

#[tokio::test]
async fn objects_can_be_removed_from_a_stopped_store() {
    let directory = stocked().await;
    assert_eq!(
        transfer::remove(directory.path(), |key| key == "things/a/y").unwrap(),
        [""; 0]
    );
    assert_eq!(
        transfer::remove(directory.path(), |key| key == "things/a/x").unwrap(),
        ["things/a/x"]
    );
    let things = open(&directory).await.unwrap().open(spec("things"));
    assert!(contents(&things).is_empty() && things.revision() == 3);
}

#[tokio::test]
async fn a_time_to_live_is_not_stretched_by_a_clock_that_was_ahead() {
    let directory = stocked().await;
    run_sql(
        directory.path(),
        "UPDATE objects SET expires = 9000000000000",
    );
    let store = open(&directory).await.unwrap();
    let ttl = Some(std::time::Duration::from_millis(1));
    let things = store.open(crate::CollectionSpec {
        ttl,
        ..spec("things")
    });
    eventually(async || contents(&things).is_empty()).await;
}
