//! `pintle backup`, `restore` and `migrate`.

use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use pintle_flags::{flag_groups, flags};
use pintle_store::StorageOptions;
use pintle_store::transfer::{self, Stage};

use crate::{Outcome, print, up};

/// How often a stage that is not finished says how far it is.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

flag_groups! {
    struct Arguments {
        stores: StorageOptions,
        direction: Direction,
    }
}

flags! {
    struct Direction in "Migration" {
        /// Which of the two stores is filled: etcd or embedded.
        to: String = "",
    }
}

pub(crate) async fn run(command: &str, words: &[String]) -> Outcome {
    let mut arguments = Arguments::default();
    let operands = pintle_flags::parse(&mut arguments, words)?;
    let Arguments {
        mut stores,
        direction,
    } = arguments;
    if stores.data_dir.is_none() && (stores.etcd_servers.is_empty() || command == "migrate") {
        stores.data_dir = Some(up::default_folder()?);
    }
    let last_shown = Mutex::new(Instant::now());
    let progress = |stage: Stage, done: usize, total: usize| {
        if let Ok(mut last) = last_shown.lock()
            && (done == total || last.elapsed() >= PROGRESS_INTERVAL)
        {
            *last = Instant::now();
            eprintln!("{stage}: {done} of {total}");
        }
    };
    let count = match (command, operands.as_slice(), direction.to.as_str()) {
        ("backup", [file], "") => transfer::backup(&stores, Path::new(file), &progress).await?,
        ("restore", [file], "") => transfer::restore(Path::new(file), &stores, &progress).await?,
        ("migrate", [], to @ ("etcd" | "embedded")) if !stores.etcd_servers.is_empty() => {
            let embedded = StorageOptions {
                data_dir: stores.data_dir.take(),
                ..StorageOptions::default()
            };
            let (from, to) = if to == "etcd" {
                (&embedded, &stores)
            } else {
                (&stores, &embedded)
            };
            transfer::migrate(from, to, &progress).await?
        }
        ("migrate", ..) => {
            return Err(
                "usage: pintle migrate --to etcd|embedded --data-dir DIR --etcd-servers URLS"
                    .into(),
            );
        }
        _ => {
            return Err(format!(
                "usage: pintle {command} FILE [--data-dir DIR | --etcd-servers URLS]"
            )
            .into());
        }
    };
    print(&format!("{count} objects copied and verified\n"))
}
