//! The TLS configuration of the listener.

use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use pintle_flags::{Repeated, flags};
use rustls::crypto::CryptoProvider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::version::{TLS12, TLS13};
use rustls::{DistinguishedName, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::bare_hello;
use super::identity::Identity;
use super::roots::Roots;
use super::verifiers::AnyClient;
use crate::error::ConfigError;
use crate::reload::Reloaded;

/// The most bytes of authorities' names that a client is sent. TLS has room for 64 KiB.
const MAX_NAMED_BYTES: usize = 60_000;
/// Post-quantum key exchanges that Go knows: X25519, P-256 and P-384, each with ML-KEM.
const HYBRID_GROUPS: [u16; 3] = [4588, 4587, 4589];

flags! {
    /// The listener's certificates and protocol settings.
    pub struct TlsOptions in "TLS" {
        /// The serving certificate, followed by any intermediates, in PEM. It is reloaded when it changes.
        tls_cert_file: Option<PathBuf> = "",
        /// The private key of --tls-cert-file.
        tls_private_key_file: Option<PathBuf> = "",
        /// A certificate for some host names, as `cert,key` or `cert,key:name,*.name`. Without names it serves those it holds. An IP address serves clients that call it and name no host.
        tls_sni_cert_key: Repeated<String> = "",
        /// More host names and addresses for a serving certificate that pintle makes itself.
        tls_san: Vec<String> = "",
        /// The oldest protocol to accept: VersionTLS12 or VersionTLS13.
        tls_min_version: String = "",
        /// The TLS 1.2 cipher suites to offer, by their IANA names. Only ECDHE suites with GCM or ChaCha20 are available.
        tls_cipher_suites: Vec<String> = "",
        /// The key exchanges to allow, by their IANA numbers: 29 (X25519), 23, 24, 25 (P-256, P-384, P-521) and, in a build with aws-lc, 4588 (X25519MLKEM768).
        tls_curve_preferences: Vec<u16> = "",
    }
}

impl TlsOptions {
    /// The serving certificate that the flags name, if they do.
    pub fn identity(&self) -> Result<Option<Reloaded<Identity>>, ConfigError> {
        match (&self.tls_cert_file, &self.tls_private_key_file) {
            (Some(chain), Some(key)) => Identity::from_files(chain, key).map(Some),
            (None, None) => Ok(None),
            _ => Err(ConfigError::new(
                "--tls-cert-file and --tls-private-key-file must be given together",
            )),
        }
    }
}

/// The listener's side of TLS.
pub struct ServerTls {
    provider: CryptoProvider,
    versions: Vec<&'static SupportedProtocolVersion>,
    protocols: Vec<Vec<u8>>,
    certificates: Certificates,
    authorities: Vec<Reloaded<Roots>>,
    current: Mutex<Option<Made>>,
}

/// A configuration, after the authorities as they were when it was made.
type Made = (Vec<Arc<Roots>>, Arc<ServerConfig>);

impl ServerTls {
    /// `identity` serves every name that has no SNI certificate. If there are `authorities`, clients
    /// are asked for a certificate from one of them, but may present any whose key they hold: check
    /// the chain before believing it.
    pub fn new(
        options: &TlsOptions,
        identity: Reloaded<Identity>,
        authorities: Vec<Reloaded<Roots>>,
        offers_http2: bool,
    ) -> Result<Self, ConfigError> {
        let named = options
            .tls_sni_cert_key
            .iter()
            .map(|flag| Named::parse(flag));
        let protocols = [b"h2".to_vec(), b"http/1.1".to_vec()];
        let mut provider = provider(&options.tls_cipher_suites)?;
        restrict_groups(&mut provider, &options.tls_curve_preferences)?;
        let tls = Self {
            provider,
            versions: versions(&options.tls_min_version)?,
            protocols: protocols[usize::from(!offers_http2)..].to_vec(),
            certificates: Certificates {
                fallback: identity,
                of_address: None,
                named: named.collect::<Result<_, _>>()?,
            },
            authorities,
            current: Mutex::default(),
        };
        tls.config().map_err(ConfigError::new)?;
        Ok(tls)
    }

    /// Shakes hands on a new connection, over the stream that `wrap` makes of it.
    pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        mut stream: TcpStream,
        wrap: impl FnOnce(TcpStream) -> S,
    ) -> io::Result<TlsStream<S>> {
        let mut first = vec![0; 1024];
        let length = stream.peek(&mut first).await?;
        let completed = bare_hello::complete(&first[..length]);
        let config = match completed {
            Some(_) => self.build(&self.roots(), true),
            None => self.config(),
        };
        let mut config = config.map_err(io::Error::other)?;
        if !self.certificates.named.is_empty() {
            let address = stream.local_addr()?.ip().to_canonical().to_string();
            if let Some(identity) = self.certificates.serving(&address) {
                Arc::make_mut(&mut config).cert_resolver = Arc::new(Certificates {
                    of_address: Some(identity.clone()),
                    ..self.certificates.clone()
                });
            }
        }
        let Some(hello) = completed else {
            return TlsAcceptor::from(config).accept(wrap(stream)).await;
        };
        stream.read_exact(&mut first[..length]).await?;
        let (mut outcome, mut flight) = (Ok(()), Vec::new());
        let mut handshake = TlsAcceptor::from(config).accept_with(wrap(stream), |session| {
            outcome = session.read_tls(&mut &hello[..]).and_then(|_| {
                session.process_new_packets().map_err(io::Error::other)?;
                while session.wants_write() {
                    session.write_tls(&mut flight)?;
                }
                Ok(())
            });
        });
        outcome?;
        if let Some(stream) = handshake.get_mut() {
            stream
                .write_all(&bare_hello::separated(&flight).unwrap_or(flight))
                .await?;
        }
        handshake.await
    }

    fn roots(&self) -> Vec<Arc<Roots>> {
        self.authorities.iter().map(Reloaded::get).collect()
    }

    fn config(&self) -> Result<Arc<ServerConfig>, rustls::Error> {
        let (roots, mut current) = (self.roots(), self.current.lock());
        if let Some((then, config)) = &*current
            && then
                .iter()
                .map(Arc::as_ptr)
                .eq(roots.iter().map(Arc::as_ptr))
        {
            return Ok(config.clone());
        }
        let config = self.build(&roots, false)?;
        *current = Some((roots, config.clone()));
        Ok(config)
    }

    fn build(
        &self,
        roots: &[Arc<Roots>],
        completes_hellos: bool,
    ) -> Result<Arc<ServerConfig>, rustls::Error> {
        let mut provider = self.provider.clone();
        if completes_hellos {
            for suite in &mut provider.cipher_suites {
                *suite = bare_hello::twin_of(*suite).unwrap_or(*suite);
            }
        }
        let builder = ServerConfig::builder_with_provider(Arc::new(provider))
            .with_protocol_versions(&self.versions)?;
        let builder = if roots.is_empty() {
            builder.with_no_client_auth()
        } else {
            builder.with_client_cert_verifier(Arc::new(AnyClient {
                authorities: names_of(roots),
                completes_hellos,
            }))
        };
        let mut config = builder.with_cert_resolver(Arc::new(self.certificates.clone()));
        config.ignore_client_order = true;
        config.alpn_protocols = self.protocols.clone();
        Ok(Arc::new(config))
    }
}

