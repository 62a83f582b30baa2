//! Defaults, validation, conversion and columns of the built-in Kubernetes kinds.
//!
//! Each API group has a module whose `rows` lists its resources, and the [`Catalog`] gathers those
//! that a release serves. Nothing here does I/O.

mod autoscaling;
mod batch;
mod catalog;
mod certificates;
mod checks;
mod client_config;
mod core;
mod devices;
mod exchanged;
mod extension;
mod flow_control;
mod formats;

mod leases;
mod migrations;
mod networking;
mod placement;
pub mod pod;
mod rbac;
pub mod resources;
mod reviews;
mod row;
mod selectors;
mod storage;
mod strict_addresses;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod version_hash;
mod volumes;
mod workloads;

pub use catalog::{Catalog, KindOptions};
pub use client_config::validate_client_config;
pub use formats::cron::Schedule;
pub use formats::pem::check_certificates;
pub use pintle_release::{Features, Gate, GroupVersion, Release};
pub use pintle_resource::checks::Checks;
pub use pintle_resource::{
    ColumnDefinition, Dependents, Encoding, Resource, Rules, Storage, Subresource, Write, meta,
};
pub use placement::SYSTEM_PRIORITY_CLASSES;
pub use version_hash::storage_version_hash;
pub use volumes::storage_class_of;

/// What nearly every file of rules uses.
mod prelude {
    pub(crate) use pintle_api::meta_v1::ObjectMeta;
    pub(crate) use pintle_api::{Dict, Int, List, Text, View};
    pub(crate) use pintle_value::{FieldErrors, Map, Path, Str, Value, names, value};

    pub(crate) use crate::row::{Circumstances, Kind, Row, Settings, cells};
    pub(crate) use pintle_release::{Features, Gate};
    pub(crate) use pintle_resource::checks::{Checks, repeats, same};
}

/// What the server's allocation of addresses and ports needs to know of Services.
pub mod service {
    pub use crate::core::services::families::{
        choose_families, family_of, keep_allocations, wants_node_ports,
    };
    pub use crate::core::services::{has_node_ports, is_headless, needs_health_check};
}
