//! What a KMS v2 provider stores: a value encrypted here, beside the secret for it as the plugin wrapped that.

use std::collections::BTreeMap;

use pintle_crypto::{AesGcm, fill_random, hkdf_expand_sha256, sha256};
use prost::Message;

const MAX_KEY_ID_BYTES: usize = 1024;
const MAX_SOURCE_BYTES: usize = 1024;
const MAX_ANNOTATION_BYTES: usize = 32 << 10;
/// The secret is the AES-GCM key itself, as Kubernetes 1.28 writes.
const KEY: i32 = 0;
/// The secret is a seed, from which each value's key is derived.
pub(super) const SEED: i32 = 1;

#[derive(Clone, Message)]
pub(super) struct Envelope {
    #[prost(bytes = "vec", tag = "1")]
    pub data: Vec<u8>,
    /// The plugin's key, which wraps the secret.
    #[prost(string, tag = "2")]
    pub key_id: String,
    /// The wrapped secret.
    #[prost(bytes = "vec", tag = "3")]
    pub source: Vec<u8>,
    #[prost(btree_map = "string, bytes", tag = "4")]
    pub annotations: BTreeMap<String, Vec<u8>>,
    #[prost(int32, tag = "5")]
    pub source_type: i32,
}

impl Envelope {
    pub fn read(stored: &[u8]) -> Option<Self> {
        Self::decode(stored)
            .ok()
            .filter(|envelope| envelope.check().is_ok())
    }

    /// kube-apiserver reads no envelope that fails this.
    pub fn check(&self) -> Result<(), String> {
        check_key_id(&self.key_id)?;
        let size: usize = self
            .annotations
            .iter()
            .map(|(name, text)| name.len() + text.len())
            .sum();
        if let Some(name) = self.annotations.keys().find(|name| !is_domain(name)) {
            Err(format!(
                "the annotation {name:?} is not a fully qualified domain name"
            ))
        } else if size > MAX_ANNOTATION_BYTES {
            Err(format!(
                "its annotations take more than {MAX_ANNOTATION_BYTES} bytes"
            ))
        } else if !(1..=MAX_SOURCE_BYTES).contains(&self.source.len()) {
            Err(format!(
                "its ciphertext must have 1 to {MAX_SOURCE_BYTES} bytes"
            ))
        } else if !matches!(self.source_type, KEY | SEED) {
            Err("the type of its secret is unknown".into())
        } else {
            Ok(())
        }
    }

    /// The same without a value.
    pub fn emptied(&self) -> Self {
        Self {
            data: Vec::new(),
            key_id: self.key_id.clone(),
            source: self.source.clone(),
            annotations: self.annotations.clone(),
            source_type: self.source_type,
        }
    }

    /// The same for all envelopes that one secret opens.
    pub fn secret_id(&self) -> [u8; 32] {
        sha256(&self.emptied().encode_to_vec())
    }

    /// An envelope like this one, whose secret is `seed`, around `plain`.
    pub fn around(&self, seed: &[u8], etcd_key: &str, plain: &[u8]) -> Option<Self> {
        let (mut info, mut nonce) = ([0; 32], [0; 12]);
        fill_random(&mut info)?;
        fill_random(&mut nonce)?;
        let key = AesGcm::new(&hkdf_expand_sha256(seed, &info))?;
        let sealed = key.seal(&nonce, etcd_key.as_bytes(), plain)?;
        Some(Self {
            data: [&info[..], &nonce, &sealed].concat(),
            ..self.emptied()
        })
    }

    pub fn open(&self, secret: &[u8], etcd_key: &str) -> Option<Vec<u8>> {
        let (key, rest) = if self.source_type == SEED {
            let (info, rest) = self.data.split_first_chunk::<32>()?;
            (AesGcm::new(&hkdf_expand_sha256(secret, info))?, rest)
        } else {
            (AesGcm::new(secret)?, &self.data[..])
        };
        let (nonce, sealed) = rest.split_first_chunk()?;
        key.open(nonce, etcd_key.as_bytes(), sealed)
    }
}

pub(super) fn check_key_id(key_id: &str) -> Result<(), String> {
    if (1..=MAX_KEY_ID_BYTES).contains(&key_id.len()) {
        Ok(())
    } else {
        Err(format!(
            "its key id must have 1 to {MAX_KEY_ID_BYTES} bytes"
        ))
    }
}

fn is_domain(name: &str) -> bool {
    let name = name.strip_suffix('.').unwrap_or(name);
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= 253 && name.contains('.') && name.split('.').all(is_label)
}
