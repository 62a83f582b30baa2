//! How custom objects are prepared and validated.

use std::sync::{Arc, OnceLock};

use pintle_release::Gate;
use pintle_request::Notes;
use pintle_resource::meta::{finalizer_domain, validate_metadata};
use pintle_resource::{ColumnDefinition, Rules, Write};
use pintle_schema::{DecodeError, Schema};
use pintle_value::{ErrorKind, FieldErrors, Path, Status, Str, Value, format_str, names};

use super::Definition;
use super::table::Table;
use crate::structural::{Node, Pass, Place};

/// Managed fields repeat an object's content five levels further down, and a client must be able to send both back.
const MAX_DEPTH: usize = pintle_value::json::MAX_DEPTH - 6;

fn is_too_deep(object: &Value) -> bool {
    fn exceeds(value: &Value, room: usize) -> bool {
        let mut members = value.items().iter().chain(value.fields().values());
        room == 0
            || members.any(|member| {
                matches!(member, Value::Array(_) | Value::Object(_)) && exceeds(member, room - 1)
            })
    }
    object
        .fields()
        .iter()
        .any(|(name, content)| name != "metadata" && exceeds(content, MAX_DEPTH - 1))
}

/// The rules of one version of a custom resource.
pub(super) struct CustomRules {
    definition: Arc<Definition>,
    index: usize,
    selectable_fields: Vec<Str>,
    table: OnceLock<Table>,
}

/// The value at a dotted path such as `.spec.replicas`.
fn at_path<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.trim_start_matches('.')
        .split('.')
        .fold(object, |value, step| &value[step])
}

impl CustomRules {
    pub fn new(definition: Arc<Definition>, index: usize) -> Self {
        let fields = definition.outline["spec"]["versions"][index]["selectableFields"].items();
        let selectable_fields = fields
            .iter()
            .map(|field| field["jsonPath"].text().trim_start_matches('.').into())
            .collect();
        Self {
            definition,
            index,
            selectable_fields,
            table: OnceLock::new(),
        }
    }

    fn version(&self) -> &Value {
        &self.definition.outline["spec"]["versions"][self.index]
    }

    fn root(&self) -> &Node {
        &self.definition.compiled(self.index).root
    }

    fn table(&self) -> &Table {
        self.table
            .get_or_init(|| Table::new(self.version()["additionalPrinterColumns"].items()))
    }

    fn has_status(&self) -> bool {
        self.version()["subresources"].get("status").is_some()
    }

    fn validate_type(&self, object: &Value, errors: &mut FieldErrors) {
        let api_version = self.definition.api_version(self.version());
        for (field, wanted) in [
            (
                "kind",
                self.definition.outline["status"]["acceptedNames"]["kind"].text(),
            ),
            ("apiVersion", &api_version),
        ] {
            if object[field] != wanted {
                errors.invalid(
                    field,
                    object[field].text(),
                    format_args!("must be {wanted}"),
                );
            }
        }
    }

    fn validate_scale(&self, object: &Value, status_only: bool, errors: &mut FieldErrors) {
        let scale = &self.version()["subresources"]["scale"];
        let given = |field: &str| {
            scale[field]
                .as_str()
                .map(|path| (path, at_path(object, path)))
                .filter(|(_, value)| !value.is_null())
        };
        for (path, replicas) in ["statusReplicasPath"]
            .into_iter()
            .chain((!status_only).then_some("specReplicasPath"))
            .filter_map(given)
        {
            if !replicas
                .as_i64()
                .is_some_and(|count| (0..=i32::MAX.into()).contains(&count))
            {
                errors.invalid(
                    path,
                    replicas.clone(),
                    "should be a non-negative integer of 32 bits",
                );
            }
        }
        if let Some((path, selector)) =
            given("labelSelectorPath").filter(|(_, selector)| selector.as_str().is_none())
        {
            errors.invalid(path, selector.clone(), "should be a string");
        }
    }

    /// An object that was stored with repeats may keep them, and gain more.
    fn validate_lists(&self, object: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
        let repeats = |object| {
            let mut found = FieldErrors::new();
            self.root()
                .find_repeated_items(object, Place::Root, &mut found);
            found
        };
        let found = repeats(object);
        if !found.is_empty() && old.is_none_or(|old| repeats(old).is_empty()) {
            errors.extend(found);
        }
    }
}

/// Rules may assume the types and bounds that their schema declares, so they do not run on an object that breaks those.
fn blocks_rules(kind: ErrorKind) -> bool {
    matches!(
        kind,
        ErrorKind::NotSupported
            | ErrorKind::Required
            | ErrorKind::TooLong
            | ErrorKind::TooMany
            | ErrorKind::TypeInvalid
    )
}

impl Rules for CustomRules {
    fn schema(&self) -> &Schema {
        &self.definition.compiled(self.index).schema
    }

    fn coerce(&self, object: &mut Value) -> Result<Vec<String>, DecodeError> {
        self.definition.prune(self.index, object)
    }

