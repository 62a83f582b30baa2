//! Trusted authorities, and the checking of certificate chains against them.
//!
//! webpki decides, but for four kinds of leaf that it refuses on principle and that clusters rely on
//! because Go accepts them: version 1, `CA:TRUE`, "any" extended key usage, and a leaf that is itself
//! in the bundle. Those take a second, narrower path.

use std::path::Path;

use rustls::pki_types::{CertificateDer, UnixTime};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::ParsedExtension;
use x509_parser::oid_registry::{OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA};
use x509_parser::x509::X509Version;

use crate::{ConfigError, Reloaded, pem};

/// A peer's chain may be this long. It bounds the signatures that a stranger can have checked.
const MAX_CHAIN: usize = 10;

/// What a certificate is presented for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// A client proves who it is.
    Client,
    /// A server proves who it is.
    Server,
}

/// A bundle of trusted certificates.
#[derive(Clone, Debug, Default)]
pub struct Roots(Vec<CertificateDer<'static>>);

impl Roots {
    /// Reads a bundle, which must hold at least one certificate.
    pub fn from_pem(bundle: &[u8]) -> Result<Self, String> {
        pem::certificates(bundle).map(Self)
    }

    /// A bundle that follows a file.
    pub fn from_file(path: &Path) -> Result<Reloaded<Self>, ConfigError> {
        Reloaded::file(path, Self::from_pem)
    }

    /// The operating system's authorities.
    pub(crate) fn of_system() -> Self {
        Self(rustls_native_certs::load_native_certs().certs)
    }

    /// These and the others, without repeats and without those that have expired.
    pub fn merged(mut self, others: Self) -> Self {
        for other in others.0 {
            if !self.0.contains(&other) {
                self.0.push(other);
            }
        }
        let now = UnixTime::now().as_secs() as i64;
        self.0.retain(|root| {
            parse(root).is_some_and(|root| now <= root.validity().not_after.timestamp())
        });
        self
    }

    /// The bundle as PEM.
    pub fn to_pem(&self) -> String {
        self.0
            .iter()
            .map(|certificate| pem::encode("CERTIFICATE", certificate))
            .collect()
    }

    /// Checks that `chain`, leaf first, leads to one of these and is valid for `usage` at `now`.
    /// It does not check a server's name.
    pub fn verify(
        &self,
        chain: &[CertificateDer<'_>],
        usage: Usage,
        now: UnixTime,
    ) -> Result<(), String> {
        let (leaf, intermediates) = chain.split_first().ok_or("no certificate was presented")?;
        if chain.len() > MAX_CHAIN {
            return Err(format!("the chain is longer than {MAX_CHAIN} certificates"));
        }
        let parsed = parse(leaf).ok_or("the certificate cannot be read")?;
        check_own(&parsed, usage, now)?;
        if self.0.iter().any(|root| **root == **leaf) {
            return Ok(());
        }
        // webpki takes an anchor on trust; Go also wants it to be in date, and an authority.
        let roots: Vec<_> = self
            .0
            .iter()
            .filter_map(|der| Some((der, parse(der)?)))
            .collect();
        let may_sign =
            |root: &X509Certificate<'_>| root.version == X509Version::V1 || is_authority(root);
        let roots = roots
            .into_iter()
            .filter(|(_, root)| may_sign(root) && is_current(root, now) && allows(root, usage));
        let (anchors, roots): (Vec<_>, Vec<_>) = roots.unzip();
        if parsed.version == X509Version::V1 || parsed.is_ca() || has_any_usage(&parsed) {
            let intermediates: Vec<_> = intermediates.iter().filter_map(parse).collect();
            return verify_in_order(&parsed, &intermediates, &roots, usage, now);
        }
        verify_with_webpki(leaf, intermediates, &anchors, usage, now).map_err(|error| match error {
            webpki::Error::UnknownIssuer => UNKNOWN_AUTHORITY.into(),
            error => format!("the certificate chain is invalid: {error}"),
        })
    }
}

const UNKNOWN_AUTHORITY: &str = "certificate signed by unknown authority";

fn verify_with_webpki(
    leaf: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    roots: &[&CertificateDer<'_>],
    usage: Usage,
    now: UnixTime,
) -> Result<(), webpki::Error> {
    let anchors: Vec<_> = roots
        .iter()
        .filter_map(|root| webpki::anchor_from_trusted_cert(root).ok())
        .collect();
    let usage = match usage {
        Usage::Client => webpki::KeyUsage::client_auth(),
        Usage::Server => webpki::KeyUsage::server_auth(),
    };
    let leaf = webpki::EndEntityCert::try_from(leaf)?;
    leaf.verify_for_usage(
        webpki::ALL_VERIFICATION_ALGS,
        &anchors,
        intermediates,
        now,
        usage,
        None,
        None,
    )
    .map(drop)
}

/// The narrow path: intermediates must come in order, and no authority may have name constraints.
fn verify_in_order(
    leaf: &X509Certificate<'_>,
    intermediates: &[X509Certificate<'_>],
    roots: &[X509Certificate<'_>],
    usage: Usage,
    now: UnixTime,
) -> Result<(), String> {
    let mut child = leaf;
    for depth in 0..=intermediates.len() {
        if roots.iter().any(|root| has_issued(root, child, depth)) {
            return Ok(());
        }
        let Some(parent) = intermediates.get(depth) else {
            break;
        };
        if !is_authority(parent) || !has_issued(parent, child, depth) {
            break;
        }
        check_own(parent, usage, now)?;
        child = parent;
    }
    Err(UNKNOWN_AUTHORITY.into())
}

/// `below` is the number of intermediates between `parent` and the leaf.
fn has_issued(parent: &X509Certificate<'_>, child: &X509Certificate<'_>, below: usize) -> bool {
    let limit = parent
        .basic_constraints()
        .ok()
        .flatten()
        .and_then(|found| found.value.path_len_constraint);
    parent.subject().as_raw() == child.issuer().as_raw()
        && limit.is_none_or(|limit| below <= limit as usize)
        && matches!(parent.name_constraints(), Ok(None))
        && ![OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA]
            .contains(&child.signature_algorithm.algorithm)
        && child.verify_signature(Some(parent.public_key())).is_ok()
}

/// What can be told of a certificate without its issuer.
fn check_own(certificate: &X509Certificate<'_>, usage: Usage, now: UnixTime) -> Result<(), String> {
    if !is_current(certificate, now) {
        let validity = certificate.validity();
        return Err(format!(
            "certificate has expired or is not yet valid: it is good from {} to {}",
            validity.not_before, validity.not_after
        ));
    }
    if !allows(certificate, usage) {
        return Err("the certificate's extended key usage does not allow this use".into());
    }
    let is_understood = |extension: &ParsedExtension<'_>| {
        use ParsedExtension::{
            BasicConstraints, CertificatePolicies, ExtendedKeyUsage, KeyUsage,
            SubjectAlternativeName,
        };
        matches!(
            extension,
            BasicConstraints(_)
                | CertificatePolicies(_)
                | ExtendedKeyUsage(_)
                | KeyUsage(_)
                | SubjectAlternativeName(_)
        )
    };
    match certificate
        .iter_extensions()
        .find(|found| found.critical && !is_understood(found.parsed_extension()))
    {
        Some(extension) => Err(format!(
            "the certificate has the unknown critical extension {}",
            extension.oid
        )),
        None => Ok(()),
    }
}

fn parse<'a>(der: &'a CertificateDer<'_>) -> Option<X509Certificate<'a>> {
    x509_parser::parse_x509_certificate(der)
        .ok()
        .filter(|(rest, _)| rest.is_empty())
        .map(|(_, parsed)| parsed)
}

fn is_current(certificate: &X509Certificate<'_>, now: UnixTime) -> bool {
    let validity = certificate.validity();
    (validity.not_before.timestamp()..=validity.not_after.timestamp())
        .contains(&(now.as_secs() as i64))
}

fn is_authority(certificate: &X509Certificate<'_>) -> bool {
    let may_sign = certificate
        .key_usage()
        .is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()));
    certificate.version == X509Version::V3 && certificate.is_ca() && may_sign
}

fn has_any_usage(certificate: &X509Certificate<'_>) -> bool {
    certificate
        .extended_key_usage()
        .is_ok_and(|found| found.is_some_and(|found| found.value.any))
}

fn allows(certificate: &X509Certificate<'_>, usage: Usage) -> bool {
    match certificate.extended_key_usage() {
        Ok(Some(found)) if usage == Usage::Client => found.value.any || found.value.client_auth,
        Ok(Some(found)) => found.value.any || found.value.server_auth,
        Ok(None) => true,
        Err(_) => false,
    }
}
