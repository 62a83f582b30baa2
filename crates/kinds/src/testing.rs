//! Runs YAML through a row's rules as the request path does.

use std::sync::Arc;

use pintle_release::Release;
use pintle_request::{Notes, User};
use pintle_resource::{Resource, Write};
use pintle_value::{FieldErrors, Value, value, yaml};

use crate::{Catalog, KindOptions};

pub(crate) fn parse(text: &str) -> Value {
    yaml::parse(text.as_bytes()).unwrap()
}

/// A resource, and a valid object of it that each case changes with a merge patch.
pub(crate) struct Subject {
    pub row: Arc<Resource>,
    base: Value,
}

pub(crate) struct Outcome {
    pub object: Value,
    /// `path: Kind of fault`, sorted and joined by `; `.
    pub faults: String,
    pub warnings: Vec<String>,
}

/// `path` is `group/version/plural`, or a plural of the core group.
pub(crate) fn subject(path: &str, base: &str) -> Subject {
    subject_in(Release::from_minor(34).unwrap(), path, base)
}

pub(crate) fn subject_in(emulated_version: Release, path: &str, base: &str) -> Subject {
    let catalog = Catalog::new(&KindOptions {
        emulated_version: Some(emulated_version),
        ..KindOptions::default()
    })
    .unwrap();
    let row = match path.split('/').collect::<Vec<_>>()[..] {
        [group, version, plural] => catalog.find(group, version, plural),
        _ => catalog.find("", "v1", path),
    };
    let row = row.unwrap().clone();
    let namespace = row.is_namespaced.then_some("default");
    let mut object = value!({"apiVersion": &row.api_version, "kind": &row.kind, "metadata": {"name": "a", "namespace": namespace, "uid": "u"}});
    pintle_patch::merge_patch(&mut object, &parse(base));
    Subject { row, base: object }
}

impl Subject {
    fn write(&self, old: Option<&Value>, subresource: &str, patch: &str) -> Outcome {
        let (rules, notes, mut errors) = (&self.row.rules, Notes::default(), FieldErrors::new());
        let write = Write {
            old,
            subresource,
            user: &User::api_server(),
        };
        let mut object = old.unwrap_or(&self.base).clone();
        pintle_patch::merge_patch(&mut object, &parse(patch));
        assert_eq!(
            rules.coerce(&mut object).unwrap(),
            [""; 0],
            "unknown fields in {patch}"
        );
        rules.default(&mut object);
        rules.coerce(&mut object).unwrap();
        rules.prepare(write, &mut object);
        rules.coerce(&mut object).unwrap();
        rules.validate(write, &object, &mut errors);
        if errors.is_empty() {
            rules.warn(write, &object, &notes);
            rules.canonicalize(&mut object);
        } else {
            rules.warn_of_invalid(write, &object, &notes);
        }
        let mut faults: Vec<String> = errors
            .iter()
            .map(|fault| format!("{}: {}", fault.path, fault.kind.label()))
            .collect();
        faults.sort();
        faults.dedup();
        Outcome {
            object,
            faults: faults.join("; "),
            warnings: notes.take_warnings(),
        }
    }

    pub(crate) fn create(&self, patch: &str) -> Outcome {
        self.write(None, "", patch)
    }

    /// Creates the object, and then applies each patch through its subresource. Only the last may be refused.
    pub(crate) fn update(&self, steps: &[(&str, &str)]) -> Outcome {
        steps
            .iter()
            .fold(self.create("{}"), |mut last, (subresource, patch)| {
                assert_eq!(last.faults, "", "before {patch}");
                last.object.metadata_mut().set("resourceVersion", "1");
                self.write(Some(&last.object), subresource, patch)
            })
    }

    /// Each patch, and the faults of a create with it.
    #[track_caller]
    pub(crate) fn check_creates(&self, cases: &[(&str, &str)]) {
        let wrong = cases
            .iter()
            .chain(&[("{}", "")])
            .map(|(patch, expected)| (patch, self.create(patch).faults, expected))
            .filter(|(_, found, expected)| found != **expected);
        assert_eq!(wrong.collect::<Vec<_>>(), []);
    }

    /// Each patch, and the faults of an update with it.
    #[track_caller]
    pub(crate) fn check_updates(&self, subresource: &str, cases: &[(&str, &str)]) {
        let wrong = cases
            .iter()
            .map(|(patch, expected)| (patch, self.update(&[(subresource, patch)]).faults, expected))
            .filter(|(_, found, expected)| found != **expected);
        assert_eq!(wrong.collect::<Vec<_>>(), []);
    }

    /// The cells of an object's table row that follow its name, as text.
    pub(crate) fn cells(&self, object: &Value) -> Vec<String> {
        self.row.rules.row(object)["cells"].items()[1..]
            .iter()
            .map(|cell| {
                cell.as_str()
                    .map_or_else(|| cell.to_string(), str::to_owned)
            })
            .collect()
    }
}

/// Asserts that `object` has all that `expected` has. A null stands for a field that must be missing.
#[track_caller]
pub(crate) fn assert_has(object: &Value, expected: &str) {
    fn has(object: &Value, expected: &Value) -> bool {
        match expected {
            Value::Object(fields) => fields.iter().all(|(name, field)| has(&object[name], field)),
            Value::Array(items) => {
                items.len() == object.items().len()
                    && items
                        .iter()
                        .zip(object.items())
                        .all(|(item, found)| has(found, item))
            }
            _ => object == expected,
        }
    }
    assert!(has(object, &parse(expected)), "{object} lacks {expected}");
}
