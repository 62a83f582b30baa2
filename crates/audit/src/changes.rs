//! A bounded record of who wrote or deleted which object, and when. It has none of the objects' content.
//!
//! It is lines of JSON in four files. Writes that go on all day (statuses, Leases and Events) have two
//! of them, so that they cannot push the others out. When a file is full it replaces its predecessor.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use pintle_net::ConfigError;
use pintle_request::{Origin, User};
use pintle_value::time::Time;
use pintle_value::{Value, json};

use crate::log_file::private;
use crate::options::AuditOptions;

const LANES: [&str; 2] = ["changes", "routine"];
/// Lines wait for the writes that are being committed with them, up to this much.
const MAX_WAITING_BYTES: usize = 16 << 10;
const MAX_TEXT_BYTES: usize = 256;

/// One write to the store.
#[derive(Clone, Copy)]
pub struct Commit<'a> {
    /// `create`, `update` or `delete`; or `mark-deleted`, when finalizers or a grace period keep the object.
    pub action: &'static str,
    /// The resource's group.
    pub group: &'a str,
    /// Its plural name.
    pub resource: &'a str,
    /// Empty for the object itself.
    pub subresource: &'a str,
    /// Empty for a resource outside namespaces.
    pub namespace: &'a str,
    /// The object's name.
    pub name: &'a str,
    /// Who writes.
    pub user: &'a User,
    /// From where.
    pub origin: &'a Origin,
}

/// The record, open for writing.
pub struct ChangeLog {
    lanes: [Mutex<Lane>; 2],
}

struct Lane {
    /// The older file, and the one that is appended to.
    paths: [PathBuf; 2],
    max_bytes: u64,
    /// With its size. After an error it is opened afresh.
    file: Option<(File, u64)>,
    waiting: Vec<u8>,
    committing: usize,
    is_failing: bool,
}

/// A write that is being committed. Dropped unsettled, it is recorded as one that may have happened, so
/// that a client cannot escape the record by hanging up.
pub struct Committing<'a> {
    lane: &'a Mutex<Lane>,
    commit: Commit<'a>,
    /// `None` while that is not known.
    has_happened: Option<bool>,
}

fn paths_of(folder: &Path, lane: &str) -> [PathBuf; 2] {
    [".1.log", ".log"].map(|ending| folder.join(format!("{lane}{ending}")))
}

impl ChangeLog {
    /// `None` unless the options name a folder. Nothing is written until the first change.
    pub fn new(options: &AuditOptions) -> Result<Option<ChangeLog>, ConfigError> {
        let max_bytes = options.changes_maxsize.saturating_mul(1 << 20) / 4;
        let Some(folder) = options.changes_dir.as_deref().filter(|_| max_bytes > 0) else {
            return Ok(None);
        };
        if folder.exists() && !folder.is_dir() {
            return Err(ConfigError::in_file(
                folder,
                "--changes-dir must be a directory",
            ));
        }
        Ok(Some(ChangeLog::within(folder, max_bytes)))
    }

    fn within(folder: &Path, max_bytes: u64) -> ChangeLog {
        let lane = |name| Lane {
            paths: paths_of(folder, name),
            max_bytes,
            file: None,
            waiting: Vec::new(),
            committing: 0,
            is_failing: false,
        };
        ChangeLog {
            lanes: LANES.map(lane).map(Mutex::new),
        }
    }

    /// Call it just before the commit.
    pub fn begin<'a>(&'a self, commit: Commit<'a>) -> Committing<'a> {
        let is_routine = match (commit.group, commit.resource, commit.action) {
            ("" | "events.k8s.io", "events", _) | ("coordination.k8s.io", "leases", "update") => {
                true
            }
            (.., action) => action == "update" && commit.subresource == "status",
        };
        let lane = &self.lanes[usize::from(is_routine)];
        lane.lock().committing += 1;
        Committing {
            lane,
            commit,
            has_happened: None,
        }
    }

    /// Passes each change in a folder to `visit`, in no order across the sorts of file. A line that a crash cut short is skipped.
    pub fn read(folder: &Path, mut visit: impl FnMut(Value)) -> io::Result<()> {
        fs::read_dir(folder)?;
        for path in LANES.into_iter().flat_map(|lane| paths_of(folder, lane)) {
            let file = match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            for line in BufReader::new(file).split(b'\n') {
                json::parse(&line?).into_iter().for_each(&mut visit);
            }
        }
        Ok(())
    }
}

