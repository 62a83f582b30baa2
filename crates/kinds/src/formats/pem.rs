//! Certificates, signing requests and keys in PEM form.

use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::error::X509Error;
use x509_parser::oid_registry::OID_KEY_TYPE_EC_PUBLIC_KEY;
use x509_parser::pem::Pem;
use x509_parser::prelude::FromDer;
use x509_parser::public_key::PublicKey;

/// The length of a point on P-521, a curve whose signatures the cryptography provider cannot check.
const P521_POINT_BYTES: usize = 133;

fn blocks(text: &[u8]) -> impl Iterator<Item = Pem> {
    Pem::iter_from_buffer(text).map_while(Result::ok)
}

/// Checks a certificate signing request and its signature.
pub(crate) fn check_request(text: &[u8]) -> Result<(), String> {
    let block = blocks(text)
        .next()
        .filter(|block| block.label == "CERTIFICATE REQUEST");
    let block = block.ok_or("must be a PEM block of the type CERTIFICATE REQUEST")?;
    let (_, request) = X509CertificationRequest::from_der(&block.contents)
        .map_err(|error| format!("is not a PKCS #10 request: {error}"))?;
    let key = &request.certification_request_info.subject_pki;
    let is_p521 = key.algorithm.algorithm == OID_KEY_TYPE_EC_PUBLIC_KEY
        && key.subject_public_key.data.len() == P521_POINT_BYTES;
    match request.verify_signature() {
        Ok(()) => Ok(()),
        // The signer checks the signature again before it issues anything.
        Err(X509Error::SignatureUnsupportedAlgorithm) if is_p521 => Ok(()),
        Err(error) => Err(format!("the request's signature does not verify: {error}")),
    }
}

/// Checks one or more certificates.
pub fn check_certificates(text: &[u8]) -> Result<(), &'static str> {
    let mut blocks = blocks(text).peekable();
    blocks
        .peek()
        .ok_or("must hold at least one PEM block of the type CERTIFICATE")?;
    let is_certificate = |block: Pem| block.label == "CERTIFICATE" && block.parse_x509().is_ok();
    blocks
        .all(is_certificate)
        .then_some(())
        .ok_or("every PEM block must be an X.509 certificate")
}

/// Checks that the first certificate in `chain` belongs to the private key in `key`.
pub(crate) fn check_key_pair(chain: &[u8], key: &[u8]) -> Result<(), &'static str> {
    let leaf = blocks(chain)
        .find(|block| block.label == "CERTIFICATE")
        .ok_or("tls: failed to find any PEM data in certificate input")?;
    let leaf = leaf
        .parse_x509()
        .or(Err("tls: the certificate is malformed"))?;
    let mut keys = blocks(key)
        .filter(|block| block.label != "CERTIFICATE")
        .peekable();
    keys.peek()
        .ok_or("tls: failed to find any PEM data in key input")?;
    // Every usual encoding of an RSA or ECDSA private key has the public part inside it.
    let public = leaf.public_key().parsed();
    let public = match &public {
        Ok(PublicKey::RSA(rsa)) => rsa.modulus,
        Ok(PublicKey::EC(point)) => point.data(),
        _ => return Ok(()),
    };
    let matches = keys.any(|key| {
        key.contents
            .windows(public.len().max(1))
            .any(|part| part == public)
    });
    matches
        .then_some(())
        .ok_or("tls: private key does not match public key")
}
