//! Defaults, validation, conversion and columns of the built-in Kubernetes kinds.

mod resource;
mod rules;

pub use resource::{Dependents, Encoding, Resource, Storage, Subresource};
pub use rules::{ColumnDefinition, Rules, Write};
