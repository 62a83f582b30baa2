//! One suite for every backend. The tests on etcd are ignored unless asked for: they need `etcd` on
//! the `PATH`, or named by `PINTLE_TEST_ETCD`.

/// Declares the tests that run `async fn $name(new: fn() -> Place)` on each backend.
macro_rules! on_every_backend {
    ($($name:ident),*) => {$(
        mod $name {
            use crate::tests::Place;

            #[tokio::test]
            async fn embedded() {
                super::$name(Place::memory).await;
                super::$name(Place::disk).await;
            }

            #[tokio::test]
            #[ignore = "needs etcd"]
            async fn etcd() {
                super::$name(|| Place::etcd(1)).await;
            }
        }
    )*};
}

mod behaviour;
mod clients;
mod cluster_faults;
mod data_directory;
mod encrypted;
mod etcd;
mod history;
mod history_check;
mod kine;
mod limits;
mod linearizability;
mod lookups;
mod member;
mod model;
mod sharing;
mod stand_in;
mod transfer;

use std::sync::Arc;

use bytes::Bytes;
use tempfile::TempDir;

use crate::index::Room;
use crate::{
    Collection, CollectionSpec, Layout, Object, Revision, Selectable, StorageOptions, Store,
    WriteResult,
};
use member::Member;

/// Where a test keeps its data.
struct Place {
    options: StorageOptions,
    directory: TempDir,
    members: Vec<Member>,
}

impl Place {
    fn new(options: StorageOptions) -> Place {
        Place {
            options,
            directory: TempDir::new().unwrap(),
            members: Vec::new(),
        }
    }

    fn memory() -> Place {
        Place::new(StorageOptions {
            in_memory: true,
            ..StorageOptions::default()
        })
    }

    fn disk() -> Place {
        let mut place = Place::new(StorageOptions::default());
        place.options.data_dir = Some(place.directory.path().into());
        place
    }

    fn etcd(members: usize) -> Place {
        Place::etcd_with(members, &[])
    }

    fn etcd_with(members: usize, flags: &[&str]) -> Place {
        let mut place = Place::new(StorageOptions::default());
        place.members = Member::start_cluster(place.directory.path(), members, flags);
        place.options.etcd_servers = place
            .members
            .iter()
            .map(|member| member.url.clone())
            .collect();
        place
    }

    /// Stops etcd, and copies its members' data from one set of folders to another.
    fn copy_members(&mut self, from: &str, to: &str) {
        self.members.iter_mut().for_each(Member::kill);
        for n in 0..self.members.len() {
            let script = format!("rm -rf m{n}.{to} && cp -a m{n}.{from} m{n}.{to}");
            let mut copy = std::process::Command::new("sh");
            assert!(
                copy.args(["-c", &script])
                    .current_dir(&self.directory)
                    .status()
                    .unwrap()
                    .success()
            );
        }
        self.members.iter_mut().for_each(Member::restart);
    }

    fn survives_restart(&self) -> bool {
        !self.options.in_memory
    }

    async fn open(&self) -> Store {
        Store::start(&self.options).await.unwrap()
    }

    async fn open_with(&self, memory: usize, disk: u64) -> Store {
        Store::start_with(&self.options, None, Room { memory, disk })
            .await
            .unwrap()
    }
}

/// A collection whose objects are text, with the first character as their indexed field and as the label `initial`.
fn spec(prefix: &str) -> CollectionSpec {
    let indexer = |object: &Object| {
        let initial = &text(object)[..1];
        Selectable::new([("initial", initial)], [initial])
    };
    let layout = Layout {
        indexed_field: Some(0),
        indexer: Some(Arc::new(indexer)),
    };
    CollectionSpec {
        prefix: prefix.into(),
        resource: prefix.into(),
        layout,
        ..CollectionSpec::default()
    }
}

fn text(object: &Object) -> String {
    String::from_utf8_lossy(&object.data()).into_owned()
}

async fn put(
    collection: &Collection,
    key: &str,
    expected: Option<Revision>,
    data: &str,
) -> WriteResult {
    collection
        .commit(collection.put(key, expected, Bytes::copy_from_slice(data.as_bytes()), None))
        .await
}

/// Creates or replaces, and returns the revision.
async fn set(collection: &Collection, key: &str, data: &str) -> Revision {
    let expected = collection.get(key).map(|object| object.revision());
    put(collection, key, expected, data)
        .await
        .unwrap()
        .revision()
}

fn contents(collection: &Collection) -> Vec<String> {
    collection
        .snapshot()
        .iter()
        .map(|object| format!("{}={}", object.key(), text(object)))
        .collect()
}

async fn remove(collection: &Collection, key: &str) -> Revision {
    let delete = collection.delete(key, collection.get(key).unwrap().revision(), None);
    collection.commit(delete).await.unwrap().revision()
}

/// Only a hang makes it fail.
async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(120), poll)
        .await
        .unwrap();
}
