//! Lets go of deleted claims and volumes that nothing uses. Admission gives each a finalizer, which
//! would otherwise keep it, and its namespace, for ever.

use std::sync::Arc;

use pintle_api::View;
use pintle_api::core_v1::Pod;
use pintle_value::{Status, Value};

use super::{has_finalizer, remove_finalizer};
use crate::core::Core;

/// Releases the claims of a namespace or, for `""`, the volumes.
pub(super) async fn release(core: &Arc<Core>, namespace: &str) -> Result<(), Status> {
    let (plural, finalizer) = match namespace {
        "" => ("persistentvolumes", "kubernetes.io/pv-protection"),
        _ => ("persistentvolumeclaims", "kubernetes.io/pvc-protection"),
    };
    let table = core.registry.table("", plural)?;
    let mut deleted = table.list(namespace)?;
    deleted.retain(|object| object.is_terminating() && has_finalizer(object.metadata(), finalizer));
    if namespace.is_empty() {
        deleted.retain(|volume| volume["status"]["phase"] != "Bound");
    } else if !deleted.is_empty() {
        let pods = core.registry.table("", "pods")?.list(namespace)?;
        deleted.retain(|claim| !pods.iter().any(|pod| uses(pod, claim.name())));
    }
    for object in deleted {
        remove_finalizer(core, &table, object.metadata(), finalizer).await?;
    }
    Ok(())
}

/// A pod that is on no node has not begun to use anything.
fn uses(pod: &Value, claim: &str) -> bool {
    let spec = Pod::new(pod).spec();
    !spec.node_name().is_empty()
        && spec.volumes().iter().any(|volume| {
            volume.persistent_volume_claim().claim_name() == claim
                || volume.ephemeral().is_set()
                    && format!("{}-{}", pod.name(), volume.name()) == claim
        })
}
