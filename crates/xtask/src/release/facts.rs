//! The facts of the built-in types: new fields and types, fields that are gone, and what is required.

use std::collections::BTreeMap;
use std::path::Path;

use super::go_types::{GoField, Package};
use super::{Checkout, edit};
use crate::Outcome;

/// The words of a type's line, and those of each of its fields.
type Declaration = (Vec<String>, Vec<Vec<String>>);

fn folder_of(package: &str) -> String {
    let (group, version) = package.split_once('.').unwrap_or_default();
    let folder = match group {
        "meta" => "apimachinery/pkg/apis/meta".into(),
        "apiextensions" => "apiextensions-apiserver/pkg/apis/apiextensions".into(),
        "apiregistration" => "kube-aggregator/pkg/apis/apiregistration".into(),
        _ => format!("api/{group}"),
    };
    format!("staging/src/k8s.io/{folder}/{version}")
}

pub(super) fn update(folder: &Path, checkout: &Checkout<'_>, tasks: &mut Vec<String>) -> Outcome {
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        if let Some(name) = path
            .file_name()
            .and_then(|name| name.to_str()?.strip_suffix(".txt"))
        {
            let code = checkout.go_code(&folder_of(name), false);
            let mut file = File {
                name,
                package: Package::read(&code),
                minor: checkout.minor,
                tasks,
            };
            edit(&path, |text| Ok(file.update(text)))?;
        }
    }
    Ok(())
}

struct File<'a> {
    name: &'a str,
    package: Package<'a>,
    minor: u8,
    tasks: &'a mut Vec<String>,
}

/// Gives a flag's range an end, or adds the flag with only an end.
fn end_range(words: &mut Vec<String>, flag: &str, minor: u8) {
    match words.iter_mut().find(|word| word.starts_with(flag)) {
        Some(word) if word.ends_with("..") => *word += &minor.to_string(),
        Some(_) => {}
        None => words.push(format!("{flag}..{minor}")),
    }
}

fn is_same(words: &[String], field: &GoField<'_>) -> bool {
    words[1] == field.name()
        && (words[1] != "..." || words[2].rsplit('.').next() == field.go_type.rsplit('.').next())
}

impl File<'_> {
    fn update(&mut self, text: &str) -> String {
        let words = |line: &str| {
            line.split_whitespace()
                .map(String::from)
                .collect::<Vec<_>>()
        };
        let (mut types, mut others) = (BTreeMap::<String, Declaration>::new(), Vec::new());
        for block in text.trim_end().split("\n\n") {
            match block.starts_with("type ") {
                true => drop(types.insert(
                    words(block)[1].clone(),
                    (
                        words(block.lines().next().unwrap_or("")),
                        block.lines().skip(1).map(words).collect(),
                    ),
                )),
                false => others.push(block),
            }
        }
        let mut pending: Vec<String> = types.keys().cloned().collect();
        while let Some(name) = pending.pop() {
            let is_new = !types.contains_key(&name);
            let declaration = types.entry(name.clone()).or_insert_with(|| {
                (
                    words(&format!("type {name} in={}..", self.minor)),
                    Vec::new(),
                )
            });
            self.update_type(&name, declaration, is_new);
            let used: Vec<String> = declaration
                .1
                .iter()
                .map(|field| field[2].trim_matches(['?', '[', ']', '{', '}']).into())
                .collect();
            pending.extend(used.into_iter().filter(|name| {
                self.package.structs.contains_key(name.as_str()) && !types.contains_key(name)
            }));
        }
        let blocks = types.values().map(|(head, fields)| {
            fields.iter().fold(head.join(" "), |block, field| {
                block + "\n  " + &field.join(" ")
            })
        });
        let mut others = others.into_iter().map(String::from);
        others
            .next()
            .into_iter()
            .chain(blocks)
            .chain(others)
            .collect::<Vec<_>>()
            .join("\n\n")
            + "\n"
    }

    fn update_type(&mut self, name: &str, (head, fields): &mut Declaration, is_new: bool) {
        let minor = self.minor;
        // A type with its own JSON, or of a package that is gone, has nothing to compare.
        let Some(declared) = self
            .package
            .structs
            .get(name)
            .filter(|declared| !declared.fields.is_empty())
        else {
            return;
        };
        if is_new && declared.markers.contains(&"structType=atomic") {
            head.insert(2, "map=atomic".into());
        }
        for words in fields
            .iter_mut()
            .filter(|words| !declared.fields.iter().any(|field| is_same(words, field)))
        {
            end_range(words, "in=", minor);
        }
        let mut place = 0;
        for field in declared.fields.iter().filter(|field| field.name() != "-") {
            if let Some(position) = fields.iter().position(|words| is_same(words, field)) {
                update_required(&mut fields[position], field.is_required(), minor);
                place = position + 1;
            } else if let Some(spelt) = self.package.spell(field.go_type) {
                let since = (!is_new).then(|| format!("in={minor}.."));
                fields.insert(
                    place,
                    [field.number().into(), field.name().into(), spelt]
                        .into_iter()
                        .chain(field.flags())
                        .chain(since)
                        .collect(),
                );
                place += 1;
                if !is_new {
                    self.tasks.push(format!(
                        "{}.{name}.{} is new: give it its defaults, validation and enum",
                        self.name,
                        field.name()
                    ));
                }
            } else {
                self.tasks.push(format!(
                    "{}.{name}.{} has the type {}: add its line",
                    self.name,
                    field.name(),
                    field.go_type
                ));
            }
        }
    }
}

fn update_required(words: &mut Vec<String>, is_required: bool, minor: u8) {
    // The flags follow the number, the name and the type, and a name may start like this one.
    match (3..words.len()).find(|position| words[*position].starts_with("required")) {
        None if is_required => words.insert(
            3 + usize::from(words.get(3).is_some_and(|word| word == "omitempty")),
            format!("required@{minor}.."),
        ),
        Some(position) if !is_required && words[position] == "required" => {
            words[position] = format!("required@..{minor}")
        }
        Some(_) if !is_required => end_range(words, "required@", minor),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_adds_to_the_facts_and_ends_what_it_lacks() {
        let code = "type A struct {\n\t// +optional\n\tKept string `json:\"kept\" protobuf:\"bytes,1,opt\"`\n\
                    \t// +listType=atomic\n\t// +featureGate=G\n\tNew []B `json:\"new,omitempty\" protobuf:\"bytes,3,rep\"`\n}\n\
                    type B struct {\n\tMode *Mode `json:\"mode\" protobuf:\"bytes,1,opt\"`\n}\ntype Mode string\n";
        let mut file = File {
            name: "a.v1",
            package: Package::read(code),
            minor: 40,
            tasks: &mut Vec::new(),
        };
        let updated =
            file.update("api a/v1\n\ntype A\n  1 kept string required\n  2 old bool in=30..\n");
        assert_eq!(
            updated,
            "api a/v1\n\ntype A\n  1 kept string required@..40\n  3 new [B] omitempty list=atomic gate=G in=40..\n  2 old bool in=30..40\n\n\
             type B in=40..\n  1 mode ?string required\n"
        );
        assert_eq!(file.update(&updated), updated);
    }
}
