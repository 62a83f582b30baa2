//! What is refused at start, and what a directory keeps.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::{contents, set, spec};
use crate::embedded::sqlite::file_in;
use crate::{OpenError, StorageOptions, Store};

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
    store.close().await;
    assert!(fs::metadata(file_in(directory.path())).unwrap().len() < 10 << 20);
}
