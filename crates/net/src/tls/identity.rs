//! A certificate chain with its private key.

use std::path::Path;
use std::sync::Arc;

use pintle_crypto::keys::PrivateKey;
use pintle_crypto::x509::Certificate;
use rustls::sign::CertifiedKey;

use crate::error::ConfigError;
use crate::reload::Reloaded;

/// A certificate chain with its private key.
#[derive(Clone, Debug)]
pub struct Identity {
    leaf: Certificate,
    pub(super) certified: Arc<CertifiedKey>,
}

impl Identity {
    /// Reads a chain and a key, and checks that they belong together.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, String> {
        let (mut chain, key) = (Certificate::from_pem(chain)?, PrivateKey::from_pem(key)?);
        let encoded = chain.iter().map(|link| link.der().to_vec().into());
        let certified = Arc::new(CertifiedKey::new(encoded.collect(), key.for_tls()));
        let leaf = chain.swap_remove(0);
        if leaf.key.as_ref() != Some(key.public()) {
            return Err("the private key does not belong to the certificate".into());
        }
        Ok(Self { leaf, certified })
    }

    /// An identity that follows two files.
    pub fn from_files(chain: &Path, key: &Path) -> Result<Reloaded<Self>, ConfigError> {
        Reloaded::files([chain, key], |[chain, key]| Self::from_pem(chain, key))
    }

    /// The first certificate of the chain.
    pub fn leaf(&self) -> &Certificate {
        &self.leaf
    }
}
