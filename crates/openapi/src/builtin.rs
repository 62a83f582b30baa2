//! Definitions of the built-in types.

use pintle_release::Gate;
use pintle_schema::{Field, ListType, Omit, RawKind, Schema, Shape, Struct};
use pintle_value::{Value, json, value};

use crate::{Document, group_version_kind};

pub(crate) const META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1";

/// Markers that Kubernetes publishes on fields where they change nothing about merging: type, field, extension, value.
const IDLE_MARKERS: &[(&str, &str, &str, &str)] = &[
    (
        "CertificateSigningRequestSpec",
        "request@..35",
        "x-kubernetes-list-type",
        "atomic",
    ),
    (
        "CertificateSigningRequestStatus",
        "certificate@..35",
        "x-kubernetes-list-type",
        "atomic",
    ),
    (
        "APIServiceSpec",
        "caBundle",
        "x-kubernetes-list-type",
        "atomic",
    ),
    ("Status", "details@..35", "x-kubernetes-list-type", "atomic"),
    (
        "PersistentVolumeClaimStatus",
        "allocatedResourceStatuses",
        "x-kubernetes-map-type",
        "granular",
    ),
    (
        "PersistentVolumeSpec",
        "claimRef",
        "x-kubernetes-map-type",
        "granular",
    ),
];

/// Types in which one field says which of the others is set: type, that field, the others.
const UNIONS: &[(&str, &str, &[&str])] = &[
    ("AppArmorProfile", "type", &["localhostProfile"]),
    ("SeccompProfile", "type", &["localhostProfile"]),
    ("LimitResponse", "type", &["queuing"]),
    (
        "PriorityLevelConfigurationSpec",
        "type",
        &["exempt", "limited"],
    ),
    ("Subject", "kind", &["group", "serviceAccount", "user"]),
];

pub(crate) fn capitalized(word: &str) -> String {
    let mut characters = word.chars();
    characters
        .next()
        .map(|first| first.to_ascii_uppercase())
        .into_iter()
        .chain(characters)
        .collect()
}

impl Document {
    /// Defines a built-in type and all that it refers to, and returns a reference to it. Null if there is no such type.
    pub(crate) fn define_kind(&mut self, api_version: &str, name: &str) -> Value {
        pintle_api::schema_of(api_version, name)
            .map(|schema| self.describe(schema))
            .unwrap_or_default()
    }

    pub(crate) fn define_meta(&mut self, name: &str) -> Value {
        match name {
            "Patch" => self.define_scalar(&format!("{META}.Patch"), value!({"type": "object"})),
            _ => self.define_kind("meta.k8s.io/v1", name),
        }
    }

    /// Sets the description of a type or field, if there is one. All lists and all kinds have some fields in common.
    pub(crate) fn annotate(&self, schema: &mut Value, type_name: &str, field: &str) {
        let common = || {
            matches!(field, "apiVersion" | "kind" | "metadata")
                .then(|| self.descriptions.get("io.k8s.api.core.v1.ConfigMap", field))?
        };
        let item = type_name
            .rsplit('.')
            .next()
            .and_then(|name| name.strip_suffix("List"));
        let text = match (self.descriptions.get(type_name, field), item, field) {
            (Some(own), ..) => Some(own.into()),
            (_, Some(item), "" | "items") => Some(format!("A list of {item} objects.")),
            (_, _, "object") if type_name.ends_with(".WatchEvent") => {
                Some("The object's new or last state, or a Status for an error.".into())
            }
            (_, Some(_), "metadata") => Some("Standard list metadata.".into()),
            _ => common().map(String::from),
        };
        schema.set_or_remove("description", text);
    }

