//! Writes a `Schema` static for each type.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use crate::facts::{Facts, Field, Shape, Type, identifier};

pub fn generate(facts: &Facts) -> Result<String, fmt::Error> {
    let mut writer = Writer {
        facts,
        holding_raw: holding_raw(facts),
        anonymous: BTreeMap::new(),
    };
    let mut code = String::new();
    for (name, declared) in &facts.types {
        let (id, fields) = (identifier(name), facts.flattened(declared));
        let listed: Vec<String> = fields
            .iter()
            .map(|field| writer.field(name, field))
            .collect();
        writeln!(
            code,
            "static {id}_fields: [Field; {}] = [\n{}];",
            fields.len(),
            listed.concat()
        )?;
        writeln!(
            code,
            "pub static {id}: Schema = Schema::new({});",
            writer.structure(name, declared.flags.get("map"), "None")
        )?;
    }
    for (shape, number) in &writer.anonymous {
        writeln!(
            code,
            "static shape_{number}: Schema = Schema::new({shape});"
        )?;
    }
    let mut types: Vec<(&String, &Type)> = facts.types.iter().collect();
    types.sort_by_key(|(_, declared)| (&declared.api_version, &declared.name));
    writeln!(code, "pub static TYPES: [Declaration; {}] = [", types.len())?;
    for (name, declared) in types {
        let (api_version, kind, id, releases) = (
            &declared.api_version,
            &declared.name,
            identifier(name),
            declared.flags.releases(),
        );
        writeln!(
            code,
            "Declaration {{ api_version: {api_version:?}, name: {kind:?}, schema: &{id}, releases: {releases} }},"
        )?;
    }
    Ok(code + "];\n")
}

/// The types that have a raw field at any depth.
fn holding_raw(facts: &Facts) -> BTreeSet<&str> {
    fn reaches(shape: &Shape, known: &BTreeSet<&str>) -> bool {
        match shape {
            Shape::Scalar(name) => matches!(name.as_str(), "raw" | "json" | "fieldset"),
            Shape::Named(name) => known.contains(name.as_str()),
            Shape::List(inner) | Shape::Dict(inner) => reaches(inner, known),
        }
    }
    let mut known = BTreeSet::new();
    loop {
        let holders = facts.types.iter().filter(|(_, declared)| {
            declared
                .fields
                .iter()
                .any(|field| reaches(&field.shape, &known))
        });
        let found: BTreeSet<&str> = holders.map(|(name, _)| name.as_str()).collect();
        if found == known {
            return known;
        }
        known = found;
    }
}

struct Writer<'a> {
    facts: &'a Facts,
    holding_raw: BTreeSet<&'a str>,
    /// The shapes without a name, each numbered once.
    anonymous: BTreeMap<String, usize>,
}

