//! Files that hold keys.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::path::Path;

use crate::Outcome;

/// Replaces a file in one step, durably, with one that only its owner can read. Missing folders are made likewise.
pub(crate) fn write_private(path: &Path, text: &str) -> Outcome {
    let write = || {
        let folder = path.parent().unwrap_or(Path::new("."));
        let mut folders = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(folder)?;
        // A temporary file has mode 0600 from the start.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        if cfg!(unix) {
            std::fs::File::open(folder)?.sync_all()
        } else {
            Ok::<_, io::Error>(())
        }
    };
    write().map_err(|error| format!("cannot write {}: {error}", path.display()).into())
}

/// A file's text, or `None` if there is no such file.
pub(crate) fn read_if_present(path: &Path) -> Outcome<Option<String>> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => text
            .map(Some)
            .map_err(|error| format!("cannot read {}: {error}", path.display()).into()),
    }
}

/// A path as one word of a POSIX shell.
pub(crate) fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text
        .chars()
        .all(|character| character.is_alphanumeric() || "/._-+:@=,".contains(character));
    if is_plain {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
