//! Attribute-based policies from a file.

use std::path::Path;

use pintle_net::{ConfigError, check_fields};
use pintle_request::{Access, Decision, User};
use pintle_value::{Str, Value, json};

use super::decision::{allow, no_opinion};
use super::rbac::Rule;

const API_VERSION: &str = "abac.authorization.kubernetes.io/v1beta1";

pub(super) struct Abac(Vec<Policy>);

struct Policy {
    user: Str,
    group: Str,
    namespace: Str,
    rule: Rule,
}

impl Abac {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let text =
            std::fs::read_to_string(path).map_err(|error| ConfigError::in_file(path, error))?;
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        let policy = |(number, line)| {
            Policy::parse(line).map_err(|problem| {
                ConfigError::in_file(path, format_args!("line {number}: {problem}"))
            })
        };
        lines
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
            .map(policy)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn decide(&self, user: &User, access: Access<'_>) -> Decision {
        // A policy about a resource covers its subresources.
        let access = Access {
            subresource: "",
            ..access
        };
        let namespace = access.is_resource().then_some(access.namespace);
        if self
            .0
            .iter()
            .any(|policy| policy.applies(user, namespace) && policy.rule.allows(access))
        {
            allow("")
        } else {
            no_opinion("no ABAC policy matched")
        }
    }

    pub fn rules(&self, user: &User, namespace: &str) -> impl Iterator<Item = Rule> {
        self.0
            .iter()
            .filter(move |policy| policy.applies(user, Some(namespace)))
            .map(|policy| policy.rule.clone())
    }
}

impl Policy {
    fn parse(line: &str) -> Result<Self, String> {
        let policy = json::parse(line.as_bytes()).map_err(|error| error.to_string())?;
        if policy.api_version() != API_VERSION {
            return Err(format!("apiVersion must be {API_VERSION}"));
        }
        let spec: &Value = &policy["spec"];
        check_fields(
            spec,
            "spec",
            &[
                "user",
                "group",
                "readonly?",
                "apiGroup",
                "resource",
                "namespace",
                "nonResourcePath",
            ],
        )?;
        let text = |field: &str| Str::from(spec[field].text());
        let given = |field| {
            Some(text(field))
                .into_iter()
                .filter(|text| !text.is_empty())
                .collect()
        };
        let verbs: &[&str] = if spec["readonly"].is_true() {
            &["get", "list", "watch"]
        } else {
            &["*"]
        };
        let rule = Rule {
            verbs: verbs.iter().copied().map(Str::from).collect(),
            groups: vec![text("apiGroup")],
            resources: given("resource"),
            names: Vec::new(),
            paths: given("nonResourcePath"),
        };
        // A star stands for everyone who has credentials, and not for anonymous users.
        let is_for_all = text("user") == "*" || text("group") == "*";
        let (user, group) = if is_for_all {
            (Str::default(), User::AUTHENTICATED.into())
        } else {
            (text("user"), text("group"))
        };
        Ok(Self {
            user,
            group,
            namespace: text("namespace"),
            rule,
        })
    }

    fn applies(&self, user: &User, namespace: Option<&str>) -> bool {
        !(self.user.is_empty() && self.group.is_empty())
            && (self.user.is_empty() || self.user == user.name)
            && (self.group.is_empty() || user.is_in(&self.group))
            && namespace
                .is_none_or(|namespace| self.namespace == "*" || self.namespace == namespace)
    }
}
