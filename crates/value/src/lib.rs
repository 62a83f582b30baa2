//! The value tree and the scalar types of the Kubernetes API.
//!
//! Every object, built-in or custom, is a [`Value`]. Arrays and objects are shared and copied on
//! write, so a clone costs a counter and comparing untouched subtrees costs a pointer comparison.

pub mod effort;
mod errors;
mod formats;
mod metadata;
mod scalars;
mod tree;

pub use compact_str::{CompactString as Str, format_compact as format_str};
pub use errors::*;
pub use formats::*;
pub use scalars::*;
pub use tree::{FieldId, Map, NULL, StructId, Value, key_order, same_text};
