//! Takes away what an applier no longer states.
//!
//! A manager's fields are paths in the version that it used, so what one version drops another may own.

use std::collections::BTreeMap;

use pintle_schema::Schema;
use pintle_value::{Status, Value};

use super::entries::{Entries, Entry};
use super::layout::{Layout, Place};
use super::manager::FieldManager;
use super::set::{FieldSet, field_step};

impl FieldManager<'_> {
    /// Removes from `merged` what this manager applied last time, unless it or another still manages it.
    pub(super) async fn drop_unstated(
        &self,
        merged: Value,
        previous: &Entry,
        stated: &FieldSet,
        others: &Entries,
    ) -> Result<Value, Status> {
        let Some((whole, schema)) = self.in_version(&merged, &previous.api_version).await? else {
            return Ok(merged);
        };
        let place = Place::of(schema);
        let last = with_holders(place, previous.fields().clone());
        let mut owned = BTreeMap::from([(self.api_version, stated.clone())]);
        for entry in &others.0 {
            owned
                .entry(&entry.api_version)
                .or_default()
                .add(entry.fields());
        }

        // First all that was applied goes. Then each version's managers get back what is theirs.
        let mut lessened = without(place, &whole, &last);
        let own_version = owned.remove_entry(previous.api_version.as_str());
        for (api_version, owned) in own_version.into_iter().chain(owned) {
            if let Some((whole, schema)) = self.in_version(&whole, api_version).await?
                && let Some(rest) = self.part_in_version(lessened.clone(), &whole).await?
            {
                let place = Place::of(schema);
                let mut gone = missing(place, &whole, &rest);
                gone.subtract(&with_holders(place, owned));
                lessened = without(place, &whole, &gone);
            }
        }

        // What went along with its holder, but was never this manager's, stays.
        let Some(rest) = self.part_in_version(lessened, &whole).await? else {
            return Ok(merged);
        };
        let pruned = without(
            place,
            &whole,
            &missing(place, &whole, &rest).intersection(&last),
        );
        Ok(self
            .part_in_version(pruned, &merged)
            .await?
            .unwrap_or(merged))
    }

    async fn in_version<'a>(
        &'a self,
        object: &Value,
        api_version: &'a str,
    ) -> Result<Option<(Value, &'a Schema)>, Status> {
        if api_version == self.api_version && object.api_version() == api_version {
            return Ok(Some((object.clone(), self.schema)));
        }
        self.versions.convert(object.clone(), api_version).await
    }

    /// A part of an object in the version of `whole`.
    async fn part_in_version(
        &self,
        mut part: Value,
        whole: &Value,
    ) -> Result<Option<Value>, Status> {
        if part.api_version() == whole.api_version() {
            return Ok(Some(part));
        }
        // A conversion webhook needs an object with a name.
        let is_nameless = self.has_ad_hoc_schema() && part.name().is_empty();
        let own =
            is_nameless.then(|| std::mem::replace(part.at("metadata"), whole.metadata().clone()));
        let Some((mut part, schema)) = self.versions.convert(part, whole.api_version()).await?
        else {
            return Ok(None);
        };
        match own {
            Some(Value::Null) => drop(part.remove("metadata")),
            Some(metadata) => part.set("metadata", metadata),
            None if self.has_ad_hoc_schema() => {}
            None => drop(pintle_schema::normalize(schema, &mut part)),
        }
        Ok(Some(part))
    }
}

/// The paths that `whole` has and `part` lacks.
fn missing(place: Place<'_>, whole: &Value, part: &Value) -> FieldSet {
    let mut set = with_holders(place, paths_of(place, whole));
    set.subtract(&with_holders(place, paths_of(place, part)));
    set
}

/// The paths that an object would state as a configuration. Items that share a key count as one value.
fn paths_of(place: Place<'_>, value: &Value) -> FieldSet {
    let mut set = FieldSet::default();
    match (place.layout(), value) {
        (Layout::Fields, Value::Object(map)) => {
            for (key, field) in map.iter() {
                let inner = place.child(key);
                let mut child = paths_of(inner, field);
                child.is_member |=
                    inner.field.is_none() || field.as_object().is_some_and(|map| map.is_empty());
                set.push(|| field_step(key), child);
            }
        }
        (Layout::Items(identity), Value::Array(items)) => {
            let mut by_step = BTreeMap::new();
            for (step, item) in items
                .iter()
                .filter_map(|item| Some((identity.step(item).ok()?, item)))
            {
                let entry = by_step
                    .entry(step)
                    .and_modify(|shared| *shared = FieldSet::leaf());
                entry
                    .or_insert_with(|| paths_of(identity.items, item))
                    .is_member = true;
            }
            by_step
                .into_iter()
                .for_each(|(step, child)| set.push(|| step, child));
            set.sort();
        }
        _ => set.is_member = true,
    }
    set
}

/// Adds each declared field below which the set has a member: so a struct goes, with its defaults,
/// once nobody manages a part of it.
fn with_holders(place: Place<'_>, mut set: FieldSet) -> FieldSet {
    set.edit_children(|step, child| {
        let inner = match place.layout() {
            Layout::Items(identity) => identity.items,
            _ => place.child(step.get(2..).unwrap_or("")),
        };
        *child = with_holders(inner, std::mem::take(child));
        child.is_member |= inner.field.is_some();
    });
    set
}

/// The value without the set's members. An object or list that this empties becomes null.
fn without(place: Place<'_>, value: &Value, set: &FieldSet) -> Value {
    let kept = |place: Place<'_>, step: &str, inner: &Value| {
        let below = set.child(step);
        (!below.is_member).then(|| without(place, inner, below))
    };
    let rest: Value = match (place.layout(), value) {
        _ if !set.has_children() => return value.clone(),
        (Layout::Fields, Value::Object(map)) => Value::Object(
            map.iter()
                .filter_map(|(key, field)| {
                    Some((key, kept(place.child(key), &field_step(key), field)?))
                })
                .collect(),
        ),
        (Layout::Items(identity), Value::Array(items)) => items
            .iter()
            .filter_map(|item| {
                kept(
                    identity.items,
                    &identity.step(item).unwrap_or_default(),
                    item,
                )
            })
            .collect(),
        _ => return value.clone(),
    };
    if rest.is_zero() { Value::Null } else { rest }
}
