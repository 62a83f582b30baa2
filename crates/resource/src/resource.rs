//! A resource is a row: its names, where it is stored, and the pure functions that are its rules.

use std::sync::Arc;

use pintle_schema::Schema;
use pintle_value::{GroupResource, Str};

use crate::dialect::Dialect;
use crate::rules::Rules;

/// One version of one resource, built-in or custom.
#[derive(Clone)]
pub struct Resource {
    /// The API group; empty for the core group.
    pub group: Str,
    /// The version.
    pub version: Str,
    /// `group/version`, or the version alone in the core group.
    pub api_version: Str,
    /// The name in URLs.
    pub plural: Str,
    /// The singular name.
    pub singular: Str,
    /// The kind of its objects.
    pub kind: Str,
    /// The kind of its lists.
    pub list_kind: Str,
    /// Whether its objects are in namespaces.
    pub is_namespaced: bool,
    /// How it is spoken to.
    pub dialect: &'static Dialect,
    /// Abbreviations that kubectl accepts.
    pub short_names: Vec<Str>,
    /// Groupings that kubectl accepts, such as `all`.
    pub categories: Vec<Str>,
    /// The verbs that it serves, as discovery lists them.
    pub verbs: &'static [&'static str],
    /// Its subresources, ordered by name.
    pub subresources: Vec<Subresource>,
    /// Where its objects are kept; `None` for one that is only answered, such as a review.
    pub storage: Option<Storage>,
    /// Whether a PUT to a missing object creates it.
    pub creates_on_update: bool,
    /// Whether a PUT without a resourceVersion is allowed.
    pub updates_unconditionally: bool,
    /// Whether a delete answers with the object rather than with a Status.
    pub returns_deleted_object: bool,
    /// What a delete does with dependents when it does not say.
    pub dependents: Dependents,
    /// The warning that every request to it gets, if it is deprecated.
    pub deprecation: Option<String>,
    /// Its schema and behaviour.
    pub rules: Arc<dyn Rules>,
}

impl Resource {
    /// The verbs of an ordinary built-in resource.
    pub const ALL_VERBS: &'static [&'static str] = &[
        "create",
        "delete",
        "deletecollection",
        "get",
        "list",
        "patch",
        "update",
        "watch",
    ];

    /// The group and plural name.
    pub fn group_resource(&self) -> GroupResource<'_> {
        GroupResource::new(&self.group, &self.plural)
    }

    /// The schema of this version.
    pub fn schema(&self) -> &Schema {
        self.rules.schema()
    }

    /// A subresource by name.
    pub fn subresource(&self, name: &str) -> Option<&Subresource> {
        self.subresources
            .iter()
            .find(|subresource| subresource.name == name)
    }

    /// Whether objects stay as they were written while the definition changes. Such an object is
    /// pruned, defaulted and asked for its selectable fields when it is read.
    pub fn is_stored_as_written(&self) -> bool {
        self.storage
            .as_ref()
            .is_some_and(|storage| matches!(storage.encoding, Encoding::CustomJson))
    }

    /// The group of the kind that is stored, which is the one that an object's faults are said to be of.
    pub fn stored_group(&self) -> &str {
        self.storage.as_ref().map_or(&self.group, |storage| {
            storage
                .api_version
                .split_once('/')
                .map_or("", |(group, _)| group)
        })
    }

    /// Whether this version is the one that is stored, so that stored bytes need no conversion.
    pub fn is_storage_version(&self) -> bool {
        self.storage
            .as_ref()
            .is_some_and(|storage| storage.api_version == self.api_version)
    }
}

/// A subresource, as discovery lists it.
#[derive(Clone, Debug)]
pub struct Subresource {
    /// The name in URLs.
    pub name: &'static str,
    /// The verbs that it serves.
    pub verbs: &'static [&'static str],
    /// The `apiVersion` and kind that it exchanges. `None` means the parent's own: then the ordinary
    /// get, update and patch serve it, and the parent's [`Rules`] see its name in each write.
    pub exchanges: Option<(&'static str, &'static str)>,
}

/// Where and how a resource's objects are kept. All its versions have the same.
#[derive(Clone, Debug)]
pub struct Storage {
    /// The start of its keys under the store's own prefix, without outer slashes: `pods`, `services/specs`.
    pub prefix: Str,
    /// The version that objects are converted to before they are written.
    pub api_version: Str,
    /// How they are encoded.
    pub encoding: Encoding,
    /// Whether they expire after `--event-ttl`.
    pub expires: bool,
    /// The `storageVersionHash` of discovery.
    pub version_hash: Str,
}

/// The encoding of stored objects.
#[derive(Clone, Copy, Debug)]
pub enum Encoding {
    /// Protobuf of this schema, in its envelope.
    Protobuf(&'static Schema),
    /// JSON with the fields of this schema in their declared order.
    TypedJson(&'static Schema),
    /// JSON with sorted keys, in whichever version was the storage version when it was written.
    CustomJson,
}

/// What a delete without a propagation policy does with an object's dependents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dependents {
    /// They are collected in the background.
    #[default]
    Deleted,
    /// They are orphaned.
    Orphaned,
    /// The resource takes no part in garbage collection, and gets none of its finalizers.
    Unsupported,
}
