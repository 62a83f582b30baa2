//! Runs a row's functions as the request path asks for them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use pintle_request::Notes;
use pintle_resource::meta::{validate_finalizer_domains, validate_metadata};
use pintle_resource::{ColumnDefinition, Rules, Withheld, Write};
use pintle_schema::Schema;
use pintle_value::{FieldErrors, Status, Str, Value, same_text, value};

use super::{Behaviour, Circumstances, Inspect, WriteRules};

impl Behaviour {
    fn hooks(&self, subresource: &str) -> Option<&WriteRules> {
        self.hooks
            .iter()
            .find(|hooks| same_text(hooks.subresource, subresource))
    }

    fn step(&self, object: Value, api_version: &str) -> Value {
        let (Some(convert), true) = (self.convert, object.api_version() != api_version) else {
            return object;
        };
        let mut object = convert(object, api_version);
        object.set("apiVersion", api_version);
        if let Some(schema) = pintle_api::schema_of(api_version, self.kind) {
            // A conversion makes only values that fit, so this drops and fills in but cannot fail.
            let _ = pintle_schema::normalize(schema, &mut object);
        }
        object
    }

    /// The object in the version that the hooks read.
    fn in_hub<'a>(&self, object: &'a Value) -> Cow<'a, Value> {
        if self.convert.is_none() || self.served.api_version == self.hub.api_version {
            return Cow::Borrowed(object);
        }
        let mut object = object.clone();
        object.set("apiVersion", self.served.api_version);
        Cow::Owned(self.step(object, self.hub.api_version))
    }

    /// Edits an object of the served version as one of the hub.
    fn edit_in_hub(&self, object: &mut Value, edit: impl FnOnce(&mut Value)) {
        if self.convert.is_none() || self.served.api_version == self.hub.api_version {
            return edit(object);
        }
        let mut converted = self.in_hub(object).into_owned();
        edit(&mut converted);
        *object = self.step(converted, self.served.api_version);
    }

    fn give_warnings(
        &self,
        hooks: &[Inspect<Vec<String>>],
        write: Write<'_>,
        object: &Value,
        notes: &Notes,
    ) {
        let mut warnings = Vec::new();
        for warn in hooks {
            let old = write.old.map(|old| self.in_hub(old));
            warn(
                &self.in_hub(object),
                old.as_deref(),
                &self.settings,
                &mut warnings,
            );
        }
        warnings.into_iter().for_each(|warning| notes.warn(warning));
    }

    fn has_name_column(&self) -> bool {
        self.columns.iter().any(|column| column.name == "Name")
    }

    /// An object that an earlier release or other gates let in can still be updated, so long as
    /// the update adds no fault.
    fn validate_alone(
        &self,
        hooks: &WriteRules,
        new: &Value,
        old: Option<&Value>,
        errors: &mut FieldErrors,
    ) {
        let faults_of = |object| {
            let mut faults = FieldErrors::new();
            hooks
                .validate
                .iter()
                .for_each(|validate| validate(object, None, &self.settings, &mut faults));
            faults
        };
        let mut faults = faults_of(new);
        if let Some(old) = old.filter(|_| !faults.is_empty()) {
            let known: HashSet<String> = faults_of(old).iter().map(ToString::to_string).collect();
            faults.retain(|fault| !known.contains(&fault.to_string()));
        }
        errors.append(&mut faults);
    }
}

impl Rules for Behaviour {
    fn schema(&self) -> &Schema {
        self.served.schema
    }

    fn drop_unreleased(&self, object: &mut Value, old: &Value) -> Vec<String> {
        let plan = || {
            Arc::new(Withheld::unreleased(
                self.served.schema,
                self.settings.features,
            ))
        };
        self.unreleased.get_or_init(plan).remove(object, old)
    }

    fn default(&self, object: &mut Value) {
        let default = |object: &mut Value| {
            self.defaults
                .iter()
                .for_each(|default| default(object, self.settings.features))
        };
        if self.defaults_in_hub {
            self.edit_in_hub(object, default)
        } else {
            default(object)
        }
    }

    fn default_over(&self, object: &mut Value, stored: &Value) {
        match &self.defaults_beside_spec {
            Some(default) if object["spec"].is_same(&stored["spec"]) => {
                default(object, self.settings.features)
            }
            _ => self.default(object),
        }
    }

    fn prepare(&self, write: Write<'_>, object: &mut Value) {
        let old = write.old.map(|old| self.in_hub(old));
        let plan = || Arc::new(Withheld::all(self.hub.schema, self.settings.features));
        let context = Circumstances {
            settings: &self.settings,
            user: write.user,
            withheld: self.withheld.get_or_init(plan),
            has_withheld: Default::default(),
        };
        self.edit_in_hub(object, |object| {
            for prepare in self
                .hooks(write.subresource)
                .into_iter()
                .flat_map(|hooks| &hooks.prepare)
            {
                prepare(object, old.as_deref(), &context);
            }
            if !context.has_withheld.get() {
                context.withhold(object, old.as_deref());
            }
        });
    }

