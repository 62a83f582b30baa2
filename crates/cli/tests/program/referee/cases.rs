//! Reads the cases.

use std::fmt;
use std::path::{Path, PathBuf};

use pintle_value::{json, yaml};

pub fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/referee")
        .join(name)
}

/// One request: `METHOD[:OPTION,...] PATH [YAML]`.
pub struct Step {
    /// The case's name, and the step's number in it.
    pub id: String,
    pub method: String,
    options: Vec<String>,
    pub path: String,
    pub body: Vec<u8>,
}

impl Step {
    /// `~` in the path stands for `/namespaces/CASE`, and `$NS` anywhere for `CASE`.
    pub fn parse(case: &str, number: &str, line: &str) -> Step {
        let line = line.replace("$NS", case);
        let (verb, rest) = line.split_once(' ').expect(&line);
        let (path, body) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        let (method, options) = verb.split_once(':').unwrap_or((verb, ""));
        Step {
            id: format!("{case}/{number}"),
            method: method.into(),
            options: options.split(',').map(String::from).collect(),
            path: path.replace('~', &format!("/namespaces/{case}")),
            body: match body.trim() {
                "" => Vec::new(),
                body => json::to_vec(&yaml::parse(body.as_bytes()).expect(&line)),
            },
        }
    }

    /// What follows `name=`, or nothing for a bare `name`.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().find_map(|option| {
            let (own, value) = option.split_once('=').unwrap_or((option, ""));
            (own == name).then_some(value)
        })
    }

    pub fn is_for(&self, release: &str) -> bool {
        self.option("since").is_none_or(|first| first <= release)
    }

    pub fn headers(&self) -> Vec<(&'static str, String)> {
        let media = match self.option("patch") {
            Some("apply") => "application/apply-patch+yaml".into(),
            Some(kind) => format!("application/{kind}-patch+json"),
            None if self.method == "PATCH" => "application/merge-patch+json".into(),
            None => "application/json".into(),
        };
        let accepted = match self.option("accept") {
            Some(kind) => format!("application/json;g=meta.k8s.io;v=v1;as={kind}"),
            None => "application/json".into(),
        };
        let (user, group) = match self.option("as") {
            Some(node) if node.starts_with("system:node:") => (node, "system:nodes"),
            Some(user) => (user, "people"),
            None => ("referee", "system:masters"),
        };
        vec![
            ("content-type", media),
            ("accept", accepted),
            ("user-agent", "referee".into()),
            ("impersonate-user", user.into()),
            ("impersonate-group", group.into()),
        ]
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({} {})", self.id, self.method, self.path)
    }
}

/// The name and steps of each file. A case starts at `== NAME`, with the making of that namespace.
pub fn all() -> Vec<(String, Vec<Step>)> {
    let read = |path: PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap().replace("\n ", " ");
        let (mut steps, mut case, mut number) = (Vec::new(), "", 0);
        for mut line in text
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            number += 1;
            if let Some(name) = line.strip_prefix("== ") {
                (case, number) = (name, 0);
                line = "POST:show /api/v1/namespaces {metadata: {name: $NS}}";
            }
            steps.push(Step::parse(case, &number.to_string(), line));
        }
        (
            path.file_name().unwrap().to_str().unwrap().to_owned(),
            steps,
        )
    };
    let files = folder("cases").read_dir().unwrap();
    let mut topics: Vec<_> = files.map(|entry| read(entry.unwrap().path())).collect();
    topics.sort_by(|one, other| one.0.cmp(&other.0));
    topics
}
