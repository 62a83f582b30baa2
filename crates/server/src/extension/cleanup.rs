//! Deletes the objects of a CRD that is being deleted, and then lets the CRD go.

use std::sync::Arc;

use futures_util::StreamExt;
use pintle_crd::{CLEANUP_FINALIZER, set_condition};
use pintle_value::{Status, Value};

use super::definitions::{GROUP, PLURAL};
use super::{Seen, edit_status};
use crate::core::Core;
use crate::pipeline::Operation;
use crate::routes::Served;
use crate::upkeep::RETRY;

/// Deletes that are under way together share a sync.
const DELETES_AT_ONCE: usize = 64;

/// `objects` is `None` if the CRD was never served.
pub(super) async fn run(core: Arc<Core>, crd: Value, objects: Option<Arc<Served>>) {
    while let Err(status) = attempt(&core, &crd, objects.as_ref()).await {
        tracing::warn!("cannot delete the objects of {}: {status}", crd.name());
        tokio::time::sleep(RETRY).await;
    }
}

async fn attempt(
    core: &Arc<Core>,
    crd: &Value,
    objects: Option<&Arc<Served>>,
) -> Result<(), Status> {
    // The name may have passed to a new CRD in the meantime.
    let edit = async |change: &(dyn Fn(&mut Value) + Sync)| {
        edit_status(core, GROUP, PLURAL, crd.name(), |current| {
            if current.uid() == crd.uid() {
                change(current)
            }
        })
        .await
    };
    let (reason, message) = match objects {
        Some(served) => {
            edit(&|crd| {
                set_condition(
                    crd.at("status"),
                    "Terminating",
                    true,
                    "InstanceDeletionInProgress",
                    "its objects are being deleted",
                )
            })
            .await?;
            delete_all(core, served).await?;
            ("InstanceDeletionCompleted", "removed all instances")
        }
        None => ("NeverEstablished", "resource was never established"),
    };
    edit(&|crd| {
        set_condition(crd.at("status"), "Terminating", false, reason, message);
        crd.metadata_mut()
            .at("finalizers")
            .items_mut()
            .retain(|finalizer| *finalizer != CLEANUP_FINALIZER);
    })
    .await
}

/// Returns once none is left, which takes as long as their finalizers do.
async fn delete_all(core: &Arc<Core>, served: &Arc<Served>) -> Result<(), Status> {
    let table = served.table()?;
    let options = Value::object();
    let mut asked_until = 0;
    loop {
        let seen = Seen::now([table]);
        table.sync().await?;
        let snapshot = table.snapshot();
        if snapshot.is_empty() {
            return Ok(());
        }
        let unasked: Vec<_> = snapshot
            .iter()
            .filter(|object| object.revision() > asked_until)
            .cloned()
            .collect();
        let delete = async |object: Arc<pintle_registry::Object>| {
            Operation::internal(core, served, object.namespace())
                .delete_admitted(object.name(), &options)
                .await
                .err()
        };
        let failures: Vec<_> = futures_util::stream::iter(unasked)
            .map(delete)
            .buffer_unordered(DELETES_AT_ONCE)
            .collect()
            .await;
        if let Some(status) = failures
            .into_iter()
            .flatten()
            .find(|status| !status.is_not_found())
        {
            return Err(status);
        }
        asked_until = snapshot.revision();
        seen.changed().await;
    }
}
