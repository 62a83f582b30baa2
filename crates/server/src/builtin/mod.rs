//! What built-in kinds need beyond their rows: subresources, Services' addresses, and the server's own Service.

use pintle_flags::flag_groups;
use pintle_kinds::{Catalog, Features, KindOptions, Release};
use pintle_value::Status;

use crate::setup::Setup;

flag_groups! {
    /// Which APIs are served, and how built-in kinds behave.
    pub struct BuiltinOptions {
        /// The release, its feature gates and its APIs.
        kinds: KindOptions,
        /// Services' addresses and ports.
        services: ServiceOptions,
    }
}

pintle_flags::flags! {
    /// Services' addresses and ports.
    pub struct ServiceOptions in "Services" {
        /// The ranges that ClusterIPs come from, at most one of each family.
        service_cluster_ip_range: String = "10.0.0.0/24",
    }
}

pub(crate) async fn install(_setup: &mut Setup) -> Result<(), Status> {
    Ok(())
}

pub(crate) fn aggregated_discovery_version(catalog: &Catalog) -> &'static str {
    if catalog.release() == Release::V1_28 {
        "v2beta1"
    } else {
        "v2"
    }
}

pub(crate) fn compresses(_catalog: &Catalog) -> bool {
    true
}

pub(crate) fn streams_lists(catalog: &Catalog) -> bool {
    catalog.release() != Release::V1_28
}

/// Each feature gate's name, and whether it is on.
pub(crate) fn gates(_features: Features) -> impl Iterator<Item = (&'static str, bool)> {
    std::iter::empty()
}

impl crate::Options {
    /// The ClusterIP of the `kubernetes` Service, which a serving certificate has to be valid for.
    pub fn cluster_address(&self) -> Option<std::net::IpAddr> {
        let range: ipnet::IpNet = self
            .builtin
            .services
            .service_cluster_ip_range
            .split(',')
            .next()?
            .parse()
            .ok()?;
        range.hosts().find(|address| *address != range.network())
    }
}
