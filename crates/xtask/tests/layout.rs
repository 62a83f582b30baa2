//! Rules of the workspace's layout, checked on the text of its sources.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

type ModulePath = Vec<String>;
/// The code of each module of a crate, without tests and comments.
type Modules = BTreeMap<ModulePath, String>;

fn read_modules(folder: &Path, at: &[String], modules: &mut Modules) {
    for path in folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let mut module = at.to_vec();
        module.extend((!["lib", "main", "mod"].contains(&name)).then(|| name.into()));
        if ["tests", "testing"].contains(&name) {
        } else if path.is_dir() {
            read_modules(&path, &module, modules);
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lines = code.lines().filter(|line| !line.trim().starts_with("//"));
            modules.insert(module, lines.flat_map(|line| [line, "\n"]).collect());
        }
    }
}

fn crates() -> Vec<(String, Modules)> {
    let folders = Path::new("..").read_dir().unwrap().map(Result::unwrap);
    let read = |folder: std::fs::DirEntry| {
        let mut modules = Modules::new();
        read_modules(&folder.path().join("src"), &[], &mut modules);
        (folder.file_name().into_string().unwrap(), modules)
    };
    folders.map(read).collect()
}

/// Every `a::b::c` in some code, with each `a::{b, c}` spelt out.
fn paths(code: &str) -> Vec<Vec<&str>> {
    let (mut found, mut prefixes, mut path) = (Vec::new(), vec![Vec::new()], Vec::new());
    let mut rest = code;
    while let Some(first) = rest.chars().next() {
        let word = rest
            .split(|char: char| !char.is_alphanumeric() && char != '_')
            .next()
            .unwrap();
        rest = &rest[word.len().max(first.len_utf8())..];
        if word.is_empty() {
            if first == '}' && prefixes.len() > 1 {
                prefixes.pop();
            }
            continue;
        }
        path.push(word);
        let whole = [&prefixes.last().unwrap()[..], &path].concat();
        if let Some(inside) = rest.strip_prefix("::{") {
            prefixes.push(whole);
            (rest, path) = (inside, Vec::new());
        } else if let Some(next) = rest
            .strip_prefix("::")
            .filter(|next| next.starts_with(char::is_alphabetic))
        {
            rest = next;
        } else {
            found.extend((whole.len() > 1).then_some(whole));
            path.clear();
        }
    }
    found
}

/// A path from the crate's root, unless it leads to another crate.
fn from_root(modules: &Modules, module: &[String], path: &[&str]) -> Option<ModulePath> {
    let ups = path.iter().take_while(|step| **step == "super").count();
    let (start, rest) = match path[0] {
        "crate" => (&[][..], &path[1..]),
        "self" => (module, &path[1..]),
        _ => (&module[..module.len().checked_sub(ups)?], &path[ups..]),
    };
    let whole: ModulePath = start
        .iter()
        .cloned()
        .chain(rest.iter().map(|step| step.to_string()))
        .collect();
    (rest.len() < path.len() || modules.contains_key(&whole[..=module.len()])).then_some(whole)
}

/// The module that declares an item, whoever imports it on the way.
fn owner(modules: &Modules, path: &[String]) -> ModulePath {
    let depth = (0..=path.len())
        .rfind(|depth| modules.contains_key(&path[..*depth]))
        .unwrap();
    let (module, name) = (&path[..depth], path.get(depth));
    let imports = modules[module]
        .split("use ")
        .skip(1)
        .flat_map(|rest| paths(rest.split(';').next().unwrap()));
    let mut imports = imports.filter_map(|import| from_root(modules, module, &import));
    match imports.find(|import| import.last() == name && import.len() != depth + 1) {
        Some(import) => owner(modules, &import),
        None => module.to_vec(),
    }
}

/// A folder counts as one module to those beside it, and its parts may use what its `mod.rs` declares.
#[test]
fn no_two_modules_import_each_other() {
    let mut circles = Vec::new();
    for (name, modules) in crates() {
        let mut edges = BTreeSet::new();
        for (module, code) in &modules {
            for path in paths(code)
                .iter()
                .filter_map(|path| from_root(&modules, module, path))
            {
                let other = owner(&modules, &path);
                if let Some(fork) = module
                    .iter()
                    .zip(&other)
                    .position(|(own, theirs)| own != theirs)
                {
                    edges.insert((module[..=fork].join("::"), other[..=fork].join("::")));
                }
            }
        }
        // What is left once every loose end is cut off lies on a circle.
        loop {
            let (users, used): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
            if users == used {
                break;
            }
            edges.retain(|(from, to)| used.contains(from) && users.contains(to));
        }
        circles.extend(
            edges
                .iter()
                .map(|(from, to)| format!("{name}: {from} -> {to}")),
        );
    }
    assert_eq!(circles, [""; 0]);
}

#[test]
fn a_public_type_has_a_name_of_its_own() {
    // Each of these means the same in every crate that has one.
    let shared = ["Authority", "Body", "Dict", "Error", "List", "Pair"];
    let mut homes: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (name, modules) in crates() {
        for line in modules.values().flat_map(|code| code.lines()) {
            let mut words = line.split(|char: char| !char.is_alphanumeric());
            if let [
                Some("pub"),
                Some("struct" | "enum" | "trait" | "type"),
                Some(declared),
            ] = [(); 3].map(|()| words.next())
            {
                homes
                    .entry(declared.into())
                    .or_default()
                    .insert(name.clone());
            }
        }
    }
    homes.retain(|name, crates| crates.len() > 1 && !shared.contains(&name.as_str()));
    assert_eq!(homes, BTreeMap::new());
}
