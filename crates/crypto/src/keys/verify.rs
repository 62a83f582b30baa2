//! Checks signatures. The backend does so where it can, and portable code does for the rest of
//! ECDSA: P-521, and the smaller curves with SHA-512.

use p521::ecdsa::signature::hazmat::PrehashVerifier;

use super::public::{Curve, PublicKey};
use crate::backend::digest;
use crate::backend::signature::{self as native, RsaPublicKeyComponents, UnparsedPublicKey};

/// The digest that a signature covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hash {
    /// Only for a signing request's own signature, as in Go.
    Sha1,
    /// SHA-256.
    Sha256,
    /// SHA-384.
    Sha384,
    /// SHA-512.
    Sha512,
}

/// How a signature was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// RSA with PKCS #1 v1.5 padding.
    Pkcs1(Hash),
    /// RSA-PSS, with a salt as long as the digest.
    Pss(Hash),
    /// ECDSA, with the signature in DER.
    Ecdsa(Hash),
    /// Ed25519.
    Ed25519,
}

impl PublicKey {
    /// Whether this key made `signature` over `message`.
    pub fn verifies(&self, scheme: Scheme, message: &[u8], signature: &[u8]) -> bool {
        let natively = |algorithm: &'static dyn native::VerificationAlgorithm, key: &[u8]| {
            UnparsedPublicKey::new(algorithm, key)
                .verify(message, signature)
                .is_ok()
        };
        match (self, scheme) {
            (Self::Rsa { modulus, exponent }, _) => rsa_padding(scheme).is_some_and(|padding| {
                let (n, e) = (modulus, exponent);
                RsaPublicKeyComponents { n, e }
                    .verify(padding, message, signature)
                    .is_ok()
            }),
            (Self::Ecdsa(curve, point), Scheme::Ecdsa(hash)) => match (curve, hash) {
                (Curve::P256, Hash::Sha256) => natively(&native::ECDSA_P256_SHA256_ASN1, point),
                (Curve::P256, Hash::Sha384) => natively(&native::ECDSA_P256_SHA384_ASN1, point),
                (Curve::P384, Hash::Sha256) => natively(&native::ECDSA_P384_SHA256_ASN1, point),
                (Curve::P384, Hash::Sha384) => natively(&native::ECDSA_P384_SHA384_ASN1, point),
                _ => portably(*curve, point, hash, message, signature).is_some(),
            },
            (Self::Ed25519(key), Scheme::Ed25519) => natively(&native::ED25519, key),
            _ => false,
        }
    }
}

/// A key that checks many signatures. aws-lc keeps what it works out of an RSA key for the next one.
#[derive(Clone)]
pub struct Verifier {
    key: PublicKey,
    /// For [`Verifier::USUAL`].
    #[cfg(feature = "aws-lc")]
    prepared: Option<native::ParsedPublicKey>,
}

impl Verifier {
    #[cfg(feature = "aws-lc")]
    const USUAL: Scheme = Scheme::Pkcs1(Hash::Sha256);

    /// Its key.
    pub fn key(&self) -> &PublicKey {
        &self.key
    }

    /// The same as [`PublicKey::verifies`].
    pub fn verifies(&self, scheme: Scheme, message: &[u8], signature: &[u8]) -> bool {
        #[cfg(feature = "aws-lc")]
        if let (Self::USUAL, Some(prepared)) = (scheme, &self.prepared) {
            return prepared.verify_sig(message, signature).is_ok();
        }
        self.key.verifies(scheme, message, signature)
    }
}

impl From<PublicKey> for Verifier {
    fn from(key: PublicKey) -> Self {
        Self {
            #[cfg(feature = "aws-lc")]
            prepared: match (&key, rsa_padding(Self::USUAL)) {
                (
                    PublicKey::Rsa {
                        modulus: n,
                        exponent: e,
                    },
                    Some(padding),
                ) => RsaPublicKeyComponents { n, e }
                    .to_parsed_public_key(padding)
                    .ok(),
                _ => None,
            },
            key,
        }
    }
}

