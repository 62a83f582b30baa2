//! Reads the files in `facts/`, whose README gives their format.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;

/// Every type and enum, by its full name such as `core.v1.Pod`.
#[derive(Default)]
pub struct Facts {
    pub types: BTreeMap<String, Type>,
    /// The values, as a JSON array.
    pub enums: BTreeMap<String, String>,
}

pub struct Type {
    /// The file's name without its ending, such as `core.v1`.
    pub package: String,
    pub name: String,
    pub api_version: String,
    pub openapi_name: String,
    pub flags: Flags,
    pub fields: Vec<Field>,
}

pub struct Field {
    /// Zero if protobuf does not carry it.
    pub number: u32,
    pub name: String,
    pub is_optional: bool,
    pub shape: Shape,
    pub flags: Flags,
    /// The full name of its enum.
    pub enumeration: Option<String>,
}

pub enum Shape {
    Scalar(String),
    Named(String),
    List(Box<Shape>),
    Dict(Box<Shape>),
}

pub struct Flags(Vec<String>);

impl Flags {
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|flag| flag == name)
    }

    /// The value of `name=`, or `""`.
    pub fn get(&self, name: &str) -> &str {
        self.0
            .iter()
            .find_map(|flag| flag.strip_prefix(name)?.strip_prefix('='))
            .unwrap_or("")
    }

    /// The releases of `in=`, as Rust's range of minor versions.
    pub fn releases(&self) -> String {
        range(self.get("in"))
    }

    /// The same for the releases that have a flag, which may end in `@` and a range.
    pub fn releases_with(&self, name: &str) -> String {
        let rest = self.0.iter().find_map(|flag| flag.strip_prefix(name));
        rest.map_or("0..0".into(), |rest| range(rest.trim_start_matches('@')))
    }
}

fn range(text: &str) -> String {
    let (first, end) = text.split_once("..").unwrap_or_default();
    format!("{first:0>1}..{}", if end.is_empty() { "255" } else { end })
}

impl Field {
    /// The full name of the struct that this field inlines.
    pub fn inlined(&self) -> Option<&str> {
        match &self.shape {
            Shape::Named(name) if self.name == "..." => Some(name),
            _ => None,
        }
    }
}

impl Facts {
    /// The expression for a type's id. It does not compile if there are too many types or fields.
    pub fn id_of(&self, name: &str) -> String {
        let number = 1 + self.types.keys().take_while(|other| *other != name).count();
        let fields = self.flattened(&self.types[name]).len();
        format!("pintle_value::StructId::new({number}, {fields})")
    }

    pub fn read(folder: &Path) -> Result<Facts, Box<dyn Error>> {
        let mut facts = Facts::default();
        for entry in std::fs::read_dir(folder)? {
            let path = entry?.path();
            if let Some(package) = path
                .file_name()
                .and_then(|name| name.to_str()?.strip_suffix(".txt"))
            {
                facts.read_package(package, &std::fs::read_to_string(&path)?)?;
            }
        }
        Ok(facts)
    }

    fn read_package(&mut self, package: &str, text: &str) -> Result<(), Box<dyn Error>> {
        let (mut api_version, mut openapi, mut current) = ("", "", String::new());
        let flags_of = |words: &[&str]| Flags(words.iter().map(|word| word.to_string()).collect());
        for line in text.lines() {
            match line.split_whitespace().collect::<Vec<_>>().as_slice() {
                [] => {}
                ["api", name] => api_version = name,
                ["openapi", prefix] => openapi = prefix,
                ["enum", name, values @ ..] => {
                    drop(self.enums.insert(qualify(package, name), values.join(" ")))
                }
                ["type", name, flags @ ..] => {
                    current = qualify(package, name);
                    let declared = Type {
                        package: package.into(),
                        name: name.to_string(),
                        api_version: api_version.into(),
                        openapi_name: format!("{openapi}.{name}"),
                        flags: flags_of(flags),
                        fields: Vec::new(),
                    };
                    self.types.insert(current.clone(), declared);
                }
                [number, name, shape, flags @ ..] => {
                    let flags = flags_of(flags);
                    self.types
                        .get_mut(&current)
                        .ok_or("a field before any type")?
                        .fields
                        .push(Field {
                            number: number.parse().unwrap_or(0),
                            name: name.to_string(),
                            is_optional: shape.starts_with('?'),
                            shape: read_shape(package, shape.trim_start_matches('?')),
                            enumeration: flags
                                .get("enum")
                                .split('@')
                                .next()
                                .filter(|name| !name.is_empty())
                                .map(|name| qualify(package, name)),
                            flags,
                        });
                }
                _ => return Err(format!("{package}: cannot read {line:?}").into()),
            }
        }
        Ok(())
    }

    /// A type's fields as JSON has them, with those of inline structs in their place.
    pub fn flattened<'a>(&'a self, declared: &'a Type) -> Vec<&'a Field> {
        let expand = |field: &'a Field| {
            field
                .inlined()
                .map_or(vec![field], |name| self.flattened(&self.types[name]))
        };
        declared.fields.iter().flat_map(expand).collect()
    }
}

fn read_shape(package: &str, text: &str) -> Shape {
    let inner = || Box::new(read_shape(package, &text[1..text.len() - 1]));
    match text.as_bytes()[0] {
        b'[' => Shape::List(inner()),
        b'{' => Shape::Dict(inner()),
        _ if text.contains(char::is_uppercase) => Shape::Named(qualify(package, text)),
        _ => Shape::Scalar(text.into()),
    }
}

fn qualify(package: &str, name: &str) -> String {
    if name.contains('.') {
        name.into()
    } else {
        format!("{package}.{name}")
    }
}

/// A full name as a Rust identifier.
pub fn identifier(name: &str) -> String {
    name.replace('.', "_")
}
