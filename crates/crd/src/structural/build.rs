//! Reads a JSONSchemaProps into nodes. It takes any input: what is malformed is reported by the definition's validation.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use pintle_cel::{InputShape, ItemIdentity};
use pintle_release::Features;
use pintle_value::{Str, Value};

use super::{
    Additional, Bound, Checks, Holds, Items, Node, Pattern, Place, Range, RuleSet, Type, formats,
};

const CHECKS: &[&str] = &[
    "allOf",
    "anyOf",
    "enum",
    "format",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "not",
    "oneOf",
    "pattern",
    "required",
];

impl Node {
    /// Compiles the schema of a whole object.
    pub fn root(schema: &Value, features: Features) -> Node {
        Node {
            features: Some(Box::new(features)),
            ..Builder {
                features,
                patterns: HashMap::new(),
            }
            .node(schema, true, false)
            .0
        }
    }
}

struct Builder {
    features: Features,
    patterns: HashMap<Str, Arc<Pattern>>,
}

impl Builder {
    /// The node, and its shape for CEL if `in_rule_scope` or its own rules call for one and it has a type.
    fn node(
        &mut self,
        schema: &Value,
        is_root: bool,
        in_rule_scope: bool,
    ) -> (Node, Option<Arc<InputShape>>) {
        let rules = schema["x-kubernetes-validations"].items();
        let in_rule_scope = in_rule_scope || !rules.is_empty();
        let mut node = Node {
            ty: type_of(schema),
            nullable: schema["nullable"].is_true(),
            preserves_unknown: schema["x-kubernetes-preserve-unknown-fields"].is_true(),
            is_resource: is_root || schema["x-kubernetes-embedded-resource"].is_true(),
            is_atomic: schema["x-kubernetes-map-type"] == "atomic",
            checks: self.checks(schema),
            ..Node::default()
        };
        let mut holds = Holds {
            rules: !rules.is_empty(),
            ..Holds::default()
        };
        let mut child = |schema: &Value| {
            let (child, shape) = self.node(schema, false, in_rule_scope);
            holds.defaults |= child.holds.defaults || child.default.is_some();
            holds.rules |= child.holds.rules;
            holds.unique_lists |= child.holds.unique_lists;
            (child, shape)
        };

        let (mut properties, mut fields, mut element) = (Vec::new(), Vec::new(), None);
        for (name, property) in schema["properties"].fields().iter() {
            let (property, shape) = child(property);
            properties.push((Str::from(name), property));
            fields.extend(shape.map(|shape| (Str::from(name), shape)));
        }
        node.properties = properties.into();
        node.additional = match &schema["additionalProperties"] {
            Value::Bool(allowed) => Additional::Allowed(*allowed),
            values @ Value::Object(_) => {
                let (values, shape) = child(values);
                element = shape;
                Additional::Schema(values.into())
            }
            _ => Additional::Unspecified,
        };
        if let items @ Value::Object(_) = &schema["items"] {
            let (items, shape) = child(items);
            element = shape;
            let identity = identity_of(schema);
            holds.unique_lists |= !matches!(identity, ItemIdentity::Position);
            node.items = Some(
                Items {
                    node: items,
                    identity,
                }
                .into(),
            );
        }
        node.holds = holds;
        node.default = default_of(schema, &node);

        let shape = if in_rule_scope {
            shape_of(schema, &node, fields, element)
        } else {
            None
        };
        if !rules.is_empty() {
            node.rules = Some(RuleSet::new(rules, shape.clone(), &node).into());
        }
        (node, shape)
    }

    fn checks(&mut self, schema: &Value) -> Option<Box<Checks>> {
        if !schema
            .fields()
            .keys()
            .any(|keyword| CHECKS.contains(&keyword))
        {
            return None;
        }
        let bound = |keyword: &str, exclusive: &str| {
            Some(Bound {
                value: schema[keyword].as_f64()?,
                exclusive: schema[exclusive].is_true(),
            })
        };
        let range = |least, most| Range {
            least: count(schema, least).unwrap_or(0) as usize,
            most: count(schema, most).map_or(usize::MAX, |most| most as usize),
        };
        let mut branches = |keyword: &str| {
            schema[keyword]
                .items()
                .iter()
                .map(|branch| self.node(branch, false, false).0)
                .collect()
        };
        Some(Box::new(Checks {
            all_of: branches("allOf"),
            any_of: branches("anyOf"),
            one_of: branches("oneOf"),
            not: schema
                .get("not")
                .map(|branch| self.node(branch, false, false).0.into()),
            required: schema["required"].texts().map(Str::from).collect(),
            enumeration: schema["enum"]
                .items()
                .iter()
                .map(|value| value.expanded().into_owned())
                .collect(),
            format: formats::named(schema["format"].text(), self.features),
            width: formats::width(schema, self.features),
            pattern: schema["pattern"].as_str().map(|text| self.pattern(text)),
            minimum: bound("minimum", "exclusiveMinimum"),
            maximum: bound("maximum", "exclusiveMaximum"),
            multiple_of: schema["multipleOf"].as_f64(),
            length: range("minLength", "maxLength"),
            item_count: range("minItems", "maxItems"),
            property_count: range("minProperties", "maxProperties"),
        }))
    }

