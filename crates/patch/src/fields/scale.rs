//! Managed fields across the `scale` subresource, which shows one field of its parent.

use pintle_value::Value;

use super::entries::Entries;
use super::set::FieldSet;

const SCALE_VERSION: &str = "autoscaling/v1";

/// Carries the managers of a parent's replica count to its Scale and back.
pub struct ScaleFields<'a> {
    /// The dotted path of the replica count in the parent: `spec.replicas`.
    pub replicas_path: &'a str,
}

impl ScaleFields<'_> {
    fn in_parent(&self) -> FieldSet {
        FieldSet::of_path(self.replicas_path.trim_start_matches('.').split('.'))
    }

    fn in_scale() -> FieldSet {
        FieldSet::of_path(["spec", "replicas"].into_iter())
    }

    /// Gives `scale` an entry for each manager of the parent's replica count.
    pub fn to_scale(&self, parent: &Value, scale: &mut Value) {
        let (mut entries, replicas) = (Entries::of(parent).unwrap_or_default(), self.in_parent());
        entries
            .0
            .retain(|entry| !entry.share_of(&replicas).is_empty());
        for entry in &mut entries.0 {
            entry.set_fields(Self::in_scale());
            entry.api_version = SCALE_VERSION.into();
        }
        entries.store(scale);
    }

    /// Makes the managers of the replica count in `parent` those that a written `scale` has.
    pub fn to_parent(&self, scale: &Value, parent: &mut Value) {
        let (mut entries, replicas) = (Entries::of(parent).unwrap_or_default(), self.in_parent());
        let mut owners = Entries::of(scale).unwrap_or_default();
        owners
            .0
            .retain(|owner| !owner.share_of(&Self::in_scale()).is_empty());
        entries
            .0
            .iter_mut()
            .for_each(|entry| entry.subtract(&replicas));
        for mut owner in owners.0 {
            owner.api_version = parent.api_version().into();
            // As in Kubernetes, a write to the scale gives no entry a time.
            let known = entries.take(&owner);
            owner.time = known
                .as_ref()
                .map(|known| known.time.clone())
                .unwrap_or_default();
            owner.set_fields(
                known
                    .map(|known| known.fields().clone())
                    .unwrap_or_default(),
            );
            owner.add(&replicas);
            entries.0.push(owner);
        }
        entries.store(parent);
    }
}
