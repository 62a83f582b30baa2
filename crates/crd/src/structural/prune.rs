//! Drops what a schema does not declare, and fills in its defaults.

use pintle_api::Type as _;
use pintle_api::meta_v1::ObjectMeta;
use pintle_schema::DecodeError;
use pintle_value::{Map, Value};

use super::{Additional, Node, Place, is_resource_field};

impl Node {
    /// Drops unknown fields, noting their paths.
    pub fn prune(
        &self,
        value: &mut Value,
        at: Place<'_>,
        unknown: &mut Vec<String>,
    ) -> Result<(), DecodeError> {
        self.prune_keeping(value, self.preserves_unknown, at, unknown)
    }

    fn prune_keeping(
        &self,
        value: &mut Value,
        keep: bool,
        at: Place<'_>,
        unknown: &mut Vec<String>,
    ) -> Result<(), DecodeError> {
        match (&mut *value, &self.items) {
            (Value::Object(fields), _) => self.prune_fields(fields, keep, at, unknown),
            (Value::Array(_), Some(items)) => value
                .items_mut()
                .iter_mut()
                .enumerate()
                .try_for_each(|(index, item)| {
                    items.node.prune_keeping(
                        item,
                        keep || items.node.preserves_unknown,
                        at.index(index),
                        unknown,
                    )
                }),
            (Value::Array(_), None) if !keep => {
                let mut items = value.items_mut().iter_mut().enumerate();
                items.try_for_each(|(index, item)| {
                    Node::default().prune(item, at.index(index), unknown)
                })
            }
            _ => Ok(()),
        }
    }

    fn prune_fields(
        &self,
        fields: &mut Map,
        keep: bool,
        at: Place<'_>,
        unknown: &mut Vec<String>,
    ) -> Result<(), DecodeError> {
        let mut outcome = Ok(());
        fields.retain(|name, value| {
            let (at, child) = (at.field(name), self.child(name));
            let pruned = match child {
                _ if self.is_resource && is_resource_field(name) => {
                    coerce_resource_field(name, value, at, unknown)
                }
                Some(child) => child.prune(value, at, unknown),
                None if matches!(self.additional, Additional::Allowed(_)) => {
                    Node::default().prune(value, at, unknown)
                }
                None => {
                    unknown.extend((!keep).then(|| at.path().to_string()));
                    return keep;
                }
            };
            if pruned.is_err() {
                outcome = pruned;
            }
            true
        });
        outcome
    }

    /// Drops the fields that are null though their schema does not allow it. Defaults must have been applied.
    pub fn drop_nulls(&self, value: &mut Value) {
        // Looking first keeps a shared tree from being copied for nothing.
        fn holds_null(value: &Value) -> bool {
            value.is_null()
                || value
                    .items()
                    .iter()
                    .chain(value.fields().values())
                    .any(holds_null)
        }
        match (&mut *value, &self.items) {
            (other, _) if !holds_null(other) => {}
            (Value::Object(fields), _) => fields.retain(|name, field| {
                self.child(name).is_none_or(|child| {
                    child.drop_nulls(field);
                    child.nullable || !field.is_null()
                })
            }),
            (Value::Array(_), Some(items)) => value
                .items_mut()
                .iter_mut()
                .for_each(|item| items.node.drop_nulls(item)),
            _ => {}
        }
    }

    /// Fills in the defaults below this node.
    pub fn apply_defaults(&self, value: &mut Value) {
        if !self.holds.defaults {
            return;
        }
        match (&mut *value, &self.items) {
            (Value::Object(fields), _) => {
                for (name, property) in &self.properties {
                    if let Some(default) = property
                        .default
                        .as_deref()
                        .filter(|_| !fields.contains_key(name))
                    {
                        fields.insert(name, default.clone());
                    }
                }
                for (name, field) in fields.iter_mut() {
                    if let Some(child) = self.child(name) {
                        child.default_in_place(field);
                    }
                }
            }
            (Value::Array(_), Some(items)) => value
                .items_mut()
                .iter_mut()
                .for_each(|item| items.node.default_in_place(item)),
            _ => {}
        }
    }

    fn default_in_place(&self, value: &mut Value) {
        if let Some(default) = self
            .default
            .as_deref()
            .filter(|_| value.is_null() && !self.nullable)
        {
            *value = default.clone();
        }
        self.apply_defaults(value);
    }
}

fn coerce_resource_field(
    name: &str,
    value: &mut Value,
    at: Place<'_>,
    unknown: &mut Vec<String>,
) -> Result<(), DecodeError> {
    if name != "metadata" {
        return value
            .as_str()
            .map(drop)
            .ok_or_else(|| DecodeError::new(format_args!("{} must be a string", at.path())));
    }
    let dropped = pintle_schema::normalize(ObjectMeta::SCHEMA, value)
        .map_err(|error| DecodeError::new(format_args!("{}: {error}", at.path())))?;
    unknown.extend(
        dropped
            .iter()
            .map(|field| at.field(field).path().to_string()),
    );
    Ok(())
}
