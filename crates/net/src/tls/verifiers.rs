//! What rustls asks about a peer during a handshake.

use std::sync::{Arc, OnceLock};

use pintle_crypto::tls::{signature_schemes, verifies_handshake};
use pintle_crypto::x509::{Certificate, Usage};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use super::bare_hello;
use super::roots::{Roots, Trust};

type Signed = Result<HandshakeSignatureValid, Error>;

/// Checks that a peer holds its certificate's key.
fn check_possession(
    is_tls13: bool,
    message: &[u8],
    leaf: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
) -> Signed {
    let leaf = Certificate::from_der(leaf).or(Err(CertificateError::BadEncoding))?;
    leaf.key
        .filter(|key| verifies_handshake(key, is_tls13, signed.scheme, message, signed.signature()))
        .map(|_| HandshakeSignatureValid::assertion())
        .ok_or(CertificateError::BadSignature.into())
}

/// Asks clients for a certificate and accepts any whose key they hold. The authenticators check the
/// chain later, so that a bad one gets a 401 or falls back on a token instead of a broken connection.
#[derive(Debug)]
pub(super) struct AnyClient {
    /// By these, a client with several certificates chooses one.
    pub authorities: Vec<DistinguishedName>,
    /// Whether the connections' hellos have been through [`bare_hello::complete`].
    pub completes_hellos: bool,
}

impl ClientCertVerifier for AnyClient {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.authorities
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        let as_sent = self.completes_hellos.then(|| bare_hello::as_sent(message));
        check_possession(
            false,
            as_sent.flatten().as_deref().unwrap_or(message),
            leaf,
            signed,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        check_possession(true, message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        signature_schemes()
    }
}

/// Checks the servers that a client calls.
#[derive(Debug)]
pub(super) struct ServerVerifier {
    trust: Trust,
    system: OnceLock<Roots>,
}

impl ServerVerifier {
    pub fn new(trust: Trust) -> Self {
        Self {
            trust,
            system: OnceLock::new(),
        }
    }
}

/// Why a server is not trusted.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Distrust(String);

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let check = |roots: &Roots| {
            let chain = [leaf].into_iter().chain(intermediates);
            let chain: Vec<_> = chain
                .map(|der| Certificate::from_der(der))
                .collect::<Result<_, _>>()?;
            chain[0].check_host(&name.to_str())?;
            roots.verify(&chain, Usage::Server)
        };
        let verdict = match &self.trust {
            Trust::Anyone => Ok(()),
            Trust::System => check(self.system.get_or_init(Roots::of_system)),
            Trust::Roots(roots) => check(&roots.get()),
        };
        verdict
            .map(|()| ServerCertVerified::assertion())
            .map_err(|why| {
                CertificateError::Other(rustls::OtherError(Arc::new(Distrust(why)))).into()
            })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        check_possession(false, message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        check_possession(true, message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        signature_schemes()
    }
}
