//! The resources that are questions: token and access reviews, and TokenRequests.

use pintle_auth::Auth;
use pintle_pipeline::{Pipeline, WriteOptions};
use pintle_value::{Status, Value};

use crate::reply::Response;
use crate::request::Target;

pub(crate) async fn review(
    target: Target<'_>,
    mut review: Value,
    options: WriteOptions,
    pipeline: &Pipeline,
    auth: &Auth,
) -> Result<Response, Status> {
    let (submission, row) = (target.submission(pipeline, &options), target.row());
    submission.admit_new(row, "", &mut review).await?;
    submission.validate_new(row, "", &review).await?;
    let review = auth
        .review(target.user, submission.namespace, review, target.notes)
        .await?;
    answer(&target, review).await
}

pub(crate) async fn token(
    target: Target<'_>,
    mut request: Value,
    options: WriteOptions,
    pipeline: &Pipeline,
    auth: &Auth,
) -> Result<Response, Status> {
    let (submission, row, name) = (
        target.submission(pipeline, &options),
        target.row(),
        &target.info.name,
    );
    submission.admit_new(row, name, &mut request).await?;
    let admit = |request: Value| async move { submission.validate_new(row, name, &request).await };
    let accounts = auth.authenticator.service_accounts();
    accounts
        .issue(
            submission.namespace,
            name,
            &mut request,
            target.notes,
            admit,
        )
        .await?;
    answer(&target, request).await
}

async fn answer(target: &Target<'_>, mut object: Value) -> Result<Response, Status> {
    target
        .row()
        .rules
        .coerce(&mut object)
        .map_err(Status::internal)?;
    target.renderer.reply_tree(201, object).await
}
