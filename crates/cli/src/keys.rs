//! The keys of `pintle up`, which must stay the same for kubeconfigs and tokens to stay valid.

use std::path::PathBuf;

use pintle_local::pki::{self, Authority, Pair};
use pintle_server::Options;
use pintle_store::transfer::Source;

use crate::Outcome;
use crate::files::{read_if_present, write_private};
use crate::folder::Folder;

/// Where a cluster's pods find its authority.
const PUBLISHED_AUTHORITY: &str = "configmaps/default/kube-root-ca.crt";

pub(crate) struct Keys {
    pub authority: Authority,
    pub signing_key: String,
    unsaved: Vec<(PathBuf, String)>,
}

impl Keys {
    /// Reads them, and makes those that are missing.
    pub fn load(folder: &Folder) -> Outcome<Keys> {
        let [certificate_path, key_path, signing_path] =
            ["ca.crt", "ca.key", "sa.key"].map(|name| folder.pki().join(name));
        let mut unsaved = Vec::new();
        let authority = match (
            read_if_present(&certificate_path)?,
            read_if_present(&key_path)?,
        ) {
            (Some(certificate), Some(key)) => {
                let damaged = |problem: String| {
                    format!(
                        "{} and its key are damaged ({problem}); restore them, or remove both and give --new-keys",
                        certificate_path.display()
                    )
                };
                pintle_net::Identity::from_pem(certificate.as_bytes(), key.as_bytes())
                    .map_err(damaged)?;
                Authority::from_pair(Pair { certificate, key })
                    .map_err(|error| damaged(error.to_string()))?
            }
            (Some(_), None) => {
                let missing = key_path.display();
                return Err(format!(
                    "{missing} is missing; restore it, or remove ca.crt and give --new-keys"
                )
                .into());
            }
            // The certificate is saved last, so without it the key has never been used.
            (None, _) => {
                let authority = Authority::generate()?;
                unsaved.extend([
                    (key_path, authority.pair.key.clone()),
                    (certificate_path, authority.pair.certificate.clone()),
                ]);
                authority
            }
        };
        let signing_key = match read_if_present(&signing_path)? {
            Some(key) => key,
            None => pki::new_key().inspect(|key| unsaved.insert(0, (signing_path, key.clone())))?,
        };
        Ok(Keys {
            authority,
            signing_key,
            unsaved,
        })
    }

    /// Refuses new keys for a cluster whose clients trust older ones, unless they are `wanted`.
    pub async fn check_continuity(
        &self,
        folder: &Folder,
        options: &Options,
        are_wanted: bool,
    ) -> Outcome {
        let storage = &options.storage;
        let Some((missing, _)) = self.unsaved.last() else {
            return Ok(());
        };
        if storage.in_memory || (storage.data_dir.is_some() && !folder.has_database()) {
            return Ok(());
        }
        // With a serving certificate of the user's, what the cluster trusts need not be pintle's.
        let had_keys = folder.kubeconfig().exists()
            || (options.tls.tls_cert_file.is_none() && has_published_authority(options).await?);
        if had_keys && !are_wanted && !folder.without_keys().exists() {
            return Err(format!(
                "{} is missing, and this cluster's kubeconfigs and tokens depend on it: put pki/ back, as from a backup, \
                 or give --new-keys to make new keys and so void them all",
                missing.display()
            )
            .into());
        }
        if had_keys {
            tracing::warn!(
                "making new keys in {}: what the old ones signed is no longer valid",
                folder.pki().display()
            );
        }
        Ok(())
    }

    pub fn save(&self, folder: &Folder) -> Outcome {
        self.unsaved
            .iter()
            .try_for_each(|(path, text)| write_private(path, text))?;
        let _ = std::fs::remove_file(folder.without_keys());
        Ok(())
    }
}

async fn has_published_authority(options: &Options) -> Outcome<bool> {
    let mut storage = options.storage.clone();
    storage.etcd_servers_overrides.clear();
    let mut source = Source::store(&storage).await?;
    while let batch @ [_, ..] = &source.next_batch().await?[..] {
        if batch.iter().any(|record| record.key == PUBLISHED_AUTHORITY) {
            return Ok(true);
        }
    }
    Ok(false)
}
