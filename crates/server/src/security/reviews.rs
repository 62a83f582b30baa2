//! The resources that are questions: token and access reviews, and TokenRequests.

use std::sync::Arc;

use pintle_request::BoxFuture;
use pintle_value::Status;

use crate::call::Call;
use crate::pipeline::{Verb, WriteOptions, decode_body};
use crate::reply::{Item, Renderer, Response};
use crate::routes::{Handler, Served, no_such_resource};
use crate::setup::Setup;
use crate::verbs;

pub(super) fn install(setup: &mut Setup) {
    for plural in ["tokenreviews", "selfsubjectreviews"] {
        setup.handle("authentication.k8s.io", plural, "", Question);
    }
    for plural in [
        "subjectaccessreviews",
        "localsubjectaccessreviews",
        "selfsubjectaccessreviews",
        "selfsubjectrulesreviews",
    ] {
        setup.handle("authorization.k8s.io", plural, "", Question);
    }
    setup.handle("", "serviceaccounts", "token", Question);
}

struct Question;

impl Handler for Question {
    fn serve<'a>(
        &'a self,
        call: &'a Call,
        served: &'a Arc<Served>,
    ) -> BoxFuture<'a, Result<Response, Status>> {
        Box::pin(answer(call, served))
    }
}

async fn answer(call: &Call, served: &Arc<Served>) -> Result<Response, Status> {
    let auth = &call.core.security.auth;
    let name = call.info.name.as_str();
    let is_token = call.info.subresource == "token";
    let row = match is_token {
        true => call
            .core
            .catalog
            .exchanged("authentication.k8s.io/v1", "TokenRequest")
            .ok_or_else(no_such_resource)?,
        false => &served.resource,
    };
    let renderer = Renderer::for_row(call, row)?;
    let options = WriteOptions::read(call, "CreateOptions", None)?;
    let operation = verbs::operation(call, served, &options);
    let mut object = decode_body(call, row, options.field_validation).await?;
    operation.admit_new(row, name, &mut object).await?;
    let admit = |object: pintle_value::Value| async move {
        operation
            .validate(Verb::Create, row, name, None, &object)
            .await
    };
    if is_token {
        auth.authenticator
            .service_accounts()
            .issue(operation.namespace, name, &mut object, &call.notes, admit)
            .await?;
    } else {
        admit(object.clone()).await?;
        object = auth
            .review(&call.user, operation.namespace, object, &call.notes)
            .await?;
    }
    row.rules.coerce(&mut object).map_err(Status::internal)?;
    renderer.reply(call, 201, Item::Tree(object)).await
}
