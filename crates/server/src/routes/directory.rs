//! The groups, versions and resources that are served at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use pintle_request::BoxFuture;
use pintle_value::{Status, Str, Value};

use tokio::sync::Notify;

use super::Served;
use crate::call::Call;
use crate::reply::Response;

/// Another server, to which a whole group-version is delegated.
pub(crate) trait Remote: Send + Sync {
    /// Forwards an authorized request for anything under the group-version, its discovery document included.
    fn serve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Response, Status>>;

    /// Its entry in aggregated discovery, an `APIVersionDiscovery`, from what is known already.
    fn discovery(&self) -> Value;
}

/// One version of one group.
#[derive(Clone, Default)]
pub(crate) struct GroupVersion {
    pub group: Str,
    pub version: Str,
    /// Discovery lists groups by the highest of their versions' values, then by name.
    pub group_priority: i64,
    /// Discovery lists a group's versions by this, then from stable to alpha.
    pub version_priority: i64,
    /// By plural name.
    pub resources: BTreeMap<Str, Arc<Served>>,
    /// If set, it gets every request, and `resources` are hidden.
    pub remote: Option<Arc<dyn Remote>>,
}

/// Everything that is served. It never changes: [`Routes::change`] puts another in its place.
#[derive(Clone, Default)]
pub(crate) struct Directory {
    groups: BTreeMap<Str, BTreeMap<Str, Arc<GroupVersion>>>,
    /// Rises with each change, so that documents made from it can be kept until then.
    pub generation: u64,
}

impl Directory {
    pub fn group_version(&self, group: &str, version: &str) -> Option<&Arc<GroupVersion>> {
        self.groups.get(group)?.get(version)
    }

    /// The versions of a group, in no useful order.
    pub fn versions(&self, group: &str) -> impl Iterator<Item = &Arc<GroupVersion>> {
        self.groups
            .get(group)
            .into_iter()
            .flat_map(BTreeMap::values)
    }

    /// All group-versions, those of a group together.
    pub fn all(&self) -> impl Iterator<Item = &Arc<GroupVersion>> {
        self.groups.values().flat_map(BTreeMap::values)
    }

    /// A group-version for changing, added without resources or priorities if it is missing.
    pub fn entry(&mut self, group: &str, version: &str) -> &mut GroupVersion {
        let missing = || {
            Arc::new(GroupVersion {
                group: group.into(),
                version: version.into(),
                ..GroupVersion::default()
            })
        };
        Arc::make_mut(
            self.groups
                .entry(group.into())
                .or_default()
                .entry(version.into())
                .or_insert_with(missing),
        )
    }
}

/// The current [`Directory`].
#[derive(Default)]
pub(crate) struct Routes {
    current: ArcSwap<Directory>,
    changing: Mutex<()>,
    has_changed: Notify,
}

impl Routes {
    /// For a quick look; to keep it, clone the `Arc`.
    pub fn directory(&self) -> Guard<Arc<Directory>> {
        self.current.load()
    }

    /// One resource that this server serves itself.
    pub fn find(&self, group: &str, version: &str, plural: &str) -> Option<Arc<Served>> {
        self.directory()
            .group_version(group, version)?
            .resources
            .get(plural)
            .cloned()
    }

    /// Changes what is served. Group-versions left with neither resources nor a remote are dropped.
    pub fn change(&self, edit: impl FnOnce(&mut Directory)) {
        let _changing = self.changing.lock();
        let mut directory = Directory::clone(&self.current.load());
        edit(&mut directory);
        directory.groups.retain(|_, versions| {
            versions.retain(|_, version| version.remote.is_some() || !version.resources.is_empty());
            !versions.is_empty()
        });
        directory.generation += 1;
        self.current.store(Arc::new(directory));
        self.has_changed.notify_waiters();
    }

    /// Waits until the directory's generation differs from `seen`, and returns it.
    pub async fn changed(&self, seen: u64) -> u64 {
        loop {
            let change = self.has_changed.notified();
            let generation = self.directory().generation;
            if generation != seen {
                return generation;
            }
            change.await;
        }
    }
}
