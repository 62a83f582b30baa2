//! The histories of the feature gates.

use std::collections::BTreeMap;

use pintle_value::{Value, yaml};

use super::Checkout;
use crate::Outcome;

/// Where kube-apiserver's own code is. A gate that none of it names has no effect here.
const SERVER_CODE: [&str; 10] = [
    "pkg/api",
    "pkg/apis",
    "pkg/controlplane",
    "pkg/kubeapiserver",
    "pkg/quota",
    "pkg/registry",
    "plugin",
    "staging/src/k8s.io/apiextensions-apiserver/pkg",
    "staging/src/k8s.io/apiserver/pkg",
    "staging/src/k8s.io/kube-aggregator/pkg",
];

struct Line {
    mark: String,
    history: Vec<String>,
    needs: String,
}

impl Line {
    /// Makes the release's step this state, which needs no step if it is the last one's.
    fn set(&mut self, minor: u8, state: &str) {
        self.history
            .retain(|step| !step.starts_with(&format!("{minor}:")));
        if self.state() != state {
            self.history.push(format!("{minor}:{state}"));
        }
    }

    fn state(&self) -> &str {
        self.history
            .last()
            .and_then(|step| step.split_once(':'))
            .map_or("gone", |(_, state)| state)
    }
}

/// What a gate is in the checkout's release, such as `beta,on`.
fn state_of(gate: &Value, minor: u8) -> Option<String> {
    let has_come = |step: &&Value| {
        step["version"]
            .text()
            .trim_start_matches("1.")
            .parse()
            .is_ok_and(|since: u8| since <= minor)
    };
    let step = gate["versionedSpecs"].items().iter().rfind(has_come)?;
    let flags = [("default", ",on"), ("lockToDefault", ",locked")]
        .map(|(field, flag)| if step[field].is_true() { flag } else { "" });
    Some(step["preRelease"].text().to_lowercase() + &flags.concat())
}

/// The gates that each gate needs, from lines such as `A: {B, pkg.C},`.
fn needs(code: &str) -> BTreeMap<&str, Vec<&str>> {
    let table = code
        .split_once("FeatureGateDependencies = ")
        .map_or("", |(_, rest)| rest.split("\n}").next().unwrap_or(""));
    fn bare(name: &str) -> &str {
        name.trim()
            .rsplit('.')
            .next()
            .unwrap_or("")
            .trim_end_matches(')')
    }
    let rows = table.lines().filter_map(|line| line.split_once(": {"));
    rows.map(|(name, needed)| {
        (
            bare(name),
            needed
                .split('}')
                .next()
                .unwrap_or("")
                .split(',')
                .map(bare)
                .collect(),
        )
    })
    .collect()
}

pub(super) fn update(
    text: &str,
    checkout: &Checkout<'_>,
    tasks: &mut Vec<String>,
) -> Outcome<String> {
    let (comments, rows): (Vec<&str>, Vec<&str>) =
        text.lines().partition(|line| line.starts_with('#'));
    let mut lines = BTreeMap::new();
    for row in rows {
        let (row, needs) = row.split_once(" needs=").unwrap_or((row, ""));
        if let [name, mark, ref history @ ..] = row.split(' ').collect::<Vec<_>>()[..] {
            lines.insert(
                name,
                Line {
                    mark: mark.into(),
                    history: history.iter().map(ToString::to_string).collect(),
                    needs: needs.into(),
                },
            );
        }
    }

    let listed = yaml::parse(
        checkout
            .read("test/compatibility_lifecycle/reference/versioned_feature_list.yaml")?
            .as_bytes(),
    )?;
    let states: BTreeMap<&str, String> = listed
        .items()
        .iter()
        .filter_map(|gate| Some((gate["name"].text(), state_of(gate, checkout.minor)?)))
        .collect();
    let server: String = SERVER_CODE
        .iter()
        .map(|folder| checkout.go_code(folder, true))
        .collect();
    for (name, state) in &states {
        let mark = || {
            if server.contains(&format!("features.{name})")) {
                "lacking"
            } else {
                "inert"
            }
        };
        let line = lines.entry(name).or_insert_with(|| Line {
            mark: mark().into(),
            history: Vec::new(),
            needs: String::new(),
        });
        line.set(checkout.minor, state);
    }
    // The list leaves out the gates of the libraries that every component links.
    let libraries = [
        "client-go/features",
        "component-base",
        "controller-manager/pkg/features",
    ]
    .map(|folder| checkout.go_code(&format!("staging/src/k8s.io/{folder}"), true))
    .concat();
    let (declarations, known) = (
        checkout.read("pkg/features/kube_features.go")?,
        Vec::from_iter(lines.keys().copied()),
    );
    let needs = needs(&declarations);
    let mut out = comments.join("\n") + "\n";
    for (name, line) in &mut lines {
        if !states.contains_key(name)
            && ![&libraries, &declarations]
                .iter()
                .any(|code| code.contains(&format!("= \"{name}\"")))
        {
            line.set(checkout.minor, "gone");
        }
        if let Some(needed) = needs.get(name) {
            line.needs = needed
                .iter()
                .copied()
                .filter(|gate| known.contains(gate))
                .collect::<Vec<_>>()
                .join(",");
        }
        if line.mark == "lacking"
            && (line.state().contains(",on") || line.state().starts_with("beta"))
        {
            tasks.push(format!(
                "the gate {name} is {} and needs code",
                line.state()
            ));
        }
        let needs = if line.needs.is_empty() {
            String::new()
        } else {
            format!(" needs={}", line.needs)
        };
        out += &format!("{name} {} {}{needs}\n", line.mark, line.history.join(" "));
    }
    Ok(out)
}
