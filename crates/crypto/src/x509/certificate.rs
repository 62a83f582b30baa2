//! One certificate.

use super::extensions::{AlternativeNames, CertificateExtensions};
use super::host_names;
use super::name::Name;
use super::signed::Signed;
use crate::asn1::{self, CONSTRUCTED, Elements, IMPLICIT, INTEGER, SEQUENCE};
use crate::keys::PublicKey;
use crate::pem;

/// A certificate that has been read. Nothing in it is to be believed before its chain is verified.
#[derive(Clone, Debug)]
pub struct Certificate {
    /// Whom it is about.
    pub subject: Name,
    /// Who signed it.
    pub issuer: Name,
    /// The first second, since the epoch, in which it is valid.
    pub not_before: i64,
    /// The last such second.
    pub not_after: i64,
    /// `None` for an algorithm that is not supported.
    pub key: Option<PublicKey>,
    der: Vec<u8>,
    pub(super) signed: Signed,
    /// `false` for versions 1 and 2, which have no extensions.
    pub(super) is_version_3: bool,
    pub(super) extensions: CertificateExtensions,
}

impl PartialEq for Certificate {
    fn eq(&self, other: &Self) -> bool {
        self.der == other.der
    }
}

impl Certificate {
    /// Reads one certificate.
    pub fn from_der(der: &[u8]) -> Result<Self, String> {
        Self::read(der).ok_or_else(|| "x509: malformed certificate".into())
    }

    /// The certificates of a PEM file, which must hold at least one and none that is malformed.
    pub fn from_pem(text: &[u8]) -> Result<Vec<Self>, String> {
        let read = |(certificate, number): (Result<Self, String>, usize)| {
            certificate.map_err(|error| format!("certificate {number} cannot be read: {error}"))
        };
        let certificates: Vec<_> = Self::each_in_pem(text)
            .zip(1..)
            .map(read)
            .collect::<Result<_, _>>()?;
        if certificates.is_empty() {
            return Err("no PEM certificate was found".into());
        }
        Ok(certificates)
    }

    /// What each certificate block of a PEM file holds.
    pub fn each_in_pem(text: &[u8]) -> impl Iterator<Item = Result<Self, String>> {
        pem::blocks_of_file(text)
            .filter(|block| block.label == "CERTIFICATE" && !block.has_headers)
            .map(|block| Self::from_der(&block.der))
    }

    fn read(der: &[u8]) -> Option<Self> {
        let signed = Signed::read(der)?;
        let mut fields = Elements::inside(SEQUENCE, &signed.content)?;
        let version = match fields.optional(CONSTRUCTED)? {
            Some(field) => asn1::count(Elements::inside(INTEGER, field)?.0)?,
            None => 0,
        };
        asn1::unsigned(fields.take(INTEGER)?)?;
        (version <= 2 && fields.take(SEQUENCE)? == signed.algorithm).then_some(())?;
        let (issuer, mut validity) = (Name::read(&mut fields)?, fields.sequence()?);
        let subject = Name::read(&mut fields)?;
        let key = PublicKey::from_der(fields.element(SEQUENCE)?.raw);
        // The issuer's and the subject's unique ids.
        fields.optional(IMPLICIT + 1)?;
        fields.optional(IMPLICIT + 2)?;
        let extensions = match fields.optional(CONSTRUCTED + 3)? {
            Some(extensions) if version == 2 => CertificateExtensions::read(extensions)?,
            _ => CertificateExtensions::default(),
        };
        Some(Self {
            subject,
            issuer,
            not_before: validity.time()?,
            not_after: validity.time()?,
            key,
            der: der.into(),
            is_version_3: version == 2,
            extensions,
            signed,
        })
    }

    /// Its encoding.
    pub fn der(&self) -> &[u8] {
        &self.der
    }

    /// Its encoding, as a PEM block.
    pub fn to_pem(&self) -> String {
        pem::encode("CERTIFICATE", &self.der)
    }

    /// The subject's alternative names.
    pub fn names(&self) -> &AlternativeNames {
        &self.extensions.names
    }

    /// Whether it says that it is an authority's.
    pub fn is_authority(&self) -> bool {
        self.extensions.is_authority == Some(true)
    }

    /// Checks that it is for a host name or an IP address. The common name does not count.
    pub fn check_host(&self, host: &str) -> Result<(), String> {
        host_names::check(self.names(), self.subject.common_name(), host)
    }
}
