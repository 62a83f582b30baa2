//! Encryption at rest, byte-compatible with kube-apiserver. Memory holds plain bytes; values are
//! encrypted on their way to a backend.

mod config;
mod keys;

use std::sync::Arc;

use bytes::Bytes;
pub(crate) use config::Encryption;
use keys::Key;

use crate::Error;

/// What every encrypted value starts with.
pub const ENCRYPTED: &[u8] = b"k8s:enc:";

/// How one collection's values are encrypted. The default leaves them as they are.
#[derive(Clone, Default)]
pub(crate) struct Cipher {
    /// The first writes, and all read. `None` is the identity provider.
    keys: Vec<Option<Arc<Key>>>,
    /// What etcd's keys start with. AES-GCM authenticates the whole key.
    key_prefix: String,
}

impl Cipher {
    /// The bytes to store under `key`.
    pub fn seal(&self, key: &str, data: &Bytes) -> Result<Bytes, Error> {
        let Some(Some(secret)) = self.keys.first() else {
            return Ok(data.clone());
        };
        let sealed = secret.seal(&[&self.key_prefix, key].concat(), data);
        sealed
            .map(Bytes::from)
            .ok_or_else(|| Error::Failed(format!("{key} could not be encrypted")))
    }

    /// The plain bytes, and whether a write would use another key. What cannot be read under this
    /// configuration comes back starting with [`ENCRYPTED`], which no decoder accepts.
    pub fn open(&self, key: &str, stored: Bytes) -> (Bytes, bool) {
        let is_plain = !stored.starts_with(ENCRYPTED);
        for (position, secret) in self.keys.iter().enumerate() {
            let plain = match secret {
                Some(secret) => secret
                    .open(&[&self.key_prefix, key].concat(), &stored)
                    .map(Bytes::from),
                None => is_plain.then(|| stored.clone()),
            };
            if let Some(plain) = plain {
                return (plain, position > 0);
            }
        }
        // Without the identity provider, whoever can write to the backend must not be able to plant plain objects.
        (
            if is_plain && !self.keys.is_empty() {
                Bytes::from_static(ENCRYPTED)
            } else {
                stored
            },
            false,
        )
    }
}
