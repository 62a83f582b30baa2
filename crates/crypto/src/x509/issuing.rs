//! Makes certificates.

use std::net::IpAddr;
use std::ops::Range;

use super::certificate::Certificate;
use super::chain::Usage;
use super::extensions::{AlternativeNames, DNS, EMAIL, IP, STANDARD, URI};
use super::name::Name;
use super::signed::Signed;
use crate::asn1::{self, BIT_STRING, CONSTRUCTED, IMPLICIT, OCTET_STRING, OID, SEQUENCE, write};
use crate::keys::{PrivateKey, PublicKey};
use crate::symmetric::{fill_random, sha256};

const TRUE: &[u8] = b"\x01\x01\xff";
/// Bits of the key usage.
const SIGNS: u8 = 0x80;
const ENCIPHERS_KEYS: u8 = 0x20;
const SIGNS_CERTIFICATES: u8 = 0x04;

/// What a certificate is to say about its holder.
#[derive(Clone, Debug)]
pub struct Holder {
    /// Who it is.
    pub subject: Name,
    /// Its other names.
    pub names: AlternativeNames,
    /// Which end of a connection it may be.
    pub usage: Usage,
}

/// An authority's certificate with its key.
#[derive(Clone, Debug)]
pub struct CertificateSigner {
    certificate: Certificate,
    key: PrivateKey,
}

impl CertificateSigner {
    /// A new root. Times are seconds since the epoch.
    pub fn self_signed(subject: &Name, key: PrivateKey, valid: Range<i64>) -> Result<Self, String> {
        let extensions = [
            key_usage(SIGNS | SIGNS_CERTIFICATES),
            extension(19, true, &write(SEQUENCE, &[TRUE])),
            extension(
                14,
                false,
                &write(OCTET_STRING, &[&sha256(&key.public().bits())[..20]]),
            ),
        ];
        let certificate = sign((subject, &key), (subject, key.public()), valid, &extensions)?;
        Ok(Self { certificate, key })
    }

    /// Takes the certificate of `bundle` that `key` belongs to.
    pub fn from_pem(bundle: &[u8], key: &[u8]) -> Result<Self, String> {
        let key = PrivateKey::from_pem(key)?;
        let is_own = |certificate: &Certificate| certificate.key.as_ref() == Some(key.public());
        match Certificate::from_pem(bundle)?.into_iter().find(is_own) {
            Some(certificate) if certificate.is_authority() => Ok(Self { certificate, key }),
            Some(_) => Err("the certificate is not an authority's".into()),
            None => Err("the private key does not belong to the certificate".into()),
        }
    }

    /// The authority's own certificate.
    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    /// A certificate for `key`. It ends no later than the authority's own.
    pub fn issue(
        &self,
        holder: &Holder,
        key: &PublicKey,
        valid: Range<i64>,
    ) -> Result<Certificate, String> {
        let own = &self.certificate;
        if own.not_after <= valid.start {
            return Err("the certificate authority has expired".into());
        }
        let is_rsa = matches!(key, PublicKey::Rsa { .. });
        let mut extensions = vec![
            key_usage(if is_rsa {
                SIGNS | ENCIPHERS_KEYS
            } else {
                SIGNS
            }),
            extension(
                37,
                false,
                &write(SEQUENCE, &[&write(OID, &[holder.usage.oid()])]),
            ),
            extension(19, true, &write(SEQUENCE, &[])),
        ];
        if let Some(id) = &own.extensions.key_id {
            extensions.push(extension(
                35,
                false,
                &write(SEQUENCE, &[&write(IMPLICIT, &[id])]),
            ));
        }
        if !holder.names.is_empty() {
            extensions.push(extension(17, false, &general_names(&holder.names)));
        }
        let valid = valid.start..valid.end.min(own.not_after);
        sign(
            (&own.subject, &self.key),
            (&holder.subject, key),
            valid,
            &extensions,
        )
    }
}

