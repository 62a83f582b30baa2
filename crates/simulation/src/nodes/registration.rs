//! The nodes that exist from the start.

use std::net::Ipv4Addr;

use pintle_controllers::Setup;
use pintle_proxy::SIMULATED_LABEL;
use pintle_value::{Status, Value, value};

use crate::cluster::{Client, Cluster, Kind, NodeFacts, now};

/// Pods' ranges, of 256 addresses each, run from 10.244.0.0 to the end of 10.0.0.0/8.
pub(super) const RANGES: u32 = 12 * 256;
const MOST_NODES: u32 = 3000;

pub(crate) async fn register(
    setup: &mut Setup,
    cluster: &Cluster,
    count: u32,
) -> Result<(), Status> {
    if count > MOST_NODES {
        return Err(Status::bad_request(format_args!(
            "--simulate can be at most {MOST_NODES}"
        )));
    }
    let table = cluster.table(Kind::Node);
    let has_kubelet = |node: &Value| !node["status"]["nodeInfo"]["kubeletVersion"].is_zero();
    if let Some(real) = table
        .list("")?
        .into_iter()
        .find(|node| has_kubelet(node) && NodeFacts::new(node.clone()).is_none())
    {
        return Err(Status::bad_request(format_args!(
            "--simulate is refused, since this looks like a real cluster: a kubelet has registered the node {}",
            real.name()
        )));
    }
    for number in 0..count {
        let name = format!("node-{}", number + 1);
        let mut node = value!({"metadata": {"name": &name, "labels": {(SIMULATED_LABEL): "true"}}});
        describe(&mut node, number);
        equip(&mut node, number, &cluster.version);
        setup
            .provide(Client::kubelet(cluster, &name).writer, table, node)
            .await?;
    }
    Ok(())
}

pub(super) fn pod_range(number: u32) -> String {
    format!(
        "{}/24",
        Ipv4Addr::from(u32::from(Ipv4Addr::new(10, 244, 0, 0)) + (number << 8))
    )
}

/// Addresses that are set aside for documentation and, when those run out, for benchmarks.
fn address(number: u32) -> Ipv4Addr {
    let first = if number < 240 {
        Ipv4Addr::new(192, 0, 2, 11)
    } else {
        Ipv4Addr::new(198, 18, 0, 0)
    };
    Ipv4Addr::from(u32::from(first) + number)
}

fn fill(object: &mut Value, defaults: &Value) {
    for (key, default) in defaults.fields().iter() {
        if object[key].is_zero() {
            object.set(key, default);
        }
    }
}

/// Gives a node the labels and the range that it lacks.
pub(super) fn describe(node: &mut Value, number: u32) {
    let labels = value!({"kubernetes.io/hostname": node.name(), "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"});
    fill(node.metadata_mut().at("labels"), &labels);
    fill(
        node.metadata_mut().at("annotations"),
        &value!({"node.alpha.kubernetes.io/ttl": "0"}),
    );
    fill(
        node.at("spec"),
        &value!({"podCIDR": pod_range(number), "podCIDRs": [pod_range(number)]}),
    );
}

/// Gives a node the parts of a status that it lacks.
pub(super) fn equip(node: &mut Value, number: u32, version: &str) {
    let addresses = value!([{"type": "InternalIP", "address": address(number).to_string()}, {"type": "Hostname", "address": node.name()}]);
    let status = node.at("status");
    fill(
        status.at("capacity"),
        &value!({"cpu": "4", "memory": "16Gi", "ephemeral-storage": "100Gi", "pods": "110"}),
    );
    let capacity = status["capacity"].clone();
    fill(status.at("allocatable"), &capacity);
    fill(
        status.at("daemonEndpoints").at("kubeletEndpoint"),
        &value!({"Port": 10250}),
    );
    let system = value!({"kubeletVersion": version, "operatingSystem": "linux", "architecture": "amd64", "containerRuntimeVersion": "simulated://1"});
    fill(status.at("nodeInfo"), &system);
    let is_new = status["conditions"].is_zero();
    fill(status, &value!({"addresses": addresses}));
    if is_new {
        report_health(status);
    }
}

/// Sets the conditions of a healthy kubelet.
pub(super) fn report_health(status: &mut Value) {
    for (name, state, reason) in [
        ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID"),
        ("Ready", "True", "KubeletReady"),
    ] {
        status.set_condition(
            value!({"type": name, "status": state, "reason": reason, "lastHeartbeatTime": now()}),
        );
    }
}
