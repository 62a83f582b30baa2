//! ComponentStatuses: the health of the store, and of a scheduler and controller manager on this host.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use pintle_net::{Client, ClientOptions, Endpoint, Trust};
use pintle_request::BoxFuture;
use pintle_value::selector::{FieldSelector, LabelSelector};
use pintle_value::{Status, Value, value};

use crate::call::Call;
use crate::reply::{Item, ListMeta, Renderer, Response};
use crate::routes::{Handler, Served};

const PROBE_LIMIT: Duration = Duration::from_secs(20);
/// Each component, and the loopback port of its health endpoint. The store is asked directly.
const COMPONENTS: [(&str, Option<u16>); 3] = [
    ("controller-manager", Some(10257)),
    ("etcd-0", None),
    ("scheduler", Some(10259)),
];

pub(super) struct Components;

impl Handler for Components {
    fn serve<'a>(
        &'a self,
        call: &'a Call,
        served: &'a Arc<Served>,
    ) -> BoxFuture<'a, Result<Response, Status>> {
        Box::pin(async move {
            let renderer = Renderer::for_row(call, &served.resource)?;
            if call.info.verb == "get" {
                let component = COMPONENTS
                    .into_iter()
                    .find(|(name, _)| *name == call.info.name);
                let component = component.ok_or_else(|| {
                    Status::not_found(served.resource.group_resource(), &call.info.name)
                })?;
                return renderer
                    .reply(call, 200, status_of(call, component).await)
                    .await;
            }
            let labels = LabelSelector::parse(call.info.query.text("labelSelector"))
                .map_err(Status::bad_request)?;
            let fields = FieldSelector::parse(call.info.query.text("fieldSelector"))
                .map_err(Status::bad_request)?;
            let chosen = COMPONENTS.into_iter().filter(|(name, _)| {
                labels.matches(|_| None)
                    && fields.matches(|field| (field == "metadata.name").then_some(*name))
            });
            let items = join_all(chosen.map(|component| status_of(call, component))).await;
            renderer.reply_list(call, ListMeta::at(""), items).await
        })
    }
}

async fn status_of(call: &Call, (name, port): (&str, Option<u16>)) -> Item {
    let health = match port {
        Some(port) => probe(port).await,
        None => call
            .core
            .registry
            .store()
            .check()
            .await
            .map_err(|error| error.to_string()),
    };
    let condition: Value = match health {
        Ok(()) => value!({"type": "Healthy", "status": "True", "message": "ok"}),
        Err(why) => value!({"type": "Healthy", "status": "False", "message": why}),
    };
    Item::Tree(value!({
        "apiVersion": "v1",
        "kind": "ComponentStatus",
        "metadata": {"name": name},
        "conditions": [condition],
    }))
}

/// These components sign their own certificates, and nothing secret is sent to them.
async fn probe(port: u16) -> Result<(), String> {
    let client = Client::new(ClientOptions {
        trust: Trust::Anyone,
        ..ClientOptions::default()
    });
    let request = http::Request::get("/healthz")
        .body(Bytes::new())
        .map_err(|error| error.to_string())?;
    let reply = client
        .call(&Endpoint::https("127.0.0.1", port), request, PROBE_LIMIT)
        .await
        .map_err(|error| error.to_string())?;
    if reply.status.is_success() {
        Ok(())
    } else {
        Err(format!(
            "HTTP probe failed with statuscode: {}",
            reply.status.as_u16()
        ))
    }
}
