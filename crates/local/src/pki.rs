//! Certificate authorities of the server's own, and what they issue.

use std::ops::Range;
use std::time::Duration;

use pintle_crypto::keys::PrivateKey;
use pintle_crypto::x509::{AlternativeNames, Certificate, CertificateSigner, Holder, Name, Usage};
use pintle_net::{Identity, Reloaded};
use pintle_value::random;
use pintle_value::time::Time;

/// How long the server's and the administrator's certificates last.
pub const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const AUTHORITY_YEARS: u32 = 10;
/// For clocks that are behind.
const BACKDATE_SECONDS: i64 = 3600;

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Pair {
    /// The certificate.
    pub certificate: String,
    /// Its private key.
    pub key: String,
}

/// What signs the server's certificate and its users'.
#[derive(Clone)]
pub struct Authority {
    /// Its key, and every certificate that is trusted: its own and, during a rotation, another.
    pub pair: Pair,
    signer: CertificateSigner,
}

impl Authority {
    /// The authority of a new cluster.
    pub fn generate() -> Result<Authority, String> {
        Authority::named("pintle-ca", &format!("pintle-{}", &random::uid()[..6]))
    }

    /// One that can take this one's place.
    pub fn successor(&self) -> Result<Authority, String> {
        Authority::named(
            &format!("pintle-ca@{}", Time::now().unix()),
            &self.cluster_name(),
        )
    }

    /// One for the certificate with which this cluster's server vouches for users.
    pub fn for_front_proxy(&self) -> Result<Authority, String> {
        Authority::named("pintle-front-proxy-ca", &self.cluster_name())
    }

    fn named(common_name: &str, cluster: &str) -> Result<Authority, String> {
        let (subject, key) = (
            Name::new(common_name, [cluster]),
            PrivateKey::generate_pem()?,
        );
        let valid = from_now(YEAR * AUTHORITY_YEARS);
        let signer =
            CertificateSigner::self_signed(&subject, PrivateKey::from_pem(key.as_bytes())?, valid)?;
        let certificate = signer.certificate().to_pem();
        Ok(Authority {
            pair: Pair { certificate, key },
            signer,
        })
    }

    /// An authority that was made earlier, or elsewhere.
    pub fn from_pair(pair: Pair) -> Result<Authority, String> {
        let signer = CertificateSigner::from_pem(pair.certificate.as_bytes(), pair.key.as_bytes())?;
        Ok(Authority { pair, signer })
    }

    /// What signs.
    pub fn signer(&self) -> &CertificateSigner {
        &self.signer
    }

    /// A name that tells this cluster from others in a merged kubeconfig. It outlasts rotations.
    pub fn cluster_name(&self) -> String {
        let own = self.signer.certificate();
        let stated = own
            .subject
            .organizations()
            .find(|name| name.starts_with("pintle-"));
        let [a, b, c, ..] = pintle_crypto::sha256(own.der());
        stated.map_or_else(|| format!("pintle-{a:02x}{b:02x}{c:02x}"), String::from)
    }

    /// A new key, and a certificate for it.
    pub fn issue(&self, holder: &Holder, lifetime: Duration) -> Result<Pair, String> {
        let own = self.signer.certificate();
        if own.not_after <= Time::now().unix() {
            return Err(format!(
                "the authority {} has expired: see `pintle rotate --help`",
                own.subject.common_name()
            ));
        }
        let key = PrivateKey::generate_pem()?;
        let public = PrivateKey::from_pem(key.as_bytes())?.public().clone();
        let certificate = self
            .signer
            .issue(holder, &public, from_now(lifetime))?
            .to_pem();
        Ok(Pair { certificate, key })
    }

    /// An identity for the server itself, which is issued again well before it ends.
    pub fn identity(
        &self,
        holder: Holder,
        lifetime: Duration,
    ) -> Result<Reloaded<Identity>, String> {
        let (authority, end) = (self.clone(), self.signer.certificate().not_after);
        let issue = move || {
            let pair = authority.issue(&holder, lifetime)?;
            Identity::from_pem(pair.certificate.as_bytes(), pair.key.as_bytes())
        };
        Ok(Reloaded::renewed(issue()?, move |identity| {
            let leaf = identity.leaf();
            (leaf.not_after < end && is_worn(leaf)).then(|| issue().ok())?
        }))
    }
}

/// Whether two thirds of a certificate's time have passed.
pub fn is_worn(certificate: &Certificate) -> bool {
    let Certificate {
        not_before,
        not_after,
        ..
    } = certificate;
    Time::now().unix() > not_after - (not_after - not_before) / 3
}

fn from_now(lifetime: Duration) -> Range<i64> {
    let now = Time::now().unix();
    now - BACKDATE_SECONDS..now.saturating_add_unsigned(lifetime.as_secs())
}

/// A server with these host names and IP addresses.
pub fn server(names: impl IntoIterator<Item = String>) -> Result<Holder, String> {
    let mut all = AlternativeNames::default();
    for name in names {
        let is_label = |label: &str| {
            !label.is_empty()
                && label
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        match name.parse() {
            Ok(address) if all.addresses.contains(&address) => {}
            Ok(address) => all.addresses.push(address),
            Err(_) if name.trim_start_matches("*.").split('.').all(is_label) => all.dns.push(name),
            Err(_) => return Err(format!("{name:?} is neither a host name nor an IP address")),
        }
    }
    Ok(Holder {
        subject: Name::new("pintle", []),
        names: all,
        usage: Usage::Server,
    })
}

/// A user in some groups.
pub fn client<'a>(user: &'a str, groups: impl IntoIterator<Item = &'a str>) -> Holder {
    Holder {
        subject: Name::new(user, groups),
        names: AlternativeNames::default(),
        usage: Usage::Client,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_identity_is_issued_again_once_it_is_worn() {
        let authority = Authority::generate().unwrap();
        // With its backdating, one that lasts a minute is worn from the start.
        for (lifetime, is_kept) in [(YEAR, true), (Duration::from_secs(60), false)] {
            let identity = authority.identity(client("a", []), lifetime).unwrap();
            assert_eq!(identity.get().leaf() == identity.get().leaf(), is_kept);
        }
    }

    #[test]
    fn a_cluster_keeps_its_name_and_no_other_has_it() {
        let [first, other] = [(); 2].map(|()| Authority::generate().unwrap());
        assert_eq!(
            first.successor().unwrap().cluster_name(),
            first.cluster_name()
        );
        assert_ne!(other.cluster_name(), first.cluster_name());
    }
}
