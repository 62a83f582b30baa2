//! Claiming and releasing single addresses and ports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pintle_api::View;
use pintle_api::core_v1::ServiceSpec;
use pintle_kinds::service::family_of;
use pintle_pipeline::Writer;
use pintle_registry::{Object, Table, Track, Tracked};
use pintle_release::{Features, Gate};
use pintle_store::CollectionSpec;
use pintle_value::Status;
use tokio::sync::Mutex;

use super::ledger::{Ledger, Owner, Page};
use super::options::ServiceOptions;
use super::pool::{Item, Pool, Span};

const NETWORKING: &str = "networking.k8s.io";
/// A bitmap has a bit for every address, so it covers ranges of at most this many bits.
const MAX_BITMAP_HOST_BITS: u8 = 20;
/// Of an IPv6 range, a bitmap covers only the start.
const MAX_BITMAP_IPV6: u128 = 65_535;

/// What the stored Services have.
#[derive(Default)]
pub(super) struct InUse(pub BTreeMap<Item, Owner>);

impl Track for InUse {
    fn apply(&mut self, table: &Table, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        for (service, is_current) in [(old, false), (new, true)] {
            let Some(service) = service else { continue };
            let owner = Owner {
                namespace: service.namespace().into(),
                name: service.name().into(),
            };
            for item in Item::all_of(ServiceSpec::new(
                &table.decode_field(service, &["spec"]).unwrap_or_default(),
            )) {
                if is_current {
                    self.0.insert(item, owner.clone());
                } else if self.0.get(&item) == Some(&owner) {
                    self.0.remove(&item);
                }
            }
        }
    }
}

/// Why an item cannot be had.
pub(super) enum Refusal {
    Taken,
    /// With the ranges that there are.
    OutOfRange(String),
    Full,
    /// Admission refused its record.
    Denied(Status),
    Failed(Status),
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        Refusal::Failed(status)
    }
}

/// What one write has claimed so far.
pub(super) struct Claims {
    pub owner: Owner,
    pub dry_run: bool,
    pub items: BTreeSet<Item>,
}

pub(super) struct Allocator {
    pub services: Table,
    pub in_use: Tracked<InUse>,
    /// The cluster's families, the default first.
    pub families: Vec<&'static str>,
    pub features: Features,
    pub ledgers: BTreeMap<Pool, Ledger>,
    /// This server's writes to a bitmap take turns, instead of racing and trying again.
    bitmap_turn: Mutex<()>,
}

impl Allocator {
    pub fn new(
        options: &ServiceOptions,
        features: &Features,
        writer: &Writer,
    ) -> Result<Self, Status> {
        let registry = writer.registry();
        let spec = CollectionSpec {
            prefix: "ranges".into(),
            group: String::new(),
            resource: "rangeallocations".into(),
            ttl: None,
            layout: Default::default(),
        };
        let ranges = registry.store().open(spec);
        let ports = Ledger::Bitmap {
            ranges: ranges.clone(),
            key: "servicenodeports",
            span: Span::of_ports(options.service_node_port_range),
        };
        let mut ledgers = BTreeMap::from([(Pool::NodePorts, ports)]);
        for (range, key) in options
            .service_cluster_ip_range
            .0
            .iter()
            .zip(["serviceips", "secondaryserviceips"])
        {
            let mut span = Span::of_addresses(*range);
            let pool = span.first.pool;
            let ledger = if features.has(Gate::MultiCIDRServiceAllocator) {
                let addresses = registry.table(NETWORKING, "ipaddresses")?;
                let cidrs = registry.table(NETWORKING, "servicecidrs")?;
                Ledger::Addresses {
                    writer: writer.clone(),
                    addresses,
                    cidrs,
                    pool,
                }
            } else if range.max_prefix_len() - range.prefix_len() > MAX_BITMAP_HOST_BITS {
                return Err(Status::internal(format_args!(
                    "--service-cluster-ip-range: {range} is too large for this release, which \
                     allows {MAX_BITMAP_HOST_BITS} host bits"
                )));
            } else {
                span.size = if pool == Pool::Ipv6 {
                    span.size.min(MAX_BITMAP_IPV6)
                } else {
                    span.size
                };
                Ledger::Bitmap {
                    ranges: ranges.clone(),
                    key,
                    span,
                }
            };
            ledgers.insert(pool, ledger);
        }
        let services = registry.table("", "services")?;
        let families = options
            .service_cluster_ip_range
            .0
            .iter()
            .map(|range| family_of(range.addr()))
            .collect();
        Ok(Self {
            in_use: Tracked::new([services.clone()]),
            services,
            families,
            features: *features,
            ledgers,
            bitmap_turn: Mutex::default(),
        })
    }

