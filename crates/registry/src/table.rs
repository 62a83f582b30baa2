//! The stored objects of one resource.

use std::sync::Arc;

use parking_lot::Mutex;
use pintle_resource::Resource;
use pintle_store::{
    Collection, Error, FieldSet, Object, Proposal, Revision, Selection, Snapshot, Watch, key,
};
use pintle_value::{Status, Value};

use crate::codec::Codec;
use crate::editor::{Edit, EditorSlot};
use crate::{Encoded, Raw, status_of};

/// The stored objects of one resource. Trees going in and out are in the storage version, and a
/// namespace is `""` where there is none. Clones are cheap.
///
/// Reads show what this server has seen so far, which on etcd may lag other servers' writes by a
/// moment: call [`Table::sync`] first where that matters.
#[derive(Clone)]
pub struct Table(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub collection: Collection,
    pub codec: Arc<Codec>,
    /// The selectable fields of each version of a custom resource that has been selected by them.
    pub field_sets: Mutex<Vec<(Arc<Resource>, Arc<FieldSet>)>>,
    pub editor: EditorSlot,
}

impl Table {
    /// The row that it was opened with.
    pub fn resource(&self) -> &Arc<Resource> {
        &self.0.codec.resource
    }

    /// The bytes underneath.
    pub fn collection(&self) -> &Collection {
        &self.0.collection
    }

    /// The reply for one of the store's errors about the object `name`, or about the table if that is empty.
    pub fn status(&self, error: Error, name: &str) -> Status {
        status_of(error, self.resource().group_resource(), name)
    }

    /// Waits until reads show every write acknowledged before the call. It is free on the embedded store.
    pub async fn sync(&self) -> Result<(), Status> {
        self.collection()
            .sync()
            .await
            .map_err(|error| self.status(error, ""))
    }

    /// Waits a little for `revision`, and fails with "Too large resource version" if it does not come.
    pub async fn reach(&self, revision: Revision) -> Result<(), Status> {
        self.collection()
            .reach(revision)
            .await
            .map_err(|error| self.status(error, ""))
    }

    /// One object, undecoded.
    pub fn stored(&self, namespace: &str, name: &str) -> Option<Arc<Object>> {
        self.collection().get(&key(namespace, name))
    }

    /// All objects, undecoded.
    pub fn snapshot(&self) -> Snapshot {
        self.collection().snapshot()
    }

    /// The objects of a namespace, or all for `""`, as they were at `revision`; a 410 if history does not reach that far.
    pub async fn snapshot_at(
        &self,
        revision: Revision,
        namespace: &str,
    ) -> Result<Snapshot, Status> {
        let past = self.collection().snapshot_at(revision, namespace).await;
        past.map_err(|error| self.status(error, ""))
    }

    /// Watches the changes later than `revision`.
    pub fn watch(&self, selection: Selection, revision: Revision) -> Watch {
        self.collection().watch(selection, revision)
    }

    /// An object's tree, with its resourceVersion. The error for one that cannot be read names its key.
    pub fn decode(&self, object: &Object) -> Result<Value, Status> {
        self.0.codec.decode(object)
    }

