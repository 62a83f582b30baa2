//! A structural schema in the form that objects are pruned, defaulted and checked against.

mod build;
mod formats;
mod lists;
mod merge_schema;
mod place;
mod prune;
mod rules;
mod validate;

use std::sync::{Arc, OnceLock};

use pintle_cel::ItemIdentity;
use pintle_value::go_regex::{self, Regex, RegexError};
use pintle_value::{Str, Value};

pub(crate) use formats::unknown_format;
pub(crate) use place::Place;
pub(crate) use rules::{Pass, Rule, RuleSet};

/// One node of a schema.
#[derive(Default)]
pub(crate) struct Node {
    /// Those of the server, at the root of a schema.
    pub features: Option<Box<pintle_release::Features>>,
    pub ty: Type,
    pub nullable: bool,
    pub preserves_unknown: bool,
    /// Whether it has `apiVersion`, `kind` and `metadata`: the root, or an embedded resource.
    pub is_resource: bool,
    pub is_atomic: bool,
    /// What this node or any below it has, so that walks can skip the rest.
    pub holds: Holds,
    /// Sorted by name.
    pub properties: Box<[(Str, Node)]>,
    pub additional: Additional,
    pub items: Option<Box<Items>>,
    pub default: Option<Box<Value>>,
    pub checks: Option<Box<Checks>>,
    pub rules: Option<Box<RuleSet>>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub(crate) enum Type {
    #[default]
    Any,
    Boolean,
    Integer,
    Number,
    String,
    IntOrString,
    Array,
    Object,
}

impl Type {
    /// What the schema has as its `type`.
    fn declared(self) -> &'static str {
        match self {
            Type::Any | Type::IntOrString => "",
            Type::Boolean => "boolean",
            Type::Integer => "integer",
            Type::Number => "number",
            Type::String => "string",
            Type::Array => "array",
            Type::Object => "object",
        }
    }
}

#[derive(Default, Clone, Copy)]
pub(crate) struct Holds {
    pub defaults: bool,
    pub rules: bool,
    pub unique_lists: bool,
}

/// `additionalProperties`
#[derive(Default)]
pub(crate) enum Additional {
    #[default]
    Unspecified,
    Allowed(bool),
    Schema(Box<Node>),
}

pub(crate) struct Items {
    pub node: Node,
    pub identity: ItemIdentity,
}

/// The keywords that only validate.
pub(crate) struct Checks {
    pub required: Box<[Str]>,
    pub enumeration: Box<[Value]>,
    pub format: Option<&'static formats::Format>,
    pub width: Option<formats::Width>,
    pub pattern: Option<Arc<Pattern>>,
    pub minimum: Option<Bound>,
    pub maximum: Option<Bound>,
    pub multiple_of: Option<f64>,
    pub length: Range,
    pub item_count: Range,
    pub property_count: Range,
    pub all_of: Box<[Node]>,
    pub any_of: Box<[Node]>,
    pub one_of: Box<[Node]>,
    pub not: Option<Box<Node>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Bound {
    pub value: f64,
    pub exclusive: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Range {
    pub least: usize,
    pub most: usize,
}

/// A regular expression, compiled when first used and shared by all its places in a schema.
pub(crate) struct Pattern {
    pub text: Str,
    compiled: OnceLock<Result<Regex, RegexError>>,
}

impl Pattern {
    pub fn regex(&self) -> Result<&Regex, &RegexError> {
        self.compiled
            .get_or_init(|| go_regex::compile(&self.text))
            .as_ref()
    }
}

/// The fields that every resource has, whatever its schema says.
pub(crate) fn is_resource_field(name: &str) -> bool {
    matches!(name, "apiVersion" | "kind" | "metadata")
}

impl Node {
    pub fn property(&self, name: &str) -> Option<&Node> {
        let index = self
            .properties
            .binary_search_by(|(property, _)| property.as_str().cmp(name))
            .ok()?;
        self.properties.get(index).map(|(_, node)| node)
    }

    /// The schema of a map's values.
    pub fn values(&self) -> Option<&Node> {
        match &self.additional {
            Additional::Schema(node) => Some(node),
            _ => None,
        }
    }

    /// The schema of an object's field or a map's entry.
    pub fn child(&self, name: &str) -> Option<&Node> {
        self.property(name).or_else(|| self.values())
    }

    /// Follows a path such as `.a['b.c']` through properties and map keys. Returns the node, and the path as errors spell it.
    pub fn resolve(&self, path: &str) -> Result<(&Node, String), &'static str> {
        let (mut node, mut rest, mut spelling) = (self, path, String::new());
        while !rest.is_empty() {
            let name;
            (name, rest) = if let Some(after) = rest.strip_prefix('.') {
                let (name, after) =
                    after.split_at(after.find(['.', '[', ']']).unwrap_or(after.len()));
                (name.to_owned(), after)
            } else if let Some((quoted, after)) = rest
                .strip_prefix("['")
                .and_then(|rest| rest.split_once("']"))
            {
                (quoted.replace("\\'", "'").replace("\\\\", "\\"), after)
            } else {
                return Err("each step must be .name or ['name']");
            };
            spelling += &if node.property(&name).is_some() {
                format!(".{name}")
            } else {
                format!("[{name}]")
            };
            node = node
                .child(&name)
                .filter(|_| !name.is_empty())
                .ok_or("it does not refer to a field in the schema")?;
        }
        Ok((node, spelling))
    }
}
