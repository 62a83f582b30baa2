//! The Endpoints and the EndpointSlice of the `kubernetes` Service.
//!
//! Servers that share etcd each renew a lease there, as kube-apiserver does, and list all who hold one.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use pintle_kinds::service::family_of;
use pintle_pipeline::Writer;
use pintle_registry::Table;
use pintle_tasks::Tasks;
use pintle_value::{Status, Value, ip, value};

use super::own_service::{NAME, NAMESPACE};
use crate::fixtures::{Fixture, Upkeep};
use crate::heartbeat::{FAREWELL, Heartbeat, RENEWAL};
use crate::queue::Queue;
use crate::runner::{Controller, Source, Wake};
use crate::setup::Setup;

struct Keeper {
    advertised: SocketAddr,
    writer: Writer,
    tasks: Tasks,
    /// Endpoints, then EndpointSlices.
    tables: [Table; 2],
    /// `None` if the store is this server's alone.
    lease: Option<Heartbeat>,
}

pub(super) async fn install(setup: &mut Setup, advertised: SocketAddr) -> Result<(), Status> {
    let registry = setup.registry();
    let store = registry.store();
    let lease = store.is_shared().then(|| {
        let ip = advertised.ip().to_string();
        let record = value!({"subsets": [{"addresses": [{"ip": &ip}]}]});
        Heartbeat::new(store, "masterleases", "apiServerIPInfo", ip, record)
    });
    let tables = [
        registry.table("", "endpoints")?,
        registry.table("discovery.k8s.io", "endpointslices")?,
    ];
    let keeper = Arc::new(Keeper {
        advertised,
        writer: setup.writer.clone(),
        tasks: setup.tasks.clone(),
        tables,
        lease,
    });
    let own = keeper
        .tables
        .iter()
        .zip(keeper.objects(&[advertised.ip()].into()));
    if keeper.lease.is_none() {
        for (table, object) in own {
            setup
                .keep(Fixture::new(table, object, Upkeep::Watched).mended_by(bring_up_to_date))
                .await?;
        }
        return Ok(());
    }
    for (table, object) in own {
        setup.seed(&keeper.writer, table, object).await?;
    }
    setup.run(keeper.clone(), Queue::default());
    setup.tasks.spawn_awaited(async move {
        keeper.tasks.stopping.cancelled().await;
        if !matches!(
            tokio::time::timeout(FAREWELL, keeper.leave()).await,
            Ok(Ok(()))
        ) {
            tracing::warn!(
                "this server stays in the endpoints of the {NAME} Service until its lease expires"
            );
        }
    });
    Ok(())
}

/// It follows no changes: servers that disagree, as on their ports, must not answer each other's writes at once.
impl Controller for Keeper {
    type Key = ();

    fn sources(&self) -> Vec<Source<()>> {
        Vec::new()
    }

    fn observe(&self, _: Wake<'_>, queue: &Queue<()>) {
        queue.add(());
    }

    async fn reconcile(&self, (): &(), queue: &Queue<()>) -> Result<(), Status> {
        queue.add_after((), RENEWAL);
        let round = async { self.renew().await.and(self.publish().await) };
        self.tasks
            .stopping
            .run_until_cancelled(round)
            .await
            .unwrap_or(Ok(()))
    }

    fn describe(&self, (): &()) -> String {
        format!("update the endpoints of the {NAME} Service")
    }
}

impl Keeper {
    fn objects(&self, addresses: &BTreeSet<IpAddr>) -> [Value; 2] {
        // Every server must write the same order, and kube-apiserver's is that of the texts.
        let texts: BTreeSet<String> = addresses.iter().map(IpAddr::to_string).collect();
        let ports = value!([{"name": "https", "port": self.advertised.port(), "protocol": "TCP"}]);
        let metadata = |label: &str, text: &str| {
            let labels = value!({(label): text});
            value!({"name": NAME, "namespace": NAMESPACE, "labels": labels})
        };
        let endpoint = |ip: &String| value!({"addresses": [ip], "conditions": {"ready": true}});
        [
            value!({
                "metadata": metadata("endpointslice.kubernetes.io/skip-mirror", "true"),
                "subsets": [{
                    "addresses": texts.iter().map(|ip| value!({"ip": ip})).collect::<Value>(),
                    "ports": &ports,
                }],
            }),
            value!({
                "metadata": metadata("kubernetes.io/service-name", NAME),
                "addressType": family_of(self.advertised.ip()),
                "endpoints": texts.iter().map(endpoint).collect::<Value>(),
                "ports": ports,
            }),
        ]
    }

    async fn renew(&self) -> Result<(), Status> {
        match &self.lease {
            Some(lease) => lease.renew().await,
            None => Ok(()),
        }
    }

    async fn leave(&self) -> Result<(), Status> {
        if let Some(lease) = &self.lease {
            lease.withdraw().await?;
        }
        self.publish().await
    }

    async fn publish(&self) -> Result<(), Status> {
        let addresses: BTreeSet<IpAddr> = match &self.lease {
            Some(lease) => lease
                .records
                .snapshot()
                .iter()
                .filter_map(|lease| ip::parse(lease.key()))
                .collect(),
            None => [self.advertised.ip()].into(),
        };
        // The last server to stop leaves its address, where clients will find the next to start.
        if addresses.is_empty() {
            return Ok(());
        }
        for (table, wanted) in self.tables.iter().zip(self.objects(&addresses)) {
            let fixture = Fixture::new(table, wanted, Upkeep::Watched).mended_by(bring_up_to_date);
            fixture.ensure(&self.writer).await?;
        }
        Ok(())
    }
}

fn bring_up_to_date(object: &mut Value, wanted: &Value) {
    object
        .metadata_mut()
        .at("labels")
        .fields_mut()
        .extend(wanted.labels().iter());
    wanted
        .fields()
        .keys()
        .filter(|field| *field != "metadata")
        .for_each(|field| object.copy_field(field, wanted));
}
