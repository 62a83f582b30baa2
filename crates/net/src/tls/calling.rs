//! The TLS configuration of calls.

use std::fmt::Debug;
use std::sync::Arc;

use rustls::client::{ResolvesClientCert, Resumption};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, SignatureScheme};

use super::identity::Identity;
use super::roots::Trust;
use super::verifiers::ServerVerifier;
use crate::reload::Reloaded;

/// A source of a client's certificate.
pub(crate) trait Presents: Debug + Send + Sync {
    /// The certificate for a handshake that is under way.
    fn identity(&self) -> Option<Arc<Identity>>;
}

impl Presents for Reloaded<Identity> {
    fn identity(&self) -> Option<Arc<Identity>> {
        Some(self.get())
    }
}

pub(crate) fn client_config(
    trust: Trust,
    own: Option<Arc<dyn Presents>>,
) -> Result<ClientConfig, rustls::Error> {
    let mut config = ClientConfig::builder_with_provider(Arc::new(pintle_crypto::tls::provider()))
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(ServerVerifier::new(trust)))
        .with_client_cert_resolver(Arc::new(Resolver(own)));
    // A resumed session would outlive a change of certificate or authority.
    config.resumption = Resumption::disabled();
    Ok(config)
}

#[derive(Debug)]
struct Resolver(Option<Arc<dyn Presents>>);

impl ResolvesClientCert for Resolver {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.0.as_ref()?.identity()?.certified.clone())
    }

    fn has_certs(&self) -> bool {
        self.0.is_some()
    }
}
