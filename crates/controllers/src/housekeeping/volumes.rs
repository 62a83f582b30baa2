//! Lets go of deleted claims and volumes that nothing uses. Admission gives each a finalizer, which
//! would otherwise keep it, and its namespace, for ever.

use pintle_api::View;
use pintle_api::core_v1::PodSpec;
use pintle_kinds::pod::claim_names;
use pintle_pipeline::Writer;
use pintle_registry::{Object, Table};
use pintle_value::{Status, Str};

use super::metadata::{waits_for, without};

/// Releases a claim or, without a namespace, a volume.
pub(super) async fn release(server: &Writer, namespace: &str, name: &str) -> Result<(), Status> {
    let (plural, finalizer, controller) = match namespace {
        "" => (
            "persistentvolumes",
            "kubernetes.io/pv-protection",
            "pv-protection-controller",
        ),
        _ => (
            "persistentvolumeclaims",
            "kubernetes.io/pvc-protection",
            "pvc-protection-controller",
        ),
    };
    let (table, pods) = (
        server.registry().table("", plural)?,
        server.registry().table("", "pods")?,
    );
    let Some(object) = table
        .get(namespace, name)?
        .filter(|it| waits_for(it.metadata(), finalizer))
    else {
        return Ok(());
    };
    if namespace.is_empty() && object["status"]["phase"] == "Bound" {
        return Ok(());
    }
    if !namespace.is_empty() {
        pods.sync().await?;
        for pod in pods.snapshot().in_namespace(namespace) {
            if claims_of(&pods, pod)?.iter().any(|claim| claim == name) {
                return Ok(());
            }
        }
    }
    server
        .as_controller(controller)
        .edit(&table, object.metadata(), "", without(finalizer))
        .await
}

/// The claims that a pod uses. One that is on no node has not begun to use any.
pub(super) fn claims_of(pods: &Table, pod: &Object) -> Result<Vec<Str>, Status> {
    let spec = pods.decode_field(pod, &["spec"])?;
    let spec = PodSpec::new(&spec);
    if spec.node_name().is_empty() {
        return Ok(Vec::new());
    }
    Ok(claim_names(pod.name(), spec))
}
