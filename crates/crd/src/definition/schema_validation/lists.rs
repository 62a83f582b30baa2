//! Checks that the items of a `set` or `map` list can be told apart.

use std::collections::HashSet;

use pintle_value::{ErrorKind, Value};

use super::{LIST_KEYS, LIST_TYPE, MAP_TYPE, Walk};
use crate::structural::Place;

impl Walk<'_, '_> {
    pub(super) fn list_type(&mut self, schema: &Value, at: Place<'_>) {
        let list_type = schema[LIST_TYPE].text();
        let items = &schema["items"];
        let items_at = at.field("items");
        if schema.get(LIST_KEYS).is_some() && list_type != "map" {
            let kind = if list_type.is_empty() {
                ErrorKind::Required
            } else {
                ErrorKind::Invalid
            };
            self.errors.add(
                kind,
                at.field(LIST_TYPE),
                schema.get(LIST_TYPE).cloned(),
                "must be map if x-kubernetes-list-map-keys is non-empty",
            );
        }
        if matches!(list_type, "set" | "map") && items["nullable"].is_true() {
            self.errors.forbidden(
                items_at.field("nullable"),
                "the items of a set or map list cannot be nullable",
            );
        }
        let granular = match (list_type, items["type"].text()) {
            ("map", _) => return self.list_keys(schema, at),
            ("set", "object") if items[MAP_TYPE] != "atomic" => MAP_TYPE,
            ("set", "array")
                if items[LIST_TYPE]
                    .as_str()
                    .is_some_and(|inner| inner != "atomic") =>
            {
                LIST_TYPE
            }
            _ => return,
        };
        self.errors.invalid(
            items_at.field(granular),
            items[granular].clone(),
            "must be atomic as item of a list with x-kubernetes-list-type=set",
        );
    }

    fn list_keys(&mut self, schema: &Value, at: Place<'_>) {
        let (keys, items, items_at) = (&schema[LIST_KEYS], &schema["items"], at.field("items"));
        if keys.is_zero() {
            self.errors.required(
                at.field(LIST_KEYS),
                "must not be empty if x-kubernetes-list-type is map",
            );
        }
        self.require_type(
            items,
            "object",
            "if the array's x-kubernetes-list-type is map",
            items_at,
        );
        let (mut seen, properties) = (HashSet::new(), items_at.field("properties"));
        for key in keys.texts() {
            let Some(property) = items["properties"].get(key).filter(|_| seen.insert(key)) else {
                self.errors.invalid(
                    at.field(LIST_KEYS),
                    keys.clone(),
                    "entries must be distinct names of item properties",
                );
                continue;
            };
            let at = properties.key(key);
            if matches!(property["type"].text(), "array" | "object") {
                self.errors.invalid(
                    at.field("type"),
                    property["type"].clone(),
                    "a key of a map list must be a scalar",
                );
            }
            if property.get("default").is_none()
                && !items["required"].texts().any(|required| required == key)
            {
                self.errors.required(
                    at.field("default"),
                    "a key of a map list must have a default or be a required property",
                );
            }
            if property["nullable"].is_true() {
                self.errors.forbidden(
                    at.field("nullable"),
                    "a key of a map list cannot be nullable",
                );
            }
        }
    }
}
