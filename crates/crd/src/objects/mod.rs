//! The resources that a CRD defines.

mod rules;
mod table;

use std::cmp::Ordering;
use std::sync::{Arc, OnceLock};

use pintle_kinds::storage_version_hash;
use pintle_release::Features;
use pintle_resource::{Dependents, Encoding, Resource, Storage, Subresource};
use pintle_schema::{DecodeError, Link, Schema};
use pintle_value::{Str, Value, format_str, value};

use self::rules::CustomRules;
pub(crate) use self::table::{column, name_column};
use crate::structural::{Node, Place};

/// Reads the whole CRD again, in v1, from wherever it is kept.
pub type Reread = Box<dyn Fn() -> Value + Send + Sync>;

/// A CRD, kept small: it holds no schema until one of its versions is used.
pub struct Definition {
    outline: Value,
    source: Reread,
    features: Features,
    /// In the order of `spec.versions`.
    compiled: Box<[OnceLock<Compiled>]>,
}

struct Compiled {
    root: Node,
    schema: Link<Schema>,
}

impl Definition {
    /// Takes a stored CRD in v1.
    pub fn new(crd: &Value, source: Reread, features: Features) -> Arc<Self> {
        let mut outline = crd.clone();
        let versions = outline.at("spec").at("versions").items_mut();
        versions
            .iter_mut()
            .for_each(|version| drop(version.remove("schema")));
        let compiled = versions.iter().map(|_| OnceLock::new()).collect();
        outline.metadata_mut().remove("managedFields");
        // It repeats the whole CRD.
        outline
            .metadata_mut()
            .at("annotations")
            .remove("kubectl.kubernetes.io/last-applied-configuration");
        Arc::new(Self {
            outline,
            source,
            features,
            compiled,
        })
    }

    /// The CRD without its schemas and other bulk.
    pub fn outline(&self) -> &Value {
        &self.outline
    }

    /// The whole CRD. It is decoded anew on each call.
    pub fn load(&self) -> Value {
        (self.source)()
    }

    fn versions(&self) -> &[Value] {
        self.outline["spec"]["versions"].items()
    }

    fn api_version(&self, version: &Value) -> Str {
        format_str!(
            "{}/{}",
            self.outline["spec"]["group"].text(),
            version["name"].text()
        )
    }

    fn storage_index(&self) -> usize {
        self.versions()
            .iter()
            .position(|version| version["storage"].is_true())
            .unwrap_or(0)
    }

    /// The names of the versions that are served.
    pub fn served_versions(&self) -> impl Iterator<Item = &str> {
        self.versions()
            .iter()
            .filter(|version| version["served"].is_true())
            .map(|version| version["name"].text())
    }

    /// A row for each version, served or not.
    pub fn resources(self: &Arc<Self>) -> Vec<Resource> {
        (0..self.versions().len())
            .map(|index| self.resource(index))
            .collect()
    }

    /// The row of the storage version, which need not be served.
    pub fn stored(self: &Arc<Self>) -> Resource {
        self.resource(self.storage_index())
    }

    fn resource(self: &Arc<Self>, index: usize) -> Resource {
        let spec = &self.outline["spec"];
        let names = &self.outline["status"]["acceptedNames"];
        let (version, name) = (&spec["versions"][index], |field: &str| {
            Str::from(names[field].text())
        });
        let stored = &spec["versions"][self.storage_index()];
        let subresources = [
            ("status", None),
            ("scale", Some(("autoscaling/v1", "Scale"))),
        ]
        .into_iter();
        Resource {
            group: spec["group"].text().into(),
            version: version["name"].text().into(),
            api_version: self.api_version(version),
            plural: name("plural"),
            singular: name("singular"),
            kind: name("kind"),
            list_kind: name("listKind"),
            is_namespaced: spec["scope"] == "Namespaced",
            dialect: pintle_resource::Dialect::UNSTRUCTURED,
            short_names: names["shortNames"].texts().map(Str::from).collect(),
            categories: names["categories"].texts().map(Str::from).collect(),
            verbs: &[
                "delete",
                "deletecollection",
                "get",
                "list",
                "patch",
                "create",
                "update",
                "watch",
            ],
            subresources: subresources
                .filter(|(name, _)| version["subresources"].get(name).is_some())
                .map(|(name, exchanges)| Subresource {
                    name,
                    verbs: &["get", "patch", "update"],
                    exchanges,
                })
                .collect(),
            storage: Some(Storage {
                prefix: format_str!(
                    "{}/{}",
                    spec["group"].text(),
                    spec["names"]["plural"].text()
                ),
                version_hash: storage_version_hash(
                    spec["group"].text(),
                    stored["name"].text(),
                    &name("kind"),
                    self.features,
                ),
                api_version: self.api_version(stored),
                encoding: Encoding::CustomJson,
                expires: false,
            }),
            creates_on_update: false,
            updates_unconditionally: false,
            returns_deleted_object: false,
            dependents: Dependents::Deleted,
            deprecation: version["deprecated"]
                .is_true()
                .then(|| self.deprecation(version)),
            rules: Arc::new(CustomRules::new(self.clone(), index)),
        }
    }

