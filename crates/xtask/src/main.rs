//! The project's chores: `cargo xtask COMMAND`. The benchmarks read `/proc`, so they need Linux.

mod api;
mod bench;
mod chart;
mod churn;
mod dist;
mod kubelets;
mod largest;
mod layout;
mod load;
mod micro;
mod objects;
mod pods;
mod release;
mod renewals;
mod scale;
mod server;
mod simulate;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const USAGE: &str = "usage: cargo xtask COMMAND
  bench [--kube-apiserver PATH --etcd PATH] [--pods N] [--chart FILE]   the headline figures, side by side
  scale [--nodes N] [--pods N]                                          a cluster at Kubernetes' published limits
  scale largest [--nodes N] [--pods N]                                  130,000 nodes and a million pods
  churn [--minutes N]                                                   memory and disk under constant rewriting
  simulate                                                              the time and memory of a simulated cluster
  micro                                                                 the codecs, apply and CEL
  layout                                                                the order of the program's code; needs valgrind
  release DIR                                                           the data of a release, from a checkout of Kubernetes
  dist                                                                  a tarball, the program and a wheel, in target/dist
Each takes --pintle PATH, to use a program that is built already.";

pintle_flags::flags! {
    struct Options in "xtask" {
        /// The program to measure or pack; by default a release build of this checkout.
        pintle: Option<PathBuf> = "",
        /// The kube-apiserver to compare with.
        kube_apiserver: Option<PathBuf> = "",
        /// The etcd for it, on which pintle is then measured too.
        etcd: Option<PathBuf> = "",
        /// Where to write the ratios as an SVG chart.
        chart: Option<PathBuf> = "",
        /// How many pods to store.
        pods: Option<usize> = "",
        /// How many nodes renew their leases.
        nodes: Option<usize> = "",
        /// How long to churn.
        minutes: u64 = "10",
    }
}

impl Options {
    fn program(&self) -> Outcome<PathBuf> {
        if let Some(program) = &self.pintle {
            return Ok(program.clone());
        }
        run(Command::new(env!("CARGO"))
            .args(["build", "--profile", "dist", "--locked", "--bin", "pintle"])
            .current_dir(workspace()))?;
        Ok(std::env::current_exe()?.with_file_name("../dist/pintle"))
    }
}

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn run(command: &mut Command) -> Outcome {
    if command.status()?.success() {
        Ok(())
    } else {
        Err(format!("{command:?} failed").into())
    }
}

async fn dispatch() -> Outcome {
    let (mut options, words) = (Options::default(), Vec::from_iter(std::env::args().skip(1)));
    match pintle_flags::parse(&mut options, &words)?
        .join(" ")
        .as_str()
    {
        "bench" => bench::run(&options).await,
        "scale" => scale::run(&options).await,
        "scale largest" => largest::run(&options).await,
        "churn" => churn::run(&options).await,
        "simulate" => simulate::run(&options).await,
        "layout" => layout::run(&options).await,
        "micro" => micro::run(),
        "dist" => dist::pack(options.pintle.as_deref()),
        words => match words.strip_prefix("release ") {
            Some(folder) => release::run(Path::new(folder), &workspace()),
            None => Err(USAGE.into()),
        },
    }
}

/// One thread, so that the load leaves the other cores to the server.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    dispatch()
        .await
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
