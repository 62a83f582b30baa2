//! Swagger 2.0 in the protobuf of gnostic's `OpenAPIv2.proto`, which kubectl validates manifests against.

use pintle_schema::protobuf::wire::{put_bytes, put_double, put_header, put_int, put_message};
use pintle_value::{Value, json};

/// How a JSON value becomes a field.
enum As {
    Text,
    Integer,
    Double,
    /// An `Any`, which holds YAML and so can hold JSON.
    Yaml,
    Message(fn(&Value) -> Vec<u8>),
    /// A field for each item of an array.
    Each(&'static As),
    /// A message whose only field is number 1.
    Wrapped(&'static As),
    /// A `{1: name, 2: value}` field for each entry of an object.
    Named(&'static As),
}

/// Each JSON key's field number and form. `x-` stands for all extensions, and other keys are left out.
type Layout = &'static [(&'static str, u32, As)];

const TEXTS: As = As::Each(&As::Text);
const SCHEMA: As = As::Message(schema);
const OPERATION: As = As::Message(operation);
const PARAMETERS: As = As::Each(&As::Message(parameter_or_reference));
const EXTENSIONS: As = As::Yaml;

/// The field numbers of paths, definitions and parameters, and of an entry in each.
const SECTIONS: [(u32, u32); 3] = [(8, 2), (9, 1), (10, 1)];

/// What comes before a value of this size in a section.
pub(crate) fn entry_head(section: usize, name: &str, size: usize) -> Vec<u8> {
    let (mut head, mut inner) = (Vec::new(), delimited(1, name.as_bytes()));
    put_header(2, size, &mut inner);
    put_header(SECTIONS[section].1, inner.len() + size, &mut head);
    [head, inner].concat()
}

/// What comes before each section, and after the last.
pub(crate) fn frame(info: &Value, schemes: &Value, sizes: [usize; 3]) -> [Vec<u8>; 4] {
    const API_KEY: Layout = &[
        ("type", 1, As::Text),
        ("name", 2, As::Text),
        ("in", 3, As::Text),
        ("description", 4, As::Text),
    ];
    const INFO: Layout = &[("title", 1, As::Text), ("version", 2, As::Text)];
    let mut texts: [Vec<u8>; 4] = Default::default();
    put_bytes(1, "2.0", &mut texts[0]);
    put_bytes(2, message(INFO, info), &mut texts[0]);
    for ((text, (number, _)), size) in texts.iter_mut().zip(SECTIONS).zip(sizes) {
        put_header(number, size, text);
    }
    for (name, scheme) in schemes.fields().iter() {
        let requirement = named(name, &delimited(2, &[]));
        put_bytes(12, delimited(1, &requirement), &mut texts[3]);
        let definition = named(
            name,
            &delimited(2, &delimited(2, &message(API_KEY, scheme))),
        );
        put_bytes(13, delimited(1, &definition), &mut texts[3]);
    }
    texts
}

pub(crate) fn schema(schema: &Value) -> Vec<u8> {
    const LAYOUT: Layout = &[
        ("$ref", 1, As::Text),
        ("format", 2, As::Text),
        ("title", 3, As::Text),
        ("description", 4, As::Text),
        ("default", 5, As::Yaml),
        ("multipleOf", 6, As::Double),
        ("maximum", 7, As::Double),
        ("exclusiveMaximum", 8, As::Integer),
        ("minimum", 9, As::Double),
        ("exclusiveMinimum", 10, As::Integer),
        ("maxLength", 11, As::Integer),
        ("minLength", 12, As::Integer),
        ("pattern", 13, As::Text),
        ("maxItems", 14, As::Integer),
        ("minItems", 15, As::Integer),
        ("uniqueItems", 16, As::Integer),
        ("maxProperties", 17, As::Integer),
        ("minProperties", 18, As::Integer),
        ("required", 19, TEXTS),
        ("enum", 20, As::Each(&As::Yaml)),
        ("additionalProperties", 21, As::Message(schema_or_boolean)),
        ("type", 22, As::Wrapped(&As::Text)),
        ("items", 23, As::Wrapped(&SCHEMA)),
        ("allOf", 24, As::Each(&SCHEMA)),
        ("properties", 25, As::Wrapped(&As::Named(&SCHEMA))),
        ("x-", 31, EXTENSIONS),
    ];
    message(LAYOUT, schema)
}

fn schema_or_boolean(value: &Value) -> Vec<u8> {
    if value.as_bool().is_some() {
        field(2, &As::Integer, value)
    } else {
        field(1, &SCHEMA, value)
    }
}

pub(crate) fn path_item(item: &Value) -> Vec<u8> {
    const LAYOUT: Layout = &[
        ("get", 2, OPERATION),
        ("put", 3, OPERATION),
        ("post", 4, OPERATION),
        ("delete", 5, OPERATION),
        ("options", 6, OPERATION),
        ("head", 7, OPERATION),
        ("patch", 8, OPERATION),
        ("parameters", 9, PARAMETERS),
    ];
    message(LAYOUT, item)
}

fn operation(operation: &Value) -> Vec<u8> {
    const RESPONSE: As = As::Message(|response| {
        message(
            &[
                ("description", 1, As::Text),
                ("schema", 2, As::Wrapped(&SCHEMA)),
            ],
            response,
        )
    });
    const LAYOUT: Layout = &[
        ("tags", 1, TEXTS),
        ("description", 3, As::Text),
        ("operationId", 5, As::Text),
        ("produces", 6, TEXTS),
        ("consumes", 7, TEXTS),
        ("parameters", 8, PARAMETERS),
        (
            "responses",
            9,
            As::Wrapped(&As::Named(&As::Wrapped(&RESPONSE))),
        ),
        ("schemes", 10, TEXTS),
        ("x-", 13, EXTENSIONS),
    ];
    message(LAYOUT, operation)
}

fn parameter_or_reference(value: &Value) -> Vec<u8> {
    match value.get("$ref") {
        Some(target) => field(2, &As::Wrapped(&As::Text), target),
        None => delimited(1, &parameter(value)),
    }
}

pub(crate) fn parameter(parameter: &Value) -> Vec<u8> {
    const BODY: Layout = &[
        ("description", 1, As::Text),
        ("name", 2, As::Text),
        ("in", 3, As::Text),
        ("required", 4, As::Integer),
        ("schema", 5, SCHEMA),
    ];
    const COMMON: Layout = &[
        ("required", 1, As::Integer),
        ("in", 2, As::Text),
        ("description", 3, As::Text),
        ("name", 4, As::Text),
    ];
    let (number, own): (_, Layout) = match parameter["in"].text() {
        "body" => return delimited(1, &message(BODY, parameter)),
        "query" => (
            3,
            &[("type", 6, As::Text), ("uniqueItems", 20, As::Integer)],
        ),
        place => (
            if place == "path" { 4 } else { 1 },
            &[("type", 5, As::Text), ("uniqueItems", 19, As::Integer)],
        ),
    };
    delimited(
        2,
        &delimited(
            number,
            &[message(COMMON, parameter), message(own, parameter)].concat(),
        ),
    )
}

fn message(layout: Layout, object: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    for (key, number, form) in layout {
        if *key == "x-" {
            let all = object.fields().iter();
            for (name, value) in all.filter(|(name, _)| name.starts_with(key)) {
                put_named(*number, name, form, value, &mut out);
            }
        } else if let Some(value) = object.get(key) {
            put_field(*number, form, value, &mut out);
        }
    }
    out
}

fn field(number: u32, form: &As, value: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    put_field(number, form, value, &mut out);
    out
}

fn put_field(number: u32, form: &As, value: &Value, out: &mut Vec<u8>) {
    match form {
        As::Text => put_bytes(number, value.text(), out),
        As::Integer => put_int(
            number,
            value.as_i64().unwrap_or(value.is_true().into()),
            out,
        ),
        As::Double => put_double(number, value.as_f64().unwrap_or(0.0), out),
        As::Yaml => put_message(number, out, |out| put_bytes(2, json::to_vec(value), out)),
        As::Message(encode) => put_bytes(number, encode(value), out),
        As::Each(form) => {
            for item in value.items() {
                put_field(number, form, item, out);
            }
        }
        As::Wrapped(form) => put_message(number, out, |out| put_field(1, form, value, out)),
        As::Named(form) => {
            for (name, value) in value.fields().iter() {
                put_named(number, name, form, value, out);
            }
        }
    }
}

fn put_named(number: u32, name: &str, form: &As, value: &Value, out: &mut Vec<u8>) {
    put_message(number, out, |out| {
        put_bytes(1, name, out);
        put_field(2, form, value, out);
    });
}

fn named(name: &str, value_field: &[u8]) -> Vec<u8> {
    [&delimited(1, name.as_bytes()), value_field].concat()
}

fn delimited(number: u32, content: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(content.len() + 8);
    put_bytes(number, content, &mut out);
    out
}