    fn deprecation(&self, version: &Value) -> String {
        if let Some(own) = version["deprecationWarning"].as_str() {
            return own.into();
        }
        let kind = self.outline["spec"]["names"]["kind"].text();
        let by_priority =
            |a: &&Value, b: &&Value| compare_versions(a["name"].text(), b["name"].text());
        let current = self
            .versions()
            .iter()
            .filter(|other| other["served"].is_true() && !other["deprecated"].is_true());
        let successor = current
            .min_by(by_priority)
            .filter(|best| by_priority(best, &version).is_lt());
        let advice = successor
            .map(|best| format!("; use {} {kind}", self.api_version(best)))
            .unwrap_or_default();
        format!("{} {kind} is deprecated{advice}", self.api_version(version))
    }

    fn compiled(&self, index: usize) -> &Compiled {
        self.compiled[index].get_or_init(|| {
            let crd = self.load();
            let anything = value!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
            let root = Node::root(
                crd["spec"]["versions"][index]["schema"]
                    .get("openAPIV3Schema")
                    .unwrap_or(&anything),
                self.features,
            );
            let schema = if self.keeps_everything() {
                Node::root(&anything, self.features).merge_schema(true)
            } else {
                root.merge_schema(false)
            };
            Compiled { root, schema }
        })
    }

    /// Only a CRD that was created through v1beta1 can turn pruning off.
    fn keeps_everything(&self) -> bool {
        self.outline["spec"]["preserveUnknownFields"].is_true()
    }

    fn prune(&self, index: usize, object: &mut Value) -> Result<Vec<String>, DecodeError> {
        let mut unknown = Vec::new();
        if self.keeps_everything() {
            Node {
                is_resource: true,
                preserves_unknown: true,
                ..Node::default()
            }
            .prune(object, Place::Root, &mut unknown)?;
        } else {
            self.compiled(index)
                .root
                .prune(object, Place::Root, &mut unknown)?;
        }
        Ok(unknown)
    }

    fn index_of(&self, object: &Value) -> Option<usize> {
        let (_, name) = object.api_version().split_once('/')?;
        self.versions()
            .iter()
            .position(|version| version["name"] == name)
    }

    /// Prunes and defaults an object by the present schema of its own version, as every read and conversion starts by doing.
    pub fn refresh(&self, object: &mut Value) {
        if let Some(index) = self.index_of(object) {
            // Malformed metadata that is already stored must not make an object unreadable.
            let _ = self.prune(index, object);
            let root = &self.compiled(index).root;
            root.apply_defaults(object);
            root.drop_nulls(object);
        }
    }

    /// Finishes a conversion: the new version's schema prunes, but does not default.
    pub fn settle_converted(&self, object: &mut Value) {
        if let Some(index) = self.index_of(object) {
            let _ = self.prune(index, object);
        }
    }
}

/// Orders version names by priority, the preferred first: `v2`, `v1`, `v2beta1`, `v1alpha1`, then any others by name.
pub fn compare_versions(a: &str, b: &str) -> Ordering {
    let rank = |version: &str| {
        let number = |digits: &str| {
            digits
                .parse::<u64>()
                .ok()
                .filter(|_| !digits.starts_with('+'))
        };
        let rest = version.strip_prefix('v')?;
        match (rest.split_once("beta"), rest.split_once("alpha")) {
            (Some((major, minor)), _) => Some((1, number(major)?, number(minor)?)),
            (_, Some((major, minor))) => Some((0, number(major)?, number(minor)?)),
            _ => Some((2, number(rest)?, 0)),
        }
    };
    rank(b).cmp(&rank(a)).then_with(|| a.cmp(b))
}
