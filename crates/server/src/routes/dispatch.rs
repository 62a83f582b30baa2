//! From an authorized request to the code that answers it.

use std::sync::Arc;

use http::Method;
use pintle_value::Status;

use super::Served;
use crate::call::Call;
use crate::reply::{self, Response};
use crate::{discovery, verbs};

/// The 404 for a path that looks like a resource's.
pub(crate) fn no_such_resource() -> Status {
    let mut status = Status::new(
        404,
        "NotFound",
        "the server could not find the requested resource",
    );
    status.details_mut();
    status
}

/// The 405 for a resource that exists.
pub(crate) fn no_such_method() -> Status {
    let mut status = Status::new(
        405,
        "MethodNotAllowed",
        "the server does not allow this method on the requested resource",
    );
    status.details_mut();
    status
}

/// Answers a request that has passed the filter chain.
pub(crate) async fn dispatch(call: &Arc<Call>) -> Result<Response, Status> {
    let core = &call.core;
    let info = &call.info;
    if !info.is_resource() {
        return match core.extensions().path_handler(&info.path) {
            Some(handler) => handler.serve(call).await,
            None => Box::pin(discovery::serve(call)).await,
        };
    }
    let find = || match core
        .routes
        .directory()
        .group_version(&info.group, &info.version)
    {
        Some(version) => (
            version.remote.clone(),
            version.resources.get(&info.resource).cloned(),
        ),
        None => (None, None),
    };
    let found = match find() {
        (None, None) => {
            core.catch_up_routes();
            find()
        }
        found => found,
    };
    match found {
        (Some(remote), _) => remote.serve(call).await,
        (None, Some(served)) => serve_resource(call, served).await,
        (None, None) if core.is_builtin_group(&info.group) => Err(no_such_resource()),
        (None, None) => Ok(reply::page_not_found()),
    }
}

async fn serve_resource(call: &Arc<Call>, served: Arc<Served>) -> Result<Response, Status> {
    check_route(call, &served)?;
    let info = &call.info;
    if let Some(warning) = &served.resource.deprecation {
        call.notes.warn(warning);
        call.notes.annotate("k8s.io/deprecated", "true");
        call.core.observer.note_deprecated(info);
    }
    if served.hooks.is_empty() || info.is_read_only() || info.is_long_running() {
        return serve_verb(call, &served).await;
    }
    // A client that goes away must not stop a write between its hooks' two halves.
    let (call, tasks) = (call.clone(), call.core.tasks.clone());
    tasks
        .spawn(async move { serve_verb(&call, &served).await })
        .await
        .map_err(Status::internal)?
}

async fn serve_verb(call: &Call, served: &Arc<Served>) -> Result<Response, Status> {
    match call
        .core
        .extensions()
        .handler(served, &call.info.subresource)
    {
        Some(handler) => handler.serve(call, served).await,
        None => verbs::serve(call, served).await,
    }
}

/// Refuses a path or a method that the row does not have.
fn check_route(call: &Call, served: &Served) -> Result<(), Status> {
    let info = &call.info;
    let resource = &served.resource;
    let lacks_namespace =
        resource.is_namespaced && (!info.is_under_namespace || info.namespace.is_empty());
    let is_proxy = info.subresource == "proxy";
    if info.is_under_namespace && !resource.is_namespaced
        || lacks_namespace
            && (info.names_object
                || resource.is_custom && !info.is_read_only()
                || !resource.verbs.contains(&"list"))
        || !info.remainder.trim_start_matches('/').is_empty() && !is_proxy
        || info.verb == "proxy"
    {
        return Err(no_such_resource());
    }
    let verbs = match info.subresource.as_str() {
        "" => resource.verbs,
        name => {
            let missing = || {
                if resource.is_custom {
                    Status::not_found(resource.group_resource(), &info.name)
                } else {
                    no_such_resource()
                }
            };
            resource.subresource(name).ok_or_else(missing)?.verbs
        }
    };
    let fits_path = match info.verb.as_str() {
        "create" => info.names_object != info.subresource.is_empty(),
        "update" | "patch" => info.names_object,
        "watch" => call.head.method == Method::GET && info.subresource.is_empty(),
        _ => true,
    };
    let is_served = verbs.contains(&info.verb.as_str())
        && fits_path
        && (call.head.method != Method::HEAD || resource.is_custom);
    if is_proxy || is_served && (!lacks_namespace || info.is_read_only()) {
        Ok(())
    } else if resource.is_custom {
        Err(Status::method_not_allowed(
            resource.group_resource(),
            &info.verb,
        ))
    } else {
        Err(no_such_method())
    }
}
