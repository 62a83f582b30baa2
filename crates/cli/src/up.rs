//! `pintle up`: a server that makes whatever it needs.

use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::arguments::Arguments;
use crate::files::{read_if_present, shell_word, write_private};
use crate::serve::{Signals, announce};
use crate::{Outcome, logging, print};
use pintle_local::pki::{self, Authority, Pair};
use pintle_local::{Local, default_flags};

pub(crate) async fn run(words: &[String]) -> Outcome {
    let began = Instant::now();
    let arguments = Arguments::parse(&default_flags(), words)?;
    logging::install(&arguments.program)?;
    let signals = Signals::listen()?;
    let mut options = arguments.server;
    let storage = &mut options.storage;
    let folder = std::path::absolute(storage.data_dir.take().map_or_else(default_folder, Ok)?)?;
    storage.data_dir =
        (!storage.in_memory && storage.etcd_servers.is_empty()).then(|| folder.clone());

    let keys = Keys::load(&folder.join("pki"))?;
    let local = Local::start(options, &keys.authority, &keys.signing_key).await?;
    // Nothing is written before the start has succeeded, so a folder that is in use or damaged stays as it is.
    keys.unsaved
        .iter()
        .try_for_each(|(path, text)| write_private(path, text))?;
    let kubeconfig = folder.join("kubeconfig");
    write_private(&kubeconfig, &local.kubeconfig())?;

    announce(&local.server, began);
    print(&format!(
        "\npintle is ready. In another terminal:\n\nexport KUBECONFIG={}\nkubectl get \
         namespaces\n\n",
        shell_word(&kubeconfig)
    ))?;
    signals.stop(local.server).await
}

/// Where this platform keeps an application's data.
pub(crate) fn default_folder() -> Outcome<PathBuf> {
    let variable = |name: &str| {
        std::env::var_os(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let in_home = |folder: &str| std::env::home_dir().map(|home| home.join(folder));
    let base = match std::env::consts::OS {
        "windows" => variable("LOCALAPPDATA"),
        "macos" => in_home("Library/Application Support"),
        _ => variable("XDG_DATA_HOME").or_else(|| in_home(".local/share")),
    };
    Ok(base
        .ok_or("there is no home directory to keep data in: give --data-dir")?
        .join("pintle"))
}

/// What has to stay the same between starts, for kubeconfigs and service-account tokens to stay valid.
struct Keys {
    authority: Authority,
    signing_key: String,
    unsaved: Vec<(PathBuf, String)>,
}

impl Keys {
    fn load(folder: &Path) -> Outcome<Keys> {
        let [certificate_path, key_path, signing_path] =
            ["ca.crt", "ca.key", "sa.key"].map(|name| folder.join(name));
        let mut unsaved = Vec::new();
        let authority = match (
            read_if_present(&certificate_path)?,
            read_if_present(&key_path)?,
        ) {
            (Some(certificate), Some(key)) => {
                let damaged = |problem: String| {
                    format!(
                        "{} and its key are damaged ({problem}); remove both to get a new \
                         authority",
                        certificate_path.display()
                    )
                };
                pintle_net::Identity::from_pem(certificate.as_bytes(), key.as_bytes())
                    .map_err(damaged)?;
                Authority::from_pair(Pair { certificate, key })
                    .map_err(|error| damaged(error.to_string()))?
            }
            (Some(_), None) => {
                return Err(format!(
                    "{} is missing; restore it, or remove ca.crt to get a new authority",
                    key_path.display()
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
            None => pki::new_key().inspect(|key| unsaved.push((signing_path, key.clone())))?,
        };
        Ok(Keys {
            authority,
            signing_key,
            unsaved,
        })
    }
}
