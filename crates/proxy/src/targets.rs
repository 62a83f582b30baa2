//! Finds the address of the node, pod or Service that a request names.

use std::net::IpAddr;

use pintle_net::Endpoint;
use pintle_registry::Table;
use pintle_value::{GroupResource, Status, Value, ip};

/// The objects that say where things are.
pub struct Tables {
    /// Pods.
    pub pods: Table,
    /// Nodes.
    pub nodes: Table,
    /// Services.
    pub services: Table,
    /// Endpoints.
    pub endpoints: Table,
}

/// The label, with the value `true`, of a node that has no machine behind it.
pub const SIMULATED_LABEL: &str = "pintle/simulated";

/// Such a node's addresses, and its pods', are made up, and may well be somebody else's.
pub(crate) fn refuse_simulated(node: &Value) -> Result<(), Status> {
    if node.label(SIMULATED_LABEL) != Some("true") {
        return Ok(());
    }
    Err(Status::bad_request(format_args!(
        "the node {} is simulated: no container runs there, so there are no logs, commands or ports",
        node.name()
    )))
}

pub(crate) async fn fetch(table: &Table, namespace: &str, name: &str) -> Result<Value, Status> {
    table.sync().await?;
    table
        .get(namespace, name)?
        .ok_or_else(|| Status::not_found(table.resource().group_resource(), name))
}

/// A proxy's target as its URL has it: `[scheme:]name[:port]`.
#[derive(Debug, PartialEq)]
pub(crate) struct Target<'a> {
    pub scheme: &'a str,
    pub name: &'a str,
    pub port: &'a str,
}

impl<'a> Target<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Status> {
        match text.split(':').collect::<Vec<_>>()[..] {
            [name] if !name.is_empty() => Ok(Self {
                scheme: "",
                name,
                port: "",
            }),
            [name, port] if !name.is_empty() => Ok(Self {
                scheme: "",
                name,
                port,
            }),
            [scheme @ ("" | "http" | "https"), name, port] if !name.is_empty() => {
                Ok(Self { scheme, name, port })
            }
            _ => Err(Status::bad_request(format_args!(
                "invalid proxy target {text:?}: it must be [http:|https:]name[:port]"
            ))),
        }
    }

    pub fn port_number(&self) -> Result<Option<u16>, Status> {
        let number = || {
            self.port
                .parse()
                .map_err(|_| Status::bad_request(format_args!("invalid port {:?}", self.port)))
        };
        (!self.port.is_empty()).then(number).transpose()
    }

    pub fn at(&self, host: &str, port: Option<u16>) -> Endpoint {
        if self.scheme == "https" {
            Endpoint::https(host, port.unwrap_or(443))
        } else {
            Endpoint::http(host, port.unwrap_or(80))
        }
    }
}

pub(crate) fn port_of(value: &Value) -> Option<u16> {
    value
        .as_i64()
        .and_then(|port| u16::try_from(port).ok())
        .filter(|port| *port > 0)
}

/// Whoever writes an object's status must not be able to aim the proxy at this host or at its link's metadata service.
pub(crate) fn check_proxyable(address: Option<IpAddr>) -> Result<IpAddr, Status> {
    let is_local = |address: &IpAddr| match address {
        IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    let address = address.map(|address| address.to_canonical());
    address
        .filter(|it| {
            !(is_local(it) || it.is_loopback() || it.is_unspecified() || it.is_multicast())
        })
        .ok_or_else(|| Status::bad_request("address not allowed"))
}

/// Resolves a node's host once, so that the address that is checked is the one that is dialled.
pub(crate) async fn resolve_proxyable(mut endpoint: Endpoint) -> Result<Endpoint, Status> {
    let found = tokio::net::lookup_host((endpoint.host.as_str(), endpoint.port))
        .await
        .map_err(|error| {
            Status::bad_request(format_args!("cannot resolve {}: {error}", endpoint.host))
        })?;
    let addresses = found
        .map(|address| check_proxyable(Some(address.ip())))
        .collect::<Result<Vec<_>, _>>()?;
    endpoint.host = check_proxyable(addresses.first().copied())?.to_string();
    Ok(endpoint)
}

impl Tables {
    fn refuse_simulated(&self, pod: &Value) -> Result<(), Status> {
        let node = self.nodes.get("", pod["spec"]["nodeName"].text())?;
        node.as_ref().map_or(Ok(()), refuse_simulated)
    }

    pub(crate) async fn pod(
        &self,
        namespace: &str,
        target: &Target<'_>,
    ) -> Result<Endpoint, Status> {
        let pod = fetch(&self.pods, namespace, target.name).await?;
        self.refuse_simulated(&pod)?;
        let address = check_proxyable(ip::parse(pod["status"]["podIP"].text()))?;
        let declared = pod["spec"]["containers"]
            .items()
            .iter()
            .find_map(|container| port_of(&container["ports"][0]["containerPort"]));
        Ok(target.at(&address.to_string(), target.port_number()?.or(declared)))
    }

    /// One of the Service's ready addresses. It must be that of the pod that it claims to be.
    pub(crate) async fn service(
        &self,
        namespace: &str,
        target: &Target<'_>,
    ) -> Result<Endpoint, Status> {
        let mut port_name = target.port.to_owned();
        if let Ok(number) = target.port.parse::<i64>() {
            let service = fetch(&self.services, namespace, target.name).await?;
            let port = service["spec"]["ports"]
                .items()
                .iter()
                .find(|port| port["port"].as_i64() == Some(number));
            port_name = port.ok_or_else(|| {
                Status::unavailable(format_args!(
                    "no service port {number} found for service {:?}",
                    target.name
                ))
            })?["name"]
                .text()
                .into();
        }
        self.endpoints.sync().await?;
        let endpoints = self
            .endpoints
            .get(namespace, target.name)?
            .ok_or_else(|| Status::not_found(GroupResource::new("", "services"), target.name))?;
        let mut candidates = Vec::new();
        for subset in endpoints["subsets"].items() {
            let port = subset["ports"]
                .items()
                .iter()
                .find(|port| port["name"].text() == port_name)
                .and_then(|port| port_of(&port["port"]));
            candidates.extend(
                subset["addresses"]
                    .items()
                    .iter()
                    .filter_map(|address| Some((address, port?))),
            );
        }
        fastrand::shuffle(&mut candidates);
        for (address, port) in candidates {
            let claimed = &address["targetRef"];
            let ip = &address["ip"];
            let Some(pod) = self
                .pods
                .get(namespace, claimed["name"].text())?
                .filter(|_| claimed["kind"] == "Pod")
            else {
                continue;
            };
            if pod["status"]["podIPs"]
                .items()
                .iter()
                .any(|own| own["ip"] == *ip)
            {
                self.refuse_simulated(&pod)?;
                return Ok(target.at(
                    &check_proxyable(ip::parse(ip.text()))?.to_string(),
                    Some(port),
                ));
            }
        }
        Err(Status::unavailable(format_args!(
            "no endpoints available for service {:?}",
            target.name
        )))
    }
}
