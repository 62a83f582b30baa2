//! Keys that sign and verify tokens, from PEM and from JSON Web Keys.

use pintle_net::pem::{self, Block};
use pintle_value::{Value, value};
use ring::digest::{SHA256, digest};
use ring::signature as ring_signature;
use rustls::SignatureScheme::{ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, RSA_PKCS1_SHA256};
use rustls::sign::Signer;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};
use x509_parser::public_key::PublicKey as Parsed;
use x509_parser::signature_value::EcdsaSigValue;

use super::{decode, encode};

/// The algorithms that can be verified.
pub(crate) const ALGORITHMS: [&str; 8] = [
    "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384",
];
const UNSUPPORTED: &str =
    "only RSA keys of 2048 bits or more, P-256 keys and P-384 keys are supported";

#[derive(Clone, PartialEq)]
pub(crate) struct PublicKey {
    pub id: String,
    material: Material,
}

#[derive(Clone, PartialEq)]
enum Material {
    Rsa {
        modulus: Vec<u8>,
        exponent: Vec<u8>,
    },
    /// An uncompressed point: the byte 4, then x and y, whose length tells the curve.
    Curve(Vec<u8>),
}

impl PublicKey {
    /// The keys of all the public keys, private keys and certificates in a PEM file.
    pub fn from_pem(text: &[u8]) -> Result<Vec<Self>, String> {
        let key = |block: &Block| match block.label.as_str() {
            "CERTIFICATE" => Some(match x509_parser::parse_x509_certificate(&block.der) {
                Ok((_, certificate)) => Self::from_der(certificate.public_key().raw),
                Err(error) => Err(error.to_string()),
            }),
            label if label.ends_with("PUBLIC KEY") => Some(Self::from_der(&block.der)),
            _ => SigningKey::from_block(block).map(|key| key.map(|key| key.public)),
        };
        let keys = pem::blocks(text)
            .iter()
            .filter_map(key)
            .collect::<Result<Vec<_>, _>>()?;
        if keys.is_empty() {
            Err("no PEM key or certificate was found".into())
        } else {
            Ok(keys)
        }
    }

    fn from_der(der: &[u8]) -> Result<Self, String> {
        let (_, info) =
            SubjectPublicKeyInfo::from_der(der).map_err(|_| "the public key cannot be read")?;
        let material = match info.parsed() {
            Ok(Parsed::RSA(key)) => Material::rsa(key.modulus, key.exponent),
            Ok(Parsed::EC(point)) => Material::curve(point.data().into()),
            _ => None,
        };
        Ok(Self {
            id: encode(digest(&SHA256, der)),
            material: material.ok_or(UNSUPPORTED)?,
        })
    }

    /// `None` for a key of another type, or one that is not for signatures.
    pub fn from_jwk(jwk: &Value) -> Option<Self> {
        let bytes = |name: &str| decode(jwk[name].text().trim_end_matches('='));
        let material = match (jwk["kty"].text(), jwk["crv"].text()) {
            _ if !matches!(jwk["use"].text(), "" | "sig") => None,
            ("RSA", _) => Material::rsa(&bytes("n")?, &bytes("e")?),
            ("EC", "P-256" | "P-384") => {
                Material::curve([vec![4], bytes("x")?, bytes("y")?].concat())
            }
            _ => None,
        };
        Some(Self {
            id: jwk["kid"].text().into(),
            material: material?,
        })
    }

    pub fn to_jwk(&self) -> Value {
        let mut jwk = match &self.material {
            Material::Rsa { modulus, exponent } => {
                value!({"kty": "RSA", "n": encode(modulus), "e": encode(exponent)})
            }
            Material::Curve(point) => {
                let (x, y) = point[1..].split_at(point.len() / 2);
                value!({
                    "kty": "EC",
                    "crv": format!("P-{}", 8 * x.len()),
                    "x": encode(x),
                    "y": encode(y),
                })
            }
        };
        jwk.set("use", "sig");
        jwk.set("kid", &self.id);
        jwk.set("alg", self.algorithm());
        jwk
    }