    fn default(&self, object: &mut Value) {
        self.root().apply_defaults(object);
    }

    fn drop_nulls(&self, object: &mut Value) {
        self.root().drop_nulls(object);
    }

    fn prepare(&self, write: Write<'_>, object: &mut Value) {
        match write.old {
            Some(old) if write.subresource == "status" => {
                let sent = std::mem::replace(object, old.clone());
                object.copy_field("status", &sent);
                object
                    .metadata_mut()
                    .copy_field("managedFields", sent.metadata());
            }
            Some(old) => {
                if self.has_status() {
                    object.copy_field("status", old);
                }
                let is_content = |(name, _): &(&str, &Value)| *name != "metadata";
                if !object
                    .fields()
                    .iter()
                    .filter(is_content)
                    .eq(old.fields().iter().filter(is_content))
                {
                    object
                        .metadata_mut()
                        .set("generation", old.generation().saturating_add(1));
                }
            }
            None => {
                if self.has_status() {
                    object.remove("status");
                }
                object.metadata_mut().set("generation", 1);
            }
        }
    }

    fn validate(&self, write: Write<'_>, object: &Value, errors: &mut FieldErrors) {
        self.validate_type(object, errors);
        if !errors.is_empty() {
            return;
        }
        let (root, status_only) = (self.root(), write.subresource == "status");
        validate_metadata(
            object,
            write.old,
            self.definition.outline["spec"]["scope"] == "Namespaced",
            names::dns_subdomain,
            errors,
        );
        if is_too_deep(object) && !write.old.is_some_and(is_too_deep) {
            return errors.invalid(
                Path::root(),
                Value::Null,
                format_args!("an object may nest at most {MAX_DEPTH} levels deep"),
            );
        }
        let forgiven = write
            .old
            .filter(|_| self.definition.features.has(Gate::CRDValidationRatcheting));
        if !status_only {
            root.validate(object, forgiven, Place::Root, errors);
        } else if let Some((schema, status)) = root.property("status").zip(object.get("status")) {
            schema.validate(
                status,
                forgiven.and_then(|old| old.get("status")),
                Place::Apart("status"),
                errors,
            );
        }
        self.validate_scale(object, status_only, errors);
        self.validate_lists(object, write.old, errors);
        if root.holds.rules && errors.iter().any(|error| blocks_rules(error.kind)) {
            errors.invalid(
                Path::root(),
                Value::Null,
                "some validation rules were not checked because the object was invalid; correct the existing errors to complete validation",
            );
        } else {
            root.run_rules(object, write.old, Pass::Binding, Place::Root, errors);
        }
    }

    fn warn(&self, write: Write<'_>, object: &Value, notes: &Notes) {
        let mut forgiven = FieldErrors::new();
        self.root().run_rules(
            object,
            write.old,
            Pass::Forgiven,
            Place::Root,
            &mut forgiven,
        );
        forgiven
            .iter()
            .for_each(|fault| notes.warn(fault.to_string()));
        let is_new = |name: &&str| {
            !write
                .old
                .is_some_and(|old| old.finalizers().any(|held| held == *name))
        };
        let is_bare = |name: &&str| finalizer_domain(name).is_err();
        for name in object.finalizers().filter(is_bare).filter(is_new) {
            notes.warn(format!(
                "metadata.finalizers: {name:?}: prefer a domain-qualified finalizer name including a path (/) \
                 to avoid accidental conflicts with other finalizer writers"
            ));
        }
    }

    fn reset_fields(&self, subresource: &str) -> &[&'static str] {
        match subresource {
            "status" => &["metadata", "spec"],
            _ if self.has_status() => &["status"],
            _ => &[],
        }
    }

    fn convert(&self, mut object: Value, api_version: &str) -> Result<Value, Status> {
        self.definition.refresh(&mut object);
        if object.api_version() != api_version {
            object.set("apiVersion", api_version);
            self.definition.settle_converted(&mut object);
        }
        Ok(object)
    }

    fn convert_as_it_is(&self, mut object: Value, api_version: &str) -> Result<Value, Status> {
        object.set("apiVersion", api_version);
        Ok(object)
    }

    fn scale_paths(&self) -> [&str; 3] {
        let scale = &self.version()["subresources"]["scale"];
        [
            "specReplicasPath",
            "statusReplicasPath",
            "labelSelectorPath",
        ]
        .map(|field| scale[field].text().trim_start_matches('.'))
    }

    fn selectable_fields(&self) -> &[Str] {
        &self.selectable_fields
    }

    fn field_values(&self, object: &Value) -> Vec<Str> {
        let text = |path: &Str| match at_path(object, path) {
            Value::Null => Str::default(),
            Value::String(text) => text.clone(),
            other => format_str!("{other}"),
        };
        self.selectable_fields.iter().map(text).collect()
    }

    fn columns(&self) -> Vec<ColumnDefinition> {
        self.table().columns()
    }

    fn row(&self, object: &Value) -> Value {
        self.table().row(object)
    }
}
