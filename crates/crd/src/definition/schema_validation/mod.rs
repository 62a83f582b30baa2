//! Checks that a schema is structural, uses only supported keywords, and has valid defaults.

mod defaults;
mod lists;
mod rules;

use std::collections::HashMap;

use pintle_release::Features;
use pintle_value::go_regex::{self, RegexError};
use pintle_value::{FieldErrors, Value, value};

use self::defaults::validate_defaults;
use self::rules::validate_rules;
use crate::structural::{Node, Place, is_resource_field};

const TYPES: &[&str] = &["array", "boolean", "integer", "number", "object", "string"];
const UNSUPPORTED: &[&str] = &[
    "$ref",
    "$schema",
    "additionalItems",
    "definitions",
    "dependencies",
    "id",
    "patternProperties",
    "uniqueItems",
];
/// With these at the root, the status could not be validated apart from the rest.
const ENTANGLING: &[&str] = &[
    "additionalProperties",
    "allOf",
    "anyOf",
    "default",
    "enum",
    "maxProperties",
    "minProperties",
    "not",
    "oneOf",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-map-type",
];
/// Within `allOf`, `anyOf`, `oneOf` and `not`, these and all extensions are forbidden.
const STRUCTURAL: &[&str] = &[
    "additionalProperties",
    "default",
    "description",
    "nullable",
    "title",
    "type",
];
const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
const MAP_TYPE: &str = "x-kubernetes-map-type";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

