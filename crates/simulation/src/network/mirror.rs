//! EndpointSlices for the Endpoints that someone writes for a Service without a selector.

use pintle_value::{Status, Value, value};

use super::slices;
use crate::cluster::{Kind, Turn};

pub(crate) async fn mirror(turn: &Turn<'_>, endpoints: Value) -> Result<(), Status> {
    let service = turn.get(Kind::Service, endpoints.name())?;
    let labels = &endpoints.metadata()["labels"];
    // Left by the controller, after its Service was deleted in the middle of a turn.
    if service.is_none() && labels["endpoints.kubernetes.io/managed-by"] == "endpoint-controller" {
        return crate::cluster::Client::controller(turn.cluster, "endpoint-controller")
            .delete(&endpoints)
            .await;
    }
    let is_mirrored = service.is_some_and(|service| service["spec"]["selector"].is_zero())
        && labels["endpointslice.kubernetes.io/skip-mirror"] != "true"
        && !endpoints.is_terminating();
    let mut groups = Vec::new();
    for subset in endpoints["subsets"].items().iter().filter(|_| is_mirrored) {
        let named = |port: &Value| {
            let mut named = port.clone();
            named.set("name", port["name"].text());
            named
        };
        let ports: Value = subset["ports"].items().iter().map(named).collect();
        for (list, is_ready) in [("addresses", true), ("notReadyAddresses", false)] {
            for address in subset[list].items() {
                let mut endpoint =
                    value!({"addresses": [&address["ip"]], "conditions": {"ready": is_ready}});
                for field in ["hostname", "nodeName", "targetRef"] {
                    endpoint.copy_field(field, address);
                }
                slices::add(&mut groups, ports.clone(), endpoint);
            }
        }
    }
    slices::keep(
        turn,
        "endpointslicemirroring-controller",
        &endpoints,
        labels,
        groups,
    )
    .await
}
