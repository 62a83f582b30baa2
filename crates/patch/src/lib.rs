//! JSON, merge and strategic merge patches, server-side apply and managed fields.
//!
//! All of them edit a tree in place and leave untouched parts shared. The result is not in normal
//! form: the caller decodes it as it would a request body.

mod fields;
mod json_patch;
mod merge_patch;
mod strategic;
#[cfg(test)]
mod tests;

pub use fields::{
    Converted, FieldManager, OneVersion, ScaleFields, Versions, has_valid_managers,
    keep_times_if_unchanged, overlay,
};
pub use json_patch::{MAX_OPERATIONS, is_failed_test, json_patch};
pub use merge_patch::merge_patch;
pub use strategic::strategic_merge_patch;