impl Writer<'_> {
    fn intern(&mut self, shape: String) -> String {
        let next = self.anonymous.len();
        format!(
            "Link::Static(&shape_{})",
            self.anonymous.entry(shape).or_insert(next)
        )
    }

    fn structure(&self, name: &str, map_type: &str, implied_type: &str) -> String {
        let declared = &self.facts.types[name];
        let fields = self.facts.flattened(declared);
        let mut by_name: Vec<usize> = (0..fields.len()).collect();
        by_name.sort_by_key(|position| &fields[*position].name);
        let mask = |is_wanted: fn(&Field) -> bool| -> u64 {
            let wanted = fields
                .iter()
                .enumerate()
                .filter(|(_, field)| is_wanted(field));
            wanted.map(|(position, _)| 1 << position).sum()
        };
        format!(
            "Shape::Struct(Struct {{ name: {:?}, id: {}, fields: Link::Static(&{}_fields), by_name: Link::Static(&{by_name:?}), wire: {}, \
             always_written: {}, once_written: ({}, {}), is_atomic: {}, is_resource: {}, preserves_unknown: false, is_choice: {}, holds_raw: {}, \
             implied_type: {implied_type} }})",
            declared.openapi_name,
            self.facts.id_of(name),
            identifier(name),
            self.wire(declared, &mut 0),
            mask(is_always_written),
            mask(|field| !field.flags.get("null").is_empty()),
            fields
                .iter()
                .find_map(|field| field.flags.get("null").strip_prefix(".."))
                .unwrap_or("0"),
            map_type == "atomic",
            declared.flags.has("kind"),
            declared.flags.has("choice"),
            self.holding_raw.contains(name),
        )
    }

    fn wire(&self, declared: &Type, position: &mut usize) -> String {
        let mut entries = BTreeMap::new();
        for field in &declared.fields {
            let entry = match field.inlined() {
                Some(name) => format!(
                    "Wire::Inline({}, {}),",
                    field.number,
                    self.wire(&self.facts.types[name], position)
                ),
                None => format!(
                    "Wire::Field({}, {}, Presence::{}),",
                    field.number,
                    std::mem::replace(position, *position + 1),
                    presence(field)
                ),
            };
            entries.insert(field.number, entry);
        }
        entries.remove(&0);
        format!("&[{}]", entries.into_values().collect::<String>())
    }

    fn field(&mut self, owner: &str, field: &Field) -> String {
        let flags = &field.flags;
        let schema = match (&field.shape, flags.get("map")) {
            (Shape::List(_), _)
                if owner == "apps.v1.StatefulSetSpec" && field.name == "volumeClaimTemplates" =>
            {
                let claim = self.structure(
                    "core.v1.PersistentVolumeClaim",
                    "",
                    r#"Some(("v1", "PersistentVolumeClaim"))"#,
                );
                let items = self.intern(claim);
                self.list(&items, "Some(ListType::Atomic)", false)
            }
            (Shape::Named(name), map_type @ ("atomic" | "granular")) => {
                self.intern(self.structure(name, map_type, "None"))
            }
            (shape, map_type) => self.link(shape, &list_type(field), map_type == "atomic"),
        };
        let omit = match (flags.has("omitzero"), flags.has("omitempty")) {
            (true, _) => "Zero",
            (_, true) => "Empty",
            _ => "Never",
        };
        let key = format!("{:?}:", field.name);
        let key = format!("{key:width$}", width = key.len().next_multiple_of(16));
        format!(
            "Field {{ name: Str::const_new({:?}), json_key: b{key:?}, schema: {schema}, number: {}, is_optional: {}, omit: Omit::{omit}, required_in: {}, \
             patch_strategy: {:?}, merge_key: {:?}, published_default: Str::const_new({:?}), enumeration: &{}, gates: {:?}, releases: {} }},\n",
            field.name,
            field.number,
            field.is_optional,
            flags.releases_with("required"),
            flags.get("patch"),
            flags.get("mergekey"),
            flags.get("default"),
            self.enumeration(field),
            flags.get("gate"),
            flags.releases(),
        )
    }

    /// A range on the field's flag holds for each of the values.
    fn enumeration(&self, field: &Field) -> String {
        let values = field
            .enumeration
            .as_ref()
            .map_or("[]", |name| &self.facts.enums[name]);
        match field.flags.get("enum").split_once('@') {
            Some((_, releases)) => values
                .replace("\",", &format!("@{releases}\","))
                .replace("\"]", &format!("@{releases}\"]")),
            None => values.into(),
        }
    }

    fn list(&mut self, items: &str, list_type: &str, is_wrapped: bool) -> String {
        self.intern(format!("Shape::List(List {{ items: {items}, list_type: {list_type}, is_wrapped: {is_wrapped} }})"))
    }

    fn link(&mut self, shape: &Shape, list_type: &str, is_atomic: bool) -> String {
        match shape {
            Shape::Named(name) => format!("Link::Static(&{})", identifier(name)),
            Shape::List(items) => {
                let items = self.link(items, "None", false);
                self.list(&items, list_type, false)
            }
            Shape::Dict(values) => {
                let values = self.link(values, "None", false);
                self.intern(format!(
                    "Shape::Dict(Dict {{ values: {values}, is_atomic: {is_atomic} }})"
                ))
            }
            Shape::Scalar(name) if name == "strings" => {
                let items = self.intern("Shape::String".into());
                self.list(&items, list_type, true)
            }
            Shape::Scalar(name) => self.intern(format!("Shape::{}", scalar_shape(name))),
        }
    }
}

fn scalar_shape(name: &str) -> &'static str {
    match name {
        "string" => "String",
        "bool" => "Bool",
        "int32" => "Int32",
        "int64" => "Int64",
        "double" => "Number",
        "bytes" => "Bytes",
        "time" => "Time",
        "microtime" => "MicroTime",
        "quantity" => "Quantity",
        "intorstring" => "IntOrString",
        "raw" => "Raw(RawKind::Extension)",
        "json" => "Raw(RawKind::Json)",
        "fieldset" => "Raw(RawKind::FieldSet)",
        unknown => panic!("the facts use an unknown type, {unknown}"),
    }
}

fn presence(field: &Field) -> &'static str {
    let scalar = match &field.shape {
        Shape::List(_) | Shape::Dict(_) => return "Repeated",
        Shape::Named(_) => "",
        Shape::Scalar(name) => name,
    };
    match (scalar, field.is_optional) {
        ("bool" | "int32" | "int64", false) => "NonZeroNumber",
        ("bool" | "int32" | "int64" | "double", _) => "Number",
        ("string", false) | ("time" | "microtime" | "raw" | "json" | "fieldset" | "strings", _) => {
            "NonEmptyDelimited"
        }
        ("bytes", _) if field.flags.has("omitempty") => "NonEmptyDelimited",
        _ => "Delimited",
    }
}

fn list_type(field: &Field) -> String {
    match field.flags.get("list") {
        "atomic" => "Some(ListType::Atomic)".into(),
        "set" => "Some(ListType::Set)".into(),
        "map" => {
            let keys: Vec<String> = field
                .flags
                .get("keys")
                .split(',')
                .map(|key| format!("Str::const_new({key:?})"))
                .collect();
            format!(
                "Some(ListType::Map(Link::Static({{ static KEYS: [Str; {}] = [{}]; &KEYS }})))",
                keys.len(),
                keys.join(", ")
            )
        }
        _ => "None".into(),
    }
}

/// Whether JSON has the field even when it is zero.
fn is_always_written(field: &Field) -> bool {
    match &field.shape {
        _ if !field.flags.has("omitempty") => true,
        _ if field.is_optional || field.flags.has("omitzero") => false,
        Shape::Named(_) => true,
        Shape::Scalar(name) => matches!(
            name.as_str(),
            "time" | "microtime" | "quantity" | "intorstring" | "raw" | "json"
        ),
        Shape::List(_) | Shape::Dict(_) => false,
    }
}
