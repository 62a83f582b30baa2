//! The flags for Services.

use std::net::IpAddr;

use ipnet::IpNet;
use pintle_flags::{FlagValue, flags};

use super::pool::{PortRange, Span};

flags! {
    /// Services' addresses and ports.
    pub struct ServiceOptions in "Services" {
        /// The ranges that ClusterIPs come from, at most one of each family.
        service_cluster_ip_range: ClusterRanges = "10.0.0.0/24",
        /// The ports that Services may open on nodes.
        service_node_port_range: PortRange = "30000-32767",
        /// Make the `kubernetes` Service a NodePort on this port; 0 leaves it a ClusterIP.
        kubernetes_service_node_port: u16 = "",
        /// How the `kubernetes` Service's endpoints are kept: lease, or none to leave them alone.
        endpoint_reconciler_type: Reconciler = "lease",
    }
}

/// One range, or two of different families. The first is the default family's.
#[derive(Clone, Debug, Default)]
pub struct ClusterRanges(pub(super) Vec<IpNet>);

impl FlagValue for ClusterRanges {
    const PLACEHOLDER: &'static str = "cidr[,cidr]";

    fn parse(text: &str) -> Result<Self, String> {
        let read = |range: &str| match pintle_value::ip::parse_cidr(range.trim()) {
            None => Err(format!(
                "{range:?} is not a CIDR range, such as 10.96.0.0/12"
            )),
            Some(range) if range.max_prefix_len() - range.prefix_len() < 3 => {
                Err(format!("{range} must have at least 8 addresses"))
            }
            Some(range) => Ok(range.trunc()),
        };
        let ranges = text
            .split(',')
            .map(read)
            .collect::<Result<Vec<IpNet>, String>>()?;
        match ranges[..] {
            [_] | [IpNet::V4(_), IpNet::V6(_)] | [IpNet::V6(_), IpNet::V4(_)] => Ok(Self(ranges)),
            _ => Err("must be one range, or an IPv4 and an IPv6 range".to_owned()),
        }
    }
}

impl FlagValue for PortRange {
    const PLACEHOLDER: &'static str = "first-last";

    fn parse(text: &str) -> Result<Self, String> {
        let number = |text: &str| text.trim().parse::<u16>().ok();
        let bounds = match text.split_once('+') {
            Some((first, more)) => number(first)
                .zip(number(more))
                .and_then(|(first, more)| Some((first, first.checked_add(more)?))),
            None => text
                .split_once('-')
                .map_or(number(text).zip(number(text)), |(first, last)| {
                    number(first).zip(number(last))
                }),
        };
        let (first, last) = bounds
            .filter(|(first, last)| (1..=*last).contains(first))
            .ok_or("must be a range of ports, such as 30000-32767")?;
        Ok(Self { first, last })
    }
}

/// Who keeps the endpoints of the `kubernetes` Service.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Reconciler {
    /// Each server lists all that hold a lease in the store.
    #[default]
    Lease,
    /// Someone else.
    None,
}

impl FlagValue for Reconciler {
    const PLACEHOLDER: &'static str = "lease|none";

    fn parse(text: &str) -> Result<Self, String> {
        match text {
            "" | "lease" => Ok(Self::Lease),
            "none" => Ok(Self::None),
            _ => Err("must be lease or none; lease replaces master-count".to_owned()),
        }
    }
}

impl ServiceOptions {
    /// The ClusterIP of the `kubernetes` Service, which a serving certificate has to be valid for.
    pub fn cluster_address(&self) -> Option<IpAddr> {
        Span::of_addresses(*self.service_cluster_ip_range.0.first()?)
            .at(0)
            .address()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_read_or_refused() {
        for (text, is_valid) in [
            ("10.96.0.0/12,fd00::/108", true),
            ("10.0.0.0/30", false),
            ("10.0.0.0/24,10.1.0.0/24", false),
            ("10.0.0.0", false),
        ] {
            assert_eq!(ClusterRanges::parse(text).is_ok(), is_valid, "{text}");
        }
        for (text, expected) in [
            ("1-2", Some((1, 2))),
            ("10+5", Some((10, 15))),
            ("7", Some((7, 7))),
            ("2-1", None),
            ("0-1", None),
            ("65535+1", None),
        ] {
            assert_eq!(
                PortRange::parse(text)
                    .ok()
                    .map(|range| (range.first, range.last)),
                expected,
                "{text}"
            );
        }
    }
}
