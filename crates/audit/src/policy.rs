//! The policy file: the first rule that matches a request says how it is recorded.

use pintle_net::check_fields;
use pintle_release::{Features, Gate};
use pintle_request::{RequestInfo, User};
use pintle_value::{Value, names};

/// A moment in a request's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Its user is known, and nothing has been done yet.
    RequestReceived,
    /// A watch or a stream has sent its headers, or authentication has failed.
    ResponseStarted,
    /// The reply has ended.
    ResponseComplete,
    /// The request was abandoned before it had a reply.
    Panic,
}

/// How much of a request is recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Nothing.
    #[default]
    None,
    /// Who did what, and the outcome.
    Metadata,
    /// The request's body too.
    Request,
    /// The reply's body too.
    RequestResponse,
}

#[derive(Clone, Default)]
pub(crate) struct Treatment {
    pub level: Level,
    pub omitted_stages: Vec<Stage>,
    pub omits_managed_fields: bool,
}

pub(crate) struct Policy(Vec<(Value, Treatment)>);

impl Policy {
    pub fn parse(policy: &Value, features: Features) -> Result<Self, String> {
        if (policy.api_version(), policy.kind()) != ("audit.k8s.io/v1", "Policy") {
            return Err("expected kind Policy of audit.k8s.io/v1".into());
        }
        check_fields(
            policy,
            "",
            &[
                "apiVersion",
                "kind",
                "metadata{}",
                "rules[{}]",
                "omitStages[]",
                "omitManagedFields?",
            ],
        )?;
        let rule = |(position, rule): (usize, &Value)| {
            Ok((
                rule.clone(),
                read_rule(rule, policy, features, &format!("rules[{position}]"))?,
            ))
        };
        let rules = policy["rules"]
            .items()
            .iter()
            .enumerate()
            .map(rule)
            .collect::<Result<Vec<_>, String>>()?;
        if rules.is_empty() {
            Err("rules must have at least one entry".into())
        } else {
            Ok(Self(rules))
        }
    }

    pub fn treatment(&self, user: &User, request: &RequestInfo) -> Treatment {
        self.0
            .iter()
            .find(|(rule, _)| matches(rule, user, request))
            .map(|(_, treatment)| treatment.clone())
            .unwrap_or_default()
    }
}

fn read_rule(
    rule: &Value,
    policy: &Value,
    features: Features,
    at: &str,
) -> Result<Treatment, String> {
    check_fields(
        rule,
        at,
        &[
            "level",
            "users[]",
            "userGroups[]",
            "verbs[]",
            "resources[{}]",
            "namespaces[]",
            "nonResourceURLs[]",
            "omitStages[]",
            "omitManagedFields?",
        ],
    )?;
    for (position, group) in rule["resources"].items().iter().enumerate() {
        let at = format!("{at}.resources[{position}]");
        check_fields(group, &at, &["group", "resources[]", "resourceNames[]"])?;
        // A rule that can never match would leave requests unrecorded without a word.
        match group["group"].text() {
            "" => {}
            "*" if features.has(Gate::AuditWildcardGroup) => {}
            name if names::dns_subdomain(name).is_ok() => {}
            name => {
                return Err(format!(
                    "{at}.group: {name:?} is not the name of an API group"
                ));
            }
        }
        if !group["resourceNames"].is_zero() && group["resources"].is_zero() {
            return Err(format!("{at}.resourceNames needs resources"));
        }
    }
    if !rule["nonResourceURLs"].is_zero() && is_about_resources(rule) {
        return Err(format!(
            "{at} cannot be about both resources and nonResourceURLs"
        ));
    }
    if let Some(path) = rule["nonResourceURLs"].texts().find(|path| {
        *path != "*" && (!path.starts_with('/') || path.trim_end_matches('*').contains('*'))
    }) {
        return Err(format!(
            "{at}.nonResourceURLs: {path:?} must start with a slash, and \
             may have a star only at its end"
        ));
    }
    let levels = [
        Level::None,
        Level::Metadata,
        Level::Request,
        Level::RequestResponse,
    ];
    let level =
        named(&levels, rule["level"].text()).map_err(|problem| format!("{at}.level: {problem}"))?;
    let stages = [
        Stage::RequestReceived,
        Stage::ResponseStarted,
        Stage::ResponseComplete,
        Stage::Panic,
    ];
    let omitted = policy["omitStages"]
        .texts()
        .chain(rule["omitStages"].texts())
        .map(|name| named(&stages, name));
    Ok(Treatment {
        level,
        omitted_stages: omitted
            .collect::<Result<_, _>>()
            .map_err(|problem| format!("omitStages: {problem}"))?,
        omits_managed_fields: rule["omitManagedFields"]
            .as_bool()
            .unwrap_or(policy["omitManagedFields"].is_true()),
    })
}

