//! Definitions of custom resources.

use pintle_resource::Resource;
use pintle_value::{NULL, Value, value};

use crate::{Document, group_version_kind};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

impl Document {
    /// Defines the kind and its list, and returns references to them.
    pub(crate) fn define_custom(&mut self, resource: &Resource, crd: &Value) -> [Value; 2] {
        let version = crd["spec"]["versions"]
            .items()
            .iter()
            .find(|version| version["name"] == *resource.version)
            .unwrap_or(&NULL);
        let package = resource
            .group
            .rsplit('.')
            .chain([resource.version.as_str()])
            .collect::<Vec<_>>()
            .join(".");
        let [object_name, list_name] =
            [&resource.kind, &resource.list_kind].map(|kind| format!("{package}.{kind}"));

        let mut object = version["schema"]["openAPIV3Schema"].clone();
        // kubectl refuses the unknown fields of any object that has properties in v2.
        if object.is_null()
            || (!self.is_v3()
                && (object[PRESERVE].is_true() || crd["spec"]["preserveUnknownFields"].is_true()))
        {
            object = value!({"type": "object"});
        } else {
            self.publish(&mut object);
            self.add_resource_fields(&mut object, &object_name, "ObjectMeta");
        }
        let mut list = value!({
            "type": "object",
            "required": ["items"],
            "properties": {"items": {"type": "array", "items": (self.reference(&object_name))}},
        });
        self.annotate(&mut list, &list_name, "");
        self.annotate(list.at("properties").at("items"), &list_name, "items");
        self.add_resource_fields(&mut list, &list_name, "ListMeta");

        let selectable = resource
            .rules
            .selectable_fields()
            .iter()
            .map(|path| value!({"fieldPath": (path.as_str())}))
            .collect::<Value>();
        [
            (object, object_name, &resource.kind),
            (list, list_name, &resource.list_kind),
        ]
        .map(|(mut definition, name, kind)| {
            definition.set(
                "x-kubernetes-group-version-kind",
                value!([(group_version_kind(&resource.api_version, kind))]),
            );
            definition.set_or_remove("x-kubernetes-selectable-fields", selectable.clone());
            self.set_definition(&name, &definition);
            self.reference(&name)
        })
    }

    fn add_resource_fields(&mut self, schema: &mut Value, type_name: &str, metadata: &str) {
        let fields = [
            ("apiVersion", value!({"type": "string"})),
            ("kind", value!({"type": "string"})),
            ("metadata", self.define_meta(metadata)),
        ];
        for (name, mut property) in fields {
            self.annotate(&mut property, type_name, name);
            schema
                .at("properties")
                .set(name, self.wrap_reference(property));
        }
    }

    /// Spells out what the extensions imply, and for v2 drops what it cannot say.
    fn publish(&mut self, schema: &mut Value) {
        let Some(keywords) = schema.as_object_mut() else {
            return;
        };
        if !self
            .features
            .has(pintle_release::Gate::SchemaExamplesPublished)
        {
            keywords.retain(|keyword, _| !matches!(keyword, "example" | "externalDocs"));
        }
        if self.is_v3() {
            spell_out_int_or_string(schema);
        } else {
            weaken_for_v2(schema);
        }
        for (keyword, below) in schema.fields_mut().iter_mut() {
            match keyword {
                "properties" => below
                    .fields_mut()
                    .iter_mut()
                    .for_each(|(_, property)| self.publish(property)),
                "items" | "additionalProperties" => self.publish(below),
                _ => {}
            }
        }
        if schema["x-kubernetes-embedded-resource"].is_true()
            && (self.is_v3() || !schema[PRESERVE].is_true())
        {
            self.add_resource_fields(schema, "", "ObjectMeta");
            let required = schema.at("required").items_mut();
            let missing: Vec<_> = ["kind", "apiVersion"]
                .map(Value::from)
                .into_iter()
                .filter(|name| !required.contains(name))
                .collect();
            required.extend(missing);
        }
    }
}

fn spell_out_int_or_string(schema: &mut Value) {
    if !schema["x-kubernetes-int-or-string"].is_true() {
        return;
    }
    let choice = value!([{"type": "integer"}, {"type": "string"}]);
    if schema["anyOf"] == choice || schema["allOf"][0]["anyOf"] == choice {
        return;
    }
    match schema.get("anyOf") {
        None => schema.set("anyOf", choice),
        Some(_) => schema
            .at("allOf")
            .items_mut()
            .insert(0, value!({"anyOf": choice})),
    }
}

/// Leaves a schema that accepts everything the full one does.
fn weaken_for_v2(schema: &mut Value) {
    let is_nullable = |schema: &Value| schema["nullable"].is_true();
    let is_required = |name: &&Value| {
        !is_nullable(&schema["properties"][name.text()])
            && !is_nullable(&schema["additionalProperties"])
    };
    let required: Value = schema["required"]
        .items()
        .iter()
        .filter(is_required)
        .cloned()
        .collect();
    schema.set_or_remove("required", required);
    let is_open = is_nullable(schema) || schema[PRESERVE].is_true();
    let loses_type =
        is_nullable(schema) || (is_open && matches!(schema["type"].text(), "array" | "object"));
    schema.fields_mut().retain(|keyword, _| match keyword {
        "allOf" | "anyOf" | "oneOf" | "not" | "nullable" | "default" => false,
        "items" | "properties" => !is_open,
        "type" => !loses_type,
        _ => true,
    });
}
