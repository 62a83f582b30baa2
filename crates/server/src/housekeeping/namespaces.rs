//! Gives each namespace its default objects, and empties one that is deleted.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::StreamExt;
use pintle_request::BoxFuture;
use pintle_store::{Error, Write};
use pintle_value::{Status, Value, value};

use super::{CONCURRENCY, delete, edit, is_terminating, metadata_of};
use crate::core::Core;
use crate::pipeline::{self, Hooks, Operation};

const ACCOUNT: &str = "default";
const ROOT_CA_MAP: &str = "kube-root-ca.crt";
/// The finalizer in a namespace's spec that stands for its content.
const CONTENT_FINALIZER: &str = "kubernetes";

/// Whether an object of a core kind is one of those that every namespace has.
pub(super) fn is_furniture(kind: &str, name: &str) -> bool {
    matches!(
        (kind, name),
        ("ServiceAccount", ACCOUNT) | ("ConfigMap", ROOT_CA_MAP)
    )
}

/// Makes the default objects.
pub(super) struct Furnisher {
    /// The data of the root CA's ConfigMap; null if there is none to publish.
    root_ca: Value,
}

impl Furnisher {
    pub fn new(root_ca: Option<String>) -> Furnisher {
        Furnisher {
            root_ca: root_ca.map(|bundle| value!({"ca.crt": bundle})).into(),
        }
    }

    pub async fn furnish_all(&self, core: &Core) -> Result<(), Status> {
        let namespaces = core.registry.table("", "namespaces")?.list("")?;
        self.furnish(core, &namespaces).await
    }

    async fn furnish(&self, core: &Core, namespaces: &[Value]) -> Result<(), Status> {
        let mut writes = Vec::new();
        for namespace in namespaces
            .iter()
            .filter(|namespace| !namespace.is_terminating())
        {
            self.missing(core, namespace.name(), &mut writes).await?;
        }
        if writes.is_empty() {
            return Ok(());
        }
        let outcomes = core.registry.store().commit_all(writes).await;
        let failure = outcomes
            .into_iter()
            .filter_map(Result::err)
            .find(|error| !matches!(error, Error::Exists | Error::Conflict));
        failure.map_or(Ok(()), |error| Err(Status::internal(error)))
    }

    async fn missing(
        &self,
        core: &Core,
        namespace: &str,
        writes: &mut Vec<Write>,
    ) -> Result<(), Status> {
        let accounts = core.registry.table("", "serviceaccounts")?;
        let maps = core.registry.table("", "configmaps")?;
        let named = |name: &str| value!({"metadata": {"name": name, "namespace": namespace}});
        if accounts.stored(namespace, ACCOUNT).is_none() {
            writes.push(accounts.write(
                pipeline::seed(&core.serving(&accounts), named(ACCOUNT)).await?,
                None,
            ));
        }
        let stored = maps.stored(namespace, ROOT_CA_MAP);
        let mut map = stored
            .as_ref()
            .map_or_else(|| Ok(named(ROOT_CA_MAP)), |stored| maps.decode(stored))?;
        if !self.root_ca.is_null() && map["data"] != self.root_ca {
            map.set("data", &self.root_ca);
            writes.push(match stored {
                Some(stored) => maps.write(maps.encode(&map), Some(stored.revision())),
                None => maps.write(pipeline::seed(&core.serving(&maps), map).await?, None),
            });
        }
        Ok(())
    }
}

/// A namespace is furnished before its creator hears of it, so a pod can be created in it at once.
impl Hooks for Furnisher {
    fn committed<'a>(
        &'a self,
        operation: Operation<'a>,
        namespace: &'a Value,
        _: bool,
    ) -> BoxFuture<'a, ()> {
        // A failure here is met again, and logged, by the chore that the same write causes.
        Box::pin(async move {
            drop(
                self.furnish(operation.core, std::slice::from_ref(namespace))
                    .await,
            )
        })
    }
}

