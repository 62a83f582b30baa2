//! The help, the flag reference and the shell completions, all made from the flags' declarations.

use std::fmt::Write;

use pintle_flags::Flag;
use pintle_release::Release;

use crate::Outcome;
use crate::arguments::Arguments;
use crate::commands::{COMMANDS, Command};
use crate::settings::flags_of;

const WIDTH: usize = 100;

fn all_flags() -> Vec<Flag> {
    flags_of::<Arguments>()
}

/// The flags under each heading, in the order in which the headings first appear.
fn sections() -> Vec<(&'static str, Vec<Flag>)> {
    let mut sections: Vec<(&str, Vec<Flag>)> = Vec::new();
    for flag in all_flags() {
        match sections
            .iter_mut()
            .find(|(heading, _)| *heading == flag.section)
        {
            Some((_, flags)) => flags.push(flag),
            None => sections.push((flag.section, vec![flag])),
        }
    }
    sections
}

pub(crate) fn version() -> String {
    let (oldest, newest) = (Release::OLDEST, Release::NEWEST);
    format!(
        "pintle {}, for Kubernetes {oldest} to {newest}\n",
        env!("CARGO_PKG_VERSION")
    )
}

/// The help of a command or, for any other word, of the program.
pub(crate) fn about(word: Option<&String>) -> String {
    match COMMANDS
        .iter()
        .find(|command| Some(command.name) == word.map(String::as_str))
    {
        Some(command) => format!(
            "{}.\n\nUsage: pintle {} {}\n\n{}\n",
            command.summary, command.name, command.operands, command.details
        ),
        None => overview(),
    }
}

/// What a command says of operands that it cannot take.
pub(crate) fn usage(name: &str) -> String {
    let operands = COMMANDS
        .iter()
        .find(|command| command.name == name)
        .map_or("", |command| command.operands);
    format!("usage: pintle {name} {operands}; `pintle {name} --help` says more")
}

fn overview() -> String {
    let mut text = String::from("pintle is a Kubernetes API server.\n\nUsage:\n");
    let _ = writeln!(
        text,
        "  {:<42} Serve, with kube-apiserver's flags",
        "pintle FLAGS"
    );
    for Command {
        name,
        operands,
        summary,
        ..
    } in COMMANDS
    {
        let _ = writeln!(
            text,
            "  {:<42} {summary}",
            format!("pintle {name} {operands}")
        );
    }
    text += "\nA store is --data-dir DIR (SQLite), --in-memory, or --etcd-servers URLS.\n";
    text += "`pintle up` has its own data directory, and listens on 127.0.0.1 at --secure-port, \
             by default 6443.\n`pintle COMMAND --help` describes a command.\n\nFlags:\n";
    for (heading, flags) in sections() {
        let mut line = format!("  {heading}:");
        for name in flags.iter().map(Flag::name) {
            if line.len() + name.len() + 3 > WIDTH {
                text += &(std::mem::replace(&mut line, "   ".into()) + "\n");
            }
            line += &format!(" --{name}");
        }
        text += &(line + "\n");
    }
    text
}

/// The Markdown of `docs/flags.md`.
pub(crate) fn reference() -> String {
    let mut text = String::from(
        "# Flags\n\n`pintle flags` prints this page. The syntax is kube-apiserver's: \
         `--flag=value` or `--flag value`, and `--switch=false`\n\
         to turn a switch off. A `LIST` has commas, and may be given more than once. \
         A `DURATION` is written like `30s` or `1h15m`.\n",
    );
    for (heading, flags) in sections() {
        let _ = write!(
            text,
            "\n## {heading}\n\n| Flag | Default | Meaning |\n|---|---|---|\n"
        );
        for flag in flags {
            let usage = format!("--{} {}", flag.name(), flag.placeholder);
            let default = if flag.default.is_empty() {
                String::new()
            } else {
                format!("`{}`", flag.default)
            };
            let _ = writeln!(
                text,
                "| `{}` | {default} | {} |",
                usage.trim_end(),
                flag.help.replace('|', r"\|")
            );
        }
    }
    text
}

pub(crate) fn completions(words: &[String]) -> Outcome<String> {
    let commands = Vec::from_iter(COMMANDS.iter().map(|command| command.name)).join(" ");
    let names: Vec<String> = all_flags().iter().map(Flag::name).collect();
    let flags = names
        .iter()
        .map(|name| format!("--{name}"))
        .collect::<Vec<_>>()
        .join(" ");
    Ok(
        match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["bash"] => format!(
                "_pintle() {{\n  local word=${{COMP_WORDS[COMP_CWORD]}} choices=\n  \
                 [[ $COMP_CWORD == 1 ]] && choices=\"{commands}\"\n  \
             [[ $word == -* ]] && choices=\"{flags}\"\n  \
                 COMPREPLY=($(compgen -W \"$choices\" -- \"$word\"))\n}}\n\
                 complete -o default -F _pintle pintle\n"
            ),
            ["zsh"] => format!(
                "#compdef pintle\nif [[ $PREFIX == -* ]]; then\n  compadd -- {flags}\nelif (( \
                 CURRENT == 2 )); then\n  compadd -- {commands}\nelse\n  _files\nfi\n"
            ),
            ["fish"] => {
                let flags: String = names
                    .iter()
                    .map(|name| format!("complete -c pintle -l {name}\n"))
                    .collect();
                format!("complete -c pintle -n __fish_use_subcommand -f -a \"{commands}\"\n{flags}")
            }
            _ => return Err("completions takes one of bash, zsh and fish".into()),
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_flag_is_declared_once() {
        let mut seen = std::collections::HashSet::new();
        let repeated: Vec<_> = all_flags()
            .into_iter()
            .map(|flag| flag.field)
            .filter(|field| !seen.insert(*field))
            .collect();
        assert_eq!(repeated, [""; 0]);
    }
}
