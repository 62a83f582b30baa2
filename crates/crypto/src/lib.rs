//! Digests, ciphers, keys, PEM and X.509: all of the server's cryptography, with Go's rules for
//! what is accepted.
//!
//! Each format has one reader here, so what one part of the server judges is what another uses.

mod asn1;
mod backend;
pub mod keys;
pub mod pem;
mod symmetric;
pub mod tls;
pub mod x509;

pub use symmetric::{AesGcm, Sha256, fill_random, hkdf_expand_sha256, sha256};
