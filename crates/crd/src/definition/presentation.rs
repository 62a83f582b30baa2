//! Validates what a CRD shows of its objects: their scale, columns and selectable fields.

use std::collections::HashSet;

use pintle_value::{FieldErrors, Value};

use crate::structural::{Node, Place, Type};

const COLUMN_TYPES: &[&str] = &["boolean", "date", "integer", "number", "string"];
const COLUMN_FORMATS: &[&str] = &[
    "byte",
    "date",
    "date-time",
    "double",
    "float",
    "int32",
    "int64",
    "password",
];
const MAX_SELECTABLE_FIELDS: usize = 8;
/// The scale subresource, columns and selectable fields of a version, or of all versions.
pub(super) fn validate_presentation(
    holder: &Value,
    schema: &Value,
    at: Place<'_>,
    errors: &mut FieldErrors,
) {
    if let Some(scale) = holder["subresources"].get("scale") {
        let subresources = at.field("subresources");
        let at = subresources.field("scale");
        for (field, roots) in [
            ("specReplicasPath", &[".spec."][..]),
            ("statusReplicasPath", &[".status."]),
            ("labelSelectorPath", &[".spec.", ".status."]),
        ] {
            match scale[field].text() {
                "" if field == "labelSelectorPath" => {}
                "" => errors.required(at.field(field), ""),
                path if roots.iter().any(|root| path.starts_with(root)) => {}
                path => errors.invalid(
                    at.field(field),
                    path,
                    format_args!(
                        "must be a JSON path that starts with {}",
                        roots.join(" or ")
                    ),
                ),
            }
        }
    }
    for (index, column) in holder["additionalPrinterColumns"]
        .items()
        .iter()
        .enumerate()
    {
        validate_column(
            column,
            at.field("additionalPrinterColumns").index(index),
            errors,
        );
    }
    if let fields @ [_, ..] = holder["selectableFields"].items() {
        validate_selectable_fields(
            fields,
            &Node::root(schema, Default::default()),
            at.field("selectableFields"),
            errors,
        );
    }
}

fn validate_column(column: &Value, at: Place<'_>, errors: &mut FieldErrors) {
    for missing in ["name", "type", "JSONPath"]
        .into_iter()
        .filter(|field| column[*field].is_zero())
    {
        errors.required(at.field(missing), "");
    }
    for (field, choices) in [("type", COLUMN_TYPES), ("format", COLUMN_FORMATS)] {
        if !column[field].is_zero() && !choices.contains(&column[field].text()) {
            errors.invalid(
                at.field(field),
                column[field].clone(),
                format_args!("must be one of {}", choices.join(",")),
            );
        }
    }
    if !column["JSONPath"].is_zero() && !column["JSONPath"].text().starts_with('.') {
        errors.invalid(
            at.field("JSONPath"),
            column["JSONPath"].clone(),
            "must be a JSON path that starts with a dot",
        );
    }
}

fn validate_selectable_fields(
    fields: &[Value],
    root: &Node,
    list: Place<'_>,
    errors: &mut FieldErrors,
) {
    let mut seen = HashSet::new();
    for (index, field) in fields.iter().enumerate() {
        let (path, item) = (field["jsonPath"].text(), list.index(index));
        let at = item.field("jsonPath");
        match root.resolve(path) {
            _ if path.is_empty() => errors.required(at, ""),
            _ if path.contains('[') => errors.invalid(at, path, "may not use brackets"),
            Err(why) => errors.invalid(at, path, format_args!("is an invalid path: {why}")),
            Ok(_) if path.split('.').nth(1) == Some("metadata") => {
                errors.invalid(at, path, "must not point to fields in metadata")
            }
            Ok((node, _)) if !matches!(node.ty, Type::String | Type::Boolean | Type::Integer) => {
                errors.invalid(
                    at,
                    path,
                    "must point to a field of type string, boolean or integer",
                );
            }
            Ok(_) if !seen.insert(path) => errors.duplicate(at, path),
            Ok(_) => {}
        }
    }
    if seen.len() > MAX_SELECTABLE_FIELDS {
        errors.too_many(list, seen.len(), MAX_SELECTABLE_FIELDS);
    }
}
