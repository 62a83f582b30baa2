//! The flags that choose and configure a store.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pintle_flags::flags;
use pintle_net::{
    Client, ClientOptions, ConfigError, Endpoint, Identity, Roots, Trust, read_config,
};

use crate::OpenError;
use crate::encryption::Encryption;
use crate::etcd::Cluster;

flags! {
    /// Where objects are kept.
    pub struct StorageOptions in "Storage" {
        /// The directory for the embedded store. One server uses it at a time.
        data_dir: Option<PathBuf> = "",
        /// Keep objects in memory alone; they are gone when the server stops.
        in_memory: bool = "",
        /// The URLs of an etcd cluster's members, to use in place of the embedded store.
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
        /// How often etcd's history is compacted; 0 leaves that to others.
        etcd_compaction_interval: Duration = "5m",
        /// How long events are kept after their last change.
        event_ttl: Duration = "1h",
        /// An EncryptionConfiguration file, which says what to encrypt at rest. KMS providers are refused.
        encryption_provider_config: Option<PathBuf> = "",
        /// Refused if true: restart the server to change keys.
        encryption_provider_config_automatic_reload: bool = "",
    }
}

/// The one backend that the flags name.
pub(crate) enum Choice<'a> {
    Memory,
    Directory(&'a Path),
    Etcd(Cluster),
}

impl From<ConfigError> for OpenError {
    fn from(error: ConfigError) -> Self {
        Self::Other(error.0)
    }
}

fn refuse<T>(why: impl Into<String>) -> Result<T, OpenError> {
    Err(OpenError::Other(why.into()))
}

impl StorageOptions {
    pub(crate) fn choice(&self) -> Result<Choice<'_>, OpenError> {
        if self.etcd_servers.is_empty() && !self.etcd_servers_overrides.is_empty() {
            return refuse("--etcd-servers-overrides needs --etcd-servers");
        }
        match (&self.data_dir, self.in_memory, &self.etcd_servers[..]) {
            (Some(directory), false, []) => Ok(Choice::Directory(directory)),
            (None, true, []) => Ok(Choice::Memory),
            (None, false, []) => {
                refuse("say where to keep objects: --data-dir, --in-memory or --etcd-servers")
            }
            (None, false, urls) => self
                .cluster(urls.iter().map(String::as_str))
                .map(Choice::Etcd),
            _ => refuse("give only one of --data-dir, --in-memory and --etcd-servers"),
        }
    }

    /// The other clusters, each with the resource that it serves as `group/resource`.
    pub(crate) fn overrides(&self) -> Result<Vec<(String, Cluster)>, OpenError> {
        let parse = |flag: &String| match flag.split_once('#') {
            Some((resource, urls)) if resource.matches('/').count() == 1 => {
                Ok((resource.into(), self.cluster(urls.split(';'))?))
            }
            _ => refuse(format!(
                "--etcd-servers-overrides: expected group/resource#url;url, not {flag:?}"
            )),
        };
        self.etcd_servers_overrides.iter().map(parse).collect()
    }

    pub(crate) fn encryption(&self) -> Result<Encryption, OpenError> {
        let Some(path) = &self.encryption_provider_config else {
            return Ok(Encryption::default());
        };
        if self.encryption_provider_config_automatic_reload {
            return refuse(
                "--encryption-provider-config-automatic-reload is not supported; restart the server to change keys",
            );
        }
        let encryption = Encryption::parse(&read_config(path)?, &self.key_prefix());
        Ok(encryption.map_err(|problem| ConfigError::in_file(path, problem))?)
    }

    fn key_prefix(&self) -> String {
        self.etcd_prefix
            .split('/')
            .filter(|part| !part.is_empty())
            .fold("/".into(), |prefix, part| prefix + part + "/")
    }

    fn cluster<'a>(&self, urls: impl Iterator<Item = &'a str>) -> Result<Cluster, OpenError> {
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
        let scheme = if identity.is_some() || roots.is_some() {
            "https"
        } else {
            "http"
        };
        let endpoint = |url: &str| {
            let url = if url.contains("://") {
                url.into()
            } else {
                format!("{scheme}://{url}")
            };
            Endpoint::from_url(&url)
                .map(|(endpoint, _)| endpoint)
                .or_else(|error| refuse(format!("--etcd-servers: {error}")))
        };
        let endpoints = urls.map(endpoint).collect::<Result<_, _>>()?;
        let trust = roots.map(Trust::Roots).unwrap_or_default();
        let client = Client::new(ClientOptions {
            trust,
            identity,
            http2_only: true,
            ..ClientOptions::default()
        });
        Ok(Cluster::new(client, endpoints, self.key_prefix()))
    }
}
