//! OpenAPI documents: v3 for one group-version, and v2 for everything, as JSON or as protobuf.
//!
//! A [`Document`] encodes each path and definition as it is added, so that a large one never exists as a tree.

mod builtin;
mod custom;
mod operations;
mod parts;
mod paths;
mod protobuf;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use pintle_descriptions::Descriptions;
use pintle_release::Features;
use pintle_resource::Resource;
use pintle_value::{Str, Value, json, value};

pub use self::parts::{Part, assemble};

/// The forms that a document can take.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DocumentFormat {
    /// OpenAPI 3.0, as JSON.
    V3,
    /// Swagger 2.0, as JSON.
    V2,
    /// Swagger 2.0, as gnostic's protobuf.
    V2Protobuf,
}

/// Encoded entries by name.
type Section = BTreeMap<String, Vec<u8>>;

/// A document in the making.
pub struct Document {
    format: DocumentFormat,
    features: Features,
    /// The built-in group-versions, in each of which `DeleteOptions` and `WatchEvent` are kinds.
    api_versions: Vec<Str>,
    /// The one among them that a v3 document is about, in a release that lists no others.
    only_version: Option<Str>,
    descriptions: Descriptions,
    paths: Section,
    definitions: Section,
    parameters: Section,
}

impl Document {
    /// An empty document for a server with these features, whose built-in group-versions are `api_versions`.
    pub fn new(format: DocumentFormat, features: Features, api_versions: Vec<Str>) -> Self {
        let (paths, definitions, parameters) = Default::default();
        Self {
            format,
            features,
            api_versions,
            only_version: None,
            descriptions: Descriptions::load(),
            paths,
            definitions,
            parameters,
        }
    }

    /// Adds a built-in resource.
    pub fn add_builtin(&mut self, resource: &Resource) {
        if self.is_v3() && self.features.has(pintle_release::Gate::LeanOpenApi) {
            self.only_version = Some(resource.api_version.clone());
        }
        self.add_discovery_paths(resource);
        let [object, list] = [&resource.kind, &resource.list_kind]
            .map(|kind| self.define_kind(&resource.api_version, kind));
        self.add_resource_paths(resource, &object, &list);
    }

    /// Adds one version of a custom resource, given its whole CRD.
    pub fn add_custom(&mut self, resource: &Resource, crd: &Value) {
        let [object, list] = self.define_custom(resource, crd);
        self.add_resource_paths(resource, &object, &list);
    }

    /// Adds the paths under `prefix` from another server's v2 document, and the definitions that this one lacks.
    pub fn merge(&mut self, other: &Value, prefix: &str) {
        for (path, item) in other["paths"]
            .fields()
            .iter()
            .filter(|(path, _)| path.starts_with(prefix))
        {
            self.set_path(path.into(), item);
        }
        for (name, schema) in other["definitions"].fields().iter() {
            if !self.definitions.contains_key(name) {
                self.set_definition(name, schema);
            }
        }
        for (name, parameter) in other["parameters"].fields().iter() {
            self.parameters
                .insert(name.into(), self.encode(parameter, protobuf::parameter));
        }
    }

    fn is_v3(&self) -> bool {
        self.format == DocumentFormat::V3
    }

    fn encode(&self, value: &Value, as_protobuf: fn(&Value) -> Vec<u8>) -> Vec<u8> {
        let mut encoded = if self.format == DocumentFormat::V2Protobuf {
            as_protobuf(value)
        } else {
            json::to_vec(value)
        };
        encoded.shrink_to_fit();
        encoded
    }

    fn set_path(&mut self, path: String, item: &Value) {
        self.paths
            .insert(path, self.encode(item, protobuf::path_item));
    }

    fn set_definition(&mut self, name: &str, schema: &Value) {
        self.definitions
            .insert(name.into(), self.encode(schema, protobuf::schema));
    }

    fn reference(&self, name: &str) -> Value {
        let section = if self.is_v3() {
            "components/schemas"
        } else {
            "definitions"
        };
        value!({"$ref": (format!("#/{section}/{name}"))})
    }

    /// In v3 a reference may have no siblings, so one that has some moves into `allOf`.
    fn wrap_reference(&self, mut schema: Value) -> Value {
        if self.is_v3()
            && schema.fields().len() > 1
            && let Some(target) = schema.remove("$ref")
        {
            schema.set("allOf", value!([{"$ref": target}]));
        }
        schema
    }
}

fn group_version_kind(api_version: &str, kind: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    value!({"group": group, "version": version, "kind": kind})
}
