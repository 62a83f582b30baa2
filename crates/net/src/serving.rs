//! The TLS configuration of the listener.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pintle_flags::{Repeated, flags};
use rustls::crypto::CryptoProvider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};
use x509_parser::extensions::GeneralName;

use crate::verifiers::Possession;
use crate::{ConfigError, Identity, Reloaded};

flags! {
    /// The listener's certificates and protocol settings.
    pub struct TlsOptions in "TLS" {
        /// The serving certificate, followed by any intermediates, in PEM. It is reloaded when it changes.
        tls_cert_file: Option<PathBuf> = "",
        /// The private key of --tls-cert-file.
        tls_private_key_file: Option<PathBuf> = "",
        /// A certificate for some host names, as `cert,key` or `cert,key:name,*.name`. Without names it serves those it holds.
        tls_sni_cert_key: Repeated<String> = "",
        /// The oldest protocol to accept: VersionTLS12 or VersionTLS13.
        tls_min_version: String = "",
        /// The TLS 1.2 cipher suites to offer, by their IANA names. Only ECDHE suites with GCM or ChaCha20 are available.
        tls_cipher_suites: Vec<String> = "",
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

/// The listener's configuration, offering HTTP/2 and HTTP/1.1. `identity` serves every name that has
/// no SNI certificate. With `ask_for_certificates` a client may present any certificate whose key it
/// holds: check the chain before believing it.
pub fn server_config(
    options: &TlsOptions,
    identity: Reloaded<Identity>,
    ask_for_certificates: bool,
) -> Result<ServerConfig, ConfigError> {
    let named = options
        .tls_sni_cert_key
        .iter()
        .map(|flag| Named::parse(flag))
        .collect::<Result<_, _>>()?;
    let provider = provider(&options.tls_cipher_suites)?;
    let possession = Arc::new(Possession(provider.signature_verification_algorithms));
    let builder = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(&versions(&options.tls_min_version)?)
        .map_err(ConfigError::new)?;
    let builder = if ask_for_certificates {
        builder.with_client_cert_verifier(possession)
    } else {
        builder.with_no_client_auth()
    };
    let mut config = builder.with_cert_resolver(Arc::new(Certificates {
        fallback: identity,
        named,
    }));
    config.ignore_client_order = true;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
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
    let mut provider = crate::crypto_provider();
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

#[derive(Debug)]
struct Certificates {
    fallback: Reloaded<Identity>,
    named: Vec<Named>,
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
        let Ok((_, leaf)) = x509_parser::parse_x509_certificate(&identity.chain()[0]) else {
            return false;
        };
        let alternatives = leaf
            .subject_alternative_name()
            .ok()
            .flatten()
            .map(|found| &found.value.general_names);
        let dns_names = alternatives
            .into_iter()
            .flatten()
            .filter_map(|name| match name {
                GeneralName::DNSName(name) => Some(*name),
                _ => None,
            });
        let common_names = leaf
            .subject()
            .iter_common_name()
            .filter_map(|name| name.as_str().ok());
        let common_names = common_names.filter(|name| name.parse::<IpAddr>().is_err());
        dns_names
            .chain(common_names)
            .any(|name| name.eq_ignore_ascii_case(host))
    }
}

impl Certificates {
    /// An exact name wins over a wildcard, and an earlier flag over a later one.
    fn for_host(&self, host: &str) -> Option<&Reloaded<Identity>> {
        let serving = |name: &str| self.named.iter().find(|named| named.serves(name));
        let found = serving(host).or_else(|| serving(&format!("*.{}", host.split_once('.')?.1)));
        found.map(|named| &named.identity)
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let identity = hello
            .server_name()
            .and_then(|host| self.for_host(host))
            .unwrap_or(&self.fallback);
        Some(identity.get().0.clone())
    }
}
