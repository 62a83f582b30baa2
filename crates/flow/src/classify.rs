//! Which FlowSchema a request matches.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use pintle_registry::Table;
use pintle_request::{RequestInfo, User};
use pintle_value::{Str, Value};

use crate::builtin;
use crate::metrics::{ClassMetrics, Families};
use crate::pool::{Gate, Pool};

const SCHEMA_HEADER: HeaderName = HeaderName::from_static("x-kubernetes-pf-flowschema-uid");
const LEVEL_HEADER: HeaderName = HeaderName::from_static("x-kubernetes-pf-prioritylevel-uid");

/// The schemas whose levels exist, in the order in which they are tried.
pub(crate) struct Classes(Vec<Arc<Class>>);

/// A FlowSchema and its priority level.
pub struct Class {
    name: Str,
    rules: Vec<Rule>,
    distinguisher: Str,
    uids: [HeaderValue; 2],
    /// `None` for an exempt level.
    pub(crate) level: Option<Gate>,
    pub(crate) metrics: Arc<ClassMetrics>,
}

struct Rule {
    subjects: Vec<Subject>,
    resources: Vec<ResourceRule>,
    paths: Vec<PathRule>,
}

enum Subject {
    User(Str),
    Group(Str),
    Account { namespace: Str, name: Str },
}

struct ResourceRule {
    verbs: Vec<Str>,
    groups: Vec<Str>,
    resources: Vec<Str>,
    namespaces: Vec<Str>,
    cluster_scope: bool,
}

struct PathRule {
    verbs: Vec<Str>,
    paths: Vec<Str>,
}

impl Classes {
    pub fn build(schemas: &Table, levels: &Table, pool: &Pool, families: &Families) -> Self {
        // Whatever is deleted or unreadable, administrators are exempt and everyone else has a level.
        let read = |table: &Table| {
            let mut objects: Vec<_> = table
                .snapshot()
                .iter()
                .filter_map(|object| table.decode(object).ok())
                .collect();
            let is_missing = |name: &&str| !objects.iter().any(|object| object.name() == *name);
            let missing: Vec<_> = builtin::MANDATORY.into_iter().filter(is_missing).collect();
            objects.extend(
                missing
                    .into_iter()
                    .filter_map(|name| builtin::mandatory(&table.resource().kind, name)),
            );
            objects
        };
        let mut schemas = read(schemas);
        let levels = read(levels);
        let gates = pool.configure(&levels);
        schemas.sort_by(|one, other| order(one).cmp(&order(other)));
        let class = |schema: &Value| {
            let spec = &schema["spec"];
            let position = levels
                .iter()
                .position(|level| spec["priorityLevelConfiguration"]["name"] == level.name())?;
            Some(Arc::new(Class {
                name: schema.name().into(),
                rules: spec["rules"].items().iter().map(Rule::new).collect(),
                distinguisher: spec["distinguisherMethod"]["type"].text().into(),
                uids: [schema, &levels[position]]
                    .map(|object| object.uid().parse().unwrap_or(HeaderValue::from_static(""))),
                level: gates[position].clone(),
                metrics: families.class(schema.name(), levels[position].name()),
            }))
        };
        Self(schemas.iter().filter_map(class).collect())
    }

    pub fn find(&self, user: &User, request: &RequestInfo) -> Option<&Arc<Class>> {
        let matching = self
            .0
            .iter()
            .find(|class| class.rules.iter().any(|rule| rule.matches(user, request)));
        matching.or_else(|| self.0.iter().find(|class| class.name == builtin::CATCH_ALL))
    }
}

fn order(schema: &Value) -> (Option<i64>, &str) {
    (schema["spec"]["matchingPrecedence"].as_i64(), schema.name())
}

impl Class {
    /// Names the schema and the level in a reply, by uid, since the client may not be allowed to read them.
    pub fn add_headers(&self, headers: &mut HeaderMap) {
        headers.insert(SCHEMA_HEADER, self.uids[0].clone());
        headers.insert(LEVEL_HEADER, self.uids[1].clone());
    }

    /// What tells this request's flow from others in its level.
    pub(crate) fn flow(&self, user: &User, request: &RequestInfo) -> u64 {
        let distinguisher = match self.distinguisher.as_str() {
            "ByUser" => user.name.as_str(),
            "ByNamespace" => request.namespace.as_str(),
            _ => "",
        };
        let mut hasher = DefaultHasher::new();
        (&self.name, distinguisher).hash(&mut hasher);
        hasher.finish()
    }
}

impl Rule {
    fn new(rule: &Value) -> Self {
        let texts = |list: &Value| list.texts().map(Str::from).collect();
        let subject = |subject: &Value| {
            let text = |field: &str, inner: &str| subject[field][inner].text().into();
            match subject.kind() {
                "User" => Subject::User(text("user", "name")),
                "Group" => Subject::Group(text("group", "name")),
                _ => Subject::Account {
                    namespace: text("serviceAccount", "namespace"),
                    name: text("serviceAccount", "name"),
                },
            }
        };
        let resources = |rule: &Value| ResourceRule {
            verbs: texts(&rule["verbs"]),
            groups: texts(&rule["apiGroups"]),
            resources: texts(&rule["resources"]),
            namespaces: texts(&rule["namespaces"]),
            cluster_scope: rule["clusterScope"].is_true(),
        };
        let paths = |rule: &Value| PathRule {
            verbs: texts(&rule["verbs"]),
            paths: texts(&rule["nonResourceURLs"]),
        };
        Self {
            subjects: rule["subjects"].items().iter().map(subject).collect(),
            resources: rule["resourceRules"]
                .items()
                .iter()
                .map(resources)
                .collect(),
            paths: rule["nonResourceRules"].items().iter().map(paths).collect(),
        }
    }

    fn matches(&self, user: &User, request: &RequestInfo) -> bool {
        self.subjects.iter().any(|subject| subject.matches(user))
            && match request.is_resource() {
                true => self.resources.iter().any(|rule| rule.matches(request)),
                false => self.paths.iter().any(|rule| rule.matches(request)),
            }
    }
}

impl Subject {
    fn matches(&self, user: &User) -> bool {
        match self {
            Self::User(name) => name == "*" || *name == user.name,
            Self::Group(name) => name == "*" || user.is_in(name),
            Self::Account { namespace, name } => user
                .service_account()
                .is_some_and(|own| *namespace == own.0 && (name == "*" || *name == own.1)),
        }
    }
}

impl ResourceRule {
    fn matches(&self, request: &RequestInfo) -> bool {
        let names_it = |own: &Str| {
            own == "*"
                || own.split_once('/').unwrap_or((own, ""))
                    == (&request.resource, &request.subresource)
        };
        has(&self.verbs, &request.verb)
            && has(&self.groups, &request.group)
            && self.resources.iter().any(names_it)
            && if request.namespace.is_empty() {
                self.cluster_scope
            } else {
                has(&self.namespaces, &request.namespace)
            }
    }
}

impl PathRule {
    fn matches(&self, request: &RequestInfo) -> bool {
        let covers = |own: &Str| {
            let below = request
                .path
                .strip_prefix(own.trim_end_matches('*').trim_end_matches('/'));
            *own == request.path || below.is_some_and(|below| below.starts_with('/'))
        };
        has(&self.verbs, &request.verb) && self.paths.iter().any(covers)
    }
}

fn has(list: &[Str], wanted: &str) -> bool {
    list.iter().any(|own| own == "*" || own == wanted)
}
