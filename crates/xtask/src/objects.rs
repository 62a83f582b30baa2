//! Objects of a realistic size, besides pods.

use pintle_schema::protobuf::wire::{put_bytes, put_int, put_message};
use pintle_schema::protobuf::{ENVELOPE_MESSAGE, begin_envelope};
use pintle_value::time::Time;
use pintle_value::{Value, format_str, value};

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

/// A node's lease in protobuf. It is written without a tree, since the load shares the server's cores.
pub(crate) fn lease(node: usize, renewal: usize, version: &str) -> Vec<u8> {
    let (name, mut out) = (format_str!("node-{node}"), Vec::with_capacity(256));
    begin_envelope("coordination.k8s.io/v1", "Lease", &mut out);
    put_message(ENVELOPE_MESSAGE, &mut out, |lease| {
        put_message(1, lease, |metadata| {
            put_bytes(1, &name, metadata);
            put_bytes(6, version, metadata);
            put_message(13, metadata, |owner| {
                put_bytes(1, "Node", owner);
                put_bytes(3, &name, owner);
                put_bytes(4, format!("{node:036}"), owner);
                put_bytes(5, "v1", owner);
            });
        });
        put_message(2, lease, |spec| {
            put_bytes(1, &name, spec);
            put_int(2, 40, spec);
            put_message(4, spec, |time| {
                put_int(1, 1_750_000_000 + renewal as i64, time)
            });
        });
    });
    out
}

#[cfg(test)]
mod tests {
    use pintle_api::Type;
    use pintle_api::coordination_v1::Lease;
    use pintle_schema::protobuf::{WrittenBy, decode_object};

    use super::*;

    #[test]
    fn a_lease_has_what_a_kubelet_sends() {
        let sent = decode_object(Lease::SCHEMA, &lease(7, 1, "42"), WrittenBy::Client).unwrap();
        let owner = value!({"apiVersion": "v1", "kind": "Node", "name": "node-7", "uid": format!("{:036}", 7)});
        assert_eq!((sent.name(), sent.resource_version()), ("node-7", "42"));
        assert_eq!(sent.metadata()["ownerReferences"], value!([owner]));
        let renewed = "2025-06-15T15:06:41.000000Z";
        assert_eq!(
            sent["spec"],
            value!({"holderIdentity": "node-7", "leaseDurationSeconds": 40, "renewTime": renewed})
        );
    }
}
