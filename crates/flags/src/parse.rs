//! The command line's syntax. It is Go's pflag, which no Rust parser follows: a switch takes a
//! value only after `=`, any flag may be repeated, and `_` stands for `-`.

use std::collections::HashSet;
use std::fmt;

use crate::{Flag, Flags};

/// Why a command line was refused, in one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Applies `arguments` to `options`, and returns those that are not flags.
pub fn parse<F: Flags>(options: &mut F, arguments: &[String]) -> Result<Vec<String>, Error> {
    let mut known = Vec::new();
    F::describe(&mut known);
    let mut seen = HashSet::new();
    let mut operands = Vec::new();
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        if argument == "--" {
            operands.extend(arguments.by_ref().map(String::from));
            break;
        }
        let Some((name, attached)) = split(argument) else {
            operands.push(argument.into());
            continue;
        };
        let field = name.replace('-', "_");
        let flag = known
            .iter()
            .find(|flag| flag.field == field)
            .ok_or_else(|| unknown(name, &known))?;
        let text = attached.or_else(|| {
            if flag.placeholder.is_empty() {
                Some("true")
            } else {
                arguments.next()
            }
        });
        let text = text.ok_or_else(|| Error(format!("--{name} needs a value")))?;
        if let Some(Err(problem)) = options.set(flag.field, text, seen.insert(flag.field)) {
            return Err(Error(format!(
                "invalid argument {text:?} for --{name}: {problem}"
            )));
        }
    }
    Ok(operands)
}

/// The name and attached value of `--name=value`, `-v=2` or `-v2`.
fn split(argument: &str) -> Option<(&str, Option<&str>)> {
    if let Some(long) = argument.strip_prefix("--") {
        return Some(
            long.split_once('=')
                .map_or((long, None), |(name, text)| (name, Some(text))),
        );
    }
    let (name, rest) = argument.strip_prefix('-')?.split_at_checked(1)?;
    Some((
        name,
        (!rest.is_empty()).then(|| rest.strip_prefix('=').unwrap_or(rest)),
    ))
}

fn unknown(name: &str, known: &[Flag]) -> Error {
    let nearest = known
        .iter()
        .map(Flag::name)
        .min_by_key(|candidate| distance(name, candidate));
    let advice = match nearest.filter(|nearest| distance(name, nearest) <= name.len().min(9) / 3) {
        Some(nearest) => format!("did you mean --{nearest}?"),
        None => "--help lists the flags".into(),
    };
    Error(format!("unknown flag: --{}; {advice}", name.escape_debug()))
}

/// The number of single-byte edits between two names.
fn distance(left: &str, right: &str) -> usize {
    let mut row: Vec<usize> = (0..=right.len()).collect();
    for (done, left_byte) in left.bytes().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], done + 1);
        for (at, right_byte) in right.bytes().enumerate() {
            let best = (diagonal + usize::from(left_byte != right_byte))
                .min(row[at] + 1)
                .min(row[at + 1] + 1);
            diagonal = std::mem::replace(&mut row[at + 1], best);
        }
    }
    row[right.len()]
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    crate::flags! {
        struct Options in "Test" {
            /// A switch.
            allow_all: bool = "",
            /// A list.
            modes: Vec<String> = "a,b",
            /// A duration.
            time_limit: Duration = "1m",
            /// A level.
            v: u32 = "",
        }
    }

    fn parse(line: &str) -> Result<(Options, Vec<String>), String> {
        let mut options = Options::default();
        let arguments = Vec::from_iter(line.split_whitespace().map(String::from));
        let operands = super::parse(&mut options, &arguments).map_err(|error| error.to_string())?;
        Ok((options, operands))
    }

    #[test]
    fn follows_pflag() {
        let (options, operands) = parse("--allow_all false --modes x,y --modes=z -v4").unwrap();
        assert_eq!(
            (options.allow_all, options.v, options.time_limit),
            (true, 4, Duration::from_secs(60))
        );
        assert_eq!(options.modes, ["x", "y", "z"]);
        assert_eq!(operands, ["false"]);
        assert_eq!(parse("").unwrap().0.modes, ["a", "b"]);
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(
            parse("--time-limt=1s").unwrap_err(),
            "unknown flag: --time-limt; did you mean --time-limit?"
        );
        assert_eq!(parse("--modes").unwrap_err(), "--modes needs a value");
        assert!(
            parse("--time-limit=5")
                .unwrap_err()
                .contains("must be a duration")
        );
    }
}
