//! How a built-in resource is declared: a [`Kind`] collects typed functions into an untyped [`Row`],
//! which then serves as the resource's [`Rules`](pintle_resource::Rules).

pub(crate) mod cells;
mod kind;
mod run;

use std::sync::{Arc, OnceLock};

pub(crate) use kind::Kind;
use pintle_release::{ApiLifecycle, Features, Gate};
use pintle_request::{Notes, User};
use pintle_resource::checks::Rule;
use pintle_resource::{Dependents, Encoding, Resource, Storage, Subresource, Withheld};
use pintle_schema::Schema;
use pintle_value::{FieldErrors, Status, Str, Value};

use crate::version_hash::storage_version_hash;

/// The server's options that rules depend on.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settings {
    pub features: Features,
    pub allow_privileged: bool,
}

/// The circumstances of a write.
pub(crate) struct Circumstances<'a> {
    pub settings: &'a Settings,
    pub user: &'a User,
    withheld: &'a Withheld,
    has_withheld: std::cell::Cell<bool>,
}

impl Circumstances<'_> {
    pub(crate) fn has(&self, gate: Gate) -> bool {
        self.settings.features.has(gate)
    }

    /// Drops the fields that the server withholds. That follows preparation anyway, but must come before counting changes.
    pub(crate) fn withhold(&self, object: &mut Value, old: Option<&Value>) {
        self.has_withheld.set(true);
        self.withheld
            .remove(object, old.unwrap_or(&pintle_value::NULL));
    }
}

type Edit = Arc<dyn Fn(&mut Value, Features) + Send + Sync>;
type Prepare = Arc<dyn Fn(&mut Value, Option<&Value>, &Circumstances<'_>) + Send + Sync>;
type Inspect<Findings> =
    Arc<dyn Fn(&Value, Option<&Value>, &Settings, &mut Findings) + Send + Sync>;
type Read<T> = Arc<dyn Fn(&Value) -> T + Send + Sync>;

/// The rules for writes to the object itself, or to one subresource.
#[derive(Clone, Default)]
struct WriteRules {
    subresource: &'static str,
    /// Each may end in `@` and the conditions under which it counts.
    reset_fields: Vec<&'static str>,
    prepare: Vec<Prepare>,
    /// Rules for the object alone. An update may keep a fault that the stored object has.
    validate: Vec<Inspect<FieldErrors>>,
    validate_change: Vec<Inspect<FieldErrors>>,
    warn: Vec<Inspect<Vec<String>>>,
    warn_of_invalid: Vec<Inspect<Vec<String>>>,
}

#[derive(Clone)]
struct Column {
    name: &'static str,
    cell_type: &'static str,
    format: &'static str,
    is_wide: bool,
    /// The conditions under which it is shown; empty if always.
    when: &'static str,
    cell: Read<Value>,
}

/// A type in one version.
#[derive(Clone, Copy)]
struct Version {
    api_version: &'static str,
    schema: &'static Schema,
}

/// What a server keeps of a row to act on objects.
#[derive(Clone)]
struct Behaviour {
    settings: Settings,
    /// Of the hub, for preparation.
    withheld: OnceLock<Arc<Withheld>>,
    /// Of the served version, for requests.
    unreleased: OnceLock<Arc<Withheld>>,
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
    /// The rule for names while a gate is on.
    gated_name_rule: Option<(Gate, Rule)>,
    /// Gives faults the form that they have in the release.
    restate: fn(&mut FieldErrors, Features),
    defaults: Vec<Edit>,
    /// Those that are left to do when the spec is the stored one.
    defaults_beside_spec: Option<Edit>,
    /// Whether the defaults are written for the hub, rather than for the served version.
    defaults_in_hub: bool,
    canonicalize: Vec<Edit>,
    /// The object's own come first.
    hooks: Vec<WriteRules>,
    field_names: Vec<Str>,
    field_aliases: Vec<(&'static str, usize)>,
    field_readers: Vec<Read<Str>>,
    field_parts: &'static [pintle_schema::protobuf::Excerpt],
    selects_namespace: bool,
    columns: Vec<Column>,
    row_conditions: Option<Read<Value>>,
    row_parts: &'static [pintle_schema::protobuf::Excerpt],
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

/// What discovery and the request path need to know, beside the rules.
#[derive(Clone, Default)]
struct Listing {
    plural: &'static str,

    short_names: &'static [&'static str],
    categories: &'static [&'static str],
    verbs: &'static [&'static str],
    subresources: Vec<(Option<Gate>, Subresource)>,
    prefix: &'static str,
    stored: Option<Version>,
    is_json: bool,
    expires: bool,
    creates_on_update: bool,
    needs_version: bool,
    returns_deleted_object: bool,
    dependents: Dependents,
}

/// One version of one built-in resource, for any release.
#[derive(Clone)]
pub(crate) struct Row {
    listing: Listing,
    behaviour: Behaviour,
}

fn split(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

impl Row {
    /// Whether its rules are for this resource, in whichever version.
    pub(crate) fn is_for(&self, api: &ApiLifecycle) -> bool {
        self.listing.plural == api.plural && split(self.api_version()).0 == api.within.group
    }

    pub(crate) fn api_version(&self) -> &'static str {
        self.behaviour.served.api_version
    }

    /// The resource as this API serves it. A version without a row of its own has the rules of this one.
    pub(crate) fn serve(mut self, api: &ApiLifecycle, settings: Settings) -> Option<Resource> {
        let (kind, features) = (self.behaviour.kind, settings.features);
        let api_version = api.within.api_version;
        let schema = pintle_api::schema_of(api_version, kind)?;
        self.behaviour.served = Version {
            api_version,
            schema,
        };
        if let Some(stored) = api.stored_version(features) {
            // An alpha version has no facts, and the shape of the beta that followed it.
            let schema = pintle_api::schema_of(stored.api_version, kind).unwrap_or(schema);
            self.listing.stored = Some(Version {
                api_version: stored.api_version,
                schema,
            });
        }
        Some(Resource {
            deprecation: api.deprecation(kind, features),
            ..self.into_resource(settings)
        })
    }

    pub(crate) fn into_resource(self, settings: Settings) -> Resource {
        let Row {
            listing,
            mut behaviour,
        } = self;
        for rules in &mut behaviour.hooks {
            rules.reset_fields = rules
                .reset_fields
                .iter()
                .filter_map(|path| settings.features.applicable(path))
                .collect();
        }
        behaviour
            .columns
            .retain(|column| column.when.is_empty() || settings.features.meets(column.when));
        if let Some((_, rule)) = behaviour
            .gated_name_rule
            .filter(|(gate, _)| settings.features.has(*gate))
        {
            behaviour.name_rule = Some(rule);
        }
        let (kind, features) = (behaviour.kind, settings.features);
        let (group, version) = split(behaviour.served.api_version);
        let mut subresources: Vec<Subresource> = listing
            .subresources
            .into_iter()
            .filter(|(gate, _)| gate.is_none_or(|gate| features.has(gate)))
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
            version_hash: {
                let (group, version) = split(stored.api_version);
                storage_version_hash(group, version, kind, features)
            },
        });
        Resource {
            group: group.into(),
            version: version.into(),
            api_version: behaviour.served.api_version.into(),
            plural: listing.plural.into(),
            singular: kind.to_lowercase().into(),
            kind: kind.into(),
            list_kind: format!("{kind}List").into(),
            is_namespaced: behaviour.is_namespaced,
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
            deprecation: None,
            rules: Arc::new(Behaviour {
                settings,
                ..behaviour
            }),
        }
    }
}
