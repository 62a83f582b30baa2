//! Pods that differ as a cluster's do. A pod's number decides all about it.
//!
//! Every owner has a template of its own, with one to three containers and its own names, settings
//! and volumes. Every pod has its own name, addresses, times and container ids.

use fastrand::Rng;
use pintle_value::time::Time;
use pintle_value::{Value, value};

pub(crate) const PODS_PER_NAMESPACE: usize = 500;
/// How many pods each of the owners of a hundred has.
const REPLICAS: [usize; 7] = [1, 2, 3, 5, 9, 20, 60];
const WORDS: [&str; 24] = [
    "audit", "basket", "billing", "broker", "cache", "catalog", "checkout", "export", "feed",
    "gateway", "index", "ledger", "mailer", "media", "orders", "pricing", "queue", "ranking",
    "reports", "search", "session", "stock", "upload", "wallet",
];
const CONDITIONS: [&str; 5] = [
    "PodReadyToStartContainers",
    "Initialized",
    "Ready",
    "ContainersReady",
    "PodScheduled",
];

/// What the pods of one ReplicaSet have in common.
struct Owner {
    app: String,
    hash: String,
    /// Their names and images.
    containers: Vec<(String, String)>,
    rng: Rng,
}

fn word(rng: &mut Rng) -> &'static str {
    WORDS[rng.usize(..WORDS.len())]
}

fn hex(rng: &mut Rng, digits: usize) -> String {
    (0..digits).map(|_| rng.digit(16)).collect()
}

impl Owner {
    fn of(number: usize) -> Owner {
        let mut first = number / 100 * 100;
        for replicas in REPLICAS {
            if number >= first + replicas {
                first += replicas;
            } else {
                break;
            }
        }
        let mut rng = Rng::with_seed(first as u64);
        let (app, hash) = (
            format!("{}-{}", word(&mut rng), word(&mut rng)),
            hex(&mut rng, 10),
        );
        let count = [1, 1, 1, 2, 2, 3][rng.usize(..6)];
        let container = |position| {
            let name = format!("{}{position}", word(&mut rng));
            let image = format!(
                "images.example.com/{app}/{name}:{}.{}",
                rng.u8(..9),
                rng.u8(..40)
            );
            (name, image)
        };
        let containers = (0..count).map(container).collect();
        Owner {
            app,
            hash,
            containers,
            rng,
        }
    }

    fn pod_name(&self, number: usize) -> String {
        let suffix = hex(&mut Rng::with_seed(!(number as u64)), 3);
        format!("{}-{}-{suffix}{:02}", self.app, self.hash, number % 100)
    }

    fn spec(&mut self) -> Value {
        let (app, rng) = (&self.app, &mut self.rng);
        let volume = |position| {
            let name = format!("{}-{position}", word(rng));
            match rng.u8(..3) {
                0 => value!({"name": &name, "configMap": {"name": format!("{app}-{name}")}}),
                1 => value!({"name": &name, "secret": {"secretName": format!("{app}-{name}")}}),
                _ => value!({"name": &name, "emptyDir": {}}),
            }
        };
        let volumes: Vec<_> = (0..1 + self.hash.as_bytes()[0] % 3).map(volume).collect();
        let containers = self
            .containers
            .iter()
            .map(|(name, image)| container(rng, name, image, &volumes));
        value!({"containers": Value::from_iter(containers), "volumes": Value::from_iter(volumes)})
    }
}

