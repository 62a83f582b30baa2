//! Client certificates, checked after the handshake.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use pintle_net::{CertificateDer, ConfigError, Reloaded, Roots, Usage};
use pintle_release::{Features, Gate};
use pintle_request::User;
use pintle_value::{Str, format_str};
use ring::digest::{SHA256, digest};
use rustls::pki_types::UnixTime;
use x509_parser::certificate::X509Certificate;
use x509_parser::der_parser::{Oid, oid};
use x509_parser::x509::AttributeTypeAndValue;

use super::{CREDENTIAL_ID, authenticated};
use crate::AuthenticationOptions;

const UID_ATTRIBUTE: Oid<'static> = oid!(1.3.6.1.4.1.57683.2);
/// A connection's chain is checked again after this many seconds, since authorities change and expire.
const RECHECK_SECONDS: u64 = 10;

/// The certificates that one connection presented, and what was last made of them.
#[derive(Default)]
pub struct Peer {
    chain: Vec<CertificateDer<'static>>,
    /// With the second until which it holds.
    judged: Mutex<Option<(u64, Certified)>>,
    expiry: OnceLock<Option<i64>>,
}

impl Peer {
    /// A connection whose client proved that it holds the key of the first of `chain`, if any.
    pub fn new(chain: Option<&[CertificateDer<'static>]>) -> Self {
        Self {
            chain: chain.unwrap_or_default().to_vec(),
            judged: Mutex::default(),
            expiry: OnceLock::new(),
        }
    }

    /// When its certificate expires, in seconds since the epoch.
    pub fn expiry(&self) -> Option<i64> {
        let parse = || {
            Some(
                x509_parser::parse_x509_certificate(self.chain.first()?)
                    .ok()?
                    .1
                    .validity()
                    .not_after
                    .timestamp(),
            )
        };
        *self.expiry.get_or_init(parse)
    }
}

#[derive(Clone, Default)]
pub(super) struct Certified {
    /// The user, if the chain leads to an authority for clients.
    pub user: Option<Arc<User>>,
    /// The common name, if it leads to one for front proxies.
    pub proxy_name: Option<Str>,
    /// Why a presented certificate identifies nobody.
    pub refusal: Option<Arc<str>>,
}

pub(super) struct Authorities {
    clients: Vec<Reloaded<Roots>>,
    proxies: Option<Reloaded<Roots>>,
    features: Features,
}

impl Authorities {
    pub fn new(
        options: &AuthenticationOptions,
        own: Option<Roots>,
        features: Features,
    ) -> Result<Self, ConfigError> {
        let named = options
            .client_ca_file
            .as_deref()
            .map(Roots::from_file)
            .transpose()?;
        let proxies = options
            .requestheader_client_ca_file
            .as_deref()
            .map(Roots::from_file)
            .transpose()?;
        Ok(Self {
            clients: own.map(Reloaded::fixed).into_iter().chain(named).collect(),
            proxies,
            features,
        })
    }

    pub fn exist(&self) -> bool {
        !self.clients.is_empty() || self.proxies.is_some()
    }

    pub fn client_bundle(&self) -> Roots {
        self.clients
            .iter()
            .map(|roots| Roots::clone(&roots.get()))
            .fold(Roots::default(), Roots::merged)
    }

    pub fn proxy_bundle(&self) -> Option<Roots> {
        self.proxies
            .as_ref()
            .map(|roots| Roots::clone(&roots.get()))
    }

    pub fn judge(&self, peer: &Peer) -> Certified {
        let Some(der) = peer.chain.first() else {
            return Certified::default();
        };
        let now = UnixTime::now();
        let mut judged = peer.judged.lock();
        if let Some((_, certified)) = judged.as_ref().filter(|(until, _)| now.as_secs() < *until) {
            return certified.clone();
        }
        let Ok((_, leaf)) = x509_parser::parse_x509_certificate(der) else {
            return Certified {
                refusal: Some("the client certificate cannot be read".into()),
                ..Certified::default()
            };
        };
        let verify = |roots: &Reloaded<Roots>| roots.get().verify(&peer.chain, Usage::Client, now);
        let as_client = self.clients.iter().map(verify).reduce(Result::or);
        let as_client = as_client
            .unwrap_or_else(|| Err("no authority for client certificates is configured".into()));
        let user = as_client.and_then(|()| self.user(&leaf, der));
        let is_proxy = self
            .proxies
            .as_ref()
            .is_some_and(|roots| verify(roots).is_ok());
        let certified = Certified {
            proxy_name: is_proxy.then(|| common_name(&leaf).ok()).flatten(),
            refusal: user.as_ref().err().map(|why| why.as_str().into()),
            user: user.ok().map(authenticated),
        };
        let expiry = u64::try_from(leaf.validity().not_after.timestamp())
            .ok()
            .filter(|&expiry| expiry >= now.as_secs());
        *judged = Some((
            expiry
                .unwrap_or(u64::MAX)
                .min(now.as_secs() + RECHECK_SECONDS),
            certified.clone(),
        ));
        certified
    }

    fn user(&self, leaf: &X509Certificate<'_>, der: &[u8]) -> Result<User, String> {
        let mut user = User {
            name: common_name(leaf)?,
            groups: texts(leaf.subject().iter_organization())?,
            ..User::default()
        };
        if user.name.is_empty() {
            return Err("the client certificate has no common name".into());
        }
        if self.features.has(Gate::AllowParsingUserUIDFromCertAuth) {
            match &texts(leaf.subject().iter_by_oid(&UID_ATTRIBUTE))?[..] {
                [] => {}
                [uid] if !uid.is_empty() => user.uid = uid.clone(),
                _ => {
                    return Err(
                        "the client certificate must have at most one uid, which is not empty"
                            .into(),
                    );
                }
            }
            let hash = digest(&SHA256, der);
            let hex: String = hash
                .as_ref()
                .iter()
                .map(|byte| format_str!("{byte:02x}"))
                .collect();
            user.extra
                .insert(CREDENTIAL_ID.into(), vec![format_str!("X509SHA256={hex}")]);
        }
        Ok(user)
    }
}

/// Of several, Go takes the last, and so do the signers that vet requests.
fn common_name(leaf: &X509Certificate<'_>) -> Result<Str, String> {
    Ok(texts(leaf.subject().iter_common_name())?
        .pop()
        .unwrap_or_default())
}

fn texts<'a>(
    attributes: impl Iterator<Item = &'a AttributeTypeAndValue<'a>>,
) -> Result<Vec<Str>, String> {
    let unreadable = |_| "the client certificate's subject is not in UTF-8".to_owned();
    attributes
        .map(|attribute| attribute.as_str().map(Str::from).map_err(unreadable))
        .collect()
}
