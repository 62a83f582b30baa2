//! The verbs that write: each hands its request to the pipeline, and renders what comes of it.

use std::pin::{Pin, pin};

use pintle_directory::{Item, Reuse};
use pintle_pipeline::{Alteration, Pipeline, WriteOptions};
use pintle_value::{Status, Value};

use super::list::select;
use crate::reply::{self, Response};
use crate::request::{ListOptions, Target};

/// Merging, tracking, checking and encoding more than this takes milliseconds.
const COSTLY_BYTES: usize = 256 << 10;

async fn by_size<F: Future>(bytes: usize, write: Pin<&mut F>) -> F::Output {
    if bytes > COSTLY_BYTES {
        pintle_tasks::offload_steps(write).await
    } else {
        write.await
    }
}

pub(crate) async fn create(
    target: Target<'_>,
    object: Value,
    options: WriteOptions,
    pipeline: &Pipeline,
) -> Result<Response, Status> {
    let submission = target.submission(pipeline, &options);
    let written = by_size(target.notes.body_weight(), pin!(submission.create(object))).await?;
    target.renderer.reply(201, written.item, Reuse::Kept).await
}

pub(crate) async fn update(
    target: Target<'_>,
    change: Alteration<'_>,
    options: WriteOptions,
    pipeline: &Pipeline,
) -> Result<Response, Status> {
    let (submission, name) = (target.submission(pipeline, &options), &target.info.name);
    let stored = target.served.table()?.stored(target.namespace(), name);
    let bytes = target.notes.body_weight() + stored.map_or(0, |stored| stored.size());
    let written = by_size(bytes, pin!(submission.update(name, &change))).await?;
    let code = if written.is_definite { 201 } else { 200 };
    target.renderer.reply(code, written.item, Reuse::Kept).await
}

pub(crate) async fn delete(
    target: Target<'_>,
    options: Value,
    pipeline: &Pipeline,
) -> Result<Response, Status> {
    let (name, resource) = (&target.info.name, &target.served.resource);
    let write_options = WriteOptions::for_delete(&options);
    let written = target
        .submission(pipeline, &write_options)
        .delete(name, &options)
        .await?;
    if !written.is_definite || resource.returns_deleted_object {
        let is_accepted =
            !written.is_definite && options["orphanDependents"].as_bool() == Some(false);
        let code = if is_accepted { 202 } else { 200 };
        return target.renderer.reply(code, written.item, Reuse::Kept).await;
    }
    let uid = match &written.item {
        Item::Stored(stored, _) => target
            .served
            .table()?
            .decode_field(stored, &["metadata", "uid"])?,
        item => target.served.tree(item)?.uid().into(),
    };
    let mut status = Status::new(0, "", "").about(resource.group_resource(), name);
    status.details_mut().uid = uid.text().into();
    Ok(reply::status_object(target.renderer.format, 200, &status))
}

/// `workers` is how many objects are put to admission at once.
pub(crate) async fn delete_collection(
    target: Target<'_>,
    list_options: ListOptions,
    options: Value,
    pipeline: &Pipeline,
    workers: usize,
) -> Result<Response, Status> {
    let write_options = WriteOptions::for_delete(&options);
    let (metadata, objects) = select(&target, &list_options).await?;
    target
        .submission(pipeline, &write_options)
        .delete_all(&objects, &options, workers)
        .await?;
    let items = objects.into_iter().map(Item::from).collect();
    target
        .renderer
        .reply_list(metadata, items, Reuse::Never)
        .await
}
