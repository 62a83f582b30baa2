//! The flags that choose and configure a store.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pintle_flags::flags;
use pintle_net::grpc::Channel;
use pintle_net::{
    Client, ClientOptions, ConfigError, Endpoint, Identity, Roots, Trust, Tunnel, parse_config,
};

use crate::OpenError;
use crate::embedded::DataDir;
use crate::encryption::{Encryption, Keyring};
use crate::error::refuse;
use crate::etcd::{Cluster, EtcdSettings};

flags! {
    /// Where objects are kept.
    pub struct StorageOptions in "Storage" {
        /// The directory for the embedded store. One server uses it at a time.
        data_dir: Option<PathBuf> = "",
        /// Keep objects in memory alone; they are gone when the server stops.
        in_memory: bool = "",
        /// The most that the objects of the embedded store may take. 0 is a quarter of the memory that the process may use, and a negative number is no limit.
        quota_backend_bytes: i64 = "",
        /// The URLs of an etcd cluster's members, or of kine, to use in place of the embedded store. `unix://PATH` names a socket.
        etcd_servers: Vec<String> = "",
        /// Other etcd clusters for some resources, each as `group/resource#url;url`, such as `/events#https://a:2379`.
        etcd_servers_overrides: Vec<String> = "",
        /// The authorities that etcd's certificates must come from.
        etcd_cafile: Option<PathBuf> = "",
        /// The client certificate for etcd.
        etcd_certfile: Option<PathBuf> = "",
        /// The private key of --etcd-certfile.
        etcd_keyfile: Option<PathBuf> = "",
        /// What every key in etcd starts with.
        etcd_prefix: String = "/registry",
        /// How often etcd's history is compacted, and so how long the pages of a list last, on any store. 0 leaves compacting to others.
        etcd_compaction_interval: Duration = "5m",
        /// How long the check of etcd in /livez and /healthz may take; by default 2s.
        etcd_healthcheck_timeout: Duration = "",
        /// How long the check of etcd in /readyz may take; by default 2s.
        etcd_readycheck_timeout: Duration = "",
        /// For how many seconds events share one etcd lease; by default 60.
        lease_reuse_duration_seconds: Option<i64> = "",
        /// How long events are kept after their last change.
        event_ttl: Duration = "1h",
        /// An EncryptionConfiguration file, which says what to encrypt at rest.
        encryption_provider_config: Option<PathBuf> = "",
        /// Take up changes to that file without a restart.
        encryption_provider_config_automatic_reload: bool = "",
    }
}

/// The one backend that the flags name.
pub(crate) enum Place {
    Memory,
    Directory(DataDir),
    Etcd(Arc<Cluster>),
}

/// A configuration file's path and contents.
type Configuration = Option<(PathBuf, Vec<u8>)>;

impl StorageOptions {
    /// Checks the flags and the files that they name, without touching the store.
    pub fn check(&self) -> Result<(), OpenError> {
        self.keyring()?;
        self.place(&None)?;
        self.overrides(&None).map(drop)
    }

    pub(crate) fn place(&self, tunnel: &Option<Tunnel>) -> Result<Place, OpenError> {
        if self.etcd_servers.is_empty() && !self.etcd_servers_overrides.is_empty() {
            return refuse("--etcd-servers-overrides needs --etcd-servers");
        }
        match (&self.data_dir, self.in_memory, &self.etcd_servers[..]) {
            (Some(directory), false, []) => Ok(Place::Directory(DataDir(directory.clone()))),
            (None, true, []) => Ok(Place::Memory),
            (None, false, []) => {
                refuse("say where to keep objects: --data-dir, --in-memory or --etcd-servers")
            }
            (None, false, _) if self.quota_backend_bytes != 0 => refuse(
                "--quota-backend-bytes is for the embedded store; with --etcd-servers, give it to etcd",
            ),
            (None, false, urls) => self
                .cluster(urls.iter().map(String::as_str), "--etcd-servers", tunnel)
                .map(Place::Etcd),
            _ => refuse("give only one of --data-dir, --in-memory and --etcd-servers"),
        }
    }

    /// Each backend has its own revisions, so no moment of several can be copied.
    pub(crate) fn place_to_copy(&self) -> Result<Place, OpenError> {
        if !self.etcd_servers_overrides.is_empty() {
            return refuse(
                "--etcd-servers-overrides cannot be copied; name one etcd cluster at a time",
            );
        }
        self.place(&None)
    }

    /// The other clusters, each with the resource that it serves as `group/resource`.
    pub(crate) fn overrides(
        &self,
        tunnel: &Option<Tunnel>,
    ) -> Result<Vec<(String, Arc<Cluster>)>, OpenError> {
        const FLAG: &str = "--etcd-servers-overrides";
        let mut overrides = Vec::new();
        // As with kube-apiserver, the last one for a resource counts.
        for text in self.etcd_servers_overrides.iter().rev() {
            let parts = text.split_once('#');
            let Some((resource, urls)) = parts.filter(|(resource, _)| {
                resource.matches('/').count() == 1 && !resource.ends_with('/')
            }) else {
                return refuse(format!(
                    "{FLAG}: expected group/resource#url;url, not {text:?}"
                ));
            };
            if overrides.iter().all(|(earlier, _)| earlier != resource) {
                overrides.push((
                    resource.to_owned(),
                    self.cluster(urls.split(';'), FLAG, tunnel)?,
                ));
            }
        }
        Ok(overrides)
    }

