//! Objects of a realistic size.

use pintle_value::{Value, value};

const WHEN: &str = "2025-01-01T00:00:00Z";

fn pod_spec(image_tag: usize) -> Value {
    value!({
        "containers": [{
            "name": "api", "image": format!("images.example.com/store/api:{image_tag}"),
            "args": ["--port=8443", "--settings=/etc/api/settings.yaml"],
            "ports": [{"name": "https", "containerPort": 8443}],
            "env": [
                {"name": "MODE", "value": "production"},
                {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
                {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "api", "key": "token"}}},
            ],
            "resources": {
                "requests": {"cpu": "250m", "memory": "512Mi"},
                "limits": {"memory": "1Gi"},
            },
            "livenessProbe": {"httpGet": {"path": "/alive", "port": "https"}},
            "securityContext": {"readOnlyRootFilesystem": true, "runAsNonRoot": true},
            "volumeMounts": [{"name": "settings", "mountPath": "/etc/api"}],
        }],
        "volumes": [{"name": "settings", "configMap": {"name": "api"}}],
    })
}

pub(crate) fn pod(number: usize, node: usize) -> Value {
    let mut spec = pod_spec(1);
    spec.set("nodeName", format!("node-{node}"));
    let owner = value!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": "api-5f6d8",
        "uid": "7c0b5a1e-2f44-4c1d-8a3b-9e6f0d2c4b71",
        "controller": true,
    });
    let labels = value!({
        "app.kubernetes.io/name": "api",
        "pod-template-hash": "5f6d8",
        "slice": format!("s{}", number % 100),
    });
    value!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": format!("pod-{number}"), "labels": labels, "ownerReferences": [owner]},
        "spec": spec,
    })
}

/// A kubelet's report that a pod runs.
pub(crate) fn running(restarts: usize) -> Value {
    let conditions = [
        "PodReadyToStartContainers",
        "Initialized",
        "Ready",
        "ContainersReady",
        "PodScheduled",
    ];
    let condition = |name| value!({"type": name, "status": "True", "lastTransitionTime": WHEN});
    let container = value!({
        "name": "api", "ready": true, "started": true, "restartCount": restarts,
        "state": {"running": {"startedAt": WHEN}},
        "image": "images.example.com/store/api:1",
        "imageID": format!("images.example.com/store/api@sha256:{}", "a1".repeat(32)),
        "containerID": format!("containerd://{}", "b2".repeat(32)),
    });
    value!({"status": {
        "phase": "Running", "startTime": WHEN, "hostIP": "192.0.2.20", "podIP": "10.244.3.9",
        "containerStatuses": [container],
        "conditions": Value::from_iter(conditions.map(condition)),
    }})
}

pub(crate) fn deployment(number: usize, image_tag: usize) -> Value {
    let labels = value!({"app.kubernetes.io/name": "api"});
    let spec = value!({
        "replicas": 3,
        "selector": {"matchLabels": &labels},
        "template": {"metadata": {"labels": &labels}, "spec": pod_spec(image_tag)},
    });
    value!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": format!("api-{number}")},
        "spec": spec,
    })
}

pub(crate) fn lease(node: usize, renewal: usize) -> Value {
    let renewed =
        pintle_value::time::Time::from_unix(1_750_000_000 + renewal as i64, 0).to_rfc3339_micro();
    let name = format!("node-{node}");
    let spec = value!({"holderIdentity": &name, "leaseDurationSeconds": 40, "renewTime": renewed});
    value!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": &name},
        "spec": spec,
    })
}
