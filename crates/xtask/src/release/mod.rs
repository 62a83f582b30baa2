//! `cargo xtask release DIR`: brings the data of releases up to date with a checkout of Kubernetes.
//!
//! It only adds to what earlier releases wrote, so that the change is a diff to review.

mod apis;
mod facts;
mod gates;
mod go_types;

use std::path::Path;

use crate::Outcome;

/// A checkout of `kubernetes/kubernetes`.
struct Checkout<'a> {
    folder: &'a Path,
    minor: u8,
}

impl Checkout<'_> {
    fn read(&self, path: &str) -> Outcome<String> {
        let path = self.folder.join(path);
        Ok(std::fs::read_to_string(&path)
            .map_err(|error| format!("{}: {error}", path.display()))?)
    }

    /// The text of the Go files in a folder and, if asked, below it, without tests.
    fn go_code(&self, path: &str, is_deep: bool) -> String {
        let entries = std::fs::read_dir(self.folder.join(path))
            .into_iter()
            .flatten()
            .flatten();
        let mut names: Vec<String> = entries
            .map(|entry| entry.file_name().to_string_lossy().into())
            .collect();
        names.sort();
        let code = |name: String| match name.strip_suffix(".go") {
            Some(stem) if !stem.ends_with("_test") && !stem.ends_with(".pb") => {
                self.read(&format!("{path}/{name}")).unwrap_or_default()
            }
            None if is_deep => self.go_code(&format!("{path}/{name}"), true),
            _ => String::new(),
        };
        names.into_iter().map(code).collect()
    }
}

/// Rewrites a file of the workspace.
fn edit(path: &Path, change: impl FnOnce(&str) -> Outcome<String>) -> Outcome {
    let text = std::fs::read_to_string(path)?;
    Ok(std::fs::write(path, change(&text)?)?)
}

pub fn run(folder: &Path, workspace: &Path) -> Outcome {
    let mut checkout = Checkout { folder, minor: 0 };
    let base = checkout.read("staging/src/k8s.io/component-base/version/base.go")?;
    let version = base
        .split_once("DefaultKubeBinaryVersion = \"1.")
        .and_then(|(_, rest)| rest.split('"').next()?.parse().ok());
    checkout.minor = version.ok_or("the checkout does not say which release it is")?;

    let (data, mut tasks) = (workspace.join("crates/release/data"), Vec::new());
    edit(&data.join("releases.txt"), |text| {
        let [own, before, after] = [checkout.minor, checkout.minor - 1, checkout.minor + 1]
            .map(|minor| text.contains(&format!("\n1.{minor}.")));
        match own {
            _ if after || !before => Err(format!(
                "1.{} is neither the newest release nor the next",
                checkout.minor
            )
            .into()),
            true => Ok(text.into()),
            false => Ok(format!("{text}1.{}.0\n", checkout.minor)),
        }
    })?;
    edit(&data.join("gates.txt"), |text| {
        gates::update(text, &checkout, &mut tasks)
    })?;
    edit(&data.join("apis.txt"), |text| {
        apis::update(text, &checkout, &mut tasks)
    })?;
    facts::update(&workspace.join("crates/api/facts"), &checkout, &mut tasks)?;
    println!(
        "The data is that of 1.{}. Left to do by hand: {}",
        checkout.minor,
        tasks.len()
    );
    tasks.iter().for_each(|task| println!("  {task}"));
    Ok(())
}
