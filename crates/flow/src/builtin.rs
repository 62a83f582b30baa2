//! The FlowSchemas and priority levels that every server starts with, and their upkeep.

use pintle_release::{Features, Gate};
use pintle_request::User;
use pintle_value::time::Time;
use pintle_value::{Value, value};

pub(crate) const CATCH_ALL: &str = "catch-all";
/// The names of the schemas and levels that cannot be changed.
pub(crate) const MANDATORY: [&str; 2] = ["exempt", CATCH_ALL];
/// An administrator sets this to `false` to keep a changed spec.
const AUTOUPDATE: &str = "apf.kubernetes.io/autoupdate-spec";

/// The built-in PriorityLevelConfigurations, without their `apiVersion`.
pub fn levels() -> Vec<Value> {
    let limited = |name, shares: i64, lendable: i64, response: Value| {
        let limited = value!({"nominalConcurrencyShares": shares, "lendablePercent": lendable, "limitResponse": response});
        object(name, value!({"type": "Limited", "limited": limited}))
    };
    let queued = |queues: i64, hand: i64| value!({"type": "Queue", "queuing": {"queues": queues, "handSize": hand, "queueLengthLimit": 50}});
    vec![
        object(
            "exempt",
            value!({"type": "Exempt", "exempt": {"nominalConcurrencyShares": 0, "lendablePercent": 0}}),
        ),
        limited(CATCH_ALL, 5, 0, value!({"type": "Reject"})),
        limited("system", 30, 33, queued(64, 6)),
        limited("node-high", 40, 25, queued(64, 6)),
        limited("leader-election", 10, 0, queued(16, 4)),
        limited("workload-high", 40, 50, queued(128, 6)),
        limited("workload-low", 100, 90, queued(128, 6)),
        limited("global-default", 20, 50, queued(128, 6)),
    ]
}

