//! Certificates and keys in PEM.

use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::parse_x509_certificate;

use crate::{ConfigError, Reloaded};

/// One `-----BEGIN LABEL-----` section.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// What it says it is, such as `CERTIFICATE`.
    pub label: String,
    /// Its decoded contents.
    pub der: Vec<u8>,
}

impl Block {
    /// The private key, if this is one.
    pub fn private_key(&self) -> Option<PrivateKeyDer<'static>> {
        let der = self.der.clone();
        match self.label.as_str() {
            "PRIVATE KEY" => Some(PrivateKeyDer::Pkcs8(der.into())),
            "RSA PRIVATE KEY" => Some(PrivateKeyDer::Pkcs1(der.into())),
            "EC PRIVATE KEY" => Some(PrivateKeyDer::Sec1(der.into())),
            _ => None,
        }
    }
}

/// The well-formed blocks of a text. As in Go, whatever surrounds them is skipped.
pub fn blocks(pem: &[u8]) -> Vec<Block> {
    let text = String::from_utf8_lossy(pem);
    let block = |section: &str| {
        let (label, rest) = section.split_once("-----")?;
        let (body, _) = rest.split_once(&format!("-----END {label}-----"))?;
        let der = STANDARD
            .decode(body.split_ascii_whitespace().collect::<String>())
            .ok()?;
        Some(Block {
            label: label.into(),
            der,
        })
    };
    text.split("-----BEGIN ")
        .skip(1)
        .filter_map(block)
        .collect()
}

/// Writes one block.
pub fn encode(label: &str, der: &[u8]) -> String {
    let lines: String = der
        .chunks(48)
        .map(|line| STANDARD.encode(line) + "\n")
        .collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

/// The certificates of a text, which must hold at least one.
pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let mut certificates = Vec::new();
    for block in blocks(pem)
        .into_iter()
        .filter(|block| block.label == "CERTIFICATE")
    {
        parse_x509_certificate(&block.der).map_err(|error| {
            format!(
                "certificate {} cannot be read: {error}",
                certificates.len() + 1
            )
        })?;
        certificates.push(block.der.into());
    }
    if certificates.is_empty() {
        Err("no PEM certificate was found".into())
    } else {
        Ok(certificates)
    }
}

/// A certificate chain with its private key.
#[derive(Clone, Debug)]
pub struct Identity(pub(crate) Arc<CertifiedKey>);

impl Identity {
    /// Reads a chain and a key, and checks that they belong together.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, String> {
        let chain = certificates(chain)?;
        let key = blocks(key)
            .iter()
            .find_map(Block::private_key)
            .ok_or("no unencrypted PEM private key was found")?;
        let key = any_supported_type(&key)
            .map_err(|_| "the key is not RSA (2048 to 4096 bits), P-256, P-384 or Ed25519")?;
        let (_, leaf) = parse_x509_certificate(&chain[0]).map_err(|error| error.to_string())?;
        if key
            .public_key()
            .is_some_and(|public| *public != *leaf.public_key().raw)
        {
            return Err("the private key does not belong to the certificate".into());
        }
        Ok(Self(Arc::new(CertifiedKey::new(chain, key))))
    }

    /// An identity that follows two files.
    pub fn from_files(chain: &Path, key: &Path) -> Result<Reloaded<Self>, ConfigError> {
        Reloaded::files([chain, key], |[chain, key]| Self::from_pem(chain, key))
    }

    /// The certificates, leaf first.
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.0.cert
    }
}
