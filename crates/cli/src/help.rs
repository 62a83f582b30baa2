//! The help, the flag reference and the shell completions, all made from the flags' declarations.

use std::fmt::Write;

use pintle_flags::{Flag, FlagValue, Flags, Refused};

use crate::Outcome;
use crate::arguments::Arguments;

const WIDTH: usize = 100;

const COMMANDS: [(&str, &str, &str); 7] = [
    (
        "up",
        "[FLAGS]",
        "Start a server that needs nothing, and write a kubeconfig for it",
    ),
    (
        "backup",
        "FILE [STORE]",
        "Copy a store, which may be serving, to a file",
    ),
    (
        "restore",
        "FILE [STORE]",
        "Fill an empty store from a backup",
    ),
    (
        "migrate",
        "--to etcd|embedded STORES",
        "Copy between --data-dir and --etcd-servers",
    ),
    (
        "envtest",
        "DIR",
        "Fill a folder for controller-runtime's KUBEBUILDER_ASSETS",
    ),
    (
        "completions",
        "bash|zsh|fish",
        "Print a shell's completions",
    ),
    ("flags", "", "Describe every flag"),
];

fn all_flags() -> Vec<Flag> {
    let mut flags = Vec::new();
    Arguments::describe(&mut flags);
    flags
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
    format!("pintle {}\n", env!("CARGO_PKG_VERSION"))
}

pub(crate) fn overview() -> String {
    let mut text = String::from("pintle is a Kubernetes API server.\n\nUsage:\n");
    let _ = writeln!(
        text,
        "  {:<42} Serve, with kube-apiserver's flags",
        "pintle FLAGS"
    );
    for (name, operands, summary) in COMMANDS {
        let _ = writeln!(
            text,
            "  {:<42} {summary}",
            format!("pintle {name} {operands}")
        );
    }
    text += "\nA store is --data-dir DIR (SQLite), --in-memory, or --etcd-servers URLS.\n";
    text += "`pintle up` has its own data directory, and listens on 127.0.0.1 at --secure-port, \
             by default 6443.\n\nFlags:\n";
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
            let placeholder = Some(flag.placeholder)
                .filter(|text| *text != Refused::PLACEHOLDER)
                .unwrap_or("");
            let usage = format!("--{} {placeholder}", flag.name());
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
    let commands = COMMANDS.map(|(name, ..)| name).join(" ");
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
