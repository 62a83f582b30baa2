//! The CustomResourceDefinition kind itself.

pub(crate) mod conditions;
mod presentation;
mod schema_validation;
mod stored_form;
mod validation;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use pintle_api::{Type, apiextensions_v1, apiextensions_v1beta1};
use pintle_kinds::storage_version_hash;
use pintle_release::Features;
use pintle_request::Notes;
use pintle_resource::meta::validate_metadata;
use pintle_resource::{
    ColumnDefinition, Dependents, Encoding, Resource, Rules, Storage, Subresource, Withheld, Write,
};
use pintle_schema::Schema;
use pintle_value::{FieldErrors, Status, Value, names, value};

use self::conditions::{CLEANUP_FINALIZER, set_condition};
use self::stored_form::{V1, V1BETA1, to_v1, to_v1beta1};
use crate::objects::{column, name_column};
use crate::structural::unknown_format;

const KIND: &str = "CustomResourceDefinition";

/// The row of `customresourcedefinitions.apiextensions.k8s.io`.
pub fn definitions(features: Features) -> Resource {
    Resource {
        group: "apiextensions.k8s.io".into(),
        version: "v1".into(),
        api_version: V1.into(),
        plural: "customresourcedefinitions".into(),
        singular: "customresourcedefinition".into(),
        kind: KIND.into(),
        list_kind: "CustomResourceDefinitionList".into(),
        is_namespaced: false,
        dialect: pintle_resource::Dialect::TYPED,
        short_names: vec!["crd".into(), "crds".into()],
        categories: vec!["api-extensions".into()],
        verbs: Resource::ALL_VERBS,
        subresources: vec![Subresource {
            name: "status",
            verbs: &["get", "patch", "update"],
            exchanges: None,
        }],
        storage: Some(Storage {
            prefix: "apiextensions.k8s.io/customresourcedefinitions".into(),
            api_version: V1BETA1.into(),
            encoding: Encoding::TypedJson(apiextensions_v1beta1::CustomResourceDefinition::SCHEMA),
            expires: false,
            version_hash: storage_version_hash("apiextensions.k8s.io", "v1beta1", KIND, features),
        }),
        creates_on_update: false,
        updates_unconditionally: false,
        returns_deleted_object: false,
        dependents: Dependents::Deleted,
        deprecation: None,
        rules: Arc::new(DefinitionRules {
            features,
            unreleased: OnceLock::new(),
            withheld: OnceLock::new(),
        }),
    }
}

struct DefinitionRules {
    features: Features,
    unreleased: OnceLock<Withheld>,
    withheld: OnceLock<Withheld>,
}

const SCHEMA: &Schema = apiextensions_v1::CustomResourceDefinition::SCHEMA;

impl Rules for DefinitionRules {
    fn schema(&self) -> &Schema {
        SCHEMA
    }

    fn drop_unreleased(&self, crd: &mut Value, old: &Value) -> Vec<String> {
        self.unreleased
            .get_or_init(|| Withheld::unreleased(SCHEMA, self.features))
            .remove(crd, old)
    }

    fn default(&self, crd: &mut Value) {
        let spec = crd.at("spec");
        let names = spec.at("names");
        if names["singular"].is_zero() {
            names.set("singular", names["kind"].text().to_lowercase());
        }
        if names["listKind"].is_zero() && !names["kind"].is_zero() {
            names.set("listKind", format!("{}List", names["kind"].text()));
        }
        if spec["conversion"].is_null() {
            spec.set("conversion", value!({"strategy": "None"}));
        }
        let service = &spec["conversion"]["webhook"]["clientConfig"]["service"];
        if !service.is_null() && service["port"].is_null() {
            spec.at("conversion")
                .at("webhook")
                .at("clientConfig")
                .at("service")
                .set("port", 443);
        }
        if crd["status"]["storedVersions"].is_zero() {
            note_storage_version(crd);
        }
    }

