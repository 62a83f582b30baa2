//! The hooks by which the one request path serves every kind.
//!
//! A write goes: [`coerce`](Rules::coerce), [`default`](Rules::default), managed fields, mutating
//! admission, [`prepare`](Rules::prepare), [`validate`](Rules::validate), [`warn`](Rules::warn),
//! [`canonicalize`](Rules::canonicalize), validating admission, [`convert`](Rules::convert), commit.
//! Objects are in the version of the request throughout. The request path restores normal form after
//! each hook that edits, and itself keeps the uid, timestamps, resourceVersion, `apiVersion` and `kind`.

use pintle_request::{Notes, User};
use pintle_schema::protobuf::Excerpt;
use pintle_schema::{DecodeError, Schema};
use pintle_value::{FieldErrors, Status, Str, Value};

/// The circumstances of a create or an update.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    /// The object as it is stored; `None` in a create.
    pub old: Option<&'a Value>,
    /// The subresource that is written, or `""`. A write to `scale` comes as a write to the object itself.
    pub subresource: &'a str,
    /// Who writes.
    pub user: &'a User,
}

/// One column of a table.
#[derive(Clone, Debug)]
pub struct ColumnDefinition {
    /// The heading.
    pub name: Str,
    /// The OpenAPI type of its cells.
    pub cell_type: Str,
    /// Their format, such as `name`; may be empty.
    pub format: Str,
    /// What it shows.
    pub description: Str,
    /// Zero, or more if only `-o wide` shows it.
    pub priority: i32,
}

/// A kind's schema and behaviour. None of it does I/O.
pub trait Rules: Send + Sync {
    /// The schema of this version. A custom one may be built on first use.
    fn schema(&self) -> &Schema;

    /// Brings a tree into normal form, or for a custom resource prunes it. Returns the paths of the unknown fields that it dropped.
    fn coerce(&self, object: &mut Value) -> Result<Vec<String>, DecodeError> {
        pintle_schema::normalize(self.schema(), object)
    }

    /// Drops the fields that the release lacks, unless `old` has them, and returns their paths. To a request they are unknown.
    fn drop_unreleased(&self, _object: &mut Value, _old: &Value) -> Vec<String> {
        Vec::new()
    }

    /// Fills in defaults. It runs on every decoded object, and again after a webhook's patch.
    fn default(&self, _object: &mut Value) {}

    /// [`Rules::default`] for an object that may share parts with `stored`, which has its defaults or is null.
    fn default_over(&self, object: &mut Value, _stored: &Value) {
        self.default(object);
    }

    /// Drops the nulls that a custom schema forbids. It follows `default`, except in an apply, where they are faults.
    fn drop_nulls(&self, _object: &mut Value) {}

    /// Clears or restores what this write may not set, drops gated fields, and sets the generation.
    /// In an update the object arrives with the old generation.
    fn prepare(&self, _write: Write<'_>, _object: &mut Value) {}

    /// Finds every fault, those of the metadata included.
    fn validate(&self, write: Write<'_>, object: &Value, errors: &mut FieldErrors);

    /// Warns about a valid object.
    fn warn(&self, _write: Write<'_>, _object: &Value, _notes: &Notes) {}

    /// Gives the few warnings that an object gets even though it is invalid.
    fn warn_of_invalid(&self, _write: Write<'_>, _object: &Value, _notes: &Notes) {}

    /// Last changes to a valid object.
    fn canonicalize(&self, _object: &mut Value) {}

    /// The dotted paths that a write to this subresource (`""` for the object itself) cannot change,
    /// and so never comes to manage: `status`, or `spec` and `metadata.labels`.
    fn reset_fields(&self, _subresource: &str) -> &[&'static str] {
        &[]
    }

    /// Converts an object in any version of this resource, the stored one too, to another.
    /// It is not called when the two are the same.
    fn convert(&self, mut object: Value, api_version: &str) -> Result<Value, Status> {
        object.set("apiVersion", api_version);
        Ok(object)
    }

    /// The same for comparing versions of one write, which must neither gain defaults nor lose fields.
    fn convert_as_it_is(&self, object: Value, api_version: &str) -> Result<Value, Status> {
        self.convert(object, api_version)
    }

    /// The names that a field selector may use beside `metadata.name` and `metadata.namespace`.
    /// A name's position is that of its value in [`field_values`](Rules::field_values).
    fn selectable_fields(&self) -> &[Str] {
        &[]
    }

    /// Whether a field selector may use `metadata.namespace`. A few cluster-scoped kinds refuse it.
    fn selects_namespace(&self) -> bool {
        true
    }

    /// The position among [`field_values`](Rules::field_values) of a selector's field, aliases included.
    fn field_position(&self, name: &str) -> Option<usize> {
        self.selectable_fields()
            .iter()
            .position(|field| field == name)
    }

    /// The values of the selectable fields of an object in the storage version. The store keeps them beside its bytes.
    fn field_values(&self, _stored: &Value) -> Vec<Str> {
        Vec::new()
    }

    /// The parts of an object that [`Rules::field_values`] reads. None means that it may read any.
    fn field_parts(&self) -> &'static [Excerpt] {
        &[]
    }

    /// If it has a `scale` subresource: the dotted paths of the desired replicas, the observed
    /// replicas and the selector. The last is empty if there is no selector.
    fn scale_paths(&self) -> [&str; 3] {
        ["spec.replicas", "status.replicas", "spec.selector"]
    }

    /// The columns of its table.
    fn columns(&self) -> Vec<ColumnDefinition>;

    /// An object's table row, apart from its `object`: `{"cells": [...]}`, with `conditions` if it has any.
    fn row(&self, object: &Value) -> Value;

    /// The parts of an object that [`Rules::row`] reads. None means that it may read any.
    fn row_parts(&self) -> &'static [Excerpt] {
        &[]
    }

    /// Refuses or warns of a delete with these DeleteOptions, before anything else is done.
    fn check_delete(
        &self,
        _object: &Value,
        _options: &Value,
        _notes: &Notes,
    ) -> Result<(), Status> {
        Ok(())
    }

    /// For a kind that is deleted gracefully, the seconds that this object gets when a delete asks for `requested`.
    fn grace_period(&self, _object: &Value, _requested: Option<i64>) -> Option<i64> {
        None
    }

    /// Whether something other than `metadata.finalizers` keeps a deleted object, as a namespace's own finalizers do.
    fn is_held(&self, _object: &Value) -> bool {
        false
    }

    /// For a kind whose deletion has a stage of its own: the changes, beyond `deletionTimestamp`, by
    /// which an object's first delete begins it. Those are a phase, a finalizer or a condition.
    fn deletion_stage(&self) -> Option<fn(&mut Value)> {
        None
    }
}
