//! Records who changed which fields.

use std::pin::Pin;

use pintle_schema::Schema;
use pintle_value::{Status, Str, Value};

use super::compare::{Difference, Undividable};
use super::entries::{Entries, Entry};
use super::layout::Place;
use super::set::FieldSet;
use super::{creation, unmanaged};

/// An object in another version, with that version's schema.
pub type Converted<'a> =
    Pin<Box<dyn Future<Output = Result<Option<(Value, &'a Schema)>, Status>> + Send + 'a>>;

/// The other versions of a resource. A manager's fields are paths in the version that it used.
pub trait Versions: Sync {
    /// Converts an object, or gives `None` if there is no such version; its managers are then forgotten.
    ///
    /// It fills in no defaults. An object without an `apiVersion` gives the version's empty object.
    fn convert<'a>(&'a self, object: Value, api_version: &'a str) -> Converted<'a>;
}

/// For a type that has no other versions.
pub struct OneVersion;

impl Versions for OneVersion {
    fn convert<'a>(&'a self, _: Value, _: &'a str) -> Converted<'a> {
        Box::pin(async { Ok(None) })
    }
}

/// One manager's write to one object.
#[derive(Clone, Copy)]
pub struct FieldManager<'a> {
    /// The manager's name.
    pub name: &'a str,
    /// The schema of the version that it writes.
    pub schema: &'a Schema,
    /// That version.
    pub api_version: &'a str,
    /// The subresource that it writes through, or `""`.
    pub subresource: &'a str,
    /// The dotted paths that this write cannot change, and so does not come to manage.
    pub reset_fields: &'a [&'a str],
    /// The resource's other versions.
    pub versions: &'a dyn Versions,
}

/// The fields that a write takes from another manager.
pub(super) struct Taken {
    pub from: Entry,
    pub fields: FieldSet,
}

