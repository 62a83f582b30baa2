//! Encryption at rest, byte-compatible with kube-apiserver. Memory holds plain bytes; values are
//! encrypted on their way to a backend.

mod config;
mod envelope;
mod keyring;
mod keys;
pub(crate) mod kms;
mod provider;
#[cfg(test)]
mod tests;

pub(crate) use config::Encryption;
pub(crate) use keyring::{Cipher, Keyring};
pub use provider::key_name;
pub(crate) use provider::{Sealed, is_bound_to_its_key};
