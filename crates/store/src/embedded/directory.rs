//! The files of a data directory.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::OpenError;

#[derive(Clone)]
pub(crate) struct DataDir(pub PathBuf);

impl DataDir {
    pub fn database(&self) -> PathBuf {
        self.0.join("pintle.db")
    }

    /// SQLite's write-ahead log.
    pub fn log(&self) -> PathBuf {
        self.0.join("pintle.db-wal")
    }

    /// Says how far the log must reach. A clean stop leaves neither.
    pub fn acknowledged(&self) -> PathBuf {
        self.0.join("pintle.db-acknowledged")
    }

    /// Space that is held back, so that objects can be deleted from a full disk.
    pub fn reserve(&self) -> PathBuf {
        self.0.join("pintle.db-reserve")
    }

    /// Where a restore or a migration builds the database. While it is there, no server starts.
    pub fn unfinished(&self) -> PathBuf {
        self.0.join("pintle.db.unfinished")
    }

    /// Makes the directory if need be, and takes it for this process until the file is dropped.
    pub fn lock(&self) -> Result<File, OpenError> {
        let io = |error| OpenError::io(&self.0, error);
        let file = create_private(&self.0.join("lock")).map_err(io)?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(OpenError::Locked(self.0.clone())),
            Err(TryLockError::Error(error)) => Err(io(error)),
        }
    }

    /// Fails if what is left here shows that a missing database does not mean a new cluster.
    pub fn check_remains(&self) -> Result<(), OpenError> {
        let left = [self.log(), self.acknowledged()];
        match left.iter().find(|path| path.exists()) {
            Some(left) => Err(OpenError::Damaged {
                path: self.database(),
                reason: format!("it is missing, but {} is there", left.display()),
            }),
            None => Ok(()),
        }
    }
}

/// An empty file that only its owner can read. Missing folders are made likewise.
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    let (mut folders, mut options) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    folders.recursive(true).create(parent(path))?;
    options.write(true).create(true).truncate(true).open(path)
}

/// Makes a file's name durable.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(parent(path))?.sync_all()
    } else {
        Ok(())
    }
}

fn parent(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
