//! Writes the linker script that puts the code of a start together, and that of common requests.
//!
//! Linux maps a program's pages 64 KiB at a time, so a start that runs a function here and there
//! makes nearly all of the program resident. A request that does so misses the processor's caches.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use pintle_value::value;

use crate::api::{Api, JSON, PODS, PROTOBUF};
use crate::server::{Programs, Server};
use crate::{Options, Outcome, pods, workspace};

/// A longer name is cut. It then takes along a few of its relatives, and survives more changes.
const MAX_PREFIX: usize = 72;
const HASH: &str = "17h";

/// What kubeadm sets besides, with the one key and certificate for everything.
const FLAGS: &str = "--client-ca-file=server.crt --requestheader-client-ca-file=server.crt --requestheader-allowed-names=proxy \
    --requestheader-username-headers=X-Remote-User --proxy-client-cert-file=server.crt --proxy-client-key-file=server.key \
    --kubelet-client-certificate=server.crt --kubelet-client-key=server.key --enable-admission-plugins=NodeRestriction \
    --enable-bootstrap-token-auth --allow-privileged";

const HEAD: &str = "/* Written by `cargo xtask layout`: the functions that common requests run, then the others that a start
   runs. When it is out of date, an idle server has more of the program resident and requests cost a little more. */";
/// How many pods each round of requests makes.
const ROUND: usize = 20;

pub(crate) async fn run(options: &Options) -> Outcome {
    let folder = tempfile::tempdir()?;
    let (program, profile) = (options.program()?, folder.path().join("profile"));
    let mut server = Server::new(Programs::embedded(program.clone()), 1)?;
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
    // Each dump has what ran since the one before.
    let pid = server
        .pid()
        .ok_or("the server has not started")?
        .to_string();
    let dump = || crate::run(Command::new("callgrind_control").args(["--dump", &pid]));
    dump()?;
    server.admin().prepare(2 * ROUND).await?;
    let clients = [server.api(), server.admin_over_http1()];
    let mut version = String::new();
    for round in 0..2 {
        make_requests(&clients, round, &mut version).await?;
        dump()?;
    }
    server.kill();
    let symbols = Command::new("nm")
        .args(["--defined-only", "--just-symbols"])
        .arg(program)
        .output()?;
    let own = BTreeSet::from_iter(std::str::from_utf8(&symbols.stdout)?.lines());
    let prefixes = |dump: &str| -> Outcome<BTreeSet<String>> {
        let profile = fs::read_to_string(profile.with_added_extension(dump))?;
        let functions = functions(&profile).filter(|name| own.contains(name));
        Ok(functions.map(|name| prefix(name).into()).collect())
    };
    // The first round also does what is done only once.
    let (start, serving) = (prefixes("1")?, prefixes("3")?);
    if start.is_empty() {
        return Err("the program has no symbols".into());
    }
    // What both run lies between the others, so that either has one run of pages.
    let groups = [&serving - &start, &serving & &start, &start - &serving].map(|prefixes| {
        let patterns = prefixes.iter().map(|prefix| format!(".text.{prefix}*\n"));
        format!("*(\n{})\n", String::from_iter(patterns))
    });
    // Tables and vectors grow in functions that the compiler calls unlikely.
    let script = format!(
        "{HEAD}\nSECTIONS {{ .text.start : {{\n{}*(.text.unlikely.*) }} }} INSERT BEFORE .text;\n",
        groups.concat()
    );
    Ok(fs::write(workspace().join("crates/cli/start.ld"), script)?)
}

/// What a cluster asks most, over each version of HTTP.
async fn make_requests(clients: &[Api; 2], round: usize, lease_version: &mut String) -> Outcome {
    for number in round * ROUND..(round + 1) * ROUND {
        let api = &clients[number % 2];
        match number % 4 {
            0 | 1 => api.create_pod(number, 0).await?,
            _ => api.run_pod(number, 0).await?,
        }
        for accept in [JSON, PROTOBUF] {
            api.get(&pods::path(number), accept).await?;
            api.get(PODS, accept).await?;
        }
        api.apply_deployment(0, number).await?;
        *lease_version = api.as_node(0).renew_lease(0, number, lease_version).await?;
        let attributes = value!({"verb": "get", "resource": "pods"});
        let review = value!({"spec": {"user": "user", "resourceAttributes": attributes}});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        api.send("POST", path, JSON, &review).await?;
    }
    Ok(())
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
