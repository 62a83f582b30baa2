//! What counts in a reply, and the files that keep it: a line for each step and distinct answer.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use pintle_net::Reply;
use pintle_value::{Value, json, value};

use super::cases::{Step, folder};

/// Fields that differ between two runs, or hold prose. Only their presence counts.
const MASKED: &[&str] = &[
    "continue",
    "creationTimestamp",
    "deletionTimestamp",
    "description",
    "expirationTimestamp",
    "lastTransitionTime",
    "lastPhaseTransitionTime",
    "lastUpdateTime",
    "message",
    "resourceVersion",
    "serverAddress",
    "time",
    "token",
    "uid",
];

/// A failure counts by its reason and the fields at fault, and a warning by being there.
pub fn essence(step: &Step, reply: &Reply) -> Value {
    let mut body = json::parse(&reply.body).unwrap_or_default();
    let mut essence = value!({"code": i64::from(reply.status.as_u16())});
    if reply.headers.contains_key("warning") {
        essence.set("warnings", reply.headers.get_all("warning").iter().count());
    }
    if body["status"] == "Failure" {
        let causes = body["details"]["causes"].items().iter();
        let causes: BTreeSet<String> = causes
            .map(|cause| format!("{} {}", cause["field"].text(), cause["reason"].text()))
            .collect();
        essence.set("reason", body["reason"].clone());
        essence.set("causes", causes.into_iter().collect::<Value>());
        return essence;
    }
    if body.kind() == "Table" {
        body = table(&body);
    }
    let shown = step.option("show");
    mask(
        &mut body,
        shown.is_some_and(|path| path.contains("managedFields")),
    );
    match shown {
        Some("") => {}
        Some(path) => essence.set(path, pick(&body, path)),
        None => essence.set("body", body),
    }
    essence
}

/// What is at a dotted path, which goes through every item of a list.
fn pick(value: &Value, path: &str) -> Value {
    match (value, path.split_once('.').unwrap_or((path, ""))) {
        (_, ("", _)) => value.clone(),
        (Value::Array(items), _) => items.iter().map(|item| pick(item, path)).collect(),
        (_, (field, rest)) => pick(&value[field], rest),
    }
}

fn table(table: &Value) -> Value {
    let row = |row: &Value| -> Value {
        let columns = table["columnDefinitions"].items().iter();
        let cells = columns
            .map(|column| column["name"].text())
            .zip(row["cells"].items());
        let shown = |(name, cell): (&str, &Value)| match name {
            "Age" | "Created At" | "CreatedAt" => name.to_owned(),
            _ => format!(
                "{name}={}",
                cell.as_str().map_or(cell.to_string(), str::to_owned)
            ),
        };
        cells.map(shown).collect()
    };
    table["rows"].items().iter().map(row).collect()
}

fn mask(value: &mut Value, keeps_managers: bool) {
    if !keeps_managers && value.get("managedFields").is_some() {
        value.remove("managedFields");
    }
    if let Some(items) = value.as_array_mut() {
        return items.iter_mut().for_each(|item| mask(item, keeps_managers));
    }
    if let Value::Object(fields) = value {
        for (name, field) in fields.iter_mut() {
            if MASKED.contains(&name) && !field.text().is_empty() {
                *field = "*".into();
            }
            mask(field, keeps_managers);
        }
    }
}

/// The answers of one topic, by step and release.
pub struct Answers {
    path: PathBuf,
    steps: BTreeMap<String, BTreeMap<String, Value>>,
}

impl Answers {
    pub fn read(topic: &str) -> Answers {
        let path = folder("answers").join(topic);
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let mut answers = Answers {
            path,
            steps: BTreeMap::new(),
        };
        for line in text.lines() {
            let [id, releases, answer] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("{topic}: {line}");
            };
            for release in releases.split(',') {
                answers.set(id, release, json::parse(answer.as_bytes()).unwrap());
            }
        }
        answers
    }

    pub fn releases(&self) -> BTreeSet<String> {
        self.steps
            .values()
            .flat_map(BTreeMap::keys)
            .cloned()
            .collect()
    }

    pub fn knows(&self, id: &str) -> bool {
        self.steps.contains_key(id)
    }

    pub fn get(&self, id: &str, release: &str) -> Option<&Value> {
        self.steps.get(id)?.get(release)
    }

    pub fn set(&mut self, id: &str, release: &str, answer: Value) {
        self.steps
            .entry(id.into())
            .or_default()
            .insert(release.into(), answer);
    }

    /// Answers to steps that no longer exist are left out.
    pub fn write(&self, steps: &[Step]) {
        let mut text = String::new();
        for step in steps {
            let mut distinct: Vec<(Vec<&str>, &Value)> = Vec::new();
            for (release, answer) in self.steps.get(&step.id).into_iter().flatten() {
                match distinct.iter_mut().find(|(_, known)| *known == answer) {
                    Some((releases, _)) => releases.push(release),
                    None => distinct.push((vec![release], answer)),
                }
            }
            for (releases, answer) in distinct {
                text += &format!(
                    "{} {} {}\n",
                    step.id,
                    releases.join(","),
                    json::to_string(answer)
                );
            }
        }
        std::fs::write(&self.path, text).unwrap();
    }
}