fn sign(
    (issuer, signing_key): (&Name, &PrivateKey),
    (subject, key): (&Name, &PublicKey),
    valid: Range<i64>,
    extensions: &[Vec<u8>],
) -> Result<Certificate, String> {
    let mut serial = [0; 16];
    fill_random(&mut serial).ok_or("the system has no random numbers")?;
    let [start, end] = [valid.start, valid.end].map(asn1::write_time);
    let (start, end) = start.zip(end).ok_or("a certificate cannot last so long")?;
    let der = Signed::write(signing_key, |algorithm| {
        let fields: [&[u8]; _] = [
            &write(CONSTRUCTED, &[&asn1::write_unsigned(&[2])]),
            &asn1::write_unsigned(&serial),
            algorithm,
            issuer.der(),
            &write(SEQUENCE, &[&start, &end]),
            subject.der(),
            &key.to_der(),
            &write(
                CONSTRUCTED + 3,
                &[&write(SEQUENCE, &[&extensions.concat()])],
            ),
        ];
        write(SEQUENCE, &fields)
    });
    Certificate::from_der(&der.ok_or("the authority's key cannot sign")?)
}

fn extension(number: u8, is_critical: bool, value: &[u8]) -> Vec<u8> {
    let critical = if is_critical { TRUE } else { &[] };
    write(
        SEQUENCE,
        &[
            &write(OID, &[STANDARD, &[number]]),
            critical,
            &write(OCTET_STRING, &[value]),
        ],
    )
}

fn key_usage(bits: u8) -> Vec<u8> {
    extension(
        15,
        true,
        &write(BIT_STRING, &[&[bits.trailing_zeros() as u8, bits]]),
    )
}

fn general_names(names: &AlternativeNames) -> Vec<u8> {
    let texts = [
        (DNS, &names.dns),
        (EMAIL, &names.emails),
        (URI, &names.uris),
    ];
    let texts = texts
        .iter()
        .flat_map(|(tag, names)| names.iter().map(|name| write(*tag, &[name.as_bytes()])));
    let addresses = names
        .addresses
        .iter()
        .map(|address| match address.to_canonical() {
            IpAddr::V4(address) => write(IP, &[&address.octets()]),
            IpAddr::V6(address) => write(IP, &[&address.octets()]),
        });
    write(
        SEQUENCE,
        &[&Vec::from_iter(texts.chain(addresses).flatten())],
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::verify_chain;

    #[test]
    fn what_is_issued_verifies_until_its_authority_ends() {
        // Both encodings of time are used: they change in 2050.
        let (now, end) = (1_800_000_000, 2_600_000_000);
        let key = |pem: &str| PrivateKey::from_pem(pem.as_bytes()).unwrap();
        let (own, other) = (
            PrivateKey::generate_pem().unwrap(),
            PrivateKey::generate_pem().unwrap(),
        );
        let root =
            CertificateSigner::self_signed(&Name::new("root", []), key(&own), now..end).unwrap();
        let bundle = root.certificate().to_pem();
        assert!(CertificateSigner::from_pem(bundle.as_bytes(), other.as_bytes()).is_err());
        let signer = CertificateSigner::from_pem(bundle.as_bytes(), own.as_bytes()).unwrap();

        let holder = Holder {
            subject: Name::new("zoë", ["a", "b*"]),
            names: AlternativeNames {
                dns: vec!["a.test".into()],
                addresses: vec![[10, 0, 0, 1].into(), [1_u16; 8].into()],
                ..AlternativeNames::default()
            },
            usage: Usage::Client,
        };
        let leaf = [signer
            .issue(&holder, key(&other).public(), now..end + 1)
            .unwrap()];
        assert_eq!(
            (&leaf[0].subject, leaf[0].names()),
            (&holder.subject, &holder.names)
        );
        assert_eq!((leaf[0].not_before, leaf[0].not_after), (now, end));
        let roots = [root.certificate().clone()];
        assert_eq!(verify_chain(&leaf, &roots, Usage::Client, now), Ok(()));
        assert!(verify_chain(&leaf, &roots, Usage::Server, now).is_err());
        assert!(
            CertificateSigner::from_pem(leaf[0].to_pem().as_bytes(), other.as_bytes()).is_err()
        );
        assert!(
            signer
                .issue(&holder, key(&other).public(), end..end + 1)
                .is_err()
        );
    }
}
