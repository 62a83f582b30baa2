//! Writes the linker script that puts the code of a start together.
//!
//! Linux maps a program's pages 64 KiB at a time, so a start that runs a function here and there
//! makes nearly all of the program resident.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::api::JSON;
use crate::server::{Programs, Server};
use crate::{Options, Outcome, workspace};

/// A longer name is cut. It then takes along a few of its relatives, and survives more changes.
const MAX_PREFIX: usize = 72;
const HASH: &str = "17h";

/// What kubeadm sets besides, with the one key and certificate for everything.
const FLAGS: &str = "--client-ca-file=server.crt --requestheader-client-ca-file=server.crt --requestheader-allowed-names=proxy \
    --requestheader-username-headers=X-Remote-User --proxy-client-cert-file=server.crt --proxy-client-key-file=server.key \
    --kubelet-client-certificate=server.crt --kubelet-client-key=server.key --enable-admission-plugins=NodeRestriction \
    --enable-bootstrap-token-auth --allow-privileged";

const HEAD: &str = "/* Written by `cargo xtask layout`: the functions that a start runs. When it is out of date, an
   idle server has more of the program resident, and nothing else changes. */";

pub(crate) async fn run(options: &Options) -> Outcome {
    let folder = tempfile::tempdir()?;
    let (program, profile) = (options.program()?, folder.path().join("profile"));
    let mut server = Server::new(Programs::embedded(program.clone()), 0)?;
    server.launcher = [
        "valgrind",
        "--tool=callgrind",
        "--demangle=no",
        "--fair-sched=yes",
    ]
    .map(String::from)
    .into();
    server
        .launcher
        .push(format!("--callgrind-out-file={}", profile.display()));
    server.flags = FLAGS;
    server.start().await?;
    server.admin_over_http1().get("/livez", JSON).await?;
    server.terminate()?;
    let symbols = Command::new("nm")
        .args(["--defined-only", "--just-symbols"])
        .arg(program)
        .output()?;
    let own = BTreeSet::from_iter(std::str::from_utf8(&symbols.stdout)?.lines());
    let profile = fs::read_to_string(profile)?;
    let prefixes = BTreeSet::from_iter(
        functions(&profile)
            .filter(|name| own.contains(name))
            .map(prefix),
    );
    if prefixes.is_empty() {
        return Err("the program has no symbols".into());
    }
    let patterns = String::from_iter(prefixes.iter().map(|prefix| format!(".text.{prefix}*\n")));
    // Tables and vectors grow in functions that the compiler calls unlikely.
    let script = format!(
        "{HEAD}\nSECTIONS {{ .text.start : {{ *(\n{patterns}.text.unlikely.*) }} }} INSERT BEFORE .text;\n"
    );
    Ok(fs::write(workspace().join("crates/cli/start.ld"), script)?)
}

/// Callgrind names a function once, after its number, and marks recursion with an apostrophe.
fn functions(profile: &str) -> impl Iterator<Item = &str> {
    let lines = profile
        .lines()
        .filter(|line| line.starts_with("fn=") || line.starts_with("cfn="));
    lines.filter_map(|line| line.split_once(' ')?.1.split('\'').next())
}

/// The start of a symbol, without the hash that differs from build to build.
fn prefix(symbol: &str) -> &str {
    let stem = match symbol.rfind(HASH) {
        Some(at) if symbol.starts_with("_ZN") => &symbol[..at],
        _ => symbol,
    };
    stem.get(..MAX_PREFIX).unwrap_or(stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_taken_without_hashes_or_recursion() {
        let profile =
            "fl=(1) a.rs\nfn=(2) _ZN1a1b17h0123456789abcdefE'2\n1 2\ncfn=(3) mi_free\nfn=(3)\n";
        assert_eq!(
            Vec::from_iter(functions(profile).map(prefix)),
            ["_ZN1a1b", "mi_free"]
        );
    }
}