/// Furnishes a namespace, or takes its deletion a step further.
pub(super) async fn tend(
    core: &Arc<Core>,
    furnisher: &Furnisher,
    name: &str,
) -> Result<(), Status> {
    let table = core.registry.table("", "namespaces")?;
    let Some(namespace) = table.get("", name)? else {
        return Ok(());
    };
    if !namespace.is_terminating() {
        return furnisher.furnish(core, &[namespace]).await;
    }
    delete_content(core, name).await?;
    let (kinds, finalizers) = remaining(core, name)?;
    let report = |namespace: &mut Value| {
        report_remainder(
            namespace,
            "NamespaceContentRemaining",
            ["SomeResourcesRemain", "ContentRemoved"],
            "Some resources remain",
            &kinds,
        );
        report_remainder(
            namespace,
            "NamespaceFinalizersRemaining",
            ["SomeFinalizersRemain", "ContentHasNoFinalizers"],
            "Some content has finalizers",
            &finalizers,
        );
    };
    // Another's finalizer may keep the namespace, whose conditions must then not blame the content.
    if !kinds.is_empty() || !namespace["status"]["conditions"].is_zero() {
        edit(core, &table, namespace.metadata(), "status", report).await?;
    }
    if !kinds.is_empty() {
        return Ok(());
    }
    let release = |namespace: &mut Value| {
        namespace
            .at("spec")
            .at("finalizers")
            .items_mut()
            .retain(|finalizer| finalizer != CONTENT_FINALIZER)
    };
    edit(core, &table, namespace.metadata(), "finalize", release).await
}

/// The metadata of everything in a namespace, with its table.
fn content(core: &Core, namespace: &str) -> Result<Vec<(pintle_registry::Table, Value)>, Status> {
    let mut content = Vec::new();
    for table in core
        .registry
        .tables()
        .into_iter()
        .filter(|table| table.resource().is_namespaced)
    {
        for object in table.snapshot().in_namespace(namespace) {
            content.push((table.clone(), metadata_of(&table, object)?));
        }
    }
    Ok(content)
}

async fn delete_content(core: &Arc<Core>, namespace: &str) -> Result<(), Status> {
    let mut content = content(core, namespace)?;
    content.retain(|(_, metadata)| !is_terminating(metadata));
    let deletes = futures_util::stream::iter(content).map(|(table, metadata)| async move {
        delete(core, &table, &metadata, "Background").await
    });
    let outcomes: Vec<_> = deletes.buffer_unordered(CONCURRENCY).collect().await;
    outcomes
        .into_iter()
        .filter_map(Result::err)
        .find(|status| !status.is_not_found())
        .map_or(Ok(()), Err)
}

/// The resources that have objects left in a namespace, and the finalizers that keep those.
fn remaining(core: &Core, namespace: &str) -> Result<(BTreeSet<String>, BTreeSet<String>), Status> {
    let content = content(core, namespace)?;
    let kinds = content
        .iter()
        .map(|(table, _)| table.resource().group_resource().to_string())
        .collect();
    Ok((
        kinds,
        content
            .iter()
            .flat_map(|(_, metadata)| metadata["finalizers"].texts().map(String::from))
            .collect(),
    ))
}

/// `reasons` are for when there are `culprits`, and for when there are none.
fn report_remainder(
    namespace: &mut Value,
    condition_type: &str,
    reasons: [&str; 2],
    lead: &str,
    culprits: &BTreeSet<String>,
) {
    let (status, reason, message) =
        match Vec::from_iter(culprits.iter().map(String::as_str)).join(", ") {
            none if none.is_empty() => ("False", reasons[1], none),
            names => ("True", reasons[0], format!("{lead}: {names}")),
        };
    let condition =
        value!({"type": condition_type, "status": status, "reason": reason, "message": message});
    namespace.at("status").set_condition(condition);
}