fn container(rng: &mut Rng, name: &str, image: &str, volumes: &[Value]) -> Value {
    let (settings, arguments, port) = (rng.usize(1..9), rng.usize(1..5), rng.usize(1024..9999));
    let setting = |position| {
        let name = format!("{}_{}_{position}", word(rng), word(rng)).to_uppercase();
        match rng.u8(..6) {
            0 => value!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
            1 => {
                value!({"name": name, "valueFrom": {"secretKeyRef": {"name": word(rng), "key": word(rng)}}})
            }
            2 => value!({"name": name, "value": rng.u16(..).to_string()}),
            _ => {
                value!({"name": name, "value": format!("https://{}.{}.svc", word(rng), word(rng))})
            }
        }
    };
    let env = Value::from_iter((0..settings).map(setting));
    let args = (0..arguments)
        .map(|_| Value::from(format!("--{}-{}={}", word(rng), word(rng), rng.u16(..))));
    let args = Value::from_iter(args);
    let mount = |volume: &Value| value!({"name": &volume["name"], "mountPath": format!("/etc/{}", volume["name"].text())});
    let mut container = value!({
        "name": name, "image": image, "args": args, "env": env,
        "ports": [{"name": word(rng), "containerPort": port}],
        "resources": {
            "requests": {"cpu": format!("{}m", 10 * rng.u16(1..99)), "memory": format!("{}Mi", 16 * rng.u16(1..60))},
            "limits": {"memory": format!("{}Gi", rng.u8(1..5))},
        },
        "volumeMounts": Value::from_iter(volumes.iter().map(mount)),
    });
    for probe in ["livenessProbe", "readinessProbe"] {
        if rng.bool() {
            container.set(
                probe,
                value!({"httpGet": {"path": format!("/{}", word(rng)), "port": port}}),
            );
        }
    }
    if rng.bool() {
        container.set(
            "securityContext",
            value!({"readOnlyRootFilesystem": rng.bool(), "runAsNonRoot": true}),
        );
    }
    container
}

pub(crate) fn namespace(number: usize) -> String {
    format!("team-{}", number / PODS_PER_NAMESPACE)
}

pub(crate) fn collection_path(number: usize) -> String {
    format!("/api/v1/namespaces/{}/pods", namespace(number))
}

pub(crate) fn path(number: usize) -> String {
    format!(
        "{}/{}",
        collection_path(number),
        Owner::of(number).pod_name(number)
    )
}

/// The spec of a pod's template.
pub(crate) fn spec(number: usize) -> Value {
    Owner::of(number).spec()
}

/// A selector for a pod and the others of its owner.
pub(crate) fn siblings(number: usize) -> String {
    format!("pod-template-hash%3D{}", Owner::of(number).hash)
}

pub(crate) fn pod(number: usize, node: usize) -> Value {
    let mut owner = Owner::of(number);
    let mut spec = owner.spec();
    spec.set("nodeName", format!("node-{node}"));
    let uid = [8, 4, 4, 4, 12]
        .map(|digits| hex(&mut owner.rng, digits))
        .join("-");
    let reference = value!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{}-{}", owner.app, owner.hash),
        "uid": uid, "controller": true,
    });
    let labels = value!({
        "app.kubernetes.io/name": &owner.app,
        "pod-template-hash": &owner.hash,
        "slice": format!("s{}", (number + number / 100) % 100),
    });
    let annotations = value!({"example.com/settings-checksum": hex(&mut owner.rng, 64)});
    let metadata = value!({
        "name": owner.pod_name(number), "labels": labels, "annotations": annotations, "ownerReferences": [reference],
    });
    value!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// A kubelet's report that a pod runs.
pub(crate) fn running(number: usize, restarts: usize) -> Value {
    let (mut owner, mut rng) = (Owner::of(number), Rng::with_seed(!(number as u64)));
    let when = Time::from_unix(1_750_000_000 + rng.i64(0..5_000_000), 0).to_rfc3339();
    let condition = |name| value!({"type": name, "status": "True", "lastTransitionTime": &when});
    let containers = owner.containers.iter().map(|(name, image)| {
        value!({
            "name": name, "ready": true, "started": true, "restartCount": restarts,
            "state": {"running": {"startedAt": &when}},
            "image": image,
            "imageID": format!("{image}@sha256:{}", hex(&mut owner.rng, 64)),
            "containerID": format!("containerd://{}", hex(&mut rng, 64)),
        })
    });
    let containers = Value::from_iter(containers);
    let [host, own] = [0; 2].map(|_| format!("10.{}.{}.{}", rng.u8(..), rng.u8(..), rng.u8(1..)));
    value!({"status": {
        "phase": "Running", "startTime": &when, "hostIP": host, "podIP": own,
        "containerStatuses": containers,
        "conditions": Value::from_iter(CONDITIONS.map(condition)),
    }})
}
