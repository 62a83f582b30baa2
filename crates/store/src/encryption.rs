//! Encryption at rest.

use bytes::Bytes;

/// How one collection's values are encrypted.
#[derive(Clone, Default)]
pub(crate) struct Cipher;

impl Cipher {
    /// The bytes to store under `key`.
    pub fn seal(&self, _key: &str, data: &Bytes) -> Bytes {
        data.clone()
    }

    /// The plain bytes, and whether a write would store them differently.
    pub fn open(&self, _key: &str, stored: Bytes) -> (Bytes, bool) {
        (stored, false)
    }
}
