//! Objects of a realistic size, besides pods.

use pintle_value::time::Time;
use pintle_value::{Value, value};

use crate::pods;

pub(crate) fn deployment(number: usize, image_tag: usize) -> Value {
    let (labels, mut spec) = (
        value!({"app.kubernetes.io/name": "api"}),
        pods::spec(100 * number),
    );
    let containers = spec["containers"]
        .items()
        .iter()
        .cloned()
        .map(|mut container| {
            container.set("image", format!("images.example.com/store/api:{image_tag}"));
            container
        });
    spec.set("containers", Value::from_iter(containers));
    let spec = value!({
        "replicas": 3,
        "selector": {"matchLabels": &labels},
        "template": {"metadata": {"labels": &labels}, "spec": spec},
    });
    value!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": format!("api-{number}")},
        "spec": spec,
    })
}

/// A node as its kubelet registers it.
pub(crate) fn node(node: usize) -> Value {
    let (name, mut rng) = (
        format!("node-{node}"),
        fastrand::Rng::with_seed(node as u64),
    );
    let [machine, system, boot] = [0; 3].map(|_| format!("{:032x}", rng.u128(..)));
    let labels = value!({
        "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux", "kubernetes.io/hostname": &name,
        "topology.kubernetes.io/zone": format!("zone-{}", node % 3),
    });
    let when = Time::from_unix(1_750_000_000 + rng.i64(0..5_000_000), 0).to_rfc3339();
    let condition = |name| {
        let status = if name == "Ready" { "True" } else { "False" };
        value!({
            "type": name, "status": status, "lastHeartbeatTime": &when, "lastTransitionTime": &when,
            "reason": format!("KubeletReports{name}"), "message": format!("the kubelet has checked for {name}"),
        })
    };
    let room = value!({"cpu": "16", "memory": "64Gi", "ephemeral-storage": "200Gi", "pods": "110"});
    let address = format!("10.{}.{}.{}", node >> 16, (node >> 8) % 256, node % 256);
    let status = value!({
        "capacity": &room, "allocatable": &room,
        "conditions": Value::from_iter(["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(condition)),
        "addresses": [{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": &name}],
        "nodeInfo": {
            "machineID": machine, "systemUUID": system, "bootID": boot, "kernelVersion": "6.12.0",
            "containerRuntimeVersion": "containerd://2.1.0", "kubeletVersion": "v1.34.3",
        },
    });
    value!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": &name, "labels": labels}, "status": status})
}

pub(crate) fn lease(node: usize, renewal: usize) -> Value {
    let renewed = Time::from_unix(1_750_000_000 + renewal as i64, 0).to_rfc3339_micro();
    let name = format!("node-{node}");
    let owner =
        value!({"apiVersion": "v1", "kind": "Node", "name": &name, "uid": format!("{node:036}")});
    let spec = value!({"holderIdentity": &name, "leaseDurationSeconds": 40, "renewTime": renewed});
    value!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": &name, "ownerReferences": [owner]},
        "spec": spec,
    })
}
