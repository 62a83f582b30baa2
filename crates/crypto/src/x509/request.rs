//! Certificate signing requests.

use super::extensions::{AlternativeNames, CertificateExtensions};
use super::name::Name;
use super::signed::Signed;
use crate::asn1::{CONSTRUCTED, Elements, INTEGER, OID, SEQUENCE, SET};
use crate::keys::PublicKey;
use crate::pem;

const EXTENSION_REQUEST: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x0e";

/// A PKCS #10 request whose signature has been checked.
#[derive(Clone, Debug)]
pub struct SigningRequest {
    /// Whom the certificate would be about.
    pub subject: Name,
    /// The key that it would hold.
    pub key: PublicKey,
    /// The alternative names that are asked for.
    pub names: AlternativeNames,
}

impl SigningRequest {
    /// Reads the first block of a text, which is the one that signers take.
    pub fn from_pem(text: &[u8]) -> Result<Self, String> {
        if pem::is_ambiguous(text) {
            return Err("a BEGIN marker must have its line to itself".into());
        }
        let block = pem::blocks(text)
            .next()
            .filter(|block| block.label == "CERTIFICATE REQUEST")
            .ok_or("PEM block type must be CERTIFICATE REQUEST")?;
        Self::from_der(&block.der)
    }

    /// Reads a request's DER.
    pub fn from_der(der: &[u8]) -> Result<Self, String> {
        let read =
            Signed::read(der).and_then(|signed| Some((Self::read(&signed.content)?, signed)));
        match read {
            Some((request, signed)) if signed.is_by(&request.key) => Ok(request),
            Some(_) => Err("the request's signature does not verify".into()),
            None => Err("it is not a PKCS #10 request for an RSA, ECDSA or Ed25519 key".into()),
        }
    }

    fn read(content: &[u8]) -> Option<Self> {
        let mut fields = Elements::inside(SEQUENCE, content)?;
        fields.take(INTEGER)?;
        let subject = Name::read(&mut fields)?;
        let key = PublicKey::from_der(fields.element(SEQUENCE)?.raw)?;
        let mut requested = Vec::new();
        Elements(fields.take(CONSTRUCTED)?).each(|attributes| {
            let mut attribute = attributes.sequence()?;
            if attribute.take(OID)? == EXTENSION_REQUEST {
                requested.push(CertificateExtensions::read(attribute.take(SET)?)?);
            }
            Some(())
        })?;
        // A second list could name what a reader of the first never sees.
        let names = requested.pop().unwrap_or_default().names;
        requested.is_empty().then_some(Self {
            subject,
            key,
            names,
        })
    }
}