    pub(crate) fn keyring(&self) -> Result<(Arc<Keyring>, Configuration), OpenError> {
        let Some(path) = &self.encryption_provider_config else {
            if self.encryption_provider_config_automatic_reload {
                return refuse(
                    "--encryption-provider-config-automatic-reload needs --encryption-provider-config",
                );
            }
            return Ok((Keyring::new(Encryption::default(), self.key_prefix()), None));
        };
        let contents = std::fs::read(path).map_err(|error| ConfigError::in_file(path, error))?;
        let parsed = parse_config(&contents)
            .and_then(|config| Encryption::parse(&config, &Encryption::default()));
        let encryption = parsed.map_err(|problem| ConfigError::in_file(path, problem))?;
        Ok((
            Keyring::new(encryption, self.key_prefix()),
            Some((path.clone(), contents)),
        ))
    }

    pub(crate) fn etcd_settings(&self) -> EtcdSettings {
        EtcdSettings {
            compaction_interval: self.etcd_compaction_interval,
            lease_reuse: Duration::from_secs(
                self.lease_reuse_duration_seconds.unwrap_or(60).max(0) as u64,
            ),
        }
    }

    pub(crate) fn key_prefix(&self) -> String {
        self.etcd_prefix
            .split('/')
            .filter(|part| !part.is_empty())
            .fold("/".into(), |prefix, part| prefix + part + "/")
    }

    fn cluster<'a>(
        &self,
        urls: impl Iterator<Item = &'a str>,
        flag: &'static str,
        tunnel: &Option<Tunnel>,
    ) -> Result<Arc<Cluster>, OpenError> {
        let identity = match (&self.etcd_certfile, &self.etcd_keyfile) {
            (Some(chain), Some(key)) => Some(Identity::from_files(chain, key)?),
            (None, None) => None,
            _ => return refuse("--etcd-certfile and --etcd-keyfile must be given together"),
        };
        let roots = self
            .etcd_cafile
            .as_deref()
            .map(Roots::from_file)
            .transpose()?;
        let has_credentials = identity.is_some() || roots.is_some();
        let client = Client::new(ClientOptions {
            trust: roots.map(Trust::Roots).unwrap_or_default(),
            identity,
            tunnel: tunnel.clone(),
            http2_only: true,
            ..ClientOptions::default()
        });
        let channel = |url: &str| match endpoint(url, has_credentials) {
            Ok(endpoint) => Ok(Channel::new(client.clone(), endpoint)),
            Err(problem) => refuse(format!("{flag}: {problem}")),
        };
        let channels = urls.map(channel).collect::<Result<_, _>>()?;
        Ok(Cluster::new(channels, self.key_prefix(), flag))
    }
}

/// Reads an address as etcd's client does. Where the scheme does not say, credentials mean TLS.
fn endpoint(url: &str, has_credentials: bool) -> Result<Endpoint, String> {
    match url.split_once(':') {
        Some((scheme @ ("unix" | "unixs"), path)) => {
            let path = path.strip_prefix("//").unwrap_or(path);
            // The file's name, less a port, is the name that its certificate must have.
            let name = path
                .rsplit('/')
                .next()
                .and_then(|file| file.split(':').next());
            let name = name
                .filter(|name| !name.is_empty())
                .ok_or(format!("{url:?} names no socket"))?;
            let is_secure = scheme == "unixs" || has_credentials;
            Ok(if is_secure {
                Endpoint::unix(path).named(name)
            } else {
                Endpoint::unix(path)
            })
        }
        _ if url.contains("://") => Ok(Endpoint::from_url(url)?.0),
        _ => endpoint(
            &format!("{}://{url}", if has_credentials { "https" } else { "http" }),
            false,
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_etcds_client_reads_them() {
        for (url, has_credentials, expected) in [
            ("unix://kine.sock", false, Endpoint::unix("kine.sock")),
            (
                "unix:///run/kine.sock:2379",
                false,
                Endpoint::unix("/run/kine.sock:2379"),
            ),
            (
                "unix:/run/kine.sock",
                true,
                Endpoint::unix("/run/kine.sock").named("kine.sock"),
            ),
            (
                "unixs://localhost:1",
                false,
                Endpoint::unix("localhost:1").named("localhost"),
            ),
            ("a:2379", true, Endpoint::https("a", 2379)),
            ("http://a:2379", true, Endpoint::http("a", 2379)),
        ] {
            assert_eq!(endpoint(url, has_credentials), Ok(expected));
        }
        assert!(endpoint("unix://", false).is_err());
    }
}
