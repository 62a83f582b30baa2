//! A note of the latest acknowledged revision, kept apart from the write-ahead log.
//!
//! SQLite takes damage in its log for the log's end, and drops what follows. The note shows that. It
//! is written after each sync and never synced itself, so after a power loss it may be behind the
//! database, but it is never ahead of a sound one.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::PathBuf;

use super::directory::{DataDir, create_private};
use crate::Revision;

pub(super) struct Acknowledged {
    path: PathBuf,
    file: Option<File>,
}

impl Acknowledged {
    pub fn new(directory: &DataDir) -> Self {
        Self {
            path: directory.acknowledged(),
            file: None,
        }
    }

    /// Zero if there is no note, or none that can be trusted.
    pub fn read(directory: &DataDir) -> Revision {
        let bytes = fs::read(directory.acknowledged()).unwrap_or_default();
        let revision = bytes.first_chunk().copied().map(Revision::from_le_bytes);
        revision
            .filter(|revision| spell(*revision) == bytes)
            .unwrap_or(0)
    }

    /// A note that cannot be written is only behind, and the next one tries again.
    pub fn note(&mut self, revision: Revision) {
        if self.file.is_none() {
            self.file = create_private(&self.path).ok();
        }
        if let Some(file) = &mut self.file {
            let _ = file
                .rewind()
                .and_then(|()| file.write_all(&spell(revision)));
        }
    }

    pub fn remove(self) {
        let _ = fs::remove_file(self.path);
    }
}

fn spell(revision: Revision) -> Vec<u8> {
    let number = revision.to_le_bytes();
    [&number[..], &crc32fast::hash(&number).to_le_bytes()].concat()
}
