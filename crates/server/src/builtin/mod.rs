//! What built-in kinds need beyond their rows: subresources, Services' addresses, and the server's own Service.

mod admin_access;
mod binding;
mod components;
mod eviction;
mod scale;
mod services;

use std::sync::Arc;

use pintle_flags::flag_groups;
use pintle_kinds::{Catalog, Gate, KindOptions, Resource};

use pintle_value::Status;
use services::ServiceOptions;

use crate::call::Call;
use crate::reply::{self, Response};
use crate::setup::Setup;

flag_groups! {
    /// Which APIs are served, and how built-in kinds behave.
    pub struct BuiltinOptions {
        /// The release, its feature gates and its APIs.
        kinds: KindOptions,
        /// Services' addresses and ports.
        services: ServiceOptions,
    }
}

pub(crate) async fn install(setup: &mut Setup) -> Result<(), Status> {
    setup.handle("", "*", "scale", scale::Scaling);
    setup.handle("", "pods", "binding", binding::Binding);
    setup.handle("", "bindings", "", binding::Binding);
    setup.handle("", "pods", "eviction", eviction::Eviction);
    setup.handle("", "componentstatuses", "", components::Components);
    if setup.core.catalog.features().has(Gate::DRAAdminAccess) {
        for plural in ["resourceclaims", "resourceclaimtemplates"] {
            setup.hook(
                "resource.k8s.io",
                plural,
                Arc::new(admin_access::AdminAccess),
            );
        }
    }
    services::install(setup).await
}

pub(crate) fn aggregated_discovery_version(catalog: &Catalog) -> &'static str {
    if catalog
        .features()
        .has(Gate::AggregatedDiscoveryRemoveBetaType)
    {
        "v2"
    } else {
        "v2beta1"
    }
}

pub(crate) fn compresses(catalog: &Catalog) -> bool {
    catalog.features().has(Gate::APIResponseCompression)
}

pub(crate) fn streams_lists(catalog: &Catalog) -> bool {
    catalog.features().has(Gate::WatchList)
}

fn exchanged<'a>(
    call: &'a Call,
    api_version: &str,
    kind: &str,
) -> Result<&'a Arc<Resource>, Status> {
    call.core
        .catalog
        .exchanged(api_version, kind)
        .ok_or_else(|| {
            Status::internal(format_args!("the kind {kind} is missing from the catalog"))
        })
}

/// The reply to a POST that stores nothing.
fn created(call: &Call) -> Response {
    reply::status_object(
        &call.head,
        &call.info.query,
        201,
        &Status::new(201, "", "").to_value(),
    )
}
