//! Reading the objects in YAML and JSON files.

use std::fmt::Display;
use std::path::Path;

use pintle_value::{Value, yaml};

/// The documents of a file, or of a folder's `.yaml`, `.yml` and `.json` files by name. A `List` gives its
/// items. Empty documents and kustomize's own are left out.
pub fn read(path: &Path) -> Result<Vec<Value>, String> {
    let at = |path: &Path, problem: &dyn Display| format!("{}: {problem}", path.display());
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        let entries = path
            .read_dir()
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        files = entries.map_err(|error| at(path, &error))?;
        files.retain(|file| {
            file.extension()
                .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending == *known))
        });
        files.sort();
    }
    let mut objects = Vec::new();
    for file in files
        .iter()
        .filter(|file| file.file_stem().is_none_or(|stem| stem != "kustomization"))
    {
        let text = std::fs::read(file).map_err(|error| at(file, &error))?;
        for document in yaml::parse_all(&text).map_err(|error| at(file, &error))? {
            match document["items"].as_array() {
                Some(items) if document.kind().ends_with("List") => {
                    objects.extend_from_slice(items)
                }
                _ => objects.extend((!document.is_null()).then_some(document)),
            }
        }
    }
    Ok(objects)
}

/// Puts first what others need, and last what would judge them before its server runs.
pub(crate) fn sort_for_loading(objects: &mut [Value]) {
    objects.sort_by_key(|object| match object.kind() {
        "CustomResourceDefinition" | "Namespace" => 0,
        "ServiceAccount" | "PriorityClass" | "RuntimeClass" => 1,
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => 3,
        _ => 2,
    });
}
