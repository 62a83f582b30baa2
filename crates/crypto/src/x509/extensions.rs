//! The extensions that decide what a certificate is good for.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::asn1::{
    self, BIT_STRING, CONSTRUCTED, Element, Elements, IMPLICIT, INTEGER, OCTET_STRING, OID,
    SEQUENCE,
};

/// 2.5.29, under which the standard extensions are numbered.
pub(super) const STANDARD: &[u8] = b"\x55\x1d";
pub(super) const EMAIL: u8 = IMPLICIT + 1;
pub(super) const DNS: u8 = IMPLICIT + 2;
pub(super) const URI: u8 = IMPLICIT + 6;
pub(super) const IP: u8 = IMPLICIT + 7;

pub(super) type Oid = Vec<u8>;

/// Names of the four forms that Go understands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AlternativeNames<Address = IpAddr> {
    /// Host names.
    pub dns: Vec<String>,
    /// E-mail addresses.
    pub emails: Vec<String>,
    /// URIs.
    pub uris: Vec<String>,
    /// IP addresses.
    pub addresses: Vec<Address>,
}

impl<Address> Default for AlternativeNames<Address> {
    fn default() -> Self {
        Self {
            dns: Vec::new(),
            emails: Vec::new(),
            uris: Vec::new(),
            addresses: Vec::new(),
        }
    }
}

impl<Address> AlternativeNames<Address> {
    /// Whether there is no name at all.
    pub fn is_empty(&self) -> bool {
        self.dns.len() + self.emails.len() + self.uris.len() + self.addresses.len() == 0
    }

    /// Adds a GeneralName, and tells whether its form is one of the four.
    fn add(&mut self, name: Element<'_>, address: fn(&[u8]) -> Option<Address>) -> Option<bool> {
        let text = || {
            Some(
                str::from_utf8(name.body)
                    .ok()
                    .filter(|text| text.is_ascii())?
                    .into(),
            )
        };
        match name.tag {
            DNS => self.dns.push(text()?),
            EMAIL => self.emails.push(text()?),
            URI => self.uris.push(text()?),
            IP => self.addresses.push(address(name.body)?),
            _ => return Some(false),
        }
        Some(true)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct CertificateExtensions {
    /// `None` without basic constraints.
    pub is_authority: Option<bool>,
    pub max_intermediates: Option<usize>,
    pub may_not_sign_certificates: bool,
    pub key_id: Option<Vec<u8>>,
    pub extended_usages: Vec<Oid>,
    pub names: AlternativeNames,
    pub permitted: AlternativeNames<IpNet>,
    pub excluded: AlternativeNames<IpNet>,
    pub policies: Vec<Oid>,
    /// The issuer's policy, and the subject's that stands for it.
    pub policy_mappings: Vec<(Oid, Oid)>,
    pub require_explicit_policy: Option<usize>,
    pub inhibit_policy_mapping: Option<usize>,
    pub inhibit_any_policy: Option<usize>,
    /// Whether one is critical and not wholly understood.
    pub has_unhandled: bool,
}

impl CertificateExtensions {
    pub fn read(der: &[u8]) -> Option<Self> {
        let (mut extensions, mut seen) = (Self::default(), HashSet::new());
        Elements::inside(SEQUENCE, der)?.each(|list| {
            let mut extension = list.sequence()?;
            let (oid, is_critical) = (extension.take(OID)?, extension.flag()?);
            let value = extension.take(OCTET_STRING)?;
            let is_handled = match oid.strip_prefix(STANDARD) {
                Some(&[number]) => extensions.add(number, value)?,
                _ => false,
            };
            extensions.has_unhandled |= is_critical && !is_handled;
            seen.insert(oid).then_some(())
        })?;
        Some(extensions)
    }

    /// Takes in a standard extension, and tells whether all of it is understood.
    fn add(&mut self, number: u8, value: &[u8]) -> Option<bool> {
        let items = || Elements::inside(SEQUENCE, value);
        let oid = |elements: &mut Elements<'_>| elements.take(OID).map(Oid::from);
        match number {
            14 => {
                self.key_id = Some(Elements::inside(OCTET_STRING, value)?.0.into());
                return Some(false);
            }
            15 => {
                let bits = Elements::inside(BIT_STRING, value)?.0.get(1..)?;
                let (first, ninth) = (bits.first().unwrap_or(&0), bits.get(1).unwrap_or(&0) >> 7);
                self.may_not_sign_certificates = first | ninth != 0 && first & 0x04 == 0;
            }
            17 => {
                items()?.each(|names| self.names.add(names.any()?, address))?;
                return Some(!self.names.is_empty());
            }
            19 => {
                let mut fields = items()?;
                self.is_authority = Some(fields.flag()?);
                self.max_intermediates = optional_count(&mut fields, INTEGER)?;
            }
            30 => return self.add_name_constraints(items()?),
            // Where revocations are published, which nothing here consults.
            31 => drop(items()?),
            32 => {
                self.policies = items()?.each(|policies| oid(&mut policies.sequence()?))?;
                let distinct: HashSet<_> = self.policies.iter().collect();
                (distinct.len() == self.policies.len()).then_some(())?;
            }
            33 => {
                self.policy_mappings = items()?.each(|mappings| {
                    let mut pair = mappings.sequence()?;
                    Some((oid(&mut pair)?, oid(&mut pair)?))
                })?;
            }
            36 => {
                let mut fields = items()?;
                self.require_explicit_policy = optional_count(&mut fields, IMPLICIT)?;
                self.inhibit_policy_mapping = optional_count(&mut fields, IMPLICIT + 1)?;
            }
            37 => self.extended_usages = items()?.each(oid)?,
            54 => self.inhibit_any_policy = Some(asn1::count(Elements::inside(INTEGER, value)?.0)?),
            _ => return Some(false),
        }
        Some(true)
    }

    fn add_name_constraints(&mut self, mut fields: Elements<'_>) -> Option<bool> {
        let mut understood = Vec::new();
        for (number, names) in [(0, &mut self.permitted), (1, &mut self.excluded)] {
            let subtrees = Elements(fields.optional(CONSTRUCTED + number)?.unwrap_or_default());
            understood.extend(subtrees.each(|trees| names.add(trees.sequence()?.any()?, network))?);
        }
        (fields.0.is_empty() && !understood.is_empty()).then(|| !understood.contains(&false))
    }
}

fn optional_count(fields: &mut Elements<'_>, tag: u8) -> Option<Option<usize>> {
    match fields.optional(tag)? {
        Some(body) => asn1::count(body).map(Some),
        None => Some(None),
    }
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

fn network(bytes: &[u8]) -> Option<IpNet> {
    let (base, mask) = bytes.split_at(bytes.len() / 2);
    IpNet::with_netmask(address(base)?, address(mask)?).ok()
}
