//! From a request's body to a tree in normal form, with its defaults.

use http::header::CONTENT_TYPE;
use pintle_kinds::Resource;
use pintle_schema::Schema;
use pintle_schema::protobuf::{self, Source};
use pintle_value::{Status, Value, json, value, yaml};

use super::FieldValidation;
use crate::call::Call;
use crate::reply::{Media, MediaRange};

/// A tree as it was written, and the complaints that strict validation has about the text.
pub(super) struct Draft {
    pub tree: Value,
    pub problems: Vec<String>,
}

impl Draft {
    /// Parses JSON. With a built-in schema, raw fields keep their text.
    pub fn from_json(schema: Option<&Schema>, body: &[u8]) -> Result<Draft, String> {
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

    pub fn from_yaml(body: &[u8]) -> Result<Draft, String> {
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
    pub fn conform(&mut self, row: &Resource) -> Result<(), String> {
        let object = &mut self.tree;
        if !matches!(object, Value::Object(_) | Value::Null) {
            return Err(format!("expected an object, found {}", object.type_name()));
        }
        for (field, wanted) in [("apiVersion", &row.api_version), ("kind", &row.kind)] {
            match &object[field] {
                found if *found == wanted.as_str() => {}
                found if found.is_zero() && !row.is_custom => object.set(field, wanted),
                // The rules of a custom resource report a wrong kind as a fault of that field.
                Value::String(found) if row.is_custom && field == "kind" && !found.is_empty() => {}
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
        let unknown = row
            .rules
            .coerce(object)
            .map_err(|error| error.to_string())?;
        self.problems
            .extend(unknown.iter().map(|path| format!("unknown field {path:?}")));
        row.rules.default(object);
        row.rules
            .coerce(object)
            .map(drop)
            .map_err(|error| error.to_string())
    }
}

/// Writes `2.0` as `2`, as a pass through Go's generic JSON does.
pub(super) fn whole_numbers(mut tree: Value) -> Value {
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

/// The media type of a request's body; without one it is JSON.
pub(super) fn media_of(call: &Call, offered: &[Media]) -> Result<Media, Status> {
    let name = MediaRange::parse(call.header(CONTENT_TYPE)).name();
    let found = offered
        .iter()
        .find(|media| name.is_empty() || media.content_type().eq_ignore_ascii_case(name));
    found
        .copied()
        .ok_or_else(|| unsupported_media(name, offered.iter().map(|media| media.content_type())))
}

pub(super) fn unsupported_media<'a>(found: &str, offered: impl Iterator<Item = &'a str>) -> Status {
    let offered = offered.collect::<Vec<_>>().join(", ");
    let message = format_args!(
        "the body of the request was in an unknown format ({found:?}) - accepted media types include: {offered}"
    );
    Status::new(415, "UnsupportedMediaType", message)
}

pub(super) fn parse(
    media: Media,
    schema: &Schema,
    is_custom: bool,
    body: &[u8],
) -> Result<Draft, String> {
    match media {
        Media::Json => Draft::from_json(Some(schema).filter(|_| !is_custom), body),
        Media::Yaml => Draft::from_yaml(body),
        Media::Protobuf => {
            let tree = protobuf::decode_object(schema, body, Source::Client)
                .map_err(|error| error.to_string())?;
            Ok(Draft {
                tree,
                problems: Vec::new(),
            })
        }
    }
}

/// Reads the object in a request's body as one of `row`'s.
pub(crate) async fn decode_body(
    call: &Call,
    row: &Resource,
    validation: FieldValidation,
) -> Result<Value, Status> {
    decode_bytes(call, row, validation, &call.body().await?)
}

/// [`decode_body`] for a body that has been read.
pub(crate) fn decode_bytes(
    call: &Call,
    row: &Resource,
    validation: FieldValidation,
    body: &[u8],
) -> Result<Value, Status> {
    let media = media_of(
        call,
        if row.is_custom {
            &Media::ALL[..2]
        } else {
            &Media::ALL
        },
    )?;
    let decoded = parse(media, row.schema(), row.is_custom, body).and_then(|mut draft| {
        draft.conform(row)?;
        row.rules.drop_nulls(&mut draft.tree);
        validation
            .judge(draft.problems, &call.notes)
            .map(|()| draft.tree)
    });
    decoded
        .inspect(|object| call.notes.received(object))
        .map_err(|problem| {
            Status::bad_request(format_args!(
                "the request body cannot be handled as a {} in version {:?}: {problem}",
                row.kind, row.version
            ))
        })
}
