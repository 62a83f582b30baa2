//! Client certificates, checked after the handshake.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pintle_crypto::x509::{Certificate, Usage};
use pintle_net::{ConfigError, Fingerprint, Reloaded, Roots, Verdicts};
use pintle_release::{Features, Gate};
use pintle_request::User;
use pintle_value::time::Time;
use pintle_value::{Str, format_str};
use rustls::pki_types::CertificateDer;

use crate::identity::{CREDENTIAL_ID, authenticated};
use crate::options::AuthenticationOptions;
use crate::setting::Generated;

/// A connection's chain is checked again after this many seconds, since authorities change and expire.
const RECHECK_SECONDS: i64 = 10;

/// The certificates that one connection presented, and what was last made of them.
#[derive(Default)]
pub struct ClientChain {
    chain: Vec<Certificate>,
    is_unreadable: bool,
    judged: Mutex<Option<Arc<Judgement>>>,
}

struct Judgement {
    certified: Certified,
    /// The second from which it no longer holds.
    until: i64,
    /// The authorities as they were.
    roots: Vec<Arc<Roots>>,
}

impl ClientChain {
    /// A connection whose client proved that it holds the key of the first of `chain`, if any.
    pub fn new(chain: Option<&[CertificateDer<'static>]>) -> Self {
        let read = chain
            .unwrap_or_default()
            .iter()
            .map(|der| Certificate::from_der(der));
        let chain: Result<Vec<_>, _> = read.collect();
        Self {
            is_unreadable: chain.is_err(),
            chain: chain.unwrap_or_default(),
            judged: Mutex::default(),
        }
    }

    /// When its certificate expires, in seconds since the epoch.
    pub fn expiry(&self) -> Option<i64> {
        self.chain.first().map(|leaf| leaf.not_after)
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
    /// Chains that were accepted, for their clients' next connections. Each proves its key again.
    accepted: Verdicts<Arc<Judgement>>,
}

impl Authorities {
    pub fn new(
        options: &AuthenticationOptions,
        own: &Generated,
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
        if let (Some(clients), Some(proxies)) = (&named, &proxies)
            && features.has(Gate::ProxyAuthorityApart)
            && options.requestheader_allowed_names.is_empty()
        {
            let (clients, proxies) = (clients.get(), proxies.get());
            let is_for_proxies = |root| proxies.certificates().contains(root);
            if clients.certificates().iter().any(is_for_proxies) {
                return Err(ConfigError::new(
                    "--requestheader-client-ca-file and --client-ca-file contain overlapping certificates, so any \
                     client could act as anyone: name the proxies with --requestheader-allowed-names",
                ));
            }
        }
        Ok(Self {
            clients: own
                .client_authority
                .clone()
                .map(Reloaded::fixed)
                .into_iter()
                .chain(named)
                .collect(),
            proxies: proxies.or(own.proxy_authority.clone().map(Reloaded::fixed)),
            features,
            accepted: Verdicts::default(),
        })
    }

    pub fn all(&self) -> Vec<Reloaded<Roots>> {
        self.clients.iter().chain(&self.proxies).cloned().collect()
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

    pub fn judge(&self, peer: &ClientChain) -> Certified {
        let Some(leaf) = peer.chain.first() else {
            return Certified {
                refusal: peer
                    .is_unreadable
                    .then(|| "a client certificate cannot be read".into()),
                ..Certified::default()
            };
        };
        let (now, mut judged) = (Time::now().unix(), peer.judged.lock());
        let holds = |judgement: &Arc<Judgement>| now < judgement.until;
        if let Some(judgement) = judged.as_ref().filter(|judgement| holds(judgement)) {
            return judgement.certified.clone();
        }
        let roots = Vec::from_iter(self.clients.iter().chain(&self.proxies).map(Reloaded::get));
        let is_current = |judgement: &Arc<Judgement>| {
            let then = judgement.roots.iter().map(Arc::as_ptr);
            holds(judgement) && then.eq(roots.iter().map(Arc::as_ptr))
        };
        let key = Fingerprint::of(peer.chain.iter().map(Certificate::der));
        if let Some(judgement) = self.accepted.get(key).filter(is_current) {
            return judged.insert(judgement).certified.clone();
        }
        let verify = |roots: &Reloaded<Roots>| roots.get().verify(&peer.chain, Usage::Client);
        let as_client = self.clients.iter().map(verify).reduce(Result::or);
        let as_client = as_client
            .unwrap_or_else(|| Err("no authority for client certificates is configured".into()));
        let user = as_client.and_then(|()| self.user(leaf));
        let is_proxy = self
            .proxies
            .as_ref()
            .is_some_and(|roots| verify(roots).is_ok());
        let certified = Certified {
            proxy_name: is_proxy.then(|| leaf.subject.common_name().into()),
            refusal: user.as_ref().err().map(|why| why.as_str().into()),
            user: user.ok().map(authenticated),
        };
        let expiries = peer
            .chain
            .iter()
            .map(|link| link.not_after)
            .filter(|end| *end >= now);
        let judgement = judged.insert(Arc::new(Judgement {
            certified: certified.clone(),
            until: expiries.fold(now + RECHECK_SECONDS, i64::min),
            roots,
        }));
        if certified.user.is_some() || is_proxy {
            let memory = Duration::from_secs(RECHECK_SECONDS.unsigned_abs());
            self.accepted.put(key, judgement.clone(), memory);
        }
        certified
    }

    fn user(&self, leaf: &Certificate) -> Result<User, String> {
        let mut user = User {
            name: leaf.subject.common_name().into(),
            groups: leaf.subject.organizations().map(Str::from).collect(),
            ..User::default()
        };
        if user.name.is_empty() {
            return Err("the client certificate has no common name".into());
        }
        if self.features.has(Gate::AllowParsingUserUIDFromCertAuth) {
            match Vec::from_iter(leaf.subject.user_uids())[..] {
                [] => {}
                [uid] if !uid.is_empty() => user.uid = uid.into(),
                _ => {
                    return Err(
                        "the client certificate must have at most one uid, which is not empty"
                            .into(),
                    );
                }
            }
        }
        if self.features.has(Gate::CertificateCredentialId) {
            let digest = pintle_crypto::sha256(leaf.der());
            let hex: String = digest
                .iter()
                .map(|byte| format_str!("{byte:02x}"))
                .collect();
            user.extra
                .insert(CREDENTIAL_ID.into(), vec![format_str!("X509SHA256={hex}")]);
        }
        Ok(user)
    }
}
