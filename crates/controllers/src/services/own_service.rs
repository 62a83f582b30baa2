//! The `kubernetes` Service and the default ServiceCIDR, which are made again if they are deleted.

use pintle_kinds::service::family_of;
use pintle_value::{Status, Value, value};

use super::ledger::{Owner, address_object};
use super::options::ServiceOptions;
use super::pool::Item;
use crate::fixtures::{Fixture, Upkeep};
use crate::setup::Setup;

pub(super) const NAMESPACE: &str = "default";
pub(super) const NAME: &str = "kubernetes";

/// `port` is the one that this server listens on.
pub(super) async fn install(
    setup: &mut Setup,
    options: &ServiceOptions,
    port: u16,
) -> Result<(), Status> {
    let registry = setup.registry();
    let ports = options.service_node_port_range;
    let node_port = options.kubernetes_service_node_port;
    if node_port != 0 && !(ports.first..=ports.last).contains(&node_port) {
        return Err(Status::internal(
            "--kubernetes-service-node-port must be inside --service-node-port-range",
        ));
    }
    let address = options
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
                "targetPort": port,
                "nodePort": node_port,
            }],
            "clusterIP": address.to_string(),
            "clusterIPs": [(address.to_string())],
            "ipFamilies": [(family_of(address))],
            "ipFamilyPolicy": "SingleStack",
        },
    });
    let services = registry.table("", "services")?;
    let owner = Owner {
        namespace: NAMESPACE.into(),
        name: NAME.into(),
    };
    if services.stored(NAMESPACE, NAME).is_none() {
        if let Some(addresses) = registry.find("networking.k8s.io", "ipaddresses") {
            setup
                .seed(
                    &setup.writer.clone(),
                    &addresses,
                    address_object(address.into(), &owner),
                )
                .await?;
        }
        super::assign::log(&owner, &[Item::from(address)].into());
    }
    // On etcd the Service belongs to all the servers, and stays as the first made it.
    let is_own = !services.collection().is_shared();
    let retarget = move |service: &mut Value, _: &Value| {
        if let Some(first) = service
            .at("spec")
            .at("ports")
            .items_mut()
            .first_mut()
            .filter(|_| is_own)
        {
            first.set("targetPort", port);
        }
    };
    setup
        .keep(Fixture::new(&services, service, Upkeep::Remade).mended_by(retarget))
        .await?;

    if let Some(cidrs) = registry.find("networking.k8s.io", "servicecidrs") {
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
        let stored = cidrs.get("", NAME).ok().flatten().unwrap_or_default();
        if !ranges.items().starts_with(stored["spec"]["cidrs"].items()) {
            tracing::warn!(
                "the ServiceCIDR {NAME} has {}, not the {ranges} of --service-cluster-ip-range; \
                 delete it to use the flag's",
                stored["spec"]["cidrs"]
            );
        }
        // A cluster may gain a second family. Any other change of the flag needs the ServiceCIDR to be deleted.
        let extend = |cidr: &mut Value, wanted: &Value| {
            if wanted["spec"]["cidrs"]
                .items()
                .starts_with(cidr["spec"]["cidrs"].items())
            {
                cidr.copy_field("spec", wanted);
            }
        };
        setup
            .keep(Fixture::new(&cidrs, cidr, Upkeep::Remade).mended_by(extend))
            .await?;
    }
    Ok(())
}
