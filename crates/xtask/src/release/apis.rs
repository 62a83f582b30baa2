//! The lifecycles of the APIs.

use std::collections::BTreeMap;

use pintle_value::json;

use super::Checkout;
use crate::Outcome;

/// The minor version that a generated method such as `APILifecycleRemoved` returns.
fn milestone<'a>(code: &'a str, kind: &str, what: &str) -> Option<&'a str> {
    let (_, rest) = code.split_once(&format!("(in *{kind}) APILifecycle{what}()"))?;
    rest.split_once("return 1, ")?.1.lines().next()
}

pub(super) fn update(
    text: &str,
    checkout: &Checkout<'_>,
    tasks: &mut Vec<String>,
) -> Outcome<String> {
    let discovery = json::parse(
        checkout
            .read("api/discovery/aggregated_v2.json")?
            .as_bytes(),
    )?;
    let mut unlisted = BTreeMap::new();
    for group in discovery["items"].items() {
        for version in group["versions"]
            .items()
            .iter()
            .filter(|version| !version["version"].text().contains("alpha"))
        {
            for resource in version["resources"].items() {
                let api_version = format!("{}/{}", group.name(), version["version"].text());
                unlisted.insert(
                    (api_version, resource["resource"].text()),
                    resource["responseKind"].kind(),
                );
            }
        }
    }

    let (mut out, mut api_version, mut code) = (String::new(), "", String::new());
    for line in text.lines() {
        let mut words: Vec<String> = line.split_whitespace().map(String::from).collect();
        if let Some(rest) = line.strip_prefix("api ") {
            api_version = rest.split(' ').next().unwrap_or("");
            let (group, version) = api_version.split_once('/').unwrap_or_default();
            let package = group.split('.').next().unwrap_or("");
            code = checkout.read(&format!("staging/src/k8s.io/api/{package}/{version}/zz_generated.prerelease-lifecycle.go")).unwrap_or_default();
        }
        let plural = line
            .strip_prefix("  ")
            .and_then(|rest| rest.split(' ').next());
        let kind = plural.and_then(|plural| unlisted.remove(&(api_version.to_owned(), plural)));
        let milestones = kind.map(|kind| {
            ["Introduced", "Deprecated", "Removed"].map(|what| milestone(&code, kind, what))
        });
        let Some([Some(first), Some(deprecated), Some(end)]) = milestones else {
            out.extend([line, "\n"]);
            continue;
        };
        words[1] = format!("{first}..{end}");
        match words
            .iter_mut()
            .find(|word| word.starts_with("deprecated="))
        {
            Some(word) => *word = format!("deprecated={deprecated}"),
            None => words.push(format!("deprecated={deprecated}")),
        }
        out += &format!("  {}\n", words.join(" "));
    }
    tasks.extend(
        unlisted.keys().map(|(api_version, plural)| {
            format!("{plural} in {api_version} has no line in apis.txt")
        }),
    );
    Ok(out)
}
