//! The admission chain and its built-in plugins.
//!
//! A write passes [`Chain::mutate`] before it is prepared and validated, and [`Chain::validate`]
//! after. A delete or a connect passes both, one after the other.

mod attributes;
mod catalog;
mod chain;
mod config;
mod context;
mod plugin;
mod plugins;
#[cfg(test)]
mod tests;
mod timer;

pub use attributes::{Attributes, Operation};
pub use chain::Chain;
pub use config::AdmissionOptions;
pub use context::{Context, ServedRows};
pub use plugin::{Plugin, Round};
pub use plugins::{is_counted_by, quota_usage};
