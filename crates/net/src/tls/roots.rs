//! Trusted authorities.

use std::path::Path;

use pintle_crypto::x509::{Certificate, Usage, verify_chain};
use pintle_value::time::Time;

use crate::error::ConfigError;
use crate::reload::Reloaded;

/// Which servers a client believes.
#[derive(Clone, Debug, Default)]
pub enum Trust {
    /// Those that the operating system's authorities vouch for.
    #[default]
    System,
    /// Those that these authorities vouch for.
    Roots(Reloaded<Roots>),
    /// Any server: the connection is encrypted, but to nobody in particular.
    Anyone,
}

impl Trust {
    /// The authorities of a `caBundle`, or the system's if it is empty. As in Go, one readable
    /// certificate is enough.
    pub fn from_bundle(pem: &[u8]) -> Result<Self, String> {
        let readable: Vec<_> = Certificate::each_in_pem(pem).flatten().collect();
        if pem.is_empty() {
            Ok(Self::System)
        } else if readable.is_empty() {
            Err("unable to load root certificates: no PEM certificate was found".into())
        } else {
            Ok(Self::Roots(Reloaded::fixed(Roots(readable))))
        }
    }
}

/// A bundle of trusted certificates.
#[derive(Clone, Debug, Default)]
pub struct Roots(Vec<Certificate>);

impl Roots {
    /// Reads a bundle, which must hold at least one certificate.
    pub fn from_pem(bundle: &[u8]) -> Result<Self, String> {
        Certificate::from_pem(bundle).map(Self)
    }

    /// A bundle that follows a file.
    pub fn from_file(path: &Path) -> Result<Reloaded<Self>, ConfigError> {
        Reloaded::file(path, Self::from_pem)
    }

    /// The operating system's authorities.
    pub(super) fn of_system() -> Self {
        let found = rustls_native_certs::load_native_certs().certs;
        Self(
            found
                .iter()
                .flat_map(|der| Certificate::from_der(der))
                .collect(),
        )
    }

    /// These and the others, without repeats and without those that have expired.
    pub fn merged(mut self, others: Self) -> Self {
        for other in others.0 {
            if !self.0.contains(&other) {
                self.0.push(other);
            }
        }
        let now = Time::now().unix();
        self.0.retain(|root| now <= root.not_after);
        self
    }

    /// The certificates.
    pub fn certificates(&self) -> &[Certificate] {
        &self.0
    }

    /// The bundle as PEM.
    pub fn to_pem(&self) -> String {
        self.0.iter().map(Certificate::to_pem).collect()
    }

    /// Checks that `chain`, leaf first, leads to one of these and is valid for `usage` now.
    /// It does not check a server's name.
    pub fn verify(&self, chain: &[Certificate], usage: Usage) -> Result<(), String> {
        verify_chain(chain, &self.0, usage, Time::now().unix())
    }
}
