//! Discovery: the groups, versions and resources that are served, in both forms.

mod aggregated;
mod legacy;
mod order;

use std::net::SocketAddr;

pub(crate) use aggregated::Documents;
use http::Method;
use pintle_api::{Type, meta_v1};
use pintle_value::{Status, Value, json, value};

use crate::call::Call;
use crate::reply::{self, Response};
use crate::routes::{Directory, no_such_method, no_such_resource};

/// Answers a request for a path that is neither a resource's nor another handler's.
pub(crate) async fn serve(call: &Call) -> Result<Response, Status> {
    let core = &call.core;
    core.catch_up_routes();
    let directory = core.routes.directory().clone();
    let parts: Vec<&str> = call
        .info
        .path
        .trim_end_matches('/')
        .split('/')
        .skip(1)
        .collect();
    let (group, version) = match parts[..] {
        [] | ["index.html"] => {
            return Ok(reply::bytes(
                call,
                200,
                "application/json",
                json::indent(&json::to_vec(&root_paths(call, &directory))),
            ));
        }
        [root @ ("api" | "apis")] => {
            if let Some(response) = core.documents.serve(call, &directory, root == "api") {
                return Ok(response);
            }
            return match root {
                "api" => document::<meta_v1::APIVersions<'_>>(
                    call,
                    legacy::core_versions(SocketAddr::new(core.advertised, core.address.port())),
                ),
                _ => document::<meta_v1::APIGroupList<'_>>(call, legacy::groups(&directory)),
            };
        }
        ["apis", group] if !group.is_empty() && directory.versions(group).next().is_some() => {
            return document::<meta_v1::APIGroup<'_>>(
                call,
                legacy::group(&order::versions(&directory, group)),
            );
        }
        ["api", version] => ("", version),
        ["apis", group, version] if !group.is_empty() => (group, version),
        _ => return Ok(reply::page_not_found()),
    };
    match directory.group_version(group, version) {
        Some(served) => match &served.remote {
            Some(remote) => remote.serve(call).await,
            None => document::<meta_v1::APIResourceList<'_>>(call, legacy::resources(served)),
        },
        None if core.is_builtin_group(group) => Err(no_such_resource()),
        None => Ok(reply::page_not_found()),
    }
}

fn document<T: Type>(call: &Call, mut value: Value) -> Result<Response, Status> {
    if call.head.method != Method::GET {
        return Err(no_such_method());
    }
    value.set("kind", T::NAME);
    // Clients older than API groups choke on an apiVersion in the core group's documents.
    if call.info.path.starts_with("/apis") {
        value.set("apiVersion", "v1");
    }
    reply::document(call, 200, T::SCHEMA, &value)
}

fn root_paths(call: &Call, directory: &Directory) -> Value {
    let mut paths: Vec<String> = call
        .core
        .extensions()
        .paths()
        .chain(["/apis", "/apis/"])
        .map(String::from)
        .collect();
    for served in directory.all() {
        let root = if served.group.is_empty() {
            "/api".into()
        } else {
            format!("/apis/{}", served.group)
        };
        paths.extend([format!("{root}/{}", served.version), root]);
    }
    paths.sort();
    paths.dedup();
    value!({"paths": Value::from_iter(paths)})
}