    /// The algorithm that this server signs with for such a key.
    pub fn algorithm(&self) -> &'static str {
        match &self.material {
            Material::Rsa { .. } => "RS256",
            Material::Curve(point) if point.len() == 65 => "ES256",
            Material::Curve(_) => "ES384",
        }
    }

    pub(super) fn verifies(&self, algorithm: &str, message: &[u8], signature: &[u8]) -> bool {
        use ring_signature::*;
        match &self.material {
            Material::Rsa { modulus, exponent } => {
                let padding = match algorithm {
                    "RS256" => &RSA_PKCS1_2048_8192_SHA256,
                    "RS384" => &RSA_PKCS1_2048_8192_SHA384,
                    "RS512" => &RSA_PKCS1_2048_8192_SHA512,
                    "PS256" => &RSA_PSS_2048_8192_SHA256,
                    "PS384" => &RSA_PSS_2048_8192_SHA384,
                    "PS512" => &RSA_PSS_2048_8192_SHA512,
                    _ => return false,
                };
                RsaPublicKeyComponents {
                    n: modulus,
                    e: exponent,
                }
                .verify(padding, message, signature)
                .is_ok()
            }
            Material::Curve(point) => {
                let curve = if algorithm == "ES256" {
                    &ECDSA_P256_SHA256_FIXED
                } else {
                    &ECDSA_P384_SHA384_FIXED
                };
                algorithm == self.algorithm()
                    && UnparsedPublicKey::new(curve, point)
                        .verify(message, signature)
                        .is_ok()
            }
        }
    }
}

impl Material {
    fn rsa(modulus: &[u8], exponent: &[u8]) -> Option<Self> {
        let trimmed = |number: &[u8]| {
            number
                .iter()
                .copied()
                .skip_while(|&byte| byte == 0)
                .collect::<Vec<_>>()
        };
        let (modulus, exponent) = (trimmed(modulus), trimmed(exponent));
        (modulus.len() >= 256).then_some(Self::Rsa { modulus, exponent })
    }

    fn curve(point: Vec<u8>) -> Option<Self> {
        matches!(point.len(), 65 | 97).then_some(Self::Curve(point))
    }
}

pub(crate) struct SigningKey {
    pub public: PublicKey,
    signer: Box<dyn Signer>,
}

impl SigningKey {
    pub fn from_pem(text: &[u8]) -> Result<Self, String> {
        pem::blocks(text)
            .iter()
            .find_map(Self::from_block)
            .ok_or("no unencrypted PEM private key was found")?
    }

    /// `None` if the block is not a private key.
    fn from_block(block: &Block) -> Option<Result<Self, String>> {
        let key = rustls::crypto::ring::sign::any_supported_type(&block.private_key()?).ok();
        let usable = key.and_then(|key| {
            let signer = key.choose_scheme(&[
                RSA_PKCS1_SHA256,
                ECDSA_NISTP256_SHA256,
                ECDSA_NISTP384_SHA384,
            ])?;
            Some(Self {
                public: PublicKey::from_der(&key.public_key()?).ok()?,
                signer,
            })
        });
        Some(usable.ok_or_else(|| UNSUPPORTED.into()))
    }

    pub(super) fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        let signature = self.signer.sign(message).ok()?;
        let Material::Curve(point) = &self.public.material else {
            return Some(signature);
        };
        // TLS writes an ECDSA signature in DER; tokens want its two numbers at a fixed width.
        let (_, EcdsaSigValue { r, s }) = EcdsaSigValue::from_der(&signature).ok()?;
        let width = point.len() / 2;
        let fixed = |number: &[u8]| [&vec![0; width], number].concat().split_off(number.len());
        Some([fixed(r.as_ref()), fixed(s.as_ref())].concat())
    }
}
