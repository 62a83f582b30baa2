//! From a tree to protobuf.

use base64::Engine;
use pintle_value::time::Time;
use pintle_value::{Map, NULL, Value, json};

use super::scan::with_room_for;
use super::wire::{put_bytes, put_double, put_int, put_message};
use crate::bytes::BASE64;
use crate::{Field, List, Schema, Shape, Struct, Wire};

/// Appends the message of a built-in struct. The tree need not be in normal form: what is missing
/// or of the wrong type is written as zero.
pub fn encode(schema: &Schema, value: &Value, out: &mut Vec<u8>) {
    if let Some(declared) = schema.as_struct() {
        write_struct(declared, value, out);
    }
}

fn write_struct(declared: &Struct, value: &Value, out: &mut Vec<u8>) {
    let spelt_out;
    let map = if declared.is_choice {
        spelt_out = choice_fields(declared, value);
        &spelt_out
    } else {
        value.fields()
    };
    with_room_for!(declared, write_fields(declared, map, out));
}

fn write_fields<const N: usize>(declared: &Struct, map: &Map, out: &mut Vec<u8>) {
    let mut values = [&NULL; N];
    declared.place(map, &mut values);
    write_wire(&declared.fields, declared.wire, &values, out);
}

fn choice_fields(declared: &Struct, value: &Value) -> Map {
    let mut map = Map::from_iter(
        declared
            .chosen_by(value)
            .map(|field| (field.name.clone(), value)),
    );
    if map.contains_key("schema") {
        map.insert("allows", true);
    }
    map
}

fn write_wire(fields: &[Field], wire: &[Wire], values: &[&Value], out: &mut Vec<u8>) {
    for entry in wire {
        match *entry {
            Wire::Inline(number, inner) => {
                put_message(number, out, |out| write_wire(fields, inner, values, out))
            }
            Wire::Field(number, position, _) => {
                let (field, value) = (
                    &fields[usize::from(position)],
                    values[usize::from(position)],
                );
                if !(value.is_null() && field.is_optional) {
                    write_field(number, &field.schema, value, out);
                }
            }
        }
    }
}

fn write_field(number: u32, schema: &Schema, value: &Value, out: &mut Vec<u8>) {
    match &schema.shape {
        Shape::String => put_bytes(number, value.text(), out),
        Shape::Bool => put_int(number, value.is_true().into(), out),
        Shape::Int32 | Shape::Int64 => put_int(number, value.as_i64().unwrap_or(0), out),
        Shape::Number => put_double(number, value.as_f64().unwrap_or(0.0), out),
        Shape::Struct(declared) => {
            put_message(number, out, |out| write_struct(declared, value, out))
        }
        Shape::Quantity => put_message(number, out, |out| {
            put_bytes(1, value.as_str().unwrap_or("0"), out)
        }),
        Shape::Bytes | Shape::List(_) | Shape::Dict(_) if value.is_null() => {}
        Shape::Bytes => put_message(number, out, |out| {
            drop(BASE64.decode_vec(value.text(), out))
        }),
        Shape::List(List {
            items,
            is_wrapped: true,
            ..
        }) => {
            put_message(number, out, |out| {
                value
                    .items()
                    .iter()
                    .for_each(|item| write_field(1, items, item, out))
            });
        }
        Shape::List(list) => value
            .items()
            .iter()
            .for_each(|item| write_field(number, &list.items, item, out)),
        Shape::Dict(dict) => value.fields().iter().for_each(|(key, entry)| {
            put_message(number, out, |out| {
                put_bytes(1, key, out);
                write_field(2, &dict.values, entry, out);
            });
        }),
        Shape::Time | Shape::MicroTime => put_message(number, out, |out| {
            if let Some(instant) = value.as_str().and_then(|text| Time::parse(text).ok()) {
                let nanos = if matches!(schema.shape, Shape::Time) {
                    0
                } else {
                    instant.nanos() / 1000 * 1000
                };
                put_int(1, instant.unix(), out);
                put_int(2, nanos.into(), out);
            }
        }),
        Shape::IntOrString => put_message(number, out, |out| {
            put_int(1, value.as_str().is_some().into(), out);
            put_int(2, value.as_i64().unwrap_or(0), out);
            put_bytes(3, value.text(), out);
        }),
        Shape::Raw(_) | Shape::Any => put_message(number, out, |out| match value {
            Value::Null => {}
            Value::Raw(text) => put_bytes(1, text.as_bytes(), out),
            tree => put_message(1, out, |out| json::write(tree, out)),
        }),
    }
}
