//! Random bytes, SHA-256 and AES-GCM.

use aes_gcm::aead::consts::U12;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::Aes192;

use crate::backend::aead::{AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use crate::backend::rand::{SecureRandom, SystemRandom};
use crate::backend::{digest, hkdf};

/// Fills a buffer from the system's secure generator. `None` if that fails.
#[must_use]
pub fn fill_random(buffer: &mut [u8]) -> Option<()> {
    SystemRandom::new().fill(buffer).ok()
}

/// The SHA-256 digest of some bytes.
pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    fixed(digest::digest(&digest::SHA256, bytes).as_ref())
}

/// A SHA-256 digest in the making.
#[derive(Clone)]
pub struct Sha256(digest::Context);

impl Default for Sha256 {
    fn default() -> Self {
        Self(digest::Context::new(&digest::SHA256))
    }
}

impl Sha256 {
    /// Adds bytes.
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// The digest of all that was added.
    pub fn finish(self) -> [u8; 32] {
        fixed(self.0.finish().as_ref())
    }
}

/// The first 32 bytes of HKDF's expansion, with SHA-256, of a key that is already uniform.
pub fn hkdf_expand_sha256(key: &[u8], info: &[u8]) -> [u8; 32] {
    let mut derived = [0; 32];
    hkdf::Prk::new_less_safe(hkdf::HKDF_SHA256, key)
        .expand(&[info], hkdf::HKDF_SHA256)
        .and_then(|material| material.fill(&mut derived))
        .expect("one block is within HKDF's limit");
    derived
}

fn fixed(digest: &[u8]) -> [u8; 32] {
    digest.try_into().expect("SHA-256 gives 32 bytes")
}

/// An AES-GCM key. A nonce must never be used twice with it.
pub struct AesGcm(GcmKey);

enum GcmKey {
    Native(Box<LessSafeKey>),
    /// ring has no 192-bit keys.
    Portable(Box<aes_gcm::AesGcm<Aes192, U12>>),
}

impl AesGcm {
    /// `None` unless the key has 16, 24 or 32 bytes.
    pub fn new(key: &[u8]) -> Option<Self> {
        let native = |algorithm| {
            let key = UnboundKey::new(algorithm, key).ok()?;
            Some(GcmKey::Native(Box::new(LessSafeKey::new(key))))
        };
        Some(Self(match key.len() {
            16 => native(&AES_128_GCM)?,
            32 => native(&AES_256_GCM)?,
            _ => GcmKey::Portable(Box::new(KeyInit::new_from_slice(key).ok()?)),
        }))
    }

    /// The ciphertext, followed by its tag.
    pub fn seal(&self, nonce: &[u8; 12], aad: &[u8], plain: &[u8]) -> Option<Vec<u8>> {
        match &self.0 {
            GcmKey::Native(key) => {
                let mut sealed = Vec::with_capacity(plain.len() + key.algorithm().tag_len());
                sealed.extend_from_slice(plain);
                let nonce = Nonce::assume_unique_for_key(*nonce);
                key.seal_in_place_append_tag(nonce, Aad::from(aad), &mut sealed)
                    .ok()?;
                Some(sealed)
            }
            GcmKey::Portable(key) => key.encrypt(nonce.into(), Payload { msg: plain, aad }).ok(),
        }
    }

    /// The plain text; `None` if anything differs from what was sealed.
    pub fn open(&self, nonce: &[u8; 12], aad: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        match &self.0 {
            GcmKey::Native(key) => {
                let (mut plain, nonce) = (sealed.to_vec(), Nonce::assume_unique_for_key(*nonce));
                let opened = key.open_in_place(nonce, Aad::from(aad), &mut plain);
                let length = opened.ok()?.len();
                plain.truncate(length);
                Some(plain)
            }
            GcmKey::Portable(key) => key.decrypt(nonce.into(), Payload { msg: sealed, aad }).ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tags are those of cases 1, 7 and 13 of the GCM specification.
    #[test]
    fn each_length_of_key_seals_as_specified() {
        for (length, tag) in [
            (16, 0x58e2fccefa7e3061367f1d57a4e7455a_u128),
            (24, 0xcd33b28ac773f74ba00ed1f312572435),
            (32, 0x530f8afbc74536b9a963b4f1c4cb738b),
        ] {
            let (key, nonce) = (AesGcm::new(&vec![0; length]).unwrap(), &[0; 12]);
            assert_eq!(key.seal(nonce, b"", b"").unwrap(), tag.to_be_bytes());
            let sealed = key.seal(nonce, b"here", b"text").unwrap();
            assert_eq!(key.open(nonce, b"here", &sealed).unwrap(), b"text");
            assert_eq!(key.open(nonce, b"there", &sealed), None);
        }
        assert!(AesGcm::new(&[0; 20]).is_none());
    }

    /// Case 1 of RFC 5869.
    #[test]
    fn an_expansion_is_as_specified() {
        let halves = |both: [u128; 2]| both.map(u128::to_be_bytes).concat();
        let key = halves([
            0x077709362c2e32df0ddc3f0dc47bba63,
            0x90b6c73bb50f9c3122ec844ad7c2b3e5,
        ]);
        let expanded = halves([
            0x3cb25f25faacd57a90434f64d0362f2a,
            0x2d2d0a90cf1a5a4c5db02d56ecc4c5bf,
        ]);
        assert_eq!(
            hkdf_expand_sha256(&key, &Vec::from_iter(0xf0..=0xf9))[..],
            expanded
        );
    }
}