    /// The schema of a value: a reference for a named type, which is then defined.
    pub(crate) fn describe(&mut self, schema: &Schema) -> Value {
        let date_time = || value!({"type": "string", "format": "date-time"});
        let (name, definition) = match &schema.shape {
            Shape::Bool => return value!({"type": "boolean"}),
            Shape::Int32 => return value!({"type": "integer", "format": "int32"}),
            Shape::Int64 => return value!({"type": "integer", "format": "int64"}),
            Shape::Number => return value!({"type": "number", "format": "double"}),
            Shape::String => return value!({"type": "string"}),
            Shape::Bytes => return value!({"type": "string", "format": "byte"}),
            Shape::Any => return Value::object(),
            Shape::List(list) => {
                return value!({"type": "array", "items": (self.describe_member(&list.items))});
            }
            Shape::Dict(dict) => {
                return value!({
                    "type": "object",
                    "additionalProperties": (self.describe_member(&dict.values)),
                });
            }
            Shape::Struct(declared) => return self.define_struct(declared),
            Shape::Time => (format!("{META}.Time"), date_time()),
            Shape::MicroTime => (format!("{META}.MicroTime"), date_time()),
            Shape::Raw(RawKind::FieldSet) => {
                (format!("{META}.FieldsV1"), value!({"type": "object"}))
            }
            Shape::Raw(RawKind::Extension) => (
                "io.k8s.apimachinery.pkg.runtime.RawExtension".into(),
                value!({"type": "object"}),
            ),
            Shape::Raw(RawKind::Json) => (
                "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSON".into(),
                Value::object(),
            ),
            Shape::Quantity => (
                "io.k8s.apimachinery.pkg.api.resource.Quantity".into(),
                self.either(["string", "number"]),
            ),
            Shape::IntOrString => {
                let mut definition = self.either(["integer", "string"]);
                definition.set("format", "int-or-string");
                (
                    "io.k8s.apimachinery.pkg.util.intstr.IntOrString".into(),
                    definition,
                )
            }
        };
        self.define_scalar(&name, definition)
    }

    /// v2 cannot offer a choice of types, and calls such a value a string.
    fn either(&self, [first, second]: [&str; 2]) -> Value {
        if self.is_v3() {
            value!({"oneOf": [{"type": first}, {"type": second}]})
        } else {
            value!({"type": "string"})
        }
    }

    fn define_scalar(&mut self, name: &str, mut definition: Value) -> Value {
        if !self.definitions.contains_key(name) {
            self.annotate(&mut definition, name, "");
            self.set_definition(name, &definition);
        }
        self.reference(name)
    }

    fn describe_member(&mut self, schema: &Schema) -> Value {
        let mut member = self.describe(schema);
        if let Some(zero) = implied_default(schema).filter(|zero| {
            self.is_v3() && !(zero.as_object().is_some() && self.features.has(Gate::LeanOpenApi))
        }) {
            member.set("default", zero);
        }
        self.wrap_reference(member)
    }

    fn define_struct(&mut self, declared: &Struct) -> Value {
        if declared.is_choice || self.definitions.contains_key(declared.name) {
            return self.define_scalar(declared.name, Value::object());
        }
        // Holds the name's place, because some types refer to themselves.
        self.definitions.insert(declared.name.into(), Vec::new());
        let short_name = declared.name.rsplit('.').next().unwrap_or_default();
        let release = self.features.release();
        let fields: Vec<_> = declared
            .fields
            .iter()
            .filter(|field| release.is_in(&field.releases))
            .collect();
        let mut definition = value!({"type": "object"});
        self.annotate(&mut definition, declared.name, "");
        for field in &fields {
            let property = self.describe_field(declared.name, short_name, field);
            definition.at("properties").set(&field.name, property);
        }
        definition.set_or_remove(
            "required",
            fields
                .iter()
                .filter(|field| release.is_in(&field.required_in))
                .map(|field| Value::from(field.name.as_str()))
                .collect::<Value>(),
        );
        definition.set_or_remove(
            "x-kubernetes-group-version-kind",
            self.kinds_of(declared, short_name),
        );
        // The one field that overrides its type's marker has a copy of that type.
        definition.set_or_remove(
            "x-kubernetes-map-type",
            (declared.is_atomic || short_name == "ObjectReference").then_some("atomic"),
        );
        if let Some((_, discriminator, members)) = UNIONS.iter().find(|(name, _, members)| {
            *name == short_name
                && members
                    .iter()
                    .all(|member| declared.field(member).is_some())
        }) {
            let members = Value::Object(
                members
                    .iter()
                    .map(|member| (*member, capitalized(member)))
                    .collect(),
            );
            definition.set(
                "x-kubernetes-unions",
                value!([{"discriminator": (*discriminator), "fields-to-discriminateBy": members}]),
            );
        }
        if short_name == "PodSchedulingGroup" {
            definition.set(
                "x-kubernetes-unions",
                value!([{"fields-to-discriminateBy": {"podGroupName": "PodGroupName"}}]),
            );
        }
        self.set_definition(declared.name, &definition);
        self.reference(declared.name)
    }

