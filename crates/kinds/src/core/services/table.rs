//! What `kubectl get services` shows.

use std::collections::BTreeSet;

use pintle_api::core_v1::{LoadBalancerStatus, Service, ServicePort};

use crate::prelude::*;
use crate::selectors::labels_text;

pub(super) fn with_columns(services: Kind<Service<'static>>) -> Kind<Service<'static>> {
    services
        .column("Type", |service| service.spec().r#type().into())
        .column("Cluster-IP", |service| {
            cells::or_none(service.spec().cluster_ip())
        })
        .column("External-IP", external_addresses)
        .column("Port(s)", |service| {
            cells::or_none(cells::join(
                service.spec().ports().iter().map(port_text),
                ",",
            ))
        })
        .age()
        .wide("Selector", |service| {
            cells::or_none(labels_text(service.spec().selector()))
        })
}

fn port_text(port: ServicePort<'_>) -> String {
    let (number, protocol) = (port.port().get(), port.protocol());
    match port.node_port().opt() {
        Some(node_port) => format!("{number}:{node_port}/{protocol}"),
        None => format!("{number}/{protocol}"),
    }
}

/// A load balancer's addresses, sorted.
pub(crate) fn balancer_addresses(status: LoadBalancerStatus<'_>) -> BTreeSet<&str> {
    status
        .ingress()
        .iter()
        .filter_map(|ingress| ingress.ip().opt().or(ingress.hostname().opt()))
        .collect()
}

fn external_addresses(service: Service<'_>) -> Value {
    let spec = service.spec();
    let balancer = balancer_addresses(service.status().load_balancer());
    match spec.r#type().get() {
        "ExternalName" => spec.external_name().get().into(),
        "LoadBalancer" => cells::or(
            cells::join(balancer.into_iter().chain(spec.external_ips().texts()), ","),
            "<pending>",
        ),
        _ => cells::or_none(cells::join(spec.external_ips().texts(), ",")),
    }
}
