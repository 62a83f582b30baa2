//! All of a server's tables.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::RwLock;
use pintle_resource::Resource;
use pintle_store::{CollectionSpec, Layout, Note, Object, Revision, Store};
use pintle_value::{GroupResource, Status, Str, Value, same_text};

use crate::Table;
use crate::codec::Codec;
use crate::editor::{Edit, Editor, EditorSlot};
use crate::selection::INDEXED_FIELD;
use crate::table::Inner as TableInner;

/// All of a server's tables. Clones share them.
#[derive(Clone)]
pub struct Registry(Arc<Inner>);

struct Inner {
    store: Store,
    event_ttl: Duration,
    own_since: Revision,
    editor: EditorSlot,
    /// By plural name, which few groups share.
    tables: RwLock<HashMap<Str, Vec<Table>>>,
}

impl Registry {
    /// A registry with no tables yet. `release` names the defaults that this server fills in, such as
    /// its own version and Kubernetes': what another release wrote is defaulted when it is read.
    pub async fn new(store: Store, release: &str, event_ttl: Duration) -> Self {
        let own_since = if store.is_shared() {
            Revision::MAX
        } else {
            mark_release(&store, release).await
        };
        Self(Arc::new(Inner {
            store,
            event_ttl,
            own_since,
            editor: EditorSlot::default(),
            tables: RwLock::default(),
        }))
    }

    /// A registry in memory with the tables of these rows open, for tests of what is built on it.
    pub async fn in_memory(rows: &[Arc<Resource>]) -> Self {
        let registry = Self::new(Store::in_memory(), "", Duration::ZERO).await;
        for row in rows.iter().filter(|row| row.is_storage_version()) {
            registry.open(row.clone());
        }
        registry.edit_through(Some(Arc::new(Unchecked(Arc::downgrade(&registry.0)))));
        registry
    }

    /// Names what [`Table::edit`] goes through. That holds the registry, so take it away when the server stops.
    pub fn edit_through(&self, editor: Option<Arc<dyn Editor>>) {
        *self.0.editor.write() = editor;
    }

    /// The store underneath.
    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// Opens the table for a row, without I/O; `None` if the row has no storage. Open each prefix with
    /// one row, in the storage version if there is such a row, and use that table for all the others.
    /// Opening it again, as for a changed CRD, keeps its objects and ends its watches.
    pub fn open(&self, resource: Arc<Resource>) -> Option<Table> {
        let storage = resource.storage.clone()?;
        let (group, plural) = (resource.group.clone(), resource.plural.clone());
        let indexed_field = resource
            .rules
            .field_position(INDEXED_FIELD)
            .filter(|_| !resource.is_stored_as_written());
        let codec = Arc::new(Codec {
            resource,
            prefix: storage.prefix.clone(),
            encoding: storage.encoding,
            own_since: self.0.own_since,
            selected: Default::default(),
        });
        let indexing = codec.clone();
        let collection = self.0.store.open(CollectionSpec {
            prefix: storage.prefix.into(),
            group: group.to_string(),
            resource: plural.to_string(),
            ttl: Some(self.0.event_ttl).filter(|ttl| storage.expires && !ttl.is_zero()),
            layout: Layout {
                indexed_field,
                indexer: Some(Arc::new(move |object: &Object| indexing.index(object))),
            },
        });
        let table = Table(Arc::new(TableInner {
            collection,
            codec,
            field_sets: Default::default(),
            editor: self.0.editor.clone(),
        }));
        let mut tables = self.0.tables.write();
        let namesakes = tables.entry(plural).or_default();
        namesakes.retain(|other| other.resource().group != group);
        namesakes.push(table.clone());
        Some(table)
    }

    /// Forgets a table and ends its watches. Its objects stay in the store.
    pub fn close(&self, resource: GroupResource<'_>) {
        let mut tables = self.0.tables.write();
        let is_it = |table: &mut Table| table.resource().group == resource.group;
        let table = tables
            .get_mut(resource.resource)
            .and_then(|namesakes| namesakes.extract_if(.., is_it).next());
        tables.retain(|_, namesakes| !namesakes.is_empty());
        drop(tables);
        if let Some(table) = table {
            table.collection().close();
        }
    }

    /// An open table, by the group and plural name of the row that opened it.
    pub fn find(&self, group: &str, plural: &str) -> Option<Table> {
        let is_it = |table: &&Table| same_text(&table.resource().group, group);
        self.0
            .tables
            .read()
            .get(plural)?
            .iter()
            .find(is_it)
            .cloned()
    }

    /// A table that every release has.
    pub fn table(&self, group: &str, plural: &str) -> Result<Table, Status> {
        let missing = || {
            Status::internal(format_args!(
                "{} are not stored",
                GroupResource::new(group, plural)
            ))
        };
        self.find(group, plural).ok_or_else(missing)
    }

    /// All open tables, in no order.
    pub fn tables(&self) -> Vec<Table> {
        self.0.tables.read().values().flatten().cloned().collect()
    }
}

/// Stands in for the write pipeline in [`Registry::in_memory`].
struct Unchecked(Weak<Inner>);

impl Editor for Unchecked {
    fn edit<'a>(
        &'a self,
        resource: GroupResource<'a>,
        metadata: &'a Value,
        _: &'a str,
        edit: Edit<'a>,
    ) -> Pin<Box<dyn Future<Output = Result<(), Status>> + Send + 'a>> {
        Box::pin(async move {
            let missing = || Status::not_found(resource, metadata["name"].text());
            let table = Registry(self.0.upgrade().ok_or_else(missing)?)
                .table(resource.group, resource.resource)?;
            let object = table.get(metadata["namespace"].text(), metadata["name"].text())?;
            let mut object = object.ok_or_else(missing)?;
            edit(&mut object)?;
            table.set(object).await.map(drop)
        })
    }
}

/// The revision since which only `release` has written to an embedded store.
async fn mark_release(store: &Store, release: &str) -> Revision {
    // A server whose disk is full must still start, and serve reads.
    let written = store.set_note(Note::Defaults, Some(release)).await;
    let mark = written.ok().and_then(|()| store.note(Note::Defaults));
    mark.map_or_else(|| store.revision(), |mark| mark.revision())
}