impl PartialEq for Verifier {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

/// Go takes keys from 1024 bits. The backends do for some paddings, and want 2048 for the others.
fn rsa_padding(scheme: Scheme) -> Option<&'static native::RsaParameters> {
    Some(match scheme {
        Scheme::Pkcs1(Hash::Sha1) => &native::RSA_PKCS1_1024_8192_SHA1_FOR_LEGACY_USE_ONLY,
        Scheme::Pkcs1(Hash::Sha256) => &native::RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY,
        Scheme::Pkcs1(Hash::Sha384) => &native::RSA_PKCS1_2048_8192_SHA384,
        Scheme::Pkcs1(Hash::Sha512) => &native::RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY,
        Scheme::Pss(Hash::Sha256) => &native::RSA_PSS_2048_8192_SHA256,
        Scheme::Pss(Hash::Sha384) => &native::RSA_PSS_2048_8192_SHA384,
        Scheme::Pss(Hash::Sha512) => &native::RSA_PSS_2048_8192_SHA512,
        _ => return None,
    })
}

fn portably(curve: Curve, point: &[u8], hash: Hash, message: &[u8], der: &[u8]) -> Option<()> {
    let algorithm = match hash {
        Hash::Sha1 => &digest::SHA1_FOR_LEGACY_USE_ONLY,
        Hash::Sha256 => &digest::SHA256,
        Hash::Sha384 => &digest::SHA384,
        Hash::Sha512 => &digest::SHA512,
    };
    let digest = digest::digest(algorithm, message);
    // The libraries refuse a digest much shorter than the curve. Leading zeros keep its value.
    let zeros = vec![0; curve.width().min(64).saturating_sub(digest.as_ref().len())];
    let digest = [&zeros, digest.as_ref()].concat();
    let signature = curve.signature_from_der(der)?;
    macro_rules! on {
        ($library:ident) => {
            $library::ecdsa::VerifyingKey::from_sec1_bytes(point)
                .ok()?
                .verify_prehash(
                    &digest,
                    &$library::ecdsa::Signature::from_slice(&signature).ok()?,
                )
                .ok()
        };
    }
    match curve {
        Curve::P256 => on!(p256),
        Curve::P384 => on!(p384),
        Curve::P521 => on!(p521),
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;

    use super::*;

    const KEY: &str = "\
        MIIBCgKCAQEAs+Lp4+AepAtmpLHBbqmcskbG759ARLLzEftQybntyc0YE45GILoYJGgOUKfBx1MxBxEV2w8rTd9M\
        xG3ZQkb7QUajCNSEbd0JWy2XWY+zza28C/w2OluthNTGI84T2t0BvNKcSeJSsc4bFBwQ2fI9uINP0/IAskw17OAO\
        MKUtb2eSiNd0XK0+Wyy6MUSZwCHRr1gbjqoxF0SWQ21unH7sC85FEzOuwJwyyFgKbiCGrAbBoVUCXX6e/1jzSfgM\
        g5EEMwHc44PNoVSGBSbS3IDEbkp1yKvygyHFGCAOjVAfsPz1j1x2T7q8z1wOM1NiwjRzSBIQIvEIwWcybVu6tVMu\
        xwIDAQAB";
    /// Of `message`, by OpenSSL.
    const SIGNATURE: &str = "\
        jr34+Ng2BxO1P69pSUaSurpA2hGumhBppldF7fJApO+ltTXSgg+QW+qcDjTYklihWDkqgW5uhBK5lCxpBP3hAj6T\
        zlO+MWTyXXqZVjjuxMOwjzPQA67ZNf+IBEme57DMi1L8Ip2Nuqp0Cp1uMfhHGcplklkURqX0qyQP0pG4vAbvW6Vj\
        T3Col2EfVtgVTRKPEeTLgcPW1sL69F8DW+Gphtgyg+tQ9ZxzzhgxEfII6LlewFAaCpjErZwrhopHi0pdxPkr9ySQ\
        uMvNIpBaPQZMh6dmu07Zfv0wNSQ6c3WGoZO42dD8EW2XiJ06wU5/ymyNnkZOH7eVSSrM6dziWgTqdg==";

    #[test]
    fn a_verifier_takes_an_rsa_signature_only_for_its_message_and_scheme() {
        let [key, signature] = [KEY, SIGNATURE].map(|text| BASE64_STANDARD.decode(text).unwrap());
        let verifier = Verifier::from(PublicKey::from_pkcs1(&key).unwrap());
        let usual = Scheme::Pkcs1(Hash::Sha256);
        assert!(verifier.verifies(usual, b"message", &signature));
        assert!(!verifier.verifies(usual, b"massage", &signature));
        assert!(!verifier.verifies(usual, b"message", &signature[1..]));
        assert!(!verifier.verifies(usual, b"message", &[]));
        for other in [
            Scheme::Pkcs1(Hash::Sha384),
            Scheme::Pss(Hash::Sha256),
            Scheme::Ed25519,
        ] {
            assert!(!verifier.verifies(other, b"message", &signature));
        }
    }
}