/// No names at all, which invites any certificate, if they do not all fit.
fn names_of(roots: &[Arc<Roots>]) -> Vec<DistinguishedName> {
    let authorities = roots.iter().flat_map(|roots| roots.certificates());
    let names = authorities.map(|authority| authority.subject.der());
    if names.clone().map(|name| 2 + name.len()).sum::<usize>() > MAX_NAMED_BYTES {
        return Vec::new();
    }
    names.map(|name| name.to_vec().into()).collect()
}

/// As in Go, the list allows and does not order.
fn restrict_groups(provider: &mut CryptoProvider, allowed: &[u16]) -> Result<(), ConfigError> {
    let available: Vec<u16> = provider
        .kx_groups
        .iter()
        .map(|group| group.name().into())
        .collect();
    let refuse = |problem: String| Err(ConfigError(format!("--tls-curve-preferences: {problem}")));
    for (position, number) in allowed.iter().enumerate() {
        if !available.contains(number) && !HYBRID_GROUPS.contains(number) {
            return refuse(format!("{number} is not one of {available:?}"));
        }
        if allowed[..position].contains(number) {
            return refuse(format!("{number} is repeated"));
        }
    }
    provider
        .kx_groups
        .retain(|group| allowed.is_empty() || allowed.contains(&group.name().into()));
    if provider.kx_groups.is_empty() {
        return refuse(format!("this build has only {available:?}"));
    }
    Ok(())
}

