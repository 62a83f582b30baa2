//! The `kubernetes` Service and the default ServiceCIDR, which are made again if they are deleted.

use std::sync::Arc;
use std::time::Duration;

use pintle_kinds::service::family_of;
use pintle_registry::Table;
use pintle_value::{Status, Value, value};

use super::allocator::Allocator;
use super::ledger::{Owner, address_object};
use super::pool::Item;
use crate::core::Core;
use crate::pipeline;
use crate::setup::Setup;

pub(super) const NAMESPACE: &str = "default";
pub(super) const NAME: &str = "kubernetes";
/// How soon a write that failed is tried again.
pub(super) const RETRY: Duration = Duration::from_secs(10);

pub(super) async fn install(setup: &mut Setup, allocator: &Arc<Allocator>) -> Result<(), Status> {
    let core = setup.core.clone();
    let options = &core.options.builtin.services;
    let ports = options.service_node_port_range;
    let node_port = options.kubernetes_service_node_port;
    if node_port != 0 && !(ports.first..=ports.last).contains(&node_port) {
        return Err(Status::internal(
            "--kubernetes-service-node-port must be inside --service-node-port-range",
        ));
    }
    let address = core
        .options
        .cluster_address()
        .ok_or_else(|| Status::internal("--service-cluster-ip-range is empty"))?;
    let service = value!({
        "metadata": {
            "name": NAME,
            "namespace": NAMESPACE,
            "labels": {"component": "apiserver", "provider": "kubernetes"},
        },
        "spec": {
            "type": if node_port == 0 { "ClusterIP" } else { "NodePort" },
            "ports": [{
                "name": "https",
                "port": 443,
                "targetPort": core.address.port(),
                "nodePort": node_port,
            }],
            "clusterIP": address.to_string(),
            "clusterIPs": [(address.to_string())],
            "ipFamilies": [(family_of(address))],
            "ipFamilyPolicy": "SingleStack",
        },
    });
    let services = allocator.services.clone();
    let owner = Owner {
        namespace: NAMESPACE.into(),
        name: NAME.into(),
    };
    if services.stored(NAMESPACE, NAME).is_none() {
        if let Some(addresses) = core.registry.find("networking.k8s.io", "ipaddresses") {
            setup
                .seed(&addresses, address_object(address.into(), &owner))
                .await?;
        }
        setup.seed(&services, service.clone()).await?;
        super::assign::log(&owner, &[Item::from(address)].into());
    } else if !services.collection().is_shared() {
        // On etcd the Service belongs to all the servers, and stays as the first made it.
        let port = core.address.port();
        let retarget = move |service: &mut Value| {
            service
                .at("spec")
                .at("ports")
                .items_mut()
                .iter_mut()
                .take(1)
                .for_each(|first| first.set("targetPort", port));
            Ok(())
        };
        setup.before_ready(
            async move { services.modify(NAMESPACE, NAME, retarget).await.map(drop) },
        );
    }
    setup.run(keep(core.clone(), allocator.services.clone(), service));

    if let Some(cidrs) = core.registry.find("networking.k8s.io", "servicecidrs") {
        let ranges: Value = options
            .service_cluster_ip_range
            .0
            .iter()
            .map(ToString::to_string)
            .collect();
        let mut cidr = value!({"metadata": {"name": NAME}, "spec": {"cidrs": &ranges}});
        cidr.at("status").set_condition(value!({
            "type": "Ready",
            "status": "True",
            "reason": "",
            "message": "Kubernetes default Service CIDR is ready",
        }));
        if cidrs.stored("", NAME).is_some() {
            setup.before_ready(extend_default_cidr(cidrs.clone(), ranges));
        }
        setup.seed(&cidrs, cidr.clone()).await?;
        setup.run(keep(core.clone(), cidrs, cidr));
    }
    Ok(())
}

/// A cluster may gain a second family. Any other change of the flag needs the ServiceCIDR to be deleted.
async fn extend_default_cidr(cidrs: Table, ranges: Value) -> Result<(), Status> {
    let extend = |cidr: &mut Value| {
        let stored = &cidr["spec"]["cidrs"];
        if ranges.items().starts_with(stored.items()) {
            cidr.at("spec").set("cidrs", &ranges);
        } else {
            tracing::warn!(
                "the ServiceCIDR {NAME} has {stored}, not the {ranges} of \
                 --service-cluster-ip-range; delete it to use the flag's"
            );
        }
        Ok(())
    };
    cidrs.modify("", NAME, extend).await.map(drop)
}

/// Creates the object whenever it is missing.
async fn keep(core: Arc<Core>, table: Table, object: Value) {
    loop {
        let seen = table.collection().version();
        if table.stored(object.namespace(), object.name()).is_none()
            && let Err(status) = create(&core, &table, object.clone()).await
        {
            tracing::warn!(
                "cannot create the {} {NAME}: {status}",
                table.resource().kind
            );
            tokio::time::sleep(RETRY).await;
            continue;
        }
        table.collection().changed(seen).await;
    }
}

async fn create(core: &Arc<Core>, table: &Table, mut object: Value) -> Result<(), Status> {
    let served = core.serving(table);
    let namespace = object.namespace().to_owned();
    let outcome = if served.hooks.is_empty() {
        table
            .create(pipeline::seed(&served, object).await?)
            .await
            .map(drop)
    } else {
        // A Service's address has to be claimed like any other's.
        object.set("apiVersion", &served.resource.api_version);
        object.set("kind", &served.resource.kind);
        served
            .resource
            .rules
            .coerce(&mut object)
            .map_err(Status::internal)?;
        served.resource.rules.default(&mut object);
        pipeline::Operation::internal(core, &served, &namespace)
            .create(object)
            .await
            .map(drop)
    };
    outcome.or_else(|status| {
        if status.is_already_exists() {
            Ok(())
        } else {
            Err(status)
        }
    })
}
