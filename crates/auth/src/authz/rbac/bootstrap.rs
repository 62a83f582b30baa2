//! The roles and bindings that every server starts with, and their repair.

use pintle_release::Features;
use pintle_value::{Str, Value, value};

use super::{RBAC_GROUP, Rule};

const POLICY: &str = include_str!("bootstrap.txt");
/// An administrator sets this to `false` to keep an object as it is.
const AUTOUPDATE: &str = "rbac.authorization.kubernetes.io/autoupdate";

/// The ClusterRoles, ClusterRoleBindings, Roles and RoleBindings of a release, ready to create.
pub fn objects(features: Features) -> impl Iterator<Item = Value> {
    features
        .entries(POLICY)
        .map(|(header, lines)| object(header, &lines))
}

/// What a stored role or binding should become so as to include the bootstrap one; `None` if it
/// needs no change or has opted out. What an administrator added stays. If the result's `roleRef`
/// differs from the stored one, the binding must be replaced rather than updated.
pub fn repaired(stored: &Value, wanted: &Value) -> Option<Value> {
    if stored.annotation(AUTOUPDATE) == Some("false") {
        return None;
    }
    let mut repaired = stored.clone();
    if stored["roleRef"] != wanted["roleRef"] {
        repaired.copy_field("roleRef", wanted);
        repaired.remove("subjects");
    }
    for field in ["labels", "annotations"] {
        for (key, text) in wanted.metadata()[field]
            .fields()
            .iter()
            .filter(|(key, _)| stored.metadata()[field].get(key).is_none())
        {
            repaired.metadata_mut().at(field).set(key, text.clone());
        }
    }
    if stored["rules"] != wanted["rules"] {
        let held = Rule::all_of(stored);
        for missing in Rule::all_of(wanted)
            .iter()
            .flat_map(|rule| rule.beyond(&held))
        {
            repaired.at("rules").items_mut().push(missing.to_value());
        }
    }
    add_missing(&mut repaired, wanted, "subjects");
    match wanted.get("aggregationRule") {
        Some(rule) => add_missing(repaired.at("aggregationRule"), rule, "clusterRoleSelectors"),
        None => drop(repaired.remove("aggregationRule")),
    }
    (repaired != *stored).then_some(repaired)
}

fn add_missing(object: &mut Value, wanted: &Value, list: &str) {
    for item in wanted[list].items() {
        if !object[list].items().contains(item) {
            object.at(list).items_mut().push(item.clone());
        }
    }
}

/// The rules of one bootstrap ClusterRole.
pub(crate) fn cluster_role(features: Features, name: &str) -> Vec<Rule> {
    let found = features
        .entries(POLICY)
        .find(|(header, _)| header.strip_prefix("ClusterRole ") == Some(name));
    found
        .map(|(header, lines)| Rule::all_of(&object(header, &lines)))
        .unwrap_or_default()
}

fn object(header: &str, lines: &[&str]) -> Value {
    let (kind, key) = header.split_once(' ').unwrap_or_default();
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    let mut object = value!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind,
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/bootstrapping": "rbac-defaults"},
            "annotations": {(AUTOUPDATE): "true"},
        },
    });
    object.metadata_mut().set_or_remove("namespace", namespace);
    match kind.strip_suffix("Binding") {
        Some(role_kind) => object.set(
            "roleRef",
            value!({"apiGroup": RBAC_GROUP, "kind": role_kind, "name": name}),
        ),
        None => object.set("rules", Value::Null),
    }
    let label = |role: &str| format!("{RBAC_GROUP}/aggregate-to-{role}");
    let list = |text: &str| {
        text.split(',')
            .map(|item| Str::from(if item == "core" { "" } else { item }))
            .collect::<Vec<_>>()
    };
    for line in lines {
        let mut add = |field, item| object.at(field).items_mut().push(item);
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["into", role] => object.metadata_mut().at("labels").set(&label(role), "true"),
            ["role", role] => object.at("roleRef").set("name", role),
            [kind @ ("User" | "Group"), name] => add(
                "subjects",
                value!({"apiGroup": RBAC_GROUP, "kind": kind, "name": name}),
            ),
            [kind @ "ServiceAccount", key] => {
                let (namespace, name) = key.split_once('/').unwrap_or_default();
                add(
                    "subjects",
                    value!({"kind": kind, "namespace": namespace, "name": name}),
                );
            }
            [verbs, paths] => add(
                "rules",
                Rule {
                    verbs: list(verbs),
                    paths: list(paths),
                    ..Rule::default()
                }
                .to_value(),
            ),
            [verbs, groups, resources, ref names @ ..] => {
                let names = names.iter().flat_map(|names| list(names)).collect();
                add(
                    "rules",
                    Rule {
                        verbs: list(verbs),
                        groups: list(groups),
                        resources: list(resources),
                        names,
                        paths: Vec::new(),
                    }
                    .to_value(),
                );
            }
            _ => object.set(
                "aggregationRule",
                value!({"clusterRoleSelectors": [{"matchLabels": {(label(name)): "true"}}]}),
            ),
        }
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(kind: &str, name: &str) -> Value {
        objects(Features::default())
            .find(|object| object.kind() == kind && object.name() == name)
            .unwrap()
    }

    #[test]
    fn every_binding_has_its_role() {
        for features in pintle_release::Release::all().map(Features::of) {
            let all: Vec<_> = objects(features).collect();
            for binding in all
                .iter()
                .filter(|object| object.kind().ends_with("Binding"))
            {
                let (reference, namespace) = (&binding["roleRef"], binding.namespace());
                let is_role = |role: &Value| {
                    role.kind() == reference.kind()
                        && reference["name"] == role.name()
                        && role.namespace() == namespace
                };
                assert!(all.iter().any(is_role), "{binding}");
            }
            assert!(all.iter().all(|object| repaired(object, object).is_none()));
        }
    }

    #[test]
    fn repair_adds_and_never_removes() {
        let wanted = named("ClusterRole", "system:auth-delegator");
        let own = value!({"verbs": ["get"], "apiGroups": [""], "resources": ["pods"]});
        let mut stored = wanted.clone();
        stored.set("rules", value!([own.clone()]));
        let rules = repaired(&stored, &wanted).unwrap()["rules"].clone();
        assert_eq!(rules.items(), [&[own], wanted["rules"].items()].concat());
        stored
            .metadata_mut()
            .at("annotations")
            .set(AUTOUPDATE, "false");
        assert_eq!(repaired(&stored, &wanted), None);
    }
}
