//! Keys that sign and verify tokens, from PEM and from JSON Web Keys.

use pintle_crypto::keys::{Curve, Hash, PrivateKey, PublicKey, Scheme, Verifier};
use pintle_crypto::pem::{self, Block};
use pintle_crypto::x509::Certificate;
use pintle_value::{Value, value};

use super::text::{decode, encode};

/// The algorithms that can be verified.
pub(crate) const ALGORITHMS: [&str; 9] = [
    "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512",
];
const UNSUPPORTED: &str = "only RSA keys and keys on P-256, P-384 and P-521 are supported";

/// A public key, and the id by which tokens name it.
#[derive(Clone, PartialEq)]
pub(crate) struct TokenKey {
    pub id: String,
    /// `false` for one that verifies old tokens and is left out of the published set.
    pub is_published: bool,
    verifier: Verifier,
}

impl TokenKey {
    /// Its id is the digest of the key, as in kube-apiserver.
    pub fn new(key: Option<PublicKey>) -> Result<Self, String> {
        let key = key
            .filter(|key| !matches!(key, PublicKey::Ed25519(_)))
            .ok_or(UNSUPPORTED)?;
        Ok(Self {
            id: encode(pintle_crypto::sha256(&key.to_der())),
            is_published: true,
            verifier: key.into(),
        })
    }

    /// The keys of all the public keys, private keys and certificates in a PEM file.
    pub fn from_pem(text: &[u8]) -> Result<Vec<Self>, String> {
        let key = |Block { label, der, .. }: &Block| match label.as_str() {
            "CERTIFICATE" => Some(Certificate::from_der(der).map(|certificate| certificate.key)),
            _ if label.ends_with("PUBLIC KEY") => {
                Some(Ok(PublicKey::from_der(der).or(PublicKey::from_pkcs1(der))))
            }
            _ => None,
        };
        let private = |block: &Block| {
            Some(PrivateKey::from_block(block)?.map(|key| Some(key.public().clone())))
        };
        let keys = pem::blocks_of_file(text)
            .filter_map(|block| key(&block).or_else(|| private(&block)))
            .map(|key| key.and_then(Self::new))
            .collect::<Result<Vec<_>, _>>()?;
        if keys.is_empty() {
            return Err("no PEM key or certificate was found".into());
        }
        Ok(keys)
    }

    /// `None` for a key of another type, or one that is not for signatures.
    pub fn from_jwk(jwk: &Value) -> Option<Self> {
        let bytes = |name: &str| decode(jwk[name].text().trim_end_matches('='));
        let curve = Curve::ALL
            .into_iter()
            .find(|curve| jwk["crv"] == curve.name());
        let key = match jwk["kty"].text() {
            _ if !matches!(jwk["use"].text(), "" | "sig") => None,
            "RSA" => PublicKey::rsa(&bytes("n")?, &bytes("e")?),
            "EC" => PublicKey::ecdsa(curve?, [vec![4], bytes("x")?, bytes("y")?].concat()),
            _ => None,
        };
        Some(Self {
            id: jwk["kid"].text().into(),
            is_published: true,
            verifier: key?.into(),
        })
    }

    pub fn to_jwk(&self) -> Value {
        let mut jwk = match self.verifier.key() {
            PublicKey::Rsa { modulus, exponent } => {
                value!({"kty": "RSA", "n": encode(modulus), "e": encode(exponent)})
            }
            PublicKey::Ecdsa(curve, point) => {
                let (x, y) = point[1..].split_at(curve.width());
                value!({"kty": "EC", "crv": curve.name(), "x": encode(x), "y": encode(y)})
            }
            PublicKey::Ed25519(x) => value!({"kty": "OKP", "crv": "Ed25519", "x": encode(x)}),
        };
        jwk.set("use", "sig");
        jwk.set("kid", &self.id);
        jwk.set("alg", self.algorithm());
        jwk
    }

    /// The algorithm that this server signs with for such a key.
    pub fn algorithm(&self) -> &'static str {
        match self.verifier.key() {
            PublicKey::Rsa { .. } => "RS256",
            PublicKey::Ecdsa(Curve::P256, _) => "ES256",
            PublicKey::Ecdsa(Curve::P384, _) => "ES384",
            PublicKey::Ecdsa(Curve::P521, _) => "ES512",
            PublicKey::Ed25519(_) => "EdDSA",
        }
    }

    pub(super) fn verifies(&self, algorithm: &str, message: &[u8], signature: &[u8]) -> bool {
        let (family, hash) = match algorithm.split_at_checked(2) {
            Some((family, "256")) => (family, Hash::Sha256),
            Some((family, "384")) => (family, Hash::Sha384),
            Some((family, "512")) => (family, Hash::Sha512),
            _ => return false,
        };
        match (family, self.verifier.key()) {
            ("RS", _) => self
                .verifier
                .verifies(Scheme::Pkcs1(hash), message, signature),
            ("PS", _) => self
                .verifier
                .verifies(Scheme::Pss(hash), message, signature),
            (_, PublicKey::Ecdsa(curve, _)) if algorithm == self.algorithm() => curve
                .signature_to_der(signature)
                .is_some_and(|der| self.verifier.verifies(Scheme::Ecdsa(hash), message, &der)),
            _ => false,
        }
    }
}

pub(crate) struct SigningKey {
    pub public: TokenKey,
    key: PrivateKey,
}

impl SigningKey {
    pub fn from_pem(text: &[u8]) -> Result<Self, String> {
        let key = PrivateKey::from_pem(text)?;
        let public = TokenKey::new(Some(key.public().clone()))?;
        Ok(Self { public, key })
    }

    pub(super) fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        let (_, signature) = self.key.sign(message)?;
        match self.key.public() {
            PublicKey::Ecdsa(curve, _) => curve.signature_from_der(&signature),
            _ => Some(signature),
        }
    }
}
