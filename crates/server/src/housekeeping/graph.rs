//! Who owns what, and the chores that each change causes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use pintle_kinds::Dependents;
use pintle_registry::{Object, Revision, Table};
use pintle_value::{Str, Value};

use super::namespaces::is_furniture;
use super::{has_finalizer, is_terminating, metadata_of};
use crate::core::Core;
use crate::pipeline::{FOREGROUND, ORPHAN};

/// An API group and a kind, which is how an owner reference names a resource.
type GroupKind = (Str, Str);

/// One object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id {
    kind: GroupKind,
    key: Str,
}

/// Something to look into.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Chore {
    /// An object's owners or dependents.
    Collect(Id),
    /// A namespace's default objects, or its deletion.
    Namespace(Str),
    /// The aggregated ClusterRoles.
    Roles,
    /// The deleted claims of a namespace or, for `""`, the deleted volumes.
    Volumes(Str),
}

impl fmt::Display for Chore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Chore::Collect(id) => write!(formatter, "the {} {}", id.kind.1, id.key),
            Chore::Namespace(name) => write!(formatter, "the namespace {name}"),
            Chore::Roles => formatter.write_str("the aggregated ClusterRoles"),
            Chore::Volumes(_) => formatter.write_str("deleted volumes and claims"),
        }
    }
}

/// Each chore is in it once, so there are never many more than there are objects.
pub(super) type Chores = BTreeSet<Chore>;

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

#[derive(Default)]
pub(super) struct Graph {
    followed: BTreeMap<GroupKind, Followed>,

    removed_kinds: HashSet<GroupKind>,
    terminating_namespaces: HashSet<Str>,
    pub chores: Chores,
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

    /// The metadata of the object that a chore is about.
    pub fn subject(&self, chore: &Chore) -> Option<Value> {
        if let Chore::Collect(id) = chore {
            self.metadata(id)
        } else {
            None
        }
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
    pub fn follow(&mut self, core: &Core) {
        let mut tables = core.registry.tables();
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
        tables.sort_by_key(|table| table.resource().is_custom);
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
    fn examine_all_that_waited_for(&mut self, references: &HashMap<Str, Value>) {
        for (key, references) in references {
            let namespace = key.split_once('/').map_or("", |(namespace, _)| namespace);
            self.examine_owners(references, namespace);
        }
        let namespaces = self.terminating_namespaces.iter().cloned();
        self.chores.extend(namespaces.map(Chore::Namespace));
    }

    /// An owner may have been waiting for a dependent to go.
    fn examine_owners(&mut self, references: &Value, namespace: &str) {
        for reference in references.items() {
            if let Owner::At(owner, _) = self.owner(reference, namespace) {
                self.chores.insert(Chore::Collect(owner));
            }
        }
    }

    fn examine_dependents_of(&mut self, owners: &GroupKind) {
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
            self.chores.extend(keys.map(|key| {
                Chore::Collect(Id {
                    kind: kind.clone(),
                    key,
                })
            }));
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
            return changes
                .iter()
                .for_each(|change| self.take_in(&kind, table, &change.object, change.deleted));
        }
        // History does not reach back far enough, so any of its objects may have come or gone.
        let snapshot = table.snapshot();
        followed.seen = Some((version, snapshot.revision()));
        followed.dependents.clear();
        let former = std::mem::take(&mut followed.references);
        snapshot
            .iter()
            .for_each(|object| self.take_in(&kind, table, object, false));
        self.examine_dependents_of(&kind);
        self.examine_all_that_waited_for(&former);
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
            self.chores.insert(Chore::Collect(id.clone()));
        }
        let is_waiting = is_terminating(&metadata) && has_finalizer(&metadata, FOREGROUND);
        if is_gone || is_waiting {
            let dependents: Vec<Id> = self
                .dependents(metadata["uid"].text())
                .map(|(id, _)| id)
                .collect();
            self.chores
                .extend(dependents.into_iter().map(Chore::Collect));
        }
        if is_waiting || is_terminating(&metadata) && has_finalizer(&metadata, ORPHAN) {
            self.chores.insert(Chore::Collect(id));
        }
        self.note_other_chores(kind, object, !is_gone && is_terminating(&metadata), is_gone);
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

    fn note_other_chores(
        &mut self,
        (group, kind): &GroupKind,
        object: &Object,
        is_terminating: bool,
        is_gone: bool,
    ) {
        let namespace = object.namespace();
        if self.terminating_namespaces.contains(namespace)
            || group.is_empty() && is_furniture(kind, object.name())
        {
            self.chores.insert(Chore::Namespace(namespace.into()));
        }
        let chore = match (group.as_str(), kind.as_str()) {
            ("", "Namespace") if is_terminating => {
                self.terminating_namespaces.insert(object.name().into());
                Chore::Namespace(object.name().into())
            }
            ("", "Namespace") => {
                self.terminating_namespaces.remove(object.name());
                Chore::Namespace(object.name().into())
            }
            ("", "PersistentVolumeClaim" | "PersistentVolume") if is_terminating => {
                Chore::Volumes(namespace.into())
            }
            ("", "Pod") if is_gone => Chore::Volumes(namespace.into()),
            (pintle_auth::RBAC_GROUP, "ClusterRole") => Chore::Roles,
            _ => return,
        };
        self.chores.insert(chore);
    }
}
