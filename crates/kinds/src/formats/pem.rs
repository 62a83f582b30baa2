//! Certificates, signing requests and keys in PEM form.

use pintle_crypto::keys::PrivateKey;
use pintle_crypto::pem::{self, Block};
use pintle_crypto::x509::{Certificate, SigningRequest};

/// Checks a certificate signing request and its signature.
pub(crate) fn check_request(text: &[u8]) -> Result<(), String> {
    SigningRequest::from_pem(text).map(drop)
}

/// Checks one or more certificates.
pub fn check_certificates(text: &[u8]) -> Result<(), &'static str> {
    let mut blocks = pem::blocks(text).peekable();
    blocks
        .peek()
        .ok_or("must hold at least one PEM block of the type CERTIFICATE")?;
    let is_certificate = |block: Block| {
        block.label == "CERTIFICATE"
            && !block.has_headers
            && Certificate::from_der(&block.der).is_ok()
    };
    blocks
        .all(is_certificate)
        .then_some(())
        .ok_or("every PEM block must be an X.509 certificate, without headers")
}

/// Checks that the first certificate in `chain` belongs to the private key in `key`.
pub(crate) fn check_key_pair(chain: &[u8], key: &[u8]) -> Result<(), &'static str> {
    let leaf = pem::blocks(chain)
        .find(|block| block.label == "CERTIFICATE")
        .ok_or("tls: failed to find any PEM data in certificate input")?;
    let leaf = Certificate::from_der(&leaf.der).or(Err("tls: the certificate is malformed"))?;
    let key = pem::blocks(key)
        .find(|block| block.label.ends_with("PRIVATE KEY"))
        .ok_or("tls: failed to find any PEM data in key input")?;
    match leaf.key {
        Some(public) if !PrivateKey::is_for(&key, &public) => {
            Err("tls: private key does not match public key")
        }
        _ => Ok(()),
    }
}
