//! Backups that the server takes by itself.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use pintle_flags::flags;
use pintle_metrics::Metrics;
use pintle_store::StorageOptions;
use pintle_store::transfer::{self, RecordSource};
use pintle_value::time::Time;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::Outcome;
use crate::folder::Folder;

/// A failed backup is tried again this soon, unless the next is due sooner.
const RETRY: Duration = Duration::from_mins(5);

flags! {
    /// The backups that the server takes.
    pub struct BackupOptions in "Backups" {
        /// A directory to take backups into, on a schedule.
        backup_dir: Option<PathBuf> = "",
        /// How long after one backup the next is taken, also across restarts.
        backup_interval: Duration = "1h",
        /// How many backups are kept.
        backup_keep: usize = "24",
    }
}

#[derive(Clone)]
pub(crate) struct Schedule {
    directory: PathBuf,
    options: BackupOptions,
    storage: StorageOptions,
    folder: Option<Folder>,
}

pub(crate) struct Backups {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Backups {
    /// Waits for the one that is being taken.
    pub async fn stop(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}

impl Schedule {
    pub fn new(
        options: &BackupOptions,
        storage: &StorageOptions,
        folder: Option<Folder>,
    ) -> Outcome<Option<Schedule>> {
        let Some(directory) = options.backup_dir.clone() else {
            return Ok(None);
        };
        if storage.in_memory {
            return Err("--backup-dir needs --data-dir or --etcd-servers".into());
        } else if options.backup_interval < Duration::from_secs(1) {
            return Err("--backup-interval must be at least 1s".into());
        } else if options.backup_keep == 0 {
            return Err("--backup-keep must be at least 1".into());
        } else if directory
            .ancestors()
            .any(|path| path.exists() && !path.is_dir())
        {
            return Err(format!("--backup-dir: {} is not a directory", directory.display()).into());
        } else if storage
            .etcd_servers_overrides
            .iter()
            .any(|text| !text.starts_with("/events#"))
        {
            return Err("--backup-dir would miss what --etcd-servers-overrides keeps apart, other than events".into());
        }
        let mut storage = storage.clone();
        storage.etcd_servers_overrides.clear();
        Ok(Some(Schedule {
            directory,
            options: options.clone(),
            storage,
            folder,
        }))
    }

    pub fn start(self, metrics: &Metrics) -> Backups {
        let last = metrics.gauge(
            "pintle_backup_last_success_timestamp_seconds",
            "When the latest backup in --backup-dir was taken.",
            [],
        );
        let period = metrics.gauge(
            "pintle_backup_interval_seconds",
            "The value of --backup-interval.",
            [],
        );
        let failures = metrics.counter(
            "pintle_backup_failures_total",
            "Backups that could not be taken.",
            [],
        );
        let (last, failures, interval) = (
            last.with([]),
            failures.with([]),
            self.options.backup_interval,
        );
        period.with([]).set(interval.as_secs_f64());
        let latest = self.backups().pop().map_or(0, |(time, _)| time.unix());
        last.set(latest as f64);
        let age = Duration::from_secs((Time::now().unix() - latest).max(0) as u64);
        let (stop, mut stopped) = oneshot::channel::<()>();
        let task = tokio::spawn(async move {
            let mut pause = interval.saturating_sub(age);
            while tokio::time::timeout(pause, &mut stopped).await.is_err() {
                let (schedule, runtime, now) = (self.clone(), Handle::current(), Time::now());
                let taken =
                    tokio::task::spawn_blocking(move || runtime.block_on(schedule.take(now)));
                pause = match taken.await.unwrap_or_else(|error| Err(error.into())) {
                    Ok(()) => {
                        last.set(now.unix() as f64);
                        interval
                    }
                    Err(error) => {
                        tracing::error!(%error, "a backup could not be taken");
                        failures.inc();
                        interval.min(RETRY)
                    }
                };
            }
        });
        Backups { stop, task }
    }

    /// Older backups go only once the new one has been verified.
    async fn take(&self, now: Time) -> Outcome {
        for (_, unfinished) in self.files(".backup.partial") {
            let _ = fs::remove_file(unfinished);
        }
        let mut source = RecordSource::store(&self.storage).await?;
        source.origin.attachments = self
            .folder
            .as_ref()
            .map(Folder::attachments)
            .transpose()?
            .unwrap_or_default();
        let path = self.directory.join(format!(
            "pintle-{}.backup",
            now.to_rfc3339().replace(':', ".")
        ));
        let objects = transfer::backup(source, &path, &|_, _| {}).await?;
        tracing::info!(objects, "took the backup {}", path.display());
        // The clock may have been ahead when others were named.
        let others = self
            .backups()
            .into_iter()
            .filter(|(_, other)| *other != path);
        for (_, old) in others.rev().skip(self.options.backup_keep - 1) {
            if let Err(error) = fs::remove_file(&old) {
                tracing::warn!(%error, "the old backup {} could not be removed", old.display());
            }
        }
        Ok(())
    }

    fn backups(&self) -> Vec<(Time, PathBuf)> {
        self.files(".backup")
    }

    /// The files that are named as a schedule names them, oldest first. No others are ever removed.
    fn files(&self, ending: &str) -> Vec<(Time, PathBuf)> {
        let dated = |entry: fs::DirEntry| {
            let name = entry.file_name();
            let time = name
                .to_str()?
                .strip_prefix("pintle-")?
                .strip_suffix(ending)?;
            Some((Time::parse(&time.replace('.', ":")).ok()?, entry.path()))
        };
        let entries = fs::read_dir(&self.directory)
            .into_iter()
            .flatten()
            .flatten();
        let mut files: Vec<_> = entries.filter_map(dated).collect();
        files.sort_by_key(|(time, _)| time.unix());
        files
    }
}
