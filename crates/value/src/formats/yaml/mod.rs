//! YAML as Kubernetes reads and writes it: version 1.1 scalars, and only what JSON can hold.

mod cursor;
mod plain;
mod read;
mod structure;
mod text;
mod values;
mod write;

pub use cursor::YamlError;
pub use read::{parse, parse_all, parse_noting_duplicates, parse_strict};
pub use write::to_string;

#[cfg(test)]
mod tests;
