//! The stored record of what is allocated, in the two forms that kube-apiserver has.

use std::collections::BTreeSet;

use base64::Engine;
use pintle_api::core_v1::RangeAllocation;
use pintle_api::networking_v1::{IPAddress, ServiceCIDR};
use pintle_api::{Type, View};
use pintle_kinds::service::family_of;
use pintle_pipeline::Writer;
use pintle_registry::{Revision, Table};
use pintle_schema::protobuf::{self, WrittenBy};
use pintle_store::{Collection, Error};
use pintle_value::{Status, Str, Value, ip, value};

use super::pool::{Item, Pool, Span};

const MANAGED_BY: &str = "ipaddress.kubernetes.io/managed-by";
const ALLOCATOR: &str = "ipallocator.k8s.io";

/// The Service that has an item.
#[derive(Clone, PartialEq)]
pub(super) struct Owner {
    pub namespace: Str,
    pub name: Str,
}

pub(super) enum Ledger {
    /// One object with a bit for each item of a fixed span.
    Bitmap {
        ranges: Collection,
        key: &'static str,
        span: Span,
    },
    /// An IPAddress for each address, out of any ServiceCIDR.
    Addresses {
        writer: Writer,
        addresses: Table,
        cidrs: Table,
        pool: Pool,
    },
}

/// A ledger as it was when it was read.
pub(super) enum Page<'a> {
    Bitmap {
        ranges: &'a Collection,
        key: &'a str,
        span: &'a Span,
        bits: Vec<u8>,
        revision: Option<Revision>,
    },
    Addresses {
        writer: &'a Writer,
        addresses: &'a Table,
    },
}

impl Ledger {
    /// What may be allocated at present.
    pub fn spans(&self) -> Result<Vec<Span>, Status> {
        match self {
            Ledger::Bitmap { span, .. } => Ok(vec![span.clone()]),
            Ledger::Addresses { cidrs, pool, .. } => {
                let is_ready =
                    |cidr: &&Value| {
                        !cidr.is_terminating()
                            && ServiceCIDR::new(cidr).status().conditions().iter().all(
                                |condition| {
                                    condition.r#type() != "Ready" || condition.status() == "True"
                                },
                            )
                    };
                let all = cidrs.consult_all("")?;
                let ranges = all
                    .iter()
                    .filter(is_ready)
                    .flat_map(|cidr| ServiceCIDR::new(cidr).spec().cidrs().texts())
                    .filter_map(ip::parse_cidr);
                Ok(ranges
                    .map(Span::of_addresses)
                    .filter(|span| span.first.pool == *pool)
                    .collect())
            }
        }
    }

    pub fn collection(&self) -> &Collection {
        match self {
            Ledger::Bitmap { ranges, .. } => ranges,
            Ledger::Addresses { addresses, .. } => addresses.collection(),
        }
    }

    /// Reads its latest state. A bitmap that is missing, or is of another span, starts from `in_use`.
    pub async fn read(&self, in_use: impl FnOnce() -> Vec<Item>) -> Result<Page<'_>, Status> {
        self.collection().sync().await.map_err(Status::internal)?;
        match self {
            Ledger::Addresses {
                writer,
                addresses,
                cidrs,
                ..
            } => cidrs
                .sync()
                .await
                .map(|()| Page::Addresses { writer, addresses }),
            Ledger::Bitmap { ranges, key, span } => {
                let stored = ranges.get(key);
                let record = stored.as_ref().map(|stored| {
                    protobuf::decode_object(
                        RangeAllocation::SCHEMA,
                        &stored.data(),
                        WrittenBy::Store,
                    )
                });
                let record = record
                    .transpose()
                    .map_err(|error| {
                        Status::internal(format_args!(
                            "the allocation record {key} cannot be read: {error}"
                        ))
                    })?
                    .unwrap_or_default();
                let mut bits = Vec::new();
                if record["range"] == span.name.as_str() {
                    // It is stored as a big-endian number.
                    bits.extend(RangeAllocation::new(&record).data().get().into_iter().rev());
                } else {
                    in_use()
                        .into_iter()
                        .filter_map(|item| span.offset_of(item))
                        .for_each(|offset| set_bit(&mut bits, offset, true));
                }
                Ok(Page::Bitmap {
                    ranges,
                    key,
                    span,
                    bits,
                    revision: stored.map(|stored| stored.revision()),
                })
            }
        }
    }
}