/// `old_spec` is that of the CRD being replaced, whose expressions may use the newest functions.
pub(super) fn validate_schema(
    schema: &Value,
    has_status: bool,
    old_spec: Option<&Value>,
    features: Features,
    at: Place<'_>,
    errors: &mut FieldErrors,
) {
    if schema.is_null() {
        return errors.required(at, "schemas are required");
    }
    let before = errors.len();
    if let Some(keyword) = ENTANGLING
        .iter()
        .find(|keyword| has_status && schema.get(keyword).is_some())
    {
        errors.invalid(
            at,
            *keyword,
            "may not be used at the root of the schema if the status subresource is enabled",
        );
    }
    if schema["nullable"].is_true() {
        errors.forbidden(at.field("nullable"), "nullable cannot be true at the root");
    }
    Walk {
        errors,
        patterns: HashMap::new(),
    }
    .node(schema, Level::Root, at);
    if errors.len() == before {
        let root = Node::root(schema, features);
        validate_rules(&root, old_spec, features, at, errors);
        validate_defaults(schema, &root, false, at, errors);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Root,
    /// In the root's `apiVersion`, `kind` or `metadata`.
    RootMetadata,
    EmbeddedMetadata,
    Inner,
}

struct Walk<'a, 'e> {
    errors: &'e mut FieldErrors,
    /// Those that have been compiled already, each with its fault if it has one.
    patterns: HashMap<&'a str, Option<RegexError>>,
}

impl<'a> Walk<'a, '_> {
    fn node(&mut self, schema: &'a Value, level: Level, at: Place<'_>) {
        self.keywords(schema, at);
        self.check_type(schema, level, at);
        self.list_type(schema, at);
        self.branches(schema, schema, level == Level::Root, true, at);
        if level == Level::RootMetadata && schema.get("default").is_some() {
            self.errors.forbidden(
                at.field("default"),
                "must not be set in the top-level apiVersion, kind or metadata",
            );
        }
        let is_embedded = schema[EMBEDDED].is_true();
        if is_embedded && matches!(level, Level::RootMetadata | Level::EmbeddedMetadata) {
            self.errors.forbidden(
                at.field(EMBEDDED),
                "must not be used inside of resource meta",
            );
        }
        if is_embedded || level == Level::Root {
            self.resource(schema, level == Level::Root, at);
        }
        let below = if level == Level::Root {
            Level::Inner
        } else {
            level
        };
        for (name, property) in schema["properties"].fields().iter() {
            let level = match level {
                Level::Root if is_resource_field(name) => Level::RootMetadata,
                Level::Inner if is_embedded && is_resource_field(name) => Level::EmbeddedMetadata,
                _ => below,
            };
            self.node(property, level, at.field("properties").key(name));
        }
        if schema.get("properties").is_some()
            && schema
                .get("additionalProperties")
                .is_some_and(|additional| !additional.is_true())
        {
            self.errors.forbidden(
                at.field("additionalProperties"),
                "additionalProperties and properties are mutually exclusive",
            );
        }
        for keyword in ["additionalProperties", "items"]
            .into_iter()
            .filter(|keyword| schema[*keyword].as_object().is_some())
        {
            self.node(&schema[keyword], below, at.field(keyword));
        }
    }

    /// What holds in and out of branches alike.
    fn keywords(&mut self, schema: &'a Value, at: Place<'_>) {
        for keyword in schema
            .fields()
            .keys()
            .filter(|keyword| UNSUPPORTED.contains(keyword))
        {
            self.errors.forbidden(
                at.field(keyword),
                format_args!("{keyword} is not supported"),
            );
        }
        if schema["type"] == "null" {
            self.errors.forbidden(
                at.field("type"),
                "type cannot be set to null: use nullable instead",
            );
        }
        if schema["items"].as_array().is_some() {
            self.errors.forbidden(
                at.field("items"),
                "items must be a schema object and not an array",
            );
        }
        if schema[PRESERVE].as_bool() == Some(false) {
            self.errors
                .invalid(at.field(PRESERVE), false, "must be true or undefined");
        }
        if let Some(pattern) = schema["pattern"].as_str()
            && let Some(error) = self
                .patterns
                .entry(pattern)
                .or_insert_with(|| go_regex::compile(pattern).err())
        {
            self.errors.invalid(
                at.field("pattern"),
                pattern,
                format_args!("must be a valid regular expression: {error}"),
            );
        }
    }

    fn require_type(&mut self, schema: &Value, wanted: &str, because: &str, at: Place<'_>) {
        match schema["type"].text() {
            "" => self
                .errors
                .required(at.field("type"), format_args!("must be {wanted} {because}")),
            other if other != wanted => self.errors.invalid(
                at.field("type"),
                other,
                format_args!("must be {wanted} {because}"),
            ),
            _ => {}
        }
    }

    fn check_type(&mut self, schema: &Value, level: Level, at: Place<'_>) {
        match schema["type"].text() {
            "" if schema[INT_OR_STRING].is_true() || schema[PRESERVE].is_true() => {}
            _ if level == Level::Root => self.require_type(schema, "object", "at the root", at),
            "" => self.errors.required(
                at.field("type"),
                "must not be empty for specified fields and items",
            ),
            "array" if schema.get("items").is_none() => {
                self.errors.required(at.field("items"), "must be specified")
            }
            other if !TYPES.contains(&other) => {
                self.errors.not_supported(at.field("type"), other, TYPES)
            }
            _ => {}
        }
        for (extension, wanted) in [
            (EMBEDDED, "object"),
            (MAP_TYPE, "object"),
            (LIST_TYPE, "array"),
        ] {
            if schema.get(extension).is_some() {
                self.require_type(schema, wanted, &format!("if {extension} is specified"), at);
            }
        }
        for (extension, choices) in [
            (MAP_TYPE, &["atomic", "granular"][..]),
            (LIST_TYPE, &["atomic", "set", "map"]),
        ] {
            if let Some(other) = schema[extension]
                .as_str()
                .filter(|given| !choices.contains(given))
            {
                self.errors
                    .not_supported(at.field(extension), other, choices);
            }
        }
        for extension in [PRESERVE, EMBEDDED]
            .into_iter()
            .filter(|extension| schema[INT_OR_STRING].is_true() && schema[*extension].is_true())
        {
            self.errors.invalid(
                at.field(extension),
                true,
                "must be false if x-kubernetes-int-or-string is true",
            );
        }
    }

    fn resource(&mut self, schema: &Value, is_root: bool, at: Place<'_>) {
        let properties = at.field("properties");
        if schema.get("additionalProperties").is_some() {
            self.errors.forbidden(
                at.field("additionalProperties"),
                "must not be used at the root or in an embedded resource",
            );
        }
        if schema[EMBEDDED].is_true()
            && !schema[PRESERVE].is_true()
            && schema.get("properties").is_none()
        {
            self.errors.required(
                properties,
                "an embedded resource needs properties or x-kubernetes-preserve-unknown-fields",
            );
        }
        for (name, wanted) in [
            ("apiVersion", "string"),
            ("kind", "string"),
            ("metadata", "object"),
        ] {
            if let Some(property) = schema["properties"]
                .get(name)
                .filter(|property| property["type"] != wanted)
            {
                self.errors.invalid(
                    properties.key(name).field("type"),
                    property["type"].text(),
                    format_args!("must be {wanted}"),
                );
            }
        }
        let metadata = &schema["properties"]["metadata"];
        let says_more = metadata.fields().keys().any(|keyword| {
            !matches!(
                keyword,
                "type" | "default" | "properties" | "example" | "externalDocs"
            )
        }) || metadata["properties"]
            .fields()
            .keys()
            .any(|name| !matches!(name, "name" | "generateName"));
        if is_root && says_more {
            self.errors.forbidden(
                properties.key("metadata"),
                "must not specify anything other than name and generateName",
            );
        }
    }

    /// `outer` is the schema that the branches add to. Kubernetes insists that it declares all they mention only at the root.
    fn branches(
        &mut self,
        schema: &'a Value,
        outer: &Value,
        must_declare: bool,
        may_name_types: bool,
        at: Place<'_>,
    ) {
        let names_types = may_name_types
            && schema["anyOf"][0].get("type").is_some()
            && schema["anyOf"] == value!([{"type": "integer"}, {"type": "string"}]);
        for keyword in ["allOf", "anyOf", "oneOf"]
            .into_iter()
            .filter(|keyword| !(names_types && *keyword == "anyOf"))
        {
            for (index, branch) in schema[keyword].items().iter().enumerate() {
                let is_leading = std::ptr::eq(schema, outer) && (keyword, index) == ("allOf", 0);
                self.branch(
                    branch,
                    outer,
                    must_declare,
                    is_leading,
                    at.field(keyword).index(index),
                );
            }
        }
        if let Some(branch) = schema.get("not") {
            self.branch(branch, outer, must_declare, false, at.field("not"));
        }
    }

    fn branch(
        &mut self,
        branch: &'a Value,
        outer: &Value,
        must_declare: bool,
        may_name_types: bool,
        at: Place<'_>,
    ) {
        if must_declare && outer.is_null() {
            return self.errors.required(
                at,
                "must also be specified outside of allOf, anyOf, oneOf and not",
            );
        }
        self.keywords(branch, at);
        for keyword in branch
            .fields()
            .keys()
            .filter(|keyword| STRUCTURAL.contains(keyword) || keyword.starts_with("x-kubernetes-"))
        {
            self.errors.forbidden(
                at.field(keyword),
                "must be undefined within allOf, anyOf, oneOf and not, to be structural",
            );
        }
        self.branches(branch, outer, must_declare, may_name_types, at);
        let properties = at.field("properties");
        for (name, property) in branch["properties"].fields().iter() {
            if name == "metadata" {
                self.errors.forbidden(
                    properties.key(name),
                    "must not be specified in a nested context",
                );
            }
            self.branch(
                property,
                outer["properties"]
                    .get(name)
                    .unwrap_or(&outer["additionalProperties"]),
                must_declare,
                false,
                properties.key(name),
            );
        }
        if branch["items"].as_object().is_some() {
            self.branch(
                &branch["items"],
                &outer["items"],
                must_declare,
                false,
                at.field("items"),
            );
        }
    }
}
