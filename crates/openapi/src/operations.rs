//! One method of one path, and its parameters.

use pintle_value::{Value, value};

use crate::Document;

/// A query parameter's name, type and description.
pub(crate) type Query = (&'static str, &'static str, &'static str);

pub(crate) const PRETTY: Query = ("pretty", "string", "If 'true', the reply is indented.");
pub(crate) const FORCE: Query = (
    "force",
    "boolean",
    "In an apply, takes conflicting fields from their managers.",
);
const DRY_RUN: Query = (
    "dryRun",
    "string",
    "With 'All', every stage runs but nothing is stored.",
);

pub(crate) const WRITE: &[Query] = &[
    DRY_RUN,
    (
        "fieldManager",
        "string",
        "The name under which the changed fields are recorded. An apply requires it.",
    ),
    (
        "fieldValidation",
        "string",
        "What to do about unknown or repeated fields: Ignore, Warn or Strict.",
    ),
];

pub(crate) const DELETE: &[Query] = &[
    DRY_RUN,
    (
        "gracePeriodSeconds",
        "integer",
        "The seconds that the object has to shut down.",
    ),
    (
        "orphanDependents",
        "boolean",
        "Deprecated: use propagationPolicy.",
    ),
    (
        "propagationPolicy",
        "string",
        "What becomes of dependents: Orphan, Background or Foreground.",
    ),
];

pub(crate) const SELECT: &[Query] = &[
    ("continue", "string", "The token of the previous page."),
    (
        "fieldSelector",
        "string",
        "Selects objects by their fields.",
    ),
    (
        "labelSelector",
        "string",
        "Selects objects by their labels.",
    ),
    (
        "limit",
        "integer",
        "The most objects to return in one page.",
    ),
    (
        "resourceVersion",
        "string",
        "The version to read, or to watch from.",
    ),
    (
        "resourceVersionMatch",
        "string",
        "How resourceVersion applies: Exact or NotOlderThan.",
    ),
    (
        "sendInitialEvents",
        "boolean",
        "Starts a watch with the present state, followed by a bookmark.",
    ),
    (
        "timeoutSeconds",
        "integer",
        "The longest that the call may last.",
    ),
];

pub(crate) const WATCH: &[Query] = &[
    (
        "allowWatchBookmarks",
        "boolean",
        "Asks for BOOKMARK events in a watch.",
    ),
    ("watch", "boolean", "Streams changes instead of listing."),
];

#[derive(Default)]
pub(crate) struct Operation {
    pub id: String,
    pub tag: String,
    pub description: String,
    /// `x-kubernetes-action`
    pub action: &'static str,
    /// `x-kubernetes-group-version-kind`
    pub kind: Value,
    pub parameters: Vec<Value>,
    /// The request's schema; null if it has no body.
    pub body: Value,
    pub consumes: Vec<&'static str>,
    pub produces: Vec<&'static str>,
    pub codes: &'static [u16],
    pub reply: Value,
}

fn texts(items: &[&str]) -> Value {
    items.iter().map(|item| Value::from(*item)).collect()
}

impl Document {
    pub(crate) fn parameter(
        &self,
        place: &str,
        name: &str,
        kind: &str,
        description: &str,
    ) -> Value {
        let mut parameter = value!({"name": name, "in": place, "description": description});
        parameter.set_or_remove("required", place == "path");
        let holder = if self.is_v3() {
            parameter.at("schema")
        } else {
            &mut parameter
        };
        holder.set("type", kind);
        holder.set("uniqueItems", true);
        parameter
    }

    pub(crate) fn queries(&self, sets: &[&[Query]]) -> Vec<Value> {
        sets.iter()
            .copied()
            .flatten()
            .map(|(name, kind, description)| self.parameter("query", name, kind, description))
            .collect()
    }

    pub(crate) fn render(&self, mut operation: Operation) -> Value {
        let content = |types: &[&str], schema: &Value| {
            Value::Object(
                types
                    .iter()
                    .map(|name| (*name, value!({"schema": (schema.clone())})))
                    .collect(),
            )
        };
        let mut rendered = value!({
            "operationId": (operation.id),
            "description": (operation.description),
            "tags": [(operation.tag)],
            "responses": {"401": {"description": "Unauthorized"}}
        });
        for code in operation.codes {
            let mut response = value!({
                "description": (match code { 201 => "Created", 202 => "Accepted", _ => "OK" }),
            });
            if self.is_v3() {
                response.set("content", content(&operation.produces, &operation.reply));
            } else {
                response.set("schema", operation.reply.clone());
            }
            rendered.at("responses").set(&code.to_string(), response);
        }
        let mut body = value!({"required": (!operation.action.starts_with("delete"))});
        if !self.is_v3() {
            rendered.fields_mut().extend([
                ("consumes", texts(&operation.consumes)),
                ("produces", texts(&operation.produces)),
                ("schemes", texts(&["https"])),
            ]);
            if !operation.body.is_null() {
                body.fields_mut().extend([
                    ("name", "body".into()),
                    ("in", "body".into()),
                    ("schema", operation.body),
                ]);
                operation.parameters.insert(0, body);
            }
        } else if !operation.body.is_null() {
            body.set("content", content(&operation.consumes, &operation.body));
            rendered.set("requestBody", body);
        }
        rendered.set_or_remove(
            "parameters",
            operation.parameters.into_iter().collect::<Value>(),
        );
        rendered.set_or_remove("x-kubernetes-action", operation.action);
        rendered.set_or_remove("x-kubernetes-group-version-kind", operation.kind);
        rendered
    }
}
