//! The verbs that write: each reads its request, and hands it to the pipeline.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use pintle_kinds::Resource;
use pintle_value::{Status, Value};

use super::list::select;
use super::list_options::ListOptions;
use crate::call::Call;
use crate::pipeline::{
    Change, Operation, PatchType, WriteOptions, decode_body, decode_delete_options,
};
use crate::reply::{self, Item, Renderer, Response};
use crate::routes::Served;

/// How many of a collection's deletes are under way at once, so that they share syncs.
const CONCURRENT_DELETES: usize = 32;

/// The write that a request makes.
pub(crate) fn operation<'a>(
    call: &'a Call,
    served: &'a Arc<Served>,
    options: &'a WriteOptions,
) -> Operation<'a> {
    let (namespace, subresource) = (super::namespace(call, served), &call.info.subresource);
    Operation {
        core: &call.core,
        served,
        user: &call.user,
        notes: &call.notes,
        namespace,
        subresource,
        names_object: call.info.names_object,
        options,
    }
}

/// Reads a PUT or a PATCH of one of `row`'s objects.
pub(crate) async fn receive_change(
    call: &Call,
    row: &Resource,
) -> Result<(Change<'static>, WriteOptions), Status> {
    if call.info.verb == "patch" {
        let patch_type = PatchType::of(call, row)?;
        let options = WriteOptions::read(call, "PatchOptions", Some(patch_type))?;
        let change = Change::patch(patch_type, &call.body().await?)?;
        if let Change::Patch(_, patch, _) = &change {
            call.notes.received(patch);
        }
        return Ok((change, options));
    }
    let options = WriteOptions::read(call, "UpdateOptions", None)?;
    let object = decode_body(call, row, options.field_validation).await?;
    if object.name() != call.info.name {
        let (found, wanted) = (object.name(), &call.info.name);
        return Err(Status::bad_request(format_args!(
            "the name of the object ({found}) does not match the name on the URL ({wanted})"
        )));
    }
    Ok((Change::Replace(object), options))
}

pub(super) async fn create(call: &Call, renderer: Renderer) -> Result<Response, Status> {
    let options = WriteOptions::read(call, "CreateOptions", None)?;
    let object = decode_body(call, &renderer.served.resource, options.field_validation).await?;
    let written = operation(call, &renderer.served, &options)
        .create(object)
        .await?;
    renderer.reply(call, 201, written.item).await
}

pub(super) async fn update(call: &Call, renderer: Renderer) -> Result<Response, Status> {
    let (change, options) = receive_change(call, &renderer.served.resource).await?;
    let written = operation(call, &renderer.served, &options)
        .update(super::name(call)?, &change)
        .await?;
    renderer
        .reply(
            call,
            if written.is_definite { 201 } else { 200 },
            written.item,
        )
        .await
}

pub(super) async fn delete(call: &Call, renderer: Renderer) -> Result<Response, Status> {
    let (options, name, resource) = (
        decode_delete_options(call).await?,
        super::name(call)?,
        &renderer.served.resource,
    );
    let write_options = WriteOptions::for_delete(&options);
    let operation = operation(call, &renderer.served, &write_options);
    let written = operation.delete(name, &options).await?;
    if !written.is_definite || resource.returns_deleted_object {
        let is_accepted =
            !written.is_definite && options["orphanDependents"].as_bool() == Some(false);
        return renderer
            .reply(call, if is_accepted { 202 } else { 200 }, written.item)
            .await;
    }
    let uid = match &written.item {
        Item::Stored(stored, _) => renderer
            .served
            .table()?
            .decode_field(stored, &["metadata", "uid"])?,
        Item::Tree(object) => object.uid().into(),
    };
    let mut status = Status::new(0, "", "").about(resource.group_resource(), name);
    status.details_mut().uid = uid.text().into();
    Ok(reply::status_object(
        &call.head,
        &call.info.query,
        200,
        &status.to_value(),
    ))
}

pub(super) async fn delete_collection(call: &Call, renderer: Renderer) -> Result<Response, Status> {
    let list_options = ListOptions::read(call, &renderer.served)?;
    let options: Value = decode_delete_options(call).await?;
    let write_options = WriteOptions::for_delete(&options);
    let (metadata, objects) = select(&renderer.served, &list_options).await?;
    let (operation, options) = (operation(call, &renderer.served, &write_options), &options);
    let deletes = futures_util::stream::iter(objects.clone()).map(|object| async move {
        match operation.delete(object.name(), options).await {
            Err(status) if !status.is_not_found() => Err(status),
            _ => Ok(()),
        }
    });
    // Hooks must run to their end, and an error here would drop the other deletes half way.
    let concurrency = if renderer.served.hooks.is_empty() {
        CONCURRENT_DELETES
    } else {
        1
    };
    deletes.buffered(concurrency).try_collect::<()>().await?;
    renderer
        .reply_list(
            call,
            metadata,
            objects.into_iter().map(Item::from).collect(),
        )
        .await
}
