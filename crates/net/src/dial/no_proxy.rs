//! `NO_PROXY`, as Go reads it.

use std::net::IpAddr;

use ipnet::IpNet;

pub(super) struct NoProxy(Vec<Exemption>);

struct Exemption {
    hosts: Hosts,
    port: Option<u16>,
}

enum Hosts {
    All,
    Network(IpNet),
    /// What is below a domain, and the domain itself unless the entry starts with a dot.
    Domain {
        suffix: String,
        with_itself: bool,
    },
}

impl NoProxy {
    pub fn parse(list: &str) -> Self {
        let entries = list.split(',').map(|entry| entry.trim().to_lowercase());
        Self(
            entries
                .filter_map(|entry| Exemption::parse(&entry))
                .collect(),
        )
    }

    pub fn covers(&self, host: &str, port: u16) -> bool {
        let address = host.parse().ok().as_ref().map(IpAddr::to_canonical);
        let host = host.to_lowercase();
        let is_listed = |exemption: &Exemption| {
            exemption.port.is_none_or(|listed| listed == port)
                && match (&exemption.hosts, address) {
                    (Hosts::All, _) => true,
                    (Hosts::Network(network), Some(address)) => network.contains(&address),
                    (
                        Hosts::Domain {
                            suffix,
                            with_itself,
                        },
                        None,
                    ) => host.ends_with(suffix) || (*with_itself && host == suffix[1..]),
                    _ => false,
                }
        };
        host == "localhost"
            || address.is_some_and(|address| address.is_loopback())
            || self.0.iter().any(is_listed)
    }
}

impl Exemption {
    fn parse(entry: &str) -> Option<Self> {
        let network = |text: &str| {
            text.parse()
                .or(text.parse::<IpAddr>().map(IpNet::from))
                .ok()
        };
        let (host, port) = match entry.rsplit_once(':') {
            Some((host, port)) if network(entry).is_none() => {
                (host.trim_matches(['[', ']']), Some(port.parse().ok()?))
            }
            _ => (entry, None),
        };
        let below = host.strip_prefix("*.").or(host.strip_prefix('.'));
        let hosts = match network(host) {
            _ if host.is_empty() => return None,
            _ if entry == "*" => Hosts::All,
            Some(network) => Hosts::Network(network),
            None => Hosts::Domain {
                suffix: format!(".{}", below.unwrap_or(host)),
                with_itself: below.is_none(),
            },
        };
        Some(Self { hosts, port })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_entry_covers_its_hosts() {
        let list = NoProxy::parse(
            "A.test, .b.test,*.c.test,d.test:8443,,10.96.0.0/12,fd00::1,[fd00::2]:8443,.7",
        );
        for host in [
            "a.test",
            "x.A.test",
            "x.b.test",
            "x.c.test",
            "10.100.0.1",
            "fd00::1",
            "localhost",
            "127.0.0.2",
            "::1",
        ] {
            assert!(list.covers(host, 443), "{host}");
        }
        for host in [
            "xa.test", "b.test", "c.test", "d.test", "10.0.0.7", "fd00::2",
        ] {
            assert!(!list.covers(host, 443), "{host}");
        }
        assert!(list.covers("d.test", 8443) && list.covers("fd00::2", 8443));
        assert!(NoProxy::parse("a,*").covers("10.0.0.7", 1));
    }
}
