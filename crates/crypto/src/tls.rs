//! What TLS connections are made with.

use rustls::crypto::{ActiveKeyExchange, CryptoProvider, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup, PeerMisbehaved, SignatureScheme};

use crate::backend::tls::kx_group;
use crate::keys::{Curve, Hash, PublicKey, Scheme};

/// The signatures that a peer may prove its key with, best first.
const SCHEMES: [(SignatureScheme, Scheme); 10] = [
    (
        SignatureScheme::ECDSA_NISTP256_SHA256,
        Scheme::Ecdsa(Hash::Sha256),
    ),
    (
        SignatureScheme::ECDSA_NISTP384_SHA384,
        Scheme::Ecdsa(Hash::Sha384),
    ),
    (
        SignatureScheme::ECDSA_NISTP521_SHA512,
        Scheme::Ecdsa(Hash::Sha512),
    ),
    (SignatureScheme::ED25519, Scheme::Ed25519),
    (SignatureScheme::RSA_PSS_SHA256, Scheme::Pss(Hash::Sha256)),
    (SignatureScheme::RSA_PSS_SHA384, Scheme::Pss(Hash::Sha384)),
    (SignatureScheme::RSA_PSS_SHA512, Scheme::Pss(Hash::Sha512)),
    (
        SignatureScheme::RSA_PKCS1_SHA256,
        Scheme::Pkcs1(Hash::Sha256),
    ),
    (
        SignatureScheme::RSA_PKCS1_SHA384,
        Scheme::Pkcs1(Hash::Sha384),
    ),
    (
        SignatureScheme::RSA_PKCS1_SHA512,
        Scheme::Pkcs1(Hash::Sha512),
    ),
];

/// The ciphers and key exchanges of every connection.
#[cfg_attr(
    not(feature = "aws-lc"),
    expect(deprecated, reason = "ring has no post-quantum key exchange")
)]
pub fn provider() -> CryptoProvider {
    CryptoProvider {
        // The first is what a client offers at once. P-384 would add milliseconds to each connection.
        kx_groups: vec![
            #[cfg(feature = "aws-lc")]
            kx_group::X25519MLKEM768,
            kx_group::X25519,
            kx_group::SECP256R1,
            kx_group::SECP384R1,
            &Secp521r1,
        ],
        ..crate::backend::tls::default_provider()
    }
}

/// The signature schemes to offer a peer.
pub fn signature_schemes() -> Vec<SignatureScheme> {
    SCHEMES.iter().map(|(offered, _)| *offered).collect()
}

/// Whether a handshake's signature is by `key`. TLS 1.3 has no PKCS #1 padding, and ties each
/// digest to one curve.
pub fn verifies_handshake(
    key: &PublicKey,
    is_tls13: bool,
    named: SignatureScheme,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let Some(&(_, scheme)) = SCHEMES.iter().find(|(offered, _)| *offered == named) else {
        return false;
    };
    let fits_tls13 = match (key, scheme) {
        (PublicKey::Ecdsa(curve, _), Scheme::Ecdsa(hash)) => matches!(
            (curve, hash),
            (Curve::P256, Hash::Sha256) | (Curve::P384, Hash::Sha384) | (Curve::P521, Hash::Sha512)
        ),
        _ => !matches!(scheme, Scheme::Pkcs1(_)),
    };
    (fits_tls13 || !is_tls13) && key.verifies(scheme, message, signature)
}

/// Key exchange on P-521, which neither backend gives rustls.
#[derive(Debug)]
struct Secp521r1;

struct Exchange {
    secret: p521::SecretKey,
    point: Vec<u8>,
}

impl SupportedKxGroup for Secp521r1 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let mut scalar = [0; 66];
        crate::fill_random(&mut scalar).ok_or(Error::FailedToGetRandomBytes)?;
        scalar[0] &= 1;
        // Fewer than one in 2^260 of these numbers lies beyond the curve's order.
        let secret = p521::SecretKey::from_slice(&scalar).or(Err(Error::FailedToGetRandomBytes))?;
        let public = p521::ecdsa::VerifyingKey::from(secret.public_key());
        let point = public.to_sec1_point(false).as_bytes().to_vec();
        Ok(Box::new(Exchange { secret, point }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

impl ActiveKeyExchange for Exchange {
    fn complete(self: Box<Self>, point: &[u8]) -> Result<SharedSecret, Error> {
        let peer = p521::PublicKey::from_sec1_bytes(point)
            .ok()
            .filter(|_| point.first() == Some(&4))
            .ok_or(PeerMisbehaved::InvalidKeyShare)?;
        let shared = self.secret.diffie_hellman(&peer);
        Ok(SharedSecret::from(&shared.raw_secret_bytes()[..]))
    }

    fn pub_key(&self) -> &[u8] {
        &self.point
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}
