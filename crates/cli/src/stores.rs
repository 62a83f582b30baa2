//! Which store or file a command is about, and how it shows its progress.

use std::io::{IsTerminal, stderr, stdin};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use pintle_flags::Flags;
use pintle_store::StorageOptions;
use pintle_store::transfer::{Phase, RecordSource};

use crate::Outcome;
use crate::arguments::Arguments;
use crate::folder::Folder;
use crate::settings::Settings;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// A command line that names a store.
pub(crate) struct Target {
    pub typed: Settings,
    pub operands: Vec<String>,
    /// Where the store's keys are, if anywhere.
    pub folder: Option<Folder>,
    pub storage: StorageOptions,
}

impl Target {
    /// A data directory stands for the store that its server uses, which may be an etcd.
    pub fn read<F: Flags + Default>(words: &[String]) -> Outcome<Target> {
        let (typed, operands) = Settings::read::<F>(words, Path::new("."))?;
        let folder = match (Folder::named(&typed), typed.get("etcd-servers")) {
            (Some(named), _) => Some(named),
            (None, None) => Some(Folder::usual()?),
            (None, servers) => Folder::usual().ok().filter(|usual| {
                let is_same = |last: Settings| {
                    ["etcd-servers", "etcd-prefix"]
                        .iter()
                        .all(|name| last.get(name) == typed.get(name))
                };
                servers.is_some() && usual.last_start().is_ok_and(is_same)
            }),
        };
        let mut settings = Settings::default();
        if let Some(folder) = &folder {
            let file = Settings::read_file::<Arguments>(&folder.settings())?;
            settings = file.unwrap_or_default().under(folder.last_start()?);
        }
        let settings = settings.keeping(|name| name != "quota-backend-bytes");
        let mut storage: StorageOptions = settings.under(typed.clone()).to_options()?;
        if typed.get("etcd-servers-overrides").is_none() {
            // Events that the server keeps apart are not worth refusing a backup for.
            storage
                .etcd_servers_overrides
                .retain(|text| !text.starts_with("/events#"));
        }
        let is_embedded = storage.etcd_servers.is_empty() && !storage.in_memory;
        storage.data_dir = folder
            .clone()
            .filter(|_| is_embedded)
            .map(|folder| folder.0);
        Ok(Target {
            typed,
            operands,
            folder,
            storage,
        })
    }

    /// A backup or a snapshot of etcd. `-` is standard input.
    pub fn file(&self, name: &str) -> Outcome<RecordSource> {
        if name != "-" {
            Ok(RecordSource::file(Path::new(name), &self.storage)?)
        } else if stdin().is_terminal() {
            Err("- stands for standard input, which is a terminal".into())
        } else {
            Ok(RecordSource::stream(
                Box::new(stdin()),
                Path::new("standard input"),
            )?)
        }
    }
}

/// One line of a terminal, which is rewritten. Elsewhere it shows nothing.
pub(crate) struct ProgressLine(Option<Mutex<Instant>>);

impl ProgressLine {
    pub fn new() -> ProgressLine {
        ProgressLine(stderr().is_terminal().then(|| Mutex::new(Instant::now())))
    }

    pub fn show(&self, phase: Phase, count: u64) {
        if let Some(Ok(mut last)) = self.0.as_ref().map(Mutex::lock)
            && last.elapsed() >= PROGRESS_INTERVAL
        {
            *last = Instant::now();
            eprint!("\r\x1b[K{phase}: {count}");
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.0.is_some() {
            eprint!("\r\x1b[K");
        }
    }
}
