//! What every resource has, built-in or custom: a row, its rules, and the rules of metadata.

pub mod checks;
mod dialect;
pub mod meta;
mod resource;
mod rules;
mod withheld;

pub use dialect::{Dialect, Media, PatchType, Routing};
pub use resource::{Dependents, Encoding, Resource, Storage, Subresource};
pub use rules::{ColumnDefinition, Rules, Write};
pub use withheld::Withheld;
