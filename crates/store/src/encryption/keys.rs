//! The three ciphers. A value is `k8s:enc:PROVIDER:v1:KEY:`, a random nonce, and the ciphertext.

use aes::{Aes128, Aes192, Aes256};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{
    BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, KeyInit, KeyIvInit,
};
use crypto_secretbox::XSalsa20Poly1305;
use crypto_secretbox::aead::{Aead, KeyInit as _};
use pintle_crypto::{AesGcm, fill_random};

use crate::KeyMark;

pub(super) struct Key {
    pub mark: KeyMark,
    prefix: String,
    algorithm: Algorithm,
}

enum Algorithm {
    Cbc(Vec<u8>),
    Gcm(AesGcm),
    Secretbox(XSalsa20Poly1305),
}

impl Key {
    /// An error says what length the secret should have.
    pub fn new(provider: &str, name: &str, secret: &[u8]) -> Result<Self, &'static str> {
        let algorithm = match provider {
            "aescbc" if matches!(secret.len(), 16 | 24 | 32) => Algorithm::Cbc(secret.into()),
            "aescbc" => return Err("16, 24 or 32"),
            "aesgcm" => Algorithm::Gcm(AesGcm::new(secret).ok_or("16, 24 or 32")?),
            _ => Algorithm::Secretbox(XSalsa20Poly1305::new_from_slice(secret).map_err(|_| "32")?),
        };
        let prefix = format!("k8s:enc:{provider}:v1:{name}:");
        Ok(Self {
            mark: KeyMark::of(&[prefix.as_bytes(), secret].concat()),
            prefix,
            algorithm,
        })
    }

    fn nonce_length(&self) -> usize {
        match self.algorithm {
            Algorithm::Cbc(_) => 16,
            Algorithm::Gcm(_) => 12,
            Algorithm::Secretbox(_) => 24,
        }
    }

    pub fn seal(&self, etcd_key: &str, plain: &[u8]) -> Option<Vec<u8>> {
        let nonce = &mut [0; 24][..self.nonce_length()];
        fill_random(nonce)?;
        let sealed = match &self.algorithm {
            Algorithm::Cbc(secret) if secret.len() == 16 => {
                seal_cbc::<Aes128>(secret, nonce, plain)?
            }
            Algorithm::Cbc(secret) if secret.len() == 24 => {
                seal_cbc::<Aes192>(secret, nonce, plain)?
            }
            Algorithm::Cbc(secret) => seal_cbc::<Aes256>(secret, nonce, plain)?,
            Algorithm::Gcm(key) => key.seal(nonce.first_chunk()?, etcd_key.as_bytes(), plain)?,
            Algorithm::Secretbox(key) => key.encrypt((&*nonce).into(), plain).ok()?,
        };
        Some([self.prefix.as_bytes(), nonce, &sealed].concat())
    }

    pub fn open(&self, etcd_key: &str, stored: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = stored
            .strip_prefix(self.prefix.as_bytes())?
            .split_at_checked(self.nonce_length())?;
        match &self.algorithm {
            Algorithm::Cbc(secret) if secret.len() == 16 => {
                open_cbc::<Aes128>(secret, nonce, sealed)
            }
            Algorithm::Cbc(secret) if secret.len() == 24 => {
                open_cbc::<Aes192>(secret, nonce, sealed)
            }
            Algorithm::Cbc(secret) => open_cbc::<Aes256>(secret, nonce, sealed),
            Algorithm::Gcm(key) => key.open(nonce.first_chunk()?, etcd_key.as_bytes(), sealed),
            Algorithm::Secretbox(key) => key.decrypt(nonce.into(), sealed).ok(),
        }
    }
}

fn seal_cbc<C: BlockCipherEncrypt + KeyInit>(
    secret: &[u8],
    iv: &[u8],
    plain: &[u8],
) -> Option<Vec<u8>> {
    Some(
        cbc::Encryptor::<C>::new_from_slices(secret, iv)
            .ok()?
            .encrypt_padded_vec::<Pkcs7>(plain),
    )
}

fn open_cbc<C: BlockCipherDecrypt + KeyInit>(
    secret: &[u8],
    iv: &[u8],
    sealed: &[u8],
) -> Option<Vec<u8>> {
    cbc::Decryptor::<C>::new_from_slices(secret, iv)
        .ok()?
        .decrypt_padded_vec::<Pkcs7>(sealed)
        .ok()
}