fn named<T: Copy + std::fmt::Debug>(all: &[T], name: &str) -> Result<T, String> {
    all.iter()
        .copied()
        .find(|each| format!("{each:?}") == name)
        .ok_or_else(|| format!("{name:?} is not one of {all:?}"))
}

fn is_about_resources(rule: &Value) -> bool {
    !rule["resources"].is_zero() || !rule["namespaces"].is_zero()
}

/// An empty list sets no condition.
fn admits(list: &Value, test: impl Fn(&str) -> bool) -> bool {
    list.is_zero() || list.texts().any(test)
}

fn matches(rule: &Value, user: &User, request: &RequestInfo) -> bool {
    let covers_path = |own: &str| {
        own == request.path
            || (own.ends_with('*') && request.path.starts_with(own.trim_end_matches('*')))
    };
    let covers_target = if is_about_resources(rule) {
        request.is_resource()
            && admits(&rule["namespaces"], |namespace| {
                namespace == request.namespace
            })
            && (rule["resources"].is_zero()
                || rule["resources"]
                    .items()
                    .iter()
                    .any(|group| covers_resource(group, request)))
    } else {
        admits(&rule["nonResourceURLs"], |path| {
            !request.is_resource() && covers_path(path)
        })
    };
    covers_target
        && admits(&rule["users"], |name| name == user.name)
        && admits(&rule["userGroups"], |group| user.is_in(group))
        && admits(&rule["verbs"], |verb| verb == request.verb)
}

fn covers_resource(group: &Value, request: &RequestInfo) -> bool {
    let covers = |own: &str| match own.split_once('/').unwrap_or((own, "")) {
        ("*", "") => true,
        ("*", subresource) => subresource == request.subresource,
        (resource, subresource) => {
            resource == request.resource
                && (subresource == "*" || subresource == request.subresource)
        }
    };
    ["*", &request.group].contains(&group["group"].text())
        && admits(&group["resources"], covers)
        && admits(&group["resourceNames"], |name| name == request.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(rule: &str) -> Result<Policy, String> {
        Policy::parse(
            &pintle_net::parse_config(
                format!("{{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{{{rule}}}]}}")
                    .as_bytes(),
            )?,
            Features::default(),
        )
    }

    #[test]
    fn a_rule_matches_only_what_it_names() {
        for (rule, matching, other) in [
            (
                "namespaces: ['']",
                "/api/v1/nodes",
                "/api/v1/namespaces/a/pods",
            ),
            (
                "resources: [{group: apps}]",
                "/apis/apps/v1/deployments",
                "/apis/apps/v1",
            ),
            (
                "resources: [{resources: [nodes]}]",
                "/api/v1/nodes/a",
                "/api/v1/nodes/a/status",
            ),
            (
                "resources: [{resources: ['*/status']}]",
                "/api/v1/nodes/a/status",
                "/api/v1/nodes/a",
            ),
            (
                "resources: [{resources: [nodes], resourceNames: [a]}]",
                "/api/v1/nodes/a",
                "/api/v1/nodes",
            ),
            ("nonResourceURLs: ['/api*']", "/apis/apps", "/api/v1/nodes"),
            (
                "verbs: [list], userGroups: [dev]",
                "/api/v1/nodes",
                "/api/v1/nodes/a",
            ),
        ] {
            let policy = policy(&format!("level: Request, {rule}")).unwrap();
            let level = |path: &str| {
                policy
                    .treatment(
                        &User::new("ann", &["dev"]),
                        &RequestInfo::parse(&http::Method::GET, &path.parse().unwrap()),
                    )
                    .level
            };
            assert_eq!(
                (level(matching), level(other)),
                (Level::Request, Level::None),
                "{rule}"
            );
        }
    }

    #[test]
    fn mistakes_name_the_field() {
        for (rule, expected) in [
            ("level: All", "rules[0].level"),
            ("level: None, user: [a]", "rules[0].user"),
            ("level: None, omitStages: [x]", "omitStages"),
        ] {
            assert!(policy(rule).err().unwrap().contains(expected), "{rule}");
        }
    }
}
