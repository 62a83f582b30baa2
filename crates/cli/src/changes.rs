//! `pintle changes`: searches the record of who wrote or deleted which object.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pintle_audit::ChangeLog;
use pintle_flags::flags;
use pintle_value::time::{self, Time};
use pintle_value::{Str, Value, json};

use crate::folder::Folder;
use crate::settings::Settings;
use crate::table::{self, resource_of};
use crate::{Outcome, help, print};

const ACTIONS: [&str; 4] = ["create", "update", "mark-deleted", "delete"];

flags! {
    pub(crate) struct Search in "Changes" {
        /// The earliest time.
        since: String = "",
        /// The latest time.
        until: String = "",
        /// Who wrote, or who impersonated them.
        user: String = "",
        /// What was done.
        action: String = "",
        /// The resource's plural name, with or without its group.
        resource: String = "",
        /// The object's namespace.
        namespace: String = "",
        /// The object's name.
        name: String = "",
        /// How many of the last.
        limit: usize = "1000",
        /// Print JSON.
        json: bool = "",
        /// The data directory.
        data_dir: Option<PathBuf> = "",
        /// The record's directory.
        changes_dir: Option<PathBuf> = "",
    }
}

/// In the form that the record has, which sorts as text.
fn moment(flag: &str, text: &str) -> Outcome<Option<Str>> {
    let ago =
        time::parse_duration(text).map(|nanos| Time::now().add_seconds(-nanos / 1_000_000_000));
    match ago.or_else(|_| Time::parse(text)) {
        _ if text.is_empty() => Ok(None),
        Ok(time) => Ok(Some(time.to_rfc3339_micro())),
        Err(_) => Err(format!(
            "--{flag}: {text:?} is neither a time like 2030-01-31T03:00:00Z nor a duration like 90m"
        )
        .into()),
    }
}

impl Search {
    fn matches(&self, change: &Value) -> bool {
        let is = |wanted: &str, field: &str| wanted.is_empty() || change[field] == wanted;
        let (plural, group) = self
            .resource
            .split_once('.')
            .unwrap_or((&self.resource, ""));
        (is(&self.user, "user") || is(&self.user, "sender"))
            && (is(&self.action, "action")
                || (self.action == "delete" && change["action"] == "mark-deleted"))
            && is(plural, "resource")
            && is(group, "group")
            && is(&self.namespace, "namespace")
            && is(&self.name, "name")
    }

    fn folder(&self) -> Outcome<PathBuf> {
        if let Some(own) = &self.changes_dir {
            return Ok(own.clone());
        }
        let folder = self
            .data_dir
            .clone()
            .map(Folder)
            .map_or_else(Folder::usual, Ok)?;
        Ok(folder
            .last_start()?
            .path("changes-dir")
            .unwrap_or_else(|| folder.changes()))
    }
}

pub(crate) fn run(words: &[String]) -> Outcome {
    let (settings, operands) = Settings::read::<Search>(words, &std::env::current_dir()?)?;
    let search: Search = settings.to_options()?;
    if !operands.is_empty() {
        return Err(help::usage("changes").into());
    }
    if !search.action.is_empty() && !ACTIONS.contains(&search.action.as_str()) {
        return Err(format!(
            "--action: {:?} is none of {}",
            search.action,
            ACTIONS.join(", ")
        )
        .into());
    }
    let (since, until, folder) = (
        moment("since", &search.since)?,
        moment("until", &search.until)?,
        search.folder()?,
    );
    let (mut found, mut count) = (BTreeMap::new(), 0);
    let read = ChangeLog::read(&folder, |change| {
        let time = Str::from(change["time"].text());
        if search.matches(&change)
            && since.as_ref().is_none_or(|since| time >= *since)
            && until.as_ref().is_none_or(|until| time <= *until)
        {
            count += 1;
            found.insert((time, count), change);
            if count > search.limit {
                found.pop_first();
            }
        }
    });
    read.map_err(|error| {
        format!(
            "no record of changes can be read in {}: {error}",
            folder.display()
        )
    })?;
    if count > search.limit {
        eprintln!(
            "pintle: these are the last {} of {count}; --limit shows more",
            search.limit
        );
    }
    if search.json {
        return print(
            &found
                .values()
                .map(|change| json::to_string(change) + "\n")
                .collect::<String>(),
        );
    }
    let heading = [
        "TIME",
        "ACTION",
        "RESOURCE",
        "NAMESPACE",
        "NAME",
        "USER",
        "PEER",
        "AGENT",
    ]
    .map(String::from)
    .to_vec();
    print(&table::render(&Vec::from_iter(
        [heading].into_iter().chain(found.values().map(row)),
    )))
}

fn row(change: &Value) -> Vec<String> {
    let text = |field: &str| change[field].text().to_owned();
    let action = text("action")
        + if change["outcome"] == "unknown" {
            "?"
        } else {
            ""
        };
    let user = match change["sender"].as_str() {
        Some(sender) => format!("{sender} as {}", text("user")),
        None => text("user"),
    };
    vec![
        text("time"),
        action,
        resource_of(change),
        text("namespace"),
        text("name"),
        user,
        text("peer"),
        text("agent"),
    ]
}