/// The built-in FlowSchemas, without their `apiVersion`.
#[rustfmt::skip]
pub fn schemas(features: Features) -> Vec<Value> {
    let user = |name: &str| value!({"kind": "User", "user": {"name": name}});
    let group = |name: &str| value!({"kind": "Group", "group": {"name": name}});
    let account = |name: &str| value!({"kind": "ServiceAccount", "serviceAccount": {"namespace": "kube-system", "name": name}});
    let (everyone, nodes) = ([group(User::UNAUTHENTICATED), group(User::AUTHENTICATED)], [group("system:nodes")]);
    let (manager, scheduler) = (user("system:kube-controller-manager"), user("system:kube-scheduler"));

    let rule = |verbs: &[&str], group: &str, resources: &[&str]| {
        let (verbs, resources) = (Value::from_iter(verbs.iter().copied()), Value::from_iter(resources.iter().copied()));
        value!({"verbs": verbs, "apiGroups": [group], "resources": resources, "namespaces": ["*"]})
    };
    let anywhere = |mut rule: Value| {
        rule.set("clusterScope", true);
        rule
    };
let any = &["*"];
let holding = &["get", "create", "update"];
let leases = "coordination.k8s.io";
    let all = value!({"resourceRules": [anywhere(rule(any, "*", any))], "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}]});
    let probes = value!({"nonResourceRules": [{"verbs": ["get"], "nonResourceURLs": ["/healthz", "/readyz", "/livez"]}]});
    let elections = value!({"resourceRules": [rule(holding, leases, &["leases"])]});
    let heartbeats = value!({"resourceRules": [anywhere(rule(any, "", &["nodes", "nodes/status"])), rule(any, leases, &["leases"])]});

    let mut schemas = vec![
        schema("exempt", 1, "exempt", "", &[group(User::MASTERS)], &all),
        schema("probes", 2, "exempt", "", &everyone, &probes),
        schema("system-leader-election", 100, "leader-election", "ByUser", &[manager.clone(), scheduler.clone(), account("*")], &elections),
        schema("system-node-high", 400, "node-high", "ByUser", &nodes, &heartbeats),
        schema("system-nodes", 500, "system", "ByUser", &nodes, &all),
        schema("kube-controller-manager", 800, "workload-high", "ByNamespace", std::slice::from_ref(&manager), &all),
        schema("kube-scheduler", 800, "workload-high", "ByNamespace", &[scheduler], &all),
        schema("kube-system-service-accounts", 900, "workload-high", "ByNamespace", &[account("*")], &all),
        schema("service-accounts", 9000, "workload-low", "ByUser", &[group("system:serviceaccounts")], &all),
        schema("global-default", 9900, "global-default", "ByUser", &everyone, &all),
        schema(CATCH_ALL, 10000, CATCH_ALL, "ByUser", &everyone, &all),
    ];
    if features.has(Gate::EndpointsFlowSchemas) {
        let writers = [manager, account("endpoint-controller"), account("endpointslicemirroring-controller")];
        let endpoints = value!({"resourceRules": [rule(holding, "", &["endpoints"])]});
        let locks = value!({"resourceRules": [rule(holding, "", &["endpoints", "configmaps"]), rule(holding, leases, &["leases"])]});
        schemas.push(schema("endpoint-controller", 150, "workload-high", "ByUser", &writers, &endpoints));
        schemas.push(schema("workload-leader-election", 200, "leader-election", "ByUser", &[account("*")], &locks));
    }
    schemas
}

fn schema(
    name: &str,
    precedence: i64,
    level: &str,
    distinguisher: &str,
    subjects: &[Value],
    rule: &Value,
) -> Value {
    let mut rule = rule.clone();
    rule.set("subjects", subjects.to_vec());
    let mut spec = value!({"matchingPrecedence": precedence, "priorityLevelConfiguration": {"name": level}, "rules": [rule]});
    if !distinguisher.is_empty() {
        spec.set("distinguisherMethod", value!({"type": distinguisher}));
    }
    object(name, spec)
}

fn object(name: &str, spec: Value) -> Value {
    value!({"metadata": {"name": name, "annotations": {(AUTOUPDATE): "true"}}, "spec": spec})
}

pub(crate) fn mandatory(kind: &str, name: &str) -> Option<Value> {
    let all = if kind == "FlowSchema" {
        schemas(Features::default())
    } else {
        levels()
    };
    all.into_iter().find(|object| object.name() == name)
}

/// What a stored built-in object should become; `None` if it is as it should be. Its spec is
/// restored unless an administrator has taken it over.
pub fn repaired(stored: &Value, wanted: &Value) -> Option<Value> {
    let is_ours = MANDATORY.contains(&stored.name())
        || stored
            .annotation(AUTOUPDATE)
            .map_or(stored.generation() == 1, |flag| flag == "true");
    let mut repaired = stored.clone();
    repaired
        .metadata_mut()
        .at("annotations")
        .set(AUTOUPDATE, is_ours.to_string());
    // The exempt level's shares are the administrator's to set.
    if is_ours && wanted["spec"]["type"] != "Exempt" {
        repaired.copy_field("spec", wanted);
    }
    (repaired != *stored).then_some(repaired)
}

/// Whether an object is a built-in one that only another release has.
pub fn is_obsolete(stored: &Value, builtin: &[Value]) -> bool {
    stored.annotation(AUTOUPDATE) == Some("true")
        && !builtin.iter().any(|wanted| wanted.name() == stored.name())
}

/// The status that a FlowSchema should have; `None` if its Dangling condition is right already.
pub fn schema_status(schema: &Value, has_level: bool) -> Option<Value> {
    let (status, reason, fact) = if has_level {
        ("False", "Found", "exists")
    } else {
        ("True", "NotFound", "does not exist")
    };
    let (dangling, mut others): (Vec<_>, Vec<_>) = schema["status"]["conditions"]
        .items()
        .iter()
        .cloned()
        .partition(|each| each["type"] == "Dangling");
    if dangling
        .iter()
        .any(|condition| condition["status"] == status)
    {
        return None;
    }
    let message = format!(
        "The PriorityLevelConfiguration {} {fact}",
        schema["spec"]["priorityLevelConfiguration"]["name"]
    );
    others.push(value!({"type": "Dangling", "status": status, "reason": reason, "message": message, "lastTransitionTime": Time::now().to_rfc3339()}));
    Some(value!({"conditions": others}))
}
