//! Selects custom objects by fields that only a conversion webhook can tell.

use std::sync::Arc;

use pintle_registry::{Event, EventKind, Object};
use pintle_value::selector::FieldSelector;
use pintle_value::{Status, Str};

use crate::reply::Item;
use crate::routes::Served;

/// The part of a selector that the store cannot apply.
pub(super) struct LateSelection(FieldSelector);

impl LateSelection {
    /// Takes over a selector, if it needs a webhook. What is left for the store selects everything.
    pub fn take(served: &Served, fields: &mut FieldSelector) -> Option<Self> {
        let is_custom = |field: &str| served.resource.rules.field_position(field).is_some();
        let is_known = |field: &str| {
            is_custom(field) || matches!(field, "metadata.name" | "metadata.namespace")
        };
        let mut named = fields
            .requirements()
            .iter()
            .map(|requirement| requirement.field.as_str());
        (served.converter.is_some() && named.clone().any(is_custom) && named.all(is_known))
            .then(|| Self(std::mem::take(fields)))
    }

    /// Whether each object is selected.
    async fn judge<'a>(
        &self,
        served: &Served,
        objects: impl Iterator<Item = &'a Arc<Object>>,
    ) -> Result<Vec<bool>, Status> {
        let (table, resource) = (served.table()?, &served.resource);
        let mut objects = objects
            .map(|object| table.decode(object))
            .collect::<Result<Vec<_>, _>>()?;
        if let Some(converter) = &served.converter {
            objects = converter.convert(objects, &resource.api_version).await?;
        }
        let verdicts = objects.iter().map(|object| {
            let values = resource.rules.field_values(object);
            self.0.matches(|field| match field {
                "metadata.name" => Some(object.name()),
                "metadata.namespace" => Some(object.namespace()),
                _ => values
                    .get(resource.rules.field_position(field)?)
                    .map(Str::as_str),
            })
        });
        Ok(verdicts.collect())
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
