//! A certificate authority.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

/// A certificate and its key, in PEM.
pub struct Pair {
    /// The certificate.
    pub certificate: String,
    /// Its key.
    pub key: String,
}

/// An authority with a key of its own.
pub struct Authority {
    /// Its certificate.
    pub pem: String,
    issuer: Issuer<'static, KeyPair>,
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

impl Default for Authority {
    fn default() -> Self {
        let (mut params, key) = (CertificateParams::default(), new_key());
        params.distinguished_name.push(DnType::CommonName, "peers");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self {
            pem: params.self_signed(&key).unwrap().pem(),
            issuer: Issuer::new(params, key),
        }
    }
}

impl Authority {
    /// A certificate for these host names and addresses. The first is its common name too.
    pub fn issue(&self, names: &[&str]) -> Pair {
        let alternatives: Vec<String> = names.iter().map(|name| name.to_string()).collect();
        let (mut params, key) = (CertificateParams::new(alternatives).unwrap(), new_key());
        params.distinguished_name.push(DnType::CommonName, names[0]);
        Pair {
            certificate: params.signed_by(&key, &self.issuer).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }

    /// Its certificate, as a `caBundle` has it.
    pub fn bundle(&self) -> String {
        STANDARD.encode(&self.pem)
    }
}
