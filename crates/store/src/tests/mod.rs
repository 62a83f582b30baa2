//! One suite for every backend. It covers etcd if `etcd` is on the `PATH`, or `PINTLE_TEST_ETCD` names it.

mod behaviour;
mod data_directory;
mod etcd;
mod history_check;
mod linearizability;
mod member;
mod model;
mod transfer;

use std::sync::Arc;

use bytes::Bytes;
use tempfile::TempDir;

use crate::{
    Attributes, Collection, CollectionSpec, Layout, Object, Outcome, Revision, StorageOptions,
    Store,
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

    /// `None` if etcd is not installed.
    fn etcd(members: usize) -> Option<Place> {
        let mut place = Place::new(StorageOptions::default());
        place.members = Member::start_cluster(place.directory.path(), members)?;
        place.options.etcd_servers = place
            .members
            .iter()
            .map(|member| member.url.clone())
            .collect();
        Some(place)
    }

    fn all() -> Vec<Place> {
        [Place::memory(), Place::disk()]
            .into_iter()
            .chain(Place::etcd(1))
            .collect()
    }

    fn survives_restart(&self) -> bool {
        !self.options.in_memory
    }

    async fn open(&self) -> Store {
        Store::start(&self.options).await.unwrap()
    }

    async fn open_with(&self, history_bytes: usize) -> Store {
        Store::start_with(&self.options, history_bytes)
            .await
            .unwrap()
    }
}

/// A collection whose objects are text, with the first character as their indexed field and as the label `initial`.
fn spec(prefix: &str) -> CollectionSpec {
    let indexer = |object: &Object| {
        let initial = &text(object)[..1];
        Attributes::new([("initial", initial)], [initial])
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
    String::from_utf8_lossy(object.data()).into_owned()
}

async fn put(
    collection: &Collection,
    key: &str,
    expected: Option<Revision>,
    data: &str,
) -> Outcome {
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
