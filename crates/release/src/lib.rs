//! The Kubernetes releases that pintle can be, and all that differs between them, as the data in `data/`.
//!
//! No other crate compares releases. Code asks [`Features`] whether a [`Gate`] is on, and a line of data
//! names a range of releases or a gate, which [`Features::applicable`] reads.

mod apis;
mod features;
mod gates;
mod release;
mod runtime_config;
mod switches;
#[cfg(test)]
mod tests;

pub use apis::{ApiLifecycle, GroupVersion};
pub use features::{Features, GateState};
pub use gates::Gate;
pub use release::Release;
pub use runtime_config::served_apis;