    fn pattern(&mut self, text: &str) -> Arc<Pattern> {
        let new = || {
            Pattern {
                text: text.into(),
                compiled: OnceLock::new(),
            }
            .into()
        };
        self.patterns.entry(text.into()).or_insert_with(new).clone()
    }
}

fn count(schema: &Value, keyword: &str) -> Option<u64> {
    schema[keyword]
        .as_i64()
        .map(|count| u64::try_from(count).unwrap_or(0))
}

fn type_of(schema: &Value) -> Type {
    match schema["type"].text() {
        _ if schema["x-kubernetes-int-or-string"].is_true() => Type::IntOrString,
        "boolean" => Type::Boolean,
        "integer" => Type::Integer,
        "number" => Type::Number,
        "string" => Type::String,
        "array" => Type::Array,
        "object" => Type::Object,
        _ => Type::Any,
    }
}

fn identity_of(schema: &Value) -> ItemIdentity {
    match schema["x-kubernetes-list-type"].text() {
        "set" => ItemIdentity::Value,
        "map" => ItemIdentity::Keys(
            schema["x-kubernetes-list-map-keys"]
                .texts()
                .map(Str::from)
                .collect(),
        ),
        _ => ItemIdentity::Position,
    }
}

/// The default, with the metadata of any resource in it pruned as an object's would be.
fn default_of(schema: &Value, node: &Node) -> Option<Box<Value>> {
    let written = schema["default"].expanded().into_owned();
    let mut pruned = written.clone();
    let default = if node
        .prune(&mut pruned, Place::Root, &mut Vec::new())
        .is_ok()
    {
        pruned
    } else {
        written
    };
    (!default.is_null()).then(|| default.into())
}

fn shape_of(
    schema: &Value,
    node: &Node,
    mut fields: Vec<(Str, Arc<InputShape>)>,
    element: Option<Arc<InputShape>>,
) -> Option<Arc<InputShape>> {
    // A length counts characters, each of up to four bytes.
    let max_bytes = count(schema, "maxLength").map(|length| length.saturating_mul(4));
    Some(match (node.ty, schema["format"].text()) {
        (Type::Any, _) => return None,
        (Type::Boolean, _) => InputShape::bool(),
        (Type::Integer, _) => InputShape::int(),
        (Type::Number, _) => InputShape::double(),
        (Type::IntOrString, _) => InputShape::int_or_string(max_bytes),
        (Type::String, "byte") => InputShape::bytes(count(schema, "maxLength")),
        (Type::String, "duration") => InputShape::duration(),
        (Type::String, "date") => InputShape::date(),
        (Type::String, "date-time") => InputShape::date_time(),
        (Type::String, _) => {
            let choices = node.checks.iter().flat_map(|checks| &checks.enumeration);
            InputShape::string(max_bytes.or(choices.map(|choice| choice.text().len() as u64).max()))
        }
        (Type::Array, _) => {
            InputShape::list(element?, identity_of(schema), count(schema, "maxItems"))
        }
        (Type::Object, _) if node.values().is_some() => {
            InputShape::map(element?, count(schema, "maxProperties"))
        }
        (Type::Object, _) => {
            if node.is_resource {
                add_resource_fields(&mut fields);
            }
            let has_no_default = |name: &str| {
                node.property(name)
                    .is_some_and(|property| property.default.is_none())
            };
            InputShape::object(fields, |name| {
                schema["required"].texts().any(|required| required == name) && has_no_default(name)
            })
        }
    })
}

/// Rules can always read a resource's type and name. A schema that declares all of those keeps its own bounds.
fn add_resource_fields(fields: &mut Vec<(Str, Arc<InputShape>)>) {
    let find = |name: &str| {
        fields
            .iter()
            .find(|(field, _)| field == name)
            .map(|(_, shape)| shape)
    };
    let has_names = find("metadata").is_some_and(|metadata| {
        metadata
            .field("name")
            .and(metadata.field("generateName"))
            .is_some()
    });
    if has_names && find("apiVersion").and(find("kind")).is_some() {
        return;
    }
    let strings = |names: [&str; 2]| names.map(|name| (Str::from(name), InputShape::string(None)));
    fields.retain(|(name, _)| !super::is_resource_field(name));
    fields.extend(strings(["apiVersion", "kind"]));
    fields.push((
        "metadata".into(),
        InputShape::object(strings(["name", "generateName"]), |_| false),
    ));
}
