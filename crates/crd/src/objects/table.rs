//! Printer columns.

use pintle_resource::ColumnDefinition;
use pintle_value::time::{Time, human_duration};
use pintle_value::{Value, value};

use crate::json_path::JsonPath;

pub(crate) fn column(name: &str, cell_type: &str, description: &str) -> ColumnDefinition {
    ColumnDefinition {
        name: name.into(),
        cell_type: cell_type.into(),
        format: "".into(),
        description: description.into(),
        priority: 0,
    }
}

pub(crate) fn name_column() -> ColumnDefinition {
    ColumnDefinition {
        format: "name".into(),
        ..column("Name", "string", "The object's name.")
    }
}

/// The columns that follow the name.
pub(super) struct Table(Vec<(ColumnDefinition, JsonPath)>);

impl Table {
    /// As in Kubernetes, a path that cannot be parsed ends the table before its column.
    pub fn new(declared: &[Value]) -> Self {
        let age = [value!({
            "name": "Age",
            "type": "date",
            "jsonPath": ".metadata.creationTimestamp",
            "description": "The time since the object was created.",
        })];
        let read = |declared: &Value| {
            let path = declared["jsonPath"].text();
            let description = declared["description"].as_str().map_or_else(
                || format!("Custom resource definition column (in JSONPath format): {path}"),
                Into::into,
            );
            let definition = ColumnDefinition {
                format: declared["format"].text().into(),
                priority: declared["priority"].as_i64().unwrap_or(0) as i32,
                ..column(
                    declared["name"].text(),
                    declared["type"].text(),
                    &description,
                )
            };
            Some((definition, JsonPath::parse(path)?))
        };
        Self(
            if declared.is_empty() { &age } else { declared }
                .iter()
                .map_while(read)
                .collect(),
        )
    }

    pub fn columns(&self) -> Vec<ColumnDefinition> {
        [name_column()]
            .into_iter()
            .chain(self.0.iter().map(|(definition, _)| definition.clone()))
            .collect()
    }

    pub fn row(&self, object: &Value) -> Value {
        let cells = self.0.iter().map(|(definition, path)| {
            path.first(object)
                .map_or(Value::Null, |found| cell(&definition.cell_type, found))
        });
        value!({"cells": ([object.name().into()].into_iter().chain(cells).collect::<Value>())})
    }
}

fn cell(cell_type: &str, found: &Value) -> Value {
    match (cell_type, found) {
        (_, Value::Null) => Value::Null,
        ("string", Value::String(_))
        | ("boolean", Value::Bool(_))
        | ("integer", Value::Int(_))
        | ("number", Value::Int(_) | Value::Float(_)) => found.clone(),
        ("string", _) => found.to_string().into(),
        ("integer", Value::Float(number)) => Value::Int(*number as i64),
        ("date", Value::String(text)) => match Time::parse(text) {
            Ok(time) if time != Time::ZERO => {
                human_duration(Time::now().seconds_since(time)).into()
            }
            Err(_) if !text.is_empty() => "<invalid>".into(),
            _ => "<unknown>".into(),
        },
        _ => Value::Null,
    }
}