fn set_bit(bits: &mut Vec<u8>, offset: u128, is_set: bool) {
    let at = (offset / 8) as usize;
    let mask = 1 << (offset % 8);
    bits.resize(bits.len().max(at + 1), 0);
    bits[at] = if is_set {
        bits[at] | mask
    } else {
        bits[at] & !mask
    };
}

fn has_bit(bits: &[u8], offset: u128) -> bool {
    bits.get((offset / 8) as usize)
        .is_some_and(|byte| byte >> (offset % 8) & 1 == 1)
}

/// The IPAddress that records an allocation.
pub(super) fn address_object(item: Item, owner: &Owner) -> Value {
    value!({
        "metadata": {
            "name": item.to_string(),
            "labels": {
                "ipaddress.kubernetes.io/ip-family": item.address().map(family_of),
                (MANAGED_BY): ALLOCATOR,
            },
        },
        "spec": {
            "parentRef": {
                "resource": "services",
                "namespace": &owner.namespace,
                "name": &owner.name,
            },
        },
    })
}

impl Page<'_> {
    pub fn has(&self, item: Item) -> bool {
        match self {
            Page::Bitmap { span, bits, .. } => span
                .offset_of(item)
                .is_some_and(|offset| has_bit(bits, offset)),
            Page::Addresses { addresses, .. } => addresses.stored("", &item.to_string()).is_some(),
        }
    }

    /// All that it records for Services. Others may reserve addresses too, and those are left out.
    pub fn recorded(&self) -> Result<BTreeSet<Item>, Status> {
        Ok(match self {
            Page::Bitmap { span, bits, .. } => (0..span.size.min(bits.len() as u128 * 8))
                .filter(|offset| has_bit(bits, *offset))
                .map(|offset| span.at(offset))
                .collect(),
            Page::Addresses { addresses, .. } => addresses
                .list("")?
                .iter()
                .filter(|address| is_of_service(address))
                .filter_map(|address| ip::parse(address.name()))
                .map(Item::from)
                .collect(),
        })
    }

    /// Records an item as `owner`'s, or with `None` as free. Returns false if another write came first.
    pub async fn write(self, item: Item, owner: Option<&Owner>) -> Result<bool, Status> {
        match self {
            Page::Bitmap {
                ranges,
                key,
                span,
                mut bits,
                revision,
            } => {
                let Some(offset) = span.offset_of(item) else {
                    return Ok(true);
                };
                set_bit(&mut bits, offset, owner.is_some());
                let number: Vec<u8> = bits
                    .into_iter()
                    .rev()
                    .skip_while(|byte| *byte == 0)
                    .collect();
                let record = value!({
                    "apiVersion": "v1",
                    "kind": "RangeAllocation",
                    "range": &span.name,
                    "data": base64::prelude::BASE64_STANDARD.encode(number),
                });
                match ranges
                    .commit(ranges.put(
                        key,
                        revision,
                        protobuf::encode_object(RangeAllocation::SCHEMA, &record).into(),
                        None,
                    ))
                    .await
                {
                    Err(Error::Exists | Error::Conflict | Error::NotFound) => Ok(false),
                    outcome => outcome.map(|_| true).map_err(Status::internal),
                }
            }
            Page::Addresses { writer, addresses } => {
                let outcome = match (owner, addresses.get("", &item.to_string())?) {
                    (Some(owner), _) => writer
                        .create(addresses, address_object(item, owner))
                        .await
                        .map(drop),
                    (None, Some(address)) if is_of_service(&address) => {
                        writer
                            .delete(addresses, address.metadata(), Value::object())
                            .await
                    }
                    (None, _) => return Ok(true),
                };
                // A webhook can answer with any code, so only the table says whether a race was lost.
                match outcome {
                    Err(status)
                        if status.is_already_exists()
                            && addresses.stored("", &item.to_string()).is_some() =>
                    {
                        Ok(false)
                    }
                    Err(status) if status.is_not_found() && owner.is_none() => Ok(true),
                    outcome => outcome.map(|_| true),
                }
            }
        }
    }
}

fn is_of_service(address: &Value) -> bool {
    address.label(MANAGED_BY) == Some(ALLOCATOR)
        && IPAddress::new(address).spec().parent_ref().resource() == "services"
}
