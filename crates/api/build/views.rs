//! Writes a module of views for each package.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use crate::facts::{Facts, Shape, Type, identifier};

pub fn generate(facts: &Facts) -> Result<String, fmt::Error> {
    let fields = facts.types.values().flat_map(|declared| &declared.fields);
    let names: BTreeSet<&str> = fields
        .map(|field| field.name.as_str())
        .chain([""])
        .collect();
    let names: Vec<&str> = names.into_iter().collect();
    assert!(
        names.len() < 1 << 12,
        "a trail's step has twelve bits for a name"
    );

    let mut modules: BTreeMap<&str, String> = BTreeMap::new();
    for (name, declared) in &facts.types {
        write_view(
            facts,
            name,
            declared,
            &names,
            modules.entry(&declared.package).or_default(),
        )?;
    }
    let mut code = format!(
        "pub(crate) static NAMES: [&str; {}] = {names:?};\n",
        names.len()
    );
    for (package, views) in modules {
        writeln!(
            code,
            "#[doc = \"The types of `{package}`.\"]\npub mod {} {{\nuse crate::*;\n{views}}}",
            identifier(package)
        )?;
    }
    Ok(code)
}

fn write_view(
    facts: &Facts,
    full_name: &str,
    declared: &Type,
    names: &[&str],
    code: &mut String,
) -> fmt::Result {
    let (mut reads, mut edits) = (String::new(), String::new());
    for inlined in declared.fields.iter().filter_map(|field| field.inlined()) {
        let shape = Shape::Named(inlined.into());
        let (method, view) = (
            snake_case(&facts.types[inlined].name),
            view_type(&shape, "'a"),
        );
        writeln!(
            reads,
            "#[inline] pub fn {method}(self) -> {view} {{ self.cast() }}"
        )?;
    }
    let (fields, owner) = (facts.flattened(declared), facts.id_of(full_name));
    for field in &fields {
        let rank = fields
            .iter()
            .filter(|other| other.name < field.name)
            .count();
        let place = format!("const {{ {owner}.field({rank}) }}");
        let (key, method, id) = (
            &field.name,
            snake_case(&field.name),
            names.binary_search(&field.name.as_str()).unwrap_or(0),
        );
        let (view, slot) = (
            view_type(&field.shape, "'a"),
            view_type(&field.shape, "'static"),
        );
        writeln!(
            reads,
            "#[inline] pub fn {method}(self) -> {view} {{ self.0.field({id}, {key:?}, {place}) }}"
        )?;
        writeln!(
            edits,
            "#[inline] pub fn {method}(&mut self) -> Slot<'_, {slot}> {{ self.child_slot({key:?}, {place}) }}"
        )?;
    }
    let (name, api_version, id) = (&declared.name, &declared.api_version, identifier(full_name));
    writeln!(
        code,
        "declare_struct!({name}, {name}Mut, {api_version:?}, {id});"
    )?;
    writeln!(
        code,
        "impl<'a> {name}<'a> {{\n{reads}}}\nimpl {name}Mut<'_> {{\n{edits}}}"
    )
}

fn view_type(shape: &Shape, lifetime: &str) -> String {
    match shape {
        Shape::List(items) => format!("crate::List<{lifetime}, {}>", view_type(items, lifetime)),
        Shape::Dict(values) => format!("crate::Dict<{lifetime}, {}>", view_type(values, lifetime)),
        Shape::Named(name) => {
            let (package, name) = name.rsplit_once('.').unwrap_or_default();
            format!("crate::{}::{name}<{lifetime}>", identifier(package))
        }
        Shape::Scalar(name) => {
            let view = match name.as_str() {
                "strings" => {
                    return view_type(
                        &Shape::List(Box::new(Shape::Scalar("string".into()))),
                        lifetime,
                    );
                }
                "string" => "Text",
                "bool" => "Flag",
                "int32" | "int64" => "Int",
                "double" => "Number",
                "bytes" => "Blob",
                "time" | "microtime" => "Timestamp",
                "quantity" => "Amount",
                "intorstring" => "IntOrString",
                _ => "Json",
            };
            format!("crate::{view}<{lifetime}>")
        }
    }
}

/// `hostIPC` gives `host_ipc`, `clusterIPs` `cluster_ips`, `type` `r#type` and `$ref` `r#ref`.
fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.trim_start_matches('$').chars().collect();
    let mut snake = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let is_lower = |at: usize| letters.get(at).is_some_and(char::is_ascii_lowercase);
        let is_plural_acronym = letters.get(at + 1) == Some(&'s') && !is_lower(at + 2);
        let follows_word = at > 0 && !letters[at - 1].is_uppercase() && letters[at - 1] != '-';
        if letter.is_uppercase()
            && at > 0
            && (follows_word || is_lower(at + 1) && !is_plural_acronym)
        {
            snake.push('_');
        }
        snake.push(if *letter == '-' {
            '_'
        } else {
            letter.to_ascii_lowercase()
        });
    }
    if matches!(snake.as_str(), "type" | "ref" | "enum" | "continue") {
        format!("r#{snake}")
    } else {
        snake
    }
}
