//! The hash by which discovery tells of a storage version.

use base64::Engine;
use pintle_value::Str;

/// The `storageVersionHash` of a kind that is stored in this group and version.
pub fn storage_version_hash(group: &str, version: &str, kind: &str) -> Str {
    let digest = ring::digest::digest(
        &ring::digest::SHA256,
        format!("{group}/{version}/{kind}").as_bytes(),
    );
    base64::prelude::BASE64_STANDARD
        .encode(&digest.as_ref()[..8])
        .into()
}
