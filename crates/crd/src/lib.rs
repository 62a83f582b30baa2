//! CustomResourceDefinitions, and the resources that they define.
//!
//! [`definitions`] is the row of the CRD kind itself. A stored CRD becomes a [`Definition`], whose
//! rows are served like any built-in's. Their schemas are compiled when a request first needs them.

mod definition;
mod json_path;
mod objects;
mod structural;
#[cfg(test)]
mod tests;

pub use definition::conditions::{
    CLEANUP_FINALIZER, condition, is_established, set_condition, settled_status,
};
pub use definition::definitions;
pub use objects::{Definition, Reread, compare_versions};
