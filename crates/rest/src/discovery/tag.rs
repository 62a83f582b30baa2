//! Names a version of a document.

/// A SHA-256 in hexadecimal, for an `ETag`.
pub(super) fn fingerprint(bytes: &[u8]) -> String {
    pintle_crypto::sha256(bytes)
        .iter()
        .map(|byte| format!("{byte:02X}"))
        .collect()
}
