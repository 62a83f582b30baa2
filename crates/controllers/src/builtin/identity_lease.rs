//! Each server holds a Lease in kube-system, by which others can count the servers of a cluster.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use pintle_pipeline::Writer;
use pintle_registry::Table;
use pintle_value::time::Time;
use pintle_value::{Status, Value, names, random, value};

use crate::fixtures::{Fixture, Upkeep};
use crate::queue::Queue;
use crate::runner::{Controller, Source, Wake, unless_gone};
use crate::setup::Setup;

const NAMESPACE: &str = "kube-system";
const IDENTITY_LABEL: &str = "apiserver.kubernetes.io/identity";
const PEER_ADDRESS: &str = "kubernetes.io/peer-advertise-address";
const COMPONENT: &str = "kube-apiserver";
const DURATION_SECONDS: i64 = 3600;
const RENEWAL: Duration = Duration::from_secs(10);
/// A server that is alone on its store has no peers to reassure, and lets its disk sleep.
const LONE_RENEWAL: Duration = Duration::from_secs(900);

pub(super) async fn install(
    setup: &mut Setup,
    for_peers: Option<SocketAddr>,
) -> Result<(), Status> {
    let Some(table) = setup.registry().find("coordination.k8s.io", "leases") else {
        return Ok(());
    };
    let host = hostname();
    let name = lease_name(&host);
    let mut lease = value!({
        "metadata": {
            "namespace": NAMESPACE,
            "name": &name,
            "labels": {(IDENTITY_LABEL): COMPONENT},
        },
        "spec": {
            "holderIdentity": format!("{name}_{}", random::uid()),
            "leaseDurationSeconds": DURATION_SECONDS,
        },
    });
    if names::label_value(&host).is_ok() {
        lease
            .metadata_mut()
            .at("labels")
            .set_or_remove("kubernetes.io/hostname", host);
    }
    if let Some(address) = for_peers {
        let annotations = value!({(PEER_ADDRESS): address.to_string()});
        lease.metadata_mut().set("annotations", annotations);
    }
    let period = if table.collection().is_shared() {
        RENEWAL
    } else {
        LONE_RENEWAL
    };
    let renew = |stored: &mut Value, own: &Value| {
        stored.copy_field("spec", own);
        for (key, text) in own.annotations().iter() {
            stored.metadata_mut().at("annotations").set(key, text);
        }
        stored
            .at("spec")
            .set("renewTime", Time::now().to_rfc3339_micro());
    };
    setup
        .keep(Fixture::new(&table, lease, Upkeep::Every(period)).mended_by(renew))
        .await?;
    let writer = setup.writer.clone();
    setup.run(
        Arc::new(Departed {
            table,
            writer,
            period,
        }),
        Queue::default(),
    );
    Ok(())
}

/// Deletes the leases of servers that have been gone for as long as their leases last.
struct Departed {
    table: Table,
    writer: Writer,
    period: Duration,
}

impl Controller for Departed {
    type Key = ();

    fn sources(&self) -> Vec<Source<()>> {
        Vec::new()
    }

    fn observe(&self, _: Wake<'_>, queue: &Queue<()>) {
        queue.add_after((), self.period);
    }

    async fn reconcile(&self, (): &(), queue: &Queue<()>) -> Result<(), Status> {
        let (table, snapshot) = (&self.table, self.table.snapshot());
        let is_identity = |stored: &&Arc<_>| {
            table.collection().selectable(stored).label(IDENTITY_LABEL) == Some(COMPONENT)
        };
        for stored in Vec::from_iter(snapshot.in_namespace(NAMESPACE).filter(is_identity)) {
            let lease = table.decode(stored)?;
            let age = Time::parse(lease["spec"]["renewTime"].text())
                .map_or(i64::MAX, |renewed| Time::now().seconds_since(renewed));
            if age > lease["spec"]["leaseDurationSeconds"].as_i64().unwrap_or(0) {
                let unrenewed =
                    value!({"preconditions": {"resourceVersion": lease.resource_version()}});
                unless_gone(self.writer.delete(table, lease.metadata(), unrenewed).await)?;
            }
        }
        queue.add_after((), self.period);
        Ok(())
    }

    fn describe(&self, (): &()) -> String {
        "delete the leases of servers that are gone".into()
    }
}

/// The name of this server's lease.
pub(crate) fn server_id() -> String {
    lease_name(&hostname())
}

fn hostname() -> String {
    let from_system = std::fs::read_to_string("/proc/sys/kernel/hostname").ok();
    from_system
        .or_else(|| std::env::var("HOSTNAME").ok())
        .unwrap_or_default()
        .trim()
        .to_owned()
}

/// The name that kube-apiserver has on the same host, so that either takes over the other's lease.
fn lease_name(host: &str) -> String {
    let counted = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let hash = pintle_crypto::sha256(&[counted(host), counted(COMPONENT)].concat());
    let bits = hash
        .iter()
        .take(16)
        .fold(0, |bits: u128, &byte| bits << 8 | u128::from(byte));
    let base32 = (0..26).map(|digit| {
        char::from(b"abcdefghijklmnopqrstuvwxyz234567"[(bits << (5 * digit) >> 123) as usize])
    });
    "apiserver-".chars().chain(base32).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_name_is_kube_apiservers() {
        assert_eq!(
            super::lease_name("vm"),
            "apiserver-wlv32tlttr4jl3gtroqexyxapa"
        );
    }
}
