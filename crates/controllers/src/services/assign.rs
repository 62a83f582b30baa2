//! Gives a Service that is being written its addresses and ports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pintle_api::View;
use pintle_api::core_v1::{Service, ServiceMut, ServiceSpec, ServiceSpecMut};
use pintle_directory::{Pending, WriteHook, Writing};
use pintle_kinds::service::{
    choose_families, has_node_ports, is_headless, keep_allocations, needs_health_check,
    wants_node_ports,
};
use pintle_request::BoxFuture;
use pintle_value::{FieldErrors, Path, Status, Value, ip};

use super::allocator::{Allocator, Claims, Refusal};
use super::ledger::Owner;
use super::pool::{Item, Pool};

pub(super) struct Assignment(pub Arc<Allocator>);

impl WriteHook for Assignment {
    fn begin<'a>(
        &'a self,
        writing: Writing<'a>,
        old: Option<&'a Value>,
        service: &'a mut Value,
    ) -> BoxFuture<'a, Result<Option<Pending>, Status>> {
        Box::pin(async move {
            if !writing.subresource.is_empty() {
                return Ok(None);
            }
            let old = old.map_or_else(View::absent, |old| Service::new(old).spec());
            let owner = Owner {
                namespace: writing.namespace.into(),
                name: service.name().into(),
            };
            let mut assigner = Assigner {
                allocator: &self.0,
                old,
                claims: Claims {
                    owner,
                    dry_run: writing.dry_run,
                    items: BTreeSet::new(),
                },
            };
            let outcome = assigner.assign(service).await;
            let Claims {
                owner,
                dry_run,
                items: claimed,
            } = assigner.claims;
            if dry_run {
                return outcome.map(|()| None);
            }
            if let Err(status) = outcome {
                self.0.release(claimed).await;
                return Err(status);
            }
            let allocator = self.0.clone();
            let had = Item::all_of(old);
            Ok(Some(
                Box::new(move |is_committed: bool| -> BoxFuture<'static, ()> {
                    Box::pin(async move {
                        if !is_committed {
                            return allocator.release(claimed).await;
                        }
                        log(&owner, &claimed);
                        let given_up = had
                            .into_iter()
                            .filter(|item| allocator.in_use.read().0.get(item) != Some(&owner))
                            .collect();
                        allocator.release(given_up).await;
                    })
                }) as Pending,
            ))
        })
    }

    fn committed<'a>(&'a self, service: &'a Value, is_gone: bool) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if is_gone {
                self.0
                    .release(Item::all_of(Service::new(service).spec()))
                    .await;
            }
        })
    }
}

pub(super) fn log(owner: &Owner, items: &BTreeSet<Item>) {
    for (what, is_port) in [("clusterIPs", false), ("nodePorts", true)] {
        let list: Vec<String> = items
            .iter()
            .filter(|item| (item.pool == Pool::NodePorts) == is_port)
            .map(Item::to_string)
            .collect();
        if !list.is_empty() {
            tracing::info!(
                "allocated {what} {} to the Service {}/{}",
                list.join(", "),
                owner.namespace,
                owner.name
            );
        }
    }
}

struct Assigner<'a> {
    allocator: &'a Allocator,
    /// Absent in a create.
    old: ServiceSpec<'a>,
    claims: Claims,
}

