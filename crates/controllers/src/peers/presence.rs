//! Where each server says that its peers can reach it.

use std::net::SocketAddr;
use std::sync::Arc;

use pintle_api::Type;
use pintle_api::core_v1::Endpoints;
use pintle_schema::protobuf::{self, WrittenBy};
use pintle_store::Object;
use pintle_tasks::Tasks;
use pintle_value::{Status, Str, ip, value};

use crate::builtin::server_id;
use crate::heartbeat::{FAREWELL, Heartbeat, RENEWAL};
use crate::queue::Queue;
use crate::runner::{Controller, Source, Wake};
use crate::setup::Setup;

/// kube-apiserver finds a server's record by this label, whatever its key.
const IDENTITY_LABEL: &str = "apiserverIdentity";

pub(super) struct Presence {
    pub heartbeat: Heartbeat,
    tasks: Tasks,
}

/// What a peer's record says.
#[derive(Clone, PartialEq)]
pub(super) struct Whereabouts {
    /// The name of its identity lease.
    pub id: Str,
    pub address: SocketAddr,
}

impl Presence {
    pub fn install(setup: &mut Setup, address: SocketAddr) -> Arc<Presence> {
        let id = server_id();
        let record = value!({
            "metadata": {"labels": {(IDENTITY_LABEL): &id}},
            "subsets": [{
                "addresses": [{"ip": address.ip().to_string()}],
                "ports": [{"name": "https", "port": address.port(), "protocol": "TCP"}],
            }],
        });
        // Servers on one host have one id.
        let (key, registry) = (format!("{id}-{}", address.port()), setup.registry());
        let presence = Arc::new(Presence {
            heartbeat: Heartbeat::new(
                registry.store(),
                "peerserverleases",
                "apiServerPeerIPInfo",
                key,
                record,
            ),
            tasks: setup.tasks.clone(),
        });
        setup.run(presence.clone(), Queue::default());
        let leaving = presence.clone();
        setup.tasks.spawn_awaited(async move {
            leaving.tasks.stopping.cancelled().await;
            // If it fails, the record soon expires.
            let _ = tokio::time::timeout(FAREWELL, leaving.heartbeat.withdraw()).await;
        });
        presence
    }

    /// The keys of the other servers' records.
    pub fn others(&self) -> Vec<Str> {
        let records = self.heartbeat.records.snapshot();
        let keys = records.iter().map(|record| record.key());
        keys.filter(|key| *key != self.heartbeat.key)
            .map(Str::from)
            .collect()
    }

    pub fn find(&self, key: &str) -> Option<Whereabouts> {
        read(&*self.heartbeat.records.get(key)?)
    }
}

fn read(record: &Object) -> Option<Whereabouts> {
    let (schema, data) = (Endpoints::SCHEMA, record.data());
    let record = protobuf::decode_object(schema, &data, WrittenBy::Store)
        .or_else(|_| pintle_schema::json::decode(schema, &data))
        .ok()?;
    let subset = &record["subsets"][0];
    let ip = ip::parse(subset["addresses"][0]["ip"].text())?;
    let port = u16::try_from(subset["ports"][0]["port"].as_i64()?).ok()?;
    Some(Whereabouts {
        id: record.label(IDENTITY_LABEL)?.into(),
        address: (ip, port).into(),
    })
}

impl Controller for Presence {
    type Key = ();

    fn sources(&self) -> Vec<Source<()>> {
        Vec::new()
    }

    fn observe(&self, _: Wake<'_>, queue: &Queue<()>) {
        queue.add(());
    }

    async fn reconcile(&self, (): &(), queue: &Queue<()>) -> Result<(), Status> {
        queue.add_after((), RENEWAL);
        let renewed = self
            .tasks
            .stopping
            .run_until_cancelled(self.heartbeat.renew());
        renewed.await.unwrap_or(Ok(()))
    }

    fn describe(&self, (): &()) -> String {
        "tell this server's peers where it is".into()
    }
}
