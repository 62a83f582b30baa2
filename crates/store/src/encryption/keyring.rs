//! The keys that are in force, which a reload replaces.

use std::sync::Arc;

use arc_swap::ArcSwap;
use bytes::Bytes;

use super::config::Encryption;
use super::provider::Sealed;
use crate::{ENCRYPTED, Error, KeyMark, Record};

/// Goes before plain bytes that no provider takes, so that no decoder does either.
const REJECTED: &[u8] = b"k8s:enc:\0";

#[derive(Default)]
pub(crate) struct Keyring {
    pub current: ArcSwap<Encryption>,
    /// What etcd's keys start with. AES-GCM authenticates the whole key.
    pub key_prefix: String,
}

/// How one collection's values are encrypted. The default leaves them as they are.
#[derive(Clone, Default)]
pub(crate) struct Cipher(Option<(Arc<Keyring>, Box<str>, Box<str>)>);

impl Keyring {
    pub fn new(encryption: Encryption, key_prefix: String) -> Arc<Self> {
        Arc::new(Self {
            current: ArcSwap::from_pointee(encryption),
            key_prefix,
        })
    }

    pub fn cipher(self: &Arc<Self>, group: &str, resource: &str) -> Cipher {
        Cipher(Some((self.clone(), group.into(), resource.into())))
    }

    /// Gets from KMS plugins what decrypting these records will need.
    pub async fn prepare<'a>(&self, records: impl Iterator<Item = &'a Record>) {
        if self.current.load().has_plugins() {
            let values = records.map(|record| &record.data);
            let values: Vec<_> = values
                .filter(|value| value.starts_with(ENCRYPTED))
                .cloned()
                .collect();
            self.current.load_full().fetch_secrets(&values).await;
        }
    }

    /// A record's plain bytes, by any provider of any resource.
    pub async fn decrypt(&self, record: &Record) -> Option<Bytes> {
        self.prepare([record].into_iter()).await;
        let (encryption, etcd_key) = (
            self.current.load(),
            [&*self.key_prefix, &record.key].concat(),
        );
        let mut providers = encryption.all_providers();
        providers.find_map(|provider| Some(provider.open(&etcd_key, &record.data)?.0))
    }
}

impl Cipher {
    /// The key that a write would use.
    pub fn key_mark(&self) -> KeyMark {
        let Some((keyring, group, resource)) = &self.0 else {
            return KeyMark::default();
        };
        let encryption = keyring.current.load();
        let first = encryption.providers(group, resource).first();
        first
            .map(|provider| provider.key_mark())
            .unwrap_or_default()
    }

    pub fn is_configured(&self) -> bool {
        self.0.as_ref().is_some_and(|(keyring, group, resource)| {
            keyring.current.load().covers(group, resource)
        })
    }

    /// Whether `other` has the keys with these marks. A KMS plugin is trusted with all its own.
    pub fn is_read_by(&self, other: &Encryption, mut marks: impl Iterator<Item = KeyMark>) -> bool {
        let Some((keyring, group, resource)) = self.0.as_ref().filter(|_| self.is_configured())
        else {
            return true;
        };
        let (current, providers) = (keyring.current.load(), other.providers(group, resource));
        let kept = |mark: KeyMark| {
            let owner = current
                .providers(group, resource)
                .iter()
                .find(|provider| provider.has_written(mark));
            mark == KeyMark::default()
                || owner.is_none_or(|owner| providers.iter().any(|new| new.stands_for(owner)))
        };
        marks.all(kept)
    }

    /// The bytes to store under `key`, in a collection that may hold values which cannot be read.
    pub fn seal(
        &self,
        prefix: &str,
        key: &str,
        data: &Bytes,
        holds_unreadable: bool,
    ) -> Result<Sealed, Error> {
        if let Some((keyring, group, resource)) = &self.0 {
            match keyring.current.load().providers(group, resource).first() {
                Some(provider) => {
                    return provider.seal(&[&keyring.key_prefix, prefix, key].concat(), data);
                }
                None if holds_unreadable => {
                    return Err(Error::Failed(format!(
                        "stored {resource} are encrypted, and --encryption-provider-config does not list them, \
                         so none is written in plain text"
                    )));
                }
                None => {}
            }
        }
        Ok(Sealed {
            bytes: data.clone(),
            key_mark: KeyMark::default(),
        })
    }

    /// The plain bytes, and the key that read them. What cannot be read under this configuration
    /// comes back starting with [`ENCRYPTED`], which no decoder accepts.
    pub fn open(&self, key: &str, stored: Bytes) -> (Bytes, KeyMark) {
        if let Some((keyring, group, resource)) = &self.0
            && let encryption = keyring.current.load()
            && let providers @ [_, ..] = encryption.providers(group, resource)
        {
            let etcd_key = [&keyring.key_prefix, key].concat();
            if let Some(opened) = providers
                .iter()
                .find_map(|provider| provider.open(&etcd_key, &stored))
            {
                return opened;
            }
            // Without the identity provider, whoever can write to the backend must not be able to plant plain objects.
            if !stored.starts_with(ENCRYPTED) {
                return ([REJECTED, &stored].concat().into(), KeyMark::default());
            }
        }
        (stored, KeyMark::default())
    }

    /// What the backend holds, given what [`Cipher::open`] made of a value that it could not read.
    pub fn as_stored(unread: &[u8]) -> Bytes {
        Bytes::copy_from_slice(unread.strip_prefix(REJECTED).unwrap_or(unread))
    }
}
