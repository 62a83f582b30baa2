//! Binds claims, provisions and grows volumes, and reclaims those that are let go.

use pintle_value::{Status, Value, value};

use super::matching::{
    BOUND_BY_CONTROLLER, PROVISIONER, SELECTED_NODE, candidates, class_name, class_of,
    is_reserved_for, reserved_for, storage,
};
use crate::cluster::{Kind, Topic, Turn, reference};

const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

/// Each write to the claim is followed by another turn, which goes on from there.
pub(crate) async fn bind(turn: &Turn<'_>, claim: Value) -> Result<(), Status> {
    if claim.annotation(BIND_COMPLETED).is_some() {
        return follow_volume(turn, &claim).await;
    }
    if claim.is_terminating() {
        return Ok(());
    }
    let class = class_of(turn, &claim)?;
    let is_delayed = class["volumeBindingMode"] == "WaitForFirstConsumer"
        && claim["spec"]["volumeName"].is_zero();
    let found = candidates(turn, &claim)?
        .into_iter()
        .find(|volume| !is_delayed || is_reserved_for(volume, &claim));
    let volume = match found {
        Some(volume) => {
            turn.replace(&volume, reserved_for(volume.clone(), &claim), "")
                .await?;
            volume
        }
        None if class["provisioner"] == PROVISIONER
            && claim["spec"]["volumeName"].is_zero()
            && (!is_delayed || claim.annotation(SELECTED_NODE).is_some()) =>
        {
            provision(turn, &claim, &class).await?
        }
        None => return hold(turn, &claim, &class, is_delayed).await,
    };
    let mut bound = claim.clone();
    bound
        .metadata_mut()
        .at("annotations")
        .set(BIND_COMPLETED, "yes");
    if claim["spec"]["volumeName"].is_zero() {
        bound
            .metadata_mut()
            .at("annotations")
            .set(BOUND_BY_CONTROLLER, "yes");
        bound.at("spec").set("volumeName", volume.name());
    }
    turn.replace(&claim, bound, "").await.map(drop)
}

/// Says why a claim waits. Another provisioner is asked for its volume in the usual way.
async fn hold(
    turn: &Turn<'_>,
    claim: &Value,
    class: &Value,
    is_delayed: bool,
) -> Result<(), Status> {
    turn.wait_for(Topic::Change(Kind::PersistentVolume));
    turn.wait_for(Topic::Change(Kind::StorageClass));
    let provisioner = class["provisioner"].text();
    if is_delayed && claim.annotation(SELECTED_NODE).is_none() {
        turn.report(
            claim,
            "WaitForFirstConsumer",
            "waiting for first consumer to be created before binding",
        )
        .await;
    } else if class_name(claim).is_empty()
        || provisioner == "kubernetes.io/no-provisioner"
        || !claim["spec"]["volumeName"].is_zero()
    {
        turn.report(
            claim,
            "FailedBinding",
            "no persistent volumes available for this claim",
        )
        .await;
    } else if class.is_null() {
        turn.warn(
            claim,
            "ProvisioningFailed",
            format!(
                "storageclass.storage.k8s.io {:?} not found",
                class_name(claim)
            ),
        )
        .await;
    } else {
        let mut asking = claim.clone();
        for key in [
            "volume.kubernetes.io/storage-provisioner",
            "volume.beta.kubernetes.io/storage-provisioner",
        ] {
            asking
                .metadata_mut()
                .at("annotations")
                .set(key, provisioner);
        }
        if turn.replace(claim, asking, "").await? {
            turn.report(
                claim,
                "ExternalProvisioning",
                format!(
                    "Waiting for a volume to be created by the external provisioner '{provisioner}'"
                ),
            )
            .await;
        }
    }
    Ok(())
}

async fn provision(turn: &Turn<'_>, claim: &Value, class: &Value) -> Result<Value, Status> {
    let (name, wanted) = (format!("pvc-{}", claim.uid()), &claim["spec"]);
    let volume = value!({
        "metadata": {"name": &name, "annotations": {(PROVISIONED_BY): PROVISIONER}},
        "spec": {
            "storageClassName": class.name(), "persistentVolumeReclaimPolicy": &class["reclaimPolicy"], "mountOptions": &class["mountOptions"],
            "capacity": {"storage": &wanted["resources"]["requests"]["storage"]}, "accessModes": &wanted["accessModes"],
            "volumeMode": &wanted["volumeMode"], "claimRef": reference(claim), "csi": {"driver": "simulated.pintle", "volumeHandle": &name},
        },
    });
    let volume = turn.create(Kind::PersistentVolume, volume).await?;
    turn.report(
        claim,
        "ProvisioningSucceeded",
        format!("Successfully provisioned volume {name}"),
    )
    .await;
    Ok(volume)
}

/// Keeps the status of a claim that has been given its volume.
async fn follow_volume(turn: &Turn<'_>, claim: &Value) -> Result<(), Status> {
    let volume = turn.get(Kind::PersistentVolume, claim["spec"]["volumeName"].text())?;
    let mut next = claim.clone();
    let Some(volume) = volume
        .filter(|volume| volume["spec"]["claimRef"].is_null() || is_reserved_for(volume, claim))
    else {
        turn.wait_for(Topic::Change(Kind::PersistentVolume));
        next.set("status", value!({"phase": "Lost"}));
        return turn.replace(claim, next, "status").await.map(drop);
    };
    let (mut kept, requests) = (
        reserved_for(volume.clone(), claim),
        &claim["spec"]["resources"]["requests"],
    );
    let is_ours = volume.annotation(PROVISIONED_BY) == Some(PROVISIONER);
    if is_ours && storage(requests) > storage(&volume["spec"]["capacity"]) {
        kept.at("spec")
            .at("capacity")
            .copy_field("storage", requests);
    }
    let status = next.at("status");
    // Another's volume is grown by its own resizer, which then reports the size.
    if is_ours || status["phase"] != "Bound" {
        status.copy_field("capacity", &kept["spec"]);
    }
    status.set("phase", "Bound");
    status.copy_field("accessModes", &kept["spec"]);
    turn.replace(&volume, kept, "").await?;
    turn.replace(claim, next, "status").await.map(drop)
}

pub(crate) async fn reclaim(turn: &Turn<'_>, volume: Value) -> Result<(), Status> {
    let reserved = &volume["spec"]["claimRef"];
    let claim = turn
        .cluster
        .table(Kind::PersistentVolumeClaim)
        .get(reserved["namespace"].text(), reserved["name"].text())?;
    let phase = match claim.filter(|claim| is_reserved_for(&volume, claim)) {
        _ if reserved["uid"].is_zero() => "Available",
        Some(_) => "Bound",
        None => "Released",
    };
    let is_disposable = volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        && volume.annotation(PROVISIONED_BY) == Some(PROVISIONER);
    turn.edit(&volume, "status", |volume| {
        volume.at("status").set("phase", phase)
    })
    .await?;
    if phase == "Released" && is_disposable && !volume.is_terminating() {
        turn.delete(&volume).await?;
    }
    Ok(())
}
