//! The hash by which discovery tells of a storage version.

use base64::Engine;
use pintle_release::{Features, Gate};
use pintle_value::Str;

/// The `storageVersionHash` of a kind that is stored in this group and version; empty if none is published.
pub fn storage_version_hash(group: &str, version: &str, kind: &str, features: Features) -> Str {
    if !features.has(Gate::StorageVersionHash) {
        return Str::default();
    }
    let digest = pintle_crypto::sha256(format!("{group}/{version}/{kind}").as_bytes());
    base64::prelude::BASE64_STANDARD.encode(&digest[..8]).into()
}
