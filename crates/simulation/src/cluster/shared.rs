//! The tables, and the index that follows them.

use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use pintle_controllers::Queue;
use pintle_directory::Directory;
use pintle_kinds::Catalog;
use pintle_pipeline::Writer;
use pintle_registry::{Object, Revision, Table};
use pintle_value::{Status, Value, value};

use super::events::Recorder;
use super::kind::{Kind, Task};
use super::world::World;

pub(crate) struct Cluster {
    /// Writes as the server, and is where the other identities come from.
    pub server: Writer,
    pub catalog: Arc<Catalog>,
    pub directory: Arc<Directory>,
    /// The Kubernetes version.
    pub version: String,
    pub namespaces: Table,
    pub(super) queue: Queue<Task>,
    pub(super) recorder: Recorder,
    /// In the order of [`Kind::ALL`].
    tables: Vec<Table>,
    followed: Mutex<Followed>,
}

struct Followed {
    world: World,
    /// For each table, its version and its revision as far as they have been taken in. It is empty at first.
    positions: Vec<(u64, Revision)>,
}

impl Cluster {
    pub fn new(
        server: Writer,
        catalog: Arc<Catalog>,
        directory: Arc<Directory>,
        queue: Queue<Task>,
        version: String,
    ) -> Result<Cluster, Status> {
        let registry = server.registry();
        let table = |kind: &Kind| {
            let missing = || {
                Status::bad_request(format_args!(
                    "--simulate needs {}, which --runtime-config turns off",
                    kind.plural()
                ))
            };
            registry
                .find(kind.group(), kind.plural())
                .ok_or_else(missing)
        };
        Ok(Cluster {
            tables: Kind::ALL.iter().map(table).collect::<Result<_, _>>()?,
            namespaces: registry.table("", "namespaces")?,
            recorder: Recorder::new(registry.table("", "events")?),
            followed: Mutex::new(Followed {
                world: World::new(queue.clone()),
                positions: Vec::new(),
            }),
            server,
            catalog,
            directory,
            version,
            queue,
        })
    }

    pub fn table(&self, kind: Kind) -> &Table {
        &self.tables[kind as usize]
    }

    /// The index, with every write that has been acknowledged.
    pub fn world(&self) -> MappedMutexGuard<'_, World> {
        let mut followed = self.followed.lock();
        if self.catch_up(&mut followed).is_none() {
            self.start_over(&mut followed);
        }
        MutexGuard::map(followed, |followed| &mut followed.world)
    }

    /// `None` if history does not reach back far enough.
    fn catch_up(&self, followed: &mut Followed) -> Option<()> {
        for (&kind, table) in Kind::ALL.iter().zip(&self.tables) {
            let (position, version) = (
                followed.positions.get_mut(kind as usize)?,
                table.collection().version(),
            );
            if position.0 == version {
                continue;
            }
            let (changes, revision) = table.collection().changes_since(position.1).ok()?;
            *position = (version, revision);
            for change in changes {
                let old = change.previous.as_ref().and_then(|old| match kind {
                    Kind::Pod => followed
                        .world
                        .pod(old.namespace(), old.name())
                        .map(|facts| Value::clone(facts)),
                    _ => Some(read(kind, table, old)),
                });
                let new = change.current().map(|new| read(kind, table, new));
                followed.world.apply(kind, old.as_ref(), new.as_ref());
            }
        }
        Some(())
    }

    fn start_over(&self, followed: &mut Followed) {
        let clock = followed.world.clock;
        followed.world = World::new(self.queue.clone());
        followed.world.clock = clock;
        followed.positions.clear();
        for (&kind, table) in Kind::ALL.iter().zip(&self.tables) {
            let (version, snapshot) = (table.collection().version(), table.snapshot());
            for object in snapshot.iter() {
                followed
                    .world
                    .apply(kind, None, Some(&read(kind, table, object)));
            }
            followed.positions.push((version, snapshot.revision()));
        }
    }
}

/// As much of an object as the index needs. Of one that cannot be read, that is its name: its task then reports the fault.
fn read(kind: Kind, table: &Table, object: &Object) -> Value {
    let is_opaque = matches!(
        kind,
        Kind::Secret | Kind::ConfigMap | Kind::ServiceAccount | Kind::Endpoints
    );
    let whole = (!is_opaque).then(|| table.decode(object).ok()).flatten();
    whole.unwrap_or_else(
        || value!({"metadata": {"namespace": object.namespace(), "name": object.name()}}),
    )
}
