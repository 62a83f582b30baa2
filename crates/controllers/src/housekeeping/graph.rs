//! Who owns what, and the chores that each change causes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use pintle_pipeline::{FOREGROUND, ORPHAN};
use pintle_registry::{Object, Registry, Revision, Table};
use pintle_resource::Dependents;
use pintle_value::{Str, Value};

use super::chore::{Chore, GroupKind, Id};
use super::furniture::is_furniture;
use super::metadata::{is_terminating, metadata_of, waits_for};
use super::volumes::claims_of;
use crate::queue::Queue;

/// Where an owner reference points.
pub(super) enum Owner<'a> {
    /// To this place, which may be empty or hold another object.
    At(Id, &'a Table),
    /// To a custom kind whose definition, and so all of whose objects, this server saw deleted.
    Gone,
    /// To something that this server cannot look up, and so must take to exist.
    Unknown,
}

/// One table, and the owners of its objects.
struct Followed {
    table: Table,
    /// The collection's version and revision that have been taken in; `None` before the first look.
    seen: Option<(u64, Revision)>,
    /// The owner references of each object that has any, by its key.
    references: HashMap<Str, Value>,
    /// The keys of the objects that refer to each uid.
    dependents: HashMap<Str, HashSet<Str>>,
}

pub(super) struct Graph {
    followed: BTreeMap<GroupKind, Followed>,
    removed_kinds: HashSet<GroupKind>,
    /// The owners that wait for their dependents to be orphaned, by uid.
    orphaning: HashMap<Str, Id>,
    /// The keys of the claims that have been deleted and are still there.
    deleted_claims: HashSet<Str>,
    queue: Queue<Chore>,
}

fn kind_of(table: &Table) -> GroupKind {
    (
        table.resource().group.clone(),
        table.resource().kind.clone(),
    )
}

fn kind_named_by(reference: &Value) -> GroupKind {
    (
        reference
            .api_version()
            .split_once('/')
            .map_or("", |(group, _)| group)
            .into(),
        reference.kind().into(),
    )
}

impl Graph {
    /// It adds the chores that changes call for to `queue`.
    pub fn new(queue: Queue<Chore>) -> Graph {
        Graph {
            followed: BTreeMap::new(),
            removed_kinds: HashSet::new(),
            orphaning: HashMap::new(),
            deleted_claims: HashSet::new(),
            queue,
        }
    }