fn versions(minimum: &str) -> Result<Vec<&'static SupportedProtocolVersion>, ConfigError> {
    match minimum {
        "" | "VersionTLS10" | "VersionTLS11" | "VersionTLS12" => Ok(vec![&TLS13, &TLS12]),
        "VersionTLS13" => Ok(vec![&TLS13]),
        _ => Err(ConfigError(format!(
            "--tls-min-version: unknown version {minimum:?}; use VersionTLS12 or VersionTLS13"
        ))),
    }
}

/// As in Go, the list does not restrict TLS 1.3. Weak suites that Go knows are accepted and never offered.
fn provider(names: &[String]) -> Result<CryptoProvider, ConfigError> {
    let mut provider = pintle_crypto::tls::provider();
    let is_named = |suite: &SupportedCipherSuite, name: &str| {
        let own = suite
            .suite()
            .as_str()
            .unwrap_or_default()
            .replace("TLS13_", "TLS_");
        own == name || (name.ends_with("POLY1305") && own.strip_suffix("_SHA256") == Some(name))
    };
    let is_weak = |name: &str| {
        name.starts_with("TLS_RSA_WITH_")
            || (name.starts_with("TLS_ECDHE_")
                && (name.contains("_CBC_") || name.contains("_RC4_")))
    };
    let is_known = |name: &str| {
        is_weak(name)
            || provider
                .cipher_suites
                .iter()
                .any(|suite| is_named(suite, name))
    };
    if let Some(unknown) = names.iter().find(|name| !is_known(name)) {
        return Err(ConfigError(format!(
            "--tls-cipher-suites: unknown cipher suite {unknown:?}"
        )));
    }
    if !names.is_empty() {
        provider.cipher_suites.retain(|suite| {
            suite.tls13().is_some() || names.iter().any(|name| is_named(suite, name))
        });
    }
    // The cheapest suite comes first, as in Go.
    let is_cheapest = |suite: &SupportedCipherSuite| {
        suite
            .suite()
            .as_str()
            .is_some_and(|name| name.contains("AES_128_GCM"))
    };
    provider
        .cipher_suites
        .sort_by_key(|suite| !is_cheapest(suite));
    Ok(provider)
}

#[derive(Clone, Debug)]
struct Certificates {
    fallback: Reloaded<Identity>,
    /// For a client that names no host: the one for the address that it called.
    of_address: Option<Reloaded<Identity>>,
    named: Arc<[Named]>,
}

#[derive(Debug)]
struct Named {
    identity: Reloaded<Identity>,
    /// The names from the flag. If there are none, the certificate's own apply.
    names: Vec<String>,
}

impl Named {
    fn parse(flag: &str) -> Result<Self, ConfigError> {
        let (files, names) = flag.split_once(':').unwrap_or((flag, ""));
        let Some((chain, key)) = files.split_once(',') else {
            return Err(ConfigError(format!(
                "--tls-sni-cert-key: expected cert,key or cert,key:names, not {flag:?}"
            )));
        };
        let identity = Identity::from_files(Path::new(chain.trim()), Path::new(key.trim()))?;
        let names = names
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect();
        Ok(Self { identity, names })
    }

    fn serves(&self, host: &str) -> bool {
        if !self.names.is_empty() {
            return self
                .names
                .iter()
                .any(|name| name.eq_ignore_ascii_case(host));
        }
        let identity = self.identity.get();
        let leaf = identity.leaf();
        let common_name =
            Some(leaf.subject.common_name()).filter(|name| name.parse::<IpAddr>().is_err());
        let names = leaf.names().dns.iter().map(String::as_str);
        names
            .chain(common_name)
            .any(|name| name.eq_ignore_ascii_case(host))
    }
}

impl Certificates {
    /// An earlier flag wins over a later one.
    fn serving(&self, name: &str) -> Option<&Reloaded<Identity>> {
        let found = self.named.iter().find(|named| named.serves(name));
        found.map(|named| &named.identity)
    }

    /// An exact name wins over a wildcard.
    fn for_host(&self, host: &str) -> Option<&Reloaded<Identity>> {
        self.serving(host)
            .or_else(|| self.serving(&format!("*.{}", host.split_once('.')?.1)))
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let identity = hello
            .server_name()
            .map_or(self.of_address.as_ref(), |host| self.for_host(host))
            .unwrap_or(&self.fallback);
        Some(identity.get().certified.clone())
    }
}
