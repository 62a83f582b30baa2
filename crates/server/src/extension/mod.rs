//! What extends the API: custom resources, OpenAPI, webhooks, extension servers, and the proxies to nodes and pods.

mod admission;
mod api_services;
mod backend;
mod cleanup;
mod connect;
mod definitions;
mod openapi;

use std::sync::Arc;

use futures_util::future::select_all;
use pintle_flags::flag_groups;

use pintle_proxy::{AggregationOptions, KubeletOptions};
use pintle_registry::{Registry, Table};
use pintle_value::{Status, Value};
use pintle_webhooks::Services;

pub(crate) use self::admission::admission_plugins;
pub(crate) use self::definitions::Definitions;
use crate::Options;
use crate::core::Core;
use crate::pipeline::{Change, Operation};
use crate::setup::Setup;
use crate::upkeep::RETRY;

flag_groups! {
    /// Custom resources, extension servers and kubelets.
    pub struct ExtensionOptions {
        /// How kubelets are reached.
        kubelets: KubeletOptions,
        /// How extension servers are reached.
        aggregation: AggregationOptions,
    }
}

/// Finds the Services that webhooks and extension servers are behind.
fn services(registry: &Registry, options: &Options) -> Result<Services, Status> {
    Services::new(
        registry,
        options.extension.aggregation.enable_aggregator_routing,
    )
}

pub(crate) async fn install(setup: &mut Setup) -> Result<(), Status> {
    let services = services(&setup.core.registry, &setup.core.options)?;
    let definitions = definitions::install(setup, services.clone())?;
    let aggregator = api_services::install(setup, definitions.clone(), services).await?;
    openapi::install(setup, definitions, aggregator);
    admission::install(setup);
    connect::install(setup)
}

/// Edits the status of a cluster-scoped object as the server itself. One that is gone needs no status.
async fn edit_status(
    core: &Arc<Core>,
    group: &str,
    plural: &str,
    name: &str,
    edit: impl Fn(&mut Value) + Sync,
) -> Result<(), Status> {
    let served = core.served(group, "v1", plural)?;
    let edit = |object: &mut Value| {
        edit(object);
        Ok(())
    };
    let operation = Operation {
        subresource: "status",
        ..Operation::internal(core, &served, "")
    };
    match operation.update(name, &Change::Edit(&edit)).await {
        Err(status) if !status.is_not_found() => Err(status),
        _ => Ok(()),
    }
}

/// The state of some tables at one moment. Take it before reading them, and no later change is missed.
struct Seen<'a>(Vec<(&'a Table, u64)>);

impl<'a> Seen<'a> {
    fn now(tables: impl IntoIterator<Item = &'a Table>) -> Self {
        Self(
            tables
                .into_iter()
                .map(|table| (table, table.collection().version()))
                .collect(),
        )
    }

    async fn changed(self) {
        select_all(
            self.0
                .into_iter()
                .map(|(table, version)| Box::pin(table.collection().changed(version))),
        )
        .await;
    }

    /// Waits for a change, or after a failure for the time to try again.
    async fn next_round(self, doing: &str, outcome: Result<(), Status>) {
        match outcome {
            Ok(()) => self.changed().await,
            Err(status) => {
                tracing::warn!("cannot {doing}: {status}");
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}