    fn prepare(&self, write: Write<'_>, crd: &mut Value) {
        let withheld = self
            .withheld
            .get_or_init(|| Withheld::all(SCHEMA, self.features));
        withheld.remove(crd, write.old.unwrap_or(&pintle_value::NULL));
        match write.old {
            Some(old) if write.subresource == "status" => return crd.copy_field("spec", old),
            Some(old) => {
                crd.copy_field("status", old);
                if crd["spec"] != old["spec"] {
                    crd.metadata_mut()
                        .set("generation", old.generation().saturating_add(1));
                }
            }
            None => {
                crd.remove("status");
                crd.metadata_mut().set("generation", 1);
            }
        }
        note_storage_version(crd);
    }

    fn validate(&self, write: Write<'_>, crd: &Value, errors: &mut FieldErrors) {
        validate_metadata(crd, write.old, false, names::dns_subdomain, errors);
        if write.subresource == "status" {
            return validation::validate_status(crd, errors);
        }
        validation::validate(
            &to_v1beta1(crd.clone()),
            write.old.cloned().map(to_v1beta1).as_ref(),
            self.features,
            errors,
        );
    }

    fn warn(&self, write: Write<'_>, crd: &Value, notes: &Notes) {
        if write.old.is_some_and(|old| old["spec"] == crd["spec"]) {
            return;
        }
        let unknown_formats = |crd| unknown_formats(crd, self.features);
        for format in
            unknown_formats(crd).difference(&write.old.map(unknown_formats).unwrap_or_default())
        {
            notes.warn(format!("unrecognized format {format:?}"));
        }
    }

    fn reset_fields(&self, subresource: &str) -> &[&'static str] {
        if subresource == "status" {
            &["metadata", "spec"]
        } else {
            &["status"]
        }
    }

    fn convert(&self, crd: Value, api_version: &str) -> Result<Value, Status> {
        Ok(if api_version == V1BETA1 {
            to_v1beta1(crd)
        } else {
            to_v1(crd)
        })
    }

    fn columns(&self) -> Vec<ColumnDefinition> {
        vec![
            name_column(),
            column("Created At", "date", "When the definition was created."),
        ]
    }

    fn row(&self, crd: &Value) -> Value {
        value!({"cells": [(crd.name()), (crd.metadata()["creationTimestamp"].clone())]})
    }

    fn deletion_stage(&self) -> Option<fn(&mut Value)> {
        Some(|crd| {
            if !crd
                .finalizers()
                .any(|finalizer| finalizer == CLEANUP_FINALIZER)
            {
                crd.metadata_mut()
                    .at("finalizers")
                    .items_mut()
                    .push(CLEANUP_FINALIZER.into());
            }
            set_condition(
                crd.at("status"),
                "Terminating",
                true,
                "InstanceDeletionPending",
                "the deletion of its objects is about to begin",
            );
        })
    }
}

fn note_storage_version(crd: &mut Value) {
    let storage = crd["spec"]["versions"]
        .items()
        .iter()
        .find(|version| version["storage"].is_true())
        .map(|version| version["name"].clone());
    if let Some(name) =
        storage.filter(|name| !crd["status"]["storedVersions"].items().contains(name))
    {
        crd.at("status").at("storedVersions").items_mut().push(name);
    }
}

fn unknown_formats(crd: &Value, features: Features) -> BTreeSet<&str> {
    let mut pending: Vec<_> = crd["spec"]["versions"]
        .items()
        .iter()
        .map(|version| &version["schema"]["openAPIV3Schema"])
        .collect();
    let mut unknown = BTreeSet::new();
    while let Some(schema) = pending.pop() {
        for (keyword, value) in schema.fields().iter() {
            match keyword {
                "format" => unknown.extend(unknown_format(schema, features)),
                "properties" => pending.extend(value.fields().values()),
                "allOf" | "anyOf" | "oneOf" => pending.extend(value.items()),
                "items" | "additionalProperties" | "not" => pending.push(value),
                _ => {}
            }
        }
    }
    unknown
}
