//! Reads the declarations of an API package, which gofmt has laid out line by line.

use std::collections::BTreeMap;

/// The fields of each struct and the underlying type of each other name.
#[derive(Default)]
pub(super) struct Package<'a> {
    pub structs: BTreeMap<&'a str, Declared<'a>>,
    aliases: BTreeMap<&'a str, &'a str>,
}

#[derive(Default)]
pub(super) struct Declared<'a> {
    pub markers: Vec<&'a str>,
    pub fields: Vec<GoField<'a>>,
}

pub(super) struct GoField<'a> {
    pub go_type: &'a str,
    tags: &'a str,
    /// The comments that start with `+`, without it.
    markers: Vec<&'a str>,
}

impl<'a> Package<'a> {
    pub fn read(code: &'a str) -> Self {
        let (mut package, mut open, mut markers) = (Self::default(), None, Vec::new());
        for line in code.lines() {
            if let Some(comment) = line.trim().strip_prefix("//") {
                markers.extend(comment.trim().strip_prefix('+'));
                continue;
            }
            let markers = std::mem::take(&mut markers);
            let (head, tags) = line.split_once('`').unwrap_or((line, ""));
            match (&head.split_whitespace().collect::<Vec<_>>()[..], open) {
                (&["type", name, "struct", "{"], _) => {
                    open = Some(name);
                    package.structs.insert(
                        name,
                        Declared {
                            markers,
                            fields: Vec::new(),
                        },
                    );
                }
                (&["type", name, .., underlying], None) => {
                    package.aliases.insert(name, underlying);
                }
                (["}"], _) => open = None,
                (&[.., go_type], Some(name)) if tags.contains("json:") => {
                    package
                        .structs
                        .entry(name)
                        .or_default()
                        .fields
                        .push(GoField {
                            go_type,
                            tags,
                            markers,
                        });
                }
                _ => {}
            }
        }
        package
    }

    /// A Go type as the facts spell it. `None` if it comes from a package that only a person can place.
    pub fn spell(&self, go_type: &str) -> Option<String> {
        let inner = |text: &str| self.spell(text.trim_start_matches('*'));
        Some(match go_type {
            "string" | "bool" | "int32" | "int64" => go_type.into(),
            "float64" => "double".into(),
            "[]byte" => "bytes".into(),
            "metav1.Time" => "time".into(),
            "metav1.MicroTime" => "microtime".into(),
            "resource.Quantity" => "quantity".into(),
            "intstr.IntOrString" => "intorstring".into(),
            "runtime.RawExtension" => "raw".into(),
            "types.UID" | "types.NodeName" => "string".into(),
            _ if go_type.starts_with('*') => format!("?{}", inner(go_type)?),
            _ if go_type.starts_with("[]") => format!("[{}]", inner(&go_type[2..])?),
            _ if go_type.starts_with("map[") => {
                format!("{{{}}}", inner(go_type.split_once(']')?.1)?)
            }
            _ if self.structs.contains_key(go_type) => go_type.into(),
            _ => match go_type.strip_prefix("metav1.") {
                Some(name) => format!("meta.v1.{name}"),
                None => self.spell(self.aliases.get(go_type)?)?,
            },
        })
    }
}

impl<'a> GoField<'a> {
    fn tag(&self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let value = self
            .tags
            .split_once(&format!("{name}:\""))
            .and_then(|(_, rest)| rest.split('"').next());
        value
            .unwrap_or("")
            .split(',')
            .filter(move |_| value.is_some())
    }

    fn marker(&self, name: &str) -> String {
        let values = self
            .markers
            .iter()
            .filter_map(|marker| marker.strip_prefix(name)?.strip_prefix('='));
        values.collect::<Vec<_>>().join(",")
    }

    /// Its JSON name, or `...` if it is inline.
    pub fn name(&self) -> &'a str {
        self.tag("json")
            .next()
            .filter(|name| !name.is_empty())
            .unwrap_or("...")
    }

    pub fn number(&self) -> &'a str {
        self.tag("protobuf").nth(1).unwrap_or("-")
    }

    pub fn is_required(&self) -> bool {
        let has = |marker| self.markers.contains(&marker);
        has("required")
            || !(has("optional")
                || self.name() == "..."
                || self.tag("json").any(|option| option == "omitempty"))
    }

    pub fn flags(&self) -> Vec<String> {
        let options = self
            .tag("json")
            .skip(1)
            .filter(|option| option.starts_with("omit"))
            .map(String::from);
        let joined = |tag| self.tag(tag).collect::<Vec<_>>().join(",");
        let valued = [
            ("list", self.marker("listType")),
            ("keys", self.marker("listMapKey")),
            ("map", self.marker("mapType")),
            ("patch", joined("patchStrategy")),
            ("mergekey", joined("patchMergeKey")),
            ("default", self.marker("default")),
            ("gate", self.marker("featureGate")),
        ];
        let valued = valued
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| format!("{name}={value}"));
        options
            .chain(self.is_required().then(|| "required".into()))
            .chain(valued)
            .collect()
    }
}