impl Committing<'_> {
    /// Says whether the write was stored.
    pub fn settle(mut self, has_happened: bool) {
        self.has_happened = Some(has_happened);
    }

    fn write_line(&self, out: &mut Vec<u8>) {
        let Commit {
            action,
            group,
            resource,
            subresource,
            namespace,
            name,
            user,
            origin,
        } = self.commit;
        let peer = origin.peer.map(|peer| peer.to_string()).unwrap_or_default();
        let fields = [
            ("time", &*Time::now().to_rfc3339_micro()),
            ("action", action),
            ("group", group),
            ("resource", resource),
            ("subresource", subresource),
            ("namespace", namespace),
            ("name", name),
            ("user", &user.name),
            (
                "sender",
                origin.sender.as_ref().map_or("", |sender| &sender.name),
            ),
            (
                "agent",
                origin
                    .agent
                    .as_ref()
                    .and_then(|agent| agent.to_str().ok())
                    .unwrap_or(""),
            ),
            ("peer", &peer),
            (
                "outcome",
                if self.has_happened.is_none() {
                    "unknown"
                } else {
                    ""
                },
            ),
        ];
        let mut separator = b'{';
        for (field, text) in fields.into_iter().filter(|(_, text)| !text.is_empty()) {
            out.extend([std::mem::replace(&mut separator, b','), b'"']);
            out.extend_from_slice(field.as_bytes());
            out.extend_from_slice(b"\":");
            json::write_str(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)], out);
        }
        out.extend_from_slice(b"}\n");
    }
}

impl Drop for Committing<'_> {
    fn drop(&mut self) {
        let mut lane = self.lane.lock();
        lane.committing -= 1;
        if self.has_happened != Some(false) {
            self.write_line(&mut lane.waiting);
        }
        if !lane.waiting.is_empty()
            && (lane.committing == 0 || lane.waiting.len() > MAX_WAITING_BYTES)
        {
            lane.flush();
        }
    }
}

impl Lane {
    /// The server goes on when its record cannot be written: a full disk must not keep objects from being deleted.
    fn flush(&mut self) {
        let written = self.append();
        self.waiting.clear();
        let was_failing = std::mem::replace(&mut self.is_failing, written.is_err());
        if let (Err(error), false) = (written, was_failing) {
            tracing::error!(%error, "changes cannot be recorded in {}", self.paths[1].display());
        }
    }

    fn append(&mut self) -> io::Result<()> {
        let (mut file, mut size) = self.file.take().map_or_else(|| self.open(), Ok)?;
        if size > 0 && size + self.waiting.len() as u64 > self.max_bytes {
            fs::rename(&self.paths[1], &self.paths[0])?;
            (file, size) = self.open()?;
        }
        file.write_all(&self.waiting)?;
        self.file = Some((file, size + self.waiting.len() as u64));
        Ok(())
    }

    fn open(&self) -> io::Result<(File, u64)> {
        self.paths[1].parent().map(fs::create_dir_all).transpose()?;
        let mut file = private(&self.paths[1])?;
        let size = file.metadata()?.len();
        // The last line may have been cut short.
        file.write_all(&b"\n"[..size.min(1) as usize])?;
        Ok((file, size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn begin<'a>(
        log: &'a ChangeLog,
        by: &'a (User, Origin),
        action: &'static str,
        resource: &'a str,
        name: &'a str,
    ) -> Committing<'a> {
        log.begin(Commit {
            action,
            group: "",
            resource,
            subresource: "",
            namespace: "n",
            name,
            user: &by.0,
            origin: &by.1,
        })
    }

    fn recorded(folder: &Path, resource: &str) -> Vec<String> {
        let mut found = Vec::new();
        ChangeLog::read(folder, |change| {
            found.extend(
                (change["resource"] == resource)
                    .then(|| format!("{}{}", change["name"].text(), change["outcome"].text())),
            )
        })
        .unwrap();
        found
    }

    #[test]
    fn has_what_happened_or_may_have() {
        let (folder, by) = (
            tempfile::tempdir().unwrap(),
            (User::new("a\n\"", &[]), Origin::default()),
        );
        fs::write(folder.path().join("changes.log"), "{\"cut").unwrap();
        let log = ChangeLog::within(folder.path(), 1 << 20);
        let [stored, raced, abandoned] =
            ["a", "b", "c-"].map(|name| begin(&log, &by, "update", "pods", name));
        stored.settle(true);
        drop(abandoned);
        raced.settle(false);
        assert_eq!(recorded(folder.path(), "pods"), ["a", "c-unknown"]);
    }

    #[test]
    fn is_bounded_and_routine_pushes_nothing_else_out() {
        let (folder, by) = (
            tempfile::tempdir().unwrap(),
            (User::new("a", &[]), Origin::default()),
        );
        let log = ChangeLog::within(folder.path(), 1000);
        begin(&log, &by, "delete", "pods", "precious").settle(true);
        (0..500).for_each(|number| {
            begin(&log, &by, "create", "events", &number.to_string()).settle(true)
        });
        assert_eq!(recorded(folder.path(), "pods"), ["precious"]);
        let events = recorded(folder.path(), "events");
        assert!(
            events.len() < 20 && events.ends_with(&["498".into(), "499".into()]),
            "{events:?}"
        );
    }
}
