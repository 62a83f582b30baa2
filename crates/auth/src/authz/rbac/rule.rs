//! One rule of a role: what it allows, and whether other rules include it.

use pintle_request::Access;
use pintle_value::{Str, Value, value};

/// Past this many combinations a rule is checked only against single rules, and otherwise counts as not held.
const MAX_COMBINATIONS: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Rule {
    pub verbs: Vec<Str>,
    pub groups: Vec<Str>,
    pub resources: Vec<Str>,
    /// Empty for all names.
    pub names: Vec<Str>,
    pub paths: Vec<Str>,
}

impl Rule {
    /// The rules of a Role or ClusterRole.
    pub fn all_of(role: &Value) -> Vec<Self> {
        let rule = |rule: &Value| {
            let [verbs, groups, resources, names, paths] = [
                "verbs",
                "apiGroups",
                "resources",
                "resourceNames",
                "nonResourceURLs",
            ]
            .map(|field| rule[field].texts().map(Str::from).collect());
            Self {
                verbs,
                groups,
                resources,
                names,
                paths,
            }
        };
        role["rules"].items().iter().map(rule).collect()
    }

    pub fn everything() -> [Self; 2] {
        let any = || vec![Str::from("*")];
        [
            Self {
                verbs: any(),
                groups: any(),
                resources: any(),
                ..Self::default()
            },
            Self {
                verbs: any(),
                paths: any(),
                ..Self::default()
            },
        ]
    }

    pub fn to_value(&self) -> Value {
        let mut rule = value!({"verbs": Value::from_iter(&self.verbs)});
        for (field, list) in [
            ("apiGroups", &self.groups),
            ("resources", &self.resources),
            ("resourceNames", &self.names),
            ("nonResourceURLs", &self.paths),
        ] {
            rule.set_or_remove(field, Value::from_iter(list));
        }
        rule
    }

    pub fn allows(&self, access: Access<'_>) -> bool {
        if !access.is_resource() {
            return self.has_path(access.path) && has(&self.verbs, access.verb);
        }
        self.has_resource(access.resource, access.subresource)
            && has(&self.verbs, access.verb)
            && has(&self.groups, access.group)
            && self.has_name(Some(access.name))
    }

    fn has_resource(&self, resource: &str, subresource: &str) -> bool {
        self.resources.iter().any(|own| match subresource {
            _ if own == "*" => true,
            "" => own == resource,
            _ => own
                .strip_suffix(subresource)
                .and_then(|rest| rest.strip_suffix('/'))
                .is_some_and(|own| own == resource || own == "*"),
        })
    }

    /// `None` asks for all names.
    fn has_name(&self, name: Option<&str>) -> bool {
        self.names.is_empty() || name.is_some_and(|name| self.names.iter().any(|own| own == name))
    }

    fn has_path(&self, path: &str) -> bool {
        self.paths.iter().any(|own| {
            own == path || (own.ends_with('*') && path.starts_with(own.trim_end_matches('*')))
        })
    }

    fn includes(&self, other: &Self) -> bool {
        let has_resource = |text: &Str| match text.split_once('/') {
            Some((resource, subresource)) if !subresource.is_empty() => {
                self.has_resource(resource, subresource)
            }
            _ => self.has_resource(text, ""),
        };
        other.verbs.iter().all(|verb| has(&self.verbs, verb))
            && other.paths.iter().all(|path| self.has_path(path))
            && other.groups.iter().all(|group| has(&self.groups, group))
            && other.resources.iter().all(has_resource)
            && if other.names.is_empty() {
                self.has_name(None)
            } else {
                other.names.iter().all(|name| self.has_name(Some(name)))
            }
    }

    /// The single permissions of this rule that none of `held` gives.
    pub fn beyond(&self, held: &[Self]) -> Vec<Self> {
        let is_held = |rule: &Self| held.iter().any(|own| own.includes(rule));
        if is_held(self) {
            return Vec::new();
        }
        let sizes = [
            self.verbs.len(),
            self.groups.len(),
            self.resources.len(),
            self.names.len(),
            self.paths.len(),
        ];
        if sizes.into_iter().fold(1, |product: usize, size| {
            product.saturating_mul(size.max(1))
        }) > MAX_COMBINATIONS
        {
            return vec![self.clone()];
        }
        let one = |text: &Str| vec![text.clone()];
        let names: Vec<_> = if self.names.is_empty() {
            vec![Vec::new()]
        } else {
            self.names.iter().map(one).collect()
        };
        let mut singles = Vec::new();
        for verb in &self.verbs {
            for (group, resource) in self
                .groups
                .iter()
                .flat_map(|group| self.resources.iter().map(move |resource| (group, resource)))
            {
                let single = |names| Self {
                    verbs: one(verb),
                    groups: one(group),
                    resources: one(resource),
                    names,
                    paths: Vec::new(),
                };
                singles.extend(names.iter().cloned().map(single));
            }
            singles.extend(self.paths.iter().map(|path| Self {
                verbs: one(verb),
                paths: one(path),
                ..Self::default()
            }));
        }
        singles.retain(|single| !is_held(single));
        singles
    }
}

fn has(list: &[Str], wanted: &str) -> bool {
    list.iter().any(|own| own == wanted || own == "*")
}

/// A list as Go's `%q` prints it.
pub(crate) fn quoted(texts: &[Str]) -> String {
    format!(
        "[{}]",
        texts
            .iter()
            .map(|text| format!("{text:?}"))
            .collect::<Vec<_>>()
            .join(" ")
    )
}

impl Rule {
    /// Makes one rule of those that differ only in their verbs.
    pub(crate) fn with_verbs_joined(rules: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut joined: Vec<Self> = Vec::new();
        for rule in rules {
            let is_alike = |other: &&mut Self| {
                (&other.groups, &other.resources, &other.names, &other.paths)
                    == (&rule.groups, &rule.resources, &rule.names, &rule.paths)
            };
            match joined.iter_mut().find(is_alike) {
                Some(other) => other.verbs.extend(rule.verbs),
                None => joined.push(rule),
            }
        }
        joined
    }

    /// The form in which a refusal lists it.
    pub(crate) fn summary(&self) -> String {
        let parts = [
            ("APIGroups", &self.groups),
            ("Resources", &self.resources),
            ("NonResourceURLs", &self.paths),
            ("ResourceNames", &self.names),
            ("Verbs", &self.verbs),
        ];
        let parts = parts
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(name, list)| format!("{name}:{}", quoted(list)));
        format!("{{{}}}", parts.collect::<Vec<_>>().join(", "))
    }
}
