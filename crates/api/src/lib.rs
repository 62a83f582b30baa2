//! Schemas and typed views of the built-in Kubernetes types, generated from `facts/`.
//!
//! A **view** is a `Copy` wrapper around a part of a [`Value`](pintle_value::Value) that knows its
//! own path. Each type has one, in a module named for its package, with a method for each field in
//! snake case (`host_ipc`, `cluster_ips`, `r#type`). A missing field reads as its zero value, so
//! chains never fail. A view converts into both a `Path` and a `Value`, and compares by value.
//!
//! ```text
//! use pintle_api::{View, core_v1::Pod};
//!
//! for container in Pod::new(&object).spec().containers() {
//!     if container.image().is_empty() {
//!         errors.required(container.image(), "");    // spec.containers[0].image
//!     }
//!     if let Some(probe) = container.liveness_probe().present() {
//!         let seconds: i64 = probe.period_seconds().get();
//!     }
//! }
//! ```
//!
//! A [`Slot`] is the same for changing: `PodMut::new(&mut object)`.
//!
//! ```text
//! let mut spec = pod.spec();
//! spec.dns_policy().default_to("ClusterFirst");
//! for mut container in spec.containers().each() {
//!     if let Some(mut probe) = container.liveness_probe().existing() {
//!         probe.period_seconds().default_if_zero(10);
//!     }
//! }
//! ```
//!
//! An inline struct's fields are methods of the outer view, which also has a method that gives the
//! inline struct itself: `volume.volume_source()`.

#[macro_use]
mod view;

mod collections;
mod scalars;
#[macro_use]
mod slot;
mod trail;

pub use collections::{Dict, Items, List};
use pintle_schema::Schema;
pub use scalars::{Amount, Blob, Flag, Int, IntOrString, Json, Number, Text, Timestamp};
pub use slot::Slot;
pub use view::{Node, Type, View, ViewFamily};
pub use views::*;

#[allow(non_upper_case_globals)]
mod statics {
    use pintle_schema::{
        Dict, Field, Link, List, ListType, Omit, Presence, RawKind, Schema, Shape, Struct, Wire,
    };
    use pintle_value::Str;

    use crate::Declaration;

    include!(concat!(env!("OUT_DIR"), "/statics.rs"));
}

// The names are the API's, whatever Rust's conventions make of them.
#[allow(
    missing_docs,
    clippy::should_implement_trait,
    clippy::wrong_self_convention
)]
mod views {
    include!(concat!(env!("OUT_DIR"), "/views.rs"));
}

/// A built-in type.
#[derive(Debug)]
pub struct Declaration {
    /// The `apiVersion` of the package that declares it.
    pub api_version: &'static str,
    /// Its name, which for a kind is the kind.
    pub name: &'static str,
    /// Its schema.
    pub schema: &'static Schema,
    /// The minor versions of the releases that have it.
    pub releases: std::ops::Range<u8>,
}

/// Every built-in type, ordered by `apiVersion` and name.
pub fn types() -> &'static [Declaration] {
    &statics::TYPES
}

/// The schema of a built-in type.
pub fn schema_of(api_version: &str, name: &str) -> Option<&'static Schema> {
    let found = types().binary_search_by_key(&(api_version, name), |declared| {
        (declared.api_version, declared.name)
    });
    found.ok().map(|position| types()[position].schema)
}
