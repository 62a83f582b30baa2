//! The Endpoints and EndpointSlices of a Service that selects pods.

use std::sync::Arc;

use pintle_value::{Status, Value, value};

use super::slices::{self, Group};
use crate::cluster::{Kind, PodFacts, Turn, is_selected, selector_of};

const SLICE_CONTROLLER: &str = "endpointslice-controller";
/// Endpoints have no more addresses than this.
const CAPACITY: usize = 1000;

pub(crate) async fn publish(turn: &Turn<'_>, service: Value) -> Result<(), Status> {
    let Some(selector) =
        selector_of(&service).filter(|_| service["spec"]["type"] != "ExternalName")
    else {
        return slices::keep(turn, SLICE_CONTROLLER, &service, &Value::Null, Vec::new()).await;
    };
    if service.is_terminating() {
        return Ok(());
    }
    // Simulated pods have IPv4 addresses alone.
    let family = if service["spec"]["ipFamilies"].texts().any(|it| it == "IPv4") {
        "IPv4"
    } else {
        "IPv6"
    };
    let members: Vec<(Arc<PodFacts>, Value)> = {
        let world = turn.cluster.world();
        let is_member = |pod: &&Arc<PodFacts>| {
            !pod.address.is_empty()
                && pod.address.contains(':') == (family == "IPv6")
                && !pod.is_finished()
                && is_selected(&selector, pod)
        };
        let zone = |pod: &PodFacts| {
            world
                .node(&pod.node)
                .and_then(|node| node.label("topology.kubernetes.io/zone"))
                .into()
        };
        world
            .pods_in(service.namespace())
            .filter(is_member)
            .map(|pod| (pod.clone(), zone(pod)))
            .collect()
    };
    let mut labels = service.metadata()["labels"].clone();
    if service["spec"]["clusterIP"] == "None" {
        labels.set("service.kubernetes.io/headless", "");
    }
    let mut groups = Vec::new();
    for (pod, zone) in &members {
        let conditions = value!({"ready": is_offered(&service, pod), "serving": pod.is_ready(), "terminating": pod.is_terminating()});
        let mut endpoint = place(&service, pod);
        endpoint.set("addresses", value!([&pod.address]));
        endpoint.set("conditions", conditions);
        endpoint.set_or_remove("zone", zone);
        slices::add(&mut groups, ports(&service, pod), endpoint);
    }
    if groups.is_empty() {
        groups.push(Group {
            family,
            ports: Value::Null,
            endpoints: Default::default(),
        });
    }
    let sliced = slices::keep(turn, SLICE_CONTROLLER, &service, &labels, groups).await;
    keep_endpoints(
        turn,
        &service,
        labels,
        members.iter().map(|(pod, _)| &**pod).collect(),
    )
    .await
    .and(sliced)
}

fn is_offered(service: &Value, pod: &PodFacts) -> bool {
    service["spec"]["publishNotReadyAddresses"].is_true() || pod.is_ready() && !pod.is_terminating()
}

/// What both kinds say of a pod.
fn place(service: &Value, pod: &PodFacts) -> Value {
    let target =
        value!({"kind": "Pod", "namespace": pod.namespace(), "name": pod.name(), "uid": pod.uid()});
    let mut place = value!({"nodeName": &pod.node, "targetRef": target});
    let (host_name, subdomain) = &pod.host_name;
    place.set_or_remove(
        "hostname",
        (subdomain == service.name()).then_some(host_name),
    );
    place
}

/// The Service's ports as one pod has them. A named one that it lacks is left out.
fn ports(service: &Value, pod: &PodFacts) -> Value {
    let resolved = service["spec"]["ports"].items().iter().filter_map(|port| {
        let named = || {
            pod.ports.iter().find(|own| {
                own["name"] == port["targetPort"] && own["protocol"] == port["protocol"]
            })
        };
        let number = port["targetPort"]
            .as_i64()
            .or_else(|| named()?["containerPort"].as_i64())?;
        let mut resolved =
            value!({"name": port["name"].text(), "protocol": &port["protocol"], "port": number});
        resolved.copy_field("appProtocol", port);
        Some(resolved)
    });
    resolved.collect()
}

async fn keep_endpoints(
    turn: &Turn<'_>,
    service: &Value,
    mut labels: Value,
    mut pods: Vec<&PodFacts>,
) -> Result<(), Status> {
    pods.retain(|pod| !pod.is_terminating() || is_offered(service, pod));
    pods.sort_by_key(|pod| (!is_offered(service, pod), &pod.address));
    let mut subsets: Vec<Value> = Vec::new();
    for pod in pods.iter().take(CAPACITY) {
        let (ports, mut address) = (ports(service, pod), place(service, pod));
        address.set("ip", &pod.address);
        if ports.is_zero() && !service["spec"]["ports"].is_zero() {
            continue;
        }
        let position = subsets
            .iter()
            .position(|subset| subset["ports"] == ports)
            .unwrap_or_else(|| {
                subsets.push(value!({"ports": ports}));
                subsets.len() - 1
            });
        let list = if is_offered(service, pod) {
            "addresses"
        } else {
            "notReadyAddresses"
        };
        subsets[position].at(list).items_mut().push(address);
    }
    let known = turn.get(Kind::Endpoints, service.name())?;
    let mut endpoints = known.clone().unwrap_or_else(
        || value!({"metadata": {"namespace": service.namespace(), "name": service.name()}}),
    );
    labels.set("endpoints.kubernetes.io/managed-by", "endpoint-controller");
    endpoints.metadata_mut().set("labels", labels);
    let overflow = (pods.len() > CAPACITY).then_some("truncated");
    endpoints
        .metadata_mut()
        .at("annotations")
        .set_or_remove("endpoints.kubernetes.io/over-capacity", overflow);
    endpoints.set("subsets", subsets);
    match known {
        Some(known) => turn.replace(&known, endpoints, "").await.map(drop),
        None => turn.create(Kind::Endpoints, endpoints).await.map(drop),
    }
}
