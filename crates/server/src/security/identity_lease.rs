//! Each server holds a Lease in kube-system, by which others can count the servers of a cluster.

use std::sync::Arc;
use std::time::Duration;

use pintle_registry::Table;
use pintle_value::time::Time;
use pintle_value::{Status, Value, names, random, value};
use ring::digest::{SHA256, digest};

use crate::core::Core;
use crate::pipeline;
use crate::setup::Setup;
use crate::upkeep::until_done;

const NAMESPACE: &str = "kube-system";
const IDENTITY_LABEL: &str = "apiserver.kubernetes.io/identity";
const COMPONENT: &str = "kube-apiserver";
const DURATION_SECONDS: i64 = 3600;
const RENEWAL: Duration = Duration::from_secs(10);
/// A server that is alone on its store has no peers to reassure, and lets its disk sleep.
const LONE_RENEWAL: Duration = Duration::from_secs(900);

pub(super) async fn install(setup: &mut Setup) -> Result<(), Status> {
    let core = setup.core.clone();
    let Some(table) = core.registry.find("coordination.k8s.io", "leases") else {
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
    match table.stored(NAMESPACE, &name) {
        Some(stored) => setup.write(table.write(
            table.encode(&renewed(table.decode(&stored)?, &lease)),
            Some(stored.revision()),
        )),
        None => setup.seed(&table, renewed(lease.clone(), &lease)).await?,
    }
    setup.run(hold(core, table, lease));
    Ok(())
}

async fn hold(core: Arc<Core>, table: Table, lease: Value) {
    loop {
        tokio::time::sleep(if table.collection().is_shared() {
            RENEWAL
        } else {
            LONE_RENEWAL
        })
        .await;
        until_done("the server's identity lease", || {
            renew(&core, &table, &lease)
        })
        .await;
        until_done("other servers' identity leases", || collect(&table)).await;
    }
}

fn renewed(mut stored: Value, own: &Value) -> Value {
    stored.copy_field("spec", own);
    stored
        .at("spec")
        .set("renewTime", Time::now().to_rfc3339_micro());
    stored
}

async fn renew(core: &Core, table: &Table, lease: &Value) -> Result<(), Status> {
    let written = match table.stored(NAMESPACE, lease.name()) {
        Some(stored) => {
            table
                .update(
                    table.encode(&renewed(table.decode(&stored)?, lease)),
                    stored.revision(),
                )
                .await
        }
        None => {
            table
                .create(pipeline::seed(&core.serving(table), renewed(lease.clone(), lease)).await?)
                .await
        }
    };
    written.map(drop)
}

/// Deletes the leases of servers that have been gone for as long as their leases last.
async fn collect(table: &Table) -> Result<(), Status> {
    let snapshot = table.snapshot();
    let is_identity = |stored: &&Arc<_>| {
        table.collection().attributes(stored).label(IDENTITY_LABEL) == Some(COMPONENT)
    };
    for stored in snapshot
        .in_namespace(NAMESPACE)
        .filter(is_identity)
        .collect::<Vec<_>>()
    {
        let spec = table.decode_field(stored, &["spec"])?;
        let age = Time::parse(spec["renewTime"].text())
            .map_or(i64::MAX, |renewed| Time::now().seconds_since(renewed));
        if age > spec["leaseDurationSeconds"].as_i64().unwrap_or(0) {
            table.delete(stored, None).await?;
        }
    }
    Ok(())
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
    let hash = digest(&SHA256, &[counted(host), counted(COMPONENT)].concat());
    let bits = hash
        .as_ref()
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
