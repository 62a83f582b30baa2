//! The `pintle` program.

mod allocator;
mod arguments;
mod changes;
mod check;
mod commands;
mod defaults;
mod envtest;
mod files;
mod folder;
mod handover;
mod help;
mod joining;
mod keys;
mod kubeconfig;
mod log_writer;
mod logging;
mod objects;
mod parent;
mod rotate;
mod run;
mod running;
mod schedule;
mod serve;
mod settings;
mod signals;
mod stores;
mod table;
mod top;
mod transfer;
mod up;

use std::error::Error;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

/// Worker threads recurse through objects and CEL programs, whose depth is bounded well within this.
const STACK_BYTES: usize = 8 << 20;

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> ExitCode {
    let outcome = run();
    log_writer::flush();
    match outcome {
        Ok(code) => code,
        Err(error) => {
            eprintln!("pintle: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Outcome<ExitCode> {
    let mut words = std::env::args_os();
    let program = words.next().unwrap_or_default();
    let words: Vec<String> = words
        .map(|word| {
            word.into_string()
                .map_err(|word| format!("the argument {word:?} is not UTF-8"))
        })
        .collect::<Result<_, _>>()?;
    match &words[..] {
        // What follows `--` is the command's own, a `--help` too.
        [command, rest @ ..] if command == "run" && !run::asks_for_help(rest) => {
            block_on(run::run(rest))
        }
        _ => dispatch(Path::new(&program), &words).map(|()| ExitCode::SUCCESS),
    }
}

fn dispatch(program: &Path, words: &[String]) -> Outcome {
    if program.file_stem().is_some_and(|name| name == "etcd") {
        return envtest::stand_in_for_etcd(words);
    }
    if words.iter().any(|word| word == "--help" || word == "-h") {
        return print(&help::about(words.first()));
    }
    if words.iter().any(|word| {
        matches!(
            word.as_str(),
            "--version" | "--version=true" | "--version=raw"
        )
    }) {
        return print(&help::version());
    }
    let Some((command, rest)) = words.split_first() else {
        return Err(
            "nothing to do: `pintle up` starts a server, and `pintle --help` lists the rest".into(),
        );
    };
    match command.as_str() {
        "up" => block_on(up::run(rest)),
        "check" => block_on(check::run(rest)),
        "kubeconfig" => block_on(kubeconfig::run(rest)),
        "rotate" => rotate::run(rest),
        "backup" => block_on(transfer::backup(rest)),
        "restore" => block_on(transfer::restore(rest)),
        "verify" => block_on(transfer::verify(rest)),
        "migrate" => block_on(transfer::migrate(rest)),
        "recover" => transfer::recover(rest),
        "objects" => block_on(objects::run(rest)),
        "top" => block_on(top::run(rest)),
        "changes" => changes::run(rest),
        "envtest" => envtest::fill_assets(rest),
        "completions" => print(&help::completions(rest)?),
        "flags" => print(&help::reference()),
        "help" => print(&help::about(rest.first())),
        "version" => print(&help::version()),
        flag if flag.starts_with('-') => block_on(serve::run(words)),
        unknown => {
            Err(format!("unknown command {unknown:?}; `pintle --help` lists the commands").into())
        }
    }
}

fn block_on<T>(command: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_name("pintle")
        .thread_stack_size(STACK_BYTES)
        .build()?;
    let outcome = runtime.block_on(command);
    runtime.shutdown_background();
    outcome
}

/// A reader that has had enough, as `head` does, is no error.
fn print(text: &str) -> Outcome {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