impl FieldManager<'_> {
    /// Records a create (when `live` is `None`) or an update in `object`. If that fails, the managers stay as they were.
    pub async fn update(&self, live: Option<&Value>, object: &mut Value) {
        let stated = object
            .metadata()
            .get("managedFields")
            .filter(|_| self.subresource.is_empty())
            .and_then(Value::as_array);
        let is_reset = matches!(stated, Some([only]) if only.is_zero());
        let is_as_stored = |live: &Value| stated == live.metadata()["managedFields"].as_array();
        let from_request = stated
            .filter(|_| !live.is_some_and(is_as_stored))
            .and_then(|_| Entries::of(object))
            .filter(|entries| !entries.0.is_empty());
        let mut entries = from_request
            .or_else(|| live.filter(|_| !is_reset).and_then(Entries::of_stored))
            .unwrap_or_default();
        if let Some(live) = live {
            // With the same managers on both sides, neither has to be copied to be compared.
            let metadata = object.metadata_mut();
            metadata.copy_field("managedFields", live.metadata());
        }
        // An object without managers has opted out of tracking, until it is next applied.
        if (live.is_none() || !entries.0.is_empty())
            && self.record(&mut entries, live, object).await.is_err()
        {
            entries = live.and_then(Entries::of_stored).unwrap_or_default();
        }
        entries.store(object);
    }

    /// `object` must have the `managedFields` of `live`, if there is one.
    pub(super) async fn record(
        &self,
        entries: &mut Entries,
        live: Option<&Value>,
        object: &Value,
    ) -> Result<(), Status> {
        let (old, new) = match live {
            Some(live) => (live.clone(), object.clone()),
            None => (self.schema.zero(), without_managers(object)),
        };
        let identity = Entry::new(self.name, false, self.api_version, self.subresource);
        if live.is_none() && entries.0.is_empty() {
            let fields = creation::spell(Place::of(self.schema), &old, &new, self.reset_fields);
            let first = fields.map_err(incomparable)?;
            entries
                .0
                .extend(first.map(|fields| identity.having(fields)));
            return Ok(());
        }
        self.reconcile(entries).await?;
        let mut own = entries.take(&identity).unwrap_or(identity);
        let (mut difference, _) = self.take_from_others(entries, &old, &new, false).await?;
        own.subtract(&unmanaged::strip(&mut difference.changed));
        own.subtract(&difference.removed);
        if !difference.changed.is_empty() {
            own.add(&difference.changed);
            own.touch();
        }
        entries.0.push(own);
        entries.0.retain(|entry| !entry.is_empty());
        entries.cap();
        Ok(())
    }

    /// Takes what a write changes or removes from the managers in `entries`. Returns what it does
    /// and, if asked, whose fields it changes.
    pub(super) async fn take_from_others(
        &self,
        entries: &mut Entries,
        old: &Value,
        new: &Value,
        reports: bool,
    ) -> Result<(Difference, Vec<Taken>), Status> {
        let mut differences = vec![(
            Str::from(self.api_version),
            Some(self.difference(self.schema, old, new)?),
        )];
        let mut taken = Vec::new();
        for entry in &mut entries.0 {
            let known = differences
                .iter()
                .position(|(version, _)| *version == entry.api_version);
            if known.is_none() {
                differences.push((
                    entry.api_version.clone(),
                    self.difference_in(&entry.api_version, old, new).await?,
                ));
            }
            let Some(difference) = &differences[known.unwrap_or(differences.len() - 1)].1 else {
                entry.set_fields(FieldSet::default());
                continue;
            };

            let fields = if reports {
                entry.share_of(&difference.changed)
            } else {
                FieldSet::default()
            };
            if !fields.is_empty() {
                taken.push(Taken {
                    from: entry.clone(),
                    fields,
                });
            }
            entry.subtract(&difference.changed);
            entry.subtract(&difference.removed);
        }
        Ok((differences.swap_remove(0).1.unwrap_or_default(), taken))
    }

    /// Fits each manager's fields to its version's schema. Only a custom one can have changed since they were recorded.
    pub(super) async fn reconcile(&self, entries: &mut Entries) -> Result<(), Status> {
        for entry in entries.0.iter_mut().filter(|_| self.has_ad_hoc_schema()) {
            let api_version = entry.api_version.clone();
            let schema = if api_version == self.api_version {
                Some(self.schema)
            } else {
                self.versions
                    .convert(Value::Null, &api_version)
                    .await?
                    .map(|(_, schema)| schema)
            };
            if let Some(schema) = schema {
                entry.edit(|fields| {
                    Place::of(schema).collapse_atomic(fields);
                    true
                });
            }
        }
        Ok(())
    }

    /// Whether the schema was made at run time, so that it can change and has no normal form.
    pub(super) fn has_ad_hoc_schema(&self) -> bool {
        self.schema
            .as_struct()
            .is_none_or(|declared| declared.name.is_empty())
    }

    async fn difference_in(
        &self,
        api_version: &str,
        old: &Value,
        new: &Value,
    ) -> Result<Option<Difference>, Status> {
        let Some((old, schema)) = self
            .versions
            .convert(without_managers(old), api_version)
            .await?
        else {
            return Ok(None);
        };
        let Some((new, _)) = self
            .versions
            .convert(without_managers(new), api_version)
            .await?
        else {
            return Ok(None);
        };
        self.difference(schema, &old, &new).map(Some)
    }

    fn difference(&self, schema: &Schema, old: &Value, new: &Value) -> Result<Difference, Status> {
        let mut difference =
            Difference::between(Place::of(schema), old, new).map_err(incomparable)?;
        difference.changed.remove_whole(self.reset_fields);
        difference.removed.remove_whole(self.reset_fields);
        Ok(difference)
    }
}

fn incomparable(problem: Undividable) -> Status {
    Status::new(
        500,
        "",
        format_args!("failed to compare objects: {problem}"),
    )
}

pub(super) fn without_managers(object: &Value) -> Value {
    let mut object = object.clone();
    if object.metadata().get("managedFields").is_some() {
        object.metadata_mut().remove("managedFields");
    }
    object
}
