//! Private keys.

use std::fmt;
use std::sync::Arc;

use p521::ecdsa::signature::Signer as _;
use p521::pkcs8::{DecodePrivateKey, EncodePrivateKey, SecretDocument};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};

use super::public::{Curve, PublicKey};
use super::verify::{Hash, Scheme};
use crate::{backend, pem};

/// A key that signs.
#[derive(Clone, Debug)]
pub struct PrivateKey {
    key: Arc<dyn SigningKey>,
    public: PublicKey,
}

impl PrivateKey {
    /// A new key, in PEM. It is of P-256, which takes microseconds to make where RSA takes seconds.
    pub fn generate_pem() -> Result<String, String> {
        use backend::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
        let random = backend::rand::SystemRandom::new();
        let key = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &random);
        Ok(pem::encode(
            "PRIVATE KEY",
            key.map_err(|_| "the system has no random numbers")?
                .as_ref(),
        ))
    }

    /// The first private key of a PEM file.
    pub fn from_pem(text: &[u8]) -> Result<Self, String> {
        pem::blocks_of_file(text)
            .find_map(|block| Self::from_block(&block))
            .ok_or("no PEM private key was found")?
    }

    /// `None` if the block is not a private key. As in Go, its label need not name its encoding.
    pub fn from_block(block: &pem::Block) -> Option<Result<Self, String>> {
        if block.label != "PRIVATE KEY" && !block.label.ends_with(" PRIVATE KEY") {
            return None;
        }
        Some(Self::from_der(&block.der).ok_or_else(|| {
            if block.has_headers || block.label.starts_with("ENCRYPTED") {
                "the private key is encrypted".into()
            } else {
                "the private key is not RSA (2048 to 4096 bits), P-256, P-384, P-521 or Ed25519"
                    .into()
            }
        }))
    }

    fn from_der(der: &[u8]) -> Option<Self> {
        let encodings = [
            PrivateKeyDer::Pkcs8(der.into()),
            PrivateKeyDer::Pkcs1(der.into()),
            PrivateKeyDer::Sec1(der.into()),
        ];
        let native =
            |encoded: &PrivateKeyDer<'_>| backend::tls::sign::any_supported_type(encoded).ok();
        // Working the public half out takes a millisecond of each start, so it comes last.
        let completed = || {
            native(&PrivateKeyDer::Pkcs8(
                with_public_half(der)?.as_bytes().into(),
            ))
        };
        if let Some(key) = encodings.iter().find_map(native).or_else(completed) {
            let public = PublicKey::from_der(&key.public_key()?)?;
            return Some(Self { key, public });
        }
        // A SEC 1 key need not name its curve, and a shorter one would be padded to fit.
        let is_long = der.len() > Curve::P521.width();
        let secret = p521::SecretKey::from_pkcs8_der(der)
            .ok()
            .or_else(|| p521::SecretKey::from_sec1_der(der).ok().filter(|_| is_long))?;
        let key = p521::ecdsa::SigningKey::from(secret);
        let point = key.verifying_key().to_sec1_point(false).as_bytes().to_vec();
        Some(Self {
            key: Arc::new(P521(key)),
            public: PublicKey::ecdsa(Curve::P521, point)?,
        })
    }

    /// Whether a block holds the private half of `public`, even if it is of a size that cannot sign here.
    pub fn is_for(block: &pem::Block, public: &PublicKey) -> bool {
        let holds = |part: &[u8]| {
            block
                .der
                .windows(part.len().max(1))
                .any(|held| held == part)
        };
        match public {
            // Every usual encoding of these has the public part inside it.
            PublicKey::Rsa { modulus, .. } => holds(modulus),
            PublicKey::Ecdsa(_, point) if holds(point) => true,
            _ => Self::from_der(&block.der).is_some_and(|key| key.public == *public),
        }
    }

    /// The half that may be shown.
    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    /// Signs with the key's usual scheme: SHA-256 for RSA, and the digest that fits a curve.
    pub fn sign(&self, message: &[u8]) -> Option<(Scheme, Vec<u8>)> {
        use SignatureScheme::*;
        let (offered, scheme) = match self.public {
            PublicKey::Rsa { .. } => (RSA_PKCS1_SHA256, Scheme::Pkcs1(Hash::Sha256)),
            PublicKey::Ecdsa(Curve::P256, _) => {
                (ECDSA_NISTP256_SHA256, Scheme::Ecdsa(Hash::Sha256))
            }
            PublicKey::Ecdsa(Curve::P384, _) => {
                (ECDSA_NISTP384_SHA384, Scheme::Ecdsa(Hash::Sha384))
            }
            PublicKey::Ecdsa(Curve::P521, _) => {
                (ECDSA_NISTP521_SHA512, Scheme::Ecdsa(Hash::Sha512))
            }
            PublicKey::Ed25519(_) => (ED25519, Scheme::Ed25519),
        };
        let signature = self.key.choose_scheme(&[offered])?.sign(message).ok()?;
        Some((scheme, signature))
    }

    /// The key, for a TLS handshake.
    pub fn for_tls(&self) -> Arc<dyn SigningKey> {
        self.key.clone()
    }
}

/// A P-256 or P-384 key in PKCS #8. Its public half is optional in a file, and ring needs it.
fn with_public_half(der: &[u8]) -> Option<SecretDocument> {
    macro_rules! on {
        ($library:ident) => {
            $library::SecretKey::from_pkcs8_der(der)
                .ok()
                .or_else(|| $library::SecretKey::from_sec1_der(der).ok())
                .and_then(|secret| secret.to_pkcs8_der().ok())
        };
    }
    on!(p256).or_else(|| on!(p384))
}

#[derive(Clone)]
struct P521(p521::ecdsa::SigningKey);

impl fmt::Debug for P521 {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("P521")
    }
}

impl SigningKey for P521 {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered
            .contains(&self.scheme())
            .then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521 {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: Option<p521::ecdsa::Signature> = self.0.try_sign(message).ok();
        signature
            .and_then(|signature| Curve::P521.signature_to_der(&signature.to_bytes()))
            .ok_or_else(|| rustls::Error::General("signing with P-521 failed".into()))
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ECDSA_NISTP521_SHA512
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::asn1::{CONSTRUCTED, INTEGER, OCTET_STRING, OID, SEQUENCE, write};

    #[test]
    fn a_key_without_its_public_half_signs() {
        for curve in Curve::ALL {
            let sec1 = write(
                SEQUENCE,
                &[
                    &write(INTEGER, &[&[1]]),
                    &write(OCTET_STRING, &[&vec![1; curve.width()]]),
                    &write(CONSTRUCTED, &[&write(OID, &[curve.oid()])]),
                ],
            );
            let key =
                PrivateKey::from_pem(pem::encode("EC PRIVATE KEY", &sec1).as_bytes()).unwrap();
            assert!(matches!(key.public(), PublicKey::Ecdsa(own, _) if *own == curve));
            let (scheme, signature) = key.sign(b"text").unwrap();
            assert!(key.public().verifies(scheme, b"text", &signature));
        }
    }
}