    fn kinds_of(&self, declared: &Struct, short_name: &str) -> Value {
        let is_this = |declaration: &&pintle_api::Declaration| {
            declaration
                .schema
                .as_struct()
                .is_some_and(|other| other.name == declared.name)
        };
        let api_versions = match pintle_api::types()
            .iter()
            .find(is_this)
            .map(|declaration| declaration.api_version)
        {
            Some("meta.k8s.io/v1") if matches!(short_name, "DeleteOptions" | "WatchEvent") => self
                .api_versions
                .iter()
                .map(|version| version.as_str())
                .filter(|version| {
                    *version == "v1"
                        || self
                            .only_version
                            .as_ref()
                            .is_none_or(|only| only == version)
                })
                .collect(),
            Some("meta.k8s.io/v1") if declared.is_resource => vec!["v1"],
            Some(own) if declared.is_resource => vec![own],
            _ => Vec::new(),
        };
        api_versions
            .into_iter()
            .map(|api_version| group_version_kind(api_version, short_name))
            .collect()
    }

    fn describe_field(&mut self, type_name: &str, short_name: &str, field: &Field) -> Value {
        let mut property = self.describe(&field.schema);
        self.annotate(&mut property, type_name, &field.name);
        // The newest release may have dropped an alpha field, and with it its description.
        if property.get("description").is_none() && !field.gates.is_empty() {
            property.set(
                "description",
                format!("Needs the feature gate {}.", field.gates),
            );
        }
        let choices = field
            .enumeration
            .iter()
            .filter_map(|choice| self.features.applicable(choice));
        let choices: Value = choices.map(Value::from).collect();
        if !choices.items().is_empty() && self.features.has(Gate::OpenAPIEnums) {
            let holder = ["items", "additionalProperties"]
                .into_iter()
                .find(|keyword| property.get(keyword).is_some());

            match holder {
                Some(keyword) => property.at(keyword).set("enum", choices),
                None => property.set("enum", choices),
            }
        }
        let is_always_written =
            !field.is_optional && (field.omit == Omit::Never || field.schema.as_struct().is_some());
        let default = json::parse(field.published_default.as_bytes())
            .ok()
            .or_else(|| implied_default(&field.schema).filter(|_| is_always_written));
        if let Some(default) = default.filter(|_| self.is_v3()) {
            property.set("default", default);
        }
        match &field.schema.shape {
            Shape::Dict(dict) if dict.is_atomic => property.set("x-kubernetes-map-type", "atomic"),
            Shape::List(list) => mark_list(list.list_type.as_ref(), &mut property),
            _ => {}
        }
        property.set_or_remove("x-kubernetes-patch-strategy", field.patch_strategy);
        property.set_or_remove("x-kubernetes-patch-merge-key", field.merge_key);
        for (.., extension, marker) in IDLE_MARKERS.iter().filter(|(owner, name, ..)| {
            *owner == short_name && self.features.applicable(name) == Some(&field.name)
        }) {
            property.set(extension, *marker);
        }
        self.wrap_reference(property)
    }
}

fn mark_list(list_type: Option<&ListType>, property: &mut Value) {
    let marker = match list_type {
        None => return,
        Some(ListType::Atomic) => "atomic",
        Some(ListType::Set) => "set",
        Some(ListType::Map(keys)) => {
            property.set(
                "x-kubernetes-list-map-keys",
                keys.iter()
                    .map(|key| Value::from(key.as_str()))
                    .collect::<Value>(),
            );
            "map"
        }
    };
    property.set("x-kubernetes-list-type", marker);
}

/// The zero value that v3 publishes as the default of what cannot be unset.
fn implied_default(schema: &Schema) -> Option<Value> {
    match &schema.shape {
        Shape::Bool | Shape::Int32 | Shape::Int64 | Shape::Number | Shape::String => {
            Some(schema.zero())
        }
        Shape::Struct(declared) if !declared.is_choice => Some(Value::object()),
        _ => None,
    }
}
