//! Public keys, and their DER.

use crate::asn1::{self, BIT_STRING, Elements, INTEGER, NULL, OID, SEQUENCE};

const RSA: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01";
const ECDSA: &[u8] = b"\x2a\x86\x48\xce\x3d\x02\x01";
const ED25519: &[u8] = b"\x2b\x65\x70";

/// A NIST curve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Curve {
    /// secp256r1.
    P256,
    /// secp384r1.
    P384,
    /// secp521r1.
    P521,
}

impl Curve {
    /// Every curve.
    pub const ALL: [Self; 3] = [Self::P256, Self::P384, Self::P521];

    /// Its name, as JSON Web Keys have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::P256 => "P-256",
            Self::P384 => "P-384",
            Self::P521 => "P-521",
        }
    }

    /// The bytes of a coordinate.
    pub fn width(self) -> usize {
        match self {
            Self::P256 => 32,
            Self::P384 => 48,
            Self::P521 => 66,
        }
    }

    pub(super) fn oid(self) -> &'static [u8] {
        match self {
            Self::P256 => b"\x2a\x86\x48\xce\x3d\x03\x01\x07",
            Self::P384 => b"\x2b\x81\x04\x00\x22",
            Self::P521 => b"\x2b\x81\x04\x00\x23",
        }
    }

    /// A signature's two numbers side by side, as tokens have them, from its DER.
    pub fn signature_from_der(self, der: &[u8]) -> Option<Vec<u8>> {
        let numbers = Elements::inside(SEQUENCE, der)?.each(|numbers| {
            let digits = asn1::unsigned(numbers.take(INTEGER)?)?;
            Some([&vec![0; self.width().checked_sub(digits.len())?], digits].concat())
        })?;
        (numbers.len() == 2).then(|| numbers.concat())
    }

    /// The reverse of [`Curve::signature_from_der`].
    pub fn signature_to_der(self, fixed: &[u8]) -> Option<Vec<u8>> {
        let (r, s) = fixed.split_at_checked(self.width())?;
        let numbers = [r, s].map(asn1::write_unsigned);
        (s.len() == r.len()).then(|| asn1::write(SEQUENCE, &[&numbers[0], &numbers[1]]))
    }
}

/// A key that verifies signatures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PublicKey {
    /// An RSA key. Its numbers are big-endian, without leading zeros.
    Rsa {
        /// The modulus.
        modulus: Vec<u8>,
        /// The public exponent.
        exponent: Vec<u8>,
    },
    /// An ECDSA key: a curve and an uncompressed point, which is the byte 4, then x and y.
    Ecdsa(Curve, Vec<u8>),
    /// An Ed25519 key.
    Ed25519(Vec<u8>),
}

impl PublicKey {
    /// Reads a SubjectPublicKeyInfo. `None` if it is malformed or of another algorithm.
    pub fn from_der(der: &[u8]) -> Option<Self> {
        let mut info = Elements::inside(SEQUENCE, der)?;
        let (mut algorithm, bits) = (info.sequence()?, info.bits()?);
        match algorithm.take(OID)? {
            RSA if algorithm.0 == [NULL, 0] => Self::from_pkcs1(bits),
            ECDSA => {
                let oid = algorithm.take(OID)?;
                let curve = Curve::ALL.into_iter().find(|curve| curve.oid() == oid)?;
                Self::ecdsa(curve, bits.into())
            }
            ED25519 if algorithm.0.is_empty() && bits.len() == 32 => {
                Some(Self::Ed25519(bits.into()))
            }
            _ => None,
        }
    }

    /// Reads the contents of an `RSA PUBLIC KEY` block.
    pub fn from_pkcs1(der: &[u8]) -> Option<Self> {
        let mut numbers = Elements::inside(SEQUENCE, der)?;
        let mut next = || asn1::unsigned(numbers.take(INTEGER)?);
        Self::rsa(next()?, next()?)
    }

    /// An RSA key, if neither number is zero.
    pub fn rsa(modulus: &[u8], exponent: &[u8]) -> Option<Self> {
        let trimmed = |number: &[u8]| {
            let first = number.iter().position(|digit| *digit != 0)?;
            Some(number[first..].to_vec())
        };
        Some(Self::Rsa {
            modulus: trimmed(modulus)?,
            exponent: trimmed(exponent)?,
        })
    }

    /// An ECDSA key, if the point has the curve's size.
    pub fn ecdsa(curve: Curve, point: Vec<u8>) -> Option<Self> {
        (point.len() == 1 + 2 * curve.width() && point[0] == 4).then_some(Self::Ecdsa(curve, point))
    }

    /// The key as the bit string of a SubjectPublicKeyInfo holds it.
    pub fn bits(&self) -> Vec<u8> {
        match self {
            Self::Rsa { modulus, exponent } => asn1::write(
                SEQUENCE,
                &[
                    &asn1::write_unsigned(modulus),
                    &asn1::write_unsigned(exponent),
                ],
            ),
            Self::Ecdsa(_, bits) | Self::Ed25519(bits) => bits.clone(),
        }
    }

    /// Its SubjectPublicKeyInfo.
    pub fn to_der(&self) -> Vec<u8> {
        let (oid, parameter) = match self {
            Self::Rsa { .. } => (RSA, vec![NULL, 0]),
            Self::Ecdsa(curve, _) => (ECDSA, asn1::write(OID, &[curve.oid()])),
            Self::Ed25519(_) => (ED25519, Vec::new()),
        };
        let algorithm = asn1::write(SEQUENCE, &[&asn1::write(OID, &[oid]), &parameter]);
        let bits = asn1::write(BIT_STRING, &[&[0], &self.bits()]);
        asn1::write(SEQUENCE, &[&algorithm, &bits])
    }
}
