//! Conversions that take a call to a webhook: made in batches, and kept for as long as their objects.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use pintle_registry::{Object, Table};
use pintle_request::BoxFuture;
use pintle_value::{Status, Str, Value, json};

/// One call carries at most this many stored bytes, or else one object.
const BATCH_BYTES: usize = 2 << 20;
const BATCHES_AT_ONCE: usize = 4;
/// What keeping a conversion costs beyond its text.
const ENTRY_BYTES: usize = 400;

/// Converts objects between versions where that takes I/O, in place of the row's own rule.
pub trait Converter: Send + Sync {
    /// Converts all the objects, keeping their order. Some may be in that version already.
    fn convert<'a>(
        &'a self,
        objects: Vec<Value>,
        api_version: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Value>, Status>>;

    /// Converts one object that is in another version, and neither defaults nor prunes it.
    fn convert_as_it_is<'a>(
        &'a self,
        object: Value,
        api_version: &'a str,
    ) -> BoxFuture<'a, Result<Value, Status>>;
}

/// Whether a read may be served from earlier conversions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    /// It may, as what kube-apiserver serves from its cache is.
    Kept,
    /// It asks the webhook.
    Never,
}

/// Locked by whoever is asking the webhook for it.
type Slot = Arc<tokio::sync::Mutex<Option<Bytes>>>;

/// A converter, and what it has made.
pub struct Conversions {
    pub(crate) converter: Box<dyn Converter>,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    /// By the object's address, which the weak reference keeps from being used again, and the version.
    slots: HashMap<(usize, Str), (Weak<Object>, Slot)>,
    /// How many more bytes may be added before the slots of objects that are gone are dropped.
    room: usize,
}

impl Kept {
    fn slot(&mut self, object: &Arc<Object>, api_version: &str) -> Slot {
        let key = (Arc::as_ptr(object).addr(), api_version.into());
        if let Some((_, slot)) = self.slots.get(&key) {
            return slot.clone();
        }
        let cost = |object: &Object| object.size() + ENTRY_BYTES;
        self.room = self.room.checked_sub(cost(object)).unwrap_or_else(|| {
            self.slots
                .retain(|_, (object, _)| object.strong_count() > 0);
            let live = self
                .slots
                .values()
                .filter_map(|(object, _)| object.upgrade());
            BATCH_BYTES + live.map(|object| cost(&object)).sum::<usize>() / 2
        });
        let entry = (Arc::downgrade(object), Slot::default());
        self.slots.entry(key).or_insert(entry).1.clone()
    }
}

impl Conversions {
    /// None is made yet.
    pub fn new(converter: impl Converter + 'static) -> Conversions {
        Conversions {
            converter: Box::new(converter),
            kept: Mutex::default(),
        }
    }

    pub(crate) async fn of_tree(&self, object: Value, api_version: &str) -> Result<Value, Status> {
        let mut converted = self.converter.convert(vec![object], api_version).await?;
        converted
            .pop()
            .ok_or_else(|| Status::internal("a conversion gave no object"))
    }

    /// The JSON of stored objects in a version, without their resourceVersions.
    pub(crate) async fn of_stored(
        &self,
        table: &Table,
        objects: &[Arc<Object>],
        api_version: &str,
        reuse: Reuse,
    ) -> Result<Vec<Bytes>, Status> {
        let mut batches = Vec::new();
        let mut rest = objects;
        while !rest.is_empty() {
            let mut bytes = 0;
            let fitting = rest.iter().take_while(|object| {
                bytes += object.size();
                bytes <= BATCH_BYTES
            });
            let batch;
            (batch, rest) = rest.split_at(fitting.count().max(1));
            batches.push(self.of_batch(table, batch, api_version, reuse));
        }
        futures_util::stream::iter(batches)
            .buffered(BATCHES_AT_ONCE)
            .try_concat()
            .await
    }

    /// Of all who want one object at once, one asks for it and the others wait.
    async fn of_batch(
        &self,
        table: &Table,
        objects: &[Arc<Object>],
        api_version: &str,
        reuse: Reuse,
    ) -> Result<Vec<Bytes>, Status> {
        let slot = |object| match reuse {
            Reuse::Kept => self.kept.lock().slot(object, api_version),
            Reuse::Never => Slot::default(),
        };
        let slots: Vec<Slot> = objects.iter().map(slot).collect();
        let mut texts = Vec::with_capacity(objects.len());
        // Another's call may fail, which leaves its slots for the next round.
        while texts.len() < objects.len() {
            let left = objects.iter().zip(&slots).skip(texts.len());
            let (mut claimed, mut trees) = (Vec::new(), Vec::new());
            for (object, slot) in left {
                if let Some(empty) = slot.try_lock().ok().filter(|text| text.is_none()) {
                    trees.push(table.decode(object)?);
                    claimed.push(empty);
                }
            }
            if !trees.is_empty() {
                let converted = self.converter.convert(trees, api_version).await?;
                for (slot, mut object) in claimed.iter_mut().zip(converted) {
                    object.metadata_mut().remove("resourceVersion");
                    **slot = Some(Bytes::copy_from_slice(&json::to_vec(&object)));
                }
            }
            drop(claimed);
            while let Some(slot) = slots.get(texts.len())
                && let Some(text) = slot.lock().await.clone()
            {
                texts.push(text);
            }
        }
        Ok(texts)
    }
}
