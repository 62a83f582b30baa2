//! Values that follow files.
//!
//! Nothing watches or polls: the files are read again when the value is used, at most once a second.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use crate::error::ConfigError;

const INTERVAL: Duration = Duration::from_secs(1);

/// The bytes of a file.
type Contents = Vec<u8>;
type Parse<T> = Box<dyn Fn(&[Contents]) -> Result<T, String> + Send + Sync>;
type Renew<T> = Box<dyn Fn(&T) -> Option<T> + Send + Sync>;

/// A value made from files, and made again when they change. A replacement that cannot be read or
/// parsed is logged once, and leaves the old value in force. Clones share the value.
pub struct Reloaded<T>(Arc<Inner<T>>);

struct Inner<T> {
    value: ArcSwap<T>,
    source: Option<Source<T>>,
    renew: Option<Renew<T>>,
}

struct Source<T> {
    paths: Vec<PathBuf>,
    parse: Parse<T>,
    seen: Mutex<Seen>,
}

struct Seen {
    at: Instant,
    contents: Result<Vec<Contents>, ConfigError>,
}

impl<T> Reloaded<T> {
    /// A value that never changes.
    pub fn fixed(value: T) -> Self {
        Self(Arc::new(Inner {
            value: ArcSwap::from_pointee(value),
            source: None,
            renew: None,
        }))
    }

    /// A value that `renew` is shown at each use, and replaces when its time has come.
    pub fn renewed(value: T, renew: impl Fn(&T) -> Option<T> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Inner {
            value: ArcSwap::from_pointee(value),
            source: None,
            renew: Some(Box::new(renew)),
        }))
    }

    /// A value that follows one file.
    pub fn file(
        path: &Path,
        parse: impl Fn(&[u8]) -> Result<T, String> + Send + Sync + 'static,
    ) -> Result<Self, ConfigError> {
        Self::files([path], move |[contents]| parse(contents))
    }

    /// A value that follows several files.
    pub fn files<const N: usize>(
        paths: [&Path; N],
        parse: impl Fn([&[u8]; N]) -> Result<T, String> + Send + Sync + 'static,
    ) -> Result<Self, ConfigError> {
        let paths = paths.map(PathBuf::from).to_vec();
        let contents = read(&paths)?;
        let parse =
            Box::new(move |contents: &[Contents]| parse(std::array::from_fn(|n| &contents[n][..])));
        let seen = Mutex::new(Seen {
            at: Instant::now(),
            contents: Ok(contents.clone()),
        });
        let source = Source { paths, parse, seen };
        let value = ArcSwap::from_pointee(source.parse(&contents)?);
        Ok(Self(Arc::new(Inner {
            value,
            source: Some(source),
            renew: None,
        })))
    }

    /// The latest good value. It is the same `Arc` until the files change.
    pub fn get(&self) -> Arc<T> {
        self.refresh(INTERVAL);
        if let Some(next) = self
            .0
            .renew
            .as_ref()
            .and_then(|renew| renew(&self.0.value.load()))
        {
            self.0.value.store(Arc::new(next));
        }
        self.0.value.load_full()
    }

    pub(crate) fn refresh(&self, interval: Duration) {
        let Some(source) = &self.0.source else { return };
        // Whoever finds another caller at work goes on with the value that is there.
        let Some(mut seen) = source
            .seen
            .try_lock()
            .filter(|seen| seen.at.elapsed() >= interval)
        else {
            return;
        };
        seen.at = Instant::now();
        let contents = read(&source.paths);
        if contents == seen.contents {
            return;
        }
        match contents
            .clone()
            .and_then(|contents| source.parse(&contents))
        {
            Ok(value) => {
                self.0.value.store(Arc::new(value));
                tracing::info!(file = %source.names(), "reloaded");
            }
            Err(error) => {
                tracing::warn!(
                    %error,
                    "a changed file cannot be used; its earlier contents stay in force"
                )
            }
        }
        seen.contents = contents;
    }
}

impl<T> Source<T> {
    fn names(&self) -> String {
        self.paths
            .iter()
            .map(|path| path.display().to_string())
            .collect::<Vec<_>>()
            .join(" and ")
    }

    fn parse(&self, contents: &[Contents]) -> Result<T, ConfigError> {
        (self.parse)(contents)
            .map_err(|problem| ConfigError(format!("{}: {problem}", self.names())))
    }
}

fn read(paths: &[PathBuf]) -> Result<Vec<Contents>, ConfigError> {
    paths
        .iter()
        .map(|path| std::fs::read(path).map_err(|error| ConfigError::in_file(path, error)))
        .collect()
}

impl<T> Clone for Reloaded<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Shows the files and never the value, which may be a secret.
impl<T> fmt::Debug for Reloaded<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Reloaded")
            .field(&self.0.source.as_ref().map(Source::names))
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_replacement_leaves_the_old_value() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let parse = |bytes: &[u8]| {
            String::from_utf8_lossy(bytes)
                .parse::<u8>()
                .map_err(|error| error.to_string())
        };
        assert!(
            Reloaded::file(file.path(), parse)
                .unwrap_err()
                .0
                .contains(file.path().to_str().unwrap())
        );
        std::fs::write(&file, "1").unwrap();
        let number = Reloaded::file(file.path(), parse).unwrap();
        for (contents, expected) in [("2", 2), ("broken", 2), ("", 2), ("3", 3)] {
            std::fs::write(&file, contents).unwrap();
            number.refresh(Duration::ZERO);
            assert_eq!(*number.get(), expected);
        }
    }
}
