//! The ordinary verbs, which serve every stored resource.

mod continue_token;
mod late_selection;
mod list;
mod list_options;
mod watch;
mod websocket;
mod writes;

use std::sync::Arc;

use pintle_registry::Object;
use pintle_value::{Status, names};
pub(crate) use writes::{operation, receive_change};

use crate::call::Call;
use crate::reply::{Renderer, Response};
use crate::routes::{Served, no_such_resource};

/// Answers a request for a resource, or for a subresource that is of the resource's own kind.
pub(crate) async fn serve(call: &Call, served: &Arc<Served>) -> Result<Response, Status> {
    let info = &call.info;
    if served.table.is_none()
        || served
            .resource
            .subresource(&info.subresource)
            .is_some_and(|subresource| subresource.exchanges.is_some())
    {
        return Err(no_such_resource());
    }
    let renderer = Renderer::new(call, served)?;
    // Boxed, so that each request carries the state of its own verb alone.
    match info.verb.as_str() {
        "get" => {
            renderer
                .reply(call, 200, find(call, served).await?.into())
                .await
        }
        "list" => Box::pin(list::list(call, renderer)).await,
        "watch" => Box::pin(watch::watch(call, renderer)).await,
        "create" => Box::pin(writes::create(call, renderer)).await,
        "update" | "patch" => Box::pin(writes::update(call, renderer)).await,
        "delete" => Box::pin(writes::delete(call, renderer)).await,
        _ => Box::pin(writes::delete_collection(call, renderer)).await,
    }
}

/// The request's namespace, which for a Namespace itself is none.
pub(crate) fn namespace<'a>(call: &'a Call, served: &Served) -> &'a str {
    if served.resource.is_namespaced {
        &call.info.namespace
    } else {
        ""
    }
}

/// The name in the request's path.
pub(crate) fn name(call: &Call) -> Result<&str, Status> {
    let name = call.info.name.as_str();
    names::path_segment(name).map(|()| name).map_err(|problem| {
        Status::bad_request(format_args!("the name {name:?} is invalid: {problem}"))
    })
}

/// The object that a request names, as recent as its `resourceVersion` asks.
pub(crate) async fn find(call: &Call, served: &Served) -> Result<Arc<Object>, Status> {
    let (table, name) = (served.table()?, name(call)?);
    if call.info.query.flag("export") == Some(true) {
        return Err(Status::bad_request(
            "the export parameter is no longer supported",
        ));
    }
    list_options::Freshness::read(&call.info.query)?
        .reach(table)
        .await?;
    table
        .stored(namespace(call, served), name)
        .ok_or_else(|| Status::not_found(served.resource.group_resource(), name))
}
