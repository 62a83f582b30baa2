//! Checks that a schema's defaults are values that it accepts.

use pintle_resource::meta::validate_metadata;
use pintle_value::{FieldErrors, Value, names, value};

use crate::structural::{Node, Pass, Place, is_resource_field};

/// A default for one field of an embedded resource's metadata must be valid metadata.
fn validate_metadata_defaults(resource: &Node, at: Place<'_>, errors: &mut FieldErrors) {
    for (name, field) in resource
        .property("metadata")
        .iter()
        .flat_map(|metadata| &metadata.properties)
    {
        let Some(default) = field.default.as_deref() else {
            continue;
        };
        let mut object = value!({"metadata": {"name": "unnamed"}});
        let mut faults = FieldErrors::new();
        object.metadata_mut().set(name, default.clone());
        validate_metadata(
            &object,
            None,
            !object.namespace().is_empty(),
            names::path_segment,
            &mut faults,
        );
        if !faults.is_empty() {
            let path = at
                .path()
                .child("properties")
                .key("metadata")
                .child("properties")
                .key(name)
                .child("default");
            errors.invalid(
                path,
                default.clone(),
                format_args!("must result in valid metadata: {faults}"),
            );
        }
    }
}

pub(super) fn validate_defaults(
    schema: &Value,
    node: &Node,
    in_metadata: bool,
    at: Place<'_>,
    errors: &mut FieldErrors,
) {
    if let Some(default) = &node.default {
        let (at, before, mut unknown) = (at.field("default"), errors.len(), Vec::new());
        let mut written = schema["default"].expanded().into_owned();
        match node.prune(&mut written, Place::Root, &mut unknown) {
            Err(error) => errors.invalid(at, written, error),
            // Unknown fields of embedded metadata are dropped when the default is used.
            Ok(()) if !in_metadata && unknown.iter().any(|path| !path.contains("metadata.")) => {
                errors.invalid(
                    at,
                    written,
                    format_args!("must not have unknown fields: {}", unknown.join(", ")),
                );
            }
            Ok(()) => node.validate(default, None, Place::Apart(at.path().as_str()), errors),
        }
        for old in [None, Some(&**default)] {
            if errors.len() == before {
                node.run_rules(default, old, Pass::Binding, at, errors);
            }
        }
    }
    if !node.holds.defaults {
        return;
    }
    if node.is_resource {
        validate_metadata_defaults(node, at, errors);
    }
    for (name, property) in &node.properties {
        let in_metadata = in_metadata || (node.is_resource && is_resource_field(name));
        validate_defaults(
            &schema["properties"][name.as_str()],
            property,
            in_metadata,
            at.field("properties").key(name),
            errors,
        );
    }
    if let Some(items) = &node.items {
        validate_defaults(
            &schema["items"],
            &items.node,
            in_metadata,
            at.field("items"),
            errors,
        );
    }
}
