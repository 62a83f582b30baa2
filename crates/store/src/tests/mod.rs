//! One suite for every backend.

mod behaviour;
mod data_directory;
mod model;

use std::sync::Arc;

use bytes::Bytes;
use tempfile::TempDir;

use crate::index::HISTORY_BYTES;
use crate::{Attributes, Collection, CollectionSpec, Layout, Object, Outcome, Revision, Store};

/// Where a test keeps its data.
enum Place {
    Memory,
    Disk(TempDir),
}

impl Place {
    fn disk() -> Place {
        Place::Disk(TempDir::new().unwrap())
    }

    fn all() -> Vec<Place> {
        vec![Place::Memory, Place::disk()]
    }

    fn survives_restart(&self) -> bool {
        !matches!(self, Place::Memory)
    }

    async fn open(&self) -> Store {
        self.open_with(HISTORY_BYTES).await
    }

    async fn open_with(&self, history_bytes: usize) -> Store {
        match self {
            Place::Memory => Store::in_memory_with(history_bytes),
            Place::Disk(directory) => Store::on_disk_with(directory.path(), history_bytes).unwrap(),
        }
    }
}

/// A collection whose objects are text, with the first character as their indexed field.
fn spec(prefix: &str) -> CollectionSpec {
    let indexer = |object: &Object| Attributes::new([], [&text(object)[..1]]);
    let layout = Layout {
        fields: vec!["first".into()],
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
