//! TLS material, reloaded files and outgoing HTTP.

mod client;
mod config_file;
mod endpoint;
mod error;
mod kubeconfig;
pub mod pem;
mod pool;
mod reload;
mod roots;
mod serving;
#[cfg(test)]
mod tests;
mod verifiers;

pub use client::{Body, Client, ClientOptions, Reply, Trust, full};
pub use config_file::{check_fields, parse_config, read_config};
pub use endpoint::Endpoint;
pub use error::{CallError, ConfigError, Stage};
pub use kubeconfig::{Kubeconfig, Remote};
pub use pem::Identity;
pub use reload::Reloaded;
pub use roots::{Roots, Usage};
pub use rustls::pki_types::CertificateDer;
pub use serving::{TlsOptions, server_config};

/// The cryptography behind every TLS connection.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it builds and \
         starts far faster than aws-lc"
)]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    use rustls::crypto::ring::{default_provider, kx_group};
    rustls::crypto::CryptoProvider {
        // Cheapest first: P-384 would add milliseconds to each connection that this side opens.
        kx_groups: vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1],
        ..default_provider()
    }
}
