//! `pintle objects`: what a backup or a store holds, without a server.

use pintle_flags::{flag_groups, flags};
use pintle_schema::protobuf::{self, Envelope, MAGIC};
use pintle_store::transfer::{self, Decrypter, RecordSource};
use pintle_store::{StorageOptions, key_name};
use pintle_value::{Value, json, yaml};

use crate::stores::Target;
use crate::{Outcome, help, print};

flag_groups! {
    pub(crate) struct ObjectsOptions {
        file: FileOptions,
        stores: StorageOptions,
    }
}

flags! {
    pub(crate) struct FileOptions in "Objects" {
        /// A backup or a snapshot of etcd to read, in place of a store; - is standard input.
        from: String = "",
    }
}

pub(crate) async fn run(words: &[String]) -> Outcome {
    let target = Target::read::<ObjectsOptions>(words)?;
    let file = target.typed.get("from").filter(|file| !file.is_empty());
    let source = async || match file {
        Some(file) => target.file(file),
        None => Ok(RecordSource::store(&target.storage).await?),
    };
    let operands: Vec<_> = target.operands.iter().map(String::as_str).collect();
    match (&operands[..], &target.storage.data_dir) {
        (["list", chosen @ ..], _) => list(source().await?, chosen).await,
        (["get", chosen @ ..], _) if !chosen.is_empty() => {
            let decrypter = Decrypter::new(&target.storage)?;
            get(source().await?, chosen, &decrypter).await
        }
        (["remove", chosen @ ..], Some(directory)) if !chosen.is_empty() && file.is_none() => {
            // A mistyped key must change nothing.
            let (mut source, mut unmatched) = (source().await?, chosen.to_vec());
            while let batch @ [_, ..] = &source.next_batch().await?[..] {
                unmatched.retain(|pattern| !batch.iter().any(|record| names(pattern, &record.key)));
            }
            drop(source);
            require_matched(&unmatched)?;
            let removed = transfer::remove(directory, |key| {
                chosen.iter().any(|pattern| names(pattern, key))
            })?;
            print(&format!("{} objects removed\n", removed.len()))
        }
        _ => Err(help::usage("objects").into()),
    }
}

/// A pattern is a key, or with a slash at its end all the keys that start with it.
fn names(pattern: &str, key: &str) -> bool {
    key == pattern || (pattern.ends_with('/') && key.starts_with(pattern))
}

fn require_matched(unmatched: &[&str]) -> Outcome {
    match unmatched.first() {
        Some(pattern) => {
            Err(format!("no object is at {pattern:?}; `pintle objects list` shows the keys").into())
        }
        None => Ok(()),
    }
}

async fn list(mut source: RecordSource, prefixes: &[&str]) -> Outcome {
    while let batch @ [_, ..] = &source.next_batch().await?[..] {
        let chosen = batch.iter().filter(|record| {
            prefixes.is_empty() || prefixes.iter().any(|prefix| record.key.starts_with(prefix))
        });
        let lines = chosen.map(|record| {
            let key = key_name(&record.data).unwrap_or("-".into());
            format!(
                "{}\t{}\t{}\n",
                record.key.escape_debug(),
                record.data.len(),
                key.escape_debug()
            )
        });
        print(&lines.collect::<String>())?;
    }
    Ok(())
}

async fn get(mut source: RecordSource, patterns: &[&str], decrypter: &Decrypter) -> Outcome {
    let mut unmatched = patterns.to_vec();
    while let batch @ [_, ..] = &source.next_batch().await?[..] {
        for record in batch
            .iter()
            .filter(|record| patterns.iter().any(|pattern| names(pattern, &record.key)))
        {
            unmatched.retain(|pattern| !names(pattern, &record.key));
            let plain = decrypter.open(record).await;
            let plain = plain.ok_or_else(|| {
                format!(
                    "{} is encrypted: give the --encryption-provider-config that has its key",
                    record.key
                )
            })?;
            let object = decode(&plain)
                .map_err(|problem| format!("{} cannot be decoded: {problem}", record.key))?;
            print(&format!("---\n{}", yaml::to_string(&object)))?;
        }
    }
    require_matched(&unmatched)
}

fn decode(stored: &[u8]) -> Outcome<Value> {
    if !stored.starts_with(MAGIC) {
        return Ok(json::parse(stored).map_err(|error| error.to_string())?);
    }
    let Envelope {
        api_version, kind, ..
    } = Envelope::open(stored).map_err(|error| error.to_string())?;
    let schema = pintle_api::schema_of(api_version, kind)
        .ok_or_else(|| format!("pintle does not know {kind} of {api_version}"))?;
    Ok(
        protobuf::decode_object(schema, stored, protobuf::WrittenBy::Store)
            .map_err(|error| error.to_string())?,
    )
}
