//! Encryption over a store's life: what a start refuses, the health of KMS plugins, and reloads.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use pintle_net::{ConfigError, parse_config};
use tokio::time::{Instant, sleep};

use crate::encryption::{Encryption, Keyring, is_bound_to_its_key};
use crate::error::refuse;
use crate::index::Index;
use crate::record::SECRETS;
use crate::record::wall_ms;
use crate::{ENCRYPTED, Note, OpenError, Record};

/// How often the file and the plugins are looked at. A healthy plugin is asked less often.
const INTERVAL: Duration = Duration::from_secs(3);
/// How long a start waits for a plugin that it cannot do without, which may be starting too.
const START_TIMEOUT: Duration = Duration::from_secs(30);

/// Asks the plugins for their keys. Where they guard only Secrets and ConfigMaps, the server starts
/// without them, and is not ready.
pub(crate) async fn await_plugins(encryption: &Encryption) -> Result<(), OpenError> {
    let deadline = Instant::now() + START_TIMEOUT;
    while let Err(problem) = encryption.check_plugins().await
        && encryption.needs_plugins_to_start()
    {
        if Instant::now() > deadline {
            return refuse(problem);
        }
        sleep(INTERVAL).await;
    }
    Ok(())
}

/// Refuses a configuration under which what is encrypted would be written in plain text, or lost.
pub(crate) fn check_configuration(
    keyring: &Keyring,
    is_configured: bool,
    records: &[Record],
) -> Result<(), OpenError> {
    const WAY_OUT: &str =
        "To stop encrypting, list the identity provider first and rewrite the objects";
    let noted = records
        .iter()
        .find(|record| Note::Encrypted.is_at(&record.key));
    let mut encrypted = records
        .iter()
        .filter(|record| record.data.starts_with(ENCRYPTED) && !Note::Defaults.is_at(&record.key));
    if !is_configured && (noted.is_some() || encrypted.next().is_some()) {
        return refuse(format!(
            "this store is encrypted: start with the --encryption-provider-config that it was used with. {WAY_OUT}"
        ));
    }
    if !keyring.current.load().covers("", "secrets")
        && encrypted
            .clone()
            .any(|record| record.key.starts_with(SECRETS))
    {
        return refuse(format!(
            "this store's Secrets are encrypted, and --encryption-provider-config does not list secrets. {WAY_OUT}"
        ));
    }
    match noted.filter(|noted| noted.data != keyring.key_prefix) {
        Some(noted) if encrypted.any(|record| is_bound_to_its_key(&record.data)) => {
            refuse(format!(
                "this store's values were encrypted for the key prefix {0}: start with --etcd-prefix={0}",
                String::from_utf8_lossy(&noted.data)
            ))
        }
        _ => Ok(()),
    }
}

/// How the reloads of the configuration have gone, by their `status` label.
#[derive(Default)]
pub(crate) struct Reloads {
    pub success: Tally,
    pub failure: Tally,
}

#[derive(Default)]
pub(crate) struct Tally {
    pub count: AtomicU64,
    pub last_ms: AtomicU64,
}

impl Tally {
    fn add(&self) {
        self.count.fetch_add(1, Ordering::Relaxed);
        self.last_ms.store(wall_ms(), Ordering::Relaxed);
    }
}

pub(crate) struct KeyUpkeep {
    pub keyring: Arc<Keyring>,
    pub indexes: Vec<Arc<Index>>,
    /// The file to reload, and the contents that are in force.
    pub file: Option<(PathBuf, Vec<u8>)>,
    pub reloads: Arc<Reloads>,
}

impl KeyUpkeep {
    /// Runs until it is aborted.
    pub async fn run(mut self) {
        let mut last_problem = None;
        loop {
            sleep(INTERVAL).await;
            let reloaded = self.reload().await;
            let problem = reloaded.as_ref().err().map(ToString::to_string);
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                self.reloads.failure.add();
                tracing::error!(
                    problem,
                    "the encryption configuration was not reloaded; the earlier one stays"
                );
            }
            last_problem = problem;
            let (encryption, is_new) = (
                self.keyring.current.load_full(),
                matches!(reloaded, Ok(true)),
            );
            if (encryption.check_plugins().await.is_ok() && encryption.take_missed()) || is_new {
                for index in &self.indexes {
                    encryption.fetch_secrets(&index.sealed_values()).await;
                    index.decrypt_again();
                }
            }
            // Tools wait for this count before they rewrite objects.
            if is_new {
                self.reloads.success.add();
                tracing::info!("the encryption configuration was reloaded");
            }
        }
    }

    /// Returns whether there is a new configuration.
    async fn reload(&mut self) -> Result<bool, ConfigError> {
        let Some((path, in_force)) = &mut self.file else {
            return Ok(false);
        };
        let contents = std::fs::read(&*path).map_err(|error| ConfigError::in_file(path, error))?;
        if contents == *in_force {
            return Ok(false);
        }
        let earlier = self.keyring.current.load_full();
        let parsed =
            parse_config(&contents).and_then(|config| Encryption::parse(&config, &earlier));
        let encryption = parsed.map_err(|problem| ConfigError::in_file(path, problem))?;
        encryption.check_plugins().await.map_err(ConfigError)?;
        // Memory has their plain bytes, so the loss would show only at the next start.
        for shelf in self.indexes.iter().flat_map(|index| index.open_shelves()) {
            let objects = shelf.lock().snapshot(0);
            if !shelf
                .cipher
                .is_read_by(&encryption, objects.iter().map(|object| object.key_mark))
            {
                let problem = format!(
                    "it lacks a key that objects under {} are still encrypted with",
                    shelf.prefix
                );
                return Err(ConfigError::in_file(path, problem));
            }
        }
        self.keyring.current.store(Arc::new(encryption));
        *in_force = contents;
        Ok(true)
    }
}
