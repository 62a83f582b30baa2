//! Selects custom objects by fields that only a conversion webhook can tell.

use std::sync::Arc;

use pintle_directory::{Item, Reuse, Served};
use pintle_registry::{Event, EventKind, Object, Selection};
use pintle_value::selector::FieldSelector;
use pintle_value::{Status, Str};

use crate::request::{ListOptions, Target};

/// The part of a selector that the store cannot apply.
pub(super) struct LateSelection(FieldSelector);

/// What the store is to select for a list or a watch, and what it cannot.
pub(super) fn selections(
    target: &Target<'_>,
    options: &ListOptions,
) -> Result<(Selection, Option<LateSelection>), Status> {
    let (served, mut fields) = (target.served, options.fields.clone());
    let late = LateSelection::take(served, &mut fields);
    let selection = served.table()?.selection(
        &served.resource,
        target.namespace(),
        &options.labels,
        &fields,
    )?;
    Ok((selection, late))
}

impl LateSelection {
    /// Takes over a selector, if it needs a webhook. What is left for the store selects everything.
    fn take(served: &Served, fields: &mut FieldSelector) -> Option<Self> {
        let is_declared = |field: &str| served.resource.rules.field_position(field).is_some();
        let is_known = |field: &str| {
            is_declared(field) || matches!(field, "metadata.name" | "metadata.namespace")
        };
        let mut named = fields
            .requirements()
            .iter()
            .map(|requirement| requirement.field.as_str());
        (served.conversions.is_some() && named.clone().any(is_declared) && named.all(is_known))
            .then(|| Self(std::mem::take(fields)))
    }

    /// Whether each object is selected.
    async fn judge<'a>(
        &self,
        served: &Served,
        objects: impl Iterator<Item = &'a Arc<Object>>,
    ) -> Result<Vec<bool>, Status> {
        let resource = &served.resource;
        let mut items: Vec<Item> = objects.cloned().map(Item::from).collect();
        served.convert(&mut items, Reuse::Kept).await?;
        let verdicts = items.iter().map(|item| {
            let object = &served.tree(item)?;
            let values = resource.rules.field_values(object);
            Ok(self.0.matches(|field| match field {
                "metadata.name" => Some(object.name()),
                "metadata.namespace" => Some(object.namespace()),
                _ => values
                    .get(resource.rules.field_position(field)?)
                    .map(Str::as_str),
            }))
        });
        verdicts.collect()
    }

    /// The objects that are selected.
    pub async fn objects(
        &self,
        served: &Served,
        objects: Vec<Arc<Object>>,
    ) -> Result<Vec<Arc<Object>>, Status> {
        let verdicts = self.judge(served, objects.iter()).await?;
        Ok(objects
            .into_iter()
            .zip(verdicts)
            .filter_map(|(object, is_selected)| is_selected.then_some(object))
            .collect())
    }

    /// What a watcher sees of these events, in which objects may enter and leave the selection.
    pub async fn events(
        &self,
        served: &Served,
        events: &[Event],
    ) -> Result<Vec<(EventKind, Item)>, Status> {
        let before: Vec<_> = events
            .iter()
            .map(|event| {
                event
                    .change()
                    .previous
                    .clone()
                    .unwrap_or_else(|| event.object().clone())
            })
            .collect();
        let after: Vec<_> = events.iter().map(|event| event.object().clone()).collect();
        let (were, are) = (
            self.judge(served, before.iter()).await?,
            self.judge(served, after.iter()).await?,
        );
        let seen = events
            .iter()
            .zip(before)
            .zip(were.into_iter().zip(are))
            .filter_map(|((event, before), (was, is))| {
                let (kind, object) = match (
                    was && event.kind() != EventKind::Added,
                    is && event.kind() != EventKind::Deleted,
                ) {
                    (false, false) => return None,
                    (false, true) => (EventKind::Added, event.object().clone()),
                    (true, true) => (EventKind::Modified, event.object().clone()),
                    (true, false) => (EventKind::Deleted, before),
                };
                Some((kind, Item::Stored(object, event.revision())))
            });
        Ok(seen.collect())
    }
}
