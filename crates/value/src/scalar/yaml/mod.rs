//! YAML as Kubernetes reads and writes it: version 1.1 scalars, and only what JSON can hold.

mod plain;
mod read;
mod write;

pub use read::{YamlError, parse, parse_all, parse_noting_duplicates, parse_strict};
pub use write::to_string;

#[cfg(test)]
mod tests;
