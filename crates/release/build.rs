//! Turns the lists of releases, gates and changes into constants, so that nothing is parsed at start.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// The words of each line of a file in `data/` that is not a comment.
fn rows(file: &str) -> Outcome<Vec<Vec<String>>> {
    let text = std::fs::read_to_string(Path::new("data").join(file))?;
    let lines = text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    Ok(lines
        .map(|line| line.split_whitespace().map(String::from).collect())
        .collect())
}

fn capitalized(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}

/// `35:beta,on` as a `Step`.
fn step(word: &str) -> Outcome<String> {
    let (minor, state) = word
        .split_once(':')
        .ok_or(format!("{word} is no step of a history"))?;
    let state: Vec<&str> = state.split(',').collect();
    Ok(format!(
        "Step {{ minor: {minor}, stage: Stage::{}, is_on: {}, is_locked: {} }},",
        capitalized(state[0]),
        state.contains(&"on"),
        state.contains(&"locked"),
    ))
}

/// A gate's name, its documentation and the fields of its `Record`.
type Entry = (String, String, String);

fn gate(row: &[String]) -> Outcome<Entry> {
    let [name, mark, rest @ ..] = row else {
        return Err(format!("{row:?} is no gate").into());
    };
    let (mut history, mut needs) = (String::new(), String::new());
    for word in rest {
        match word.strip_prefix("needs=") {
            Some(names) => needs.extend(names.split(',').map(|name| format!("Gate::{name},"))),
            None => history += &step(word)?,
        }
    }
    let mark: String = mark.split(',').map(capitalized).collect();
    let fields = format!("mark: Mark::{mark}, history: &[{history}], needs: &[{needs}]");
    Ok((name.clone(), format!("`{}`", rest.join(" ")), fields))
}

fn change(row: &[String]) -> Outcome<Entry> {
    let [name, releases, about @ ..] = row else {
        return Err(format!("{row:?} is no change").into());
    };
    let (first, end) = releases
        .split_once("..")
        .ok_or(format!("{name} has no range"))?;
    let mut history = step(&format!("{first:0>1}:ungated,on"))?;
    if !end.is_empty() {
        history += &step(&format!("{end}:ungated"))?;
    }
    let fields = format!("mark: Mark::Asked, history: &[{history}], needs: &[]");
    Ok((
        name.clone(),
        format!("In `{releases}`, without a gate: {}", about.join(" ")),
        fields,
    ))
}

fn main() -> Outcome<()> {
    println!("cargo::rerun-if-changed=data");
    let out = std::env::var("OUT_DIR")?;

    let (gates, changes) = (rows("gates.txt")?, rows("changes.txt")?);
    let entries = gates
        .iter()
        .map(|row| gate(row))
        .chain(changes.iter().map(|row| change(row)));
    let mut entries = entries.collect::<Outcome<Vec<Entry>>>()?;
    entries.sort();
    let (mut variants, mut records) = (String::new(), String::new());
    for (name, about, fields) in &entries {
        writeln!(variants, "#[doc = {about:?}] {name},")?;
        writeln!(
            records,
            "Record {{ gate: Gate::{name}, name: {name:?}, {fields} }},"
        )?;
    }
    let code = format!(
        "/// A behaviour that depends on the release or on `--feature-gates`.\n\
         #[derive(Clone, Copy, Debug, PartialEq, Eq)]\npub enum Gate {{\n{variants}}}\n\
         pub(crate) const COUNT: usize = {};\n\
         pub(crate) static RECORDS: [Record; COUNT] = [\n{records}];\n",
        entries.len()
    );
    std::fs::write(Path::new(&out).join("gates.rs"), code)?;

    let versions = rows("releases.txt")?.concat();
    let pairs = versions
        .iter()
        .map(|version| format!("({}),", version[2..].replace('.', ", ")));
    std::fs::write(
        Path::new(&out).join("releases.rs"),
        format!("&[{}]", pairs.collect::<String>()),
    )?;
    Ok(())
}
