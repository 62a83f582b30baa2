//! `pintle kubeconfig`, and the kubeconfig that `pintle up` keeps for its administrator.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pintle_flags::{Repeated, flags};
use pintle_local::{ClusterKeys, Login, pki};
use pintle_net::Endpoint;
use pintle_server::Options;
use pintle_value::time::Time;
use pintle_value::value;

use crate::files::{read_if_present, write_private};
use crate::folder::Folder;
use crate::keys::Keys;
use crate::settings::Settings;
use crate::{Outcome, help, joining, print};

const RENEWAL_INTERVAL: Duration = Duration::from_secs(24 * 3600);

flags! {
    pub(crate) struct KubeconfigOptions in "Kubeconfig" {
        /// The data directory of `pintle up`.
        data_dir: Option<PathBuf> = "",
        /// The user to make a certificate for.
        user: String = "",
        /// A group of that user.
        group: Repeated<String> = "",
        /// Make a token with which kubelets can join, in place of a user's certificate.
        bootstrap: bool = "",
        /// How long it is valid.
        ttl: Duration = "24h",
        /// The server's URL, as its holder reaches it.
        server: String = "",
    }
}

pub(crate) async fn run(words: &[String]) -> Outcome {
    let (typed, operands) = Settings::read::<KubeconfigOptions>(words, Path::new("."))?;
    let wanted: KubeconfigOptions = typed.to_options()?;
    let groups = Vec::from_iter(wanted.group.iter().map(String::as_str));
    if !operands.is_empty() || wanted.user.is_empty() != wanted.bootstrap {
        return Err(help::usage("kubeconfig").into());
    } else if wanted.bootstrap && !groups.is_empty() {
        return Err("--group is for --user: a joining kubelet has a group of its own".into());
    } else if groups.contains(&"") {
        return Err("--group must not be empty".into());
    } else if wanted.ttl.as_secs() == 0 {
        return Err("--ttl must be a second or more".into());
    }
    let folder = Folder::named(&typed).map_or_else(Folder::usual, Ok)?;
    let keys = Keys::existing(&folder)?;
    let options: Options = crate::defaults::defaults()?
        .under(folder.last_start()?)
        .to_options()?;
    let cluster = keys.authority.cluster_name();
    let own =
        read_if_present(&folder.kubeconfig())?.and_then(|text| Login::server_in(&text, &cluster));
    let unknown = || {
        format!(
            "{} does not say where the server is: start it, or give --server",
            folder.kubeconfig().display()
        )
    };
    let server = match &*wanted.server {
        "" => own.clone().ok_or_else(unknown)?,
        url => checked_server(url, &options)?,
    };
    let root_ca = keys.root_ca(&options)?;
    let (user, proof) = if wanted.bootstrap {
        let token = joining::admit(&keys, &own.ok_or_else(unknown)?, &root_ca, wanted.ttl).await?;
        ("kubelet-bootstrap".into(), value!({"token": token}))
    } else {
        let left = keys.authority.signer().certificate().not_after - Time::now().unix();
        if u64::try_from(left).is_ok_and(|left| left < wanted.ttl.as_secs()) {
            return Err(format!(
                "--ttl goes beyond the authority's end, in {} h",
                left / 3600
            )
            .into());
        }
        let pair = keys
            .authority
            .issue(&pki::client(&wanted.user, groups), wanted.ttl)?;
        (wanted.user.clone(), Login::certified(&pair))
    };
    print(
        &Login {
            cluster,
            server,
            root_ca,
            user,
            proof,
        }
        .to_kubeconfig(),
    )
}

fn checked_server(url: &str, options: &Options) -> Outcome<String> {
    let endpoint = Endpoint::from_url(url)
        .ok()
        .filter(|_| url.starts_with("https://"));
    let (endpoint, _) = endpoint.ok_or_else(|| {
        format!("--server: {url:?} is not a URL such as https://api.example.com:6443")
    })?;
    let host = &endpoint.host;
    if options.tls.tls_cert_file.is_none() && !pintle_local::serving(options)?.names.cover(host) {
        eprintln!(
            "pintle: the serving certificate is not for {host} yet: start the server with --tls-san={host}"
        );
    }
    Ok(url.into())
}

/// Writes the administrator's entries into the folder's kubeconfig, and leaves the rest of it.
pub(crate) fn write(folder: &Folder, login: &Login) -> Outcome {
    let path = folder.kubeconfig();
    let earlier = std::fs::read(&path).unwrap_or_default();
    let merged = login.merged_into(&String::from_utf8_lossy(&earlier));
    if merged.is_none() && !earlier.is_empty() {
        let aside = path.with_extension("damaged");
        std::fs::rename(&path, &aside)?;
        tracing::warn!(
            "{} was no kubeconfig, and is now {}",
            path.display(),
            aside.display()
        );
    }
    write_private(&path, &merged.unwrap_or_else(|| login.to_kubeconfig()))
}

/// Renews the administrator's certificate daily, so that a copy of the file lasts a year whenever it is taken.
pub(crate) async fn keep_renewed(folder: Folder, mut login: Login, keys: ClusterKeys) {
    loop {
        tokio::time::sleep(RENEWAL_INTERVAL).await;
        let mut renew = || {
            login.proof = Login::certified(&keys.administrator()?);
            write(&folder, &login)
        };
        if let Err(error) = renew() {
            tracing::warn!("the administrator's certificate cannot be renewed: {error}");
        }
    }
}
