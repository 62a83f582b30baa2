//! The value tree and the scalar types of the Kubernetes API.
//!
//! Every object, built-in or custom, is a [`Value`]. Arrays and objects are shared and copied on
//! write, so a clone costs a counter and comparing untouched subtrees costs a pointer comparison.

pub mod effort;
mod field;
pub mod json;
mod macros;
mod map;
mod metadata;
pub mod random;
mod scalar;
mod status;
mod tree;

pub use compact_str::{CompactString as Str, format_compact as format_str};
pub use field::{ErrorKind, FieldError, FieldErrors, Path};
pub use map::{Map, same_bytes};
pub use scalar::*;
pub use status::{Cause, Details, GroupResource, Status, StatusBody};
pub use tree::{NULL, Value};
