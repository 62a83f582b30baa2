//! `pintle run`: a scratch server for as long as a command runs. The server is in this process, so it cannot outlive it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};

use pintle_flags::{Repeated, flag_groups, flags};
use pintle_local::{Admin, Local, manifests};
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};

use crate::settings::Settings;
use crate::signals::Signals;
use crate::{Outcome, help, logging, print};

/// With these, a client in a pod would prefer the cluster that the pod is in.
const OTHER_CLUSTERS: [&str; 3] = [
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "KUBERNETES_MASTER",
];
/// A shell's status for a command that it cannot find.
const NOT_FOUND: u8 = 127;

flags! {
    pub(crate) struct RunOptions in "Run" {
        /// A file or a folder of objects to apply first.
        load: Repeated<PathBuf> = "",
        /// In place of a command: print the kubeconfig's path, and serve until standard input ends.
        tethered: bool = "",
    }
}

flag_groups! {
    struct RunArguments {
        /// The command's own flags.
        run: RunOptions,
        /// The server's.
        server: pintle_server::Options,
    }
}

fn split(words: &[String]) -> (&[String], &[String]) {
    let end = words.iter().position(|word| word == "--");
    end.map_or((words, &[]), |end| (&words[..end], &words[end + 1..]))
}

pub(crate) fn asks_for_help(words: &[String]) -> bool {
    split(words)
        .0
        .iter()
        .any(|word| word == "--help" || word == "-h")
}

pub(crate) async fn run(words: &[String]) -> Outcome<ExitCode> {
    let (flags, command) = split(words);
    let (settings, operands) = Settings::read::<RunArguments>(flags, Path::new("."))?;
    let RunArguments { run, server } = settings.to_options()?;
    if !operands.is_empty() || command.is_empty() != run.tethered {
        return Err(help::usage("run").into());
    }
    if server.storage.data_dir.is_some() || !server.storage.etcd_servers.is_empty() {
        return Err("run keeps nothing, so it takes neither --data-dir nor --etcd-servers".into());
    }
    let objects = run
        .load
        .iter()
        .map(|path| manifests::read(path))
        .collect::<Result<Vec<_>, _>>()?;
    logging::install_quiet()?;
    let mut signals = Signals::listen()?;
    let local = Local::scratch(
        &settings
            .keeping(|name| name != "load" && name != "tethered")
            .words(),
    )
    .await?;
    Admin::of(&local)?.load(objects.concat()).await?;
    let mut kubeconfig = NamedTempFile::with_prefix("pintle-kubeconfig-")?;
    kubeconfig.write_all(local.login().to_kubeconfig().as_bytes())?;

    let Some((program, arguments)) = command.split_first() else {
        print(&format!("{}\n", kubeconfig.path().display()))?;
        let drained = tokio::task::spawn_blocking(|| {
            std::io::copy(&mut std::io::stdin(), &mut std::io::sink())
        });
        tokio::select! {
            _ = drained => {}
            _ = signals.next() => {}
        }
        return Ok(ExitCode::SUCCESS);
    };
    let mut command = Command::new(program);
    command
        .args(arguments)
        .envs(["KUBECONFIG", "PINTLE_KUBECONFIG"].map(|name| (name, kubeconfig.path())));
    OTHER_CLUSTERS
        .iter()
        .for_each(|name| _ = command.env_remove(name));
    match command.spawn() {
        Ok(child) => Ok(code_of(attend(child, signals).await?)),
        Err(error) => {
            eprintln!("pintle: cannot run {program:?}: {error}");
            Ok(NOT_FOUND.into())
        }
    }
}

/// Serves until the command has ended, so that it can tidy up after a signal.
async fn attend(mut child: Child, mut signals: Signals) -> std::io::Result<ExitStatus> {
    loop {
        tokio::select! {
            status = child.wait() => return status,
            request = signals.next() => request.pass_on(&mut child),
        }
    }
}

/// As a shell reports it.
fn code_of(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return ((128 + signal) as u8).into();
    }
    status
        .code()
        .and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from)
}
