//! The Endpoints and the EndpointSlice of the `kubernetes` Service.
//!
//! Servers that share etcd each renew a lease there, as kube-apiserver does, and list all who hold one.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use pintle_api::Type;
use pintle_api::core_v1::Endpoints;
use pintle_kinds::service::family_of;
use pintle_registry::{Revision, Table};
use pintle_schema::protobuf;
use pintle_store::{Collection, CollectionSpec};
use pintle_value::{Status, Value, ip, value};

use super::options::Reconciler;
use super::own_service::{NAME, NAMESPACE, RETRY};
use crate::core::Core;
use crate::pipeline;
use crate::setup::Setup;

const LEASE: Duration = Duration::from_secs(15);
const RENEWAL: Duration = Duration::from_secs(10);
/// A server that is stopping does not wait longer than this for a store that does not answer.
const FAREWELL: Duration = Duration::from_secs(2);

struct Keeper {
    core: Arc<Core>,
    /// Endpoints, then EndpointSlices.
    tables: [Table; 2],
    /// `None` if the store is this server's alone.
    leases: Option<Collection>,
}

pub(super) async fn install(setup: &mut Setup) -> Result<(), Status> {
    let core = setup.core.clone();
    if core.options.builtin.services.endpoint_reconciler_type == Reconciler::None {
        return Ok(());
    }
    let store = core.registry.store();
    let spec = CollectionSpec {
        prefix: "masterleases".into(),
        group: String::new(),
        resource: "apiServerIPInfo".into(),
        ttl: Some(LEASE),
        layout: Default::default(),
    };
    let leases = store.is_shared().then(|| store.open(spec));
    let tables = [
        core.registry.table("", "endpoints")?,
        core.registry.table("discovery.k8s.io", "endpointslices")?,
    ];
    let keeper = Arc::new(Keeper {
        core,
        tables,
        leases,
    });
    for (table, object) in keeper
        .tables
        .iter()
        .zip(keeper.objects(&[keeper.core.advertised].into()))
    {
        setup.seed(table, object).await?;
    }
    if keeper.leases.is_some() {
        let keeper = keeper.clone();
        setup.when_stopping(async move {
            let left = tokio::time::timeout(FAREWELL, keeper.leave()).await;
            if !matches!(left, Ok(Ok(()))) {
                tracing::warn!(
                    "this server stays in the endpoints of the {NAME} Service until \
                     its lease expires"
                );
            }
        });
    }
    setup.run(async move {
        keeper
            .core
            .stopping
            .run_until_cancelled(keeper.run())
            .await
            .unwrap_or_default()
    });
    Ok(())
}

impl Keeper {
    fn objects(&self, addresses: &BTreeSet<IpAddr>) -> [Value; 2] {
        // Every server must write the same order, and kube-apiserver's is that of the texts.
        let texts: BTreeSet<String> = addresses.iter().map(IpAddr::to_string).collect();
        let ports =
            value!([{"name": "https", "port": self.core.address.port(), "protocol": "TCP"}]);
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
                "addressType": family_of(self.core.advertised),
                "endpoints": texts.iter().map(endpoint).collect::<Value>(),
                "ports": ports,
            }),
        ]
    }

    async fn run(&self) {
        loop {
            let known = self.revisions();
            let outcome = self.renew().await.and(self.publish().await);
            if let Err(status) = &outcome {
                tracing::warn!("cannot update the endpoints of the {NAME} Service: {status}");
            }
            match (&self.leases, outcome) {
                // Servers that disagree, as on their ports, must not answer each other's writes at once.
                (Some(_), _) => tokio::time::sleep(RENEWAL).await,
                (None, Err(_)) => tokio::time::sleep(RETRY).await,
                (None, Ok(())) => self.changed(known).await,
            }
        }
    }

    fn revisions(&self) -> [Option<Revision>; 2] {
        self.tables
            .each_ref()
            .map(|table| Some(table.stored(NAMESPACE, NAME)?.revision()))
    }

    /// Waits until one of the two objects is other than `known`, or is missing.
    async fn changed(&self, known: [Option<Revision>; 2]) {
        let [endpoints, slices] = self.tables.each_ref().map(Table::collection);
        loop {
            let seen = [endpoints.version(), slices.version()];
            if self.revisions() != known || known.contains(&None) {
                return;
            }
            tokio::select! {
                _ = endpoints.changed(seen[0]) => {}
                _ = slices.changed(seen[1]) => {}
            }
        }
    }

    async fn renew(&self) -> Result<(), Status> {
        let Some(leases) = &self.leases else {
            return Ok(());
        };
        leases.sync().await.map_err(Status::internal)?;
        let key = self.core.advertised.to_string();
        let lease = value!({
            "apiVersion": "v1",
            "kind": "Endpoints",
            "subsets": [{"addresses": [{"ip": &key}]}],
        });
        let write = leases.put(
            &key,
            leases.get(&key).map(|held| held.revision()),
            protobuf::encode_object(Endpoints::SCHEMA, &lease).into(),
            None,
        );
        leases
            .commit(write)
            .await
            .map(drop)
            .map_err(Status::internal)
    }

    async fn leave(&self) -> Result<(), Status> {
        let key = self.core.advertised.to_string();
        if let Some((leases, held)) = self
            .leases
            .as_ref()
            .and_then(|leases| Some((leases, leases.get(&key)?)))
        {
            leases
                .commit(leases.delete(&key, held.revision(), None))
                .await
                .map_err(Status::internal)?;
        }
        self.publish().await
    }

    async fn publish(&self) -> Result<(), Status> {
        let addresses: BTreeSet<IpAddr> = match &self.leases {
            Some(leases) => leases
                .snapshot()
                .iter()
                .filter_map(|lease| ip::parse(lease.key()))
                .collect(),
            None => [self.core.advertised].into(),
        };
        // The last server to stop leaves its address, where clients will find the next to start.
        if addresses.is_empty() {
            return Ok(());
        }
        for (table, wanted) in self.tables.iter().zip(self.objects(&addresses)) {
            match table
                .modify(NAMESPACE, NAME, |object| {
                    bring_up_to_date(object, &wanted);
                    Ok(())
                })
                .await
            {
                Err(status) if status.is_not_found() => {
                    _ = table
                        .create(pipeline::seed(&self.core.serving(table), wanted).await?)
                        .await?
                }
                outcome => _ = outcome?,
            }
        }
        Ok(())
    }
}

fn bring_up_to_date(object: &mut Value, wanted: &Value) {
    let before = object.clone();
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
    if before.generation() > 0 && *object != before {
        object
            .metadata_mut()
            .set("generation", before.generation() + 1);
    }
}
