//! From a request's body to a tree in normal form, with its defaults.

use pintle_request::Notes;
use pintle_resource::{Media, Resource};
use pintle_schema::Schema;
use pintle_schema::protobuf::{self, WrittenBy};
use pintle_value::{NULL, Status, Value, json, value, yaml};

use crate::options::FieldValidation;

/// A tree as it was written, and the complaints that strict validation has about the text.
pub struct Draft {
    /// The tree.
    pub tree: Value,
    pub(crate) problems: Vec<String>,
}

impl From<Value> for Draft {
    fn from(tree: Value) -> Draft {
        Draft {
            tree,
            problems: Vec::new(),
        }
    }
}

impl Draft {
    /// Parses a built-in type.
    pub fn parse(media: Media, schema: &Schema, body: &[u8]) -> Result<Draft, String> {
        match media {
            Media::Json => Draft::from_json(Some(schema), body),
            Media::Yaml => Draft::from_yaml(body),
            Media::Protobuf => protobuf::decode_object(schema, body, WrittenBy::Client)
                .map(Draft::from)
                .map_err(|error| error.to_string()),
        }
    }

    /// Parses JSON. With a built-in schema, raw fields keep their text.
    pub(crate) fn from_json(schema: Option<&Schema>, body: &[u8]) -> Result<Draft, String> {
        let parsed = match schema {
            Some(schema) => pintle_schema::json::parse(schema, body),
            None => json::parse_guided(body, ()),
        };
        let parsed = parsed.map_err(|error| format!("invalid JSON: {error}"))?;
        Ok(Draft {
            tree: parsed.value,
            problems: parsed
                .duplicates
                .iter()
                .map(|path| format!("duplicate field {path:?}"))
                .collect(),
        })
    }

    pub(crate) fn from_yaml(body: &[u8]) -> Result<Draft, String> {
        // Clients send JSON as YAML, and it is far quicker to read as what it is.
        if body.starts_with(b"{")
            && let Ok(draft) = Draft::from_json(None, body)
        {
            return Ok(Draft {
                tree: whole_numbers(draft.tree),
                ..draft
            });
        }
        let (tree, repeats) = yaml::parse_noting_duplicates(body)
            .map_err(|error| format!("invalid YAML: {error}"))?;
        Ok(Draft {
            tree,
            problems: repeats.iter().map(ToString::to_string).collect(),
        })
    }

    /// Brings the tree into the row's normal form, and fills in its type and defaults.
    /// Given the stored object, it also drops what the release lacks and that object does not use.
    pub(crate) fn conform(&mut self, row: &Resource, old: Option<&Value>) -> Result<(), String> {
        let object = &mut self.tree;
        if !matches!(object, Value::Object(_) | Value::Null) {
            return Err(format!("expected an object, found {}", object.type_name()));
        }
        for (field, wanted) in [("apiVersion", &row.api_version), ("kind", &row.kind)] {
            match &object[field] {
                found if *found == wanted.as_str() => {}
                found if found.is_zero() && !row.dialect.states_own_type => {
                    object.set(field, wanted)
                }
                // The rules of a custom resource report a wrong kind as a fault of that field.
                Value::String(found)
                    if row.dialect.states_own_type && field == "kind" && !found.is_empty() => {}
                Value::Null => return Err(format!("Object '{field}' is missing")),
                found => {
                    return Err(format!(
                        "the {field} in the data ({found}) does not match the expected {field} ({wanted})"
                    ));
                }
            }
        }
        // Normal form has no empty lists, and this one means the same as a list of one empty entry.
        if object.metadata()["managedFields"]
            .as_array()
            .is_some_and(<[Value]>::is_empty)
        {
            object.metadata_mut().set("managedFields", value!([{}]));
        }
        let mut unknown = row
            .rules
            .coerce(object)
            .map_err(|error| error.to_string())?;
        if let Some(old) = old {
            unknown.extend(row.rules.drop_unreleased(object, old));
        }
        self.problems.extend(unknown_fields(&unknown));
        row.rules.default_over(object, old.unwrap_or(&NULL));
        row.rules
            .coerce(object)
            .map(drop)
            .map_err(|error| error.to_string())
    }
}

/// Writes `2.0` as `2`, as a pass through Go's generic JSON does.
pub(crate) fn whole_numbers(mut tree: Value) -> Value {
    match &mut tree {
        Value::Float(number) if number.fract() == 0.0 && number.abs() < i64::MAX as f64 => {
            return Value::Int(*number as i64);
        }
        Value::Object(map) => map
            .iter_mut()
            .for_each(|(_, field)| *field = whole_numbers(std::mem::take(field))),
        list @ Value::Array(_) => list
            .items_mut()
            .iter_mut()
            .for_each(|item| *item = whole_numbers(std::mem::take(item))),
        _ => {}
    }
    tree
}

/// Reads one of `row`'s objects from a request's body.
pub fn decode(
    row: &Resource,
    media: Media,
    body: &[u8],
    validation: FieldValidation,
    notes: &Notes,
    is_replacement: bool,
) -> Result<Value, Status> {
    let parsed = match media {
        Media::Json if !row.dialect.has_go_types => Draft::from_json(None, body),
        _ => Draft::parse(media, row.schema(), body),
    };
    let decoded = parsed.and_then(|mut draft| {
        // Whether a replacement may have fields that the release lacks depends on the stored object, and is judged with that.
        draft.conform(row, (!is_replacement).then_some(&NULL))?;
        if draft.problems.len() > 1 && media == Media::Json && row.dialect.has_go_types {
            sort_as_written(&mut draft.problems, body);
        }
        row.rules.drop_nulls(&mut draft.tree);
        validation.judge(draft.problems, notes).map(|()| draft.tree)
    });
    decoded
        .inspect(|object| notes.received(object))
        .map_err(|problem| {
            let (kind, version) = (&row.kind, &row.version);
            Status::bad_request(format_args!(
                "{kind} in version {version:?} cannot be handled as a {kind}: {problem}"
            ))
        })
}

pub(crate) fn unknown_fields(paths: &[String]) -> Vec<String> {
    paths
        .iter()
        .map(|path| format!("unknown field {path:?}"))
        .collect()
}

/// Puts the problems in the order in which a reader of the text meets them. A field that is unknown is no duplicate too.
fn sort_as_written(problems: &mut Vec<String>, body: &[u8]) {
    let mut pending: std::collections::BTreeSet<String> = problems.drain(..).collect();
    let mut seen = std::collections::HashSet::new();
    for path in json::key_paths(body) {
        let (unknown, duplicate) = (
            format!("unknown field {path:?}"),
            format!("duplicate field {path:?}"),
        );
        if let Some(unknown) = pending.take(&unknown) {
            pending.remove(&duplicate);
            problems.push(unknown);
        } else if pending.contains(&duplicate) && !seen.insert(path) {
            problems.extend(pending.take(&duplicate));
        }
        if pending.is_empty() {
            break;
        }
    }
    problems.extend(pending);
}
