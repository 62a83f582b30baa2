//! What can be allocated, and how a free one is chosen.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use pintle_api::core_v1::ServiceSpec;
use pintle_value::ip;

/// An inclusive range of ports.
#[derive(Clone, Copy, Debug, Default)]
pub struct PortRange {
    pub(super) first: u16,
    pub(super) last: u16,
}

/// A kind of thing to allocate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pool {
    Ipv4,
    Ipv6,
    NodePorts,
}

/// An address or a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Item {
    pub pool: Pool,
    pub number: u128,
}

impl Item {
    /// A number that is no port becomes one that no range has.
    pub fn port(number: i64) -> Item {
        Item {
            pool: Pool::NodePorts,
            number: number.try_into().unwrap_or(0),
        }
    }

    pub fn address(self) -> Option<IpAddr> {
        match self.pool {
            Pool::Ipv4 => Some(Ipv4Addr::from_bits(self.number.try_into().ok()?).into()),
            Pool::Ipv6 => Some(Ipv6Addr::from_bits(self.number).into()),
            Pool::NodePorts => None,
        }
    }

    /// All that a Service has.
    pub fn all_of(spec: ServiceSpec<'_>) -> BTreeSet<Item> {
        let ports = spec
            .ports()
            .iter()
            .map(|port| port.node_port())
            .chain([spec.health_check_node_port()])
            .filter_map(|port| port.opt());
        spec.cluster_ips()
            .texts()
            .filter_map(ip::parse)
            .map(Item::from)
            .chain(ports.map(Item::port))
            .collect()
    }
}

impl From<IpAddr> for Item {
    fn from(address: IpAddr) -> Item {
        match address {
            IpAddr::V4(address) => Item {
                pool: Pool::Ipv4,
                number: address.to_bits().into(),
            },
            IpAddr::V6(address) => Item {
                pool: Pool::Ipv6,
                number: address.to_bits(),
            },
        }
    }
}

impl fmt::Display for Item {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.address() {
            Some(address) => address.fmt(out),
            None => self.number.fmt(out),
        }
    }
}

/// Consecutive items.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub first: Item,
    pub size: u128,
    /// How many at the start are chosen last, so that users can safely name them.
    reserved: u128,
    /// As the flag spells it.
    pub name: String,
}

impl Span {
    /// A range without its network address, and in IPv4 without its broadcast address.
    pub fn of_addresses(range: IpNet) -> Span {
        let network = Item::from(range.network());
        let last = Item::from(range.broadcast());
        let after_network = last.number - network.number;
        let reserved = if after_network < 16 {
            0
        } else {
            (after_network.saturating_add(1) / 16).clamp(16, 256)
        };
        let size = after_network.saturating_sub((network.pool == Pool::Ipv4).into());
        Span {
            first: Item {
                number: network.number.saturating_add(1),
                ..network
            },
            size,
            reserved,
            name: range.to_string(),
        }
    }

    pub fn of_ports(PortRange { first, last }: PortRange) -> Span {
        let size = u128::from(last - first) + 1;
        let reserved = if size <= 16 {
            0
        } else {
            (size / 32).clamp(16, 128)
        };
        Span {
            first: Item::port(first.into()),
            size,
            reserved,
            name: format!("{first}-{last}"),
        }
    }

    pub fn at(&self, offset: u128) -> Item {
        Item {
            number: self.first.number + offset,
            ..self.first
        }
    }

    pub fn offset_of(&self, item: Item) -> Option<u128> {
        item.number
            .checked_sub(self.first.number)
            .filter(|offset| item.pool == self.first.pool && *offset < self.size)
    }

    /// A free item, from a random place on. It tests one more than are taken, at most.
    pub fn pick(&self, is_free: impl Fn(Item) -> bool) -> Option<Item> {
        let mut bands = [self.reserved..self.size, 0..self.reserved.min(self.size)]
            .into_iter()
            .filter(|band| !band.is_empty());
        bands.find_map(|band| {
            let start = fastrand::u128(band.clone());
            (start..band.end)
                .chain(band.start..start)
                .map(|offset| self.at(offset))
                .find(|item| is_free(*item))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_is_picked_once_and_the_low_ones_last() {
        let addresses = |text: &str| Span::of_addresses(text.parse().unwrap());
        for (span, first, last, reserved) in [
            (addresses("10.0.0.0/26"), "10.0.0.1", "10.0.0.62", 16),
            (addresses("fd00::/124"), "fd00::1", "fd00::f", 0),
            (
                Span::of_ports(PortRange {
                    first: 30000,
                    last: 30639,
                }),
                "30000",
                "30639",
                20,
            ),
        ] {
            let mut taken = Vec::new();
            while let Some(item) = span.pick(|item| !taken.contains(&item)) {
                taken.push(item);
            }
            assert_eq!(
                [taken.iter().min(), taken.iter().max()].map(|item| item.unwrap().to_string()),
                [first, last]
            );
            assert_eq!(taken.len() as u128, span.size);
            assert!(
                taken
                    .iter()
                    .rev()
                    .take(reserved)
                    .all(|item| span.offset_of(*item) < Some(reserved as u128))
            );
        }
    }

    #[test]
    fn the_smallest_and_largest_ranges_are_safe() {
        assert_eq!(
            Span::of_addresses("10.0.0.1/32".parse().unwrap()).pick(|_| true),
            None
        );
        assert!(
            Span::of_addresses("::/0".parse().unwrap())
                .pick(|_| true)
                .is_some()
        );
    }
}
