//! The keys of `pintle up`, which must stay the same for kubeconfigs and tokens to stay valid.

use std::path::PathBuf;

use pintle_crypto::keys::PrivateKey;
use pintle_crypto::pem;
use pintle_local::ClusterKeys;
use pintle_local::pki::{self, Authority, Pair};
use pintle_server::Options;
use pintle_store::transfer::RecordSource;

use crate::Outcome;
use crate::files::{read_if_present, write_private};
use crate::folder::Folder;

/// Where a cluster's pods find its authority.
const PUBLISHED_AUTHORITY: &str = "configmaps/default/kube-root-ca.crt";
pub(crate) const AUTHORITY: &str = "ca.crt";
pub(crate) const AUTHORITY_KEY: &str = "ca.key";
pub(crate) const NEXT_AUTHORITY_KEY: &str = "ca-next.key";
pub(crate) const SIGNING_KEY: &str = "sa.key";
pub(crate) const FRONT_PROXY_AUTHORITY: &str = "front-proxy-ca.crt";

pub(crate) struct Keys {
    pub cluster: ClusterKeys,
    /// The files of a new authority for the front proxy, which voids nothing that a user holds.
    renewed: Vec<(PathBuf, String)>,
    unsaved: Vec<(PathBuf, String)>,
}

impl Keys {
    /// Reads them, and makes those that are missing.
    pub fn load(folder: &Folder) -> Outcome<Keys> {
        let [certificate_path, key_path, signing_path] =
            [AUTHORITY, AUTHORITY_KEY, SIGNING_KEY].map(|name| folder.pki().join(name));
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
                Authority::from_pair(Pair { certificate, key }).map_err(damaged)?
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
            None => PrivateKey::generate_pem()
                .inspect(|key| unsaved.insert(0, (signing_path, key.clone())))?,
        };
        let [certificate_path, key_path] =
            [FRONT_PROXY_AUTHORITY, "front-proxy-ca.key"].map(|name| folder.pki().join(name));
        let kept = read_if_present(&certificate_path)?.zip(read_if_present(&key_path)?);
        let kept = kept
            .and_then(|(certificate, key)| Authority::from_pair(Pair { certificate, key }).ok());
        let (front_proxy, renewed) =
            match kept.filter(|kept| !pki::is_worn(kept.signer().certificate())) {
                Some(kept) => (kept, Vec::new()),
                None => {
                    let made = authority.for_front_proxy()?;
                    let Pair { certificate, key } = made.pair.clone();
                    (made, vec![(key_path, key), (certificate_path, certificate)])
                }
            };
        let cluster = ClusterKeys {
            authority,
            signing_key,
            front_proxy: Some(front_proxy),
        };
        Ok(Keys {
            cluster,
            renewed,
            unsaved,
        })
    }

    /// Those that a start has saved.
    pub fn existing(folder: &Folder) -> Outcome<ClusterKeys> {
        let Keys {
            mut cluster,
            renewed,
            unsaved,
        } = Keys::load(folder)?;
        if let Some((missing, _)) = unsaved.last() {
            return Err(format!(
                "{} is missing: run `pintle up` first, or give its --data-dir",
                missing.display()
            )
            .into());
        }
        cluster.front_proxy.take_if(|_| !renewed.is_empty());
        Ok(cluster)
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
        // A server whose disk is full must still start.
        if let Err(error) = self
            .renewed
            .iter()
            .try_for_each(|(path, text)| write_private(path, text))
        {
            tracing::warn!("{error}");
        }
        Ok(())
    }
}

/// The PEM of each key whose tokens are accepted, beginning with the one that signs.
pub(crate) fn public_halves(signing_key: &str) -> Outcome<Vec<String>> {
    const LABEL: &str = "PUBLIC KEY";
    let own = PrivateKey::from_pem(signing_key.as_bytes())?
        .public()
        .to_der();
    let earlier = pem::blocks_of_file(signing_key.as_bytes())
        .filter(|block| block.label == LABEL && block.der != own);
    let all = [own.clone()]
        .into_iter()
        .chain(earlier.map(|block| block.der));
    Ok(all.map(|der| pem::encode(LABEL, &der)).collect())
}

async fn has_published_authority(options: &Options) -> Outcome<bool> {
    let mut storage = options.storage.clone();
    storage.etcd_servers_overrides.clear();
    let mut source = RecordSource::store(&storage).await?;
    while let batch @ [_, ..] = &source.next_batch().await?[..] {
        if batch.iter().any(|record| record.key == PUBLISHED_AUTHORITY) {
            return Ok(true);
        }
    }
    Ok(false)
}
