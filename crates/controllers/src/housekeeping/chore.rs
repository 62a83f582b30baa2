//! The pieces of housekeeping's work.

use std::fmt;

use pintle_value::Str;

/// An API group and a kind, which is how an owner reference names a resource.
pub(super) type GroupKind = (Str, Str);

/// One object that takes part in garbage collection.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Id {
    pub kind: GroupKind,
    pub key: Str,
}

/// One object in a namespace that is being deleted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Content {
    pub group: Str,
    pub plural: Str,
    pub namespace: Str,
    pub name: Str,
    pub uid: Str,
}

/// Something to look into. Each is tried again by itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Chore {
    /// An object's owners or dependents.
    Collect(Id),
    /// A dependent of the owner with this uid, which is being deleted and leaves its dependents.
    Orphan(Id, Str),
    /// A namespace's default objects, or its deletion.
    Namespace(Str),
    Purge(Content),
    /// The aggregated ClusterRoles.
    Roles,
    /// A deleted claim, or without a namespace a deleted volume, by namespace and name.
    Volume(Str, Str),
}

impl fmt::Display for Chore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Chore::Collect(id) => write!(out, "collect the {} {}", id.kind.1, id.key),
            Chore::Orphan(id, _) => write!(out, "orphan the {} {}", id.kind.1, id.key),
            Chore::Namespace(name) => write!(out, "tend the namespace {name}"),
            Chore::Purge(it) => write!(
                out,
                "delete {}/{} from {}",
                it.namespace, it.name, it.plural
            ),
            Chore::Roles => out.write_str("aggregate the ClusterRoles"),
            Chore::Volume(_, name) => write!(out, "release the deleted claim or volume {name}"),
        }
    }
}
