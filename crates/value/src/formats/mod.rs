//! The tree as text.

pub mod json;
pub mod yaml;
