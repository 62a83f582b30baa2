//! The library that does the arithmetic. Both have the same interface.

#[cfg(feature = "aws-lc")]
pub(crate) use {
    aws_lc_rs::{aead, digest, hkdf, rand, signature},
    rustls::crypto::aws_lc_rs as tls,
};
#[cfg(not(feature = "aws-lc"))]
pub(crate) use {
    ring::{aead, digest, hkdf, rand, signature},
    rustls::crypto::ring as tls,
};
