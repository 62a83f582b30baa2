//! JSON, read and written as Go does.
//!
//! Written by hand because a schema must be able to keep parts of the text as they are, repeated
//! keys must be reported with their paths, and replies must match Go's byte for byte.

mod keys;
mod read;
#[cfg(test)]
mod tests;
mod text;
mod write;

pub use keys::key_paths;
pub use read::{Error, Guide, MAX_DEPTH, Parsed, parse, parse_guided, parse_reply};
pub use write::{
    indent, to_string, to_vec, write, write_float, write_int, write_str, write_unquoted,
};
