//! Flags as a list: read from a command line or a file, and written back.

use std::path::{Path, PathBuf};

use pintle_flags::{Flag, FlagValue, Flags};

use crate::Outcome;
use crate::files::read_if_present;

/// Flags in the order in which they were given. Paths are absolute.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Settings(Vec<(String, String)>);

/// Takes down what the parser sets, once `F` has found it well-formed.
struct Recorder<F> {
    options: F,
    given: Vec<(String, String)>,
}

impl<F: Flags> Flags for Recorder<F> {
    fn describe(flags: &mut Vec<Flag>) {
        F::describe(flags);
    }

    fn set(&mut self, field: &str, text: &str, is_first: bool) -> Option<Result<(), String>> {
        self.given.push((field.replace('_', "-"), text.into()));
        self.options.set(field, text, is_first)
    }
}

pub(crate) fn flags_of<F: Flags>() -> Vec<Flag> {
    let mut flags = Vec::new();
    F::describe(&mut flags);
    flags
}

impl Settings {
    /// The flags of `F` among `words`, and the other words. Relative paths start at `base`.
    pub fn read<F: Flags + Default>(
        words: &[String],
        base: &Path,
    ) -> Outcome<(Settings, Vec<String>)> {
        let mut recorder = Recorder {
            options: F::default(),
            given: Vec::new(),
        };
        let operands = pintle_flags::parse(&mut recorder, words)?;
        let mut paths = flags_of::<F>();
        paths.retain(|flag| flag.placeholder == PathBuf::PLACEHOLDER);
        for (name, text) in &mut recorder.given {
            if !matches!(text.as_str(), "" | "-") && paths.iter().any(|flag| flag.name() == *name) {
                *text = std::path::absolute(base.join(&text))?.display().to_string();
            }
        }
        Ok((Settings(recorder.given), operands))
    }

    /// A file with a flag on each line, as `--name=value` or `--name value`. `None` if it is not there.
    pub fn read_file<F: Flags + Default>(path: &Path) -> Outcome<Option<Settings>> {
        let Some(text) = read_if_present(path)? else {
            return Ok(None);
        };
        let mut settings = Settings::default();
        for (number, word) in lines(&text) {
            let at = |problem| format!("{}, line {number}: {problem}", path.display());
            let read = Settings::read::<F>(&[word], path.parent().unwrap_or(Path::new(".")));
            match read.map_err(|error| at(error.to_string()))? {
                (line, operands) if operands.is_empty() => settings.0.extend(line.0),
                _ => return Err(at("expected a flag, such as --secure-port=6443".into()).into()),
            }
        }
        Ok(Some(settings))
    }

    /// What [`Settings::to_text`] wrote, whichever release that was.
    pub fn from_text(text: &str) -> Settings {
        let pair = |(_, word): (usize, String)| {
            let (name, text) = word.strip_prefix("--")?.split_once('=')?;
            Some((name.to_owned(), text.to_owned()))
        };
        Settings(lines(text).filter_map(pair).collect())
    }

    pub fn to_text(&self) -> String {
        self.words()
            .iter()
            .map(|word| word.replace('\n', " ") + "\n")
            .collect()
    }

    pub fn words(&self) -> Vec<String> {
        self.0
            .iter()
            .map(|(name, text)| format!("--{name}={text}"))
            .collect()
    }

    /// The last value of a flag.
    pub fn get(&self, name: &str) -> Option<&str> {
        let last = self.0.iter().rfind(|(given, _)| given == name);
        last.map(|(_, text)| text.as_str())
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name)
            .filter(|text| !text.is_empty())
            .map(PathBuf::from)
    }

    pub fn with(self, name: &str, text: impl ToString) -> Settings {
        self.under(Settings(vec![(name.into(), text.to_string())]))
    }

    pub fn keeping(mut self, is_kept: impl Fn(&str) -> bool) -> Settings {
        self.0.retain(|(name, _)| is_kept(name));
        self
    }

    /// These, but for the flags that `over` has. A list is replaced, not added to.
    pub fn under(self, over: Settings) -> Settings {
        let mut merged = self.keeping(|name| over.get(name).is_none());
        merged.0.extend(over.0);
        merged
    }

    /// The options that those of them make which `F` has.
    pub fn to_options<F: Flags + Default>(&self) -> Outcome<F> {
        let (known, mut options) = (flags_of::<F>(), F::default());
        let own = self
            .clone()
            .keeping(|name| known.iter().any(|flag| flag.name() == name));
        pintle_flags::parse(&mut options, &own.words())?;
        Ok(options)
    }
}

/// Each line that is no comment, with its number, as one word of a command line.
fn lines(text: &str) -> impl Iterator<Item = (usize, String)> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    lines
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| {
            let word = match line.split_once(['=', ' ', '\t']) {
                Some((name, rest)) => {
                    let text = rest.trim_start();
                    let text = text.strip_prefix("= ").map_or(text, str::trim_start);
                    let unquoted = ['"', '\'']
                        .iter()
                        .find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote));
                    format!("{name}={}", unquoted.unwrap_or(text))
                }
                None => line.into(),
            };
            (number, word)
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::Arguments;

    fn read(text: &str) -> (PathBuf, Outcome<Option<Settings>>) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("f"), text).unwrap();
        (
            folder.path().into(),
            Settings::read_file::<Arguments>(&folder.path().join("f")),
        )
    }

    #[test]
    fn a_file_is_read_as_people_save_it() {
        let (folder, settings) = read(
            "\u{feff}# A comment\r\n\r\n --secure-port 1\r\n--housekeeping\n--audit-policy-file = \"a b\"\n--feature-gates=A=true",
        );
        let policy = format!("--audit-policy-file={}/a b", folder.display());
        assert_eq!(
            settings.unwrap().unwrap().words(),
            [
                "--secure-port=1",
                "--housekeeping=true",
                &policy,
                "--feature-gates=A=true"
            ]
        );
    }

    #[test]
    fn a_mistake_names_its_line() {
        for (text, expected) in [
            ("\n--secure-prot=1", "line 2: unknown flag"),
            ("secure-port: 1", "line 1: expected a flag"),
        ] {
            let error = read(text).1.unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
