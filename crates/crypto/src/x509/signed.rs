//! The envelope that certificates and signing requests share.

use crate::asn1::{self, BIT_STRING, CONSTRUCTED, Element, Elements, INTEGER, NULL, OID, SEQUENCE};
use crate::keys::{Curve, Hash, PrivateKey, PublicKey, Scheme};

const PKCS1: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01";
const ECDSA: &[u8] = b"\x2a\x86\x48\xce\x3d\x04";
const SHA2: &[u8] = b"\x60\x86\x48\x01\x65\x03\x04\x02";
const ED25519: &[u8] = b"\x2b\x65\x70";

#[derive(Clone, Debug)]
pub(super) struct Signed {
    pub content: Vec<u8>,
    /// The AlgorithmIdentifier's contents.
    pub algorithm: Vec<u8>,
    signature: Vec<u8>,
}

impl Signed {
    pub fn read(der: &[u8]) -> Option<Self> {
        let mut parts = Elements::inside(SEQUENCE, der)?;
        let Element { raw, .. } = parts.element(SEQUENCE)?;
        Some(Self {
            content: raw.into(),
            algorithm: parts.take(SEQUENCE)?.into(),
            signature: parts.bits()?.into(),
        })
    }

    /// Signs what `content` makes of the AlgorithmIdentifier.
    pub fn write(key: &PrivateKey, content: impl FnOnce(&[u8]) -> Vec<u8>) -> Option<Vec<u8>> {
        let (oid, parameters): ([&[u8]; 2], &[u8]) = match key.public() {
            PublicKey::Rsa { .. } => ([PKCS1, &[11]], &[NULL, 0]),
            PublicKey::Ecdsa(Curve::P256, _) => ([ECDSA, &[3, 2]], &[]),
            PublicKey::Ecdsa(Curve::P384, _) => ([ECDSA, &[3, 3]], &[]),
            PublicKey::Ecdsa(Curve::P521, _) => ([ECDSA, &[3, 4]], &[]),
            PublicKey::Ed25519(_) => ([ED25519, &[]], &[]),
        };
        let algorithm = asn1::write(SEQUENCE, &[&asn1::write(OID, &oid), parameters]);
        let content = content(&algorithm);
        let signature = asn1::write(BIT_STRING, &[&[0], &key.sign(&content)?.1]);
        Some(asn1::write(SEQUENCE, &[&content, &algorithm, &signature]))
    }

    /// `None` for an algorithm that is unknown, or as broken as MD5.
    pub fn scheme(&self) -> Option<Scheme> {
        let mut identifier = Elements(&self.algorithm);
        let oid = identifier.take(OID)?;
        Some(match (oid.strip_prefix(PKCS1), oid.strip_prefix(ECDSA)) {
            (Some([5]), _) => Scheme::Pkcs1(Hash::Sha1),
            (Some([10]), _) => Scheme::Pss(pss_hash(identifier.sequence()?)?),
            (Some([11]), _) => Scheme::Pkcs1(Hash::Sha256),
            (Some([12]), _) => Scheme::Pkcs1(Hash::Sha384),
            (Some([13]), _) => Scheme::Pkcs1(Hash::Sha512),
            (_, Some([1])) => Scheme::Ecdsa(Hash::Sha1),
            (_, Some([3, 2])) => Scheme::Ecdsa(Hash::Sha256),
            (_, Some([3, 3])) => Scheme::Ecdsa(Hash::Sha384),
            (_, Some([3, 4])) => Scheme::Ecdsa(Hash::Sha512),
            _ if oid == ED25519 && identifier.0.is_empty() => Scheme::Ed25519,
            _ => return None,
        })
    }

    pub fn is_by(&self, key: &PublicKey) -> bool {
        self.scheme()
            .is_some_and(|scheme| key.verifies(scheme, &self.content, &self.signature))
    }
}

/// Go takes the parameters that use one digest throughout, with a salt of its length.
fn pss_hash(mut parameters: Elements<'_>) -> Option<Hash> {
    let mut field = |number: u8, tag| Elements::inside(tag, parameters.take(CONSTRUCTED + number)?);
    let digest = field(0, SEQUENCE)?.take(OID)?;
    let (mut mask, salt) = (field(1, SEQUENCE)?, field(2, INTEGER)?);
    let is_mgf1 = mask.take(OID)?.strip_prefix(PKCS1) == Some(&[8]);
    match (digest.strip_prefix(SHA2)?, salt.0) {
        _ if !is_mgf1 || mask.sequence()?.take(OID)? != digest => None,
        ([1], [32]) => Some(Hash::Sha256),
        ([2], [48]) => Some(Hash::Sha384),
        ([3], [64]) => Some(Hash::Sha512),
        _ => None,
    }
}
