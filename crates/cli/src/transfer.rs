//! `pintle backup`, `restore`, `verify`, `migrate` and `recover`.

use std::io::{IsTerminal, stdout};
use std::path::Path;

use pintle_flags::{flag_groups, flags};
use pintle_store::StorageOptions;
use pintle_store::transfer::{self, Attachment, Provenance, RecordSource};
use pintle_value::time::Time;

use crate::files::write_private;
use crate::folder::Folder;
use crate::stores::{ProgressLine, Target};
use crate::{Outcome, handover, help, print};

flag_groups! {
    pub(crate) struct MigrateOptions {
        direction: Direction,
        stores: StorageOptions,
    }
}

flags! {
    pub(crate) struct Direction in "Migration" {
        /// Which of the two stores is filled: etcd or embedded.
        to: String = "",
    }
}

fn one_file<'a>(command: &str, target: &'a Target) -> Outcome<&'a str> {
    match &target.operands[..] {
        [file] => Ok(file),
        _ => Err(help::usage(command).into()),
    }
}

fn has_keys(attachments: &[Attachment]) -> bool {
    attachments.iter().any(|file| file.name == "pki/ca.key")
}

pub(crate) async fn backup(words: &[String]) -> Outcome {
    let target = Target::read::<StorageOptions>(words)?;
    let file = one_file("backup", &target)?;
    if file == "-" && stdout().is_terminal() {
        return Err("- stands for standard output, which is a terminal".into());
    }
    let mut source = RecordSource::store(&target.storage).await?;
    source.origin.attachments = target
        .folder
        .as_ref()
        .map(Folder::attachments)
        .transpose()?
        .unwrap_or_default();
    let keys = if has_keys(&source.origin.attachments) {
        ", with the cluster's private keys"
    } else {
        ""
    };
    let line = ProgressLine::new();
    let progress = |phase, count| line.show(phase, count);
    if file == "-" {
        let count = transfer::backup_to_stream(source, stdout(), &progress).await?;
        drop(line);
        eprintln!("{count} objects copied{keys}");
        return Ok(());
    }
    let count = transfer::backup(source, Path::new(file), &progress).await?;
    drop(line);
    print(&format!("{count} objects copied and verified{keys}\n"))
}

pub(crate) async fn restore(words: &[String]) -> Outcome {
    let target = Target::read::<StorageOptions>(words)?;
    let mut source = target.file(one_file("restore", &target)?)?;
    let (brings_keys, folder) = (has_keys(&source.origin.attachments), target.folder.as_ref());
    // Settings that are there already stay. Keys must be the backup's.
    let is_there = |name: &str| folder.is_some_and(|folder| folder.path().join(name).exists());
    source
        .origin
        .attachments
        .retain(|file| file.name.starts_with("pki/") || !is_there(&file.name));
    let line = ProgressLine::new();
    let progress = |phase, count| line.show(phase, count);
    let count =
        transfer::restore(source, &target.storage, folder.map(Folder::path), &progress).await?;
    drop(line);
    print(&format!("{count} objects copied and verified\n"))?;
    match folder {
        Some(folder) => note_missing_keys(folder),
        None if brings_keys => {
            print("The backup's keys were not restored: --data-dir names a directory for them.\n")
        }
        None => Ok(()),
    }
}

fn note_missing_keys(folder: &Folder) -> Outcome {
    if folder.has_keys() {
        return Ok(());
    }
    write_private(&folder.without_keys(), "")?;
    print(&format!(
        "No keys came with them. Unless you put the cluster's in {}, `pintle up` makes new ones.\n",
        folder.pki().display()
    ))
}

pub(crate) async fn verify(words: &[String]) -> Outcome {
    let target = Target::read::<StorageOptions>(words)?;
    let source = target.file(one_file("verify", &target)?)?;
    let (about, line) = (describe(&source.origin), ProgressLine::new());
    let count = transfer::verify(source, &|phase, count| line.show(phase, count)).await?;
    drop(line);
    print(&format!("{about}Objects:  {count}, all sound\n"))
}

fn describe(origin: &Provenance) -> String {
    let mut text = format!(
        "From:     {}, at revision {}\n",
        origin.store.escape_debug(),
        origin.revision
    );
    if origin.taken_ms != 0 {
        let time = Time::from_unix((origin.taken_ms / 1000) as i64, 0);
        text += &format!(
            "Taken:    {}, by pintle {}\n",
            time.to_rfc3339(),
            origin.version.escape_debug()
        );
    }
    let names: Vec<_> = origin
        .attachments
        .iter()
        .map(|file| file.name.escape_debug().to_string())
        .collect();
    text + &format!(
        "Files:    {}\n",
        if names.is_empty() {
            "none".into()
        } else {
            names.join(", ")
        }
    )
}

pub(crate) async fn migrate(words: &[String]) -> Outcome {
    let target = Target::read::<MigrateOptions>(words)?;
    let is_to_etcd = match (target.typed.get("to"), &target.operands[..]) {
        (Some(to @ ("etcd" | "embedded")), []) if !target.storage.etcd_servers.is_empty() => {
            to == "etcd"
        }
        _ => return Err(help::usage("migrate").into()),
    };
    let folder = target.folder.clone().map_or_else(Folder::usual, Ok)?;
    let embedded = StorageOptions {
        data_dir: Some(folder.0.clone()),
        ..StorageOptions::default()
    };
    let (from, to) = if is_to_etcd {
        (&embedded, &target.storage)
    } else {
        (&target.storage, &embedded)
    };
    let line = ProgressLine::new();
    let count = transfer::migrate(from, to, &|phase, count| line.show(phase, count)).await?;
    drop(line);
    print(&format!("{count} objects copied and verified\n"))?;
    if is_to_etcd {
        return print(&handover::instructions(&folder, &target.typed)?);
    }
    let last = folder.last_start()?;
    if last.get("etcd-servers").is_some() {
        folder.note_start(&last.keeping(|name| !name.starts_with("etcd-servers")))?;
    }
    note_missing_keys(&folder)
}

pub(crate) fn recover(words: &[String]) -> Outcome {
    let target = Target::read::<StorageOptions>(words)?;
    let (Some(directory), []) = (&target.storage.data_dir, &target.operands[..]) else {
        return Err(help::usage("recover").into());
    };
    print(&match transfer::recover(directory)? {
        0 => "No acknowledged write is missing, and nothing was changed.\n".into(),
        lost => format!(
            "The last {lost} writes are given up. The server can be started, and its clients will list again.\n"
        ),
    })
}
