//! `scale`, `binding` and `eviction`.

use pintle_directory::Directory;
use pintle_pipeline::{Pipeline, Scale, WriteOptions};
use pintle_registry::Registry;
use pintle_value::{Status, Value};

use crate::reply::{self, Response, no_such_method, no_such_resource};
use crate::request::{Action, Target};
use crate::verbs;

pub(crate) async fn scale(
    target: Target<'_>,
    action: Action,
    pipeline: &Pipeline,
) -> Result<Response, Status> {
    let scale = Scale {
        row: target.row(),
        parent: &target.served.resource,
    };
    let parent = match action {
        Action::Get(freshness) => {
            target
                .served
                .read(&*verbs::find(&target, freshness).await?)
                .await?
        }
        Action::Update(change, options) => {
            target
                .submission(pipeline, &options)
                .scale(&scale, &target.info.name, &change)
                .await?
        }
        _ => return Err(no_such_method()),
    };
    target.renderer.reply_tree(200, scale.read(&parent)?).await
}

pub(crate) async fn bind(
    target: Target<'_>,
    binding: Value,
    options: WriteOptions,
    pipeline: &Pipeline,
    directory: &Directory,
) -> Result<Response, Status> {
    let pods = directory
        .find("", "v1", "pods")
        .ok_or_else(no_such_resource)?;
    let submission = target.submission(pipeline, &options);
    submission
        .bind(target.row(), &pods, &target.info.name, binding)
        .await?;
    Ok(created(&target))
}

pub(crate) async fn evict(
    target: Target<'_>,
    eviction: Value,
    options: WriteOptions,
    pipeline: &Pipeline,
    registry: &Registry,
) -> Result<Response, Status> {
    let submission = target.submission(pipeline, &options);
    let budgets = registry.find("policy", "poddisruptionbudgets");
    submission
        .evict(target.row(), budgets.as_ref(), &target.info.name, eviction)
        .await?;
    Ok(created(&target))
}

/// The reply to a POST that stores nothing.
fn created(target: &Target<'_>) -> Response {
    reply::status_object(target.renderer.format, 201, &Status::new(201, "", ""))
}
