//! The FlowSchemas and priority levels that every server starts with, and their upkeep.

use pintle_release::Features;
use pintle_value::time::Time;
use pintle_value::{Value, value};

const OBJECTS: &str = include_str!("builtin.txt");
pub(crate) const CATCH_ALL: &str = "catch-all";
/// The names of the schemas and levels that cannot be changed.
pub(crate) const MANDATORY: [&str; 2] = ["exempt", CATCH_ALL];
/// An administrator sets this to `false` to keep a changed spec.
const AUTOUPDATE: &str = "apf.kubernetes.io/autoupdate-spec";

/// The built-in PriorityLevelConfigurations, without their `apiVersion`.
pub fn levels(features: Features) -> Vec<Value> {
    let level = |(header, _): (&str, _)| {
        let mut words = header.strip_prefix("Level ")?.split(' ');
        let name = words.next()?;
        let numbers: Vec<i64> = words.filter_map(|word| word.parse().ok()).collect();
        let shares = |shares: i64, lendable: i64| value!({"nominalConcurrencyShares": shares, "lendablePercent": lendable});
        let [own, lendable, ref queuing @ ..] = numbers[..] else {
            return Some(object(
                name,
                value!({"type": "Exempt", "exempt": shares(0, 0)}),
            ));
        };
        let mut limited = shares(own, lendable);
        *limited.at("limitResponse") = match *queuing {
            [queues, hand] => value!({
                "type": "Queue",
                "queuing": {"queues": queues, "handSize": hand, "queueLengthLimit": 50},
            }),
            _ => value!({"type": "Reject"}),
        };
        Some(object(
            name,
            value!({"type": "Limited", "limited": limited}),
        ))
    };
    features.entries(OBJECTS).filter_map(level).collect()
}

/// The built-in FlowSchemas, without their `apiVersion`.
pub fn schemas(features: Features) -> Vec<Value> {
    let schema = |(header, lines): (&str, Vec<&str>)| {
        let mut words = header.strip_prefix("Schema ")?.split(' ');
        let (name, precedence) = (words.next()?, words.next()?.parse::<i64>().ok()?);
        let mut rule = Value::object();
        for (list, item) in lines.into_iter().filter_map(part_of_rule) {
            rule.at(list).items_mut().push(item);
        }
        let mut spec = value!({
            "matchingPrecedence": precedence,
            "priorityLevelConfiguration": {"name": words.next()?},
            "rules": [rule],
        });
        spec.set_or_remove(
            "distinguisherMethod",
            words.next().map(|method| value!({"type": method})),
        );
        Some(object(name, spec))
    };
    features.entries(OBJECTS).filter_map(schema).collect()
}

/// What a line adds to a schema's rule, and to which of its lists.
fn part_of_rule(line: &str) -> Option<(&'static str, Value)> {
    let list = |text: &str| Value::from_iter(text.split(','));
    Some(match Vec::from_iter(line.split(' '))[..] {
        [kind @ ("User" | "Group"), name] => {
            let field = kind.to_ascii_lowercase();
            ("subjects", value!({"kind": kind, (&field): {"name": name}}))
        }
        [kind @ "ServiceAccount", name] => {
            let account = value!({"namespace": "kube-system", "name": name});
            (
                "subjects",
                value!({"kind": kind, "serviceAccount": account}),
            )
        }
        [verbs, paths] => (
            "nonResourceRules",
            value!({"verbs": list(verbs), "nonResourceURLs": list(paths)}),
        ),
        [verbs, group, resources, ref scope @ ..] => {
            let mut rule = value!({
                "verbs": list(verbs),
                "apiGroups": [if group == "core" { "" } else { group }],
                "resources": list(resources),
                "namespaces": ["*"],
            });
            rule.set_or_remove("clusterScope", !scope.is_empty());
            ("resourceRules", rule)
        }
        _ => return None,
    })
}

fn object(name: &str, spec: Value) -> Value {
    value!({"metadata": {"name": name, "annotations": {(AUTOUPDATE): "true"}}, "spec": spec})
}

pub(crate) fn mandatory(kind: &str, name: &str) -> Option<Value> {
    let all = if kind == "FlowSchema" {
        schemas(Features::default())
    } else {
        levels(Features::default())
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
