//! ComponentStatuses: the health of the store, and of a scheduler and controller manager on this host.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use pintle_directory::{Item, Reuse};
use pintle_net::{Client, ClientOptions, Endpoint, Trust};
use pintle_store::Store;
use pintle_value::{Status, Value, value};

use crate::reply::{ListMeta, Response, no_such_method};
use crate::request::{Action, Target};

const PROBE_LIMIT: Duration = Duration::from_secs(20);
/// Each component, and the loopback port of its health endpoint. The store is asked directly.
const COMPONENTS: [(&str, Option<u16>); 3] = [
    ("controller-manager", Some(10257)),
    ("etcd-0", None),
    ("scheduler", Some(10259)),
];

pub(crate) async fn components(
    target: Target<'_>,
    action: Action,
    store: &Store,
) -> Result<Response, Status> {
    let options = match action {
        Action::List(options) => options,
        Action::Get(_) => {
            let name = &target.info.name;
            let component = COMPONENTS.into_iter().find(|(own, _)| own == name);
            let component =
                component.ok_or_else(|| Status::not_found(target.row().group_resource(), name))?;
            return target
                .renderer
                .reply(200, status_of(store, component).await, Reuse::Never)
                .await;
        }
        _ => return Err(no_such_method()),
    };
    let chosen = COMPONENTS.into_iter().filter(|(name, _)| {
        options.labels.matches(|_| None)
            && options
                .fields
                .matches(|field| (field == "metadata.name").then_some(*name))
    });
    let items = join_all(chosen.map(|component| status_of(store, component))).await;
    target
        .renderer
        .reply_list(ListMeta::at(""), items, Reuse::Never)
        .await
}

async fn status_of(store: &Store, (name, port): (&str, Option<u16>)) -> Item {
    let health = match port {
        Some(port) => probe(port).await,
        None => store.check().await.map_err(|error| error.to_string()),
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
