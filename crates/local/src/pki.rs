//! A certificate authority of the server's own. Keys are P-256, because making an RSA key takes longer than the whole start.

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Pair {
    /// The certificate.
    pub certificate: String,
    /// Its private key.
    pub key: String,
}

/// What signs the server's certificate and its users'.
pub struct Authority {
    /// Its own certificate and key.
    pub pair: Pair,
    issuer: Issuer<'static, KeyPair>,
}

/// The library's own choice is P-384, which is slow enough to take most of a test server's start.
fn generate_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// A new private key in PEM.
pub fn new_key() -> Result<String, rcgen::Error> {
    generate_key().map(|key| key.serialize_pem())
}

fn named(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params
}

fn authority_params() -> CertificateParams {
    let mut params = named("pintle-ca");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.push(KeyUsagePurpose::KeyCertSign);
    params
}

impl Authority {
    /// A new authority.
    pub fn generate() -> Result<Authority, rcgen::Error> {
        let key = generate_key()?;
        let pair = Pair {
            certificate: authority_params().self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        };
        Ok(Authority {
            pair,
            issuer: Issuer::new(authority_params(), key),
        })
    }

    /// An authority that [`Authority::generate`] made earlier.
    pub fn from_pair(pair: Pair) -> Result<Authority, rcgen::Error> {
        Ok(Authority {
            issuer: Issuer::new(authority_params(), KeyPair::from_pem(&pair.key)?),
            pair,
        })
    }

    /// A serving certificate for host names and IP addresses.
    pub fn serving(&self, names: Vec<String>) -> Result<Pair, rcgen::Error> {
        let mut params = named("pintle");
        params.subject_alt_names = CertificateParams::new(names)?.subject_alt_names;
        self.issue(params, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A client certificate for a user in one group.
    pub fn client(&self, user: &str, group: &str) -> Result<Pair, rcgen::Error> {
        let mut params = named(user);
        params
            .distinguished_name
            .push(DnType::OrganizationName, group);
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(
        &self,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<Pair, rcgen::Error> {
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let key = generate_key()?;
        Ok(Pair {
            certificate: params.signed_by(&key, &self.issuer)?.pem(),
            key: key.serialize_pem(),
        })
    }
}
