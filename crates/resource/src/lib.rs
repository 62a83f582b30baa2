//! What every resource has, built-in or custom: a row, its rules, and the rules of metadata.

pub mod checks;
pub mod meta;
mod resource;
mod rules;

pub use resource::{Dependents, Encoding, Resource, Storage, Subresource};
pub use rules::{ColumnDefinition, Rules, Write};