    fn validate(&self, write: Write<'_>, object: &Value, errors: &mut FieldErrors) {
        if let Some(name_rule) = self.name_rule {
            validate_metadata(object, write.old, self.is_namespaced, name_rule, errors);
            if !self.allows_any_finalizer {
                validate_finalizer_domains(object, write.old, errors);
            }
        }
        let Some(hooks) = self.hooks(write.subresource) else {
            return;
        };
        let (new, old) = (self.in_hub(object), write.old.map(|old| self.in_hub(old)));
        self.validate_alone(hooks, &new, old.as_deref(), errors);
        hooks
            .validate_change
            .iter()
            .for_each(|validate| validate(&new, old.as_deref(), &self.settings, errors));
        (self.restate)(errors, self.settings.features);
        crate::checks::restate_driver_names(errors, self.settings.features);
    }

    fn warn(&self, write: Write<'_>, object: &Value, notes: &Notes) {
        if let Some(hooks) = self.hooks(write.subresource) {
            self.give_warnings(&hooks.warn, write, object, notes);
        }
    }

    fn warn_of_invalid(&self, write: Write<'_>, object: &Value, notes: &Notes) {
        if let Some(hooks) = self.hooks(write.subresource) {
            self.give_warnings(&hooks.warn_of_invalid, write, object, notes);
        }
    }

    fn canonicalize(&self, object: &mut Value) {
        self.canonicalize
            .iter()
            .for_each(|edit| edit(object, self.settings.features));
    }

    fn reset_fields(&self, subresource: &str) -> &[&'static str] {
        self.hooks(subresource)
            .map_or(&[], |hooks| &hooks.reset_fields)
    }

    fn convert(&self, object: Value, api_version: &str) -> Result<Value, Status> {
        let mut object = self.step(self.step(object, self.hub.api_version), api_version);
        object.set("apiVersion", api_version);
        Ok(object)
    }

    fn selectable_fields(&self) -> &[Str] {
        &self.field_names
    }

    fn selects_namespace(&self) -> bool {
        self.selects_namespace
    }

    fn field_position(&self, name: &str) -> Option<usize> {
        let aliased = self
            .field_aliases
            .iter()
            .find(|(alias, _)| *alias == name)
            .map(|(_, position)| *position);
        aliased.or_else(|| self.field_names.iter().position(|field| field == name))
    }

    fn field_values(&self, stored: &Value) -> Vec<Str> {
        self.field_readers.iter().map(|read| read(stored)).collect()
    }

    fn field_parts(&self) -> &'static [pintle_schema::protobuf::Excerpt] {
        self.field_parts
    }

    fn columns(&self) -> Vec<ColumnDefinition> {
        let define = |name: &str, cell_type: &str, format: &str, is_wide: bool| ColumnDefinition {
            name: name.into(),
            cell_type: cell_type.into(),
            format: format.into(),
            description: format!("{name} of the {}.", self.kind).into(),
            priority: is_wide.into(),
        };
        let name = (!self.has_name_column()).then(|| define("Name", "string", "name", false));
        name.into_iter()
            .chain(
                self.columns.iter().map(|column| {
                    define(column.name, column.cell_type, column.format, column.is_wide)
                }),
            )
            .collect()
    }

    fn row(&self, object: &Value) -> Value {
        let object = self.in_hub(object);
        let name = (!self.has_name_column()).then(|| object.name().into());
        let cells: Value = name
            .into_iter()
            .chain(self.columns.iter().map(|column| (column.cell)(&object)))
            .collect();
        let mut row = value!({"cells": cells});
        row.set_or_remove(
            "conditions",
            self.row_conditions.as_ref().map(|read| read(&object)),
        );
        row
    }

    fn row_parts(&self) -> &'static [pintle_schema::protobuf::Excerpt] {
        self.row_parts
    }

    fn check_delete(&self, object: &Value, options: &Value, notes: &Notes) -> Result<(), Status> {
        (self.deletion.check)(object, options, notes)
    }

    fn grace_period(&self, object: &Value, requested: Option<i64>) -> Option<i64> {
        (self.deletion.grace_period)(object, requested)
    }

    fn is_held(&self, object: &Value) -> bool {
        (self.deletion.is_held)(object)
    }

    fn deletion_stage(&self) -> Option<fn(&mut Value)> {
        self.deletion.begin
    }
}