    /// [`Table::decode`], keeping the tree for next time. For small kinds that requests consult.
    pub fn decode_and_keep<'a>(&self, object: &'a Object) -> Result<&'a Value, Status> {
        match object.decoded().get() {
            Some(decoded) => Ok(decoded),
            None => self
                .decode(object)
                .map(|decoded| object.decoded().get_or_init(|| decoded)),
        }
    }

    /// One field of an object, such as `["metadata", "uid"]`, without decoding the rest or filling in defaults.
    pub fn decode_field(&self, object: &Object, path: &[&str]) -> Result<Value, Status> {
        self.0.codec.field(object, path)
    }

    /// An object's [`data`](Object::data), if it can be sent on as it is. If not, [`Table::decode`] it: it lacks
    /// this release's defaults, is in another encoding, or cannot be read.
    pub fn raw<'a>(&self, object: &Object, data: &'a [u8]) -> Option<Raw<'a>> {
        self.0.codec.raw(object, data)
    }

    /// One object, decoded.
    pub fn get(&self, namespace: &str, name: &str) -> Result<Option<Value>, Status> {
        self.stored(namespace, name)
            .map(|object| self.decode(&object))
            .transpose()
    }

    /// The objects of a namespace, or all of them for `""`, decoded.
    pub fn list(&self, namespace: &str) -> Result<Vec<Value>, Status> {
        self.snapshot()
            .in_namespace(namespace)
            .map(|object| self.decode(object))
            .collect()
    }

    /// [`Table::get`], keeping the tree for next time.
    pub fn consult(&self, namespace: &str, name: &str) -> Result<Option<Value>, Status> {
        self.stored(namespace, name)
            .map(|object| self.decode_and_keep(&object).cloned())
            .transpose()
    }

    /// [`Table::list`], keeping the trees for next time.
    pub fn consult_all(&self, namespace: &str) -> Result<Vec<Value>, Status> {
        let snapshot = self.snapshot();
        if snapshot.is_empty() {
            return Ok(Vec::new());
        }
        snapshot
            .in_namespace(namespace)
            .map(|object| self.decode_and_keep(object).cloned())
            .collect()
    }

    /// Encodes a tree, which must have its `apiVersion` and `kind`. Its resourceVersion is left out.
    pub fn encode(&self, object: &Value) -> Encoded {
        self.0.codec.encode(object, self.collection().key_mark())
    }

    /// A write for [`Store::commit_all`](pintle_store::Store::commit_all). `expected` is `None` for a create.
    pub fn write(&self, object: Encoded, expected: Option<Revision>) -> Proposal {
        self.collection()
            .put(&object.key, expected, object.data, Some(object.selectable))
            .essential(object.is_essential)
    }

    /// Stores a new object; `AlreadyExists` if its name is taken.
    pub async fn create(&self, object: Encoded) -> Result<Arc<Object>, Status> {
        self.put(object, None).await
    }

    /// Creates or replaces an object, giving it this table's type and defaults and nothing else.
    pub async fn set(&self, mut object: Value) -> Result<Arc<Object>, Status> {
        let row = self.resource();
        object.set("apiVersion", &row.api_version);
        object.set("kind", &row.kind);
        row.rules.coerce(&mut object).map_err(Status::bad_request)?;
        row.rules.default(&mut object);
        let expected = self
            .stored(object.namespace(), object.name())
            .map(|stored| stored.revision());
        self.put(self.encode(&object), expected).await
    }

    /// Replaces the object at revision `expected`; `Conflict` or `NotFound` if that is gone, and then
    /// reads show what came instead. It writes even if nothing changed: see [`Encoded::is_stored_as`].
    pub async fn update(&self, object: Encoded, expected: Revision) -> Result<Arc<Object>, Status> {
        self.put(object, Some(expected)).await
    }

    async fn put(
        &self,
        mut object: Encoded,
        expected: Option<Revision>,
    ) -> Result<Arc<Object>, Status> {
        let (collection, key) = (self.collection(), std::mem::take(&mut object.key));
        let proposal = collection.put(&key, expected, object.data, Some(object.selectable));
        let verdict = collection
            .commit(proposal.essential(object.is_essential))
            .await;
        if let Ok(written) = &verdict
            && collection.is_shared()
        {
            // There, a revision does not tell whose defaults an object has.
            written.is_complete().get_or_init(|| true);
        }
        verdict.map_err(|error| self.status(error, key.rsplit('/').next().unwrap_or_default()))
    }

    /// Deletes exactly this version of an object, and returns its last state at the delete's revision.
    /// Watchers see `last`, if it is given, in place of what was stored.
    pub async fn delete(
        &self,
        object: &Object,
        last: Option<Encoded>,
    ) -> Result<Arc<Object>, Status> {
        let collection = self.collection();
        let outcome = collection
            .commit(collection.delete(object.key(), object.revision(), last.map(|last| last.data)))
            .await;
        outcome.map_err(|error| self.status(error, object.name()))
    }

    /// Edits an object through the write pipeline, as the server itself.
    pub async fn edit(
        &self,
        metadata: &Value,
        subresource: &str,
        edit: Edit<'_>,
    ) -> Result<(), Status> {
        let editor = self.0.editor.read().clone();
        let editor = editor.ok_or_else(|| Status::unavailable("the server takes no writes"))?;
        editor
            .edit(
                self.resource().group_resource(),
                metadata,
                subresource,
                edit,
            )
            .await
    }
}
