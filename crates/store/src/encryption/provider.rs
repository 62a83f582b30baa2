//! One entry in a resource's list of providers.

use std::sync::Arc;

use bytes::Bytes;

use super::envelope::Envelope;
use super::keys::Key;
use super::kms::Plugin;
use crate::{ENCRYPTED, Error, KeyMark};

#[derive(Clone)]
pub(super) enum Provider {
    Identity,
    Key(Arc<Key>),
    Kms(Arc<Plugin>),
}

/// A value as a backend is to hold it.
pub(crate) struct Sealed {
    pub bytes: Bytes,
    pub key_mark: KeyMark,
}

impl Provider {
    pub fn key_mark(&self) -> KeyMark {
        match self {
            Self::Identity => KeyMark::default(),
            Self::Key(key) => key.mark,
            Self::Kms(plugin) => plugin.key_mark(),
        }
    }

    pub fn has_written(&self, mark: KeyMark) -> bool {
        match self {
            Self::Kms(plugin) => plugin.knows(mark),
            _ => self.key_mark() == mark,
        }
    }

    /// Whether it reads what `other` writes.
    pub fn stands_for(&self, other: &Provider) -> bool {
        match (self, other) {
            (Self::Kms(one), Self::Kms(other)) => one.settings.name == other.settings.name,
            _ => self.key_mark() == other.key_mark(),
        }
    }

    pub fn seal(&self, etcd_key: &str, plain: &Bytes) -> Result<Sealed, Error> {
        let failed = || Error::Failed(format!("{etcd_key} could not be encrypted"));
        let (bytes, key_mark) = match self {
            Self::Identity => (plain.clone(), KeyMark::default()),
            Self::Key(key) => (
                key.seal(etcd_key, plain).ok_or_else(failed)?.into(),
                key.mark,
            ),
            Self::Kms(plugin) => plugin.seal(etcd_key, plain)?.ok_or_else(failed)?,
        };
        Ok(Sealed { bytes, key_mark })
    }

    pub fn open(&self, etcd_key: &str, stored: &Bytes) -> Option<(Bytes, KeyMark)> {
        match self {
            Self::Identity => {
                (!stored.starts_with(ENCRYPTED)).then(|| (stored.clone(), KeyMark::default()))
            }
            Self::Key(key) => Some((key.open(etcd_key, stored)?.into(), key.mark)),
            Self::Kms(plugin) => plugin.open(etcd_key, stored),
        }
    }
}

/// Whether a stored value can be decrypted only under the etcd key that it was written for.
pub(crate) fn is_bound_to_its_key(stored: &[u8]) -> bool {
    stored.starts_with(b"k8s:enc:aesgcm:") || stored.starts_with(b"k8s:enc:kms:")
}

/// The provider and key that a stored value is encrypted with, such as `aescbc:first`, if it is.
pub fn key_name(stored: &[u8]) -> Option<String> {
    let mut parts = stored
        .strip_prefix(ENCRYPTED)?
        .splitn(4, |byte| *byte == b':');
    let (provider, _version, name, rest) =
        (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
    let name = String::from_utf8_lossy(&[provider, b":", name].concat()).into_owned();
    let envelope = (provider == b"kms").then(|| Envelope::read(rest)).flatten();
    Some(match envelope {
        Some(envelope) => format!("{name}:{}", envelope.key_id),
        None => name,
    })
}
