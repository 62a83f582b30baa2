//! The log backend: one event on each line, in a file that is rotated by size.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use pintle_metrics::Counter;
use pintle_net::ConfigError;
use pintle_release::Features;
use pintle_value::time::Time;

use crate::event::Event;
use crate::options::{AuditOptions, Mode};

pub(crate) struct LogFile {
    pub mode: Mode,
    is_legacy: bool,
    event_limit: Option<usize>,
    errors: Arc<Counter>,
    /// `None` for standard output.
    rotation: Option<Rotation>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// With its size.
    file: Option<(File, u64)>,
    is_failing: bool,
}

#[derive(Clone)]
struct Rotation {
    path: PathBuf,
    max_bytes: u64,
    backups: usize,
    days: u32,
    compresses: bool,
}

impl LogFile {
    pub fn open(
        path: &Path,
        options: &AuditOptions,
        features: Features,
        errors: Arc<Counter>,
    ) -> Result<Self, ConfigError> {
        if !matches!(options.audit_log_format.as_str(), "json" | "legacy") {
            return Err(ConfigError::new(
                "--audit-log-format must be json or legacy",
            ));
        }
        let [megabytes, backups, days] = options.rotation(features);
        let rotation = (path != "-").then(|| Rotation {
            path: path.into(),
            max_bytes: if megabytes == 0 {
                u64::MAX
            } else {
                megabytes.saturating_mul(1 << 20)
            },
            backups: backups as usize,
            days: days as u32,
            compresses: options.audit_log_compress,
        });
        let file = rotation
            .as_ref()
            .map(Rotation::open)
            .transpose()
            .map_err(|error| ConfigError::in_file(path, error))?;
        Ok(Self {
            mode: Mode::parse("--audit-log-mode", &options.audit_log_mode)?,
            is_legacy: options.audit_log_format == "legacy",
            event_limit: options
                .audit_log_truncate_enabled
                .then_some(options.audit_log_truncate_max_event_size),
            errors,
            rotation,
            state: Mutex::new(State {
                file,
                is_failing: false,
            }),
        })
    }

    /// Whether the event was written.
    pub fn write(&self, event: &Event) -> bool {
        let mut line = if self.is_legacy {
            event.to_line()
        } else {
            event.to_json(self.event_limit)
        };
        line.push(b'\n');
        let mut state = self.state.lock();
        let written = match &self.rotation {
            Some(rotation) => rotation.append(&mut state.file, &line),
            None => io::stdout().write_all(&line),
        };
        let was_failing = std::mem::replace(&mut state.is_failing, written.is_err());
        if let Err(error) = &written {
            self.errors.inc();
            if !was_failing {
                tracing::error!(%error, "audit events cannot be written to the log");
            }
        }
        written.is_ok()
    }
}

impl Rotation {
    fn open(&self) -> io::Result<(File, u64)> {
        self.path.parent().map(fs::create_dir_all).transpose()?;
        let file = private(&self.path)?;
        let size = file.metadata()?.len();
        Ok((file, size))
    }

    /// After an error the file is opened afresh for the next line.
    fn append(&self, open: &mut Option<(File, u64)>, line: &[u8]) -> io::Result<()> {
        let (mut file, mut size) = open.take().map_or_else(|| self.open(), Ok)?;
        if size > 0 && size + line.len() as u64 > self.max_bytes {
            drop(file);
            self.rotate()?;
            (file, size) = self.open()?;
        }
        file.write_all(line)?;
        *open = Some((file, size + line.len() as u64));
        Ok(())
    }

    /// `audit.log` becomes `audit-2025-01-31T23-59-59.000000.log`, so backups sort by age.
    fn backup_name(&self, time: Time) -> String {
        let (stem, extension) = self.name_parts();
        format!(
            "{stem}{}{extension}",
            time.to_rfc3339_micro()
                .trim_end_matches('Z')
                .replace(':', "-")
        )
    }

    fn name_parts(&self) -> (String, String) {
        let extension = self
            .path
            .extension()
            .map(|extension| format!(".{}", extension.display()));
        (
            format!("{}-", self.path.file_stem().unwrap_or_default().display()),
            extension.unwrap_or_default(),
        )
    }

    fn rotate(&self) -> io::Result<()> {
        let backup = self.path.with_file_name(self.backup_name(Time::now()));
        fs::rename(&self.path, &backup)?;
        let report = |result: io::Result<()>| {
            result.unwrap_or_else(
                |error| tracing::warn!(%error, "a rotated audit log could not be tidied"),
            )
        };
        report(self.prune());
        if self.compresses {
            tokio::task::spawn_blocking(move || report(compress(&backup)));
        }
        Ok(())
    }

    fn prune(&self) -> io::Result<()> {
        let folder = self
            .path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let (stem, extension) = self.name_parts();
        let is_backup = |name: &String| {
            let time = name
                .trim_end_matches(".gz")
                .strip_prefix(&stem)
                .and_then(|rest| rest.strip_suffix(&extension));
            time.is_some_and(|time| {
                time.len() >= 23
                    && time
                        .bytes()
                        .all(|byte| byte.is_ascii_digit() || b"-T.".contains(&byte))
            })
        };
        let mut backups: Vec<_> = fs::read_dir(folder)?
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .filter(is_backup)
            .collect();
        backups.sort_by(|one, other| other.cmp(one));
        let oldest = self.backup_name(Time::now().add_seconds(-86_400 * i64::from(self.days)));
        let is_due = |(newer, name): &(usize, String)| {
            (self.backups > 0 && *newer >= self.backups) || (self.days > 0 && *name < oldest)
        };
        backups
            .into_iter()
            .enumerate()
            .filter(is_due)
            .try_for_each(|(_, name)| fs::remove_file(folder.join(name)))
    }
}

pub(crate) fn private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(path)
}

fn compress(path: &Path) -> io::Result<()> {
    let mut encoder = GzEncoder::new(
        private(&path.with_added_extension("gz"))?,
        Compression::default(),
    );
    io::copy(&mut File::open(path)?, &mut encoder)?;
    encoder.finish()?.sync_all()?;
    fs::remove_file(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotation_keeps_the_newest_logs_and_other_files() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("audit-notes.log"), "notes").unwrap();
        fs::write(
            folder.path().join("audit-2001-01-01T00-00-00.000.log.gz"),
            "ancient",
        )
        .unwrap();
        let rotation = Rotation {
            path: folder.path().join("audit.log"),
            max_bytes: 2,
            backups: 2,
            days: 1,
            compresses: false,
        };
        let mut open = None;
        b"abcdefg"
            .iter()
            .for_each(|line| rotation.append(&mut open, &[*line]).unwrap());
        let mut kept: Vec<_> = fs::read_dir(&folder)
            .unwrap()
            .map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap())
            .collect();
        kept.sort();
        assert_eq!(kept, ["cd", "ef", "g", "notes"]);
    }
}
