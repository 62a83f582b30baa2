//! Which document a path names.

use std::net::SocketAddr;
use std::sync::Arc;

use http::Method;
use pintle_api::{Type, meta_v1};
use pintle_directory::{Directory, Listing};
use pintle_kinds::Catalog;
use pintle_release::Gate;
use pintle_tasks::Tasks;
use pintle_value::{Status, Value, json, value};

use super::aggregated::Aggregated;
use super::openapi::OpenApi;
use super::{legacy, order};
use crate::call::Call;
use crate::relay;
use crate::reply::{self, Response, no_such_method};

/// Serves discovery and OpenAPI.
pub struct Documents {
    catalog: Arc<Catalog>,
    directory: Arc<Directory>,
    advertised: SocketAddr,
    other_paths: Vec<&'static str>,
    tasks: Tasks,
    aggregated: Aggregated,
    openapi: OpenApi,
}

impl Documents {
    /// The cluster reaches the server at `advertised`. `other_paths` are listed at the root too.
    pub fn new(
        catalog: Arc<Catalog>,
        directory: Arc<Directory>,
        advertised: SocketAddr,
        other_paths: Vec<&'static str>,
        tasks: Tasks,
    ) -> Documents {
        Documents {
            aggregated: Aggregated::default(),
            openapi: OpenApi::new(catalog.clone(), tasks.clone()),
            catalog,
            directory,
            advertised,
            other_paths,
            tasks,
        }
    }

    /// Answers an authorized request for a path that is neither a resource's nor another part's.
    pub async fn serve(&self, call: &Call) -> Result<Response, Status> {
        self.directory.catch_up();
        let listing = self.directory.listing().clone();
        let parts: Vec<&str> = call
            .info
            .path
            .trim_end_matches('/')
            .split('/')
            .skip(1)
            .collect();
        let (group, version) = match parts[..] {
            [] | ["index.html"] => {
                let paths = json::indent(&json::to_vec(&self.root_paths(&listing)));
                return Ok(reply::bytes(call, "application/json", paths));
            }
            ["openapi", "v2"] => return self.openapi.v2(call, &listing).await,
            ["openapi", "v3", ref rest @ ..] => {
                return self.openapi.v3(call, &listing, &rest.join("/")).await;
            }
            [root @ ("api" | "apis")] => return self.groups(call, &listing, root == "api"),
            ["apis", group] if !group.is_empty() && listing.versions(group).next().is_some() => {
                let versions = order::versions(&listing, group);
                return document::<meta_v1::APIGroup<'_>>(call, legacy::group(&versions));
            }
            ["api", version] => ("", version),
            ["apis", group, version] if !group.is_empty() => (group, version),
            _ => return Ok(reply::page_not_found()),
        };
        let Some(served) = listing.group_version(group, version) else {
            return reply::missing(&self.catalog, group);
        };
        match &served.remote {
            Some(remote) => relay::delegate(call, &**remote, &self.tasks).await,
            None => document::<meta_v1::APIResourceList<'_>>(call, legacy::resources(served)),
        }
    }

    fn groups(&self, call: &Call, listing: &Listing, is_core: bool) -> Result<Response, Status> {
        let features = self.catalog.features();
        let versions: &[&str] = match features.has(Gate::AggregatedDiscoveryRemoveBetaType) {
            true => &["v2"],
            false if features.meets("30..") => &["v2", "v2beta1"],
            false => &["v2beta1"],
        };
        match self.aggregated.serve(call, listing, is_core, versions) {
            Some(response) => Ok(response),
            None if is_core => {
                document::<meta_v1::APIVersions<'_>>(call, legacy::core_versions(self.advertised))
            }
            None => document::<meta_v1::APIGroupList<'_>>(call, legacy::groups(listing)),
        }
    }

    fn root_paths(&self, listing: &Listing) -> Value {
        let fixed = ["/apis", "/apis/", "/openapi/v2", "/openapi/v3"];
        let mut paths = Vec::from_iter(
            self.other_paths
                .iter()
                .chain(&fixed)
                .map(ToString::to_string),
        );
        for served in listing.all() {
            let root = format!("/{}", served.root());
            paths.extend(root.rsplit_once('/').map(|(group, _)| group.into()));
            paths.push(root);
        }
        paths.sort();
        paths.dedup();
        value!({"paths": Value::from_iter(paths)})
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
    reply::document(call, T::SCHEMA, &value)
}