    pub fn is_orphaning(&self, uid: &str) -> bool {
        self.orphaning.contains_key(uid)
    }

    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.followed.values().map(|followed| &followed.table)
    }

    pub fn table(&self, id: &Id) -> Option<&Table> {
        self.followed.get(&id.kind).map(|followed| &followed.table)
    }

    /// An object's metadata as it is stored at this moment.
    pub fn metadata(&self, id: &Id) -> Option<Value> {
        let table = self.table(id)?;
        metadata_of(table, &*table.collection().get(&id.key)?).ok()
    }

    /// The objects that name `uid` as an owner, each with its reference.
    pub fn dependents<'a>(&'a self, uid: &'a str) -> impl Iterator<Item = (Id, &'a Value)> {
        self.followed.iter().flat_map(move |(kind, followed)| {
            followed
                .dependents
                .get(uid)
                .into_iter()
                .flatten()
                .filter_map(move |key| {
                    let reference = followed
                        .references
                        .get(key)?
                        .items()
                        .iter()
                        .find(|reference| reference["uid"] == uid)?;
                    Some((
                        Id {
                            kind: kind.clone(),
                            key: key.clone(),
                        },
                        reference,
                    ))
                })
        })
    }

    /// Resolves a reference of an object in `namespace`.
    pub fn owner(&self, reference: &Value, namespace: &str) -> Owner<'_> {
        let kind = kind_named_by(reference);
        let Some(Followed { table, .. }) = self.followed.get(&kind) else {
            return if self.removed_kinds.contains(&kind) {
                Owner::Gone
            } else {
                Owner::Unknown
            };
        };
        match (table.resource().is_namespaced, namespace) {
            (true, "") => Owner::Unknown,
            (is_namespaced, _) => {
                let key = pintle_registry::key(
                    if is_namespaced { namespace } else { "" },
                    reference["name"].text(),
                );
                Owner::At(
                    Id {
                        kind,
                        key: key.into(),
                    },
                    table,
                )
            }
        }
    }

    /// Follows the tables that are open at this moment, and no others.
    pub fn follow(&mut self, registry: &Registry) {
        let mut tables = registry.tables();
        tables.retain(|table| table.resource().dependents != Dependents::Unsupported);
        let is_followed = |table: &Table| {
            self.followed
                .get(&kind_of(table))
                .is_some_and(|known| Arc::ptr_eq(known.table.resource(), table.resource()))
        };
        if tables.len() == self.followed.len() && tables.iter().all(is_followed) {
            return;
        }
        // A CRD can repeat a built-in kind, and must not take its place.
        tables.sort_by_key(|table| table.resource().is_stored_as_written());
        let mut before = std::mem::take(&mut self.followed);
        for table in tables {
            let kind = kind_of(&table);
            if self.followed.contains_key(&kind) {
                continue;
            }
            let fresh = Followed {
                table,
                seen: None,
                references: HashMap::new(),
                dependents: HashMap::new(),
            };
            let followed = match before.remove(&kind) {
                Some(known)
                    if known.table.collection().prefix() == fresh.table.collection().prefix() =>
                {
                    Followed {
                        table: fresh.table,
                        ..known
                    }
                }
                _ => fresh,
            };
            self.removed_kinds.remove(&kind);
            self.followed.insert(kind, followed);
        }
        for (kind, removed) in before {
            // A definition can be forced away while objects of it are left, and those exist still.
            if removed.table.snapshot().is_empty() {
                self.examine_dependents_of(&kind);
                self.removed_kinds.insert(kind);
            }
            self.examine_all_that_waited_for(&removed.references);
        }
    }

    /// For when these objects may have gone without their deletions being seen.
    fn examine_all_that_waited_for(&self, references: &HashMap<Str, Value>) {
        for (key, references) in references {
            let namespace = key.split_once('/').map_or("", |(namespace, _)| namespace);
            self.examine_owners(references, namespace);
        }
    }

    /// An owner may have been waiting for a dependent to go.
    fn examine_owners(&self, references: &Value, namespace: &str) {
        for reference in references.items() {
            if let Owner::At(owner, _) = self.owner(reference, namespace) {
                self.queue.add_for(owner.clone(), Chore::Collect(owner));
            }
        }
    }

    fn examine_dependents_of(&self, owners: &GroupKind) {
        for (kind, followed) in &self.followed {
            let refers = |references: &Value| {
                references
                    .items()
                    .iter()
                    .any(|reference| kind_named_by(reference) == *owners)
            };
            let keys = followed
                .references
                .iter()
                .filter(|(_, references)| refers(references))
                .map(|(key, _)| key.clone());
            for key in keys {
                self.queue.add_for(
                    (owners, kind),
                    Chore::Collect(Id {
                        kind: kind.clone(),
                        key,
                    }),
                );
            }
        }
    }

    /// Takes in every change so far.
    pub fn catch_up(&mut self) {
        let is_behind = |followed: &&Followed| {
            followed
                .seen
                .is_none_or(|(version, _)| version != followed.table.collection().version())
        };
        let behind: Vec<Table> = self
            .followed
            .values()
            .filter(is_behind)
            .map(|followed| followed.table.clone())
            .collect();
        behind.iter().for_each(|table| self.catch_up_with(table));
    }

    /// Takes in the changes of a table, or of the one that has taken its place.
    pub fn catch_up_with_kind_of(&mut self, table: &Table) {
        if let Some(followed) = self.followed.get(&kind_of(table)) {
            self.catch_up_with(&followed.table.clone());
        }
    }

    fn catch_up_with(&mut self, table: &Table) {
        let kind = kind_of(table);
        let version = table.collection().version();
        let Some(followed) = self.followed.get_mut(&kind) else {
            return;
        };
        if let Some((changes, revision)) = followed
            .seen
            .and_then(|(_, revision)| table.collection().changes_since(revision).ok())
        {
            followed.seen = Some((version, revision));
            for change in changes {
                self.take_in(&kind, table, &change.object, change.deleted);
            }
            return;
        }
        // History does not reach back far enough, so any of its objects may have come or gone.
        let snapshot = table.snapshot();
        followed.seen = Some((version, snapshot.revision()));
        followed.dependents.clear();
        let former = std::mem::take(&mut followed.references);
        self.orphaning.retain(|_, owner| owner.kind != kind);
        snapshot
            .iter()
            .for_each(|object| self.take_in(&kind, table, object, false));
        self.examine_dependents_of(&kind);
        self.examine_all_that_waited_for(&former);
        for (namespace, name) in self
            .deleted_claims
            .iter()
            .filter_map(|key| key.split_once('/'))
        {
            self.queue.add(Chore::Volume(namespace.into(), name.into()));
        }
    }

    fn take_in(&mut self, kind: &GroupKind, table: &Table, object: &Object, is_gone: bool) {
        let Ok(metadata) = table.decode_field(object, &["metadata"]) else {
            return;
        };
        let id = Id {
            kind: kind.clone(),
            key: object.key().into(),
        };
        let references = if is_gone {
            Value::Null
        } else {
            metadata["ownerReferences"].clone()
        };
        if let Some(former) = self.set_references(&id, &references) {
            self.examine_owners(&former, object.namespace());
            for uid in references
                .items()
                .iter()
                .map(|reference| reference["uid"].text())
            {
                let is_orphaning = self.is_orphaning(uid);
                let chore = if is_orphaning {
                    Chore::Orphan(id.clone(), uid.into())
                } else {
                    Chore::Collect(id.clone())
                };
                self.queue.add_for((uid, kind), chore);
            }
        }
        let uid = metadata["uid"].text();
        let [is_orphaning, is_waiting] =
            [ORPHAN, FOREGROUND].map(|it| !is_gone && waits_for(&metadata, it));
        if is_orphaning {
            self.orphaning.insert(uid.into(), id.clone());
        } else {
            self.orphaning.remove(uid);
        }
        if is_gone || is_waiting || is_orphaning {
            for (dependent, _) in self.dependents(uid) {
                let kind = dependent.kind.clone();
                let chore = if is_orphaning {
                    Chore::Orphan(dependent, uid.into())
                } else {
                    Chore::Collect(dependent)
                };
                self.queue.add_for((uid, &kind), chore);
            }
        }
        if is_waiting || is_orphaning {
            self.queue.add_for(id.clone(), Chore::Collect(id));
        }
        let is_deleted = !is_gone && is_terminating(&metadata);
        self.note_other_chores(table, object, is_deleted, is_gone);
    }

    /// Records an object's owner references. If they are other than before, it returns the former ones.
    fn set_references(&mut self, id: &Id, references: &Value) -> Option<Value> {
        let followed = self.followed.get_mut(&id.kind)?;
        if followed.references.get(&id.key).unwrap_or(&Value::Null) == references {
            return None;
        }
        let former = followed.references.remove(&id.key).unwrap_or_default();
        for uid in former
            .items()
            .iter()
            .map(|reference| reference["uid"].text())
        {
            if followed
                .dependents
                .get_mut(uid)
                .is_some_and(|keys| keys.remove(&id.key) && keys.is_empty())
            {
                followed.dependents.remove(uid);
            }
        }
        for reference in references.items() {
            followed
                .dependents
                .entry(reference["uid"].text().into())
                .or_default()
                .insert(id.key.clone());
        }
        if !references.is_null() {
            followed
                .references
                .insert(id.key.clone(), references.clone());
        }
        Some(former)
    }

    /// `is_deleted` says that the object is still there after its deletion.
    fn note_other_chores(
        &mut self,
        table: &Table,
        object: &Object,
        is_deleted: bool,
        is_gone: bool,
    ) {
        let (row, namespace, name) = (table.resource(), object.namespace(), object.name());
        let add = |chore: Chore| self.queue.add_for(chore.clone(), chore);
        match (row.group.as_str(), row.kind.as_str()) {
            ("", "Namespace") => add(Chore::Namespace(name.into())),
            ("", kind) if is_furniture(kind, name) => add(Chore::Namespace(namespace.into())),
            ("", "PersistentVolume") if is_deleted => {
                add(Chore::Volume(namespace.into(), name.into()))
            }
            ("", "PersistentVolumeClaim") if is_deleted => {
                add(Chore::Volume(namespace.into(), name.into()));
                self.deleted_claims.insert(object.key().into());
            }
            ("", "PersistentVolumeClaim") => _ = self.deleted_claims.remove(object.key()),
            ("", "Pod") if is_gone && !self.deleted_claims.is_empty() => {
                for claim in claims_of(table, object).unwrap_or_default() {
                    if self
                        .deleted_claims
                        .contains(pintle_registry::key(namespace, &claim).as_str())
                    {
                        add(Chore::Volume(namespace.into(), claim));
                    }
                }
            }
            (pintle_auth::RBAC_GROUP, "ClusterRole") => add(Chore::Roles),
            _ => {}
        }
    }
}
