//! Finds where the Service of a webhook or an extension server can be called.

use std::sync::Arc;

use pintle_net::{CallError, CallStage, Egress, Endpoint};
use pintle_registry::{Object, Registry, Revision, Table};
use pintle_value::{Status, Value};

/// Resolves Services.
#[derive(Clone)]
pub struct Services {
    services: Table,
    slices: Table,
    endpoints: Table,
    /// Whether to call endpoints directly, for a server that cannot reach cluster IPs.
    routes_to_endpoints: bool,
    egress: Egress,
}

/// What stands behind one port of a Service.
struct Backends {
    /// Whether anything lists the Service's endpoints at all.
    are_listed: bool,
    ready: Vec<(String, u16)>,
}

impl Services {
    /// The built-in tables must be open.
    pub fn new(registry: &Registry, routes_to_endpoints: bool) -> Result<Self, Status> {
        let services = registry.table("", "services")?;
        let endpoints = registry.table("", "endpoints")?;
        Ok(Self {
            services,
            endpoints,
            slices: registry.table("discovery.k8s.io", "endpointslices")?,
            routes_to_endpoints,
            egress: Egress::default(),
        })
    }

    /// The same, for a server whose calls go through tunnels.
    pub fn through(self, egress: Egress) -> Self {
        Self { egress, ..self }
    }

    pub(crate) fn egress(&self) -> &Egress {
        &self.egress
    }

    /// The tables that answers depend on.
    pub fn tables(&self) -> [&Table; 3] {
        [&self.services, &self.slices, &self.endpoints]
    }

    /// The address for a ServiceReference, with `NAME.NAMESPACE.svc` as its TLS name.
    pub fn resolve(&self, reference: &Value) -> Result<Endpoint, CallError> {
        let (name, port) = (host_name(reference), service_port(reference));
        let fail =
            |stage, detail: &str| CallError::new(stage, format_args!("{name}:{port}"), detail);
        let service = self.service(reference).ok_or_else(|| {
            fail(
                CallStage::Service,
                &format!("service {:?} not found", reference["name"].text()),
            )
        })?;
        let spec = &service["spec"];
        let (host, port) = if spec["type"] == "ExternalName" {
            (spec["externalName"].text().into(), port)
        } else {
            let declared = declared_port(&service, port)
                .ok_or_else(|| fail(CallStage::Service, "the service has no such port"))?;
            if self.routes_to_endpoints {
                fastrand::choice(self.backends(&service, declared).ready).ok_or_else(|| {
                    fail(
                        CallStage::Endpoints,
                        &format!("no endpoints available for service {:?}", service.name()),
                    )
                })?
            } else if matches!(spec["clusterIP"].text(), "" | "None") {
                return Err(fail(CallStage::Service, "the service has no cluster IP"));
            } else {
                (spec["clusterIP"].text().into(), port)
            }
        };
        Ok(Endpoint::https(&host, port).named(name))
    }

    /// Why calls to a ServiceReference cannot work, as far as the stored objects tell: a reason and a sentence.
    pub fn obstacle(&self, reference: &Value) -> Option<(&'static str, String)> {
        let about = |problem: &str| {
            format!(
                "service/{} in {:?} {problem}",
                reference["name"].text(),
                reference["namespace"].text()
            )
        };
        let Some(service) = self.service(reference) else {
            return Some(("ServiceNotFound", about("is not present")));
        };
        if service["spec"]["type"] == "ExternalName" {
            return None;
        }
        let port = service_port(reference);
        match declared_port(&service, port).map(|declared| self.backends(&service, declared)) {
            None => Some((
                "ServicePortError",
                about(&format!("is not listening on port {port}")),
            )),
            Some(Backends {
                are_listed: false, ..
            }) => Some(("EndpointsNotFound", about("has no endpoints"))),
            Some(Backends { ready, .. }) if ready.is_empty() => {
                Some(("MissingEndpoints", about("has no ready endpoints")))
            }
            Some(_) => None,
        }
    }

    /// The revisions of the objects behind a ServiceReference, for telling when it has changed.
    pub fn state(&self, reference: &Value) -> Vec<Revision> {
        let (namespace, name) = (reference["namespace"].text(), reference["name"].text());
        let named = [&self.services, &self.endpoints]
            .into_iter()
            .filter_map(|table| table.stored(namespace, name));
        named
            .chain(self.slices_of(namespace, name))
            .map(|object| object.revision())
            .collect()
    }

    fn slices_of(&self, namespace: &str, name: &str) -> Vec<Arc<Object>> {
        let belongs = |slice: &&Arc<Object>| {
            self.slices
                .collection()
                .selectable(slice)
                .label("kubernetes.io/service-name")
                == Some(name)
        };
        self.slices
            .snapshot()
            .in_namespace(namespace)
            .filter(belongs)
            .cloned()
            .collect()
    }

    fn service(&self, reference: &Value) -> Option<Value> {
        self.services
            .consult(reference["namespace"].text(), reference["name"].text())
            .ok()
            .flatten()
    }

    /// Reads the Service's EndpointSlices, or its Endpoints if it has none.
    fn backends(&self, service: &Value, declared: &Value) -> Backends {
        let port_in = |holder: &Value| {
            holder["ports"]
                .items()
                .iter()
                .find(|port| port["name"].text() == declared["name"].text())
                .and_then(|port| port_of(&port["port"]))
        };
        let mut backends = Backends {
            are_listed: false,
            ready: Vec::new(),
        };
        for stored in self.slices_of(service.namespace(), service.name()) {
            if let Ok(slice) = self.slices.decode_and_keep(&stored) {
                let ready = slice["endpoints"]
                    .items()
                    .iter()
                    .filter(|endpoint| endpoint["conditions"]["ready"].as_bool() != Some(false));
                backends.are_listed = true;
                backends.ready.extend(ready.filter_map(|endpoint| {
                    Some((endpoint["addresses"][0].as_str()?.into(), port_in(slice)?))
                }));
            }
        }
        if !backends.are_listed
            && let Ok(Some(endpoints)) = self.endpoints.consult(service.namespace(), service.name())
        {
            backends.are_listed = true;
            for subset in endpoints["subsets"].items() {
                backends.ready.extend(
                    subset["addresses"].items().iter().filter_map(|address| {
                        Some((address["ip"].text().into(), port_in(subset)?))
                    }),
                );
            }
        }
        backends
    }
}

pub(crate) fn host_name(reference: &Value) -> String {
    format!(
        "{}.{}.svc",
        reference["name"].text(),
        reference["namespace"].text()
    )
}

pub(crate) fn service_port(reference: &Value) -> u16 {
    port_of(&reference["port"]).unwrap_or(443)
}

fn port_of(value: &Value) -> Option<u16> {
    value.as_i64().and_then(|port| u16::try_from(port).ok())
}

fn declared_port(service: &Value, number: u16) -> Option<&Value> {
    service["spec"]["ports"]
        .items()
        .iter()
        .find(|port| port_of(&port["port"]) == Some(number))
}
