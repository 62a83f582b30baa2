//! What the program keeps in a data directory, beside the store.

use std::path::{Path, PathBuf};

use pintle_store::transfer::Attachment;

use crate::Outcome;
use crate::files::{read_if_present, write_private};
use crate::settings::Settings;

const SETTINGS: &str = "pintle.conf";
const LAST_START: &str = "last-start";
/// Left by a copy that brought no keys, so that `up` may make new ones.
const WITHOUT_KEYS: &str = "copied-without-keys";
/// What a backup takes from `pki`. Anything else there may be an encryption key.
const KEYS: [&str; 8] = [
    "ca-next.key",
    "front-proxy-ca.crt",
    "front-proxy-ca.key",
    "ca.crt",
    "ca.key",
    "sa.key",
    "apiserver.crt",
    "apiserver.key",
];

#[derive(Clone)]
pub(crate) struct Folder(pub PathBuf);

impl Folder {
    /// Where this platform keeps an application's data.
    pub fn usual() -> Outcome<Folder> {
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
        let base = base.ok_or("there is no home directory to keep data in: give --data-dir")?;
        Ok(Folder(base.join("pintle")))
    }

    /// The one that `--data-dir` names, if it does.
    pub fn named(settings: &Settings) -> Option<Folder> {
        settings.path("data-dir").map(Folder)
    }

    pub fn pki(&self) -> PathBuf {
        self.0.join("pki")
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.0.join("kubeconfig")
    }

    /// Where the record of changes is.
    pub fn changes(&self) -> PathBuf {
        self.0.join("changes")
    }

    pub fn settings(&self) -> PathBuf {
        self.0.join(SETTINGS)
    }

    pub fn has_database(&self) -> bool {
        self.0.join("pintle.db").exists()
    }

    /// Whether a server that keeps its objects has used it.
    pub fn is_lasting(&self) -> bool {
        self.has_database() || self.0.join(LAST_START).exists()
    }

    /// The flags that `pintle up` last had here.
    pub fn last_start(&self) -> Outcome<Settings> {
        Ok(Settings::from_text(
            &read_if_present(&self.0.join(LAST_START))?.unwrap_or_default(),
        ))
    }

    pub fn note_start(&self, settings: &Settings) -> Outcome {
        let text = format!(
            "# What `pintle up` was last started with. It is not read as settings.\n{}",
            settings.to_text()
        );
        let path = self.0.join(LAST_START);
        if read_if_present(&path)?.as_ref() != Some(&text) {
            write_private(&path, &text)?;
        }
        Ok(())
    }

    pub fn has_keys(&self) -> bool {
        self.pki().join("ca.key").exists()
    }

    pub fn without_keys(&self) -> PathBuf {
        self.0.join(WITHOUT_KEYS)
    }

    /// The files that go into a backup. The flags that say where the store and its backups are stay
    /// out, so that a restored copy touches neither.
    pub fn attachments(&self) -> Outcome<Vec<Attachment>> {
        let mut attachments = Vec::new();
        let keys = KEYS.map(|name| format!("pki/{name}"));
        for name in keys
            .iter()
            .map(String::as_str)
            .chain([SETTINGS, LAST_START])
        {
            if let Some(text) = read_if_present(&self.0.join(name))? {
                let is_kept = |line: &&str| {
                    let flag = line
                        .trim_start_matches(['\u{feff}', ' ', '\t'])
                        .replace('_', "-");
                    !flag.strip_prefix("--").is_some_and(says_where)
                };
                attachments.push(Attachment {
                    name: name.into(),
                    data: text
                        .split_inclusive('\n')
                        .filter(is_kept)
                        .collect::<String>()
                        .into(),
                });
            }
        }
        Ok(attachments)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

/// Whether a flag says where the store is, or where its backups go.
fn says_where(name: &str) -> bool {
    ["etcd-servers", "data-dir", "backup-dir"]
        .iter()
        .any(|flag| name.starts_with(flag))
}