impl Assigner<'_> {
    async fn assign(&mut self, service: &mut Value) -> Result<(), Status> {
        keep_allocations(ServiceMut::new(service).spec(), self.old);
        let (families, features) = (&self.allocator.families, self.allocator.features);
        choose_families(ServiceMut::new(service), self.old, families, features)
            .map_err(|errors| self.invalid(&errors))?;
        let sent = service.clone();
        let new = Service::new(&sent).spec();
        let spec = service.at("spec");
        if new.r#type() != "ExternalName" && !is_headless(new) && !is_headless(self.old) {
            self.assign_addresses(new, spec).await?;
        }
        if has_node_ports(new) {
            self.assign_node_ports(new, spec).await?;
        }
        // Validation refuses a number that is no port at all.
        let is_port = u16::try_from(new.health_check_node_port().get()).is_ok();
        if needs_health_check(new) && !needs_health_check(self.old) && is_port {
            let port = self
                .allocator
                .claim(
                    Pool::NodePorts,
                    new.health_check_node_port().opt().map(Item::port),
                    &mut self.claims,
                )
                .await;
            spec.set(
                "healthCheckNodePort",
                port.map_err(|refusal| self.explain(refusal, None, "port"))?
                    .number as i64,
            );
        }
        Ok(())
    }

    /// The addresses that the Service had cannot change, so only further ones are claimed.
    async fn assign_addresses(
        &mut self,
        new: ServiceSpec<'_>,
        spec: &mut Value,
    ) -> Result<(), Status> {
        for (position, family) in new
            .ip_families()
            .texts()
            .enumerate()
            .skip(self.old.cluster_ips().len())
        {
            let pool = if family == "IPv4" {
                Pool::Ipv4
            } else {
                Pool::Ipv6
            };
            let wanted = ip::parse(&new.cluster_ips().at(position)).map(Item::from);
            let claimed = self.allocator.claim(pool, wanted, &mut self.claims).await;
            let address = claimed.map_err(|refusal| {
                self.explain(
                    refusal,
                    wanted.map(|_| (new.cluster_ips().into(), new.cluster_ips().into())),
                    "IP",
                )
            })?;
            if wanted.is_none() {
                let mut spec = ServiceSpecMut::new(spec);
                spec.cluster_ips().push(address.to_string());
                spec.cluster_ip().default_to(address.to_string());
            }
        }
        Ok(())
    }

    async fn assign_node_ports(
        &mut self,
        new: ServiceSpec<'_>,
        spec: &mut Value,
    ) -> Result<(), Status> {
        let is_create = !self.old.is_set();
        let mut held: BTreeSet<i64> = self
            .old
            .ports()
            .iter()
            .filter_map(|port| port.node_port().opt())
            .collect();
        // In a new Service, one port number has one node port for all its protocols.
        let mut by_port: BTreeMap<i64, i64> = new
            .ports()
            .iter()
            .rev()
            .filter_map(|port| Some((port.port().get(), port.node_port().opt()?)))
            .collect();
        let mut numbers = Vec::new();
        for port in new.ports() {
            let shared = by_port
                .get(&port.port().get())
                .copied()
                .filter(|_| is_create && wants_node_ports(new));
            let number = match port.node_port().opt().or(shared) {
                Some(number) if held.contains(&number) => Some(number),
                None if !wants_node_ports(new) => None,
                wanted => {
                    let claimed = self
                        .allocator
                        .claim(Pool::NodePorts, wanted.map(Item::port), &mut self.claims)
                        .await;
                    let number = claimed
                        .map_err(|refusal| {
                            self.explain(
                                refusal,
                                Some((port.node_port().into(), wanted.into())),
                                "port",
                            )
                        })?
                        .number as i64;
                    by_port.entry(port.port().get()).or_insert(number);
                    held.insert(number);
                    Some(number)
                }
            };
            numbers.push(number);
        }
        ServiceSpecMut::new(spec)
            .ports()
            .each()
            .zip(numbers)
            .for_each(|(mut port, number)| port.tree_mut().set_or_remove("nodePort", number));
        Ok(())
    }

    fn invalid(&self, errors: &FieldErrors) -> Status {
        Status::invalid("", "Service", &self.claims.owner.name, errors)
    }

    /// `field` is the one to blame, with its value, if there is one.
    fn explain(&self, refusal: Refusal, field: Option<(Path, Value)>, what: &str) -> Status {
        let why = match refusal {
            Refusal::Failed(status) => return status,
            Refusal::Full => {
                return Status::internal(format_args!(
                    "failed to allocate a Service's {what}: range is full"
                ));
            }
            Refusal::Denied(status) => format!("failed to allocate {what}: {}", status.message),
            Refusal::Taken => {
                format!("failed to allocate {what}: provided {what} is already allocated")
            }
            Refusal::OutOfRange(ranges) => format!(
                "failed to allocate {what}: provided {what} is not in the valid range. The range \
                 of valid {what}s is {ranges}"
            ),
        };
        let Some((path, value)) = field else {
            return Status::internal(why);
        };
        let mut errors = FieldErrors::new();
        errors.invalid(path, value, why);
        self.invalid(&errors)
    }
}
