//! How a built-in resource is declared: a [`Kind`] collects typed functions into an untyped [`Row`],
//! which then serves as the resource's [`Rules`](crate::Rules).

pub(crate) mod cells;
mod kind;
mod run;

use std::sync::Arc;

pub(crate) use kind::Kind;
use pintle_release::{Features, Gate, Release};
use pintle_request::{Notes, User};
use pintle_resource::checks::Rule;
use pintle_resource::{Dependents, Encoding, Resource, Storage, Subresource};
use pintle_schema::Schema;
use pintle_value::{FieldErrors, Status, Str, Value};

use crate::storage_version_hash;

/// The server's options that rules depend on.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settings {
    pub features: Features,
    pub allow_privileged: bool,
}

/// The circumstances of a write.
pub(crate) struct Context<'a> {
    pub settings: &'a Settings,
    pub user: &'a User,
}

impl Context<'_> {
    pub(crate) fn has(&self, gate: Gate) -> bool {
        self.settings.features.has(gate)
    }
}

type Edit = Box<dyn Fn(&mut Value, Features) + Send + Sync>;
type Prepare = Box<dyn Fn(&mut Value, Option<&Value>, &Context<'_>) + Send + Sync>;
type Inspect<Findings> =
    Box<dyn Fn(&Value, Option<&Value>, &Settings, &mut Findings) + Send + Sync>;
type Read<T> = Box<dyn Fn(&Value) -> T + Send + Sync>;

/// The rules for writes to the object itself, or to one subresource.
#[derive(Default)]
struct Hooks {
    subresource: &'static str,
    reset_fields: &'static [&'static str],
    prepare: Vec<Prepare>,
    /// Rules for the object alone. An update may keep a fault that the stored object has.
    validate: Vec<Inspect<FieldErrors>>,
    validate_change: Vec<Inspect<FieldErrors>>,
    warn: Vec<Inspect<Vec<String>>>,
    warn_of_invalid: Vec<Inspect<Vec<String>>>,
}

struct Column {
    name: &'static str,
    cell_type: &'static str,
    format: &'static str,
    is_wide: bool,
    cell: Read<Value>,
}

/// A type in one version.
#[derive(Clone, Copy)]
struct Version {
    api_version: &'static str,
    schema: &'static Schema,
}

/// What a server keeps of a row to act on objects.
struct Behaviour {
    settings: Settings,
    kind: &'static str,
    is_namespaced: bool,
    served: Version,
    /// The version that the hooks are written for.
    hub: Version,
    /// Takes an object one step: from the hub to another version, or from there to the hub.
    convert: Option<fn(Value, &str) -> Value>,
    /// `None` for a resource that is only answered, whose metadata means nothing.
    name_rule: Option<Rule>,
    allows_any_finalizer: bool,
    defaults: Vec<Edit>,
    canonicalize: Vec<Edit>,
    /// The object's own come first.
    hooks: Vec<Hooks>,
    field_names: Vec<Str>,
    field_aliases: Vec<(&'static str, usize)>,
    field_readers: Vec<Read<Str>>,
    selects_namespace: bool,
    columns: Vec<Column>,
    row_conditions: Option<Read<Value>>,
    deletion: Deletion,
}

/// What differs in how a kind is deleted.
#[derive(Clone, Copy)]
pub(crate) struct Deletion {
    pub check: fn(&Value, &Value, &Notes) -> Result<(), Status>,
    pub grace_period: fn(&Value, Option<i64>) -> Option<i64>,
    pub is_held: fn(&Value) -> bool,
    pub begin: Option<fn(&mut Value)>,
}

impl Deletion {
    pub(crate) const PLAIN: Self = Self {
        check: |_, _, _| Ok(()),
        grace_period: |_, _| None,
        is_held: |_| false,
        begin: None,
    };
}

/// When something is served or said.
#[derive(Clone, Copy, Default)]
pub(crate) enum When {
    #[default]
    Always,
    In(Release),
    With(Gate),
}

impl When {
    fn holds(self, features: Features) -> bool {
        match self {
            When::Always => true,
            When::In(release) => features.release() == release,
            When::With(gate) => features.has(gate),
        }
    }
}

/// What discovery and the request path need to know, beside the rules.
#[derive(Default)]
struct Listing {
    plural: &'static str,
    when: When,
    short_names: &'static [&'static str],
    categories: &'static [&'static str],
    verbs: &'static [&'static str],
    subresources: Vec<(When, Subresource)>,
    prefix: &'static str,
    stored: Option<Version>,
    is_json: bool,
    expires: bool,
    creates_on_update: bool,
    needs_version: bool,
    returns_deleted_object: bool,
    dependents: Dependents,
    deprecation: Option<(When, &'static str)>,
}

/// One version of one built-in resource, for any release.
pub(crate) struct Row {
    listing: Listing,
    behaviour: Behaviour,
}

fn split(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

impl Row {
    /// The resource, if a server with these settings has it.
    pub(crate) fn into_resource(self, settings: Settings) -> Option<Resource> {
        let Row { listing, behaviour } = self;
        let (kind, features) = (behaviour.kind, settings.features);
        let (group, version) = split(behaviour.served.api_version);
        let mut subresources: Vec<Subresource> = listing
            .subresources
            .into_iter()
            .filter(|(when, _)| when.holds(features))
            .map(|(_, subresource)| subresource)
            .collect();
        subresources.sort_by_key(|subresource| subresource.name);
        let storage = listing.stored.map(|stored| Storage {
            prefix: listing.prefix.into(),
            api_version: stored.api_version.into(),
            encoding: if listing.is_json {
                Encoding::TypedJson(stored.schema)
            } else {
                Encoding::Protobuf(stored.schema)
            },
            expires: listing.expires,
            version_hash: storage_version_hash(
                split(stored.api_version).0,
                split(stored.api_version).1,
                kind,
            ),
        });
        listing.when.holds(features).then(|| Resource {
            group: group.into(),
            version: version.into(),
            api_version: behaviour.served.api_version.into(),
            plural: listing.plural.into(),
            singular: kind.to_lowercase().into(),
            kind: kind.into(),
            list_kind: format!("{kind}List").into(),
            is_namespaced: behaviour.is_namespaced,
            is_custom: false,
            dialect: pintle_resource::Dialect::TYPED,
            short_names: listing.short_names.iter().copied().map(Str::from).collect(),
            categories: listing.categories.iter().copied().map(Str::from).collect(),
            verbs: listing.verbs,
            subresources,
            storage,
            creates_on_update: listing.creates_on_update,
            updates_unconditionally: !listing.needs_version,
            returns_deleted_object: listing.returns_deleted_object,
            dependents: listing.dependents,
            deprecation: listing
                .deprecation
                .filter(|(when, _)| when.holds(features))
                .map(|(_, warning)| warning.into()),
            rules: Arc::new(Behaviour {
                settings,
                ..behaviour
            }),
        })
    }
}