    pub async fn read<'a>(&self, ledger: &'a Ledger) -> Result<Page<'a>, Status> {
        self.services.sync().await?;
        ledger
            .read(|| self.in_use.read().0.keys().copied().collect())
            .await
    }

    async fn turn(&self, ledger: &Ledger) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        match ledger {
            Ledger::Bitmap { .. } => Some(self.bitmap_turn.lock().await),
            Ledger::Addresses { .. } => None,
        }
    }

    /// Claims `wanted`, or any free item of the pool.
    pub async fn claim(
        &self,
        pool: Pool,
        wanted: Option<Item>,
        claims: &mut Claims,
    ) -> Result<Item, Refusal> {
        let ledger = self.ledgers.get(&pool).ok_or(Refusal::Full)?;
        let _turn = self.turn(ledger).await;
        loop {
            let page = self.read(ledger).await?;
            let item = self.choose(&page, &ledger.spans()?, wanted, claims)?;
            let refusal = |status: Status| match status.code {
                400..500 if status.code != 429 => Refusal::Denied(status),
                _ => Refusal::Failed(status),
            };
            if claims.dry_run
                || page
                    .write(item, Some(&claims.owner))
                    .await
                    .map_err(refusal)?
            {
                claims.items.insert(item);
                return Ok(item);
            }
        }
    }

    fn choose(
        &self,
        page: &Page<'_>,
        spans: &[Span],
        wanted: Option<Item>,
        claims: &Claims,
    ) -> Result<Item, Refusal> {
        // A record can be lost, as when someone deletes an IPAddress, so the Services have a say too.
        let in_use = self.in_use.read();
        let is_free = |item| {
            !in_use.0.contains_key(&item) && !claims.items.contains(&item) && !page.has(item)
        };
        match wanted {
            None => spans
                .iter()
                .find_map(|span| span.pick(is_free))
                .ok_or(Refusal::Full),
            Some(item) if spans.iter().all(|span| span.offset_of(item).is_none()) => {
                Err(Refusal::OutOfRange(
                    spans
                        .iter()
                        .map(|span| span.name.as_str())
                        .collect::<Vec<_>>()
                        .join(", "),
                ))
            }
            Some(item) => is_free(item).then_some(item).ok_or(Refusal::Taken),
        }
    }

    /// Makes the record of an item say what the stored Services do: whose it is, or that it is free.
    pub async fn settle(&self, item: Item) -> Result<(), Status> {
        let Some(ledger) = self.ledgers.get(&item.pool) else {
            return Ok(());
        };
        let _turn = self.turn(ledger).await;
        loop {
            let page = self.read(ledger).await?;
            let owner = self.in_use.read().0.get(&item).cloned();
            if page.has(item) == owner.is_some() || page.write(item, owner.as_ref()).await? {
                return Ok(());
            }
        }
    }

    /// Gives back those of the items that no stored Service has. A failure is left to repair.
    pub async fn release(&self, items: BTreeSet<Item>) {
        for item in items {
            if let Err(status) = self.settle(item).await {
                tracing::warn!("cannot release {item} yet: {status}");
            }
        }
    }
}
