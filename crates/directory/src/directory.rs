//! The current listing, and its changes.

use std::sync::{Arc, OnceLock, Weak};

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use pintle_registry::Table;
use pintle_request::BoxFuture;
use pintle_resource::Resource;
use pintle_value::{Status, Value};
use tokio::sync::Notify;

use crate::hook::WriteHook;
use crate::listing::Listing;
use crate::served::Served;

/// What keeps the directory up to the stored CRDs.
pub trait CatchUp: Send + Sync {
    /// Takes in the CRDs that have changed, at next to no cost if none has.
    fn catch_up(&self);
}

/// What is served.
#[derive(Default)]
pub struct Directory {
    current: ArcSwap<Listing>,
    /// Whether it is closed. Changes take turns by this lock.
    is_closed: Mutex<bool>,
    has_changed: Notify,
    definitions: OnceLock<Weak<dyn CatchUp>>,
}

impl Directory {
    /// For a quick look; to keep it, clone the `Arc`.
    pub fn listing(&self) -> Guard<Arc<Listing>> {
        self.current.load()
    }

    /// One resource that this server serves itself.
    pub fn find(&self, group: &str, version: &str, plural: &str) -> Option<Arc<Served>> {
        let listing = self.listing();
        listing
            .group_version(group, version)?
            .resources
            .get(plural)
            .cloned()
    }

    /// The row that a table was opened with, whether its version is served or not.
    pub fn serving(&self, table: &Table) -> Arc<Served> {
        let row = table.resource();
        self.find(&row.group, &row.version, &row.plural)
            .unwrap_or_else(|| {
                Arc::new(Served::new(
                    row.clone(),
                    Some(table.clone()),
                    Arc::new([row.clone()]),
                ))
            })
    }

    /// Changes what is served.
    pub fn change(&self, edit: impl FnOnce(&mut Listing)) {
        let is_closed = self.is_closed.lock();
        if *is_closed {
            return;
        }
        let mut listing = Listing::clone(&self.current.load());
        edit(&mut listing);
        listing.prune();
        listing.generation += 1;
        self.current.store(Arc::new(listing));
        self.has_changed.notify_waiters();
    }

    /// Adds a hook to the writes of a built-in resource, in all its versions.
    pub fn hook(&self, group: &str, plural: &str, hook: Arc<dyn WriteHook>) {
        self.change(|listing| {
            let versions = Vec::from_iter(listing.versions(group).map(|it| it.version.clone()));
            for version in versions {
                if let Some(served) = listing.entry(group, &version).resources.get_mut(plural) {
                    Arc::make_mut(served).hooks.push(hook.clone());
                }
            }
        });
    }

    /// Waits until the listing's generation differs from `seen`, and returns it.
    pub async fn changed(&self, seen: u64) -> u64 {
        loop {
            let change = self.has_changed.notified();
            let generation = self.listing().generation;
            if generation != seen {
                return generation;
            }
            change.await;
        }
    }

    /// Names what [`Directory::catch_up`] consults.
    pub fn follow(&self, definitions: Weak<dyn CatchUp>) {
        self.definitions.get_or_init(|| definitions);
    }

    /// Brings the listing and the tables up to the stored CRDs. A client can see that a CRD is
    /// established before the controller that follows them does.
    pub fn catch_up(&self) {
        if let Some(definitions) = self.definitions.get().and_then(Weak::upgrade) {
            definitions.catch_up();
        }
    }

    /// Empties it for good. Hooks and remotes hold the pipeline, which holds the directory, so a
    /// server's memory is freed only after this.
    pub fn close(&self) {
        *self.is_closed.lock() = true;
        self.current.store(Arc::default());
    }
}

impl pintle_admission::ServedRows for Directory {
    fn row_of(&self, api_version: &str, kind: &str) -> Option<Arc<Resource>> {
        pintle_webhooks::ServedKinds::find_kind(self, api_version, kind).map(|(row, _)| row)
    }
}

impl pintle_webhooks::ServedKinds for Directory {
    fn equivalents(&self, resource: &Resource) -> Vec<Arc<Resource>> {
        let served = self.find(&resource.group, &resource.version, &resource.plural);
        served
            .iter()
            .flat_map(|served| served.versions.iter())
            .filter(|row| row.api_version != resource.api_version)
            .cloned()
            .collect()
    }

    fn find_kind(&self, api_version: &str, kind: &str) -> Option<(Arc<Resource>, Table)> {
        let listing = self.listing();
        let served = listing.api_version(api_version)?.of_kind(kind)?;
        Some((served.resource.clone(), served.table.clone()?))
    }

    fn convert<'a>(
        &'a self,
        object: Value,
        to: &'a Resource,
    ) -> BoxFuture<'a, Result<Value, Status>> {
        Box::pin(async move {
            let served = self
                .listing()
                .versions(&to.group)
                .find_map(|version| version.resources.get(&to.plural).cloned());
            match served {
                _ if object.api_version() == to.api_version => Ok(object),
                Some(served) if served.conversions.is_some() => {
                    served.to_version(object, &to.api_version).await
                }
                _ => to.rules.convert(object, &to.api_version),
            }
        })
    }
}
