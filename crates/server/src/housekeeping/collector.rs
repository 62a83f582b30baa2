//! The garbage collector. It deletes an object only after finding in the store that none of its owners is left.

use std::sync::Arc;

use pintle_registry::Table;
use pintle_value::{Status, Value};

use super::graph::{Graph, Id, Owner};
use super::{delete, edit, has_finalizer, is_terminating, metadata_of, remove_finalizer};
use crate::core::Core;
use crate::pipeline::{FOREGROUND, ORPHAN};

/// What has become of an owner.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Exists,
    /// It is being deleted in the foreground, and waits for its dependents.
    Waits,
    Gone,
}

/// Does whatever one object's owners and finalizers call for.
pub(super) async fn examine(
    core: &Arc<Core>,
    graph: &Graph,
    id: &Id,
    metadata: &Value,
) -> Result<(), Status> {
    let (Some(table), uid) = (graph.table(id), metadata["uid"].text()) else {
        return Ok(());
    };
    if !is_terminating(metadata) {
        return collect(core, graph, table, metadata).await;
    }
    if has_finalizer(metadata, ORPHAN) {
        for (dependent, _) in graph.dependents(uid).collect::<Vec<_>>() {
            if let Some((table, metadata)) = graph.table(&dependent).zip(graph.metadata(&dependent))
            {
                match disown(core, table, &metadata, &[uid]).await {
                    Err(status) if !status.is_not_found() => return Err(status),
                    _ => {}
                }
            }
        }
        remove_finalizer(core, table, metadata, ORPHAN).await?;
    }
    if has_finalizer(metadata, FOREGROUND)
        && !graph
            .dependents(uid)
            .any(|(_, reference)| reference["blockOwnerDeletion"].is_true())
    {
        // The others do not hold it up, and are collected once it is gone.
        remove_finalizer(core, table, metadata, FOREGROUND).await?;
    }
    Ok(())
}

async fn collect(
    core: &Arc<Core>,
    graph: &Graph,
    table: &Table,
    metadata: &Value,
) -> Result<(), Status> {
    let references = metadata["ownerReferences"].items();
    let fates = references
        .iter()
        .map(|reference| fate(core, graph, reference, metadata["namespace"].text()))
        .collect::<Result<Vec<_>, _>>()?;
    let lost: Vec<&str> = references
        .iter()
        .zip(&fates)
        .filter(|(_, fate)| **fate != Fate::Exists)
        .map(|(reference, _)| reference["uid"].text())
        .collect();
    if lost.is_empty() {
        return Ok(());
    }
    if fates.contains(&Fate::Exists) {
        return disown(core, table, metadata, &lost).await;
    }
    let dependents: Vec<Id> = graph
        .dependents(metadata["uid"].text())
        .map(|(id, _)| id)
        .collect();
    if !fates.contains(&Fate::Waits) || dependents.is_empty() {
        let asked_for = [(ORPHAN, "Orphan"), (FOREGROUND, "Foreground")]
            .into_iter()
            .find(|(finalizer, _)| has_finalizer(metadata, finalizer));
        return delete(
            core,
            table,
            metadata,
            asked_for.map_or("Background", |(_, policy)| policy),
        )
        .await;
    }
    delete(core, table, metadata, "Foreground").await?;
    // If a dependent waits too, the references may form a circle, in which everyone would wait for ever.
    if dependents
        .iter()
        .filter_map(|id| graph.metadata(id))
        .any(|dependent| waits(&dependent))
    {
        let unblock = |object: &mut Value| {
            let references = object
                .metadata_mut()
                .at("ownerReferences")
                .items_mut()
                .iter_mut();
            references
                .filter(|reference| reference["blockOwnerDeletion"].is_true())
                .for_each(|reference| reference.set("blockOwnerDeletion", false));
        };
        edit(core, table, metadata, "", unblock).await?;
    }
    Ok(())
}

fn waits(metadata: &Value) -> bool {
    is_terminating(metadata) && has_finalizer(metadata, FOREGROUND)
}

/// An owner that cannot be read is an error, never an absence.
fn fate(core: &Core, graph: &Graph, reference: &Value, namespace: &str) -> Result<Fate, Status> {
    let api_version = reference.api_version();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let served = core
        .routes
        .directory()
        .group_version(group, version)
        .cloned();
    // An extension server may have a kind that a CRD has, or had, in this server.
    if served
        .as_ref()
        .is_some_and(|served| served.remote.is_some())
    {
        return Ok(Fate::Exists);
    }
    let named = served
        .iter()
        .flat_map(|served| served.resources.values())
        .find(|served| served.resource.kind == reference.kind())
        .and_then(|served| served.table.as_ref());
    let table = match graph.owner(reference, namespace) {
        Owner::At(_, table) => named.unwrap_or(table),
        Owner::Gone => return Ok(Fate::Gone),
        Owner::Unknown => return Ok(Fate::Exists),
    };
    let namespace = if table.resource().is_namespaced {
        namespace
    } else {
        ""
    };
    let stored = table.stored(namespace, reference["name"].text());
    let owner = stored
        .map(|stored| metadata_of(table, &stored))
        .transpose()?;
    Ok(
        match owner.filter(|owner| owner["uid"] == reference["uid"]) {
            None => Fate::Gone,
            Some(owner) if waits(&owner) => Fate::Waits,
            Some(_) => Fate::Exists,
        },
    )
}

/// Takes references to these owners out of an object.
async fn disown(
    core: &Arc<Core>,
    table: &Table,
    metadata: &Value,
    uids: &[&str],
) -> Result<(), Status> {
    let remove = |object: &mut Value| {
        object
            .metadata_mut()
            .at("ownerReferences")
            .items_mut()
            .retain(|reference| !uids.contains(&reference["uid"].text()))
    };
    edit(core, table, metadata, "", remove).await
}
