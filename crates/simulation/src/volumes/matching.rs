//! Which volume suits which claim.

use pintle_value::quantity::Quantity;
use pintle_value::selector::LabelSelector;
use pintle_value::{Status, Value, value};

use crate::cluster::{Kind, Turn, is_selected, reference};

/// Only the classes with this provisioner get new volumes.
pub(super) const PROVISIONER: &str = "pintle/simulated";
pub(super) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub(super) const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

pub(crate) fn default_class() -> Value {
    value!({
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": PROVISIONER, "allowVolumeExpansion": true,
    })
}

/// Of a claim or a volume.
pub(super) fn class_name(object: &Value) -> &str {
    pintle_kinds::storage_class_of(object).unwrap_or_default()
}

/// Null if it does not exist.
pub(super) fn class_of(turn: &Turn<'_>, claim: &Value) -> Result<Value, Status> {
    Ok(turn
        .get(Kind::StorageClass, class_name(claim))?
        .unwrap_or_default())
}

pub(super) fn storage(amounts: &Value) -> Quantity {
    amounts["storage"].text().parse().unwrap_or_default()
}

pub(super) fn is_reserved_for(volume: &Value, claim: &Value) -> bool {
    let reserved = &volume["spec"]["claimRef"];
    reserved["name"] == claim.name()
        && reserved["namespace"] == claim.namespace()
        && (reserved["uid"].is_zero() || reserved["uid"] == claim.uid())
}

pub(super) fn reserved_for(mut volume: Value, claim: &Value) -> Value {
    if volume["spec"]["claimRef"].is_null() {
        volume
            .metadata_mut()
            .at("annotations")
            .set(BOUND_BY_CONTROLLER, "yes");
    }
    if volume["spec"]["claimRef"]["uid"].is_zero() {
        volume.at("spec").set("claimRef", reference(claim));
    }
    volume
}

/// The volumes that a claim could have, the best first: one that is kept for it, or else the smallest.
pub(super) fn candidates(turn: &Turn<'_>, claim: &Value) -> Result<Vec<Value>, Status> {
    let (wanted, table) = (&claim["spec"], turn.cluster.table(Kind::PersistentVolume));
    let named = wanted["volumeName"].text();
    let selector = LabelSelector::from_value(&wanted["selector"])
        .ok()
        .filter(|_| !wanted["selector"].is_null() && named.is_empty());
    let mut volumes = if named.is_empty() {
        table.consult_all("")?
    } else {
        Vec::from_iter(table.get("", named)?)
    };
    volumes.retain(|volume| {
        let spec = &volume["spec"];
        let is_free = spec["claimRef"].is_null()
            && class_name(volume) == class_name(claim)
            && selector.as_ref().is_none_or(|it| is_selected(it, volume));
        (is_free || is_reserved_for(volume, claim))
            && !volume.is_terminating()
            && spec["volumeMode"] == wanted["volumeMode"]
            && storage(&spec["capacity"]) >= storage(&wanted["resources"]["requests"])
            && wanted["accessModes"]
                .items()
                .iter()
                .all(|mode| spec["accessModes"].items().contains(mode))
    });
    volumes.sort_by_key(|volume| {
        (
            volume["spec"]["claimRef"].is_null(),
            storage(&volume["spec"]["capacity"]),
        )
    });
    Ok(volumes)
}
